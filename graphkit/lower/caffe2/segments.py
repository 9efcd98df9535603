"""Reductions over segments of rows, on which recommendation nets are built."""

from itertools import product

from graphkit.ir import Node
from graphkit.lower import END, Builder, Malformed, Size, Wire
from graphkit.lower.caffe2.common import integer, lowest, rule

_REDUCERS = ("Sum", "Mean", "WeightedSum")
_BY_LENGTHS = [*map("".join, product(("Lengths", "SparseLengths"), (*_REDUCERS, "Max")))]
_BY_IDS = [*map("".join, product(("", "Sparse"), ("SortedSegment", "UnsortedSegment"), _REDUCERS))]
_QUANTISED = [*map("".join, product(["SparseLengths"], _REDUCERS, ("8BitsRowwise", "Fused8BitRowwise")))]


def _by_row(b: Builder, vector: Wire, rows: Wire) -> Wire:
    return b.op("Unsqueeze", vector, list(range(1, rows.rank))) if rows.rank > 1 else vector


def _scatter(b: Builder, rows: Wire, ids: Wire, count: Size, reduction: str = "add", start: float = 0) -> Wire:
    """Combines each row into the one that its id names. ScatterND would race in onnxruntime where ids repeat."""
    empty = b.full([count, *b.sizes(rows)[1:]], start, rows.dtype)
    indices = b.op("Expand", _by_row(b, ids, rows), b.op("Shape", rows))
    return b.op("ScatterElements", empty, indices, rows, reduction=reduction)


def _lengths(b: Builder, lengths: Wire) -> Wire:
    b.assume(lengths, "int32", [None])
    lengths.require_rank(1, "lengths")
    return b.cast(lengths, "int64")


def _segment_ids(b: Builder, lengths: Wire, total: Size | None = None) -> Wire:
    """For each row, the number of segments that end at or before it."""
    total = b.op("ReduceSum", lengths, keepdims=0) if total is None else total
    ends = b.op("CumSum", lengths, 0)
    marks = _scatter(b, b.full(b.op("Shape", ends), 1, "int64"), ends, b.op("Add", b.ints([total]), 1))
    return b.op("Gather", b.op("CumSum", marks, 0), b.op("Range", 0, total, 1))


def _places(b: Builder, lengths: Wire, ids: Wire) -> Wire:
    """Each row's place within its segment."""
    starts = b.op("Gather", b.op("CumSum", lengths, 0, exclusive=1), ids)
    return b.op("Sub", b.op("Range", 0, b.size(ids, 0), 1), starts)


def _reduce(b: Builder, node: Node, rows: Wire, ids: Wire, count: Size) -> Wire:
    """An empty segment gives zeros."""
    if "Sum" in node.op:
        return _scatter(b, rows, ids, count)
    sizes = _by_row(b, _scatter(b, b.full(b.op("Shape", ids), 1, "int64"), ids, count), rows)
    if "Mean" in node.op:
        return b.op("Div", _scatter(b, rows, ids, count), b.cast(b.op("Max", sizes, 1), rows.dtype))
    return b.op("Where", b.op("Greater", sizes, 0), _scatter(b, rows, ids, count, "max", lowest(rows.dtype).item()), 0)


def _rows(b: Builder, node: Node, data: Wire, extras: tuple[Wire, ...]) -> Wire:
    """The rows to reduce. `extras` are the weights, if the operator has them, then the indices, if it is sparse."""
    is_sparse, is_weighted = node.op.startswith("Sparse"), "Weighted" in node.op
    if len(extras) != is_sparse + is_weighted:
        raise Malformed(f"it cannot take {len(node.inputs)} operands")
    if is_weighted:
        b.assume(extras[0], "float32", [None])
    if is_sparse:
        b.assume(data, "uint8" if "8Bit" in node.op else "float32", [None, None])
        b.assume(extras[-1], None, [None])
        extras[-1].require_rank(1, "indices")
        data = b.op("Gather", data, extras[-1])
    return b.cast(data, "float32") if data.dtype == "float16" else data


def _weighted(b: Builder, node: Node, rows: Wire, weights: tuple[Wire, ...]) -> Wire:
    return b.op("Mul", rows, _by_row(b, weights[0], rows)) if "Weighted" in node.op else rows


def _reduce_lengths(b: Builder, node: Node, rows: Wire, extras: tuple[Wire, ...], lengths: Wire) -> Wire:
    ids = _segment_ids(b, lengths, b.size(rows, 0))
    if "Positional" in node.op:
        extras = (b.op("Gather", extras[0], _places(b, lengths, ids)),)
    return _reduce(b, node, _weighted(b, node, rows, extras), ids, b.size(lengths, 0))


@rule(*_BY_LENGTHS, "SparseLengthsPositionalWeightedSum")
def by_lengths(b: Builder, node: Node, data: Wire, second: Wire, *rest: Wire) -> Wire:
    others = (second, *rest)
    lengths = _lengths(b, others[-1])
    return _reduce_lengths(b, node, _rows(b, node, data, others[:-1]), others[:-1], lengths)


@rule(*_QUANTISED, "SparseLengthsWeightedMean8BitsRowwise")
def by_lengths_quantised(b: Builder, node: Node, data: Wire, second: Wire, third: Wire, *rest: Wire) -> Wire:
    others, is_fused = (second, third, *rest), "Fused" in node.op
    *extras, lengths = others if is_fused else others[:-1]
    lengths = _lengths(b, lengths)
    rows = _rows(b, node, data, tuple(extras))
    if is_fused:
        rows = unfuse(b, node, rows)
    else:
        b.assume(others[-1], "float32", [None, 2])
        rows = dequantise(b, node, rows, b.op("Gather", others[-1], extras[-1]))
    return _reduce_lengths(b, node, rows, tuple(extras), lengths)


@rule("Rowwise8BitQuantizedToFloat")
def dequantise(b: Builder, node: Node, rows: Wire, scale_and_bias: Wire) -> Wire:
    scale, bias = (_by_row(b, b.op("Gather", scale_and_bias, column, axis=1), rows) for column in (0, 1))
    return b.op("Add", b.op("Mul", b.cast(rows, "float32"), scale), bias)


@rule("Fused8BitRowwiseQuantizedToFloat")
def unfuse(b: Builder, node: Node, rows: Wire) -> Wire:
    """Each row ends in the eight bytes of two little-endian floats. This opset cannot reinterpret bytes."""
    rows.require_rank(2)
    tail = b.reshape(b.cast(b.op("Slice", rows, [-8], [END], [1]), "int64"), [b.size(rows, 0), 2, 4])
    bits = b.op("ReduceSum", b.op("Mul", tail, [1, 2**8, 2**16, 2**24]), [2], keepdims=0)
    exponent = b.op("Mod", b.op("Div", bits, 2**23), 2**8)
    mantissa = b.op("Add", b.op("Mod", bits, 2**23), b.op("Mul", b.op("Min", exponent, 1), 2**23))
    signed = b.op("Mul", mantissa, b.op("Sub", 1, b.op("Mul", b.op("Div", bits, 2**31), 2)))
    power = b.op("Pow", b.const(2, "float64"), b.cast(b.op("Sub", b.op("Max", exponent, 1), 150), "float64"))
    floats = b.cast(b.op("Mul", b.cast(signed, "float64"), power), "float32")
    return dequantise(b, node, b.op("Slice", rows, [0], [-8], [1]), floats)


@rule("GatherFused8BitRowwise")
def gather_fused(b: Builder, node: Node, data: Wire, indices: Wire) -> Wire:
    b.assume(data, "uint8", [None, None])
    return unfuse(b, node, b.op("Gather", data, indices))


def _segment_count(b: Builder, ids: Wire) -> Wire:
    return b.op("Add", b.op("ReduceMax", b.op("Concat", ids, [-1], axis=0), keepdims=0), 1)


@rule(*_BY_IDS, "SortedSegmentRangeSum", "SortedSegmentRangeMean", "SortedSegmentRangeMax")
def by_ids(b: Builder, node: Node, data: Wire, second: Wire, *rest: Wire) -> Wire:
    others = (second, *rest)
    rows, ids = _rows(b, node, data, others[:-1]), b.cast(others[-1], "int64")
    ids.require_rank(1, "segment ids")
    count = integer(node, "num_segments", -1) if "Unsorted" in node.op else -1
    return _reduce(b, node, _weighted(b, node, rows, others), ids, count if count >= 0 else _segment_count(b, ids))


@rule("SparseToDense")
def sparse_to_dense(b: Builder, node: Node, indices: Wire, rows: Wire, model: Wire | None = None) -> Wire:
    ids, count = b.cast(indices, "int64"), integer(node, "output_first_dim", 0)
    return _scatter(b, rows, ids, count or (_segment_count(b, ids) if model is None else b.size(model, 0)))


@rule("LengthsToSegmentIds")
def lengths_to_ids(b: Builder, node: Node, lengths: Wire) -> Wire:
    return b.cast(_segment_ids(b, _lengths(b, lengths)), "int32")


@rule("LengthsRangeFill")
def lengths_range_fill(b: Builder, node: Node, lengths: Wire) -> Wire:
    lengths = _lengths(b, lengths)
    return b.cast(_places(b, lengths, _segment_ids(b, lengths)), "int32")


@rule("LengthsToRanges")
def lengths_to_ranges(b: Builder, node: Node, lengths: Wire) -> Wire:
    lengths = _lengths(b, lengths)
    columns = [b.op("Unsqueeze", column, [1]) for column in (b.op("CumSum", lengths, 0, exclusive=1), lengths)]
    return b.cast(b.op("Concat", *columns, axis=1), "int32")


@rule("LengthsTile")
def lengths_tile(b: Builder, node: Node, data: Wire, lengths: Wire) -> Wire:
    return b.op("Gather", data, _segment_ids(b, _lengths(b, lengths)))
