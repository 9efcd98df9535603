"""Downgrades past an opset that added a feature: say the same without it, or refuse.

A new attribute, input or dtype needs no rule to be refused; the signatures show those.
"""

from dataclasses import replace

import numpy as np

from graphkit.infer.analysis import Analysis
from graphkit.infer.constants import small_array
from graphkit.ir import Dim, Fact, Node, Tensor, dtypes
from graphkit.ir.dims import lowest
from graphkit.ops.traits import REDUCTIONS
from graphkit.rewrite.opsets.resize import COORDINATES
from graphkit.rewrite.opsets.steps import downgrade
from graphkit.rewrite.rewriter import Refusal, Rewriter, become, operand

# Choices that an opset added to an existing attribute.
NEW_CHOICES = {
    ("ScatterElements", 18): ("reduction", ("max", "min")),
    ("ScatterND", 18): ("reduction", ("max", "min")),
    ("ScatterElements", 29): ("reduction", ("mean",)),
    ("ScatterND", 29): ("reduction", ("mean",)),
    ("Pad", 19): ("mode", ("wrap",)),
    ("Resize", 19): (COORDINATES, ("half_pixel_symmetric",)),
}


def old_choices_only(node: Node, rewriter: Rewriter) -> Node:
    name, choices = NEW_CHOICES[node.op, rewriter.step_opset + 1]
    if node.attr(name) in choices:
        raise Refusal(f"it has no {name} {node.attr(name)!r} there")
    return node


for _op, _opset in NEW_CHOICES:
    downgrade(_opset, _op)(old_choices_only)


@downgrade(9, "Constant")
def floats_only(node: Node, rewriter: Rewriter) -> Node:
    tensor = node.attr("value")
    if not isinstance(tensor, Tensor) or tensor.dtype is None or dtypes.is_float(tensor.dtype):
        return node
    values = small_array(tensor)
    if values is None or values.dtype.kind not in "biu" or (np.abs(values.astype(np.float64)) >= 2**53).any():
        raise Refusal(f"it holds only floats there, not this {tensor.dtype} tensor")
    return become(node, "Cast", rewriter.add_constant(values, "float64", "float"), to=dtypes.to_onnx(tensor.dtype))


_WITH_AN_AXIS = ("ArgMax", "ArgMin", "Compress", "Concat", "Flatten", "Hardmax", "LogSoftmax", "Softmax", "Split")


@downgrade(11, *_WITH_AN_AXIS)
def axis_from_the_front(node: Node, rewriter: Rewriter) -> Node:
    axis = node.attr("axis", 0)
    return node.with_attrs(axis=rewriter.axis(axis, node.inputs[0])) if axis < 0 and node.inputs else node


@downgrade(11, *REDUCTIONS, "Squeeze", "Unsqueeze")
def axes_from_the_front(node: Node, rewriter: Rewriter) -> Node:
    data, axes = node.inputs[0], node.attr("axes", ())
    if any(axis < 0 for axis in axes):
        extra = len(axes) if node.op == "Unsqueeze" else 0
        return node.with_attrs(axes=sorted(rewriter.axis(axis, data, extra) for axis in axes))
    return node


@downgrade(11, "Gather")
def indices_from_the_front(node: Node, rewriter: Rewriter) -> Node:
    node, indices = axis_from_the_front(node, rewriter), rewriter.small_constant(node.inputs[1])
    if indices is None or indices.dtype.kind != "i" or (indices >= 0).all():
        return node
    data = node.inputs[0]
    axis = rewriter.axis(node.attr("axis", 0), data)
    size = (rewriter[data].shape or ())[axis]
    if not isinstance(size, int):
        raise Refusal(f"it takes no negative index there, and axis {axis} of {data!r} has no fixed size")
    forward = np.where(indices < 0, indices.astype(np.int64) + size, indices)
    return node.with_input(1, rewriter.add_ints(forward, role="indices"))


@downgrade(11, "ScatterElements")
def under_its_old_name(node: Node, rewriter: Rewriter) -> Node:
    return replace(indices_from_the_front(node, rewriter), op="Scatter")


@downgrade(11, "OneHot")
def no_negative_indices(node: Node, rewriter: Rewriter) -> Node:
    indices = rewriter.small_constant(node.inputs[0])
    if indices is not None and indices.dtype.kind in "if" and (indices < 0).any():
        raise Refusal("it takes no negative index there")
    axis = node.attr("axis", -1)
    return node.with_attrs(axis=rewriter.axis(axis, node.inputs[0], 1)) if axis < -1 else node


@downgrade(11, "Scan")
def scan_axes_from_the_front(node: Node, rewriter: Rewriter) -> Node:
    for name, operands in (("scan_input_axes", node.inputs), ("scan_output_axes", node.outputs)):
        axes = node.attr(name, ())
        if any(axis < 0 for axis in axes):
            scanned = zip(axes, operands[-len(axes) :], strict=False)
            node = node.with_attrs(**{name: [rewriter.axis(axis, value) for axis, value in scanned]})
    return node


@downgrade(11, "Slice")
def slice_axes_from_the_front(node: Node, rewriter: Rewriter) -> Node:
    axes = rewriter.small_constant(operand(node, 3))
    if axes is None or axes.dtype.kind != "i" or (axes >= 0).all():
        return node
    forward = [rewriter.axis(int(axis), node.inputs[0]) for axis in axes.ravel()]
    return node.with_input(3, rewriter.add_constant(forward, axes.dtype.name, "axes"))


@downgrade(11, "TopK")
def always_sorted(node: Node, rewriter: Rewriter) -> Node:
    node = node.with_attrs(sorted=None) if node.attribute("sorted") else node
    return node if node.attr("axis", -1) == -1 else axis_from_the_front(node, rewriter)


def branch_results(analysis: Analysis, node: Node) -> list[tuple[Fact, Fact]]:
    """What the two branches of an If give for each output."""
    branches = analysis.wiring.children.get(node, [])
    pairs = zip(branches[0].results, branches[1].results, strict=False) if len(branches) == 2 else ()
    return [(analysis.fact(first), analysis.fact(second)) for first, second in pairs]


@downgrade(11, "If")
def branches_of_one_shape(node: Node, rewriter: Rewriter) -> Node:
    """A runtime takes a size that one branch fixes or names to hold for the other too."""
    for first, second in branch_results(rewriter.analysis, rewriter.origin) if rewriter.origin.op == "If" else ():
        if first.shape is None or second.shape is None:
            continue
        if first.rank != second.rank or any(map(_may_differ, first.shape, second.shape)):
            raise Refusal(f"its branches must give the same shape there, not {first} and {second}")
    return node


def _may_differ(first: Dim, second: Dim) -> bool:
    """Two sizes that depend on data have different names even where they agree, and a runtime assumes nothing."""
    if first is None or second is None or first == second:
        return False
    return isinstance(first, int) or isinstance(second, int) or min(lowest(first), lowest(second)) >= 1


@downgrade(11, "Gemm")
def bias_was_required(node: Node, rewriter: Rewriter) -> Node:
    return node if operand(node, 2) else node.with_input(2, rewriter.constant_like(0, node.inputs[0], "bias"))


@downgrade(12, "Constant")
def value_as_a_tensor(node: Node, rewriter: Rewriter) -> Node:
    try:
        tensor = node.constant if any(attribute.name.startswith("value_") for attribute in node.attributes) else None
    except UnicodeError as error:
        raise Refusal("its text is not UTF-8") from error
    return node if tensor is None else become(node, "Constant", value=tensor)


@downgrade(12, "Pow")
def exponent_like_the_base(node: Node, rewriter: Rewriter) -> Node:
    base, exponent = (rewriter[name].dtype for name in node.inputs[:2])
    if base in ("float32", "float64") and exponent not in (None, base, "float64"):
        return node.with_input(1, rewriter.cast(node.inputs[1], base))
    return node


@downgrade(13, "QuantizeLinear", "DequantizeLinear")
def one_scale_only(node: Node, rewriter: Rewriter) -> Node:
    if rewriter[node.inputs[1]].shape not in ((), (1,)):
        raise Refusal("it takes one scale for the whole tensor there")
    return node.with_attrs(axis=None) if node.attribute("axis") else node


@downgrade(15, "Shape")
def slice_the_whole_shape(node: Node, rewriter: Rewriter) -> Node:
    start, end = node.attr("start", 0), node.attr("end")
    if start == 0 and end is None:
        return node
    bounds = rewriter.add_ints([start], role="start"), rewriter.add_ints([2**31 if end is None else end], role="end")
    return become(node, "Slice", rewriter.op("Shape", node.inputs[0]), *bounds)


@downgrade(18, "Pad")
def pads_for_every_axis(node: Node, rewriter: Rewriter) -> Node:
    if not operand(node, 3):
        return node
    data, pads = node.inputs[:2]
    rank, axes = rewriter.rank(data), [rewriter.axis(axis, data) for axis in rewriter.integers(node.inputs[3], "axes")]
    places = axes + [axis + rank for axis in axes]
    full = rewriter.scattered(rewriter.add_ints([0] * 2 * rank, role="zeros"), places, pads, "pads")
    return replace(node, inputs=(data, full, node.inputs[2]))


@downgrade(19, "Cast", "CastLike", "QuantizeLinear")
@downgrade(24, "Cast", "CastLike")
@downgrade(27, "Range")
def options_of_newer_types(node: Node, rewriter: Rewriter) -> Node:
    """These attributes only affect dtypes that came with them, which are refused anyway."""
    name = {18: "saturate", 23: "round_mode", 26: "stash_type"}[rewriter.step_opset]
    return node.with_attrs(**{name: None}) if node.attribute(name) else node


@downgrade(28, "Mod")
def floored_integers_only(node: Node, rewriter: Rewriter) -> Node:
    left, right = node.inputs[:2]
    if node.attr("fmod") or not dtypes.is_float(rewriter[left].dtype):
        return node
    zero, truncated = rewriter.constant_like(0, left, "zero"), rewriter.op("Mod", left, right, fmod=1)
    opposite = rewriter.op("Less", rewriter.op("Mul", rewriter.op("Sign", truncated), rewriter.op("Sign", right)), zero)
    return become(node, "Where", opposite, rewriter.op("Add", truncated, right), truncated)


@downgrade(29, "GatherND", "ScatterND")
def long_indices_only(node: Node, rewriter: Rewriter) -> Node:
    if node.op == "ScatterND":
        old_choices_only(node, rewriter)
    indices = node.inputs[1]
    return node.with_input(1, rewriter.cast(indices, "int64")) if rewriter[indices].dtype == "int32" else node


@downgrade(29, "Gemm")
def matrices_only(node: Node, rewriter: Rewriter) -> Node:
    if rewriter[node.inputs[0]].rank not in (2, None):
        raise Refusal("it multiplies only matrices there")
    return node.with_input(2, "") if node.attr("beta", 1.0) == 0 and operand(node, 2) else node


@downgrade(29, "Expm1", "Log1p")
def accurate_near_zero(node: Node, rewriter: Rewriter) -> Node:
    """Near zero the plain formulas lose every digit; scaling by the rounding error restores them (Kahan)."""
    x = node.inputs[0]
    one = rewriter.constant_like(1, x, "one")
    rounded = rewriter.op("Exp", x) if node.op == "Expm1" else rewriter.op("Add", x, one)
    logarithm, less_one = rewriter.op("Log", rounded), rewriter.op("Sub", rounded, one)
    plain, recovered_x = (less_one, logarithm) if node.op == "Expm1" else (logarithm, less_one)
    scaled = rewriter.op("Mul", plain, rewriter.op("Div", x, recovered_x))
    near_zero = rewriter.op("Where", rewriter.op("Equal", rounded, one), x, scaled)
    is_near = rewriter.op("Less", rewriter.op("Abs", x), rewriter.constant_like(0.5, x, "half"))
    return become(node, "Where", is_near, near_zero, plain)
