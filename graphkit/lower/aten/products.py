"""Matrix products, and distances between vectors."""

import string
from typing import Any

from graphkit.ir import Node, dtypes
from graphkit.lower import Builder, CannotLower, Malformed, ShapeFault, Wire
from graphkit.lower.aten.arithmetic import scaled
from graphkit.lower.aten.einsum import contracted
from graphkit.lower.aten.joining import broadcast_together
from graphkit.lower.aten.operands import Ignored, Ints, bounded, constant, dtype_of
from graphkit.lower.aten.promotion import as_floats, in_float32, promoted
from graphkit.lower.aten.reductions import reduced, summed, vector_norm
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.views import sliced
from graphkit.ops.aten import base_name

_RANKS = {"mm": (2, 2), "bmm": (3, 3), "mv": (2, 1), "dot": (1, 1), "vdot": (1, 1)}
_SUMMED_PRODUCTS = {"addmm": "mm", "addmv": "mv", "baddbmm": "bmm", "addbmm": "bmm"}


def _product(b: Builder, op: str, left: Wire, right: Wire) -> Wire:
    for operand, rank in zip((left, right), _RANKS.get(op, ()), strict=False):
        if operand.fact.rank not in (None, rank):
            raise ShapeFault(f"{op} needs an operand of rank {rank}")
    if len({left.fact.dtype, right.fact.dtype} - {None}) > 1:
        raise ShapeFault("PyTorch multiplies only matrices of one dtype")
    return b.op("MatMul", left, right)


@aten("matmul", "linalg_matmul", *_RANKS)
def matmul(b: Builder, node: Node, x: Wire, other: Wire) -> Wire:
    return _product(b, node.op, x, other)


@aten(*_SUMMED_PRODUCTS, "addr")
def add_product(b: Builder, node: Node, x: Wire, left: Wire, right: Wire, beta: Any = 1, alpha: Any = 1) -> Wire:
    op = base_name(node.op)
    b.assume(x, left.fact.dtype, [None])
    known = isinstance(alpha, int | float) and isinstance(beta, int | float)
    if op == "addmm" and known and dtypes.is_float(left.dtype):
        return b.op("Gemm", left, right, x if beta else None, alpha=float(alpha), beta=float(beta))
    product = outer(b, node, left, right) if op == "addr" else _product(b, _SUMMED_PRODUCTS[op], left, right)
    product = scaled(b, summed(b, product, [0]) if op == "addbmm" else product, alpha)
    return product if beta == 0 else b.op("Add", scaled(b, x, beta), product)  # With beta 0, NaN in x is ignored.


def affine(b: Builder, x: Wire, weight: Wire, bias: Wire | None) -> Wire:
    b.assume(weight, x.fact.dtype, [None, None])
    b.assume(bias, x.fact.dtype, [None])
    if x.fact.rank == 2 and weight.rank == 2 and dtypes.is_float(x.dtype) and x.dtype == weight.dtype:
        return b.op("Gemm", x, weight, bias, transB=1)
    product = _product(b, "linear", x, b.op("Transpose", weight))
    return product if bias is None else b.op("Add", product, bias)


@aten("linear")
def linear(b: Builder, node: Node, x: Wire, weight: Wire, bias: Wire | None = None) -> Wire:
    return affine(b, x, weight, bias)


@aten("transformers::grouped_mm_fallback", "_grouped_mm")
def grouped_mm(
    b: Builder, node: Node, x: Wire, weights: Wire, offs: Wire, bias: Wire | None = None, out_dtype: Any = None
) -> Wire:
    """A mixture of experts: the rows up to each of `offs` take the next matrix, and any after the last give zeros."""
    if (x.rank, weights.rank) != (2, 3) or bias is not None or dtype_of(out_dtype) not in (None, x.dtype):
        raise CannotLower("only a matrix times a stack of matrices can be lowered, with no bias and no other dtype")
    groups = range(bounded(constant(b.size(weights, 0), "the number of groups")))
    ends = [b.op("Gather", b.cast(offs, "int64"), group) for group in groups]
    rows = [sliced(b, x, 0, ends[group - 1] if group else 0, ends[group]) for group in groups]
    joined = b.op("Concat", *[b.op("MatMul", rows[group], b.op("Gather", weights, group)) for group in groups], axis=0)
    padded = b.op("Pad", joined, [0, 0, b.op("Sub", b.size(x, 0), b.size(joined, 0)), 0])
    return b.reshape(padded, [b.size(x, 0), b.size(weights, 2)])


@aten("bilinear")
def bilinear(b: Builder, node: Node, left: Wire, right: Wire, weight: Wire, bias: Wire | None = None) -> Wire:
    b.assume(weight, left.fact.dtype, [None] * 3)
    product = b.op("Einsum", left, weight, right, equation="...i,oij,...j->...o")
    return product if bias is None else b.op("Add", product, bias)


@aten("_trilinear")
def trilinear(
    b: Builder,
    node: Node,
    x: Wire,
    y: Wire,
    z: Wire,
    x_gaps: Ints,
    y_gaps: Ints,
    z_gaps: Ints,
    sums: Ints,
    unroll: Ignored,
) -> Wire:
    """Each operand lacks the axes in its list."""
    axes = range(x.rank + len(x_gaps))
    labels = [[axis for axis in axes if axis not in gaps] for gaps in (x_gaps, y_gaps, z_gaps)]
    if [len(own) for own in labels] != [x.rank, y.rank, z.rank]:
        raise ShapeFault("its operands, with the axes that they lack, differ in rank")
    return contracted(b, [x, y, z], labels, [axis for axis in axes if axis not in sums])


@aten("outer", "ger")
def outer(b: Builder, node: Node, x: Wire, other: Wire) -> Wire:
    x, other = promoted(b, x, other)
    return b.op("Mul", b.op("Unsqueeze", x, [1]), other)


@aten("kron")
def kron(b: Builder, node: Node, x: Wire, other: Wire) -> Wire:
    rank = max(x.rank, other.rank)
    left, right = ([*[1] * (rank - item.rank), *b.sizes(item)] for item in (x, other))
    x, other = promoted(b, x, other)
    blocks = b.reshape(x, [length for own in left for length in (own, 1)])
    tiles = b.reshape(other, [length for own in right for length in (1, own)])
    return b.reshape(b.op("Mul", blocks, tiles), [b.product(pair) for pair in zip(left, right, strict=True)])


@aten("inner")
def inner(b: Builder, node: Node, x: Wire, other: Wire) -> Wire:
    return tensordot(b, node, x, other, [-1], [-1]) if x.rank and other.rank else b.op("Mul", *promoted(b, x, other))


@aten("linalg_vecdot")
def vecdot(b: Builder, node: Node, x: Wire, other: Wire, dim: int = -1) -> Wire:
    return summed(b, b.op("Mul", x, other), [dim])


@aten("tensordot")
def tensordot(b: Builder, node: Node, x: Wire, other: Wire, dims_self: Ints, dims_other: Ints) -> Wire:
    left, right = list(string.ascii_letters[: x.rank]), list(string.ascii_letters[x.rank :][: other.rank])
    if len(dims_self) != len(dims_other):
        raise Malformed("its two lists of axes differ in length")
    for own, theirs in zip(dims_self, dims_other, strict=True):
        right[b.axis(other, theirs)] = left[b.axis(x, own)]
    kept = [letter for letter in (*left, *right) if (letter in left) != (letter in right)]
    return contracted(b, [x, other], [left, right], kept)


@aten("cross", "linalg_cross")
def cross(b: Builder, node: Node, x: Wire, other: Wire, dim: int | None = None) -> Wire:
    # Before 1.1, -1 stood for "not given".
    if dim is None or (dim == -1 and b.wiring.document.braces):
        if 3 not in x.shape:
            raise Malformed("no axis is known to have size 3")
        dim = x.shape.index(3)
    (x1, x2), (y1, y2) = (
        [b.op("Gather", wire, order, axis=dim) for order in ([1, 2, 0], [2, 0, 1])] for wire in (x, other)
    )
    return b.op("Sub", b.op("Mul", x1, y2), b.op("Mul", x2, y1))


@aten("cosine_similarity")
@in_float32
def cosine_similarity(b: Builder, node: Node, x1: Wire, x2: Wire, dim: int = 1, eps: float = 1e-8) -> Wire:
    vectors = broadcast_together(b, promoted(b, x1, x2))
    units = [b.op("Div", x, b.op("Max", vector_norm(b, x, 2, [dim], True), eps)) for x in vectors]
    return reduced(b, "ReduceSum", b.op("Mul", *units), [dim])


@aten("pairwise_distance")
@in_float32
def pairwise_distance(
    b: Builder, node: Node, x1: Wire, x2: Wire, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Wire:
    return vector_norm(b, b.op("Add", b.op("Sub", *as_floats(b, x1, x2)), eps), p, [-1], keepdim)


@aten("cdist", "_cdist_forward")
@in_float32
def cdist(b: Builder, node: Node, x1: Wire, x2: Wire, p: float = 2.0, compute_mode: Ignored = None) -> Wire:
    return vector_norm(b, b.op("Sub", b.op("Unsqueeze", x1, [-2]), b.op("Unsqueeze", x2, [-3])), p, [-1])


@aten("pdist", "_pdist_forward")
def pdist(b: Builder, node: Node, x: Wire, p: float = 2.0) -> Wire:
    count = b.size(x, 0)
    is_pair = b.op("Trilu", b.full([count, count], 1, "bool"), 1, upper=1)
    pairs = b.op("Compress", b.op("Reshape", cdist(b, node, x, x, p), [-1]), b.op("Reshape", is_pair, [-1]))
    return b.reshape(pairs, [b.op("Div", b.product([count, b.op("Sub", count, 1)]), 2)])


@aten("dist")
@in_float32
def dist(b: Builder, node: Node, x: Wire, other: Wire, p: float = 2.0) -> Wire:
    return vector_norm(b, b.op("Sub", *promoted(b, x, other)), p, None)
