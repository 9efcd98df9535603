"""A number to rank a cost by when its formula has sizes that only a run fixes."""

from bisect import bisect_left
from functools import lru_cache
from typing import Any

from graphkit.ir.dims import Dim, Expr, evaluated

_LARGEST_TRIED = 4096


def least_amount(cost: Dim) -> int:
    """The cost with every open size at 1, not at 0, where anything is free. 0 for one that is unknown.

    Where 1 leaves nothing to compute, as below a patch's or a kernel's width, it is at the least size that does.
    """
    return _least(cost) if isinstance(cost, Expr) else max(cost or 0, 0)


@lru_cache(4096)
def _least(cost: Expr) -> int:
    def at(size: int) -> int:
        amount = evaluated(cost, dict.fromkeys(cost.names, size))
        return amount if isinstance(amount, int) else 0

    def works(size: int) -> bool:
        """Two lengths below zero also make a positive area, but one that shrinks."""
        return 0 < at(size) <= at(size + 1)

    return max(at(1 if works(1) else bisect_left(range(_LARGEST_TRIED), True, 2, key=works)), 0)


class RankedCost(Expr):
    """A formula that sorts among numbers by `least`, so that a column of costs can be sorted."""

    __slots__ = ("least",)

    def __init__(self, formula: Expr, least: int) -> None:
        self.terms, self.constant, self.size = formula.terms, formula.constant, formula.size
        self.symbols, self._text, self.least = formula.symbols, str(formula), least

    def __reduce__(self) -> tuple[Any, ...]:
        return RankedCost, (Expr(self.terms, self.constant), self.least)

    def __lt__(self, other: Any) -> bool:
        return _rank(self) < _rank(other)

    def __le__(self, other: Any) -> bool:
        return _rank(self) <= _rank(other)

    def __gt__(self, other: Any) -> bool:
        return _rank(self) > _rank(other)

    def __ge__(self, other: Any) -> bool:
        return _rank(self) >= _rank(other)


def _rank(cost: Any) -> tuple[Any, bool]:
    """A formula lies just above the number that it starts from."""
    if isinstance(cost, Expr):
        return cost.least if isinstance(cost, RankedCost) else _least(cost), True
    return cost, False
