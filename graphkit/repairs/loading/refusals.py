"""Nodes that ONNX's own inference rejects. The runtime runs it on each node at load, even in a branch never taken."""

from collections.abc import Container, Iterator
from typing import Any

from graphkit.infer.analysis import Analysis, Memo
from graphkit.infer.call import operands_of
from graphkit.infer.fallback import InferenceFailure
from graphkit.ir import Node
from graphkit.messages import listed
from graphkit.repairs.loading.view import load_view
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, final_check

INVALID_NODE = code("invalid-node", "ONNX's own inference rejects a node, so the runtime does not load the model.")

# They make up most of a large graph, and where they run, their rules here find all that ONNX would.
_COVERED = frozenset(
    {"Add", "Sub", "Mul", "Div", "Pow", "Neg", "Abs", "Exp", "Erf", "Sqrt", "Relu", "Sigmoid", "Tanh", "Where"}
    | {"Identity", "Cast", "Shape", "Softmax", "Transpose"}
)
# The runtime's own copy of ONNX lets more of these through than the installed one, such as a TopK of 0.
_LAXER_IN_THE_RUNTIME = frozenset({"TopK", "STFT", "GroupNormalization"})
_ACCEPTED = Memo[Node, Any]()


@final_check
def refused_nodes(analysis: Analysis, explained: Container[int]) -> Iterator[Finding]:
    """The last of the checks: it passes over the nodes whose uid is in `explained`, which have a clearer error."""
    view, wiring = load_view(analysis), analysis.wiring
    sound = _ACCEPTED.of(analysis)
    for scope in wiring.scopes:
        skipped = {"Constant", *_LAXER_IN_THE_RUNTIME, *(_COVERED if scope.parent is None else ())}
        for node in scope.graph.nodes:
            if node.op in skipped or node in sound or node.uid in explained:
                continue
            reads = wiring.reads[node]
            if not isinstance(view.infer(node, operands_of(analysis, node)), InferenceFailure):
                sound[node] = True
            # The runtime objects only to the shapes that it knows.
            elif isinstance(objection := view.infer(node, list(map(view.fact, reads))), InferenceFailure):
                operands = listed((f"{value.name!r} is {analysis.fact(value)}" for value in reads if value), limit=4)
                message = f"ONNX rejects {node.label}: {objection.reason}" + (f". {operands}" if operands else "")
                yield finding(INVALID_NODE, message, node)
