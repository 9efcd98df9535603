"""QuantizeLinear with its type given both by output_dtype and by a zero point."""

from collections.abc import Iterator

from graphkit.infer import constant_of
from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, dtypes
from graphkit.repairs.operators.redundant_arguments import DROP_CONFLICTING, DROP_REDUNDANT, SAID_TWICE
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.offers import offer
from graphkit.rewrite.opsets.conversion import opset_at
from graphkit.rewrite.registry import node_check
from graphkit.rewrite.rewriter import operand, setting
from graphkit.runtime import optimizer_faults


@node_check("QuantizeLinear")
def output_dtype_and_zero_point(node: Node, analysis: Analysis) -> Iterator[Finding]:
    number = node.attr("output_dtype")
    if not isinstance(number, int) or not operand(node, 2) or opset_at(analysis, node) < 21:
        return
    stated, actual = dtypes.from_onnx(number), analysis.inputs(node)[2].dtype
    if stated is None or actual is None:
        return
    rule, remedy = setting(output_dtype=None), f"removed output_dtype from {node.label}"
    if stated != actual:
        message = f"{node.label} has the output_dtype {stated}, but its zero point {node.inputs[2]!r} is {actual}"
        yield offer(finding(SAID_TWICE, message, node).superseding(), analysis, node, DROP_CONFLICTING, rule, remedy)
    elif actual == "int8" and _zero_point(node, analysis) is not None and optimizer_faults.forgets_output_dtype():
        message = (
            f"{node.label} says int8 both by its zero point and by output_dtype; where the runtime's optimiser turns "
            "it into uint8, it changes only the zero point and then refuses the model"
        )
        found = finding(SAID_TWICE, message, node, severity="error" if _is_plain_pair(node, analysis) else "warning")
        yield offer(found, analysis, node, DROP_REDUNDANT, rule, remedy)


def _zero_point(node: Node, analysis: Analysis) -> int | None:
    """If it is one constant number."""
    if not operand(node, 2):
        return 0
    known = constant_of(analysis, analysis.wiring.reads[node][2])
    return int(known.item()) if known is not None and known.size == 1 and known.dtype.kind in "iu" else None


def _is_plain_pair(node: Node, analysis: Analysis) -> bool:
    """The optimiser rewrites a pair with one zero point, unless it first copies the second for several consumers."""
    consumer = first.only_consumer if (first := analysis.wiring.first_output(node)) else None
    if (
        consumer is None
        or consumer.op != "DequantizeLinear"
        or (result := analysis.wiring.first_output(consumer)) is None
    ):
        return False
    is_shared = len(result.consumers) + result.returned > 1
    return not is_shared and _zero_point(consumer, analysis) == _zero_point(node, analysis)
