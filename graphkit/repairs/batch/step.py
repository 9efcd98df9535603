"""One node on the batch's way: its operands' samples are moved to where the operator keeps them apart."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from graphkit.infer.analysis import Analysis
from graphkit.infer.call import with_dim
from graphkit.ir import Dim, Fact, Namespace, Node, Shape, Value
from graphkit.ir.dims import mul, product
from graphkit.ir.traversal import ancestors
from graphkit.ops.traits import is_shape_result
from graphkit.repairs.batch.layouts import (
    BatchAxis,
    BatchDim,
    Mixing,
    Obstacle,
    Sampling,
    Unsampled,
    is_known,
    quotient,
)
from graphkit.repairs.batch.shaping import ShapeWriter

# A label for each axis of an operand, the same for axes that run together, and None for one that the operator works
# along. Labels beyond the operand's rank, in front, are axes that broadcasting lets it gain.
Labels: TypeAlias = Sequence[Hashable | None]
_CUTTING = ("Slice", "Split", "Gather", "Concat", "Pad")


@dataclass(frozen=True, slots=True)
class Operand:
    """`exported` is its fact at the batch size that the model was made for."""

    name: str
    exported: Fact
    state: Sampling

    @property
    def layout(self) -> BatchAxis | None:
        return self.state if isinstance(self.state, BatchAxis) else None

    @property
    def shape(self) -> Shape:
        """The exported shape, with an added axis."""
        shape, layout = self.exported.shape or (), self.layout
        return (*shape[: layout.axis], 1, *shape[layout.axis :]) if layout and layout.added else shape


class Step(ShapeWriter):
    """A rule leaves in `layout` how the results hold the samples, but for the axis, which their shapes tell.

    A `doubt` finishes a sentence on what only a run can settle.
    """

    def __init__(
        self,
        analysis: Analysis,
        node: Node,
        names: Namespace,
        freed: Callable[[Value], Fact],
        batch: BatchDim,
        operands: list[Operand],
        exported: list[Fact],
        as_written: bool,
    ) -> None:
        super().__init__(analysis, node, names, freed)
        self.batch, self.operands, self.exported, self.as_written = batch, operands, exported, as_written
        self.layout: BatchAxis | None = None
        self.doubt = ""
        self.reorders = False

    @property
    def held(self) -> dict[int, BatchAxis]:
        """The operands that hold samples, by position."""
        return {position: one.layout for position, one in enumerate(self.operands) if one.layout}

    @property
    def result_shape(self) -> Shape:
        shape = self.exported[0].shape
        if shape is None or not is_known(shape):
            raise Obstacle("gives a result whose shape is unknown", proven=False)
        return shape

    def align(self, labels: Sequence[Labels], *, broadcasts: bool = False, wanted: Shape = ()) -> None:
        """Brings the batch to one labelled axis in all operands. `wanted` is a shape that they are broadcast to."""
        labels = [*labels, *[()] * (len(self.operands) - len(labels))]
        shapes = [
            (1,) * (len(own) - len(one.shape)) + one.shape for one, own in zip(self.operands, labels, strict=True)
        ]
        extents = self._extents([*labels, range(-len(wanted), 0)], [*shapes, wanted], broadcasts)
        label, self.layout = self._lead(labels, extents)
        for position, (own, shape) in enumerate(zip(labels, shapes, strict=True)):
            if label in own and self.operands[position].name:
                axis = own.index(label)
                if position in self.held or not broadcasts or shape[axis] != 1:
                    self.move(position, replace(self.layout, axis=axis), with_dim(shape, axis, extents[label]))
        self.layout = replace(self.layout, numbered=any(layout.numbered for layout in self.held.values()))

    def _extents(self, labels: Sequence[Labels], shapes: Sequence[Shape], broadcasts: bool) -> dict[Hashable, Dim]:
        """The labels that could hold the batch in every operand, each with its size."""
        sizes: dict[Hashable, list[Dim]] = {}
        for own, shape in zip(labels, shapes, strict=True):
            for label, size in zip(own, shape, strict=False):
                sizes.setdefault(label, []).append(size)
        return {
            label: next((size for size in found if size != 1), 1)
            for label, found in sizes.items()
            if label is not None and all(label in labels[position] for position in self.held)
            if broadcasts or len({size for size in found if isinstance(size, int)}) < 2
        }

    def _lead(self, labels: Sequence[Labels], extents: dict[Hashable, Dim]) -> tuple[Hashable, BatchAxis]:
        """The place that an operand already has, if one will do; an axis of the batch's own is best."""
        options = []
        for position, layout in self.held.items():
            operand = self.operands[position]
            if not any(label is not None for label in labels[position]) and position:
                raise Obstacle(f"takes {operand.name!r} as a parameter, and that differs from sample to sample")
            label, size = labels[position][layout.axis - len(operand.shape)], operand.shape[layout.axis]
            is_own = size == self.batch.size
            if label is None and ((is_own and not layout.chosen) or self.batch.size > 1 or not extents):
                error = Obstacle if self.node.op in _CUTTING else Mixing
                raise error(f"works along axis {layout.axis} of {operand.name!r}, which holds the batch")
            if label in extents and (size != 1 or extents[label] == 1):
                options.append(((layout.run is None, layout.chosen, not is_own), label, layout))
        if options:
            _, label, layout = min(options, key=lambda option: option[0])
            return label, replace(layout, chosen=layout.chosen and len(extents) > 1)
        if not extents or self.batch.size > 1:
            raise Mixing("pairs each sample with every other")
        label = min(extents, key=lambda one: extents[one] != 1)
        return label, BatchAxis(0, extents[label], chosen=len(extents) > 1)

    def move(self, position: int, layout: BatchAxis, shape: Shape | None = None) -> None:
        """Gives an operand this layout, and this exported shape, which may have more axes or a longer batch axis."""
        old = self.operands[position]
        new = self.arranged(old, layout, old.shape if shape is None else shape)
        if new.name != old.name:
            fault = "has its samples in another place" if old.layout else f"is {self[old.name]} in any batch"
            self.faults.append(f"reads {old.name!r}, which {fault}")
        self.operands[position] = new
        self.set_operand(position, new.name)

    def arranged(self, operand: Operand, layout: BatchAxis, shape: Shape) -> Operand:
        old, own = operand.layout, operand.shape
        if operand.state is Unsampled.SIZED:
            raise Obstacle("computes with the size of the batch")
        is_in_place = old and (old.axis - len(own), own[old.axis]) == (layout.axis - len(shape), shape[layout.axis])
        if old and is_in_place and (None in (old.run, layout.run) or old.run == layout.run):
            return replace(operand, exported=replace(operand.exported, shape=own), state=replace(old, added=False))
        if not is_known(operand.exported.shape) or not is_known(shape):
            raise Obstacle(f"reads {operand.name!r}, whose shape is unknown", proven=False)
        if old is None:
            name, numbered = self._widened(operand, layout, shape)
        elif product(own) != product(shape):
            name, numbered = self._repeated(operand, layout, shape), old.numbered
        else:
            name, numbered = self._transposed(operand.name, own, old, shape, layout), old.numbered
        return Operand(name, Fact(operand.exported.dtype, shape), replace(layout, added=False, numbered=numbered))

    def _around(self, shape: Shape, layout: BatchAxis) -> tuple[Dim, Dim]:
        """The elements before and after the batch, where the tensor is seen as [before, batch, after]."""
        after = self.batch.stride(shape, layout)
        if (before := quotient(product(shape), mul(after, self.batch.size))) is None:
            raise Obstacle("has an operand that does not divide into samples")
        return before, after

    def _transposed(self, name: str, own: Shape, old: BatchAxis, shape: Shape, new: BatchAxis) -> str:
        (before, after), (new_before, new_after), batch = self._around(own, old), self._around(shape, new), self.batch
        if after != new_after:
            if batch.size > 1:
                raise Mixing("pairs the entries of different samples")
            self.reorders = True
            if before != 1:
                name = self.op("Transpose", self.reshaped(name, (before, batch.symbol, after)), perm=[1, 0, 2])
            if new_before != 1:
                name = self.op("Transpose", self.reshaped(name, (batch.symbol, new_before, new_after)), perm=[1, 0, 2])
        return self.reshaped(name, batch.freed(shape, new.axis))

    def _repeated(self, operand: Operand, layout: BatchAxis, shape: Shape) -> str:
        """Broadcasting cannot stretch an axis that holds the batch, so this does."""
        axis, batch = layout.axis, self.batch
        if product(operand.shape) != product(once := with_dim(shape, axis, batch.size)):
            raise Mixing("pairs each sample with every other")
        name = self.arranged(operand, BatchAxis(axis), once).name
        run = layout.run or quotient(shape[axis], batch.size)
        split = self.reshaped(name, (product(shape[:axis]), 1, batch.symbol, 1, product(shape[axis + 1 :])))
        counts = (1, quotient(shape[axis], mul(run, batch.size)), 1, run, 1)
        return self.reshaped(self.stretched(split, counts), batch.freed(shape, axis))

    def _widened(self, operand: Operand, layout: BatchAxis, shape: Shape) -> tuple[str, bool]:
        """What is made for one batch size, for any; and whether it counts the samples."""
        name, axis, batch = operand.name, layout.axis, self.batch
        before, after = self._around(shape, layout)
        steps = self._steps_between_samples(name, (before, batch.size, after)) if batch.size > 1 else None
        if shape[axis] == batch.size and steps is None:
            one = self.cut(name, axis - len(shape) + len(operand.shape), 1) if batch.size > 1 else name
            return self.stretched(one, with_dim((1,) * len(shape), axis, batch.symbol)), False
        split = self.reshaped(name, (before, batch.size, after))
        wide = self.stretched(self.cut(split, 1, 1) if batch.size > 1 else split, (1, batch.symbol, 1))
        if steps is not None:
            self.doubt = f"reads {name!r}, which counts the samples"
            numbers = self.cast(self.reshaped(self.count_to(batch.symbol), (batch.symbol, 1)), steps.dtype.name)
            wide = self.op("Add", wide, self.op("Mul", numbers, self.add_constant(steps, role="steps")))
        return self.reshaped(wide, batch.freed(shape, axis)), steps is not None

    def _steps_between_samples(self, name: str, split: Shape) -> np.ndarray | None:
        """None if each sample has the same numbers. Indices may instead go up in even steps."""
        stored = self.numbers(name)
        for source in ancestors(self.analysis.wiring, [self._value(name)], stop=is_shape_result):
            is_fed = source.origin == "input" and source.tensor is None and source.scope is self.analysis.wiring.main
            if is_fed and self.batch.size in (self._freed(source).shape or ()):
                raise Obstacle(f"depends on the input {source.name!r}, which stays {self._freed(source)}")
        if stored is None or not all(isinstance(size, int) for size in split):
            self.doubt = f"reads {name!r}, which may not be the same for each sample"
            return None
        samples = stored.reshape(split)  # type: ignore[arg-type]
        if _are_alike(samples, samples[:, :1]):
            return None
        if stored.dtype.kind != "i" or np.diff(samples, 2, axis=1).any():
            raise Obstacle(f"reads {name!r}, which holds other numbers for each of {self.batch.size} samples")
        return np.diff(samples[:, :2], axis=1)

    def freeze(self, position: int) -> None:
        """Gives a list of sizes the numbers that it has in the export."""
        operand = self.operands[position]
        if operand.exported.items is None or operand.exported.dtype != "int64":
            raise Obstacle("computes with the size of the batch", proven=False)
        self.operands[position] = replace(operand, state=Unsampled.SHARED)
        self.set_operand(position, self.vector(operand.exported.items))
        self.faults.append(f"reads the sizes {operand.name!r}, which fit only one batch size")


def _are_alike(samples: np.ndarray, first: np.ndarray) -> bool:
    """Constants that were folded for each sample may differ in their last digits."""
    return bool(
        np.allclose(samples, first, 1e-5, 1e-7, True) if samples.dtype.kind == "f" else (samples == first).all()
    )
