"""How clauses simplify, given what is known of the sizes."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from graphkit.infer.requirements.algebra import Domains, bounds
from graphkit.infer.requirements.clauses import TRUE, Clause, Term, clause_of, is_contradictory, is_true
from graphkit.infer.requirements.comparisons import Comparison, solutions
from graphkit.infer.requirements.size_sets import POSITIVE, SizeSet
from graphkit.ir.expr import Size

MOST_ALTERNATIVES = 12
_MAX_DEPTH = 6


@dataclass(slots=True)
class Simplifier:
    """Rewrites clauses into ones that hold at the same sizes, among those that fit what is known.

    `solved` has a size for each name that an equation gives, and `facts` are other comparisons that hold. Each of
    the `rewrites` may find another form for a comparison of several names.
    """

    domains: Domains
    solved: Mapping[str, Size]
    facts: Sequence[Comparison]
    rewrites: Sequence[Callable[["Simplifier", Comparison], Clause | None]]
    depth: int = 0

    def domain(self, name: str) -> SizeSet:
        return self.domains.get(name, POSITIVE)

    def within(self, members: Domains, *facts: Comparison) -> "Simplifier":
        """Where these names are in these sets too, and these facts hold."""
        narrowed = {name: self.domain(name) & sizes for name, sizes in members.items()}
        domains = ChainMap(narrowed, cast(dict[str, SizeSet], self.domains))
        return Simplifier(domains, self.solved, [*self.facts, *facts], self.rewrites, self.depth + 1)

    def clause(self, clause: Clause) -> Clause:
        """An alternative in several names matters only where those in one name fail, which narrows it down."""
        alone = []
        for term in clause:
            if len(term.names) < 2:
                alone += self._term(term)
                if is_true(alone):
                    return TRUE
        alone = self.merged(alone)
        others = [term for term in clause if len(term.names) > 1]
        if not others or is_true(alone):
            return alone
        sets = [term.members for term in alone if len(term.members) == 1 and not term.comparisons]
        rest = self.within({name: ~sizes for members in sets for name, sizes in members.items()})
        return self.merged([*(found for term in others for found in rest._term(term)), *alone])

    def merged(self, clause: Clause) -> Clause:
        """With one set for each name that stands alone, and no alternative that another covers."""
        if len(clause) < 2:
            return clause
        united: dict[str | int, Term] = {}
        for place, term in enumerate(clause):
            if len(term.members) == 1 and not term.comparisons:
                ((name, sizes),) = term.members.items()
                sizes = sizes | united[name].members[name] if name in united else sizes
                if self.domain(name) <= sizes:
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
        domain = self.domain(name)
        return TRUE if domain <= sizes else [Term({name: sizes})] if domain & sizes else []

    def _term(self, term: Term) -> Clause:
        parts = [self._member(name, sizes) for name, sizes in term.members.items()]
        inner = self.within(term.members) if parts else self
        parts += map(inner.comparison, term.comparisons) if all(parts) else ()
        return [term] if (found := self.all_of(parts)) is None else found

    def all_of(self, clauses: Sequence[Clause]) -> Clause | None:
        """None if it takes too many alternatives to say."""
        if len(clauses) == 1:
            return clauses[0]
        found = TRUE
        for clause in sorted(clauses, key=len):
            joined = (first.joined(second) for first in found for second in clause)
            found = [term for term in joined if self._is_possible(term)]
            if len(found) > MOST_ALTERNATIVES:
                return None
        return found

    def _is_possible(self, term: Term) -> bool:
        filled = all(sizes & self.domain(name) for name, sizes in term.members.items())
        return filled and not is_contradictory(term.comparisons)

    def _known(self, comparison: Comparison) -> Comparison:
        """With numbers for the names that have one value, and with the equations applied if that takes names away."""
        if len(names := comparison.names) < 2:
            return comparison
        try:
            other = comparison.substituted(self.solved)
            comparison = other if len(other.names) <= len(names) else comparison
            domains = ((name, self.domain(name)) for name in comparison.names)
            return comparison.substituted({name: sizes.first for name, sizes in domains if sizes.first == sizes.last})
        except ZeroDivisionError:
            return comparison

    def comparison(self, comparison: Comparison) -> Clause:
        comparison = self._known(comparison)
        if not comparison.divides and len(comparison.names) > 1:
            gap = comparison.left - comparison.right
            if isinstance(gap, int) or len(gap.names) < len(comparison.names):
                return self.comparison(Comparison(gap, comparison.relation, 0))
        if not (names := comparison.names):
            return TRUE if comparison.holds({}) else []
        if len(names) == 1 and (sizes := solutions(comparison)) is not None:
            return self._member(min(names), sizes)
        if (truth := self._truth(comparison)) is not None:
            return TRUE if truth else []
        for rewrite in self.rewrites if self.depth < _MAX_DEPTH else ():
            if (found := rewrite(self, comparison)) is not None:
                return found
        return clause_of([comparison])

    def _truth(self, comparison: Comparison) -> bool | None:
        names = comparison.names
        if facts := [fact for fact in self.facts if fact.names == names]:
            for truth, denial in ((True, comparison.negated()), (False, comparison)):
                if is_contradictory([*facts, denial]):
                    return truth
        left, relation, right = comparison
        if comparison.divides:
            is_whole = right != 0 and left // right * right == left
            return (relation == "multiple of") if is_whole else None
        low, high = bounds(left - right, self.domains)
        if isinstance(right, int):
            low, high = max(low, (sides := bounds(left, self.domains))[0] - right), min(high, sides[1] - right)
        if relation == ">=":
            return True if low >= 0 else False if high < 0 else None
        return relation == "!=" if low > 0 or high < 0 else relation == "==" if low == high else None
