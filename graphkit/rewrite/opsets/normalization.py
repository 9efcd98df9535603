"""Normalisations in plain operators.

ONNX's own functions for them take the variance as mean(x*x) - mean(x)**2, which loses every digit where the mean is
large against the spread. These subtract the mean first, as kernels do.
"""

from dataclasses import replace

from graphkit.ir import Node, dtypes
from graphkit.rewrite.rewriter import Refusal, Site, downgrade, operand


def _cast(site: Site, name: str, dtype: str) -> str:
    return name if site[name].dtype == dtype else site.emit("Cast", name, to=dtypes.to_onnx(dtype))


def _dtype(site: Site, name: str) -> str:
    if (dtype := site[name].dtype) is None:
        raise Refusal(f"the element type of {name!r} is unknown")
    return dtype


def _precision(site: Site, data: str) -> str:
    return "float64" if _dtype(site, data) == "float64" else "float32"


def _standardized(site: Site, data: str, axes: list[int], epsilon: float) -> tuple[str, str, str]:
    """The result, the mean and the deviation."""
    opset = min(site.opset, 17)  # The last at which the axes are an attribute.
    mean = site.emit("ReduceMean", data, axes=axes, opset=opset)
    centered = site.emit("Sub", data, mean)
    variance = site.emit("ReduceMean", site.emit("Mul", centered, centered), axes=axes, opset=opset)
    if epsilon:
        variance = site.emit("Add", variance, site.constant_like(epsilon, data, "epsilon"))
    deviation = site.emit("Sqrt", variance)
    return site.emit("Div", centered, deviation), mean, deviation


def _finish(site: Site, result: str, output: str, dtype: str) -> None:
    """Writes `result` to `output`, by renaming it where the newest node computes it."""
    if not output:
        return
    result = _cast(site, result, dtype)
    last, opset = site.emitted[-1]
    if last.outputs == (result,):
        site.emitted[-1] = replace(last, outputs=(output,)), opset
    else:
        site.add(Node.of("Identity", [result], [output]))


@downgrade(17, "LayerNormalization")
def layer_normalization(node: Node, site: Site) -> None:
    data, axis = node.inputs[0], node.attr("axis", -1)
    precision = _precision(site, data)
    axes = list(range(axis, 0) if axis < 0 else range(site.axis(axis, data), site.rank(data)))
    result, mean, deviation = _standardized(site, _cast(site, data, precision), axes, node.attr("epsilon", 1e-5))
    result = site.emit("Mul", result, _cast(site, node.inputs[1], precision))
    if bias := operand(node, 2):
        result = site.emit("Add", result, _cast(site, bias, precision))
    output, mean_output, inverse_output = (*node.outputs, "", "")[:3]
    _finish(site, result, output, _dtype(site, data))
    stashed = dtypes.from_onnx(node.attr("stash_type", 1)) or "float32"
    if site.is_read(mean_output):
        _finish(site, mean, mean_output, stashed)
    if site.is_read(inverse_output):
        _finish(site, site.emit("Reciprocal", deviation), inverse_output, stashed)


def with_one_dtype(node: Node, site: Site) -> Node | None:
    """The runtime's LayerNormalization before opset 17 let the scale decide the result's type; ONNX's has only one."""
    given, wanted = (site[operand(node, position)].dtype for position in (0, 1))
    if given is None or wanted is None or given == wanted or not node.outputs:
        return node
    precision = max(given, wanted, key=dtypes.bits)
    inputs = tuple(name and _cast(site, name, precision) for name in node.inputs)
    _finish(site, site.reroute(replace(node, inputs=inputs)), node.outputs[0], wanted)
    return None


@downgrade(9, "MeanVarianceNormalization")
def mean_variance_normalization(node: Node, site: Site) -> None:
    data = node.inputs[0]
    axes = sorted(site.axis(axis, data) if axis < 0 else axis for axis in node.attr("axes", (0, 2, 3)))
    result, _, _ = _standardized(site, _cast(site, data, _precision(site, data)), axes, 0)
    _finish(site, result, node.outputs[0], _dtype(site, data))


@downgrade(18, "GroupNormalization")
@downgrade(21, "GroupNormalization")
def group_normalization(node: Node, site: Site) -> None:
    """Scale and bias have a number for each channel from opset 21, and for each group before."""
    data, groups = node.inputs[0], node.attr("num_groups")
    if groups is None:
        raise Refusal("it has no num_groups")
    precision, shape = _precision(site, data), site.emit("Shape", data)

    def in_rows(name: str, count: str) -> str:
        """As [batch, count, rest]. A -1 beside the batch could not be worked out for an empty one."""
        zero, one, end = (site.constant([place], role="place") for place in (0, 1, 2**31))
        sample = site.emit("ReduceProd", site.emit("Slice", shape, one, end), opset=17)
        batch = site.emit("Slice", shape, zero, one)
        return site.emit("Reshape", name, site.emit("Concat", batch, count, site.emit("Div", sample, count), axis=0))

    grouped = in_rows(_cast(site, data, precision), site.constant([groups], role="groups"))
    result, _, _ = _standardized(site, grouped, [2], node.attr("epsilon", 1e-5))
    if site.opset >= 20:
        result = in_rows(result, site.emit("Gather", shape, site.constant([1], role="channels")))
    column = site.constant([-1, 1], role="column")
    scale, bias = (site.emit("Reshape", _cast(site, name, precision), column) for name in node.inputs[1:3])
    result = site.emit("Add", site.emit("Mul", result, scale), bias)
    _finish(site, site.emit("Reshape", result, shape), node.outputs[0], _dtype(site, data))
