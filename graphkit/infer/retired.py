"""An operator that ONNX has withdrawn, or that a user has given a lowering, gets its facts from that lowering."""

from collections.abc import Callable, Mapping, Sequence

from graphkit.infer.call import Call
from graphkit.infer.fact_sizes import without_symbols
from graphkit.infer.symbols import Symbols
from graphkit.ir import UNKNOWN, Conflict, Fact, Node


def infer_by_lowering(call: Call, infer_node: Callable[..., tuple[list[Fact], list[Conflict]]]) -> list[Fact] | None:
    """None if there is no lowering for the operator, or it does not take this node."""
    from graphkit.lower import LOWERED_OPSET, find_rule, lower_node

    if find_rule(call.node.domain, call.node.op) is None:
        return None
    symbols = Symbols()

    def oracle(node: Node, facts: Mapping[str, Fact]) -> tuple[Sequence[Fact], Sequence[str]]:
        inferred, conflicts = infer_node(node, facts, {"": LOWERED_OPSET}, symbols)
        return inferred, [conflict.message for conflict in conflicts]

    lowered = lower_node(call.node, call.inputs, oracle)
    found = {name: wire.fact for name, wire in lowered.outputs}
    # The fresh symbols are named after nodes that are not in the graph.
    facts = without_symbols((found.get(name, UNKNOWN) for name in call.node.outputs), set(symbols.log))
    return facts if any(fact != UNKNOWN for fact in facts) else None
