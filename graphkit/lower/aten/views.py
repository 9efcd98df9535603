"""Operators that pick or rearrange elements without copying them."""

from collections.abc import Iterable
from typing import Any

from graphkit.ir import Node
from graphkit.lower import END, Builder, CannotLower, Malformed, NotKnown, ShapeFault, Size, Wire, is_tensor
from graphkit.lower.aten.arithmetic import never_negative
from graphkit.lower.aten.containers import item_at, slice_list
from graphkit.lower.aten.operands import Ignored, Ints, Sizes, bounded, size, sizes
from graphkit.lower.aten.rules import Sharing, aten
from graphkit.lower.aten.state import state
from graphkit.ops.aten import base_name


def _target(b: Builder, shape: Any) -> Wire | Sizes:
    """A shape may be a list, or a vector whose length is unknown."""
    return shape if isinstance(shape, Wire) and shape.fact.rank != 0 else sizes(b, shape)


@aten("view", "_unsafe_view", result=Sharing.VIEW)
def view(b: Builder, node: Node, x: Wire, size: Any) -> Wire:
    if isinstance(size, int) and not node.attributes:
        raise CannotLower("ONNX cannot read a tensor's bytes as another type")
    return b.reshape(x, _target(b, size))


@aten("reshape", "_reshape_from_tensor", result=Sharing.VIEW_OR_COPY)
def reshape(b: Builder, node: Node, x: Wire, shape: Any) -> Wire:
    return b.reshape(x, _target(b, shape))


@aten("view_as", result=Sharing.VIEW)
def view_as(b: Builder, node: Node, x: Wire, other: Wire) -> Wire:
    return b.reshape(x, b.op("Shape", other))


@aten("reshape_as", result=Sharing.VIEW_OR_COPY)
def reshape_as(b: Builder, node: Node, x: Wire, other: Wire) -> Wire:
    return view_as(b, node, x, other)


@aten("flatten", "ravel", result=Sharing.VIEW_OR_COPY)
def flatten(b: Builder, node: Node, x: Wire, start_dim: int = 0, end_dim: int = -1) -> Wire:
    if x.fact.rank == 0 or (start_dim, end_dim) == (0, -1):
        return b.op("Reshape", x, [-1])
    first, last, lengths = b.axis(x, start_dim), b.axis(x, end_dim), b.sizes(x)
    if first > last:
        raise Malformed(f"start_dim {start_dim} comes after end_dim {end_dim}")
    if (first, last) == (1, x.rank - 1):
        return b.op("Flatten", x, axis=1)
    return b.reshape(x, [*lengths[:first], b.product(lengths[first : last + 1]), *lengths[last + 1 :]])


@aten("unflatten", result=Sharing.VIEW)
def unflatten(b: Builder, node: Node, x: Wire, dim: int, sizes: Sizes, names: Ignored = None) -> Wire:
    axis, lengths = b.axis(x, dim), b.sizes(x)
    if -1 in sizes:  # Reshape could not work it out beside an empty axis.
        rest = size(b, b.op("Div", lengths[axis], b.product([length for length in sizes if length != -1])))
        sizes = [rest if length == -1 else length for length in sizes]
    return b.reshape(x, [*lengths[:axis], *sizes, *lengths[axis + 1 :]])


@aten("squeeze", result=Sharing.VIEW)
def squeeze(b: Builder, node: Node, x: Wire, dim: Ints | None = None) -> Wire:
    """An axis whose size is not 1 stays, so the result's rank depends on the sizes."""
    if x.fact.rank == 0:
        return x
    if dim is None and (x.fact.shape is None or not _is_squeezed_as_stated(b, x, range(x.rank))):
        return b.op("Squeeze", x)
    axes = sorted({b.axis(x, axis) for axis in (range(x.rank) if dim is None else dim)})
    if _is_squeezed_as_stated(b, x, axes) or all(isinstance(x.shape[axis], int) for axis in axes):
        axes = [axis for axis in axes if x.shape[axis] == 1]
        return b.op("Squeeze", x, axes) if axes else x
    lengths = b.op("Shape", x)
    kept = b.op("Or", b.op("Not", b.op("Equal", lengths, 1)), b.const([axis not in axes for axis in range(x.rank)]))
    return b.reshape(x, b.op("Compress", lengths, kept))


def _is_squeezed_as_stated(b: Builder, x: Wire, axes: Iterable[int]) -> bool:
    """torch.export takes an open size not to be 1, and the rest of its program relies on the rank that follows."""
    stated = b.declared_output().type.rank
    return state(b).is_export and stated == x.rank - sum(x.shape[axis] == 1 for axis in axes)


@aten("unsqueeze", result=Sharing.VIEW)
def unsqueeze(b: Builder, node: Node, x: Wire, dim: int) -> Wire:
    return b.op("Unsqueeze", x, [dim])


def permuted(b: Builder, x: Wire, order: list[int]) -> Wire:
    return x if order == list(range(len(order))) else b.op("Transpose", x, perm=order)


def swapped(b: Builder, x: Wire, first: int = -2, second: int = -1) -> Wire:
    order, first, second = list(range(x.rank)), b.axis(x, first), b.axis(x, second)
    order[first], order[second] = second, first
    return permuted(b, x, order)


def moved(b: Builder, x: Wire, source: list[int], destination: list[int]) -> Wire:
    if len(source) != len(destination):
        raise Malformed(f"it moves {len(source)} axes to {len(destination)} places")
    places = {b.axis(x, to): b.axis(x, axis) for axis, to in zip(source, destination, strict=True)}
    if len(set(places.values())) != len(source):
        raise Malformed("it names an axis twice")
    rest = (axis for axis in range(x.rank) if axis not in places.values())
    return permuted(b, x, [places[to] if to in places else next(rest) for to in range(x.rank)])


@aten("transpose", "swapaxes", "swapdims", "mT", result=Sharing.VIEW)
def transpose(b: Builder, node: Node, x: Wire, dim0: int = -2, dim1: int = -1) -> Wire:
    return swapped(b, x, dim0, dim1) if x.rank else x


@aten("t", "numpy_T", result=Sharing.VIEW)
def reverse_axes(b: Builder, node: Node, x: Wire) -> Wire:
    if base_name(node.op) == "t":
        b.assume(x, None, [None, None] if b.declared_input(0).name != x.name else None)  # A module's weight.
        if (x.fact.rank or 0) > 2:
            raise ShapeFault("t() takes at most two axes")
    return b.op("Transpose", x) if x.fact.rank not in (0, 1) else x


@aten("permute", result=Sharing.VIEW)
def permute(b: Builder, node: Node, x: Wire, dims: Ints) -> Wire:
    if x.fact.rank not in (None, len(dims)):
        raise ShapeFault(f"it orders {len(dims)} axes")
    return permuted(b, x, [axis + len(dims) if axis < 0 else axis for axis in dims])


@aten("movedim", "moveaxis", result=Sharing.VIEW)
def movedim(b: Builder, node: Node, x: Wire, source: Ints, destination: Ints) -> Wire:
    return moved(b, x, source, destination)


@aten("expand", "broadcast_to", result=Sharing.VIEW)
def expand(b: Builder, node: Node, x: Wire, size: Any, implicit: Ignored = None) -> Wire:
    """ONNX keeps a size with 1 where PyTorch does with -1."""
    target = _target(b, size)
    if isinstance(target, Wire):
        return b.op("Expand", x, b.op("Abs", target))
    return expanded(b, x, [_not_negative(b, length) for length in target])


def expanded(b: Builder, x: Wire, lengths: Sizes) -> Wire:
    """onnxruntime's optimiser takes an Expand from 1 to 0 for one that does nothing, so such an axis is cut instead."""
    x = b.op("Expand", x, [1 if length == 0 else length for length in lengths])
    for axis in (axis for axis, length in enumerate(lengths, -len(lengths)) if length == 0):
        x = sliced(b, x, axis, 0, 0)
    return x


def _not_negative(b: Builder, length: Size) -> Size:
    if isinstance(length, int):
        return abs(length)
    return length if never_negative(length) else b.op("Abs", length)


@aten("expand_as", result=Sharing.VIEW)
def expand_as(b: Builder, node: Node, x: Wire, other: Wire) -> Wire:
    return b.op("Expand", x, b.op("Shape", other))


@aten("select", result=Sharing.VIEW)
def select(b: Builder, node: Node, x: Any, dim: Size, index: Size | None = None) -> Any:
    if index is None:  # Until 1.2, this also indexed a list.
        return item_at(b, x, dim)
    if not isinstance(dim, int):
        raise NotKnown("its argument 'dim' is known only at run time")
    return b.op("Gather", x, index, axis=dim)


def sliced(b: Builder, x: Wire, axis: int, start: Size = 0, end: Size = END, step: Size = 1) -> Wire:
    if (start, end, step) == (0, END, 1):
        return x
    return b.op("Slice", x, [start], [end], [axis], None if step == 1 else [step])


@aten("slice", result=Sharing.VIEW)
def slice_(b: Builder, node: Node, x: Any, dim: Any = 0, start: Any = None, end: Any = None, step: Any = 1) -> Any:
    if not is_tensor(x) or b.declared_input(0).spelling.endswith("[]"):
        return slice_list(b, x, dim, start, 1 if end is None else end)  # A list has no `dim`.
    if not isinstance(axis := size(b, dim), int):
        raise NotKnown("its argument 'dim' is known only at run time")
    bounds = [default if item is None else size(b, item) for item, default in ((start, 0), (end, END), (step, 1))]
    return sliced(b, x, axis, *bounds)


@aten("narrow", result=Sharing.VIEW)
def narrow(b: Builder, node: Node, x: Wire, dim: int, start: Size, length: Size) -> Wire:
    return sliced(b, sliced(b, x, dim, start), dim, 0, length)


def _split(b: Builder, x: Wire, axis: int, lengths: Sizes) -> list[Wire]:
    return b.ops("Split", len(lengths), x, lengths, axis=axis) if len(lengths) != 1 else [x]


def _split_evenly(b: Builder, x: Wire, axis: int, step: Size) -> Any:
    total = b.size(x, axis)
    if isinstance(total, int) and isinstance(step, int):
        if total and step < 1:
            raise Malformed(f"it splits into parts of size {step}")
        count = bounded(-(-total // step)) if total else 1
        return _split(b, x, axis, [*[step] * (count - 1), total - step * (count - 1)])
    expected = _unpacked_count(b)
    if expected is None:
        return b.op("SplitToSequence", x, step, axis=axis)
    if state(b).is_export:  # It may take only the first few.
        return [sliced(b, x, axis, b.product([step, part]), b.product([step, part + 1])) for part in range(expected)]
    return _split(b, x, axis, [*[step] * (expected - 1), b.op("Sub", total, b.product([step, expected - 1]))])


def _unpacked_count(b: Builder) -> int | None:
    """How many parts the graph itself expects, where the sizes do not tell."""
    writes = b.wiring.writes[b.node] if b.node else ()
    if len(writes) > 1 or (state(b).is_export and not b.declared_output().spelling.endswith("[]")):
        return len(writes)
    readers = [reader for value in writes if value for reader in value.consumers]
    return len(readers[0].outputs) if len(readers) == 1 and readers[0].op == "ListUnpack" else None


@aten("split", "unsafe_split", "split_with_sizes", "unsafe_split_with_sizes", result=Sharing.VIEW)
def split(b: Builder, node: Node, x: Wire, split_size: Any = None, dim: int = 0, *, split_sizes: Any = None) -> Any:
    parts = split_size if split_sizes is None else split_sizes
    if isinstance(parts, list):
        return _split(b, x, dim, sizes(b, parts))
    if isinstance(parts, Wire) and parts.rank:
        return b.op("SplitToSequence", x, parts, axis=dim)
    return _split_evenly(b, x, dim, size(b, parts))


@aten("chunk", "unsafe_chunk", "prim::ConstantChunk", "prim::FusedChunk", result=Sharing.VIEW)
def chunk(b: Builder, node: Node, x: Wire, chunks: int, dim: int = 0) -> Any:
    """Each part has the rounded-up size, so there may be fewer than `chunks`."""
    if chunks < 1:
        raise Malformed(f"it makes {chunks} chunks")
    total = b.size(x, dim)
    if total == 0:
        return _split(b, x, dim, [0] * bounded(chunks))
    step = -(-total // chunks) if isinstance(total, int) else b.op("Div", b.op("Add", total, chunks - 1), chunks)
    return _split_evenly(b, x, dim, step)


@aten("tensor_split", result=Sharing.VIEW)
def tensor_split(b: Builder, node: Node, x: Wire, sections: Any, dim: int = 0) -> list[Wire]:
    if isinstance(sections, int):
        if sections < 1:
            raise Malformed(f"it makes {sections} sections")
        if not isinstance(total := b.size(x, dim), int):
            parts = range(bounded(sections))
            return _split(b, x, dim, [b.op("Div", b.op("Add", total, sections - 1 - part), sections) for part in parts])
        return _split(b, x, dim, [total // sections + (part < total % sections) for part in range(bounded(sections))])
    cuts = sizes(b, sections)
    return [sliced(b, x, dim, start, end) for start, end in zip([0, *cuts], [*cuts, END], strict=True)]


@aten("unbind", result=Sharing.VIEW)
def unbind(b: Builder, node: Node, x: Wire, dim: int = 0) -> Any:
    count = length if isinstance(length := b.size(x, dim), int) else _unpacked_count(b)
    if count is None:
        return b.op("SplitToSequence", x, axis=dim, keepdims=0)
    return [b.op("Gather", x, index, axis=dim) for index in range(bounded(count))]


def windows(b: Builder, x: Wire, axis: int, length: int, step: int, dilation: int = 1) -> Wire:
    """`axis` becomes two: which window, and where in it."""
    starts = b.op("Range", 0, b.op("Sub", b.size(x, axis), dilation * (length - 1)), step)
    offsets = b.op("Range", 0, length * dilation, dilation)
    return b.op("Gather", x, b.op("Add", b.op("Unsqueeze", starts, [1]), offsets), axis=axis)


@aten("unfold", result=Sharing.VIEW)
def unfold(b: Builder, node: Node, x: Wire, dimension: int, size: int, step: int) -> Wire:
    axis = b.axis(x, dimension)
    return moved(b, windows(b, x, axis, size, step), [axis + 1], [-1])


@aten("diagonal", result=Sharing.VIEW)
def diagonal(b: Builder, node: Node, x: Wire, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Wire:
    x = moved(b, x, [dim1, dim2], [-2, -1])
    x = sliced(b, x, -1, offset) if offset >= 0 else sliced(b, x, -2, -offset)
    *outer, rows, columns = b.sizes(x)
    places = b.op("Mul", b.op("Range", 0, b.op("Min", rows, columns), 1), b.op("Add", columns, 1))
    return b.op("Gather", b.reshape(x, [*outer, b.product([rows, columns])]), places, axis=-1)
