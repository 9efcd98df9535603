"""Upsample and Resize, whose way of placing samples became an attribute with another default at opset 11."""

from dataclasses import replace

import numpy as np

from graphkit.ir import Node, Shape
from graphkit.rewrite.opsets.steps import downgrade, upgrade
from graphkit.rewrite.rewriter import Refusal, Rewriter, become, operand

COORDINATES = "coordinate_transformation_mode"


def _asymmetric(node: Node, rewriter: Rewriter, data: str, scales: str, rounding: str = "floor") -> Node:
    """A Resize of opset 11 that samples where the older operators did."""
    mode = node.attr("mode", "nearest")
    # From opset 13 the region may be left out.
    region = rewriter.add_constant([], "float32", "roi") if rewriter.target < 13 else ""
    sampling = {"nearest_mode": rounding if mode == "nearest" else None, COORDINATES: "asymmetric"}
    return become(node, "Resize", data, region, scales, mode=mode, **sampling)


@upgrade(10, "Upsample")
def upsample_to_resize(node: Node, rewriter: Rewriter) -> Node | None:
    scales = rewriter.small_constant(node.inputs[1])
    if rewriter.target == 10 and (scales is None or scales.dtype.kind != "f" or (scales >= 1).all()):
        return replace(node, op="Resize")
    rewriter.add(_asymmetric(node, rewriter, *node.inputs[:2]), 11 if rewriter.target < 13 else 13)
    return None


@downgrade(10, "Resize")
def resize_to_upsample(node: Node, rewriter: Rewriter) -> Node:
    scales = rewriter.small_constant(node.inputs[1])
    if scales is None or scales.dtype.kind != "f" or (scales < 1).any():
        raise Refusal("Upsample only enlarges, and its scales may be below 1")
    return replace(node, op="Upsample")


@upgrade(11, "Resize")
def state_old_sampling(node: Node, rewriter: Rewriter) -> Node | None:
    """Nearest-neighbour Resize rounded down where it enlarged and up where it shrank."""
    data, scales = node.inputs[:2]
    opset = 11 if rewriter.target < 13 else 13
    known = rewriter.small_constant(scales)
    if known is not None and known.dtype.kind != "f":
        raise Refusal(f"its scales are {known.dtype}")
    if any(attribute.name != "mode" for attribute in node.attributes):  # Already newer, but for its inputs.
        resized = replace(node, inputs=_asymmetric(node, rewriter, data, scales).inputs)
    elif node.attr("mode", "nearest") != "nearest" or (known is not None and (known >= 1).all()):
        resized = _asymmetric(node, rewriter, data, scales)
    elif known is not None and (known <= 1).all():
        resized = _asymmetric(node, rewriter, data, scales, "ceil")
    else:
        one, smaller = rewriter.add_constant(1, "float32", "one"), rewriter.fresh("shrunk")
        shrink = Node.of("Resize", [], [smaller])
        rewriter.add(_asymmetric(shrink, rewriter, data, rewriter.op("Min", scales, one), "ceil"), opset)
        resized = _asymmetric(node, rewriter, smaller, rewriter.op("Max", scales, one))
        if not _surely_grows(rewriter[data].shape, known):
            return _never_copied(resized, rewriter, scales, opset)
    rewriter.add(resized, opset)
    return None


def _surely_grows(shape: Shape | None, scales: np.ndarray | None) -> bool:
    if scales is None:
        return False
    sizes = zip(shape or (), scales.ravel(), strict=False)
    grown = (int(np.float32(size) * scale) > size for size, scale in sizes if isinstance(size, int))
    return bool((scales >= 2).any()) or any(grown)


def _never_copied(enlarge: Node, rewriter: Rewriter, scales: str, opset: int) -> Node:
    """The runtime copies the input of a Resize that changes no size, though a scale like 1.3 moves the samples.

    Where the original shrank an axis it was no copy, so a spare axis is doubled here and dropped again.
    """
    data, region, growth = enlarge.inputs
    one, two = (rewriter.add_constant([count], "float32", "copies") for count in (1, 2))
    copies = rewriter.op("Where", rewriter.op("Less", rewriter.op("ReduceMin", scales), one), two, one)
    inputs = rewriter.op("Unsqueeze", data, axes=[0]), region, rewriter.op("Concat", copies, growth, axis=0)
    doubled = rewriter.fresh("doubled")
    rewriter.add(replace(enlarge, inputs=inputs, outputs=(doubled,)), opset)
    return Node.of("Gather", [doubled, rewriter.add_ints(0, role="first")], enlarge.outputs)


@downgrade(11, "Resize")
def old_sampling_only(node: Node, rewriter: Rewriter) -> Node:
    data, scales = node.inputs[0], node.inputs[2]
    if operand(node, 3):
        scales = rewriter.add_constant(_whole_scales(rewriter, data, node.inputs[3]), "float32", "scales")
    known, mode = rewriter.small_constant(scales), node.attr("mode", "nearest")
    sampling = node.attr(COORDINATES, "half_pixel"), node.attr("nearest_mode", "round_prefer_floor")
    if mode == "linear":
        same = sampling[0] == "asymmetric"
    elif mode != "nearest" or known is None or known.dtype.kind != "f":
        same = False
    elif sampling[0] in ("half_pixel", "pytorch_half_pixel") and sampling[1].startswith("round"):
        same = bool((known == np.floor(known)).all())  # Each sample is just repeated.
    else:
        same = sampling == ("asymmetric", "floor") and bool((known >= 1).all())
        same |= sampling == ("asymmetric", "ceil") and bool((known <= 1).all())
    if not same:
        raise Refusal(f"it has no {mode} mode with {sampling[0]} coordinates for these scales there")
    return become(node, "Resize", data, scales, mode=mode)


def _whole_scales(rewriter: Rewriter, data: str, sizes: str) -> list[int]:
    before, after = rewriter[data].shape or (), rewriter.integers(sizes, "sizes")
    pairs = [(old, new) for old, new in zip(before, after, strict=False) if isinstance(old, int) and old > 0]
    if len(pairs) != len(after) or any(new % old for old, new in pairs):
        raise Refusal("it takes scales there, and its sizes are not known multiples of the input's")
    return [new // old for old, new in pairs]


@upgrade(13, "Resize")
def leave_out_empty_inputs(node: Node, rewriter: Rewriter) -> Node:
    if node.attr(COORDINATES) == "tf_half_pixel_for_nn":
        if node.attr("mode", "nearest") != "nearest" or node.attr("nearest_mode") != "floor":
            raise Refusal("tf_half_pixel_for_nn coordinates are gone there")
        node = node.with_attrs(**{COORDINATES: "half_pixel"}, nearest_mode="round_prefer_ceil")
    # Scales and sizes may no longer be given together, not even with one of them empty.
    return node.with_input(2, "") if operand(node, 3) else node


@downgrade(13, "Resize")
def fill_omitted_inputs(node: Node, rewriter: Rewriter) -> Node:
    omitted = [position for position in (1, 2) if not operand(node, position)]
    empty = rewriter.add_constant([], "float32", "empty") if omitted else ""
    for position in omitted:
        node = node.with_input(position, empty)
    return node


@downgrade(18, "Resize")
def cover_every_axis(node: Node, rewriter: Rewriter) -> Node:
    if node.attr("axes") is None:
        return node
    if node.attr(COORDINATES) == "tf_crop_and_resize":
        raise Refusal("it has no axes there, and its region covers only some")
    data = node.inputs[0]
    axes = [rewriter.axis(axis, data) for axis in node.attr("axes")]
    position = 3 if operand(node, 3) else 2
    if not operand(node, position):
        raise Refusal("it has neither scales nor sizes")
    if position == 3:
        others, role = rewriter.op("Shape", data), "sizes"
    else:
        others, role = rewriter.add_constant([1] * rewriter.rank(data), "float32", "ones"), "scales"
    full = rewriter.scattered(others, axes, node.inputs[position], role)
    return node.with_input(position, full).with_input(1, "").with_attrs(axes=None)
