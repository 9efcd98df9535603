"""Where in a tensor the samples lie, and the arithmetic of sizes that goes with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeAlias

from graphkit.infer.call import with_dim
from graphkit.ir import Dim, Expr, Fact, Shape
from graphkit.ir.dims import floordiv, mul, product, substitute


class Obstacle(Exception):
    """The text finishes a sentence about the node. Unless `proven`, the node may be sound, and a run can tell."""

    def __init__(self, reason: str, proven: bool = True) -> None:
        super().__init__(reason)
        self.proven = proven


class Mixing(Obstacle):
    """The node combines the entries of an axis, however many there are."""


@dataclass(frozen=True, slots=True)
class BatchAxis:
    """Entry `i` of `axis` belongs to sample `i // run % batch`. Without a `run`, all entries are alike.

    An `added` axis is one that the export squeezed away. A `chosen` place was one of several, so it says nothing of
    what the author meant. `numbered` entries are computed from their sample's position in the batch.
    """

    axis: int
    run: Dim = 1
    added: bool = False
    chosen: bool = field(default=False, compare=False)
    numbered: bool = field(default=False, compare=False)


class Unsampled(Enum):
    SHARED = auto()  # The same at any batch size.
    SIZED = auto()  # Computed from the batch's size, and from no sample.
    LOST = auto()  # Holds samples, and no axis is known to.


Sampling: TypeAlias = BatchAxis | Unsampled


@dataclass(frozen=True, slots=True)
class BatchDim:
    """`size` is the one that the model was made for. An *exported* shape is a value's shape at that size."""

    symbol: Expr
    size: int

    @property
    def name(self) -> str:
        return str(self.symbol)

    def axes(self, fact: Fact) -> list[int]:
        return [axis for axis, size in enumerate(fact.shape or ()) if self.name in names_in((size,))]

    def scaled(self, exported: Dim) -> Dim:
        """A count of whole batches, at any batch size."""
        return exported and mul(quotient(exported, self.size), self.symbol)

    def freed(self, exported: Shape, axis: int) -> Shape:
        """The shape at any batch size, if this axis holds the batch."""
        return with_dim(exported, axis, self.scaled(exported[axis]))

    def outermost(self, exported: Shape, axis: int) -> BatchAxis:
        """The samples one after another along the axis."""
        return BatchAxis(axis, quotient(exported[axis], self.size), chosen=True)

    def stride(self, exported: Shape, layout: BatchAxis) -> Dim:
        """How far apart the samples are in the flat tensor."""
        run = layout.run or quotient(exported[layout.axis], self.size)
        return mul(run, product(exported[layout.axis + 1 :]))

    def places(self, old: Shape, layout: BatchAxis, new: Shape) -> dict[int, Dim]:
        """The axes of a reshaped tensor that can hold its samples, each with its run.

        Symbolic sizes may cancel on only one side of the batch, so this counts from both.
        """
        stride, whole = self.stride(old, layout), mul(layout.run, self.size) or old[layout.axis]
        before = mul(product(old[: layout.axis]), quotient(old[layout.axis], whole))
        places = {}
        for axis, size in enumerate(new):
            run = quotient(stride, product(new[axis + 1 :]))
            run = run or quotient(size, mul(quotient(before, product(new[:axis])), self.size))
            if quotient(size, mul(run, self.size)) is not None:
                places[axis] = run
        return places


def at(size: Dim, sizes: Mapping[str, int | Expr]) -> Dim:
    try:
        return None if size is None else substitute(size, sizes)
    except ZeroDivisionError:
        return None


def names_in(sizes: Shape | None) -> set[str]:
    return {name for size in sizes or () if isinstance(size, Expr) for name in size.names}


def quotient(whole: Dim, part: Dim) -> Dim:
    """None unless the division provably leaves nothing."""
    if whole == part and whole:
        return 1
    result = floordiv(whole, part)
    return result if result is not None and mul(result, part) == whole else None


def is_known(shape: Shape | None) -> bool:
    return shape is not None and None not in shape and 0 not in shape
