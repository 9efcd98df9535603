"""What inference says of a graph, or of one node, if its inputs were other than they are."""

from collections.abc import Mapping, Sequence

from graphkit.infer.analysis import Analysis
from graphkit.infer.call import Call
from graphkit.infer.driver import lone_call
from graphkit.infer.engine import Engine
from graphkit.ir import Dim, Document, Fact, Node, Scope, Value
from graphkit.ir.collector import collector_paused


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
    call = _RecordingCall(node, operands, opsets, lone_call(node, operands, opsets).context)
    call.pairs = []
    call.context.engine.evaluate(call, node)
    return call.conflict is None, call.pairs
