"""Reading and writing elements by index or by mask."""

from typing import Any

from graphkit.ir import Fact, Node, dtypes
from graphkit.lower import END, Builder, CannotLower, Size, Wire
from graphkit.lower.aten.aliasing import positions, scatter_at
from graphkit.lower.aten.arithmetic import rounded_quotient, scaled, where
from graphkit.lower.aten.joining import broadcast_together
from graphkit.lower.aten.logic import nonzero_per_axis
from graphkit.lower.aten.operands import Ignored, Sizes, members, one_of, tensor
from graphkit.lower.aten.promotion import countable, promoted
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.state import report_once
from graphkit.lower.aten.views import diagonal, moved, sliced
from graphkit.ops.aten import base_name

_REDUCTIONS = {
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "mul",
    "prod": "mul",
    "amax": "max",
    "amin": "min",
}


def is_mask(index: Any) -> bool:
    return isinstance(index, Wire) and index.dtype in ("bool", "uint8")


def _picked(b: Builder, x: Wire, indices: list[Any]) -> Wire:
    """NumPy's advanced indexing. None stands for `:`, and a mask covers as many axes as it has."""
    per_axis: list[Wire | None] = []
    for index in indices:
        if is_mask(index) and index.rank == 0:
            raise CannotLower("it indexes with a mask of rank 0")
        per_axis += (
            nonzero_per_axis(b, index) if is_mask(index) else [None if index is None else tensor(b, index, "int64")]
        )
    given = {axis: index for axis, index in enumerate(per_axis) if index is not None}
    axes = list(given)
    if len(axes) == 1:
        return b.op("Gather", x, given[axes[0]], axis=axes[0])
    if not axes:
        return x
    aligned = broadcast_together(b, list(given.values()))
    points = b.op("Concat", *[b.op("Unsqueeze", index, [-1]) for index in aligned], axis=-1)
    picked = b.op("GatherND", moved(b, x, axes, list(range(len(axes)))), points)
    # The indices' axes take the place of adjacent indexed axes, and otherwise come first.
    if axes[-1] - axes[0] >= len(axes):
        return picked
    return moved(b, picked, list(range(aligned[0].rank)), [axes[0] + place for place in range(aligned[0].rank)])


@aten("index", "_unsafe_index")
def index_(b: Builder, node: Node, x: Wire, *indices: Any) -> Wire:
    """Early releases give the indices as operands, and not as one list."""
    return _picked(b, x, indices[0] if len(indices) == 1 and isinstance(indices[0], list) else list(indices))


@aten("index_put", "_index_put_impl", "_unsafe_index_put")
def index_put(
    b: Builder, node: Node, x: Wire, indices: Any, values: Wire, accumulate: bool = False, unsafe: Ignored = None
) -> Wire:
    listed = members(b, indices)
    if len(listed) == 1 and is_mask(listed[0]) and values.fact.shape == () and not accumulate:
        mask = b.reshape(listed[0], [*b.sizes(listed[0]), *[1] * (x.rank - listed[0].rank)])
        return where(b, mask, b.cast(values, x.dtype), x)
    return scatter_at(b, x, _picked(b, positions(b, x), listed), values, "add" if accumulate else None)


@aten("index_select")
def index_select(b: Builder, node: Node, x: Wire, dim: int, index: Wire) -> Wire:
    return b.op("Gather", x, b.op("Reshape", index, [1]) if index.fact.rank == 0 else index, axis=dim)


@aten("index_add", "index_copy", "index_fill")
def index_write(b: Builder, node: Node, x: Wire, dim: int, index: Wire, value: Any, alpha: Any = 1) -> Wire:
    places, values = index_select(b, node, positions(b, x), dim, index), scaled(b, tensor(b, value, x.dtype), alpha)
    return scatter_at(b, x, places, values, "add" if base_name(node.op) == "index_add" else None)


@aten("select_scatter")
def select_scatter(b: Builder, node: Node, x: Wire, source: Wire, dim: int, index: Size) -> Wire:
    return scatter_at(b, x, b.op("Gather", positions(b, x), index, axis=dim), source)


@aten("slice_scatter")
def slice_scatter(
    b: Builder, node: Node, x: Wire, source: Wire, dim: int, start: Size | None, end: Size | None, step: Size = 1
) -> Wire:
    return scatter_at(b, x, sliced(b, positions(b, x), dim, start or 0, END if end is None else end, step), source)


@aten("diagonal_scatter")
def diagonal_scatter(
    b: Builder, node: Node, x: Wire, source: Wire, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Wire:
    return scatter_at(b, x, diagonal(b, node, positions(b, x), offset, dim1, dim2), source)


@aten("fill_diagonal")
def fill_diagonal(b: Builder, node: Node, x: Wire, fill_value: Wire, wrap: bool = False) -> Wire:
    if wrap or x.rank != 2:
        raise CannotLower("only the main diagonal of a matrix can be filled")
    return diagonal_scatter(b, node, x, fill_value)


@aten("max_unpool2d", "max_unpool3d")
def max_unpool(b: Builder, node: Node, x: Wire, indices: Wire, output_size: Sizes, *window: Ignored) -> Wire:
    outer = b.sizes(x)[: -len(output_size)]
    places, values = (b.reshape(item, [*outer, b.product(b.sizes(x)[len(outer) :])]) for item in (indices, x))
    zeros = b.full([*outer, b.product(output_size)], 0, x.dtype)
    return b.reshape(b.op("ScatterElements", zeros, places, values, axis=-1), [*outer, *output_size])


@aten("gather")
def gather(b: Builder, node: Node, x: Wire, dim: int, index: Wire, sparse_grad: Ignored = None) -> Wire:
    return b.op("GatherElements", x, index, axis=dim)


@aten("take")
def take(b: Builder, node: Node, x: Wire, index: Wire) -> Wire:
    return b.op("Gather", b.op("Reshape", x, [-1]), index)


@aten("take_along_dim")
def take_along_dim(b: Builder, node: Node, x: Wire, indices: Wire, dim: int | None = None) -> Wire:
    if dim is None:
        return take(b, node, x, b.op("Reshape", indices, [-1]))
    axis = b.axis(x, dim)
    others = [[*b.sizes(wire)[:axis], 1, *b.sizes(wire)[axis + 1 :]] for wire in (indices, x)]
    return b.op("GatherElements", b.op("Expand", x, others[0]), b.op("Expand", indices, others[1]), axis=axis)


@aten("scatter", "scatter_add", "scatter_reduce")
def scatter(
    b: Builder,
    node: Node,
    x: Wire,
    dim: int,
    index: Wire,
    value: Any,
    reduce: str | None = None,
    include_self: bool = True,
) -> Wire:
    reduce = "add" if base_name(node.op) == "scatter_add" else reduce
    one_of(reduce, (None, *_REDUCTIONS), "reduction")
    source, shape = tensor(b, value, x.dtype), b.op("Shape", index)
    if source.fact.rank == 0:
        source = b.op("Expand", source, shape)
    elif source.fact.shape != index.fact.shape or None in index.shape:  # The source may be larger than the index.
        source = b.op("Slice", source, [0] * index.rank, shape)

    def scattered(into: Wire, updates: Wire, reduction: str | None) -> Wire:
        return b.op("ScatterElements", into, index, updates, axis=dim, reduction=reduction)

    if reduce is None:
        return scattered(x, source, None)
    reduction = _REDUCTIONS[reduce]
    if not include_self:
        neutral = source if reduction in ("max", "min") else b.full(shape, int(reduction == "mul"), x.dtype)
        x = scattered(x, neutral, None)
    result = scattered(x, source, reduction)
    if reduce != "mean":
        return result
    counts = scattered(b.full(b.op("Shape", x), int(include_self), x.dtype), b.full(shape, 1, x.dtype), "add")
    divisor = b.op("Max", counts, 1)
    return rounded_quotient(b, result, divisor, True) if dtypes.is_integer(x.dtype) else b.op("Div", result, divisor)


@aten("masked_select")
def masked_select(b: Builder, node: Node, x: Wire, mask: Wire) -> Wire:
    x, mask = broadcast_together(b, [x, b.cast(mask, "bool")])
    return b.op("Compress", b.op("Reshape", x, [-1]), b.op("Reshape", mask, [-1]))


@aten("masked_scatter")
def masked_scatter(b: Builder, node: Node, x: Wire, mask: Wire, source: Wire) -> Wire:
    places = masked_select(b, node, positions(b, x), mask)
    return scatter_at(b, x, places, sliced(b, b.op("Reshape", source, [-1]), 0, 0, b.size(places, 0)))


@aten("nonzero", "argwhere", "nonzero_numpy")
def nonzero(b: Builder, node: Node, x: Wire) -> Any:
    if node.op == "nonzero_numpy":
        return nonzero_per_axis(b, x)
    if x.fact.rank == 0:  # It has one element or none, and no coordinates.
        return b.full([b.cast(b.cast(x, "bool"), "int64"), 0], 0, "int64")
    return b.op("Transpose", b.op("NonZero", b.cast(x, "bool")))


@aten("one_hot")
def one_hot(b: Builder, node: Node, x: Wire, num_classes: Size = -1) -> Wire:
    depth = b.op("Add", b.op("ReduceMax", x, keepdims=0), 1) if num_classes == -1 else tensor(b, num_classes)
    if x.fact.rank == 0:
        return b.cast(b.op("Equal", b.op("Range", 0, depth, 1), x), "int64")
    return b.op("OneHot", x, depth, [0, 1])


@aten("embedding")
def embedding(
    b: Builder,
    node: Node,
    weight: Wire,
    indices: Wire,
    padding_idx: Ignored = None,
    scale_grad_by_freq: Ignored = None,
    sparse: Ignored = None,
) -> Wire:
    """`padding_idx` and the other options only concern gradients."""
    b.assume(weight, b.declared_output().type.dtype, [None, None])
    return b.op("Gather", weight, indices)


@aten("embedding_bag", "_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    b: Builder,
    node: Node,
    weight: Wire,
    indices: Wire,
    offsets: Wire,
    scale_grad_by_freq: Ignored = None,
    mode: int = 0,
    sparse: Ignored = None,
    per_sample_weights: Wire | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> tuple[Any, ...]:
    """`mode` is 0 for the sum, 1 for the mean and 2 for the maximum. An empty bag gives zeros."""
    if any(b.is_used(position) for position in (1, 2, 3)):
        raise CannotLower("only its first output can be lowered")
    one_of(mode, (0, 1, 2), "mode")
    if mode == 2:
        report_once(b, "non-finite-values", "a bag that holds NaN may have another maximum than in PyTorch", "note")
    rows, starts = embedding(b, node, weight, indices), b.cast(offsets, "int64")
    if per_sample_weights is not None:
        rows = b.op("Mul", rows, b.op("Unsqueeze", per_sample_weights, [1]))
    places = b.op("Unsqueeze", b.op("Range", 0, b.size(indices, 0), 1), [1])
    begun = b.op("ReduceSum", b.cast(b.op("GreaterOrEqual", places, starts), "int64"), [1])
    if padding_idx is not None and (padding_idx >= 0 or node.op == "embedding_bag"):  # To the kernel, -1 is none.
        padding = b.op("Mod", padding_idx, b.size(weight, 0))
        begun = b.op("Where", b.op("Equal", b.op("Unsqueeze", b.cast(indices, "int64"), [1]), padding), 0, begun)
    # Row 0 collects what belongs to no bag.
    bags, width = b.op("Add", b.size(starts, 0), 1), b.size(weight, 1)
    counts = b.op(
        "ScatterND", b.full([bags, 1], 0, "int64"), begun, b.op("Add", b.op("Mul", begun, 0), 1), reduction="add"
    )
    empty = b.full([bags, width], -float("inf") if mode == 2 else 0, weight.dtype)
    pooled = b.op("ScatterND", empty, begun, rows, reduction="max" if mode == 2 else "add")
    if mode == 1:
        pooled = b.op("Div", pooled, b.cast(counts, weight.dtype))
    pooled = b.op("Where", b.op("Equal", counts, 0), 0, pooled)
    return sliced(b, pooled, 0, 1, -1 if include_last_offset else END), *[Fact("int64")] * 3


@aten("bucketize")
def bucketize(b: Builder, node: Node, x: Wire, boundaries: Wire, out_int32: bool = False, right: bool = False) -> Wire:
    values = countable(b, b.op("Unsqueeze", x, [-1]))
    # Negated, so that NaN passes every boundary.
    passed = b.op("Not", b.op("Less" if right else "LessOrEqual", *promoted(b, values, countable(b, boundaries))))
    return b.cast(b.op("ReduceSum", b.cast(passed, "int64"), [-1], keepdims=0), "int32" if out_int32 else "int64")
