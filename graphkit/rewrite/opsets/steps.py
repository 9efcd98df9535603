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


class OpsetSteps(dict[tuple[str, int], OpsetStep]):
    """By operator, and by the opset that brought its newer version."""

    def register(self, opset: int, *ops: str, forwards_references: bool = False) -> Callable[[RuleT], RuleT]:
        def decorate(rule: RuleT) -> RuleT:
            self.update({(op, opset): OpsetStep(rule, forwards_references) for op in ops})
            return rule

        return decorate


UPGRADES, DOWNGRADES = OpsetSteps(), OpsetSteps()
upgrade = UPGRADES.register  # How a node of the opset before is written at `opset`.
downgrade = DOWNGRADES.register  # How a node of `opset` is written at the opset before.
