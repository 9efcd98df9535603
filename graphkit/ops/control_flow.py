"""Which operand of an If, a Loop, a Scan or a SequenceMap feeds which port of its subgraph, and which output."""

from typing import Literal, NamedTuple

from graphkit.ir import Graph, Node

CONTROL_FLOW = frozenset({"If", "Loop", "Scan", "SequenceMap"})


class BodyPort(NamedTuple):
    """Positions among the node's inputs, the subgraph's inputs, its outputs and the node's outputs; None where absent.

    The subgraph sees one slice of a "scanned" operand at a time, and gives one slice of a "stacked" output.
    """

    role: Literal["counter", "condition", "carried", "scanned", "stacked", "branch"]
    operand: int | None
    body_input: int | None
    body_output: int | None
    output: int | None


def ports(node: Node, body: Graph, opset: int | None) -> list[BodyPort]:
    """As the operator defines them, so in a malformed graph a position may not exist. Empty for other operators."""
    if node.domain or node.op not in CONTROL_FLOW:
        return []
    if node.op == "If":
        return [BodyPort("branch", None, None, at, at) for at in range(len(body.outputs))]
    if node.op == "Loop":
        carried = max(len(node.inputs) - 2, 0)
        return [
            BodyPort("counter", 0, 0, None, None),
            BodyPort("condition", 1, 1, 0, None),
            *(BodyPort("carried", at + 2, at + 2, at + 1, at) for at in range(carried)),
            *(BodyPort("stacked", None, None, at + 1, at) for at in range(carried, len(body.outputs) - 1)),
        ]
    skipped = int(node.op == "Scan" and opset == 8)  # The first Scan takes the sequences' lengths first.
    operands = len(node.inputs) - skipped
    scanned = node.attr("num_scan_inputs") if node.op == "Scan" else operands
    if not isinstance(scanned, int) or not 0 <= scanned <= operands:
        return []
    carried = operands - scanned
    return [
        *(BodyPort("carried", at + skipped, at, at, at) for at in range(carried)),
        *(BodyPort("scanned", at + skipped, at, None, None) for at in range(carried, operands)),
        *(BodyPort("stacked", None, None, at, at) for at in range(carried, len(body.outputs))),
    ]
