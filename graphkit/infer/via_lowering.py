"""Shapes and dtypes that follow from what operators lower to.

Lowering and inference call each other, so the engine hands in its oracle. An ONNX model seldom needs `lower` loaded.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from graphkit.infer.analysis import Analysis, Origin
from graphkit.infer.call import Call
from graphkit.infer.demands import Demand
from graphkit.infer.fact_sizes import without_symbols
from graphkit.infer.symbols import Symbols
from graphkit.ir import UNKNOWN, Document, Expr, Fact, Value, Wiring

if TYPE_CHECKING:
    from graphkit.lower import Oracle


def infer_by_lowering(call: Call, make_oracle: Callable[[Symbols, list[Demand]], "Oracle"]) -> list[Fact] | None:
    """For an operator that ONNX has withdrawn, or that a user has given a lowering. None if none takes this node."""
    from graphkit.lower import find_rule, lower_node

    if find_rule(call.node.domain, call.node.op) is None:
        return None
    symbols = Symbols()
    demands: list[Demand] = []
    lowered = lower_node(call.node, call.inputs, make_oracle(symbols, demands))
    found = {name: wire.fact for name, wire in lowered.outputs}
    for demand in demands:
        if demand.kind in ("need", "assumption") and not demand.when:
            call.state.demands.append(demand._replace(node=call.original))
        else:
            call.leave_open()
    # The fresh symbols are named after nodes that are not in the graph.
    facts = without_symbols((found.get(name, UNKNOWN) for name in call.node.outputs), set(symbols.log))
    return facts if any(fact != UNKNOWN for fact in facts) else None


def analyze_foreign(document: Document, make_oracle: Callable[[Symbols], "Oracle"]) -> Analysis:
    """For a TorchScript or Caffe2 graph."""
    from graphkit.lower import lower_graph

    wiring, symbols = Wiring(document), Symbols()
    lowered = lower_graph(wiring, make_oracle(symbols), symbols.input_facts(document.graph.inputs))
    # The wiring shows undefined values, in any dialect.
    conflicts = [problem for problem in lowered.problems if problem.code != "undefined-value"]
    return Analysis(document, wiring, dict(lowered.facts), conflicts, _origins(lowered.facts, symbols))


def _origins(facts: Mapping[Value, Fact], symbols: Symbols) -> dict[str, Origin]:
    """A name that arose inside a lowering is traced to the first of the graph's own values that has it."""
    origins = {name: origin for name, origin in symbols.origins.items() if origin.node is None}
    for value, fact in facts.items():
        for axis, size in enumerate(fact.shape or ()):
            for name in size.names if isinstance(size, Expr) else ():
                origins.setdefault(name, Origin(value.producer, value.name, axis))
    return origins
