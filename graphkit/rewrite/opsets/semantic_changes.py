"""Operators whose meaning, defaults or outputs changed between two opsets, so that both directions need a rule."""

from dataclasses import replace
from typing import Any

from graphkit.ir import Node, dtypes
from graphkit.ops.traits import SOFTMAXES
from graphkit.rewrite.opsets.empty_axes import reshape_like
from graphkit.rewrite.opsets.resize import COORDINATES
from graphkit.rewrite.opsets.steps import downgrade, upgrade
from graphkit.rewrite.rewriter import Refusal, Rewriter, operand

# What a node without these attributes meant before an opset, and has to state from there on.
_OLD_DEFAULTS: dict[tuple[str, int], dict[str, Any]] = {
    ("Concat", 4): {"axis": 1},
    ("Selu", 6): {"alpha": 1.6732, "gamma": 1.0507},
    # ONNX's checker then reads the axes through the operator's function, which has no default for them.
    ("MeanVarianceNormalization", 13): {"axes": [0, 2, 3]},
    ("RoiAlign", 16): {COORDINATES: "output_half_pixel"},
    ("HammingWindow", 29): {"alpha": 25 / 46, "beta": 21 / 46},
}


def state_old_defaults(node: Node, rewriter: Rewriter) -> Node:
    defaults = _OLD_DEFAULTS[node.op, rewriter.step_opset]
    missing = {name: value for name, value in defaults.items() if node.attribute(name) is None}
    return node.with_attrs(**missing) if missing else node


for _op, _opset in _OLD_DEFAULTS:
    upgrade(_opset, _op, forwards_references=True)(state_old_defaults)


@upgrade(10, "Dropout", forwards_references=True)
@downgrade(10, "Dropout")
def keep_the_mask_dtype(node: Node, rewriter: Rewriter) -> Node:
    """The mask had the dtype of the data, and is bool from opset 10."""
    dtype = rewriter[node.inputs[0]].dtype if rewriter.step_opset == 10 else "bool"
    if len(node.outputs) < 2 or not rewriter.is_read(node.outputs[1]):
        return replace(node, outputs=node.outputs[:1]) if len(node.outputs) > 1 else node
    if dtype is None:
        raise Refusal(f"its mask changes type there, and the type of {node.inputs[0]!r} is unknown")
    return Node.of("Cast", [rewriter.reroute(node, 1)], node.outputs[1:2], to=dtypes.to_onnx(dtype))


@upgrade(11, "Scatter", forwards_references=True)
def scatter_was_renamed(node: Node, rewriter: Rewriter) -> Node:
    return replace(node, op="ScatterElements")


@upgrade(13, *SOFTMAXES, forwards_references=True)
def over_all_later_axes(node: Node, rewriter: Rewriter) -> Node | None:
    """These used to work on everything from `axis` on as one row; now they work along `axis` alone."""
    data, stated = node.inputs[0], node.attribute("axis")
    if stated is None or not stated.ref:
        axis, shape = node.attr("axis", 1), rewriter[data].shape
        if axis == -1 or (shape is not None and axis == len(shape) - 1):
            return node
        if shape is not None:
            wide = [later for later in range(rewriter.axis(axis, data), len(shape)) if shape[later] != 1]
            if len(wide) <= 1:
                return node.with_attrs(axis=wide[0] if wide else axis)
    rows = rewriter.op("Flatten", data, axis=stated or 1)
    normalized = rewriter.reroute(replace(node, inputs=(rows,)).with_attrs(axis=-1))
    reshape_like(rewriter, normalized, data, node.outputs[0])
    return None


@downgrade(13, *SOFTMAXES)
def along_the_last_axis(node: Node, rewriter: Rewriter) -> Node:
    data, axis = node.inputs[0], node.attr("axis", -1)
    if axis == -1 or all(size == 1 for size in (rewriter[data].shape or ())[rewriter.axis(axis, data) + 1 :]):
        return node if node.attribute("axis") else node.with_attrs(axis=-1)
    swap = list(range(rewriter.rank(data)))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    turned = rewriter.op("Transpose", data, perm=swap)
    normalized = rewriter.reroute(replace(node, inputs=(turned,)).with_attrs(axis=len(swap) - 1))
    return Node.of("Transpose", [normalized], node.outputs, perm=swap)


@downgrade(29, "MeanVarianceNormalization")
def kernel_has_no_epsilon(node: Node, rewriter: Rewriter) -> Node:
    raise Refusal("the runtime adds no epsilon to its deviation there")


@upgrade(14, "BatchNormalization", forwards_references=True)
def outputs_meant_training(node: Node, rewriter: Rewriter) -> Node:
    if not any(node.outputs[1:]):
        return replace(node, outputs=node.outputs[:1]) if len(node.outputs) > 1 else node
    if any(map(rewriter.is_read, node.outputs[3:])):
        raise Refusal("its saved mean and variance are read, and are no outputs there")
    return _with_outputs(node, rewriter, 3).with_attrs(training_mode=1)


@downgrade(14, "BatchNormalization")
def training_needs_every_output(node: Node, rewriter: Rewriter) -> Node:
    return _with_outputs(node, rewriter, 5).with_attrs(training_mode=None) if node.attr("training_mode") else node


def _with_outputs(node: Node, rewriter: Rewriter, count: int) -> Node:
    names = (*node.outputs, *[""] * count)[:count]
    return replace(node, outputs=tuple(name or rewriter.fresh("statistic") for name in names))


@downgrade(16, "RoiAlign")
def unshifted_pixels_only(node: Node, rewriter: Rewriter) -> Node:
    if node.attr(COORDINATES) != "output_half_pixel":
        raise Refusal("it has no half_pixel coordinates there")
    return node.with_attrs(**{COORDINATES: None})


@upgrade(18, "Split", forwards_references=True)
def count_the_parts(node: Node, rewriter: Rewriter) -> Node:
    if operand(node, 1):
        return node
    # An older runtime takes even an empty name for the operand as given.
    return replace(node, inputs=node.inputs[:1]).with_attrs(num_outputs=len(node.outputs))


@downgrade(18, "Split")
def uneven_parts_need_sizes(node: Node, rewriter: Rewriter) -> Node:
    count = len(node.outputs)
    if node.attr("num_outputs") is None or operand(node, 1):
        return node.with_attrs(num_outputs=None)
    node, data, axis = node.with_attrs(num_outputs=None), node.inputs[0], node.attr("axis", 0)
    shape = rewriter[data].shape
    size = None if shape is None else shape[rewriter.axis(axis, data)]
    if isinstance(size, int):
        part = -(-size // count)
        sizes = [part] * (count - 1) + [size - part * (count - 1)]
        return node if size % count == 0 else node.with_input(1, rewriter.add_ints(sizes, role="split"))
    whole = rewriter.size(data, axis)
    others = rewriter.add_ints([count - 1])
    each = rewriter.op("Div", rewriter.op("Add", whole, others), rewriter.add_ints([count]))
    last = rewriter.op("Sub", whole, rewriter.op("Mul", each, others))
    return node.with_input(1, rewriter.op("Concat", *[each] * (count - 1), last, axis=0))


@upgrade(20, "GridSample")
def modes_lost_their_prefix(node: Node, rewriter: Rewriter) -> Node:
    mode = node.attr("mode", "")
    return node.with_attrs(mode=mode.removeprefix("bi")) if mode.startswith("bi") else node


@downgrade(20, "GridSample")
def images_only(node: Node, rewriter: Rewriter) -> Node:
    if rewriter.rank(node.inputs[0]) != 4:
        raise Refusal("it samples only images there")
    mode = node.attr("mode")
    return node.with_attrs(mode=f"bi{mode}") if mode in ("linear", "cubic") else node


@upgrade(21, "GroupNormalization")
def parameters_per_channel(node: Node, rewriter: Rewriter) -> Node:
    """Scale and bias had one number for each group, which now has to be repeated for each of its channels."""
    data, groups = node.inputs[0], node.attr("num_groups")
    count = (rewriter[node.inputs[1]].shape or (None,))[0]
    if isinstance(count, int) and count != groups:  # Some exporters wrote them per channel all along.
        return node
    channels = rewriter.op("Shape", data, start=1, end=2)
    each = rewriter.op("Div", channels, rewriter.add_ints([groups], role="groups"))
    column, flat = rewriter.add_ints([-1, 1], role="column"), rewriter.add_ints([-1], role="flat")
    for position in (1, 2):
        repeated = rewriter.op("Expand", rewriter.op("Reshape", node.inputs[position], column), each)
        node = node.with_input(position, rewriter.op("Reshape", repeated, flat))
    return node


@downgrade(22, "AveragePool", "MaxPool")
def no_window_in_the_padding(node: Node, rewriter: Rewriter) -> Node:
    """Rounding up used to count a last window that starts past the input. The runtime never did, but checkers do."""
    before, after = rewriter[node.inputs[0]].shape, rewriter[node.outputs[0]].shape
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


@downgrade(29, "HammingWindow")
def old_coefficients_only(node: Node, rewriter: Rewriter) -> Node:
    if any(abs(node.attr(name, 0.0) - old) > 1e-7 for name, old in _OLD_DEFAULTS["HammingWindow", 29].items()):
        raise Refusal("its coefficients are fixed there")
    return node.with_attrs(alpha=None, beta=None)
