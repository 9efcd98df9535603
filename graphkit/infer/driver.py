"""The two ways into inference: a whole document, or one node."""

from collections.abc import Mapping, Sequence

from graphkit.infer.analysis import Analysis
from graphkit.infer.call import ABSENT, Call
from graphkit.infer.engine import Engine, NodeContext
from graphkit.infer.symbols import Symbols
from graphkit.ir import UNKNOWN, Conflict, Document, Fact, Graph, Node, ValueInfo, Wiring
from graphkit.ir.collector import collector_paused


@collector_paused()
def analyze(document: Document, previous: Analysis | None = None) -> Analysis:
    """Infers every value. `previous`, of a document that shares nodes with this one, saves work and changes nothing."""
    if not document.is_onnx:
        from graphkit.infer.via_lowering import analyze_foreign

        return analyze_foreign(document)
    return Engine(Wiring(document), previous).analysis()


_NO_GRAPH = Wiring(Document(Graph()))


def lone_call(node: Node, operands: Sequence[Fact], opsets: Mapping[str, int], symbols: Symbols | None = None) -> Call:
    """The node apart from any graph."""
    return Call(node, operands, opsets, NodeContext(Engine(_NO_GRAPH, symbols=symbols)))


def infer_node(
    node: Node, facts: Mapping[str, Fact], opsets: Mapping[str, int], symbols: Symbols | None = None
) -> tuple[list[Fact], list[Conflict]]:
    """A fact for each output of one ONNX node, whose operands and subgraphs read from `facts` by name.

    Fresh names follow from the outputs' names. Calls that share `symbols` never clash, and it tells their origins.
    """
    if not any(node.subgraphs()):
        call = lone_call(node, [facts.get(name, UNKNOWN) if name else ABSENT for name in node.inputs], opsets, symbols)
        return list(call.context.engine.evaluate(call, node)), list(call.context.engine.conflicts.values())
    nested = [graph for _, inner in node.subgraphs() for graph in inner.walk()]
    read = [*node.inputs, *(port.name for graph in nested for port in graph.outputs)]
    read += [name for graph in nested for inner in graph.nodes for name in inner.inputs]
    names = [name for name in dict.fromkeys(read) if name in facts]
    wiring = Wiring(Document(Graph((node,), tuple(map(ValueInfo, names))), opsets=opsets))
    engine = Engine(wiring, symbols=symbols)
    engine.run(wiring.main, [facts[name] for name in names])
    return [engine.fact(value) for value in wiring.writes[node]], list(engine.conflicts.values())
