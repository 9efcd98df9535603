"""Questions about an analyzed model that checks of several families ask."""

from collections.abc import Sequence

from graphkit.infer import array_of
from graphkit.infer.analysis import Analysis
from graphkit.ir import Dim, Expr, Node, Scope


def follows_inputs(analysis: Analysis, size: Dim) -> bool:
    """Whether the size is an expression in the sizes of the model's inputs alone."""
    origins = analysis.origins
    return isinstance(size, Expr) and all(name in origins and origins[name].node is None for name in size.names)


def taken_branch(analysis: Analysis, node: Node) -> str | None:
    """The attribute that holds the branch which an If takes on every run."""
    condition = array_of(analysis.inputs(node)[0]) if (node.domain, node.op) == ("", "If") and node.inputs else None
    if condition is None or condition.size != 1:
        return None
    return "then_branch" if condition.item() else "else_branch"


def never_runs(analysis: Analysis, scope: Scope) -> bool:
    """Whether it lies in a branch that a known condition rules out."""
    return any(one.owner and taken_branch(analysis, one.owner) not in (None, one.attribute) for one in scope.outwards())


def same_pads(node: Node, sizes: Sequence[Dim], spans: Sequence[int], strides: Sequence[int]) -> list[int] | None:
    """The pads that the node's auto_pad=SAME stands for. None if they depend on an open size, as strides make them."""
    totals = []
    for size, span, stride in zip(sizes, spans, strides, strict=True):
        if stride > 1 and not isinstance(size, int):
            return None
        totals.append(max(span - 1 - ((size - 1) % stride if isinstance(size, int) else 0), 0))
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return less + more if node.attr("auto_pad") == "SAME_UPPER" else more + less
