"""Extremes and sorting. To PyTorch, NaN is both the largest element and the smallest, and it sorts last."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from graphkit.ir import Node, dtypes
from graphkit.libraries import onnxruntime_is_before
from graphkit.lower import Builder, CannotLower, Malformed, Size, Wire
from graphkit.lower.aten.arithmetic import compute
from graphkit.lower.aten.operands import Ignored, Ints, constant, integer, tensor
from graphkit.lower.aten.promotion import countable, promoted
from graphkit.lower.aten.reductions import extremum, reduced, running
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.views import sliced


def _nan_places(b: Builder, x: Wire, axis: int, keepdim: bool, last: bool = False) -> tuple[Wire, Wire]:
    """Along the axis: whether there is a NaN, and where the first one is, or the last."""
    flags = b.cast(b.op("IsNaN", x), "int32")
    found = b.cast(reduced(b, "ReduceMax", flags, [axis], keepdim), "bool")
    return found, b.op("ArgMax", flags, axis=axis, keepdims=int(keepdim), select_last_index=1 if last else None)


def extreme_place(b: Builder, op: str, x: Wire, axis: int, keepdim: bool, last_nan: bool = False) -> Wire:
    """ArgMax or ArgMin, which by themselves pass over NaN."""
    place = b.op(op, x, axis=axis, keepdims=int(keepdim))
    return b.op("Where", *_nan_places(b, x, axis, keepdim, last_nan), place) if dtypes.is_float(x.dtype) else place


@aten("amax", "amin")
def extreme_value(b: Builder, node: Node, x: Wire, dim: Ints | None = None, keepdim: bool = False) -> Wire:
    return extremum(b, "ReduceMax" if "max" in node.op else "ReduceMin", x, dim, keepdim)


@aten("argmax", "argmin", "_argmax", "_argmin")
def extreme_index(b: Builder, node: Node, x: Wire, dim: int | None = None, keepdim: bool = False) -> Wire:
    op = "ArgMax" if "max" in node.op else "ArgMin"
    if dim is None or x.fact.rank == 0:
        index = extreme_place(b, op, b.op("Reshape", x, [-1]), 0, False)
        return b.op("Reshape", index, [1] * x.rank) if keepdim else index
    return extreme_place(b, op, x, dim, keepdim)


@aten("max", "min", "prim::max", "prim::min")
def extreme(b: Builder, node: Node, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """Of all elements, of two tensors or numbers, of a list, or along an axis with the indices."""
    op = node.op.capitalize()
    if isinstance(x, list):
        if not x or dim is not None:
            raise CannotLower("it takes an empty list, or compares two lists")
        return reduce(lambda left, right: compute(b, op, *promoted(b, left, right)), x)
    if dim is not None and len(node.outputs) == 1:
        return compute(b, op, *promoted(b, x, dim))
    x = tensor(b, x)
    if dim is None:
        return extreme_value(b, node, x)
    axis = integer(dim, "its argument 'dim'")
    return extreme_value(b, node, x, [axis], keepdim), extreme_index(b, node, x, axis, keepdim)


@aten("aminmax")
def aminmax(b: Builder, node: Node, x: Wire, dim: Ints | None = None, keepdim: bool = False) -> tuple[Wire, ...]:
    return tuple(extremum(b, op, x, dim, keepdim) for op in ("ReduceMin", "ReduceMax"))


@aten("cummax", "cummin")
def running_extreme(b: Builder, node: Node, x: Wire, dim: int) -> tuple[Wire, Wire]:
    """Of equal elements, the index is that of the last."""
    values = running(b, x, dim, partial(compute, b, node.op[3:].capitalize()))
    if not x.rank:
        return values, b.const(0)
    is_new = b.op("Equal", countable(b, x), countable(b, values))
    is_new = b.op("Or", is_new, b.op("IsNaN", x)) if dtypes.is_float(x.dtype) else is_new
    places = b.op("Reshape", b.op("Range", 0, b.size(x, dim), 1), [-1] + [1] * (x.rank - b.axis(x, dim) - 1))
    return values, running(b, b.op("Where", is_new, places, 0), dim, partial(b.op, "Max"))


@aten("topk")
def topk(b: Builder, node: Node, x: Wire, k: Size, dim: int = -1, largest: bool = True, sorted: Ignored = None) -> Any:
    """Without `sorted`, PyTorch promises no order, so the sorted one will do."""
    if x.fact.rank == 0:
        return x, b.const(0)
    if k == 0:  # ONNX asks for at least one.
        return (none := sliced(b, x, dim, 0, 0)), b.cast(none, "int64")
    if dtypes.is_float(x.dtype) and onnxruntime_is_before("1.32"):
        places = b.ops("TopK", 2, _with_nan_largest(b, x), [k], axis=dim, largest=int(largest))[1]
        return b.op("GatherElements", x, places, axis=dim), places
    return tuple(b.ops("TopK", 2, x, [k], axis=dim, largest=int(largest)))


def _with_nan_largest(b: Builder, x: Wire) -> Wire:
    """For a TopK in which a NaN disorders its whole row. Infinity makes room, and ties with the largest number."""
    x = x if x.dtype == "float64" else b.cast(x, "float32")
    capped = b.op("Min", x, b.const(float(np.finfo(x.dtype).max), x.dtype))
    return b.op("Where", b.op("IsNaN", x), b.const(math.inf, x.dtype), capped)


@aten("sort", "argsort")
def sort(b: Builder, node: Node, x: Wire, *options: Any, dim: Any = -1, descending: Any = False) -> Any:
    """TopK is stable, so it serves whether or not `stable` stands first among the options."""
    if options and (len(options) not in (2, 3) or node.attributes):
        raise Malformed("graphkit knows no form of it with these options")
    dim, descending = options[-2:] if options else (dim, descending)
    axis = integer(dim, "its argument 'dim'")
    values, indices = topk(b, node, x, 1 if x.fact.rank == 0 else b.size(x, axis), axis, bool(constant(descending)))
    return indices if node.op == "argsort" else (values, indices)


@aten("kthvalue")
def kthvalue(b: Builder, node: Node, x: Wire, k: Size, dim: int = -1, keepdim: bool = False) -> tuple[Wire, ...]:
    last = b.const([-1] if keepdim else -1)
    return tuple(b.op("Gather", part, last, axis=dim) for part in topk(b, node, x, k, dim, largest=False))


@aten("median")
def median(b: Builder, node: Node, x: Wire, dim: int | None = None, keepdim: bool = False) -> tuple[Wire, ...]:
    """Of two middle elements, the lower."""
    if dim is None:
        x, dim = b.op("Reshape", x, [-1]), 0
    value, place = kthvalue(b, node, x, b.op("Div", b.op("Add", b.size(x, dim), 1), 2), dim, keepdim)
    if not dtypes.is_float(x.dtype):
        return value, place
    has_nan, first = _nan_places(b, x, dim, keepdim)
    return b.op("Where", has_nan, math.nan, value), b.op("Where", has_nan, first, place)
