"""Operators whose meaning, defaults or outputs changed between two opsets, so that both directions need a rule."""

from dataclasses import replace

from graphkit.ir import Node, dtypes
from graphkit.rewrite.opsets.empty_axes import reshape_like
from graphkit.rewrite.opsets.resize import COORDINATES
from graphkit.rewrite.rewriter import Refusal, Site, downgrade, operand, upgrade

SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")


def _mask_as(node: Node, site: Site, dtype: str | None) -> Node:
    if len(node.outputs) < 2 or not site.is_read(node.outputs[1]):
        return replace(node, outputs=node.outputs[:1]) if len(node.outputs) > 1 else node
    if dtype is None:
        raise Refusal(f"its mask changes type there, and the type of {node.inputs[0]!r} is unknown")
    return Node.of("Cast", [site.reroute(node, 1)], node.outputs[1:2], to=dtypes.to_onnx(dtype))


@upgrade(10, "Dropout", forwards_references=True)
def mask_became_bool(node: Node, site: Site) -> Node:
    return _mask_as(node, site, site[node.inputs[0]].dtype)


@downgrade(10, "Dropout")
def mask_was_like_the_data(node: Node, site: Site) -> Node:
    return _mask_as(node, site, "bool")


@upgrade(11, "Scatter", forwards_references=True)
def scatter_was_renamed(node: Node, site: Site) -> Node:
    return replace(node, op="ScatterElements")


@upgrade(13, *SOFTMAXES, forwards_references=True)
def over_all_later_axes(node: Node, site: Site) -> Node | None:
    """These used to work on everything from `axis` on as one row; now they work along `axis` alone."""
    data, stated = node.inputs[0], node.attribute("axis")
    if stated is None or not stated.ref:
        axis, shape = node.attr("axis", 1), site[data].shape
        if axis == -1 or (shape is not None and axis == len(shape) - 1):
            return node
        if shape is not None:
            wide = [later for later in range(site.axis(axis, data), len(shape)) if shape[later] != 1]
            if len(wide) <= 1:
                return node.with_attrs(axis=wide[0] if wide else axis)
    rows = site.emit("Flatten", data, axis=stated or 1)
    normalized = site.reroute(replace(node, inputs=(rows,)).with_attrs(axis=-1))
    reshape_like(site, normalized, data, node.outputs[0])
    return None


@downgrade(13, *SOFTMAXES)
def along_the_last_axis(node: Node, site: Site) -> Node:
    data, axis = node.inputs[0], node.attr("axis", -1)
    if axis == -1 or all(size == 1 for size in (site[data].shape or ())[site.axis(axis, data) + 1 :]):
        return node if node.attribute("axis") else node.with_attrs(axis=-1)
    swap = list(range(site.rank(data)))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    turned = site.emit("Transpose", data, perm=swap)
    normalized = site.reroute(replace(node, inputs=(turned,)).with_attrs(axis=len(swap) - 1))
    return Node.of("Transpose", [normalized], node.outputs, perm=swap)


@upgrade(13, "MeanVarianceNormalization", forwards_references=True)
def state_default_axes(node: Node, site: Site) -> Node:
    """From here on ONNX's checker reads the axes through the operator's function, which has no default for them."""
    return node if node.attribute("axes") else node.with_attrs(axes=[0, 2, 3])


@downgrade(29, "MeanVarianceNormalization")
def kernel_has_no_epsilon(node: Node, site: Site) -> Node:
    raise Refusal("the runtime adds no epsilon to its deviation there")


@upgrade(14, "BatchNormalization", forwards_references=True)
def outputs_meant_training(node: Node, site: Site) -> Node:
    if not any(node.outputs[1:]):
        return replace(node, outputs=node.outputs[:1]) if len(node.outputs) > 1 else node
    if any(map(site.is_read, node.outputs[3:])):
        raise Refusal("its saved mean and variance are read, and are no outputs there")
    return _with_outputs(node, site, 3).with_attrs(training_mode=1)


@downgrade(14, "BatchNormalization")
def training_needs_every_output(node: Node, site: Site) -> Node:
    return _with_outputs(node, site, 5).with_attrs(training_mode=None) if node.attr("training_mode") else node


def _with_outputs(node: Node, site: Site, count: int) -> Node:
    names = (*node.outputs, *[""] * count)[:count]
    return replace(node, outputs=tuple(name or site.fresh("statistic") for name in names))


@upgrade(16, "RoiAlign", forwards_references=True)
def pixels_were_not_shifted(node: Node, site: Site) -> Node:
    return node.with_attrs(**{COORDINATES: "output_half_pixel"})


@downgrade(16, "RoiAlign")
def unshifted_pixels_only(node: Node, site: Site) -> Node:
    if node.attr(COORDINATES) != "output_half_pixel":
        raise Refusal("it has no half_pixel coordinates there")
    return node.with_attrs(**{COORDINATES: None})


@upgrade(18, "Split", forwards_references=True)
def count_the_parts(node: Node, site: Site) -> Node:
    return node if operand(node, 1) else node.with_attrs(num_outputs=len(node.outputs))


@downgrade(18, "Split")
def uneven_parts_need_sizes(node: Node, site: Site) -> Node:
    count = len(node.outputs)
    if node.attr("num_outputs") is None or operand(node, 1):
        return node.with_attrs(num_outputs=None)
    node, data, axis = node.with_attrs(num_outputs=None), node.inputs[0], node.attr("axis", 0)
    shape = site[data].shape
    size = None if shape is None else shape[site.axis(axis, data)]
    if isinstance(size, int):
        part = -(-size // count)
        sizes = [part] * (count - 1) + [size - part * (count - 1)]
        return node if size % count == 0 else node.with_input(1, site.constant(sizes, role="split"))
    whole = site.emit("Gather", site.emit("Shape", data), site.constant([axis], role="axis"))
    others = site.constant([count - 1])
    each = site.emit("Div", site.emit("Add", whole, others), site.constant([count]))
    last = site.emit("Sub", whole, site.emit("Mul", each, others))
    return node.with_input(1, site.emit("Concat", *[each] * (count - 1), last, axis=0))


@upgrade(20, "GridSample")
def modes_lost_their_prefix(node: Node, site: Site) -> Node:
    mode = node.attr("mode", "")
    return node.with_attrs(mode=mode.removeprefix("bi")) if mode.startswith("bi") else node


@downgrade(20, "GridSample")
def images_only(node: Node, site: Site) -> Node:
    if site.rank(node.inputs[0]) != 4:
        raise Refusal("it samples only images there")
    mode = node.attr("mode")
    return node.with_attrs(mode=f"bi{mode}") if mode in ("linear", "cubic") else node


@upgrade(21, "GroupNormalization")
def parameters_per_channel(node: Node, site: Site) -> Node:
    """Scale and bias had one number for each group, which now has to be repeated for each of its channels."""
    data, groups = node.inputs[0], node.attr("num_groups")
    count = (site[node.inputs[1]].shape or (None,))[0]
    if isinstance(count, int) and count != groups:  # Some exporters wrote them per channel all along.
        return node
    channels = site.emit("Shape", data, start=1, end=2)
    each = site.emit("Div", channels, site.constant([groups], role="groups"))
    column, flat = site.constant([-1, 1], role="column"), site.constant([-1], role="flat")
    for position in (1, 2):
        repeated = site.emit("Expand", site.emit("Reshape", node.inputs[position], column), each)
        node = node.with_input(position, site.emit("Reshape", repeated, flat))
    return node


@downgrade(22, "AveragePool", "MaxPool")
def no_window_in_the_padding(node: Node, site: Site) -> Node:
    """Rounding up used to count a last window that starts past the input. The runtime never did, but checkers do."""
    before, after = site[node.inputs[0]].shape, site[node.outputs[0]].shape
    if not node.attr("ceil_mode") or before is None or after is None or node.attr("auto_pad", "NOTSET") != "NOTSET":
        return node
    count = len(before) - 2
    pads, ones = node.attr("pads", (0,) * 2 * count), (1,) * count
    windows = node.attr("kernel_shape", ()), node.attr("dilations", ones), node.attr("strides", ones)
    rounded_up = rounded_down = True
    for size, result, kernel, dilation, stride, *padding in zip(
        before[2:], after[2:], *windows, pads, pads[count:], strict=False
    ):
        if not isinstance(size, int) or not isinstance(result, int) or stride <= 0:
            return node
        room = size + sum(padding) - (kernel - 1) * dilation - 1
        rounded_up &= -(-room // stride) + 1 == result
        rounded_down &= room // stride + 1 == result
    if not rounded_up and not rounded_down:
        raise Refusal("it would have one more window there, which starts in the padding")
    return node if rounded_up else node.with_attrs(ceil_mode=None)


_OLD_HAMMING = {"alpha": 25 / 46, "beta": 21 / 46}


@upgrade(29, "HammingWindow", forwards_references=True)
def state_old_coefficients(node: Node, site: Site) -> Node:
    return node.with_attrs(**_OLD_HAMMING)


@downgrade(29, "HammingWindow")
def old_coefficients_only(node: Node, site: Site) -> Node:
    if any(abs(node.attr(name, 0.0) - old) > 1e-7 for name, old in _OLD_HAMMING.items()):
        raise Refusal("its coefficients are fixed there")
    return node.with_attrs(alpha=None, beta=None)
