"""What rules pass around, and how they object."""

import itertools
from dataclasses import dataclass, field
from typing import Any

from graphkit.errors import LoweringError
from graphkit.ir import Fact, Shape

next_serial = itertools.count().__next__

CODES = {
    "no-lowering": "An operator has no ONNX lowering.",
    "cannot-lower": "An operator has a lowering, but not for these operands or arguments.",
    "malformed-node": "An operator's operands or arguments are not of the number or kind that it takes.",
    "shape-conflict": "An operator's operands have shapes or dtypes that it cannot accept.",
    "input-type-needed": "The graph states no type for an input, and its consumers do not imply one.",
}


class CannotLower(LoweringError):
    """Raised by a rule for a form of its operator that it cannot express."""

    code = "cannot-lower"


class Malformed(CannotLower):
    """Raised by a rule for operands or arguments that the operator itself refuses."""

    code = "malformed-node"


class ShapeFault(CannotLower):
    """Raised by a rule for operands whose shapes or dtypes are provably wrong."""

    code = "shape-conflict"


class NotKnown(CannotLower):
    """A rule needs a dtype, rank or number that is unknown. Not reported if an earlier problem explains it."""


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
        """The contents, flat, if every one of them is a known number."""
        items = self.fact.items
        if items is None or self.fact.container or not all(isinstance(item, int | float) for item in items):
            return None
        return items


def is_untyped(fact: Fact) -> bool:
    """Whether too little is known to declare an input of an ONNX model."""
    return fact.dtype is None or (fact.shape is None and not fact.container)
