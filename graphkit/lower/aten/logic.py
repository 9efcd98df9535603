"""Comparisons, logical and bitwise operators, and choosing by a mask."""

import math
from functools import partial, reduce
from typing import Any

from graphkit.ir import Fact, Node, dtypes
from graphkit.lower import END, Builder, CannotLower, Wire, is_number
from graphkit.lower.aten.arithmetic import compute, rounded_quotient, where
from graphkit.lower.aten.operands import tensor
from graphkit.lower.aten.promotion import as_floats, countable, promoted, truth
from graphkit.lower.aten.rules import aten
from graphkit.ops.aten import base_name

_COMPARISONS = {
    **dict.fromkeys(("eq", "ne", "not_equal"), "Equal"),
    **dict.fromkeys(("lt", "less"), "Less"),
    **dict.fromkeys(("le", "less_equal"), "LessOrEqual"),
    **dict.fromkeys(("gt", "greater"), "Greater"),
    **dict.fromkeys(("ge", "greater_equal"), "GreaterOrEqual"),
}
_LOGICAL = {f"logical_{name.lower()}": name for name in ("And", "Or", "Xor")}
_BITWISE = {form.format(name.lower()): name for name in _LOGICAL.values() for form in ("__{}__", "bitwise_{}")}


@aten(*_COMPARISONS)
def compare(b: Builder, node: Node, x: Any, other: Any) -> Any:
    negated = base_name(node.op) in ("ne", "not_equal")
    if b.declared_input(0).spelling.endswith("[]"):
        same = _lists_equal(b, x, other)
    elif isinstance(x, str) or isinstance(other, str) or x is None or other is None:
        same = x == other
    else:
        if is_number(x) and isinstance(other, int) and abs(other) > END:  # As export's bound on a size from data is.
            other = float(other)
        flags = b.op(_COMPARISONS[base_name(node.op)], *[countable(b, wire) for wire in promoted(b, x, other)])
        return truth(b, b.op("Not", flags) if negated else flags, x, other)
    if isinstance(same, Wire):
        return b.op("Not", same) if negated else same
    return same != negated


def _lists_equal(b: Builder, first: Any, second: Any) -> bool | Wire:
    if isinstance(first, list) and isinstance(second, list):
        if len(first) != len(second) or not any(isinstance(item, Wire) for item in (*first, *second)):
            return first == second
        return reduce(partial(b.op, "And"), [b.op("Equal", *pair) for pair in zip(first, second, strict=True)])
    left, right = (b.wire(items, Fact("int64", (None,))) for items in (first, second))
    # With its length in front, each list is padded to the same length.
    pairs = ((left, right), (right, left))
    padded = [b.op("Concat", b.op("Shape", own), own, b.op("Mul", peer, 0), axis=0) for own, peer in pairs]
    return _all(b, b.op("Equal", *padded))


def _all(b: Builder, flags: Wire) -> Wire:
    return b.op("Equal", b.op("ReduceSum", b.cast(b.op("Not", flags), "int64"), keepdims=0), 0)


@aten(*_LOGICAL)
def logical(b: Builder, node: Node, x: Wire, other: Wire) -> Wire:
    return b.op(_LOGICAL[base_name(node.op)], b.cast(x, "bool"), b.cast(other, "bool"))


@aten("logical_not", "__not__")
def logical_not(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("Not", b.cast(x, "bool"))


@aten(*_BITWISE)
def bitwise(b: Builder, node: Node, x: Any, other: Any) -> Wire:
    left, right = promoted(b, x, other)
    op = _BITWISE[base_name(node.op)]
    return b.op(op if left.dtype == "bool" else f"Bitwise{op}", left, right)


@aten("bitwise_not")
def bitwise_not(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("Not" if x.dtype == "bool" else "BitwiseNot", x)


@aten("__lshift__", "bitwise_left_shift", "__rshift__", "bitwise_right_shift")
def shift(b: Builder, node: Node, x: Any, other: Any) -> Wire:
    """ONNX shifts only unsigned integers. A negative count, or one past the width, shifts every bit out."""
    x, places = promoted(b, x, other)
    if not dtypes.is_integer(x.dtype):
        raise CannotLower(f"it shifts {x.dtype}")
    leftwards = "lshift" in node.op or "left" in node.op
    if places.fact.rank == 0 and places.numbers and 0 <= places.numbers[0] < dtypes.bits(x.dtype) - 1:
        factor = b.const(1 << places.numbers[0], x.dtype)  # Inference can follow arithmetic on sizes.
        return compute(b, "Mul", x, factor) if leftwards else rounded_quotient(b, x, factor, floor=True)
    wide, places = b.cast(x, "int64"), b.cast(places, "uint64")
    sign = b.const(0) if leftwards else b.op("Neg", b.cast(b.op("Less", wide, 0), "int64"))
    bits = b.cast(b.op("BitwiseXor", wide, sign), "uint64")
    moved = b.op("BitShift", bits, b.op("BitwiseAnd", places, 63), direction="LEFT" if leftwards else "RIGHT")
    kept = b.op("Where", b.op("Less", places, 64), b.cast(moved, "int64"), 0)
    return b.cast(b.op("BitwiseXor", kept, sign), x.dtype)


@aten("isnan", "isinf", "isfinite", "isposinf", "isneginf")
def classify(b: Builder, node: Node, x: Wire) -> Wire:
    x = x if dtypes.is_float(x.dtype) else b.cast(x, "float32")
    if node.op == "isnan":
        return truth(b, b.op("IsNaN", x))
    if node.op == "isfinite":
        return truth(b, b.op("Less", b.op("Abs", x), math.inf))
    positive, negative = int(node.op != "isneginf"), int(node.op != "isposinf")
    return truth(b, b.op("IsInf", x, detect_positive=positive, detect_negative=negative))


@aten("isclose", "allclose")
def isclose(
    b: Builder, node: Node, x: Wire, other: Wire, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Wire:
    x, y = as_floats(b, x, other)
    gap = b.op("Abs", b.op("Sub", x, y))
    near = b.op("LessOrEqual", gap, b.op("Add", b.op("Mul", b.op("Abs", y), rtol), atol))
    close = b.op("Or", b.op("Equal", x, y), b.op("And", near, b.op("Less", gap, math.inf)))
    if equal_nan:
        close = b.op("Or", close, b.op("And", b.op("IsNaN", x), b.op("IsNaN", y)))
    return truth(b, close) if node.op == "isclose" else _all(b, close)


@aten("where", "_s_where")
def where_(b: Builder, node: Node, mask: Wire, x: Any = None, other: Any = None) -> Any:
    if x is None:
        return nonzero_per_axis(b, mask)
    left, right = promoted(b, x, other)
    if isinstance(x, float | int) and isinstance(other, float | int) and left.dtype == "float64":
        left, right = b.cast(left, "float32"), b.cast(right, "float32")
    return where(b, mask, left, right)


def nonzero_per_axis(b: Builder, mask: Wire) -> list[Wire]:
    mask = mask if mask.rank else b.op("Reshape", mask, [1])
    found = b.op("NonZero", b.cast(mask, "bool"))
    return [b.op("Gather", found, axis) for axis in range(mask.rank)]


@aten("masked_fill")
def masked_fill(b: Builder, node: Node, x: Wire, mask: Wire, value: Any) -> Wire:
    return where(b, mask, tensor(b, value, x.dtype), x)
