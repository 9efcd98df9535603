"""Operators that pick elements by position, or write them there."""

import numpy as np

from graphkit.infer import items
from graphkit.infer.call import ABSENT, Call, if_empty, scalar_of, shapes_differ, show, size_of, unknown_dims, with_dim
from graphkit.infer.constants import array_of
from graphkit.infer.registry import rule
from graphkit.ir import Dim, Expr, Fact, Shape
from graphkit.ir.dims import add, ceildiv, highest, lowest, maximum, minimum, mul, product, sub

_TO_THE_END = 2**31 - 1  # Exporters write "to the end" as the largest int32 or int64.


def _from_front(index: int | Expr, size: Dim) -> Dim:
    if items.least(index) >= 0:
        return index
    if highest(index) < 0:
        return add(size, index)
    is_negative = minimum(maximum(sub(0, index), 0), 1)
    return add(index, mul(size, is_negative))


def _range(size: int, start: int, end: int, step: int) -> range:
    start, end = start + size if start < 0 else start, end + size if end < 0 else end
    if step > 0:
        return range(min(max(start, 0), size), min(max(end, 0), size), step)
    return range(min(max(start, 0), size - 1), min(max(end, -1), size - 1), step)


def _backward_length(size: Dim, start: int | Expr, end: int | Expr, stride: int) -> Dim:
    last = sub(size, 1)
    beyond = isinstance(start, int) and start >= _TO_THE_END
    first = last if start == -1 or beyond else minimum(maximum(_from_front(start, size), 0), last)
    if isinstance(end, int) and end <= -_TO_THE_END:
        return ceildiv(add(first, 1), stride)
    return ceildiv(maximum(sub(first, maximum(_from_front(end, size), -1)), 0), stride)


def slice_length(size: Dim, start: Dim, end: Dim, step: Dim) -> Dim:
    if start is None or end is None or not isinstance(step, int):
        return None
    to_the_end = isinstance(end, int) and end >= _TO_THE_END
    if step < 0 and to_the_end:
        return None  # The specification gives nothing here, and onnxruntime everything.
    if isinstance(size, int) and isinstance(start, int) and isinstance(end, int):
        return len(_range(size, start, end, step))
    if step < 0:
        return _backward_length(size, start, end, -step)
    stop = size if to_the_end else add(size, end) if highest(end) < 0 else minimum(_from_front(end, size), size)
    if start == 0 or (isinstance(start, int) and start <= -_TO_THE_END):
        span, is_in_order = stop, items.least(end) >= 0
    elif items.least(start) >= 0:
        span, is_in_order = sub(stop, start), False
    else:
        span, is_in_order = minimum(sub(stop, _from_front(start, size)), stop), to_the_end and highest(start) < 0
    count = span if step == 1 else ceildiv(span, step)
    return count if is_in_order else maximum(count, 0)


@rule("Slice", "DynamicSlice")
def slice_(call: Call, x: Fact) -> Fact:
    if x.shape is None:
        return Fact(x.dtype)
    starts, ends, rank = call.sizes("starts", 1), call.sizes("ends", 2), len(x.shape)
    axes = call.numbers("axes", 3) if call.given("axes", 3) else None if starts is None else range(len(starts))
    if axes is None:
        return Fact(x.dtype, unknown_dims(rank))
    steps = call.sizes("steps", 4) if call.given("steps", 4) else (1,) * len(axes)
    columns = [(None,) * len(axes) if column is None else column for column in (starts, ends, steps)]
    if any(len(column) != len(axes) for column in columns):
        raise call.refuse("shape-mismatch", "its starts, ends, axes and steps differ in length", 1, 2, 3, 4)
    if 0 in columns[2]:
        raise call.refuse("invalid-size", f"its steps {show(columns[2])} hold a 0", 4)
    sizes = list(x.shape)
    picks: dict[int, range | None] = {}
    for listed, start, end, step in zip(axes, *columns, strict=True):
        axis = call.axis(listed, rank)
        if axis in picks:
            raise call.refuse("axis-out-of-range", f"the axes {show(axes)} name one axis twice", 0)
        size, sizes[axis] = sizes[axis], slice_length(sizes[axis], start, end, step)
        picks[axis] = None
        length = sizes[axis]
        if isinstance(size, int) and isinstance(start, int) and isinstance(step, int) and isinstance(length, int):
            picks[axis] = _range(size, start, size if step > 0 else -size - 1, step)[:length]
    if x.items is None or None in picks.values():
        return Fact(x.dtype, tuple(sizes))

    def pick(cells: np.ndarray) -> np.ndarray:
        for axis, positions in picks.items():
            cells = cells.take(np.array(positions, dtype=np.intp), axis)
        return cells

    return items.rearranged(x, tuple(sizes), pick)


@rule("Gather")
def gather(call: Call, x: Fact, indices: Fact) -> Fact:
    if x.shape is None or indices.shape is None:
        return Fact(x.dtype)
    axis = call.axis(call.integer("axis", 0), len(x.shape))
    shape, size = x.shape[:axis] + indices.shape + x.shape[axis + 1 :], x.shape[axis]
    if indices.numbers is None or not isinstance(size, int):
        call.require_indices(1, size)
    if indices.items is None or not isinstance(size, int):
        return Fact(x.dtype, shape)
    for index in indices.items:
        if isinstance(index, int) and not -size <= index < size:
            call.report("index-out-of-range", f"index {index} lies outside axis {axis}, whose size is {size}", 0, 1)
            return Fact(x.dtype, shape)
    if x.items is not None and len(x.shape) == 1:
        return items.filled(x.dtype, shape, [x.items[i] if isinstance(i, int) else None for i in indices.items])
    if x.items is None or (positions := array_of(indices)) is None:
        return Fact(x.dtype, shape)
    return items.rearranged(x, shape, lambda cells: cells.take(positions.astype(np.intp), axis))


def _require_same_rank(call: Call, x: Fact, indices: Fact) -> None:
    if x.shape is not None:
        along = call.axis(call.integer("axis", 0), len(x.shape))
        if indices.shape is not None and indices.rank != x.rank:
            raise call.refuse("rank-mismatch", f"the data has rank {x.rank} and the indices {indices.rank}", 0, 1)
        for axis, (size, count) in enumerate(zip(x.shape, indices.shape or (), strict=False)):
            if axis != along and isinstance(size, int) and isinstance(count, int) and count > size:
                call.report("shape-mismatch", f"the indices have {count} on axis {axis}, and the data {size}", 0, 1)
            elif axis == along:
                call.require_indices(1, size)
            elif size != count:
                what = f"has {{1}} indices on axis {axis}, where the data has {{0}}"
                call.require(what, (size, ">=", count), *if_empty(indices.shape or ()))


@rule("GatherElements")
def gather_elements(call: Call, x: Fact, indices: Fact) -> Fact:
    _require_same_rank(call, x, indices)
    if x.rank == 1:
        return gather(call, x, indices)
    return Fact(x.dtype, unknown_dims(x.rank) if indices.shape is None else indices.shape)


@rule("GatherND")
def gather_nd(call: Call, x: Fact, indices: Fact) -> Fact:
    if x.shape is None or not indices.shape or not isinstance(depth := indices.shape[-1], int):
        return Fact(x.dtype)
    used = call.integer("batch_dims", 0) + depth
    if used > len(x.shape):
        raise call.refuse("rank-mismatch", f"its indices reach {used} axes deep, at rank {len(x.shape)}", 0, 1)
    call.require_indices(1, *x.shape[used - depth : used])
    if used > depth and x.shape[: used - depth] != indices.shape[: used - depth]:
        call.leave_open()  # onnxruntime broadcasts batch axes in a way of its own.
    return Fact(x.dtype, indices.shape[:-1] + x.shape[used:])


def _require_updates(call: Call, needed: Shape, updates: Shape) -> None:
    for size, count in zip(needed, updates, strict=False):
        call.require_equal(size, count, "the sizes of what it writes and of its updates")


def _scattered(call: Call, x: Fact, indices: Fact, updates: Fact) -> Fact:
    """Exporters set one size of a shape this way."""
    plain = x.rank == 1 and call.text("reduction", "none") == "none"
    if not plain or x.items is None or indices.items is None or (written := items.grid(updates)) is None:
        return Fact(x.dtype, x.shape)
    cells = list(x.items)
    in_range = all(type(index) is int and -len(cells) <= index < len(cells) for index in indices.items)
    if written.size != len(indices.items) or not in_range:
        return Fact(x.dtype, x.shape)
    for index, item in zip(indices.items, written.ravel(), strict=True):
        cells[index] = item
    return items.filled(x.dtype, x.shape, cells if updates.dtype == x.dtype else None)


@rule("Scatter", "ScatterElements")
def scatter_elements(call: Call, x: Fact, indices: Fact, updates: Fact) -> Fact:
    _require_same_rank(call, x, indices)
    if indices.shape and updates.shape is not None and shapes_differ(indices.shape, updates.shape):
        call.report("shape-mismatch", "its indices and updates differ in shape", 1, 2)
    _require_updates(call, indices.shape or (), updates.shape or ())
    return _scattered(call, x, indices, updates)


@rule("ScatterND")
def scatter_nd(call: Call, x: Fact, indices: Fact, updates: Fact) -> Fact:
    if x.shape is not None and indices.shape and updates.shape is not None and isinstance(indices.shape[-1], int):
        if indices.shape[-1] > len(x.shape):
            call.report("rank-mismatch", f"its indices reach {indices.shape[-1]} axes deep, at rank {x.rank}", 0, 1)
        needed = indices.shape[:-1] + x.shape[indices.shape[-1] :]
        if shapes_differ(needed, updates.shape):
            call.report("shape-mismatch", f"its updates need the shape {show(needed)}", 2, 0, 1)
        _require_updates(call, needed, updates.shape)
        call.require_indices(1, *x.shape[: indices.shape[-1]])
    return _scattered(call, x, indices, updates)


@rule("TensorScatter")
def tensor_scatter(call: Call, cache: Fact, update: Fact) -> Fact:
    if cache.shape:
        axis = call.axis(call.integer("axis", -2), len(cache.shape))
        call.require_shape(1, with_dim(cache.shape, axis, None), 0)
        call.require_shape(2, cache.shape[:1], 0)
        call.require("writes {1} positions into a cache of {0}", (cache.shape[axis], ">=", update.size(axis)))
    return Fact(cache.dtype, cache.shape)


@rule("OneHot")
def one_hot(call: Call, indices: Fact, depth: Fact, values: Fact) -> Fact:
    if indices.shape is None:
        return Fact(values.dtype)
    axis = call.axis(call.integer("axis", -1), len(indices.shape) + 1)
    classes = size_of(items.stored(scalar_of(depth), "int64"))
    return Fact(values.dtype, (*indices.shape[:axis], classes, *indices.shape[axis:]))


@rule("TopK")
def top_k(call: Call, x: Fact) -> list[Fact]:
    shape = x.shape
    if shape is not None:
        axis, (count, *_) = call.axis(call.integer("axis", -1), len(shape)), call.sizes("k", 1) or (None,)
        if isinstance(count, int) and isinstance(size := shape[axis], int) and count > size:
            call.report("invalid-size", f"cannot take the top {count} of {size}", 0, 1)
            count = None
        call.require("takes the top {1} of {0}", (shape[axis], ">=", count))
        call.require_sizes([count])
        shape = with_dim(shape, axis, call.fresh(0, axis) if count is None and call.conflict is None else count)
    return [Fact(x.dtype, shape), Fact("int64", shape)]


@rule("NonZero", data_dependent=True)
def non_zero(call: Call, x: Fact) -> Fact:
    if x.rank and (array := array_of(x)) is not None:
        found = np.array(np.nonzero(array))
        return items.filled("int64", found.shape, found.ravel().tolist())
    # For a scalar the specification says 0 rows, and onnxruntime gives 1.
    return Fact("int64", (x.rank or None, None))


@rule("Compress", data_dependent=True)
def compress(call: Call, x: Fact, condition: Fact) -> Fact:
    flags = array_of(condition)

    def count(size: Dim) -> Dim:
        """Flags past the end of the axis select nothing."""
        if flags is None:
            return None
        chosen = np.flatnonzero(flags)
        if isinstance(size, int):
            return int((chosen < size).sum())
        return len(chosen) if not chosen.size or (size is not None and lowest(size) > chosen[-1]) else None

    if call.node.attr("axis") is None:
        return Fact(x.dtype, (count(None if x.shape is None else product(x.shape)),))
    if x.shape is None:
        return Fact(x.dtype)
    axis = call.axis(call.integer("axis"), len(x.shape))
    return Fact(x.dtype, with_dim(x.shape, axis, count(x.shape[axis])))


@rule("Unique")
def unique(call: Call, x: Fact) -> list[Fact]:
    has_axis, array = call.node.attr("axis") is not None, array_of(x)
    axis = call.axis(call.integer("axis"), len(x.shape)) if has_axis and x.shape is not None else None
    count = call.fresh(0, axis or 0) if array is None else np.unique(array, axis=axis).shape[axis or 0]
    source = x.shape if has_axis else (None if x.shape is None else product(x.shape),)  # Else it is flattened.
    shape, length = (with_dim(source, axis or 0, count), source[axis or 0]) if source else (None, None)
    return [Fact(x.dtype, shape), Fact("int64", (count,)), Fact("int64", (length,)), Fact("int64", (count,))]


@rule("NonMaxSuppression", data_dependent=True)
def non_max_suppression(call: Call, boxes: Fact, scores: Fact, most: Fact) -> Fact:
    call.require_shape(0, (None, None, 4))
    batch, count, _ = call.dims(0, 3)
    call.require_shape(1, (batch, None, count), 0)
    return Fact("int64", (0 if most is ABSENT else None, 3))
