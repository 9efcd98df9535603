"""Registers ATen rules, with what each one's result shares with its operands."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from graphkit.lower import lowering
from graphkit.lower.registry import RuleT


class Sharing(Enum):
    NEW = auto()
    VIEW = auto()  # Of the first operand, whose elements the rule only picks and arranges.
    VIEW_OR_COPY = auto()  # PyTorch decides by strides, which graphkit does not track.
    AS_RETURNED = auto()  # The rule hands on operands, or looks after sharing itself.


RESULTS: dict[Callable[..., Any], Sharing] = {}
ATTRIBUTES: dict[Callable[..., Any], tuple[str, ...]] = {}
TAKE_COMPLEX: set[Callable[..., Any]] = set()


def aten(
    *ops: str, result: Sharing = Sharing.NEW, attributes: tuple[str, ...] = (), takes_complex: bool = False
) -> Callable[[RuleT], RuleT]:
    """`lowering` for "relu" or "prim::If". The in-place form, `relu_`, follows from the rule.

    `attributes` are patterns for those that the rule has no parameter for, and yet reads or knows to have no effect.
    """

    def register(function: RuleT) -> RuleT:
        RESULTS[function], ATTRIBUTES[function] = result, attributes
        if takes_complex:
            TAKE_COMPLEX.add(function)
        for op in ops:
            domain, _, name = op.rpartition("::")
            lowering(domain or "aten", name)(function)
        return function

    return register
