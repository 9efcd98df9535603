"""An operator that ONNX has withdrawn, or that a user has given a lowering, gets its facts from that lowering."""

from collections.abc import Mapping, Sequence

from graphkit.infer.call import Call
from graphkit.infer.fact_sizes import map_sizes
from graphkit.infer.symbols import Symbols
from graphkit.ir import UNKNOWN, Fact, Node


def infer_by_lowering(call: Call) -> list[Fact] | None:
    """None if there is no lowering for the operator, or it does not take this node."""
    from graphkit.infer.driver import infer_node
    from graphkit.lower import LOWERED_OPSET, find_rule, lower_node

    if find_rule(call.node.domain, call.node.op) is None:
        return None
    symbols = Symbols()

    def oracle(node: Node, facts: Mapping[str, Fact]) -> tuple[Sequence[Fact], Sequence[str]]:
        inferred, conflicts = infer_node(node, facts, {"": LOWERED_OPSET}, symbols)
        return inferred, [conflict.message for conflict in conflicts]

    lowered = lower_node(call.node, call.inputs, oracle)
    found = {name: wire.fact for name, wire in lowered.outputs}
    own = set(symbols.log)  # Named after nodes that are not in the graph.
    facts = [found.get(name, UNKNOWN) for name in call.node.outputs]
    facts = [map_sizes(fact, lambda size: size if own.isdisjoint(size.names) else None) for fact in facts]
    return facts if any(fact != UNKNOWN for fact in facts) else None
