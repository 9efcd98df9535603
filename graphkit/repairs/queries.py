"""Questions about an analyzed model that checks of several families ask."""

from collections.abc import Callable, Iterator, Sequence

from graphkit.infer import array_of
from graphkit.infer.analysis import Analysis
from graphkit.ir import Dim, Expr, Node, Scope, Shape

# Any other domain is somebody's own, where a familiar name may mean anything.
KNOWN_DOMAINS = ("", "com.microsoft", "ai.onnx.ml")


def nodes_of(analysis: Analysis, is_wanted: Callable[[str, str], bool]) -> Iterator[Node]:
    """The nodes of the wanted domains and operators, without calls of local functions. It asks once for each pair."""
    wiring = analysis.wiring
    wanted = {key for key in {(node.domain, node.op) for node in wiring.reads} if is_wanted(*key)}
    nodes = wiring.nodes() if wanted else ()
    return (node for node in nodes if (node.domain, node.op) in wanted and not wiring.callee(node))


def follows_inputs(analysis: Analysis, size: Dim) -> bool:
    """Whether the size is an expression in the sizes of the model's inputs alone."""
    origins = analysis.origins
    return isinstance(size, Expr) and all(name in origins and origins[name].node is None for name in size.names)


def only_consumer(analysis: Analysis, node: Node) -> Node | None:
    """The node that reads this one's first output, if nothing else uses that."""
    return result.only_consumer if (result := analysis.wiring.first_output(node)) else None


def taken_branch(analysis: Analysis, node: Node) -> str | None:
    """The attribute that holds the branch which an If takes on every run."""
    condition = array_of(analysis.inputs(node)[0]) if (node.domain, node.op) == ("", "If") and node.inputs else None
    if condition is None or condition.size != 1:
        return None
    return "then_branch" if condition.item() else "else_branch"


def never_runs(analysis: Analysis, scope: Scope) -> bool:
    """Whether it lies in a branch that a known condition rules out."""
    return any(one.owner and taken_branch(analysis, one.owner) not in (None, one.attribute) for one in scope.outwards())


def numbers_differ(first: Shape, second: Shape) -> bool:
    """Whether two shapes clash as a runtime sees them when it loads a model: it compares only numbers."""
    pairs = zip(first, second, strict=False)
    return len(first) != len(second) or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)


def same_pads(node: Node, sizes: Sequence[Dim], spans: Sequence[int], strides: Sequence[int]) -> list[int] | None:
    """The pads that the node's auto_pad=SAME stands for. None if they depend on an open size, as strides make them."""
    totals = []
    for size, span, stride in zip(sizes, spans, strides, strict=True):
        if stride > 1 and not isinstance(size, int):
            return None
        totals.append(max(span - 1 - ((size - 1) % stride if isinstance(size, int) else 0), 0))
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return less + more if node.attr("auto_pad") == "SAME_UPPER" else more + less
