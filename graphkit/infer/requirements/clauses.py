"""Conditions as alternatives, and how they simplify given what is known of the sizes."""

import math
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from graphkit.infer.requirements.algebra import Domains, bounds, factors, primitive, replaced
from graphkit.infer.requirements.comparisons import Comparison, Points, solutions
from graphkit.infer.requirements.size_sets import END, NOTHING, POSITIVE, SizeSet
from graphkit.ir import Expr
from graphkit.ir.expr import Atom, Size, exact_quotient, extreme

_MAX_ALTERNATIVES = 12
_MAX_ENUMERATED = 16
_MAX_DEPTH = 5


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


def is_contradictory(comparisons: Sequence[Comparison]) -> bool:
    """Whether those that compare one and the same sum with numbers leave no value for it."""
    lows: dict[Expr, float] = defaultdict(lambda: -math.inf)
    highs: dict[Expr, float] = defaultdict(lambda: math.inf)
    excluded = set()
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


class Simplifier:
    """Rewrites clauses into ones that hold at the same sizes, among those that fit what is known.

    `solved` has a size for each name that an equation gives, and `facts` are other comparisons that hold.
    """

    def __init__(
        self, domains: Domains, solved: Mapping[str, Size], facts: Sequence[Comparison], depth: int = 0
    ) -> None:
        self._domains, self._solved, self._facts, self._depth = domains, solved, facts, depth

    def _domain(self, name: str) -> SizeSet:
        return self._domains.get(name, POSITIVE)

    def _within(self, domains: Domains, *facts: Comparison) -> "Simplifier":
        return Simplifier(ChainMap(domains, self._domains), self._solved, [*self._facts, *facts], self._depth + 1)  # type: ignore[arg-type]

    def clause(self, clause: Clause) -> Clause:
        """An alternative in several names matters only where those in one name fail, which narrows it down."""
        alone = []
        for term in clause:
            if len(term.names) < 2:
                alone += self._term(term)
                if is_true(alone):
                    return TRUE
        alone = self._merged(alone)
        others = [term for term in clause if len(term.names) > 1]
        if not others or is_true(alone):
            return alone
        sets = [term.members for term in alone if len(term.members) == 1 and not term.comparisons]
        rest = self._within({name: self._domain(name) - sizes for members in sets for name, sizes in members.items()})
        return self._merged([*(found for term in others for found in rest._term(term)), *alone])

    def _merged(self, clause: Clause) -> Clause:
        """With one set for each name that stands alone, and no alternative that another covers."""
        if len(clause) < 2:
            return clause
        united: dict[str | int, Term] = {}
        for place, term in enumerate(clause):
            if len(term.members) == 1 and not term.comparisons:
                ((name, sizes),) = term.members.items()
                sizes = sizes | united[name].members[name] if name in united else sizes
                if self._domain(name) <= sizes:
                    return TRUE
                united[name] = Term({name: sizes})
            else:
                united[place] = term
        kept: Clause = []
        for term in united.values():
            if not any(term.implies(other) for other in kept):
                kept = [*(other for other in kept if not other.implies(term)), term]
        return kept

    def _member(self, name: str, sizes: SizeSet) -> Clause:
        domain = self._domain(name)
        return TRUE if domain <= sizes else [Term({name: sizes})] if domain & sizes else []

    def _term(self, term: Term) -> Clause:
        parts = [self._member(name, sizes) for name, sizes in term.members.items()]
        inner = (
            self._within({name: self._domain(name) & sizes for name, sizes in term.members.items()}) if parts else self
        )
        parts += map(inner._comparison, term.comparisons) if all(parts) else ()
        return [term] if (found := self._all(parts)) is None else found

    def _all(self, clauses: Sequence[Clause]) -> Clause | None:
        """None if it takes too many alternatives to say."""
        if len(clauses) == 1:
            return clauses[0]
        found = TRUE
        for clause in sorted(clauses, key=len):
            joined = (first.joined(second) for first in found for second in clause)
            found = [term for term in joined if self._is_possible(term)]
            if len(found) > _MAX_ALTERNATIVES:
                return None
        return found

    def _is_possible(self, term: Term) -> bool:
        filled = all(sizes & self._domain(name) for name, sizes in term.members.items())
        return filled and not is_contradictory(term.comparisons)

    def _known(self, comparison: Comparison) -> Comparison:
        """With numbers for the names that have one value, and with the equations applied if that takes names away."""
        if len(names := comparison.names) < 2:
            return comparison
        try:
            if not names.isdisjoint(self._solved) and len((other := comparison.substituted(self._solved)).names) <= len(
                names
            ):
                comparison = other
            domains = ((name, self._domain(name)) for name in comparison.names)
            return comparison.substituted({name: sizes.first for name, sizes in domains if sizes.first == sizes.last})
        except ZeroDivisionError:
            return comparison

    def _comparison(self, comparison: Comparison) -> Clause:
        comparison = self._known(comparison)
        if not comparison.divides and len(comparison.names) > 1:
            gap = comparison.left - comparison.right
            if isinstance(gap, int) or len(gap.names) < len(comparison.names):
                return self._comparison(Comparison(gap, comparison.relation, 0))
        if not (names := comparison.names):
            return TRUE if Points({}).holds(comparison) else []
        if len(names) == 1 and (sizes := solutions(comparison)) is not None:
            return self._member(min(names), sizes)
        if (truth := self._truth(comparison)) is not None:
            return TRUE if truth else []
        ways = (self._by_factors, self._by_ratios, self._by_cases, self._by_values) if self._depth < _MAX_DEPTH else ()
        for way in ways:
            if (found := way(comparison)) is not None:
                return found
        return clause_of([comparison])

    def _truth(self, comparison: Comparison) -> bool | None:
        if facts := [fact for fact in self._facts if fact.names == comparison.names]:
            for truth, denial in ((True, comparison.negated()), (False, comparison)):
                if is_contradictory([*facts, denial]):
                    return truth
        left, relation, right = comparison
        if comparison.divides:
            is_whole = (
                (left // right * right == left if right else False)
                if isinstance(right, int)
                else exact_quotient(left, right) is not None
            )
            return (relation == "multiple of") if is_whole else None
        low, high = bounds(left - right, self._domains)
        if isinstance(right, int):
            low, high = max(low, (sides := bounds(left, self._domains))[0] - right), min(high, sides[1] - right)
        if relation == ">=":
            return True if low >= 0 else False if high < 0 else None
        return relation == "!=" if low > 0 or high < 0 else relation == "==" if low == high else None

    def _by_factors(self, comparison: Comparison) -> Clause | None:
        """A product is 0 where a factor is, and a factor that is positive changes no sign."""
        left, relation, right = comparison
        if comparison.divides:
            return self._cancelled(comparison)
        if relation == ">=" and right == 1 and bounds(left, self._domains)[0] >= 0 and len(factors(left)[1]) > 1:
            return self._by_factors(Comparison(left, "!=", 0))
        number, parts = factors(left - right)
        if len(parts) < 2:
            return None
        if relation == ">=":
            signed = [part for part in parts if bounds(part, self._domains)[0] < 1]
            rest: Size = math.prod(signed, start=number)  # type: ignore[type-var]
            return self._comparison(Comparison(rest, ">=", 0)) if len(signed) < len(parts) else None
        clauses = [self._comparison(_without(comparison, parts, part)) for part in parts]
        return self._merged([term for clause in clauses for term in clause]) if relation == "==" else self._all(clauses)

    def _cancelled(self, comparison: Comparison) -> Clause | None:
        (first, ours), (second, theirs) = factors(comparison.left), factors(comparison.right)
        common = [part for part in dict.fromkeys(ours) if part in theirs and bounds(part, self._domains)[0] >= 1]
        if (number := math.gcd(first, second)) < 2 and not common:
            return None
        shared: Size = math.prod(common, start=number)  # type: ignore[type-var]
        return self._comparison(Comparison(comparison.left // shared, comparison.relation, comparison.right // shared))

    def _by_ratios(self, comparison: Comparison) -> Clause | None:
        """`h*w == 49*(h//7)*(w//7)`: each side is a product of one factor for each name. If no name's factor can be
        smaller on the left, all must be equal.
        """
        (first, ours), (second, theirs) = factors(comparison.left), factors(comparison.right)
        if comparison.relation != "==" or not ours or not theirs or min(first, second) < 1:
            return None
        if any(len(part.names) > 1 for part in (*ours, *theirs)):
            return None
        sides = {
            name: [math.prod(p for p in parts if name in p.names) for parts in (ours, theirs)]
            for name in sorted(comparison.names)
        }  # type: ignore[type-var]
        for top, bottom, wanted in ((0, 1, Fraction(second, first)), (1, 0, Fraction(first, second))):
            least = {
                name: _least_ratio(pair[top], pair[bottom], name, self._domain(name)) for name, pair in sides.items()
            }
            if (total := math.prod(least.values())) > wanted:
                return []
            if total == wanted:
                equal = [
                    Comparison(sides[n][top] * r.denominator, "==", sides[n][bottom] * r.numerator)
                    for n, r in least.items()
                ]
                return self._all(list(map(self._comparison, equal)))
        return None

    def _by_cases(self, comparison: Comparison) -> Clause | None:
        """Opens a minimum or a maximum. One in a product is opened only if a single case is left."""
        if comparison.divides or not isinstance(gap := comparison.left - comparison.right, Expr):
            return None
        for atom, is_alone in _extremes(gap):
            if atom.kind == "stretch":
                if min(bounds(operand, self._domains)[0] for operand in atom.operands) < 1:
                    continue
                return self._comparison(_with_atom(comparison, atom, extreme("max", *atom.operands)))
            cases = [(operand, where) for operand in atom.operands if (where := self._where_taken(atom, operand)) != []]
            if any(is_true(where or []) for _, where in cases):
                cases = [next(case for case in cases if is_true(case[1] or []))]
            if len(cases) == 1:
                return self._comparison(_with_atom(comparison, atom, cases[0][0]))
            if (is_alone or len(atom.symbols) > 1) and (found := self._opened(comparison, atom, cases)) is not None:
                return found
        return None

    def _where_taken(self, atom: Atom, operand: Size) -> Clause | None:
        pairs = [
            (operand, other) if atom.kind == "max" else (other, operand) for other in atom.operands if other != operand
        ]
        deeper = self._within({})
        return self._all([deeper._comparison(Comparison(larger, ">=", smaller)) for larger, smaller in pairs])

    def _opened(self, comparison: Comparison, atom: Atom, cases: list[tuple[Size, Clause | None]]) -> Clause | None:
        found: Clause = []
        for operand, where in cases:
            if where is None or len(where) > 2 or len(cases) > 3:
                return None
            for term in where:
                inner = self._within(
                    {name: self._domain(name) & sizes for name, sizes in term.members.items()}, *term.comparisons
                )
                found += [term.joined(rest) for rest in inner._comparison(_with_atom(comparison, atom, operand))]
        return found if len(found := self._merged(found)) <= _MAX_ALTERNATIVES else None

    def _by_values(self, comparison: Comparison) -> Clause | None:
        """Tries each value of a name that has few, if that rules out nearly all of them."""
        for name in sorted(comparison.names):
            domain = self._domain(name)
            if domain.last < END and len(values := list(islice(domain, _MAX_ENUMERATED + 1))) <= _MAX_ENUMERATED:
                found: Clause = []
                for value in values:
                    only = SizeSet.between(value, value)
                    try:
                        rest = self._within({name: only})._comparison(comparison.substituted({name: value}))
                    except ZeroDivisionError:
                        rest = TRUE
                    found += [Term({name: only}).joined(term) for term in rest]
                if len(found := self._merged(found)) <= 2:
                    return found
        return None


def _without(comparison: Comparison, parts: Sequence[Expr], kept: Expr) -> Comparison:
    """That one factor of the difference is 0. It keeps its two sides where the other factors divide both."""
    others: Size = math.prod((part for part in parts if part is not kept), start=1)  # type: ignore[type-var]
    if isinstance(others, Expr):
        left, right = (exact_quotient(side, others) for side in (comparison.left, comparison.right))
        if left is not None and right is not None:
            return Comparison(left, comparison.relation, right)
    return Comparison(kept, comparison.relation, 0)


def _extremes(gap: Expr) -> Iterator[tuple[Atom, bool]]:
    """With whether each is a term by itself."""
    for monomial, _ in gap.terms:
        yield from ((atom, len(monomial) == 1) for atom in monomial if atom.kind in ("min", "max", "stretch"))


def _with_atom(comparison: Comparison, atom: Atom, by: Size) -> Comparison:
    left, right = (replaced(side, atom, by) if isinstance(side, Expr) else side for side in comparison[::2])  # type: ignore[arg-type]
    return Comparison(left, comparison.relation, right)


def _least_ratio(top: Size, bottom: Size, name: str, domain: SizeSet) -> Fraction:
    """The least of `top / bottom`, guessed from some sizes and then proved for all; 0 if that fails."""
    tried = np.array([*islice(domain, 64), *(size for far in (2**12, 2**16) for size in domain.around(far))])
    points = Points({name: tried})
    tops, bottoms = (np.broadcast_to(points.size(side), tried.shape) for side in (top, bottom))
    if not tried.size or tops.min() < 1 or bottoms.min() < 1:
        return Fraction(0)
    place = int(np.argmin(tops / bottoms))
    guess = Fraction(int(tops[place]), int(bottoms[place]))
    for ratio in (guess, guess.limit_denominator(16), guess * 15 / 16, guess / 2):
        claims = Comparison(top * ratio.denominator, ">=", bottom * ratio.numerator), Comparison(bottom, ">=", 1)
        if ratio and all(domain <= _where(claim) for claim in claims):
            return ratio
    return Fraction(0)


def _where(comparison: Comparison) -> SizeSet:
    """Where one in at most one name is known to hold."""
    if comparison.names:
        return solutions(comparison) or NOTHING
    return POSITIVE if Points({}).holds(comparison) else NOTHING
