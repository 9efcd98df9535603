"""Conditions as alternatives."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from graphkit.infer.requirements.algebra import primitive
from graphkit.infer.requirements.comparisons import Comparison
from graphkit.infer.requirements.size_sets import SizeSet
from graphkit.ir import Expr


class Term(NamedTuple):
    """Holds where each name is in its set, and all the comparisons hold."""

    members: Mapping[str, SizeSet] = {}
    comparisons: tuple[Comparison, ...] = ()

    @property
    def names(self) -> frozenset[str]:
        return frozenset(self.members).union(*(comparison.names for comparison in self.comparisons))

    @property
    def is_true(self) -> bool:
        return not self.members and not self.comparisons

    def parts(self) -> list["Term"]:
        return [
            *(Term({name: sizes}) for name, sizes in self.members.items()),
            *(Term({}, (c,)) for c in self.comparisons),
        ]

    def negated(self) -> "Clause":
        members = (Term({name: ~sizes}) for name, sizes in self.members.items())
        return [*members, *(Term({}, (comparison.negated(),)) for comparison in self.comparisons)]

    def joined(self, other: "Term") -> "Term":
        members = {**self.members, **other.members}
        members |= {name: sizes & members[name] for name, sizes in self.members.items() if name in other.members}
        return Term(members, tuple(dict.fromkeys(self.comparisons + other.comparisons)))

    def implies(self, other: "Term") -> bool:
        return all(
            name in self.members and self.members[name] <= sizes for name, sizes in other.members.items()
        ) and all(is_contradictory([*self.comparisons, comparison.negated()]) for comparison in other.comparisons)


Clause: TypeAlias = list[Term]  # Holds where one of them does.
TRUE: Clause = [Term()]


def clause_of(comparisons: Iterable[Comparison]) -> Clause:
    return [Term({}, (comparison,)) for comparison in comparisons]


def names_of(clause: Clause) -> frozenset[str]:
    return frozenset().union(*(term.names for term in clause))


def is_true(clause: Clause) -> bool:
    return any(term.is_true for term in clause)


def holds(clause: Clause, sizes: Mapping[str, int]) -> bool:
    return any(
        all(sizes[name] in allowed for name, allowed in term.members.items())
        and all(comparison.holds(sizes) for comparison in term.comparisons)
        for term in clause
    )


def is_contradictory(comparisons: Sequence[Comparison]) -> bool:
    """Whether those that compare one and the same sum with numbers leave no value for it."""
    lows: dict[Expr, float] = defaultdict(lambda: -math.inf)
    highs: dict[Expr, float] = defaultdict(lambda: math.inf)
    excluded: set[tuple[Expr, float | Fraction]] = set()
    for comparison in comparisons:
        if comparison.divides or isinstance(gap := comparison.left - comparison.right, int):
            if comparison.negated() in comparisons:
                return True
            continue
        factor, form = primitive(Expr(gap.terms))
        if comparison.relation == "!=":
            excluded.add((form, Fraction(-gap.constant, factor)))
            continue
        if factor > 0 or comparison.relation == "==":
            lows[form] = max(lows[form], -(gap.constant // factor))
        if factor < 0 or comparison.relation == "==":
            highs[form] = min(highs[form], -gap.constant // factor)
    return any(low > highs[form] or (low == highs[form] and (form, low) in excluded) for form, low in lows.items())
