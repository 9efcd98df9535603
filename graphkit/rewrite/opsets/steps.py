"""Which rule carries which operator across which opset."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from graphkit.rewrite.rewriter import RewriteRule

RuleT = TypeVar("RuleT", bound=RewriteRule)


@dataclass(frozen=True, slots=True)
class OpsetStep:
    """`forwards_references`: the rule copes with an attribute whose value comes from a function's caller."""

    rule: RewriteRule
    forwards_references: bool


UPGRADES: dict[tuple[str, int], OpsetStep] = {}
DOWNGRADES: dict[tuple[str, int], OpsetStep] = {}


def upgrade(opset: int, *ops: str, forwards_references: bool = False) -> Callable[[RuleT], RuleT]:
    """Registers how a node of the opset before `opset` is written at `opset`."""
    return _registrar(UPGRADES, opset, ops, forwards_references)


def downgrade(opset: int, *ops: str) -> Callable[[RuleT], RuleT]:
    """Registers how a node of `opset` is written at the opset before."""
    return _registrar(DOWNGRADES, opset, ops, False)


def _registrar(
    table: dict[tuple[str, int], OpsetStep], opset: int, ops: tuple[str, ...], forwards_references: bool
) -> Callable[[RuleT], RuleT]:
    def register(rule: RuleT) -> RuleT:
        table.update({(op, opset): OpsetStep(rule, forwards_references) for op in ops})
        return rule

    return register
