"""Exact sums, products and powers of integers. onnxruntime computes these in float64, and saturates on overflow."""

from functools import reduce
from typing import Any

from graphkit.lower import END, Builder, Wire, loop


def are_sizes(x: Wire) -> bool:
    """Small numbers, whose arithmetic inference follows through ONNX's own operators."""
    return x.fact.items is not None and not any(isinstance(item, int) and abs(item) > 2**13 for item in x.fact.items)


def exact_reduction(b: Builder, op: str, x: Wire, axes: list[int] | None, keepdim: bool) -> Wire:
    """ReduceSum or ReduceProd of int64. No axes means all of them."""
    along = _sum_along if op == "ReduceSum" else _product_along
    if not axes or x.fact.rank == 0:
        return b.op("Reshape", along(b, b.op("Reshape", x, [-1]), 0), [1] * x.rank if keepdim else [])
    result = reduce(lambda partial, axis: along(b, partial, axis), axes, x)
    return result if keepdim else b.op("Squeeze", result, axes)


def _sum_along(b: Builder, x: Wire, axis: int) -> Wire:
    return b.op("Gather", b.op("CumSum", b.op("Pad", x, [1, 0], None, [axis]), axis), [-1], axis=axis)


def _product_along(b: Builder, x: Wire, axis: int) -> Wire:
    def step(index: Wire, product: Wire) -> list[Any]:
        return [True, b.op("Mul", product, b.op("Gather", x, [index], axis=axis))]

    ones = b.op("Add", b.op("Mul", b.op("ReduceSum", x, [axis]), 0), 1)
    return loop(b, b.size(x, axis), True, [ones], step)[0]  # type: ignore[no-any-return]


def exact_power(b: Builder, x: Wire, exponent: Wire) -> Wire:
    """By repeated squaring. A negative exponent gives 0, unless the base is 1 or -1."""
    if exponent.fact.rank == 0 and exponent.numbers and exponent.numbers[0] > 0:
        result = x
        for bit in f"{exponent.numbers[0]:b}"[1:]:
            result = b.op("Mul", result, result)
            result = b.op("Mul", result, x) if bit == "1" else result
        return result
    base, bits = b.cast(x, "int64"), b.cast(exponent, "int64")

    def step(index: Wire, product: Wire, square: Wire, rest: Wire) -> list[Any]:
        factor = b.op("Where", b.op("Equal", b.op("BitwiseAnd", rest, 1), 1), square, 1)
        rest = b.op("Div", rest, 2)
        go_on = b.op("ReduceSum", b.cast(b.cast(rest, "bool"), "int64"), keepdims=0)
        return [go_on, b.op("Mul", product, factor), b.op("Mul", square, square), rest]

    ones = b.op("Add", b.op("Mul", b.op("Add", base, bits), 0), 1)
    result = loop(b, 63, True, [ones, base, b.op("BitwiseAnd", bits, END)], step)[0]
    vanishes = b.op("And", b.op("Less", bits, 0), b.op("Not", b.op("Equal", b.op("Abs", base), 1)))
    return b.cast(b.op("Where", vanishes, 0, result), x.dtype)
