"""Normalisations in plain operators.

ONNX's own functions for them take the variance as mean(x*x) - mean(x)**2, which loses every digit where the mean is
large against the spread. These subtract the mean first, as kernels do.
"""

from dataclasses import replace
from typing import Any

from graphkit.ir import Node, dtypes
from graphkit.rewrite.opsets.steps import downgrade
from graphkit.rewrite.rewriter import Refusal, Rewriter, operand


def _dtype(rewriter: Rewriter, name: str) -> str:
    if (dtype := rewriter[name].dtype) is None:
        raise Refusal(f"the dtype of {name!r} is unknown")
    return dtype


def _precision(rewriter: Rewriter, data: str) -> str:
    return "float64" if _dtype(rewriter, data) == "float64" else "float32"


def _step(rewriter: Rewriter, role: str, op: str, *inputs: str, opset: int | None = None, **attributes: Any) -> str:
    """Named for its role in ONNX's function, since replay code may refer to it by that."""
    output = rewriter.fresh(role)
    rewriter.add(Node.of(op, inputs, [output], **attributes), opset)
    return output


def _standardized(rewriter: Rewriter, data: str, axes: list[int], epsilon: float) -> tuple[str, str, str]:
    """The result, the mean and the deviation."""
    opset = min(rewriter.step_opset, 17)  # The last at which the axes are an attribute.
    mean = _step(rewriter, "Mean2D", "ReduceMean", data, axes=axes, opset=opset)
    centered = _step(rewriter, "Deviation", "Sub", data, mean)
    variance = _step(rewriter, "Var", "ReduceMean", rewriter.op("Mul", centered, centered), axes=axes, opset=opset)
    if epsilon:
        variance = _step(rewriter, "VarPlusEpsilon", "Add", variance, rewriter.constant_like(epsilon, data, "Epsilon"))
    deviation = _step(rewriter, "StdDev", "Sqrt", variance)
    return _step(rewriter, "Normalized", "Div", centered, deviation), mean, deviation


def _finish(rewriter: Rewriter, result: str, output: str, dtype: str) -> None:
    """Writes `result` to `output`, by renaming it where the newest node computes it."""
    if not output:
        return
    result = rewriter.cast(result, dtype)
    last, opset = rewriter.emitted[-1]
    if last.outputs == (result,):
        rewriter.emitted[-1] = replace(last, outputs=(output,)), opset
    else:
        rewriter.add(Node.of("Identity", [result], [output]))


@downgrade(17, "LayerNormalization")
def layer_normalization(node: Node, rewriter: Rewriter) -> None:
    data, axis = node.inputs[0], node.attr("axis", -1)
    precision = _precision(rewriter, data)
    axes = list(range(axis, 0) if axis < 0 else range(rewriter.axis(axis, data), rewriter.rank(data)))
    result, mean, deviation = _standardized(rewriter, rewriter.cast(data, precision), axes, node.attr("epsilon", 1e-5))
    result = _step(rewriter, "Scaled", "Mul", result, rewriter.cast(node.inputs[1], precision))
    if bias := operand(node, 2):
        result = rewriter.op("Add", result, rewriter.cast(bias, precision))
    output, mean_output, inverse_output = (*node.outputs, "", "")[:3]
    _finish(rewriter, result, output, _dtype(rewriter, data))
    stashed = dtypes.from_onnx(node.attr("stash_type", 1)) or "float32"
    if rewriter.is_read(mean_output):
        _finish(rewriter, mean, mean_output, stashed)
    if rewriter.is_read(inverse_output):
        _finish(rewriter, rewriter.op("Reciprocal", deviation), inverse_output, stashed)


def with_one_dtype(node: Node, rewriter: Rewriter) -> Node | None:
    """The runtime's LayerNormalization before opset 17 let the scale decide the result's type; ONNX's has only one."""
    given, wanted = (rewriter[operand(node, position)].dtype for position in (0, 1))
    if given is None or wanted is None or given == wanted or not node.outputs:
        return node
    precision = max(given, wanted, key=dtypes.bits)
    inputs = tuple(name and rewriter.cast(name, precision) for name in node.inputs)
    _finish(rewriter, rewriter.reroute(replace(node, inputs=inputs)), node.outputs[0], wanted)
    return None


@downgrade(9, "MeanVarianceNormalization")
def mean_variance_normalization(node: Node, rewriter: Rewriter) -> None:
    data = node.inputs[0]
    axes = sorted(rewriter.axis(axis, data) if axis < 0 else axis for axis in node.attr("axes", (0, 2, 3)))
    result, _, _ = _standardized(rewriter, rewriter.cast(data, _precision(rewriter, data)), axes, 0)
    _finish(rewriter, result, node.outputs[0], _dtype(rewriter, data))


@downgrade(18, "GroupNormalization")
@downgrade(21, "GroupNormalization")
def group_normalization(node: Node, rewriter: Rewriter) -> None:
    """Scale and bias have a number for each channel from opset 21, and for each group before."""
    data, groups = node.inputs[0], node.attr("num_groups")
    if groups is None:
        raise Refusal("it has no num_groups")
    precision, shape = _precision(rewriter, data), rewriter.op("Shape", data)

    def in_rows(name: str, count: str) -> str:
        """As [batch, count, rest]. A -1 beside the batch could not be worked out for an empty one."""
        zero, one, end = (rewriter.add_ints([place], role="place") for place in (0, 1, 2**31))
        sample = rewriter.op("ReduceProd", rewriter.op("Slice", shape, one, end), opset=17)
        batch = rewriter.op("Slice", shape, zero, one)
        rows = rewriter.op("Concat", batch, count, rewriter.op("Div", sample, count), axis=0)
        return rewriter.op("Reshape", name, rows)

    grouped = in_rows(rewriter.cast(data, precision), rewriter.add_ints([groups], role="groups"))
    result, _, _ = _standardized(rewriter, grouped, [2], node.attr("epsilon", 1e-5))
    if rewriter.step_opset >= 20:
        result = in_rows(result, rewriter.op("Gather", shape, rewriter.add_ints([1], role="channels")))
    column = rewriter.add_ints([-1, 1], role="column")
    scale, bias = (rewriter.op("Reshape", rewriter.cast(name, precision), column) for name in node.inputs[1:3])
    result = rewriter.op("Add", rewriter.op("Mul", result, scale), bias)
    _finish(rewriter, rewriter.op("Reshape", result, shape), node.outputs[0], _dtype(rewriter, data))
