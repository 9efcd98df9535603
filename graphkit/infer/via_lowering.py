"""Shapes and dtypes of a TorchScript or Caffe2 graph, which follow from what its operators lower to."""

from collections.abc import Mapping, Sequence

from graphkit.errors import INTERNAL_ERROR
from graphkit.infer.analysis import Analysis, Origin
from graphkit.infer.engine import infer_node
from graphkit.infer.symbols import Symbols
from graphkit.ir import Document, Expr, Fact, Node, Value, Wiring
from graphkit.lower import LOWERED_OPSET, Oracle, lower_graph

_OPSETS = {"": LOWERED_OPSET}


def make_oracle(symbols: Symbols | None = None) -> Oracle:
    """Infers each node that a lowering emits."""
    symbols = symbols or Symbols()

    def oracle(node: Node, facts: Mapping[str, Fact]) -> tuple[Sequence[Fact], Sequence[str]]:
        inferred, conflicts = infer_node(node, facts, _OPSETS, symbols)
        if crashes := [conflict.message for conflict in conflicts if conflict.code == INTERNAL_ERROR]:
            raise RuntimeError(crashes[0])  # The walk reports it at the node that is being lowered.
        return inferred, [conflict.reason for conflict in conflicts if conflict.severity == "error"]

    return oracle


def analyze_foreign(document: Document) -> Analysis:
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
