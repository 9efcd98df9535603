"""Reductions over axes, and the losses that nets exported with their training heads end in."""

from graphkit.ir import Node
from graphkit.lower import Builder, Malformed, ShapeFault, Wire
from graphkit.lower.caffe2.common import as_matrix, integer, integers, lowest, number, reshape_like, rule
from graphkit.lower.caffe2.layouts import is_nhwc
from graphkit.lower.caffe2.normalization import moments


def _axes(b: Builder, node: Node, x: Wire) -> list[int] | None:
    """None for all of them."""
    axes = integers(node, "axes")
    return sorted({axis if x.fact.shape is None else b.axis(x, axis) for axis in axes}) or None


@rule("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2")
def reduce_axes(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op(node.op, x, _axes(b, node, x), keepdims=int(bool(integer(node, "keepdims", 1))))


@rule(*[f"Reduce{end}{kind}" for end in ("Front", "Back") for kind in ("Mean", "Sum", "Max")])
def reduce_end(b: Builder, node: Node, x: Wire, lengths: Wire | None = None) -> Wire:
    """Over the first or the last `num_reduce_dim` axes."""
    count, front = integer(node, "num_reduce_dim", 1), "Front" in node.op
    op = node.op.replace("Front" if front else "Back", "")
    b.assume(lengths, "int32", [None])
    if not 0 <= count <= x.rank:
        raise ShapeFault(f"num_reduce_dim is {count}, which is not between 0 and the rank, {x.rank}")
    axes = list(range(count) if front else range(x.rank - count, x.rank))
    if lengths is None:
        return b.op(op, x, axes, keepdims=0) if axes else b.op("Identity", x)
    if count != 1:
        raise Malformed("with lengths, num_reduce_dim must be 1")
    sizes = b.sizes(x)
    places = b.op("Range", 0, sizes.pop(axes[0]), 1)
    lengths = b.reshape(b.cast(lengths, "int64"), sizes)
    # Caffe2 starts from the first element, so that one counts even at length 0.
    limits = b.op("Unsqueeze", b.op("Max", lengths, 1), axes)
    inside = b.op("Less", b.op("Reshape", places, [-1, *[1] * len(sizes)]) if front else places, limits)
    if op == "ReduceMax":
        return b.op(op, b.op("Where", inside, x, lowest(x.dtype)), axes, keepdims=0)
    total = b.op("ReduceSum", b.op("Where", inside, x, 0), axes, keepdims=0)
    return total if op == "ReduceSum" else b.op("Div", total, b.cast(lengths, x.dtype))


@rule("ReduceTailSum")
def reduce_tail_sum(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("ReduceSum", as_matrix(b, x, 1), [1], keepdims=0)


@rule("RowwiseMax", "ColwiseMax")
def matrix_max(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("ReduceMax", x, [2 if node.op == "RowwiseMax" else 1], keepdims=0)


@rule("SumElements", "SumElementsInt", "SumSqrElements", "AveragedLoss")
def sum_elements(b: Builder, node: Node, x: Wire) -> Wire:
    average = integer(node, "average", 0) or node.op == "AveragedLoss"
    terms = b.op("Mul", x, x) if node.op == "SumSqrElements" else x
    total = b.op("ReduceSum", terms, keepdims=0)
    # The average of no elements is 0.
    return b.op("Div", total, b.cast(b.op("Max", b.op("Size", x), 1), x.dtype)) if average else total


@rule("LpNorm")
def lp_norm(b: Builder, node: Node, x: Wire) -> Wire:
    """Caffe2 takes no root."""
    p = integer(node, "p", 2)
    if p not in (1, 2):
        raise Malformed("its p must be 1 or 2")
    return b.op("Reshape", sum_elements(b, node, b.op("Abs", x) if p == 1 else b.op("Mul", x, x)), [1])


@rule("Moments")
def mean_and_variance(b: Builder, node: Node, x: Wire) -> list[Wire]:
    axes = _axes(b, node, x) or list(range(x.rank))
    both = moments(b, x, axes)
    return list(both) if integer(node, "keepdims", 1) else [b.op("Squeeze", moment, axes) for moment in both]


@rule("ArgMax", "ArgMin")
def arg_extreme(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op(node.op, x, axis=integer(node, "axis", -1), keepdims=int(bool(integer(node, "keepdims", 1))))


@rule("TopK")
def top_k(b: Builder, node: Node, x: Wire, k: Wire | None = None) -> list[Wire]:
    axis = b.axis(x, integer(node, "axis", -1))
    count = integer(node, "k") if k is None or integer(node, "k", -1) != -1 else k  # The argument goes first.
    values, indices = b.ops("TopK", 2, x, b.ints([count]), axis=axis)
    if len(node.outputs) < 3:
        return [values, indices]
    places = reshape_like(b, b.op("Range", 0, b.op("Size", x), 1), x)
    return [values, indices, b.op("Reshape", b.op("GatherElements", places, indices, axis=axis), [-1])]


def _at_labels(b: Builder, rows: Wire, labels: Wire) -> Wire:
    picked = b.op("GatherElements", rows, b.op("Reshape", labels, [-1, 1]), axis=1)
    return b.op("Squeeze", picked, [1])


@rule("LabelCrossEntropy")
def label_cross_entropy(b: Builder, node: Node, x: Wire, labels: Wire) -> Wire:
    b.assume(labels, "int32", [None])
    rows = as_matrix(b, x, 1 if x.rank > 1 else 0)
    return b.op("Neg", b.op("Log", b.op("Max", _at_labels(b, rows, labels), 1e-20)))


@rule("SoftmaxWithLoss")
def softmax_with_loss(b: Builder, node: Node, x: Wire, labels: Wire, weight: Wire | None = None) -> list[Wire]:
    if is_nhwc(node):
        raise Malformed("it takes only the order NCHW")
    axis = integer(node, "axis", 1)
    rows = as_matrix(b, x, axis)
    probabilities = b.op("Softmax", rows, axis=1)
    if integer(node, "label_prob", 0):
        b.assume(labels, "float32", [None] * x.rank)
        terms = b.op("Mul", b.op("Log", b.op("Max", probabilities, 1e-20)), as_matrix(b, labels, axis))
        logs = b.op("ReduceSum", terms, [1], keepdims=0)
    else:
        b.assume(labels, "int32", [None])
        logs = _at_labels(b, b.op("LogSoftmax", rows, axis=1), labels)
    count = total_weight = b.cast(b.op("Size", logs), x.dtype)
    if weight is not None:
        weight = b.op("Reshape", weight, [-1])
        logs, total_weight = b.op("Mul", logs, weight), b.op("ReduceSum", weight, keepdims=0)
    divisor = count if integer(node, "average_by_batch_size", 0) else total_weight
    loss = b.op("Div", b.op("Mul", b.op("ReduceSum", logs, keepdims=0), -number(node, "scale", 1.0)), divisor)
    return [reshape_like(b, probabilities, x), b.op("Where", b.op("Equal", total_weight, 0), 0, loss)]
