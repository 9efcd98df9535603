"""Follows a batch through one node, and shows that no sample's numbers reach another's result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias

from graphkit.ir import Dim, Expr, Fact, Node
from graphkit.ir.dims import mul, product
from graphkit.ops.traits import RESHAPING, SHAPE_READERS
from graphkit.repairs.batch.operators import MIXED_AXES, SHAPED_BY_OPERAND, BatchOperand, Obstacle
from graphkit.repairs.batch.targets import at, names_in, quotient
from graphkit.repairs.queries import KNOWN_DOMAINS

# How many operands must hold the batch, as these operators do not repeat one that is made for a single sample.
_UNBROADCAST = {"GatherElements": 2, "ScatterElements": 3, "ScatterND": 2}


@dataclass(frozen=True, slots=True)
class BatchAxis:
    """Entry `i` of `axis` belongs to sample `i // run % batch`. Without a `run`, all entries are alike."""

    axis: int
    run: Dim = 1

    def stride(self, fact: Fact) -> Dim:
        """How far apart the samples are in the flat tensor."""
        return mul(self.run or 1, product((fact.shape or ())[self.axis + 1 :]))


class Unsampled(Enum):
    SHARED = auto()  # The same at any batch size.
    SIZED = auto()  # Computed from the batch's size, and from no sample.
    LOST = auto()  # Follows an obstacle.


Sampling: TypeAlias = BatchAxis | Unsampled


@dataclass(frozen=True, slots=True)
class BatchDim:
    """`size` is the one that the model was made for. `aliases` are other inputs' names for their first axis."""

    symbol: Expr
    size: int
    aliases: Mapping[str, Expr]

    @property
    def name(self) -> str:
        return str(self.symbol)

    def axes(self, fact: Fact) -> list[int]:
        return [axis for axis, size in enumerate(fact.shape or ()) if self.name in names_in((size,))]

    def extent(self, fact: Fact, axis: int) -> Dim:
        return at((fact.shape or ())[axis], self.aliases)

    def through(
        self, node: Node, opset: int, facts: Sequence[Fact], states: Sequence[Sampling], results: Sequence[Fact]
    ) -> list[Sampling]:
        """The states of these results, from those of the operands."""
        layouts = {position: state for position, state in enumerate(states) if isinstance(state, BatchAxis)}
        if node.op == "CastLike":
            layouts.pop(1, None)
        if not layouts or node.op in SHAPE_READERS:
            return [self._without_samples(node, states, result) for result in results]
        self._require_followable(node, facts, states)
        if node.op == "MaxPool" and len(results) > 1:
            raise Obstacle("counts its indices through the whole batch", proven=False)
        for position, layout in layouts.items():
            if layout.axis in MIXED_AXES[node.op](BatchOperand(node, facts, position, opset)):
                raise Obstacle(f"works along axis {layout.axis} of {node.inputs[position]!r}, which holds the batch")
        if len(layouts) < _UNBROADCAST.get(node.op, 0):
            raise Obstacle("has operands that are made for one sample")
        if node.op in RESHAPING and 0 in layouts:
            return [self._reshaped(layouts[0], facts[0], result) for result in results]
        return self._paired(layouts, facts, results)

    def _require_followable(self, node: Node, facts: Sequence[Fact], states: Sequence[Sampling]) -> None:
        if node.domain not in KNOWN_DOMAINS or node.op not in MIXED_AXES or any(one.ref for one in node.attributes):
            raise Obstacle("is an operator through which samples cannot be followed", proven=False)
        if Unsampled.SIZED in (states[:1] if node.op in SHAPED_BY_OPERAND else states):
            # A list of the samples' numbers may serve only to pick each one's own entry.
            lists = any(self.axes(fact) for fact, state in zip(facts, states, strict=True) if state is Unsampled.SIZED)
            raise Obstacle("computes with the size of the batch", proven=not lists)

    def _paired(self, layouts: dict[int, BatchAxis], facts: Sequence[Fact], results: Sequence[Fact]) -> list[Sampling]:
        runs = {layout.run for layout in layouts.values()} - {None}
        extents = {self.extent(facts[position], layout.axis) for position, layout in layouts.items()}
        if len(runs) > 1 or len(extents) > 1:
            raise Obstacle("pairs the entries of different samples")
        return [BatchAxis(self._only_axis(result, *extents), next(iter(runs), None)) for result in results]

    def _without_samples(self, node: Node, states: Sequence[Sampling], result: Fact) -> Sampling:
        is_followed = all(isinstance(item, int | float | Expr) for item in result.items or (None,))
        if is_followed and self.name not in names_in(result.items):
            return Unsampled.SHARED
        fills = node.op == "ConstantOfShape" or (node.op in ("Expand", "Tile") and states[0] is Unsampled.SHARED)
        axes = self.axes(result)
        if fills and len(axes) == 1:
            # A Tile repeats the whole axis, so the batch is its outermost factor.
            copied = quotient(self.extent(result, axes[0]), self.symbol)
            return BatchAxis(axes[0], copied if node.op == "Tile" and copied != 1 else None)
        if fills and not axes and result.shape is not None and None not in result.shape:
            return Unsampled.SHARED
        return Unsampled.SIZED

    def _only_axis(self, result: Fact, extent: Dim = None) -> int:
        axes = self.axes(result)
        if len(axes) > 1:
            raise Obstacle("pairs each sample with every other")
        if result.shape is None or (not axes and None in result.shape):
            raise Obstacle("gives a result whose shape is unknown", proven=False)
        if not axes or extent not in (None, self.extent(result, axes[0])):
            follows_data = any(low == 0 for size in result.shape if isinstance(size, Expr) for _, low in size.symbols)
            raise Obstacle("does not keep an entry for each sample", proven=not follows_data)
        return axes[0]

    def _reshaped(self, layout: BatchAxis, data: Fact, result: Fact) -> BatchAxis:
        axis = self._only_axis(result)
        run = quotient(layout.stride(data), product((result.shape or ())[axis + 1 :]))
        if quotient(self.extent(result, axis), mul(run, self.symbol)) is None:
            raise Obstacle(f"spreads the batch over several axes of {result}")
        return BatchAxis(axis, run)
