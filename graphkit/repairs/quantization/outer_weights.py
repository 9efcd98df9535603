"""Weights of an enclosing graph, dequantised in a subgraph for a matrix product.

The runtime's optimiser fuses the two nodes, looks for the weights only in the subgraph, and refuses the model.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from graphkit.infer.analysis import Analysis
from graphkit.infer.constants import is_overridable
from graphkit.ir import Node, Patch, Value, dtypes
from graphkit.ir.traversal import behind_identities
from graphkit.repairs.queries import only_consumer
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, node_check
from graphkit.runtime import optimizer_faults

OUTER_WEIGHTS = code(
    "outer-quantized-weights", "A subgraph dequantises outer weights for a product, which the runtime fails to fuse."
)
_SMALLEST_FUSED_BLOCK = 16


@node_check("DequantizeLinear")
def outer_weights(node: Node, analysis: Analysis) -> Iterator[Finding]:
    if stored := _outer_operands(node, analysis):
        message = (
            f"{node.label} dequantises {node.inputs[0]!r} for a matrix product, with constants from an enclosing "
            "graph; the runtime's optimiser looks for them only inside the subgraph and refuses the model"
        )
        found = finding(OUTER_WEIGHTS, message, node, values=[value.name for value in stored])
        yield found.fixed_by("hoist_dequantization", remedy=f"moved {node.label} to the enclosing graph")


def hoist_dequantization(analysis: Analysis) -> Iterator[Patch]:
    replacements: dict[Node, list[Node]] = {}
    hoisted: dict[Node, list[Node]] = defaultdict(list)
    for node in analysis.wiring.nodes():
        if node.op != "DequantizeLinear" or node.domain or not (stored := _outer_operands(node, analysis)):
            continue
        scope, inputs, result = analysis.wiring.scope_of[node], [], analysis.names.fresh(f"{node.outputs[0]}_outer")
        assert scope.owner is not None
        before = hoisted[scope.owner]
        for value in stored:
            inputs.append(analysis.names.fresh(value.name) if value.scope is scope else value.name)
            if value.scope is scope:
                before.append(Node.of("Constant", [], inputs[-1:], value=value.constant))
        before.append(replace(node, inputs=tuple(inputs), outputs=(result,)))
        replacements[node] = [Node.of("Identity", [result], node.outputs)]
    yield Patch.replace_all(replacements | {owner: [*before, owner] for owner, before in hoisted.items()})


define_pass(
    "hoist_dequantization",
    "Dequantises outer weights before the subgraph that multiplies by them, so that they stay stored once.",
    run=hoist_dequantization,
)


def _outer_operands(node: Node, analysis: Analysis) -> list[Value]:
    """The constants that the node reads, if the runtime fails over them; else none."""
    scope = analysis.wiring.scope_of[node]
    if scope.parent is None or len(node.inputs) < 2 or not all(node.inputs[:2]):
        return []
    # The runtime removes Identity nodes first.
    stored = [behind_identities(analysis.wiring, value) for value in analysis.wiring.reads[node] if value]
    if any(is_overridable(value, analysis.document.ir_version) or value.constant is None for value in stored):
        return []
    if all(value.scope is scope for value in stored) or not _is_fused(node, analysis):
        return []
    return stored if optimizer_faults.loses_outer_weights() else []


def _is_fused(node: Node, analysis: Analysis) -> bool:
    """Whether the node and its consumer become a MatMulNBits, by the conditions of the runtime's selector."""
    wiring, axis = analysis.wiring, node.attr("axis", 1)
    last, consumer = node, only_consumer(analysis, node)
    if consumer is not None and consumer.op == "Transpose" and consumer.attr("perm", (1, 0)) == (1, 0):
        # It is folded into the weights.
        last, consumer, axis = consumer, only_consumer(analysis, consumer), 1 if axis in (0, -2) else 0
    if consumer is None or wiring.scope_of[consumer] is not wiring.scope_of[node]:
        return False
    return _has_fused_layout(node, analysis, axis) and _is_plain_product(consumer, wiring.first_output(last), analysis)


def _has_fused_layout(node: Node, analysis: Analysis, axis: int) -> bool:
    (weights, scale, *_), block = analysis.inputs(node), node.attr("block_size", 0)
    is_narrow = weights.dtype and dtypes.is_integer(weights.dtype) and dtypes.bits(weights.dtype) <= 8
    if weights.rank != 2 or not is_narrow or scale.dtype not in ("float16", "float32"):
        return False
    if block:
        return axis == 0 and isinstance(block, int) and block >= _SMALLEST_FUSED_BLOCK and block.bit_count() == 1
    return scale.rank == 0 or (scale.rank == 1 and scale.shape != (1,) and axis == 1)


def _is_plain_product(node: Node, weights: Value | None, analysis: Analysis) -> bool:
    """A product of floats by the weights; one between quantised values is fused in another way, which works."""
    reads, result = analysis.wiring.reads[node], analysis.wiring.first_output(node)
    if node.op not in ("MatMul", "Gemm") or len(reads) < 2 or reads[1] is not weights or not reads[0] or not result:
        return False
    if node.attr("transA") or node.attr("transB") or node.attr("alpha", 1) != 1:
        return False
    if any(reads[2:]) and (node.attr("beta", 1) != 1 or analysis.fact(reads[2]).rank != 1):
        return False
    feeder = reads[0].producer if reads[0].scope is result.scope else None
    is_requantized = any(consumer.op == "QuantizeLinear" for consumer in result.consumers)
    return not is_requantized and (feeder is None or feeder.op != "DequantizeLinear")
