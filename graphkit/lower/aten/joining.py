"""Operators that copy elements into a new arrangement: joining, repeating, flipping, shuffling."""

from functools import reduce
from typing import Any

import numpy as np

from graphkit.ir import Fact, Node, dtypes
from graphkit.lower import END, Builder, Malformed, Size, Wire, is_sequence, is_tensor
from graphkit.lower.aten.arithmetic import compute
from graphkit.lower.aten.operands import Ignored, Ints, Sizes, Tensors, bounded, integer, one_of, per_axis, size, tensor
from graphkit.lower.aten.promotion import promote_types
from graphkit.lower.aten.reductions import summed
from graphkit.lower.aten.rules import Sharing, aten
from graphkit.lower.aten.state import state
from graphkit.lower.aten.views import diagonal, expanded, moved, sliced, swapped


def concatenate(b: Builder, parts: list[Wire], axis: int) -> Wire:
    if not parts:
        raise Malformed("it is given no tensors")
    dtype = reduce(promote_types, [part.dtype for part in parts])
    # A tensor of shape (0,) joins any other, whatever its rank.
    kept = [part for part in parts if part.fact.shape != (0,)] or parts[:1]
    return b.op("Concat", *[b.cast(part, dtype) for part in kept], axis=axis)


def _listed(b: Builder, operands: tuple[Any, ...]) -> list[Wire]:
    """Early releases, and the fuser, give the tensors as operands and not as one list."""
    is_list = len(operands) == 1 and isinstance(operands[0], list)
    return [tensor(b, part) for part in (operands[0] if is_list else operands)]


@aten("cat", "concat", "concatenate", "stack", "prim::FusedConcat", "prim::VarConcat", "prim::VarStack")
def cat(b: Builder, node: Node, *operands: Any, dim: Any = None) -> Wire:
    if dim is None:
        operands, dim = (operands[:-1], operands[-1]) if len(operands) > 1 else (operands, 0)
    axis, stacks = integer(dim, "its argument 'dim'"), node.op.endswith("tack")
    if len(operands) == 1 and is_sequence(operands[0]):
        return b.op("ConcatFromSequence", operands[0], axis=axis, new_axis=int(stacks))
    parts = _listed(b, operands)
    return concatenate(b, [b.op("Unsqueeze", part, [axis]) for part in parts] if stacks else parts, axis)


def _at_least(b: Builder, x: Wire, rank: int) -> Wire:
    if x.rank >= rank:
        return x
    lengths = [*[1] * (min(rank, 2) - x.rank), *b.sizes(x)]
    return b.reshape(x, [*lengths, *[1] * (rank - len(lengths))])


@aten("atleast_1d", "atleast_2d", "atleast_3d", result=Sharing.VIEW)
def at_least(b: Builder, node: Node, x: Wire) -> Wire:
    return _at_least(b, x, int(node.op[-2]))


@aten("hstack", "vstack", "row_stack", "dstack", "column_stack")
def stack_along(b: Builder, node: Node, tensors: Tensors) -> Wire:
    if node.op == "column_stack":
        return concatenate(b, [b.op("Reshape", x, [-1, 1]) if x.rank < 2 else x for x in tensors], 1)
    parts = [_at_least(b, x, {"hstack": 1, "dstack": 3}.get(node.op, 2)) for x in tensors]
    return concatenate(b, parts, {"hstack": int(any(part.rank > 1 for part in parts[:1])), "dstack": 2}.get(node.op, 0))


def broadcast_together(b: Builder, tensors: list[Wire]) -> list[Wire]:
    if not tensors:
        raise Malformed("it is given no tensors")
    common = reduce(lambda x, y: b.op("Expand", x, b.op("Shape", y)), tensors)
    return [b.op("Expand", x, b.op("Shape", common)) for x in tensors] if len(tensors) > 1 else tensors


@aten("broadcast_tensors", result=Sharing.VIEW_OR_COPY)
def broadcast_tensors(b: Builder, node: Node, *operands: Any) -> list[Wire]:
    return broadcast_together(b, _listed(b, operands))


@aten("prim::BroadcastSizes", "broadcast_shapes", "_infer_size")
def broadcast_sizes(b: Builder, node: Node, *shapes: Any) -> Wire:
    vectors = [b.ints(shape) for shape in shapes]
    return b.op("Shape", broadcast_together(b, [b.full(vector, 0, "uint8") for vector in vectors])[0])


@aten("meshgrid", result=Sharing.VIEW_OR_COPY)
def meshgrid(b: Builder, node: Node, tensors: Tensors, indexing: str = "ij") -> list[Wire]:
    one_of(indexing, ("ij", "xy"), "indexing")
    axes = list(range(len(tensors)))
    if indexing == "xy" and len(axes) > 1:
        axes[:2] = 1, 0
    shapes = [[-1 if place == axis else 1 for place in range(len(axes))] for axis in axes]
    return broadcast_together(b, [b.op("Reshape", x, shape) for x, shape in zip(tensors, shapes, strict=True)])


@aten("repeat", "tile")
def repeat(b: Builder, node: Node, x: Wire, repeats: Sizes) -> Wire:
    if len(repeats) > x.rank:
        x = b.op("Unsqueeze", x, list(range(len(repeats) - x.rank)))
    return b.op("Tile", x, [*[1] * (x.rank - len(repeats)), *repeats]) if x.rank else x


def repeat_each(b: Builder, x: Wire, axis: int, count: Size) -> Wire:
    axis, lengths = b.axis(x, axis), b.sizes(x)
    spread = expanded(b, b.op("Unsqueeze", x, [axis + 1]), [count, *[1] * (x.rank - axis - 1)])
    return b.reshape(spread, [*lengths[:axis], b.product([lengths[axis], count]), *lengths[axis + 1 :]])


@aten("repeat_interleave")
def repeat_interleave(
    b: Builder, node: Node, x: Wire, repeats: Any = None, dim: int | None = None, output_size: Ignored = None
) -> Wire:
    if len(node.inputs) <= 2 and not is_tensor(repeats):  # Given only the counts, it repeats their indices.
        x, repeats = b.cast(b.op("Range", 0, b.size(x, 0), 1), x.dtype), x
    if dim is None:
        x, dim = b.op("Reshape", x, [-1]), 0
    if not is_tensor(repeats) or repeats.fact.shape in ((), (1,)):
        return repeat_each(b, x, dim, size(b, repeats))
    counts = b.cast(repeats, "int64")
    places = b.op("Unsqueeze", b.op("Range", 0, b.op("ReduceSum", counts, keepdims=0), 1), [1])
    passed = b.cast(b.op("GreaterOrEqual", places, b.op("CumSum", counts, 0)), "int64")
    return b.op("Gather", x, b.op("ReduceSum", passed, [1], keepdims=0), axis=dim)


@aten("flip", "fliplr", "flipud")
def flip(b: Builder, node: Node, x: Wire, dims: Ints | None = None) -> Wire:
    axes = [int(node.op == "fliplr")] if dims is None else dims
    return b.op("Slice", x, [-1] * len(axes), [-END] * len(axes), axes, [-1] * len(axes)) if axes else x


@aten("rot90")
def rot90(b: Builder, node: Node, x: Wire, k: int, dims: Ints) -> Wire:
    first, second = per_axis(dims, 2)
    flipped = flip(b, node, x, [[], [second], [first, second], [first]][k % 4])
    return swapped(b, flipped, first, second) if k % 2 else flipped


@aten("roll")
def roll(b: Builder, node: Node, x: Wire, shifts: Sizes, dims: Ints | None = None) -> Wire:
    if not dims:
        return b.reshape(roll(b, node, b.op("Reshape", x, [-1]), shifts, [0]), b.op("Shape", x))
    rolled = x
    for shift, axis in zip(per_axis(shifts, len(dims)), dims, strict=True):
        length = b.size(x, axis)
        places = b.op("Mod", b.op("Sub", b.op("Range", 0, length, 1), shift), b.op("Max", length, 1))
        rolled = b.op("Gather", rolled, places, axis=axis)
    return rolled


@aten("tril", "triu")
def triangle(b: Builder, node: Node, x: Wire, diagonal: Size = 0) -> Wire:
    return b.op("Trilu", x, tensor(b, diagonal), upper=int(node.op.startswith("triu")))


@aten("diag_embed")
def diag_embed(b: Builder, node: Node, x: Wire, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Wire:
    padded = b.op("Pad", x, [max(offset, 0), max(-offset, 0)], None, [-1])
    side = b.size(padded, -1)
    on_diagonal = b.cast(b.op("EyeLike", b.full([side, side], 0, "float32"), k=offset), "bool")
    return moved(b, b.op("Where", on_diagonal, b.op("Unsqueeze", padded, [-2]), 0), [-2, -1], [dim1, dim2])


@aten("diag")
def diag(b: Builder, node: Node, x: Wire, offset: int = 0) -> Wire:
    return diag_embed(b, node, x, offset) if x.rank == 1 else diagonal(b, node, x, offset)


@aten("diff")
def diff(
    b: Builder, node: Node, x: Wire, n: int = 1, dim: int = -1, prepend: Wire | None = None, append: Wire | None = None
) -> Wire:
    x = concatenate(b, [part for part in (prepend, x, append) if part is not None], dim)
    for _ in range(bounded(n)):
        x = compute(b, "Sub", sliced(b, x, dim, 1), sliced(b, x, dim, 0, -1))
    return x


def _image_sizes(b: Builder, x: Wire, factor: int) -> Sizes:
    if x.rank < 3 or not 0 < factor < 2**31:
        raise Malformed("it needs at least three axes and a positive factor")
    return b.sizes(x)


@aten("pixel_shuffle")
def pixel_shuffle(b: Builder, node: Node, x: Wire, upscale_factor: int) -> Wire:
    *outer, channels, height, width = _image_sizes(b, x, upscale_factor)
    if not dtypes.is_float(x.dtype):  # onnxruntime's DepthToSpace takes few other types.
        depth = size(b, b.op("Div", channels, upscale_factor**2))
        blocks = moved(
            b, b.reshape(x, [*outer, depth, upscale_factor, upscale_factor, height, width]), [-4, -3], [-3, -1]
        )
        return b.reshape(blocks, [*outer, depth, *[b.product([side, upscale_factor]) for side in (height, width)]])
    images = x if x.rank == 4 else b.reshape(x, [b.product(outer), channels, height, width])
    shuffled = b.op("DepthToSpace", images, blocksize=upscale_factor, mode="CRD")
    return shuffled if x.rank == 4 else b.reshape(shuffled, [*outer, *b.sizes(shuffled)[1:]])


@aten("pixel_unshuffle")
def pixel_unshuffle(b: Builder, node: Node, x: Wire, downscale_factor: int) -> Wire:
    *outer, channels, height, width = _image_sizes(b, x, downscale_factor)
    rows, columns = (size(b, b.op("Div", length, downscale_factor)) for length in (height, width))
    blocks = b.reshape(x, [*outer, channels, rows, downscale_factor, columns, downscale_factor])
    deeper = b.product([channels, downscale_factor**2])
    return b.reshape(moved(b, blocks, [-4, -2], [-2, -1]), [*outer, deeper, rows, columns])


@aten("channel_shuffle", "native_channel_shuffle")
def channel_shuffle(b: Builder, node: Node, x: Wire, groups: int) -> Wire:
    batch, channels, *spatial = lengths = _image_sizes(b, x, groups)
    grouped = b.reshape(x, [batch, groups, b.op("Div", channels, groups), *spatial])
    return b.reshape(moved(b, grouped, [1], [2]), lengths)


@aten("sum_to_size", "_grad_sum_to_size", "prim::SumToSize", result=Sharing.AS_RETURNED)
def sum_to_size(b: Builder, node: Node, x: Wire, size: Any) -> Wire:
    """Undoes a broadcast."""
    if size is None:
        return x
    shape = b.ints(size)
    leading = b.op("Sub", b.op("Shape", b.op("Shape", x)), b.op("Shape", shape))
    is_one = b.op("Equal", b.op("Concat", b.full(leading, 1, "int64"), shape, axis=0), 1)
    axes = np.flatnonzero(is_one.numbers) if is_one.numbers else b.op("Reshape", b.op("NonZero", is_one), [-1])
    if isinstance(axes, np.ndarray) and not dtypes.is_float(x.dtype):
        total = summed(b, x, axes.tolist(), True, "int64") if axes.size and x.fact.shape != shape.numbers else x
    else:
        total = b.op("ReduceSum", x, axes, noop_with_empty_axes=1)
    total = b.reshape(total, shape)
    if total.fact.shape is None and isinstance(size, list):
        total = b.refine(total, Fact(x.dtype, (None,) * len(size)))
    if x.fact.shape is not None and shape.numbers is not None and all(isinstance(item, int) for item in x.shape):
        return x if x.shape == shape.numbers else total
    return state(b).aliases.perhaps_copy(b, total, x)
