"""The places where a run may not pass a value on: subgraphs, the operands of a Where, and factors under a mask."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node
from graphkit.ir.traversal import ancestors
from graphkit.ops.traits import REARRANGING


class Gate(NamedTuple):
    """A way through a node: the attribute that holds a subgraph, or the position of an operand."""

    node: Node
    way: str | int

    def __str__(self) -> str:
        way = f"{('first', 'second', 'third')[self.way]} operand" if isinstance(self.way, int) else self.way
        return f"the {way} of {self.node.label}"

    @property
    def conditions(self) -> tuple[int, ...]:
        """The positions of the operands that decide whether a run takes it."""
        if self.node.op == "Mul":
            return (int(self.way == 0),)
        return {"Loop": (0, 1), "Scan": (len(self.node.inputs) - 1,)}.get(self.node.op, (0,))

    def opening(self, operands: Mapping[int, Any]) -> Any:
        """Whether these conditions open it; for an operand, whether they do for each element."""
        match self.node.op:
            case "If" | "Where" | "Mul":
                is_true = np.asarray(operands.get(self.conditions[0], ()), bool)
                return ~is_true if self.way in ("else_branch", 2) else is_true
            case "Loop":
                return np.all(operands.get(0, 1) > 0) and np.all(operands.get(1, True))
        return all(len(item) if isinstance(item, list) else np.size(item) for item in operands.values())


def operand_gate(analysis: Analysis, node: Node, place: int) -> Gate | None:
    """The gate, if a boolean picks the elements of this operand that count."""
    is_masked = node.op == "Mul" and place < 2 and _is_mask(analysis, node, 1 - place)
    if not (is_masked or (node.op == "Where" and place in (1, 2))):
        return None
    # Exporters spell "keep this size" as a Where whose other side is never taken.
    chosen = analysis.fact(analysis.wiring.first_output(node))
    return None if chosen.dtype == "int64" and chosen.rank in (None, 1) else Gate(node, place)


def _is_mask(analysis: Analysis, node: Node, place: int) -> bool:
    """Whether the operand is a boolean that was cast to a number."""
    wiring, casts = analysis.wiring, REARRANGING | {"Cast", "CastLike"}
    value = wiring.operand(node, place)
    sources = ancestors(wiring, [value], stop=lambda one: getattr(one.producer, "op", "") not in casts)
    return any(analysis.fact(source).dtype == "bool" for source in sources)
