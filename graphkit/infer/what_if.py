"""What inference says of a graph, or of one node, if its inputs were other than they are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from graphkit.infer.analysis import Analysis
from graphkit.infer.call import Call
from graphkit.infer.driver import analyze
from graphkit.infer.engine import Engine
from graphkit.infer.state import NodeContext
from graphkit.ir import Dim, Document, Fact, Node, Scope, Value
from graphkit.ir.built_in import opened
from graphkit.ir.collector import collector_paused


def input_facts(analysis: Analysis) -> list[Fact]:
    return [analysis.fact(value) for value in analysis.wiring.main.inputs]


def with_input_facts(analysis: Analysis, facts: Sequence[Fact]) -> Analysis:
    """Keeps the document and its values, so that a patch built from the result applies to the original."""
    document, main = analysis.document, analysis.wiring.main
    ports = tuple(
        port if value.tensor is not None and fact == analysis.fact(value) else replace(port, type=fact)
        for port, value, fact in zip(document.graph.inputs, main.inputs, facts, strict=True)
    )
    other = analyze(replace(document, graph=replace(document.graph, inputs=ports)), analysis)
    pairs = zip(analysis.wiring.values(), other.wiring.values(), strict=True)
    return Analysis(
        document, analysis.wiring, {old: other.fact(new) for old, new in pairs}, other.conflicts, other.origins
    )


def allowing_empty_axes(analysis: Analysis) -> Analysis:
    """What holds even where an input's open axis is empty. Only that may be built into a model."""
    facts = input_facts(analysis)
    return analysis if (loose := opened(facts)) == facts else with_input_facts(analysis, loose)


def declarable(fact: Fact, allowing_empty: Fact) -> Fact:
    """Without the numbers that hold only for filled axes: a runtime would fold them into what reads the shape."""
    if fact.shape is None or allowing_empty.shape is None or fact.rank != allowing_empty.rank:
        return fact
    pairs = zip(fact.shape, allowing_empty.shape, strict=True)
    return replace(
        fact, shape=tuple(None if isinstance(size, int) and size != loose else size for size, loose in pairs)
    )


class _SupposingEngine(Engine):
    def __init__(self, analysis: Analysis, inputs: Mapping[Value, Fact]) -> None:
        super().__init__(analysis.wiring, analysis)
        self._supposed = inputs

    def _input_facts(self, document: Document, main: Scope) -> list[Fact]:
        declared = super()._input_facts(document, main)
        return [self._supposed.get(value, fact) for value, fact in zip(main.inputs, declared, strict=True)]


@collector_paused()
def supposing(analysis: Analysis, inputs: Mapping[Value, Fact]) -> Analysis:
    """The analysis of an ONNX graph with other facts for some inputs. Its wiring and values are the same objects."""
    return _SupposingEngine(analysis, inputs).analysis()


class _RecordingCall(Call):
    pairs: list[tuple[Dim, Dim]]

    def same(self, left: Dim, right: Dim, what: str, *operands: int) -> Dim:
        self.pairs.append((left, right))
        return super().same(left, right, what, *operands)


def check_node(node: Node, operands: Sequence[Fact], opsets: Mapping[str, int]) -> tuple[bool, list[tuple[Dim, Dim]]]:
    """Whether the node's rule accepts these operands, and the pairs of sizes that it takes to be equal."""
    engine = Engine()
    call = _RecordingCall(node, operands, opsets, NodeContext(engine))
    call.pairs = []
    engine.evaluate(call, node)
    return call.conflict is None, call.pairs
