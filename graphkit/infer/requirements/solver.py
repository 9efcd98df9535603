"""Merges clauses into a set of values for each name, and the few clauses that tie names together."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Generic, TypeVar

import numpy as np

from graphkit.infer.requirements.algebra import isolated
from graphkit.infer.requirements.clauses import Clause, Term, is_true, names_of
from graphkit.infer.requirements.comparisons import Comparison, names_in
from graphkit.infer.requirements.rewrites import REWRITES
from graphkit.infer.requirements.simplifier import Simplifier
from graphkit.infer.requirements.size_sets import NOTHING, POSITIVE, SizeSet
from graphkit.ir import Expr
from graphkit.ir.expr import Size, lowest, substitute

Source = TypeVar("Source")

_MAX_ROUNDS = 8
_MAX_CELLS = 4096
_MAX_TABLED_NAMES = 6
_MAX_FACTS = 32


class Solver(Generic[Source]):
    """Each clause comes with its source. `causes` has, for each name, the values that each source ruled out.

    Once no sizes are left, `dead_end` holds the source that ruled out the last of them.
    """

    def __init__(self) -> None:
        self.domains: dict[str, SizeSet] = {}
        self.causes: dict[str, list[tuple[Source, SizeSet]]] = defaultdict(list)
        self.ties: list[tuple[Clause, Source]] = []
        self.dead_end: list[Source] = []
        self._solved: dict[str, Size] = {}
        self._mentioned: set[str] = set()
        self._facts: list[Comparison] = []
        self._is_settled = True

    def copy(
        self, ties: Iterable[tuple[Clause, Source]] | None = None, *, with_causes: bool = False
    ) -> "Solver[Source]":
        """With the same domains, and with these ties or else the same."""
        other: Solver[Source] = Solver()
        other.domains, other.dead_end = dict(self.domains), list(self.dead_end)
        if with_causes:
            other.causes.update({name: list(causes) for name, causes in self.causes.items()})
        for clause, source in self.ties if ties is None else ties:
            other._keep(clause, source)
        return other

    def domain(self, name: str) -> SizeSet:
        return self.domains.get(name, POSITIVE)

    def simplified(self, clause: Clause) -> Clause:
        return Simplifier(self.domains, self._solved, self._facts[-_MAX_FACTS:], REWRITES).clause(clause)

    def add(self, clause: Clause, source: Source) -> bool:
        """Whether it says anything new."""
        if self.dead_end or is_true(clause := self.simplified(clause)):
            return False
        if not clause:
            self.dead_end = [source]
        elif len(clause) > 1:
            self._keep(clause, source)
        else:
            for name, sizes in clause[0].members.items():
                self._narrow(name, sizes, [source])
            for comparison in clause[0].comparisons:
                self._keep([Term({}, (comparison,))], source)
        return True

    def _narrow(self, name: str, sizes: SizeSet, sources: list[Source]) -> None:
        if removed := self.domain(name) - sizes:
            self.domains[name] = self.domain(name) & sizes
            self.causes[name] += [(source, removed) for source in sources]
            self._is_settled = not self.ties
            if not self.domains[name]:
                self.dead_end = sources[-1:]

    def _keep(self, clause: Clause, source: Source) -> None:
        self.ties.append((clause, source))
        self._is_settled = False
        if len(clause) == 1:
            (comparison,) = clause[0].comparisons
            self._facts.append(comparison)
            if comparison.relation == "==" and isinstance(gap := comparison.left - comparison.right, Expr):
                self._eliminate(gap)

    def _eliminate(self, gap: Expr) -> None:
        if options := [
            (name, size) for name, size in isolated(gap) if self._solved.keys().isdisjoint({name, *names_in(size)})
        ]:
            name, size = max(options, key=lambda option: (lowest(option[1]) >= 1, option[0] not in self._mentioned))
            with suppress(ZeroDivisionError):
                if name in self._mentioned:
                    self._solved = {key: substitute(old, {name: size}) for key, old in self._solved.items()}
                self._solved[name] = size
                self._mentioned |= names_in(size)

    def replace_ties(self, ties: list[tuple[Clause, Source]]) -> None:
        self.ties, self._solved, self._mentioned, self._facts = [], {}, set(), []
        for clause, source in ties:
            self.add(clause, source)

    def settle(self) -> None:
        """Lets what was learnt later simplify the earlier ties."""
        for _ in range(_MAX_ROUNDS):
            if self._is_settled or self.dead_end:
                return
            ties, before = sorted(self.ties, key=lambda tie: _turn(tie[0])), dict(self.domains)
            self.replace_ties(ties)
            for group in connected([tie for tie in self.ties if all(term.members for term in tie[0])]):
                self._project(group)
            self._is_settled = before == self.domains and _choices(ties) <= _choices(self.ties)

    def _project(self, ties: list[tuple[Clause, Source]]) -> None:
        """Rules out each value that the sets in these clauses allow with no values of the other names."""
        clauses = [clause for clause, _ in ties]
        if self.dead_end or (cells := self._cells(clauses)) is None:
            return
        table = _truth_table(clauses, cells)
        for axis, (name, own) in enumerate(cells.items()):
            kept = NOTHING
            for place in np.flatnonzero(np.moveaxis(table, axis, 0).reshape(len(own), -1).any(axis=1)):
                kept |= own[place]
            self._narrow(name, kept, [source for clause, source in ties if name in names_of(clause)])

    def _cells(self, clauses: list[Clause]) -> dict[str, list[SizeSet]] | None:
        """Each name's values, in the groups that no set of these clauses tells apart. None if there are too many."""
        cells: dict[str, list[SizeSet]] = {}
        for term in (term for clause in clauses for term in clause):
            for name, sizes in term.members.items():
                old = cells.get(name) or [self.domain(name)]
                cells[name] = [part for cell in old for part in (cell & sizes, cell - sizes) if part]
            if len(cells) > _MAX_TABLED_NAMES or math.prod(map(len, cells.values())) > _MAX_CELLS:
                return None
        return cells

    def refutes(
        self, clauses: list[Clause], source: Source, ties: Iterable[tuple[Clause, Source]] | None = None
    ) -> bool:
        """Whether it can be proved that no sizes are left once these clauses are added."""
        other = self.copy(ties)
        for clause in clauses:
            other.add(clause, source)
        other.settle()
        return bool(other.dead_end)


def _truth_table(clauses: list[Clause], cells: dict[str, list[SizeSet]]) -> np.ndarray:
    """Has an axis for each name. Comparisons of several names count as true."""
    firsts = dict(zip(cells, np.ix_(*([cell.first for cell in own] for own in cells.values())), strict=True))
    table = np.ones([len(own) for own in cells.values()], bool)
    for clause in clauses:
        allowed = np.zeros_like(table)
        for term in clause:
            inside = np.ones_like(table)
            for name, sizes in term.members.items():
                inside &= sizes.holds(firsts[name])
            allowed |= inside
        table &= allowed
    return table


def _turn(clause: Clause) -> int:
    """What is certain goes first, and of that what divides evenly, as it helps to simplify the rest."""
    return 2 if len(clause) > 1 else 0 if clause[0].comparisons[0].divides else 1


def _choices(ties: list[tuple[Clause, Source]]) -> int:
    return sum(len(clause) > 1 for clause, _ in ties)


def connected(ties: list[tuple[Clause, Source]]) -> Iterator[list[tuple[Clause, Source]]]:
    """The groups that share no name, each in the order given."""
    leaders: dict[str, str] = {}

    def leader(name: str) -> str:
        while (above := leaders.setdefault(name, name)) != name:
            leaders[name] = name = leaders[above]
        return name

    names = [sorted(names_of(clause)) for clause, _ in ties]
    for first, *others in names:
        for other in others:
            leaders[leader(other)] = leader(first)
    groups = defaultdict(list)
    for tie, own in zip(ties, names, strict=True):
        groups[leader(own[0])].append(tie)
    return iter(groups.values())
