"""Which facts are proven, and which rest on a declaration or on what a faulty node was meant to do."""

from dataclasses import replace

from graphkit.infer import array_of, infer_node
from graphkit.infer.analysis import Analysis
from graphkit.infer.registry import RULES
from graphkit.ir import Expr, Node, Scope, Value
from graphkit.ir.dims import fresh_symbol, substitute
from graphkit.lower import find_rule
from graphkit.passes.opsets.history import history


def doubtful_values(analysis: Analysis) -> set[Value]:
    """Everything that follows a conflict or an unknown operator. It may be shown, but not built into the model."""
    wiring = analysis.wiring
    faulty = {conflict.node for conflict in analysis.conflicts}
    functions = {(function.domain, function.name) for function in analysis.document.functions}

    def is_opaque(node: Node) -> bool:
        key = node.domain, node.op
        return (
            node in faulty
            or _assumes_filled_inputs(analysis, node)
            or not (key in RULES or key in functions or history(node.op, node.domain) or find_rule(*key))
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


def _assumes_filled_inputs(analysis: Analysis, node: Node) -> bool:
    """Inference takes an input's size to be at least 1, but a model may test for an empty cache on its first step."""
    facts, results = analysis.inputs(node), analysis.outputs(node)
    names = {name for fact in facts for item in fact.items or () if isinstance(item, Expr) for name in item.names}
    if not names or node in analysis.wiring.children or all(array_of(result) is None for result in results):
        return False
    maybe_empty = {name: fresh_symbol(name) for name in names}
    loosened = {
        name: replace(
            fact,
            items=fact.items
            and tuple(substitute(one, maybe_empty) if isinstance(one, Expr) else one for one in fact.items),
        )
        for name, fact in zip(node.inputs, facts, strict=True)
    }
    again, _ = infer_node(node, loosened, analysis.wiring.scope_of[node].opsets)
    return any(array_of(old) is not None and old.items != new.items for old, new in zip(results, again, strict=False))
