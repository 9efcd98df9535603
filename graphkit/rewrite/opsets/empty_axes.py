"""Reshape before opset 14, where a size of 0 means "keep the input's size" and so cannot ask for an empty axis."""

from collections.abc import Sequence
from itertools import zip_longest

from graphkit.ir import Dim, Expr, Fact, Node, Shape
from graphkit.ir.expr import exact_quotient
from graphkit.rewrite.opsets.steps import downgrade
from graphkit.rewrite.rewriter import Rewriter, become


def _is_positive(size: Dim) -> bool:
    return isinstance(size, int) and size > 0


def is_multiple(size: Dim, of: Dim) -> bool:
    if size is None or not isinstance(of, Expr):
        return size is not None and size == of
    return exact_quotient(size, of) is not None


def reads_alike(sizes: Sequence[Dim] | None, before: Shape | None) -> bool:
    """Whether allowzero makes no difference: the input is empty along each axis for which the target holds a 0."""
    if sizes is None:
        return False
    if -1 in sizes:  # With allowzero, a 0 beside it is an error.
        return True
    before = (*(before or ()), *[None] * len(sizes))
    return all(_is_positive(size) or is_multiple(old, size) for size, old in zip(sizes, before, strict=False))


def _without_minus_one(sizes: Sequence[Dim] | None, data: Fact, result: Fact) -> list[Dim] | None:
    """onnxruntime resolves a -1 beside an empty axis only under allowzero.

    Beside a batch and a length it counts features, so stating it does not tie the graph to an input's size.
    """
    if not sizes or -1 not in sizes or sum(isinstance(size, Expr) for size in sizes) < 2:
        return None
    pairs = zip_longest(result.shape or (None,), data.shape or ())
    kept = [new if _is_positive(new) else 0 if new and new == old else None for new, old in pairs][: len(sizes)]
    return None if None in kept else kept


@downgrade(14, "Reshape")
def zero_copies_a_size(node: Node, rewriter: Rewriter) -> Node:
    """The first empty axis is asked for as -1. Any others are made 1, and then broadcast to 0."""
    data, target = node.inputs[:2]
    sizes = rewriter[target].items
    if node.attr("allowzero") and (kept := _without_minus_one(sizes, rewriter[data], rewriter[node.outputs[0]])):
        return node.with_input(1, rewriter.add_ints(kept, role="shape")).with_attrs(allowzero=None)
    if not node.attr("allowzero") or reads_alike(sizes, rewriter[data].shape):
        return node.with_attrs(allowzero=None) if node.attribute("allowzero") else node
    if sizes is not None and sum(not _is_positive(size) for size in sizes) == 1:
        stated = [size if _is_positive(size) else -1 for size in sizes]
        return node.with_input(1, rewriter.add_ints(stated, role="shape")).with_attrs(allowzero=None)
    zero, one = rewriter.add_ints(0, role="zero"), rewriter.add_ints(1, role="one")
    is_empty = rewriter.op("Equal", target, zero)
    so_far = rewriter.op("CumSum", rewriter.cast(is_empty, "int64"), zero)
    instead = rewriter.op("Where", rewriter.op("Equal", so_far, one), rewriter.add_ints(-1, role="rest"), one)
    reshaped = rewriter.op("Reshape", data, rewriter.op("Where", is_empty, instead, target))
    may_hold_minus_one = sizes is None or None in sizes
    return become(node, "Expand", reshaped, rewriter.op("Abs", target) if may_hold_minus_one else target)


def reshape_like(rewriter: Rewriter, data: str, like: str, output: str) -> None:
    """Writes `data` to `output` in the shape of `like`, empty axes included."""
    node = Node.of("Reshape", [data, rewriter.op("Shape", like)], [output])
    if reads_alike(rewriter[like].shape, rewriter[data].shape):
        rewriter.add(node)
    else:
        rewriter.add(node.with_attrs(allowzero=1), max(rewriter.step_opset, 14))
