"""Sums, statistics and norms."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from graphkit.ir import Fact, Node, dtypes
from graphkit.lower import Builder, CannotLower, ShapeFault, Wire, loop
from graphkit.lower.aten.arithmetic import logaddexp
from graphkit.lower.aten.integers import are_sizes, exact_reduction
from graphkit.lower.aten.operands import Ints, constant, dtype_of, sizes, tensor
from graphkit.lower.aten.promotion import as_floats, countable, in_float32
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.views import diagonal, sliced


def reduced(b: Builder, op: str, x: Wire, axes: list[int] | None = None, keepdim: Any = False) -> Wire:
    """No axes means all of them."""
    return b.op(op, x, axes if axes and x.fact.rank != 0 else None, keepdims=int(constant(keepdim)))


def extremum(b: Builder, op: str, x: Wire, axes: list[int] | None = None, keepdim: Any = False) -> Wire:
    """ReduceMax or ReduceMin, which by themselves pass over NaN."""
    found = reduced(b, op, x, axes, keepdim)
    if not dtypes.is_float(x.dtype):
        return found
    return b.op("Sub", found, reduced(b, "ReduceSum", b.op("Where", b.op("IsNaN", x), x, 0), axes, keepdim))


def mean(b: Builder, x: Wire, axes: list[int] | None = None, keepdim: Any = False) -> Wire:
    """Of no elements it is NaN, where ReduceMean gives 0."""
    found, shape = reduced(b, "ReduceMean", x, axes, keepdim), x.fact.shape
    if shape is not None and axes and x.rank:
        shape = tuple(shape[b.axis(x, axis)] for axis in axes)
    if not dtypes.is_float(x.dtype) or (shape is not None and all(isinstance(size, int) and size for size in shape)):
        return found
    return b.op("Add", found, b.op("Where", b.op("Equal", _count(b, x, axes), 0), b.const(math.nan, x.dtype), 0))


def weighted_sum(b: Builder, x: Wire, weights: Wire, axis: int) -> Wire:
    """What has no weight adds nothing, even if it is infinite."""
    return reduced(b, "ReduceSum", b.op("Where", b.op("Equal", weights, 0), 0, b.op("Mul", x, weights)), [axis])


def summed(b: Builder, x: Wire, axes: list[int] | None = None, keepdim: Any = False, dtype: str | None = None) -> Wire:
    """Only int64 operands can add up to more than ReduceSum holds exactly."""
    dtype = dtype or x.dtype
    if not dtypes.is_integer(dtype):
        return reduced(b, "ReduceSum", b.cast(x, dtype), axes, keepdim)
    is_wide = (x.dtype == "int64" or dtypes.is_float(x.dtype)) and not are_sizes(x)
    x = b.cast(b.cast(x, dtype), "int64")
    if is_wide:
        return b.cast(exact_reduction(b, "ReduceSum", x, axes, bool(constant(keepdim))), dtype)
    return b.cast(reduced(b, "ReduceSum", x, axes, keepdim), dtype)


def _axes(b: Builder, dim: Any) -> list[int] | None:
    return None if dim is None else [constant(axis, "its argument 'dim'") for axis in sizes(b, dim)]


def _count(b: Builder, x: Wire, axes: list[int] | None) -> Wire:
    return tensor(b, b.product([b.size(x, axis) for axis in axes]) if axes and x.fact.rank != 0 else b.op("Size", x))


def _total_dtype(x: Wire, dtype: Any = None) -> str:
    """Integers and flags are summed as int64."""
    return dtype_of(dtype) or (x.dtype if dtypes.is_float(x.dtype) else "int64")


@aten("sum", "mean", "prod", "nansum")
def total(b: Builder, node: Node, x: Any, dim: Any = None, keepdim: Any = False, dtype: Any = None) -> Any:
    if isinstance(x, list):
        return sum(x) if all(isinstance(item, int | float) for item in x) else total(b, node, b.wire(x))
    if len(node.inputs) == 2 and not node.attributes and not isinstance(dim, list):  # sum(x, dtype)
        dim, dtype = None, dim
    elif len(node.inputs) == 3 and b.declared_input(2).spelling == "int" and constant(keepdim) > 1:
        keepdim, dtype = False, keepdim  # PyTorch 1.0's sum(x, dim, dtype)
    x, axes = tensor(b, x), _axes(b, dim)
    dtype = _total_dtype(x, dtype)
    if node.op == "nansum" and dtypes.is_float(x.dtype):
        x = b.op("Where", b.op("IsNaN", x), 0, x)
    if node.op in ("sum", "nansum"):
        return summed(b, x, axes, keepdim, dtype)
    x = countable(b, b.cast(x, dtype))
    if node.op == "mean":
        return b.cast(mean(b, x, axes, keepdim), dtype)
    if dtypes.is_float(dtype) or (are_sizes(x) and len(x.fact.items or ()) <= 4):
        return b.cast(reduced(b, "ReduceProd", x, axes, keepdim), dtype)
    return b.cast(exact_reduction(b, "ReduceProd", b.cast(x, "int64"), axes, bool(constant(keepdim))), dtype)


@aten("any", "all")
def any_all(b: Builder, node: Node, x: Any, dim: Ints | None = None, keepdim: bool = False) -> Any:
    if isinstance(x, list) and not any(isinstance(item, Wire) for item in x):
        return any(x) if node.op == "any" else all(x)
    x = b.wire(x)
    flags = b.cast(x, "bool")
    # Counting, unlike a maximum, is also right for no elements.
    found = b.cast(flags if node.op == "any" else b.op("Not", flags), "int64")
    if dim != []:  # Here alone, an empty list means no axis.
        found = reduced(b, "ReduceSum", found, dim, keepdim)
    answer = b.op("Greater" if node.op == "any" else "Equal", found, 0)
    return b.cast(answer, "uint8") if x.dtype == "uint8" else answer


@aten("count_nonzero")
def count_nonzero(b: Builder, node: Node, x: Wire, dim: Ints | None = None) -> Wire:
    return reduced(b, "ReduceSum", b.cast(b.cast(x, "bool"), "int64"), dim)


@aten("logsumexp", "special_logsumexp")
def logsumexp(b: Builder, node: Node, x: Wire, dim: Ints, keepdim: bool = False) -> Wire:
    return reduced(b, "ReduceLogSumExp", as_floats(b, x)[0], dim, keepdim)


@aten("var", "std", "var_mean", "std_mean")
@in_float32
def spread(b: Builder, node: Node, x: Wire, dim: Any = None, unbiased: Any = None, keepdim: bool = False) -> Any:
    """`unbiased` was a flag, and is now the number that is taken off the count."""
    if len(node.inputs) == 2 and not node.attributes:
        dim, unbiased = None, dim
    axes = _axes(b, dim)
    deviation = b.op("Sub", x, reduced(b, "ReduceMean", x, axes, True))
    count = b.cast(_count(b, x, axes), x.dtype)
    freedom = b.op("Max", b.op("Sub", count, tensor(b, 1 if unbiased is None else unbiased, x.dtype)), 0)
    result = b.op("Div", reduced(b, "ReduceSumSquare", deviation, axes, keepdim), freedom)
    return b.op("Sqrt", result) if node.op.startswith("std") else result, mean(b, x, axes, keepdim)


def _extreme_length(b: Builder, lengths: Wire, order: float, axes: list[int] | None, keepdim: Any) -> Wire:
    """The greatest of none is 0."""
    return b.op("Max", extremum(b, "ReduceMax" if order > 0 else "ReduceMin", lengths, axes, keepdim), 0)


@in_float32
def vector_norm(b: Builder, x: Wire, order: float, axes: list[int] | None, keepdim: Any = False) -> Wire:
    if order in (1, 2):
        return reduced(b, f"ReduceL{order:.0f}", x, axes, keepdim)
    if math.isinf(order):
        return _extreme_length(b, b.op("Abs", x), order, axes, keepdim)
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
    if len(axes) != 2:
        raise ShapeFault(f"a norm of order {order} takes one axis or two")
    if order == "nuc" or abs(constant(order)) not in (1, math.inf):
        raise CannotLower(f"the matrix norm of order {order} needs singular values, which ONNX cannot compute")
    sums = reduced(b, "ReduceL1", x, [axes[abs(order) != 1]], True)
    return _extreme_length(b, sums, order, axes, keepdim)


@aten("cumsum")
def cumsum(b: Builder, node: Node, x: Wire, dim: int, dtype: Any = None) -> Wire:
    x = b.cast(x, _total_dtype(x, dtype))
    return b.cast(b.op("CumSum", countable(b, x), dim), x.dtype) if x.rank else x


@aten("cumprod")
def cumprod(b: Builder, node: Node, x: Wire, dim: int, dtype: Any = None) -> Wire:
    """Each pass multiplies by a copy that is shifted twice as far."""
    x = b.cast(x, _total_dtype(x, dtype))
    if not x.rank or not isinstance(length := b.size(x, dim), int):
        return running(b, x, dim, partial(b.op, "Mul"))
    for doubling in range(max(length - 1, 0).bit_length()):
        shifted = b.op("Pad", sliced(b, x, dim, 0, -(2**doubling)), [2**doubling, 0], 1, [dim])
        x = b.op("Mul", x, shifted)
    return x


@aten("logcumsumexp")
def logcumsumexp(b: Builder, node: Node, x: Wire, dim: int) -> Wire:
    return running(b, x, dim, partial(logaddexp, b, node))


@aten("nanmean")
def nanmean(b: Builder, node: Node, x: Wire, dim: Ints | None = None, keepdim: bool = False, dtype: Any = None) -> Wire:
    x = tensor(b, x, dtype_of(dtype))
    is_number = b.op("Not", b.op("IsNaN", x))
    totals = (
        reduced(b, "ReduceSum", term, dim, keepdim)
        for term in (b.op("Where", is_number, x, 0), b.cast(is_number, x.dtype))
    )
    return b.op("Div", *totals)


def running(b: Builder, x: Wire, dim: int, combine: Callable[[Wire, Wire], Wire]) -> Wire:
    """Each element combined with all before it on the axis. Each trip reaches twice as far back."""
    if not x.rank:
        return x
    axis, length = b.axis(x, dim), b.size(x, dim)
    places = b.op("Range", 0, length, 1)

    def step(index: Wire, done: Wire, reach: Wire) -> list[Any]:
        earlier = b.op("Gather", done, b.op("Max", b.op("Sub", places, reach), 0), axis=axis)
        is_reached = b.op("Reshape", b.op("GreaterOrEqual", places, reach), [-1] + [1] * (x.rank - axis - 1))
        further = b.op("Mul", reach, 2)
        combined = b.op("Where", is_reached, combine(earlier, done), done)
        return [b.op("Less", further, length), b.refine(combined, Fact(x.dtype, x.shape)), further]

    return loop(b, None, True, [x, b.const(1)], step)[0]  # type: ignore[no-any-return]


@aten("det", "linalg_det", "_linalg_det")
def determinant(b: Builder, node: Node, x: Wire) -> Any:
    if node.op != "_linalg_det":
        return b.op("Det", x)
    if b.is_used(1) or b.is_used(2):
        raise CannotLower("only its first output can be lowered")
    return b.op("Det", x), x.fact, Fact("int32", x.shape[:-1])


@aten("trace")
def trace(b: Builder, node: Node, x: Wire) -> Wire:
    return summed(b, diagonal(b, node, x), dtype=_total_dtype(x))
