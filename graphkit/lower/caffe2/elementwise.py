"""Activations and arithmetic."""

from collections.abc import Callable
from functools import reduce

from graphkit.formats.netdef.schema import dtype_of
from graphkit.ir import Node, dtypes
from graphkit.ir.dims import provably_differ
from graphkit.lower import Builder, Malformed, ShapeFault, Wire
from graphkit.lower.caffe2.common import integer, number, require_one_dtype, rule, string, weights
from graphkit.lower.caffe2.layouts import per_channel

_SAME_NAME = "Abs Acos Asin Atan Ceil Cos Cosh Erf Exp Floor Log Not Reciprocal Relu Sigmoid Sign Sin Sinh Softplus"
_UNARY = {op: op for op in (*_SAME_NAME.split(), "Softsign", "Sqrt", "Tan", "Tanh")} | {"Negative": "Neg"}
# For each, ONNX's attribute, Caffe2's argument and its default.
_ACTIVATIONS = {
    "Elu": [("alpha", "alpha", 1.0)],
    "HardSigmoid": [("alpha", "alpha", 0.2), ("beta", "beta", 0.5)],
    "LeakyRelu": [("alpha", "alpha", 0.01)],
    "Selu": [("alpha", "alpha", 1.6732632423543772), ("gamma", "scale", 1.0507009873554805)],
    "ThresholdedRelu": [("alpha", "alpha", 1.0)],
}
_COMPOSED: dict[str, Callable[[Builder, Wire], Wire]] = {
    "Swish": lambda b, x: b.op("Mul", x, b.op("Sigmoid", x)),
    "Sqr": lambda b, x: b.op("Mul", x, x),
    "Cube": lambda b, x: b.op("Mul", b.op("Mul", x, x), x),
    "Rsqrt": lambda b, x: b.op("Reciprocal", b.op("Sqrt", x)),
    "Cbrt": lambda b, x: b.op("Mul", b.op("Sign", x), b.op("Pow", b.op("Abs", x), b.const(1 / 3, x.dtype))),
}
_LARGEST_HALF = 65504.0
_BINARY = {op: op for op in ("Add", "Sub", "Mul", "Div", "And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor")}
_BINARY |= {"EQ": "Equal", "NE": "Equal", "LT": "Less", "LE": "LessOrEqual", "GT": "Greater", "GE": "GreaterOrEqual"}


@rule(*_UNARY, *_COMPOSED)
def unary(b: Builder, node: Node, x: Wire) -> Wire:
    return _COMPOSED[node.op](b, x) if node.op in _COMPOSED else b.op(_UNARY[node.op], x)


@rule(*_ACTIVATIONS)
def activation(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op(node.op, x, **{name: number(node, own, default) for name, own, default in _ACTIVATIONS[node.op]})


@rule("PRelu")
def prelu(b: Builder, node: Node, x: Wire, slope: Wire) -> Wire:
    weights(b, x, [None], slope)
    return b.op("PRelu", x, per_channel(b, node, x, slope))


@rule("Clip")
def clip(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("Clip", x, *[number(node, bound) if node.attribute(bound) else None for bound in ("min", "max")])


@rule("ReluN")
def relu_n(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("Clip", x, 0, number(node, "n", 6.0))


@rule("Gelu")
def gelu(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("Gelu", x, approximate="tanh" if integer(node, "fast_gelu", 0) else None)


@rule("Glu")
def glu(b: Builder, node: Node, x: Wire) -> Wire:
    axis = b.axis(x, integer(node, "dim", -1))
    if (x.known(axis) or 0) % 2:
        raise ShapeFault(f"axis {axis} cannot be halved")
    values, gates = b.ops("Split", 2, x, axis=axis, num_outputs=2)
    return b.op("Mul", values, b.op("Sigmoid", gates))


@rule("Logit")
def logit(b: Builder, node: Node, x: Wire) -> Wire:
    margin = number(node, "eps", 1e-6)
    x = b.op("Clip", x, margin, 1 - margin)
    return b.op("Log", b.op("Div", x, b.op("Sub", 1, x)))


@rule("Scale")
def scale(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("Mul", x, number(node, "scale", 1.0))


@rule("ReplaceNaN")
def replace_nan(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("Where", b.op("IsNaN", x), number(node, "value", 0.0), x)


@rule("Mod")
def mod(b: Builder, node: Node, x: Wire) -> Wire:
    divisor = integer(node, "divisor")
    if divisor == 0:
        raise Malformed("its divisor is 0")
    if integer(node, "sign_follow_divisor", 0):
        return b.op("Mod", x, divisor)
    return b.op("Sub", x, b.op("Mul", b.op("Div", x, divisor), divisor))


@rule("Cast")
def cast(b: Builder, node: Node, x: Wire) -> Wire:
    dtype = dtype_of(node.attr("to", "FLOAT"))
    if dtype is None:
        raise Malformed(f"{node.attr('to')!r} names no type")
    return b.op("Cast", x, to=dtypes.to_onnx(dtype))


@rule("FloatToHalf", "HalfToFloat")
def change_precision(b: Builder, node: Node, x: Wire) -> Wire:
    if node.op == "FloatToHalf" and integer(node, "clip", 0):
        x = b.op("Clip", x, -_LARGEST_HALF, _LARGEST_HALF)
    return b.cast(x, "float16" if node.op == "FloatToHalf" else "float32")


def _aligned(b: Builder, node: Node, left: Wire, right: Wire) -> Wire:
    """`right`, shaped so that NumPy's broadcasting does what `broadcast=1` did: match `left`'s axes from `axis` on."""
    axis, letter = integer(node, "axis", -1), string(node, "axis_str", "")
    if not integer(node, "broadcast", 0):
        if axis != -1 or letter:
            raise Malformed("it takes an axis only with broadcast=1")
        return right
    if letter:
        axis = string(node, "order", "NCHW").find(letter)
        if axis < 0:
            raise Malformed(f"its order has no axis {letter!r}")
    weights(b, left, [left.known(axis)], right)
    if all(size == 1 for size in right.shape):
        return b.op("Reshape", right, []) if right.rank else right
    start = left.rank - right.rank if axis == -1 else axis
    if not 0 <= start <= left.rank - right.rank:
        raise ShapeFault(f"{right.rank} axes from axis {start} on do not fit into rank {left.rank}")
    for ours, theirs in zip(right.shape, left.shape[start:], strict=False):
        if isinstance(ours, int) and ours != 1 and provably_differ(ours, theirs):
            raise ShapeFault(f"with broadcast=1, the second operand must match the first from axis {start} on")
    trailing = list(range(right.rank, left.rank - start))
    return b.op("Unsqueeze", right, trailing) if trailing else right


@rule(*_BINARY)
def binary(b: Builder, node: Node, left: Wire, right: Wire) -> Wire:
    right, op = _aligned(b, node, left, right), _BINARY[node.op]
    require_one_dtype(left, right)
    if left.fact.dtype == "bool" and op.startswith("Bitwise"):
        op = op.removeprefix("Bitwise")
    elif left.fact.dtype == "bool" and op.startswith(("Less", "Greater")):
        left, right = b.cast(left, "int32"), b.cast(right, "int32")
    result = b.op(op, left, right)
    return b.op("Not", result) if node.op == "NE" else result


@rule("Pow")
def power(b: Builder, node: Node, x: Wire, exponent: Wire | None = None) -> Wire:
    if exponent is None:
        integer(node, "broadcast", 0)  # A number broadcasts either way.
        return b.op("Pow", x, b.const(number(node, "exponent")))
    return b.op("Pow", x, _aligned(b, node, x, exponent))


@rule("Sum", "SumInt", "SumRelu", "Mean", "Max", "Min")
def variadic(b: Builder, node: Node, first: Wire, *others: Wire) -> Wire:
    require_one_dtype(first, *others)
    for other in others:
        if None not in (first.fact.shape, other.fact.shape) and (
            first.rank != other.rank or any(map(provably_differ, first.shape, other.shape))
        ):
            raise ShapeFault("it does not broadcast, so its operands must have one shape")
    op = "Sum" if "Sum" in node.op else node.op
    if op == "Sum" and others and dtypes.is_integer(first.fact.dtype):
        return reduce(lambda total, term: b.op("Add", total, term), others, first)
    result = b.op(op if others else "Identity", first, *others)
    return b.op("Relu", result) if node.op == "SumRelu" else result


@rule("WeightedSum")
def weighted_sum(b: Builder, node: Node, *operands: Wire) -> Wire:
    if not operands or len(operands) % 2:
        raise Malformed("it takes tensors and their weights in pairs")
    weights(b, operands[0], [1], *operands[1::2])
    pairs = zip(operands[::2], operands[1::2], strict=True)
    return b.op("Sum", *[b.op("Mul", x, b.op("Reshape", weight, [])) for x, weight in pairs])


@rule("Where", "Conditional")
def where(b: Builder, node: Node, mask: Wire, left: Wire, right: Wire) -> Wire:
    require_one_dtype(left, right)
    if node.op == "Conditional" or integer(node, "broadcast_on_rows", 0):
        mask = b.op("Reshape", mask, [-1, *[1] * (left.rank - 1)])
    if left.fact.dtype == "bool":  # onnxruntime has no Where for bool.
        return b.op("Or", b.op("And", mask, left), b.op("And", b.op("Not", mask), right))
    return b.op("Where", mask, left, right)
