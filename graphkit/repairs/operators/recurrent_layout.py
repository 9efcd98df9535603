"""Recurrent nodes with the batch axis first, which ONNX allows and the runtime's kernels refuse."""

from collections.abc import Iterator
from dataclasses import replace

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node
from graphkit.ops.traits import RECURRENT
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.offers import offer
from graphkit.rewrite.opsets.conversion import opset_at
from graphkit.rewrite.registry import code, define_pass, node_check
from graphkit.rewrite.rewriter import Rewriter, operand

BATCH_FIRST = code("rnn-layout", "A recurrent node has layout=1, for which onnxruntime has no CPU kernel.")
TIME_FIRST = define_pass("transpose_rnn_layout", "Runs a batch-first RNN, GRU or LSTM time-first, between Transposes.")

_BATCHED_INPUTS = (0, 5, 6)  # The sequence, the first hidden state and the first cell state.
_SWAP = (1, 0, 2)


@node_check(*RECURRENT)
def batch_first(node: Node, analysis: Analysis) -> Iterator[Finding]:
    if node.attr("layout") == 1 and opset_at(analysis, node) >= 14:
        message = f"{node.label} has layout=1 (batch first), and onnxruntime runs only layout=0 (time first)"
        remedy = f"transposed the inputs and outputs of {node.label}"
        yield offer(finding(BATCH_FIRST, message, node), analysis, node, TIME_FIRST, _time_first, remedy)


def _time_first(node: Node, rewriter: Rewriter) -> None:
    for position in _BATCHED_INPUTS:
        if name := operand(node, position):
            node = node.with_input(position, rewriter.op("Transpose", name, perm=_SWAP))
    inner = tuple(name and rewriter.fresh("time_first") for name in node.outputs)
    rewriter.add(replace(node, outputs=inner).with_attrs(layout=None))
    for position, (source, result) in enumerate(zip(inner, node.outputs, strict=True)):
        if result:
            rewriter.add(Node.of("Transpose", [source], [result], perm=_SWAP if position else (2, 0, 1, 3)))
