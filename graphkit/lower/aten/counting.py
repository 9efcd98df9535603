"""Searching, counting and finding the distinct elements."""

from typing import Any

from graphkit.ir import Node, dtypes
from graphkit.lower import Builder, CannotLower, Size, Wire
from graphkit.lower.aten.operands import Ignored, constant, one_of, tensor
from graphkit.lower.aten.promotion import countable, promoted
from graphkit.lower.aten.reductions import reduced
from graphkit.lower.aten.rules import aten


@aten("isin")
def isin(
    b: Builder, node: Node, elements: Any, tests: Any, assume_unique: Ignored = None, invert: bool = False
) -> Wire:
    x, wanted = (countable(b, item) for item in promoted(b, elements, tests))
    matches = b.op("Equal", b.op("Unsqueeze", x, [-1]), b.op("Reshape", wanted, [-1]))
    return b.op("Equal" if invert else "Greater", reduced(b, "ReduceSum", b.cast(matches, "int64"), [-1]), 0)


@aten("searchsorted")
def searchsorted(
    b: Builder,
    node: Node,
    ordered: Wire,
    x: Any,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Any = None,
) -> Wire:
    one_of(side, (None, "left", "right"), "side")
    if sorter is not None:
        ordered = b.op("GatherElements", ordered, tensor(b, sorter), axis=-1)
    ordered, values = (countable(b, item) for item in promoted(b, ordered, x))
    rows = b.op("Unsqueeze", ordered, [-2]) if ordered.rank > 1 else ordered
    # Negated, so that NaN passes every element.
    stops = b.op("Less" if right or side == "right" else "LessOrEqual", b.op("Unsqueeze", values, [-1]), rows)
    passed = reduced(b, "ReduceSum", b.cast(b.op("Not", stops), "int64"), [-1])
    return b.cast(passed, "int32" if out_int32 else "int64")


def _tally(b: Builder, count: Size, places: Wire, amounts: Wire) -> Wire:
    return b.op("ScatterElements", b.full([count], 0, amounts.dtype), places, amounts, reduction="add")


@aten("bincount")
def bincount(b: Builder, node: Node, x: Wire, weights: Wire | None = None, minlength: Size = 0) -> Wire:
    places = b.cast(x, "int64")
    count = reduced(b, "ReduceMax", b.op("Concat", b.op("Add", places, 1), [minlength], axis=0))
    if weights is None:
        return _tally(b, count, places, b.full(b.op("Shape", x), 1, "int64"))
    return _tally(b, count, places, b.cast(weights, "float32" if weights.dtype == "float32" else "float64"))


@aten("histc")
def histc(b: Builder, node: Node, x: Wire, bins: int = 100, min: Any = 0, max: Any = 0) -> Wire:
    low, high = constant(min, "its argument 'min'"), constant(max, "its argument 'max'")
    if low >= high or bins < 1:
        raise CannotLower("it takes its range from the data")
    values = b.op("Reshape", b.cast(x, x.dtype if dtypes.is_float(x.dtype) else "float64"), [-1])
    is_inside = b.op("And", b.op("GreaterOrEqual", values, low), b.op("LessOrEqual", values, high))
    position = b.op("Div", b.op("Mul", b.op("Sub", b.op("Where", is_inside, values, low), low), bins), high - low)
    places = b.op("Min", b.cast(position, "int64"), bins - 1)
    return b.cast(_tally(b, bins, places, b.cast(is_inside, "int64")), x.dtype)


@aten("_unique", "_unique2")
def unique(
    b: Builder, node: Node, x: Wire, sorted: Ignored = True, return_inverse: bool = False, return_counts: bool = False
) -> tuple[Wire, ...]:
    """Unless `sorted`, any order will do. What is not asked for comes back empty."""
    values, _, inverse, counts = b.ops(
        "Unique", 4, b.cast(x, "int64") if x.fact.dtype in ("bool", "int32", "uint8") else x
    )
    nothing = b.const([], "int64")
    return (
        b.cast(values, x.dtype) if x.fact.dtype else values,
        b.reshape(inverse, b.op("Shape", x)) if return_inverse else nothing,
        counts if return_counts else nothing,
    )


@aten("unique_consecutive")
def unique_consecutive(
    b: Builder, node: Node, x: Wire, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> tuple[Wire, ...]:
    if dim is not None and x.rank != 1:
        raise CannotLower("it compares whole slices")
    flat, nothing = b.op("Reshape", x, [-1]), b.const([], "int64")
    places, values = b.op("Range", 0, b.size(flat, 0), 1), countable(b, flat)
    is_repeat = b.op("Equal", values, b.op("Gather", values, b.op("Sub", places, 1)))
    is_first = b.op("Or", b.op("Not", is_repeat), b.op("Equal", places, 0))
    kept, runs = b.op("Compress", flat, is_first), b.op("Sub", b.op("CumSum", b.cast(is_first, "int64"), 0), 1)
    return (
        kept,
        b.reshape(runs, b.op("Shape", x)) if return_inverse else nothing,
        _tally(b, b.size(kept, 0), runs, b.full(b.op("Shape", flat), 1, "int64")) if return_counts else nothing,
    )


@aten("nonzero_static")
def nonzero_static(b: Builder, node: Node, x: Wire, size: Size, fill_value: int = -1) -> Wire:
    found = b.op("Transpose", b.op("NonZero", b.cast(x, "bool")))
    padded = b.op("Pad", found, [0, 0, b.op("Sub", size, b.size(found, 0)), 0], fill_value)
    return b.reshape(padded, [size, x.rank])
