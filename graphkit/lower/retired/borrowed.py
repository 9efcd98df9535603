"""Operators of TensorFlow, NumPy or PyTorch that ONNX never had, and that converters write under their own names.

Only names that mean the same in all of those libraries are here.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from graphkit.ir import Node, dtypes
from graphkit.lower import Builder, CannotLower, Malformed, Wire, lowering
from graphkit.lower.retired.aten import aten_call

# The lowering of PyTorch's operator says what each of these computes.
_SAME_NAME = "Erfc Exp2 IsFinite Log2 Log10 Relu6 Rsqrt SiLU Silu Square Trunc"
_UNARY_IN_ATEN = {op: op.lower() for op in _SAME_NAME.split()}
_UNARY_IN_ATEN |= {"LogSigmoid": "log_sigmoid", "OnesLike": "ones_like", "ZerosLike": "zeros_like"}
_BINARY_IN_ATEN = {"Atan2": "atan2", "FloorMod": "remainder", "Hypot": "hypot", "LogAddExp": "logaddexp"}
# ONNX has these under another name.
_RENAMED = {
    1: {"LogicalNot": "Not", "Negative": "Neg", "Rint": "Round", "StopGradient": "Identity"},
    2: {
        "AddV2": "Add",
        "GreaterEqual": "GreaterOrEqual",
        "LessEqual": "LessOrEqual",
        "LogicalAnd": "And",
        "LogicalOr": "Or",
        "LogicalXor": "Xor",
        "Maximum": "Max",
        "Minimum": "Min",
        "Multiply": "Mul",
        "Power": "Pow",
        "RealDiv": "Div",
        "Subtract": "Sub",
    },
    3: {"SelectV2": "Where"},
}
# TensorFlow's notes on the operands' types and number, which the operands tell anyway.
_IGNORED = frozenset({"N", "T", "Tidx", "index_type", "incompatible_shape_error"})

Formula = Callable[..., Any]
BORROWED: set[str] = set()


def _borrowed(op: str, count: int | None, *attributes: str) -> Callable[[Formula], Formula]:
    """Registers a rule that is given `count` operands, and no attribute that it does not read."""

    def register(formula: Formula) -> Formula:
        def rule(b: Builder, node: Node, *operands: Wire | None) -> Any:
            if not operands or None in operands or count not in (None, len(operands)):
                raise Malformed(f"it has {len(operands)} operands, and graphkit knows no such form of it")
            for attribute in node.attributes:
                if attribute.name not in (*attributes, *_IGNORED) or attribute.ref:
                    raise CannotLower(f"its attribute {attribute.name!r} is not understood")
            return formula(b, node, *operands)

        BORROWED.add(op)
        lowering("", op)(rule)
        return formula

    return register


def _as_in_aten(name: str) -> Formula:
    return lambda b, node, *operands: aten_call(b, replace(node, attributes=()).with_attrs(operator=name), *operands)


def _as_in_onnx(op: str) -> Formula:
    return lambda b, node, *operands: b.op(op, *operands)


for _count, _names in ((1, _UNARY_IN_ATEN), (2, _BINARY_IN_ATEN)):
    for _op, _name in _names.items():
        _borrowed(_op, _count)(_as_in_aten(_name))
for _count, _names in _RENAMED.items():
    for _op, _name in _names.items():
        _borrowed(_op, _count)(_as_in_onnx(_name))


@_borrowed("AddN", None)
def add_all(b: Builder, node: Node, *terms: Wire) -> Wire:
    return reduce(partial(b.op, "Add"), terms)  # Sum takes no integers.


@_borrowed("NotEqual", 2)
def not_equal(b: Builder, node: Node, x: Wire, y: Wire) -> Wire:
    return b.op("Not", b.op("Equal", x, y))


@_borrowed("SquaredDifference", 2)
def squared_difference(b: Builder, node: Node, x: Wire, y: Wire) -> Wire:
    difference = b.op("Sub", x, y)
    return b.op("Mul", difference, difference)


@_borrowed("FloorDiv", 2)
def floor_divide(b: Builder, node: Node, x: Wire, y: Wire) -> Wire:
    if dtypes.is_float(x.dtype):
        return b.op("Floor", b.op("Div", x, y))
    return b.op("Div", b.op("Sub", x, b.op("Mod", x, y)), y)


@_borrowed("DivNoNan", 2)
def divide_or_zero(b: Builder, node: Node, x: Wire, y: Wire) -> Wire:
    return b.op("Where", b.op("Equal", y, 0), 0, b.op("Div", x, y))


@_borrowed("BroadcastTo", 2)
def broadcast_to(b: Builder, node: Node, x: Wire, shape: Wire) -> Wire:
    return b.op("Expand", x, b.ints(shape))


@_borrowed("Fill", 2)
def fill(b: Builder, node: Node, shape: Wire, value: Wire) -> Wire:
    if shape.rank != 1 or value.rank != 0:
        raise Malformed("it takes a shape and then a scalar")
    return b.op("Expand", value, b.ints(shape))


@_borrowed("BatchMatMul", 2, "adj_x", "adj_y")
@_borrowed("BatchMatMulV2", 2, "adj_x", "adj_y")
def batch_matmul(b: Builder, node: Node, x: Wire, y: Wire) -> Wire:
    def turned(matrix: Wire) -> Wire:
        *batch, rows, columns = range(max(matrix.rank, 2))
        return b.op("Transpose", matrix, perm=[*batch, columns, rows])

    return b.op("MatMul", turned(x) if node.attr("adj_x") else x, turned(y) if node.attr("adj_y") else y)
