"""Which facts are proven, and which rest on a declaration or on what a faulty node was meant to do."""

from graphkit.infer.analysis import Analysis
from graphkit.infer.registry import RULES
from graphkit.ir import Node, Scope, Value
from graphkit.lower import find_rule
from graphkit.ops.versions import history


def doubtful_values(analysis: Analysis) -> set[Value]:
    """Everything that follows a conflict or an unknown operator. It may be shown, but not built into the model."""
    wiring = analysis.wiring
    faulty = {conflict.node for conflict in analysis.conflicts}
    functions = {(function.domain, function.name) for function in analysis.document.functions}

    def is_opaque(node: Node) -> bool:
        key = node.domain, node.op
        return node in faulty or not (
            key in RULES or key in functions or history(node.op, node.domain) or find_rule(*key)
        )

    opaque = set(filter(is_opaque, wiring.nodes()))
    doubtful: set[Value] = set()
    if not opaque:
        return doubtful
    # A function's facts are shared by all its calls, so one doubt anywhere reaches every body.
    doubtful.update(value for scope in wiring.scopes if scope.function for value in scope.values)
    opaque_call = any(wiring.scope_of[node].function for node in opaque)

    def spread(scope: Scope, fed_in_doubt: bool) -> None:
        if fed_in_doubt:
            doubtful.update(scope.inputs)
        for node in scope.order:
            in_doubt = not doubtful.isdisjoint(wiring.needs(node))
            children = wiring.children.get(node, ())
            # A loop feeds its body's results back in.
            in_doubt |= any(
                inner in opaque for child in children for graph in child.graph.walk() for inner in graph.nodes
            )
            for child in children:
                spread(child, in_doubt)
            if in_doubt or node in opaque or (opaque_call and (node.domain, node.op) in functions):
                doubtful.update(filter(None, wiring.writes[node]))

    spread(wiring.main, False)
    return doubtful
