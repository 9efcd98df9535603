"""Sums, extremes, statistics, norms and sorting."""

import math
from functools import reduce
from typing import Any

from graphkit.ir import Node, dtypes
from graphkit.lower import Builder, CannotLower, Wire
from graphkit.lower.aten.arithmetic import compute
from graphkit.lower.aten.operands import (
    Ints,
    Size,
    constant,
    dtype_of,
    printed_operand,
    sizes,
    tensor,
)
from graphkit.lower.aten.promotion import as_floats, countable, promoted
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.views import diagonal, sliced


def reduced(b: Builder, op: str, x: Wire, axes: list[int] | None = None, keepdim: Any = False) -> Wire:
    """No axes means all of them."""
    return b.op(op, x, axes if axes and x.fact.rank != 0 else None, keepdims=int(constant(keepdim)))


def _axes(b: Builder, dim: Any) -> list[int] | None:
    return None if dim is None else [constant(axis, "its argument 'dim'") for axis in sizes(b, dim)]


def _count(b: Builder, x: Wire, axes: list[int] | None) -> Wire:
    return tensor(b, b.product([b.size(x, axis) for axis in axes]) if axes and x.rank else b.op("Size", x), x.dtype)


def _accumulator(b: Builder, x: Wire, dtype: Any) -> Wire:
    """Integers and flags are summed as int64."""
    return b.cast(x, dtype_of(dtype) or (x.dtype if dtypes.is_float(x.dtype) else "int64"))


@aten("sum", "mean", "prod", "nansum")
def total(b: Builder, node: Node, x: Any, dim: Any = None, keepdim: Any = False, dtype: Any = None) -> Any:
    if isinstance(x, list):
        return sum(x) if all(isinstance(item, int | float) for item in x) else total(b, node, b.dialect.wire(b, x))
    if len(node.inputs) == 2 and not node.attributes and not isinstance(dim, list):  # sum(x, dtype)
        dim, dtype = None, dim
    elif len(node.inputs) == 3 and printed_operand(b, 2).spelling == "int" and constant(keepdim) > 1:
        keepdim, dtype = False, keepdim  # PyTorch 1.0's sum(x, dim, dtype)
    x = _accumulator(b, tensor(b, x), dtype)
    if node.op == "nansum" and dtypes.is_float(x.dtype):
        x = b.op("Where", b.op("IsNaN", x), 0, x)
    op = {"mean": "ReduceMean", "prod": "ReduceProd"}.get(node.op, "ReduceSum")
    return b.cast(reduced(b, op, countable(b, x), _axes(b, dim), keepdim), x.dtype)


@aten("amax", "amin")
def extreme_value(b: Builder, node: Node, x: Wire, dim: Ints | None = None, keepdim: bool = False) -> Wire:
    return b.cast(reduced(b, "ReduceMax" if "max" in node.op else "ReduceMin", countable(b, x), dim, keepdim), x.dtype)


@aten("argmax", "argmin", "_argmax", "_argmin")
def extreme_index(b: Builder, node: Node, x: Wire, dim: int | None = None, keepdim: bool = False) -> Wire:
    op = "ArgMax" if "max" in node.op else "ArgMin"
    if dim is None or x.fact.rank == 0:
        index = b.op(op, countable(b, b.op("Reshape", x, [-1])), keepdims=0)
        return b.op("Reshape", index, [1] * x.rank) if keepdim else index
    return b.op(op, countable(b, x), axis=dim, keepdims=int(keepdim))


@aten("max", "min", "prim::max", "prim::min")
def extreme(b: Builder, node: Node, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """Of all elements, of two tensors or numbers, of a list, or along an axis with the indices."""
    op = node.op.capitalize()
    if isinstance(x, list):
        return reduce(lambda left, right: compute(b, op, *promoted(b, left, right)), x)
    if dim is None:
        return extreme_value(b, node, x)
    if len(node.outputs) == 1:
        return compute(b, op, *promoted(b, x, dim))
    axis = constant(dim, "its argument 'dim'")
    return extreme_value(b, node, x, [axis], keepdim), extreme_index(b, node, x, axis, keepdim)


@aten("aminmax")
def aminmax(b: Builder, node: Node, x: Wire, dim: Ints | None = None, keepdim: bool = False) -> tuple[Wire, ...]:
    return tuple(b.cast(reduced(b, op, countable(b, x), dim, keepdim), x.dtype) for op in ("ReduceMin", "ReduceMax"))


@aten("any", "all")
def any_all(b: Builder, node: Node, x: Any, dim: Ints | None = None, keepdim: bool = False) -> Any:
    if isinstance(x, list) and not any(isinstance(item, Wire) for item in x):
        return any(x) if node.op == "any" else all(x)
    x = b.dialect.wire(b, x)
    flags = b.cast(x, "bool")
    # Counting, unlike a maximum, is also right for no elements.
    found = reduced(b, "ReduceSum", b.cast(flags if node.op == "any" else b.op("Not", flags), "int64"), dim, keepdim)
    answer = b.op("Greater" if node.op == "any" else "Equal", found, 0)
    return b.cast(answer, "uint8") if x.dtype == "uint8" else answer


@aten("count_nonzero")
def count_nonzero(b: Builder, node: Node, x: Wire, dim: Ints | None = None) -> Wire:
    return reduced(b, "ReduceSum", b.cast(b.cast(x, "bool"), "int64"), dim)


@aten("logsumexp", "special_logsumexp")
def logsumexp(b: Builder, node: Node, x: Wire, dim: Ints, keepdim: bool = False) -> Wire:
    return reduced(b, "ReduceLogSumExp", as_floats(b, x)[0], dim, keepdim)


@aten("var", "std", "var_mean", "std_mean")
def spread(b: Builder, node: Node, x: Wire, dim: Any = None, unbiased: Any = None, keepdim: bool = False) -> Any:
    """`unbiased` was a flag, and is now the number that is taken off the count."""
    if len(node.inputs) == 2 and not node.attributes:
        dim, unbiased = None, dim
    axes = _axes(b, dim)
    deviation = b.op("Sub", x, reduced(b, "ReduceMean", x, axes, True))
    freedom = b.op("Max", b.op("Sub", _count(b, x, axes), tensor(b, 1 if unbiased is None else unbiased, x.dtype)), 0)
    result = b.op("Div", reduced(b, "ReduceSumSquare", deviation, axes, keepdim), freedom)
    return b.op("Sqrt", result) if node.op.startswith("std") else result, reduced(b, "ReduceMean", x, axes, keepdim)


def vector_norm(b: Builder, x: Wire, order: float, axes: list[int] | None, keepdim: Any = False) -> Wire:
    if order in (1, 2):
        return reduced(b, f"ReduceL{order:.0f}", x, axes, keepdim)
    if math.isinf(order):
        return reduced(b, "ReduceMax" if order > 0 else "ReduceMin", b.op("Abs", x), axes, keepdim)
    if order == 0:
        return reduced(b, "ReduceSum", b.cast(b.cast(x, "bool"), x.dtype), axes, keepdim)
    powers = b.op("Pow", b.op("Abs", x), b.const(order, x.dtype))
    return b.op("Pow", reduced(b, "ReduceSum", powers, axes, keepdim), b.const(1 / order, x.dtype))


@aten("norm", "linalg_vector_norm")
def norm(
    b: Builder, node: Node, x: Wire, p: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Wire:
    if len(node.inputs) == 3:  # norm(x, p, dtype)
        dim, dtype = None, dim
    return vector_norm(b, tensor(b, x, dtype_of(dtype)), 2 if p is None else constant(p), _axes(b, dim), keepdim)


@aten("frobenius_norm")
def frobenius_norm(b: Builder, node: Node, x: Wire, dim: Ints | None = None, keepdim: bool = False) -> Wire:
    return vector_norm(b, x, 2, dim, keepdim)


@aten("linalg_norm", "linalg_matrix_norm")
def linalg_norm(
    b: Builder,
    node: Node,
    x: Wire,
    order: Any = None,
    dim: Ints | None = None,
    keepdim: bool = False,
    dtype: Any = None,
) -> Wire:
    x = tensor(b, x, dtype_of(dtype))
    if order in (None, "fro"):
        return vector_norm(b, x, 2, dim, keepdim)
    axes = dim or list(range(x.rank))
    if len(axes) == 1:
        return vector_norm(b, x, constant(order), axes, keepdim)
    if order == "nuc" or abs(order) not in (1, math.inf):
        raise CannotLower(f"the matrix norm of order {order} needs singular values, which ONNX cannot compute")
    sums = reduced(b, "ReduceL1", x, [axes[abs(order) != 1]], True)
    return reduced(b, "ReduceMax" if order > 0 else "ReduceMin", sums, axes, keepdim)


@aten("cumsum")
def cumsum(b: Builder, node: Node, x: Wire, dim: int, dtype: Any = None) -> Wire:
    x = _accumulator(b, x, dtype)
    return b.cast(b.op("CumSum", countable(b, x), dim), x.dtype) if x.rank else x


@aten("cumprod")
def cumprod(b: Builder, node: Node, x: Wire, dim: int, dtype: Any = None) -> Wire:
    """Each pass multiplies by a copy that is shifted twice as far."""
    x = _accumulator(b, x, dtype)
    length = constant(b.size(x, dim), "the size of the axis")
    for doubling in range(max(length - 1, 0).bit_length()):
        shifted = b.op("Pad", sliced(b, x, dim, 0, -(2**doubling)), [2**doubling, 0], 1, [dim])
        x = b.op("Mul", x, shifted)
    return x


@aten("trace")
def trace(b: Builder, node: Node, x: Wire) -> Wire:
    return reduced(b, "ReduceSum", _accumulator(b, diagonal(b, node, x), None))


@aten("topk")
def topk(b: Builder, node: Node, x: Wire, k: Size, dim: int = -1, largest: bool = True, sorted: Any = True) -> Any:
    values, indices = b.ops("TopK", 2, countable(b, x), [k], axis=dim, largest=int(largest))
    return b.cast(values, x.dtype), indices


@aten("sort", "argsort")
def sort(b: Builder, node: Node, x: Wire, *options: Any, dim: Any = -1, descending: Any = False) -> Any:
    """TopK is stable, so it serves whether or not `stable` stands first among the options."""
    dim, descending = options[-2:] if options else (dim, descending)
    axis = constant(dim, "its argument 'dim'")
    values, indices = topk(b, node, x, b.size(x, axis), axis, bool(constant(descending)))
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
    return kthvalue(b, node, x, b.op("Div", b.op("Add", b.size(x, dim), 1), 2), dim, keepdim)
