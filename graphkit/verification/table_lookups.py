"""The operators that read a part of a table, and which part."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphkit.ir import Node
from graphkit.verification.dataflow import Dataflow
from graphkit.verification.probing import Operands

# For operators that pick rows: each table's operand position, and that of its indices. Without indices, the operator
# counts along the sequence.
_TABLES: dict[str, dict[int, int]] = {
    "Gather": {0: 1},
    "GatherND": {0: 1},
    "GatherElements": {0: 1},
    "GatherBlockQuantized": {0: 1},
    "EmbedLayerNormalization": {2: 0, 3: 8, 4: 1},
    "RotaryEmbedding": {1: 3, 2: 3},
    "Slice": {0: 1},
}
_CONTRIB_ROTARY = {2: 1, 3: 1}
KEEPS_ORDER = frozenset({"Identity", "Cast", "Unsqueeze", "Squeeze"})


@dataclass(frozen=True, slots=True)
class Lookup:
    """A node that takes a part of its operand at `place`, or passes it on."""

    node: Node
    place: int = 0

    @property
    def index_place(self) -> int | None:
        """None if the operator is given no indices."""
        place = None if self.node.op == "Slice" else tables_of(self.node).get(self.place)
        return place if place is not None and any(self.node.inputs[place:][:1]) else None

    @property
    def watched(self) -> Sequence[int]:
        if self.node.op in KEEPS_ORDER or self.node.op == "Slice":
            return range(1, len(self.node.inputs))
        return (self.index_place or 0,)

    def axes(self, flow: Dataflow, rank: int) -> list[int]:
        """Those along which it picks."""
        node, facts = self.node, flow.analysis.inputs(self.node)
        axes: Any = [self._axis]
        if node.op == "Slice":
            given = flow.wiring.operand(node, 3)
            count = (facts[1].shape or (None,))[0] if facts[1:] else None
            axes = flow.numbers(given) if given else range(count) if isinstance(count, int) else None
        elif node.op in ("GatherND", "GatherElements"):
            axes = None
        fits = axes and all(isinstance(axis, int) and -rank <= axis < rank for axis in axes)
        return sorted({axis % rank for axis in axes}) if fits else list(range(rank))

    def apply(self, table: np.ndarray, operands: Operands) -> Any:
        node = self.node
        match node.op:
            case "Identity" | "Cast":
                return table
            case "Unsqueeze" | "Squeeze":
                axes = operands.get(1, node.attr("axes"))
                axes = None if axes is None else tuple(np.ravel(axes).tolist())
                return np.expand_dims(table, axes or ()) if node.op == "Unsqueeze" else np.squeeze(table, axes)
            case "Slice":
                starts, ends, axes, steps = (np.ravel(operands.get(p, ())).tolist() for p in (1, 2, 3, 4))
                index = [slice(None)] * table.ndim
                for place, axis in enumerate(axes or range(len(starts))):
                    index[axis] = slice(starts[place], ends[place], steps[place] if steps else 1)
                return table[tuple(index)]
            case "GatherElements":
                whole = list(np.indices(operands[1].shape, sparse=True))
                whole[node.attr("axis", 0)] = operands[1]
                return table[tuple(whole)]
            case "GatherND":
                return table[(*[slice(None)] * node.attr("batch_dims", 0), *np.moveaxis(operands[1], -1, 0))]
        if self.index_place is None:
            return table[: operands[0].shape[1]] if node.op == "EmbedLayerNormalization" else table
        return np.take(table, operands[self.index_place], self._axis)

    @property
    def _axis(self) -> Any:
        return self.node.attr("gather_axis" if self.node.op == "GatherBlockQuantized" else "axis", 0)


def tables_of(node: Node) -> dict[int, int]:
    return _CONTRIB_ROTARY if node.op == "RotaryEmbedding" and node.domain else _TABLES.get(node.op, {})


def lookups_of(flow: Dataflow, node: Node) -> list[Lookup]:
    """What the node reads of its tables must depend on the inputs."""
    operands = flow.wiring.reads[node]
    deciding = operands[1:] if node.op in ("Gather", "Slice") else operands
    if not tables_of(node) or flow.constants.issuperset(filter(None, deciding)):
        return []
    return [Lookup(node, place) for place in tables_of(node) if place < len(operands)]
