"""Which facts are proven, and which rest on a declaration or on what a faulty node was meant to do."""

from graphkit.infer.analysis import Analysis
from graphkit.infer.registry import RULES
from graphkit.ir import Node, Value
from graphkit.ir.traversal import descendants
from graphkit.lower import find_rule
from graphkit.ops.versions import history


def unproven_values(analysis: Analysis) -> set[Value]:
    """Everything that follows a conflict or an unknown operator. It may be shown, but not built into the model."""
    wiring = analysis.wiring
    faulty = {conflict.node for conflict in analysis.conflicts}

    def is_known(node: Node) -> bool:
        key = node.domain, node.op
        return bool(key in RULES or wiring.callee(node) or history(node.op, node.domain) or find_rule(*key))

    opaque = [node for node in wiring.nodes() if node in faulty or not is_known(node)]
    if not opaque:
        return set()
    written = [value for node in opaque for value in wiring.writes[node]]
    # A function's facts are shared by all its calls, so one doubt anywhere reaches every body.
    shared = [value for scope in wiring.scopes if scope.function for value in scope.values]
    return {*descendants(wiring, written, deep=True), *shared}
