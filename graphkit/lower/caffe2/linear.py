"""Products of matrices and of rows."""

import math

from graphkit.ir import Node
from graphkit.lower import Builder, Wire
from graphkit.lower.caffe2.common import as_matrix, integer, require_one_dtype, reshape_like, rule, weights


def _columns(x: Wire, axis: int) -> int | None:
    sizes = (x.fact.shape or (None,))[axis:]
    return math.prod(n for n in sizes if isinstance(n, int)) if sizes and all(type(n) is int for n in sizes) else None


@rule("FC", "FCTransposed")
def fully_connected(b: Builder, node: Node, x: Wire, w: Wire, bias: Wire) -> Wire:
    axis, axis_w, transposed = integer(node, "axis", 1), integer(node, "axis_w", 1), node.op == "FCTransposed"
    inner = _columns(x, axis)
    if axis_w == 1:
        weights(b, x, [inner, None] if transposed else [None, inner], w)
    else:
        weights(b, x, [None] * min(abs(axis_w) + 1, 8), w)
    weights(b, x, [None], bias)
    if not node.op.startswith("Int8"):
        require_one_dtype(x, w, bias)
    if bias.fact.rank != 1:
        bias = b.op("Reshape", bias, [-1])
    y = b.op("Gemm", as_matrix(b, x, axis), as_matrix(b, w, axis_w), bias, transB=None if transposed else 1)
    return y if axis == 1 else b.reshape(y, [*b.sizes(x)[: b.axis(x, axis)], b.size(y, 1)])


def _swap_last(b: Builder, x: Wire) -> Wire:
    return x if x.rank < 2 else b.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


@rule("MatMul")
def matmul(b: Builder, node: Node, left: Wire, right: Wire) -> Wire:
    weights(b, left, [None, None], right)
    require_one_dtype(left, right)
    left, right = as_matrix(b, left, integer(node, "axis_a", 1)), as_matrix(b, right, integer(node, "axis_b", 1))
    left = _swap_last(b, left) if integer(node, "trans_a", 0) else left
    return b.op("MatMul", left, _swap_last(b, right) if integer(node, "trans_b", 0) else right)


@rule("BatchMatMul")
def batch_matmul(b: Builder, node: Node, left: Wire, right: Wire) -> Wire:
    require_one_dtype(left, right)
    left = _swap_last(b, left) if integer(node, "trans_a", 0) else left
    product = b.op("MatMul", left, _swap_last(b, right) if integer(node, "trans_b", 0) else right)
    return b.op("Reshape", product, [1]) if product.fact.rank == 0 else product


@rule("ElementwiseLinear")
def elementwise_linear(b: Builder, node: Node, x: Wire, scale: Wire, bias: Wire) -> Wire:
    axis = integer(node, "axis", 1)
    weights(b, x, [_columns(x, axis)], scale, bias)
    return reshape_like(b, b.op("Add", b.op("Mul", as_matrix(b, x, axis), scale), bias), x)


@rule("RowMul")
def row_mul(b: Builder, node: Node, x: Wire, factors: Wire) -> Wire:
    weights(b, x, [x.known(0)], factors)
    return b.op("Mul", x, b.op("Reshape", factors, [-1, *[1] * (x.rank - 1)]))


def _row_sums(b: Builder, x: Wire) -> Wire:
    return b.op("ReduceSum", as_matrix(b, x, min(x.rank, 1)), [1], keepdims=0)


@rule("DotProduct")
def dot_product(b: Builder, node: Node, left: Wire, right: Wire) -> Wire:
    require_one_dtype(left, right)
    return _row_sums(b, b.op("Mul", left, right))


@rule("CosineSimilarity")
def cosine_similarity(b: Builder, node: Node, left: Wire, right: Wire) -> Wire:
    squares = [b.op("Max", dot_product(b, node, x, x), 1e-12) for x in (left, right)]
    return b.op("Div", dot_product(b, node, left, right), b.op("Sqrt", b.op("Mul", *squares)))


@rule("SquaredL2Distance")
def squared_distance(b: Builder, node: Node, left: Wire, right: Wire) -> Wire:
    """Caffe2's is half the sum of squares."""
    difference = b.op("Sub", left, right)
    return b.op("Mul", dot_product(b, node, difference, difference), 0.5)


@rule("L1Distance")
def l1_distance(b: Builder, node: Node, left: Wire, right: Wire) -> Wire:
    return _row_sums(b, b.op("Abs", b.op("Sub", left, right)))
