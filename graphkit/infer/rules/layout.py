"""Operators that rearrange elements without picking among them."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from graphkit.infer import items
from graphkit.infer.call import (
    ABSENT,
    Call,
    Undecided,
    if_empty,
    scalar_of,
    show,
    size_of,
    sizes_of,
    unknown_dims,
    with_dim,
)
from graphkit.infer.demands import Case
from graphkit.infer.registry import rule
from graphkit.infer.rules.elementwise import common_dtype
from graphkit.ir import Dim, Expr, Fact, Shape
from graphkit.ir.dims import add, ceildiv, floordiv, lowest, minimum, mul, product, provably_differ, sub, total
from graphkit.ir.expr import rejoined

_MAX_VANISHING_SIZES = 3  # Each doubles the cases of a Reshape.


@rule("Shape")
def shape_of(call: Call, x: Fact) -> Fact:
    if x.shape is None or x.container:
        return Fact("int64", (None,))
    sizes = x.shape[call.integer("start", 0) : call.integer("end", len(x.shape))] if call.node.attributes else x.shape
    return items.filled("int64", (len(sizes),), items.as_items(sizes))


@rule("Size")
def size(call: Call, x: Fact) -> Fact:
    return items.filled("int64", (), None if x.shape is None else items.as_items((product(x.shape),)))


def _reshaped(x: Fact, shape: Shape) -> Fact:
    return Fact(x.dtype, shape, x.items if x.items is not None and product(shape) == len(x.items) else None)


def _without_common(left: Shape, right: Shape) -> tuple[list[Dim], list[Dim]]:
    """Cancelling whole sizes first spares multiplying them out."""
    kept, others = [], list(right)
    for size in left:
        if isinstance(size, Expr) and size in others:
            others.remove(size)
        else:
            kept.append(size)
    return kept, others


@rule("Reshape")
def reshape(call: Call, x: Fact, target: Fact) -> Fact:
    """0 copies the input's size and -1 takes what is left. A size that is computed is taken to be neither."""
    wanted = call.sizes("shape", 1)
    if wanted is None:
        return Fact(x.dtype)
    unknown = Fact(x.dtype, unknown_dims(len(wanted)))
    if wanted.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in wanted):
        call.report("impossible-reshape", f"its target {show(wanted)} may hold one -1 and no other negative size", 1, 0)
        return unknown
    copied = [axis for axis, size in enumerate(wanted) if size == 0 and not call.integer("allowzero", 0)]
    if x.shape is None:
        return Fact(x.dtype, tuple(None if size == -1 or axis in copied else size for axis, size in enumerate(wanted)))
    if missing := [axis for axis in copied if axis >= len(x.shape)]:
        call.report("impossible-reshape", f"its target {show(wanted)} copies axis {missing[0]}, which is missing", 0, 1)
        return unknown
    if (shape := _resolved_target(x.shape, wanted, copied)) is None:
        count = product(x.shape)
        elements = "the elements" if count is None else f"the {count} elements"
        call.report("impossible-reshape", f"cannot arrange {elements} of {show(x.shape)} as {show(wanted)}", 0, 1)
        return unknown
    if not _keeps_symbols(x.shape, shape):
        _require_room(call, x.shape, with_dim(shape, wanted.index(-1), -1) if -1 in wanted else shape)
    return _reshaped(x, shape)


def _keeps_symbols(old: Shape, new: Shape) -> bool:
    """Whether only numbers are regrouped, as when heads are split, so that any sizes fit."""
    symbols, count = [], 1
    for size in old:
        if type(size) is int:
            count *= size
        elif size is None or lowest(size) < 1:
            return False
        else:
            symbols.append(size)
    numbers = [size for size in new if type(size) is int]
    return count == math.prod(numbers) > 0 and symbols == [size for size in new if type(size) is not int]


def _require_room(call: Call, shape: Shape, wanted: Shape) -> None:
    """A computed size that comes to 0 copies the input's after all, and one that comes to -1 takes what is left."""
    computed = {axis: size for axis, size in enumerate(wanted) if isinstance(size, Expr) and lowest(size) < 1}
    computed = {axis: size for axis, size in computed.items() if shape[axis : axis + 1] != (size,)}
    negative = [size for size in computed.values() if items.least(size) < 0]
    wild: list[Case] = [(size, "==", -1) for size in negative if -1 not in wanted]
    vanishing = [] if call.integer("allowzero", 0) else list(computed)
    wild += [(computed[axis], "==", 0) for axis in vanishing[_MAX_VANISHING_SIZES:]]
    _require_counts(call, shape, wanted, vanishing[:_MAX_VANISHING_SIZES], wild)
    for size in negative:
        call.require_least(size, -1 if wild else 0, "has a size of {0} in its target, which must not be negative")
    for size in computed.values() if vanishing else negative:
        call.assume((size, ">=", 1 if vanishing else 0))


def _require_counts(call: Call, shape: Shape, wanted: Shape, vanishing: list[int], wild: list[Case]) -> None:
    """For each choice of the axes whose sizes come to 0."""
    for zeros in itertools.product((False, True), repeat=len(vanishing)):
        chosen = dict(zip(vanishing, zeros, strict=True))
        unless: list[Case] = [(wanted[axis], "!=" if zero else "==", 0) for axis, zero in chosen.items()]
        if any(zero and axis >= len(shape) for axis, zero in chosen.items()):
            call.require("has a 0 in its target {2}, for an axis that its input lacks", *unless, shown=(wanted,))
        else:
            sizes = tuple(shape[axis] if chosen.get(axis) else size for axis, size in enumerate(wanted))
            _require_count(call, shape, sizes, [*unless, *wild])


def _require_count(call: Call, shape: Shape, sizes: Shape, unless: Sequence[Case]) -> None:
    stated = tuple(size for size in sizes if size != -1)
    kept, others = _without_common(shape, stated)
    held, asked = product(kept), product(others)
    if len(stated) < len(sizes):
        for size in stated:
            call.require_least(size, 1, "cannot work out its size of -1 beside a size of {0}", *unless)
    if held == asked or (asked == 1 and len(stated) < len(sizes)):
        return
    empty = if_empty(tuple(size for size in shape if size not in kept))
    case: Case = held, "multiple of" if len(stated) < len(sizes) else "==", asked
    call.require("cannot arrange {2} as {3}", case, *empty, *unless, shown=(shape, sizes))


def _resolved_target(shape: Shape, wanted: Shape, copied: Sequence[int]) -> Shape | None:
    """With the copied sizes and the -1 filled in; None if it provably cannot hold the elements of `shape`."""
    sizes, source, rest = list(wanted), list(shape), list(wanted)
    for axis in copied:
        sizes[axis] = rest[axis] = shape[axis]
        if shape[axis] is None:  # Unknown, but the same on both sides.
            source[axis] = rest[axis] = 1
    held, asked = map(product, _without_common(tuple(source), tuple(size for size in rest if size != -1)))
    if -1 in sizes:
        fits = not (isinstance(held, int) and isinstance(asked, int) and asked and held % asked)
        sizes[sizes.index(-1)] = floordiv(held, asked)
    else:
        fits = not provably_differ(held, asked) or (_may_be_empty(shape) and _may_be_empty(tuple(sizes)))
    return tuple(sizes) if fits else None


def _may_be_empty(shape: Shape) -> bool:
    """Whether data can make it empty."""
    return any(
        isinstance(size, Expr) and any(not least for _, least in size.symbols) and lowest(size) < 1 for size in shape
    )


@rule("Flatten")
def flatten(call: Call, x: Fact) -> Fact:
    axis = call.integer("axis", 1)
    if x.shape is None:
        return Fact(x.dtype, (1 if axis == 0 else None, None))
    axis = axis if axis == len(x.shape) else call.axis(axis, len(x.shape))
    return _reshaped(x, (product(x.shape[:axis]), product(x.shape[axis:])))


@rule("Squeeze")
def squeeze(call: Call, x: Fact) -> Fact:
    listed = call.sizes("axes", 1)
    if x.shape is None or (listed is None and call.given("axes", 1)):
        return Fact(x.dtype)
    if not listed:
        if not all(isinstance(size, int) or provably_differ(size, 1) or lowest(size or 0) > 1 for size in x.shape):
            return Fact(x.dtype)
        return _reshaped(x, tuple(size for size in x.shape if size != 1))
    if (numbers := call.numbers("axes", 1)) is None:
        return Fact(x.dtype, unknown_dims(len(x.shape) - len(listed)))
    axes = {call.axis(axis, len(x.shape)) for axis in numbers}
    for axis in sorted(axes):
        if provably_differ(x.shape[axis], 1):
            raise call.refuse("shape-mismatch", f"cannot squeeze axis {axis}, whose size is {x.shape[axis]}", 0)
        call.require(f"removes axis {axis}, whose size is {{0}}", (x.shape[axis], "==", 1))
    return _reshaped(x, tuple(size for axis, size in enumerate(x.shape) if axis not in axes))


@rule("Unsqueeze")
def unsqueeze(call: Call, x: Fact) -> Fact:
    listed = call.sizes("axes", 1)
    if x.shape is None or listed is None:
        return Fact(x.dtype)
    rank = len(x.shape) + len(listed)
    axes = {call.axis(axis, rank) for axis in listed if isinstance(axis, int)}
    if not all(isinstance(axis, int) for axis in listed):
        return Fact(x.dtype, unknown_dims(rank))
    if len(axes) < len(listed):
        raise call.refuse("axis-out-of-range", f"the axes {show(listed)} name one axis twice", 0)
    sizes = iter(x.shape)
    return Fact(x.dtype, tuple([1 if axis in axes else next(sizes) for axis in range(rank)]), x.items)


@rule("Transpose")
def transpose(call: Call, x: Fact) -> Fact:
    order = call.integers("perm")
    if x.shape is None:
        return Fact(x.dtype, unknown_dims(len(order)) if order else None)
    rank = len(x.shape)
    order = order or tuple(reversed(range(rank)))
    if len(order) != rank:
        raise call.refuse("rank-mismatch", f"perm {show(order)} is for rank {len(order)}, not {rank}", 0)
    axes = [call.axis(axis, rank) for axis in order]
    if len(set(axes)) < rank:
        raise call.refuse("axis-out-of-range", f"perm {show(order)} names one axis twice", 0)
    return items.rearranged(x, tuple([x.shape[axis] for axis in axes]), lambda cells: cells.transpose(axes))


def _common_rank(call: Call, parts: Sequence[tuple[int, Shape]]) -> int:
    """`parts` are operands' positions, with their shapes."""
    first, rank = parts[0][0], len(parts[0][1])
    for position, shape in parts:
        if len(shape) != rank:
            raise call.refuse("rank-mismatch", f"cannot join rank {rank} with rank {len(shape)}", first, position)
    if rank == 0:
        raise call.refuse("rank-mismatch", "cannot join scalars, which have no axis", first)
    return rank


def joined_shape(call: Call, positions: Sequence[int]) -> Shape | None:
    """The shape of the operands at these positions, laid end to end along `axis`."""
    shaped = [(position, shape) for position in positions if (shape := call.inputs[position].shape) is not None]
    if not shaped:
        return None
    # Runtimes skip an empty part, whatever its other sizes.
    filled = [entry for entry in shaped if 0 not in entry[1]] or shaped
    first, rank = filled[0][0], _common_rank(call, filled)
    axis = call.axis(call.integer("axis", 1 if call.opset < 4 and not call.node.domain else None), rank, first)
    sizes = list(filled[0][1])
    for position, shape in filled[1:]:
        for other, size in enumerate(shape):
            if other != axis and size != sizes[other]:
                what = f"the parts' sizes on axis {other}"
                empty = [case for part in (shape, filled[0][1]) for case in if_empty(part)]
                sizes[other] = (
                    None if 0 in shape else call.same(sizes[other], size, what, first, position, unless=empty)
                )
    lengths = [shape[axis] for _, shape in shaped if len(shape) == rank]
    length = total(lengths) if len(shaped) == len(positions) else None
    sizes[axis] = length and rejoined(length)
    return tuple(sizes)


@rule("Concat")
def concat(call: Call, *parts: Fact) -> Fact:
    dtype, shape = common_dtype(call, range(len(parts))), joined_shape(call, range(len(parts)))
    if dtype is None or call.conflict or not items.small_shape(shape) or all(part.items is None for part in parts):
        return Fact(dtype, shape)
    assert shape is not None
    if len(shape) == 1:
        joined = [item for part in parts for item in part.items or sizes_of(part) or ()]
    else:
        grids = [cells for part in parts if (cells := items.grid(part)) is not None and cells.size]
        joined = np.concatenate(grids, call.integer("axis", 1)).ravel().tolist() if grids else []
    if any(part.dtype != dtype for part in parts):
        joined = [items.stored(item, dtype) for item in joined]
    return items.filled(dtype, shape, joined if len(joined) == product(shape) else None)


@rule("Split")
def split(call: Call, x: Fact) -> list[Fact]:
    count = len(call.node.outputs)
    if x.shape is None:
        return [Fact(x.dtype)] * count
    axis = call.axis(call.integer("axis", 0), len(x.shape))
    whole, lengths = x.shape[axis], call.sizes("split", 1)
    if lengths:
        if len(lengths) != count:
            message = f"it has {count} outputs for the {len(lengths)} parts {show(lengths)}"
            raise call.refuse("shape-mismatch", message, 1)
        if provably_differ(total(lengths), whole):
            call.report("shape-mismatch", f"the parts {show(lengths)} do not add up to {whole}", 0, 1)
            lengths = (None,) * count
        call.require_equal(total(lengths), whole, "the sum of its parts and the axis")
        call.require_sizes(lengths)
    elif lengths is None and call.given("split", 1):
        lengths = (None,) * count
    elif call.node.attr("num_outputs") is not None:
        each = ceildiv(whole, count)
        lengths = (*[each] * (count - 1), sub(whole, mul(each, count - 1)))
        call.require_least(lengths[-1], 0, "leaves {0} for its last part, which must not be negative")
    elif isinstance(whole, int) and whole % count:
        if call.opset < 18:
            call.report("shape-mismatch", f"cannot split {whole} into {count} equal parts", 0)
        lengths = (None,) * count
    else:
        call.require("splits {0} into {1} equal parts", (whole, "multiple of", count))
        lengths = (floordiv(whole, count),) * count
    results, start = [], 0
    for length in lengths:
        shape = with_dim(x.shape, axis, length)
        if x.items is not None and all(isinstance(size, int) for size in lengths) and isinstance(length, int):
            picked = (slice(None),) * axis + (slice(start, start := start + length),)
            results.append(items.rearranged(x, shape, lambda cells, picked=picked: cells[picked]))  # type: ignore[misc]
        else:
            results.append(Fact(x.dtype, shape))
    return results


@rule("Tile")
def tile(call: Call, x: Fact, repeats: Fact, legacy_axis: Fact) -> Fact:
    if legacy_axis is not ABSENT:
        axis = size_of(scalar_of(legacy_axis))
        if x.shape is None or not isinstance(axis, int):
            return Fact(x.dtype, unknown_dims(x.rank))
        axis = call.axis(axis, len(x.shape))
        return Fact(x.dtype, with_dim(x.shape, axis, mul(x.shape[axis], size_of(scalar_of(repeats)))))
    counts = sizes_of(repeats)
    if x.shape is None or counts is None:
        return Fact(x.dtype, unknown_dims(x.rank if counts is None else len(counts)))
    if len(counts) != len(x.shape):
        raise call.refuse("rank-mismatch", f"it has {len(counts)} repeats for rank {len(x.shape)}", 0, 1)
    call.require_sizes(counts)
    shape = tuple(map(mul, x.shape, counts))
    if (numbers := items.small_shape(counts)) is None:
        return Fact(x.dtype, shape)
    return items.rearranged(x, shape, lambda cells: np.tile(cells, numbers))


def listed_axes(call: Call, position: int, rank: int) -> list[int] | None:
    """The `axes` attribute or operand, from the front; all axes if it is left out, None if it is not known."""
    if not call.given("axes", position):
        return list(range(rank))
    axes = call.numbers("axes", position)
    return None if axes is None else [call.axis(axis, rank) for axis in axes]


@rule("Pad")
def pad(call: Call, x: Fact) -> Fact:
    pads = call.integers("paddings") or call.sizes("pads", 1)
    if x.shape is None:
        return Fact(x.dtype, unknown_dims(len(pads) // 2) if pads and not call.given("axes", 3) else None)
    axes = listed_axes(call, 3, len(x.shape))
    if axes is None:
        return Fact(x.dtype, unknown_dims(x.rank))
    pads = (None,) * (2 * len(axes)) if pads is None else pads
    if len(pads) != 2 * len(axes):
        raise call.refuse("rank-mismatch", f"it has {len(pads)} pads for {len(axes)} axes, which need two each", 0, 1)
    sizes = list(x.shape)
    for place, axis in enumerate(axes):
        sizes[axis] = add(sizes[axis], add(pads[place], pads[place + len(axes)]))
        if (ends := (pads[place], pads[place + len(axes)])) != (0, 0):
            _require_padding(call, x.shape, axis, ends)
    if x.items is not None and len(sizes) == 1 and call.text("mode", "constant") == "constant":
        fill = call.node.attr("value", 0) if call.operand(2) is ABSENT else scalar_of(call.operand(2))
        if (widths := items.small_shape(pads)) and x.dtype and isinstance(fill, int | float):
            edge = (items.stored(fill, x.dtype),)
            return items.filled(x.dtype, tuple(sizes), edge * widths[0] + x.items + edge * widths[1])
    return Fact(x.dtype, tuple(sizes))


def _require_padding(call: Call, shape: Shape, axis: int, ends: tuple[Dim, Dim]) -> None:
    size, mode = shape[axis], call.text("mode", "constant")
    call.require_sizes([total((size, *ends))])
    if mode != "constant":
        if any(lowest(end or 0) < 0 for end in ends):
            call.leave_open()  # Whether all of an axis may be cut off depends on the other axes' pads.
        kept, empty = total((size, *(minimum(end, 0) for end in ends))), if_empty(shape, axis)
        for end in dict.fromkeys(ends):
            unneeded: Case = 0, ">=", end
            if mode == "reflect":
                what = f"reflects {{2}} elements of axis {axis}, which has {{0}}"
                call.require(what, (kept, ">=", add(end, 1)), unneeded, *empty, shown=(end,))
            else:
                call.require_least(
                    kept, 1, f"pads axis {axis} from its own elements, which are {{0}}", unneeded, *empty
                )


@rule("CenterCropPad")
def center_crop_pad(call: Call, x: Fact, target: Fact) -> Fact:
    if x.shape is None:
        return Fact(x.dtype)
    axes, sizes = listed_axes(call, 2, len(x.shape)) or [], list(x.shape)
    wanted = sizes_of(target) or (None,) * len(axes)
    if len(wanted) != len(axes):
        raise call.refuse("rank-mismatch", f"it has {len(wanted)} sizes for {len(axes)} axes", 0, 1)
    for axis, size in zip(axes, wanted, strict=True):
        sizes[axis] = size
    return Fact(x.dtype, tuple(sizes))


def divided(call: Call, size: Dim, parts: int, what: str) -> Dim:
    """A size of the first operand, which `parts` must divide."""
    if parts < 1:
        raise Undecided
    if isinstance(size, int) and size % parts:
        call.report("shape-mismatch", f"{what}, {size}, is not a multiple of {parts}", 0)
        return None
    call.require(f"needs {what}, {{0}}, to be a multiple of {{1}}", (size, "multiple of", parts))
    return floordiv(size, parts)


@rule("DepthToSpace")
def depth_to_space(call: Call, x: Fact) -> Fact:
    (batch, channels, height, width), block = call.dims(0, 4), call.integer("blocksize")
    depth = divided(call, channels, block * block, "the number of channels")
    return Fact(x.dtype, (batch, depth, mul(height, block), mul(width, block)))


@rule("SpaceToDepth")
def space_to_depth(call: Call, x: Fact) -> Fact:
    (batch, channels, height, width), block = call.dims(0, 4), call.integer("blocksize")
    plane = divided(call, height, block, "the height"), divided(call, width, block, "the width")
    return Fact(x.dtype, (batch, mul(channels, block * block), *plane))


@rule("Col2Im")
def col2im(call: Call, x: Fact, image: Fact, block: Fact) -> Fact:
    batch, columns, _ = call.dims(0, 3)
    sizes, window = sizes_of(image), sizes_of(block)
    if sizes is None:
        return Fact(x.dtype)
    if window is not None and len(window) != len(sizes):
        raise call.refuse("rank-mismatch", f"its image has {len(sizes)} axes and its blocks {len(window)}", 1, 2)
    call.leave_open()
    cells = None if window is None else product(window)
    channels = divided(call, columns, cells, "axis 1") if isinstance(cells, int) else floordiv(columns, cells)
    return Fact(x.dtype, (batch, channels, *sizes))
