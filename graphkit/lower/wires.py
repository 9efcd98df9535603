"""What rules pass around."""

import itertools
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from graphkit.ir import Fact, Shape
from graphkit.lower.refusals import NotKnown, ShapeFault

next_serial = itertools.count().__next__


@dataclass(slots=True, eq=False)
class Wire:
    """A value of the ONNX graph being built. `scalar` marks a Python number that is held as a 0-d tensor."""

    name: str
    fact: Fact
    scalar: bool = False
    serial: int = field(default_factory=next_serial, init=False, repr=False)

    @property
    def dtype(self) -> str:
        if self.fact.dtype is None:
            raise NotKnown("the dtype of an operand is unknown")
        return self.fact.dtype

    @property
    def shape(self) -> Shape:
        if self.fact.shape is None:
            raise NotKnown("the rank of an operand is unknown")
        return self.fact.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def numbers(self) -> tuple[Any, ...] | None:
        return self.fact.numbers

    def known(self, axis: int) -> int | None:
        """One dim, if it is a plain number."""
        size = self.fact.size(axis)
        return size if isinstance(size, int) else None

    def require_rank(self, rank: int, role: str = "input") -> None:
        if self.fact.rank not in (None, rank):
            raise ShapeFault(f"its {role} needs rank {rank}, not {self.rank}")


Size: TypeAlias = int | Wire


def is_untyped(fact: Fact) -> bool:
    """Whether too little is known to declare an input of an ONNX model."""
    return fact.dtype is None or (fact.shape is None and not fact.container)


def is_number(operand: Any) -> bool:
    """A Python number, known now or only at run time."""
    return isinstance(operand, int | float) or (isinstance(operand, Wire) and operand.scalar)


def is_tensor(operand: Any) -> bool:
    return isinstance(operand, Wire) and not operand.scalar and not operand.fact.container


def is_sequence(operand: Any) -> bool:
    """A list of tensors whose length is known only at run time."""
    return isinstance(operand, Wire) and operand.fact.container[:1] == ("sequence",)
