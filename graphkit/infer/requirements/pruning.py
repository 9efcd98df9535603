"""Shortens the clauses that tie names together.

What allows more sizes is done on the evidence of many sample points. What allows fewer takes a proof.
"""

from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from graphkit.infer.requirements.algebra import isolated
from graphkit.infer.requirements.clauses import Clause, Term, names_of
from graphkit.infer.requirements.comparisons import Comparison, Points, numbers_in
from graphkit.infer.requirements.size_sets import END, SizeSet
from graphkit.infer.requirements.solver import Solver, Source, connected
from graphkit.ir import Expr

_POINTS = 4096
_MOVES = 6  # How many equations a point may meet at once by design.
_LEAST_EVIDENCE = 8
_MAX_TIES = 64
_MAX_PROOFS = 24

Mask: TypeAlias = Any


def prune(solver: Solver[Source]) -> bool:
    """Whether that changed anything."""
    ties: list[tuple[Clause, Source]] = []
    for group in connected(solver.ties):
        is_plain = all(len(clause) == 1 and _is_equation(clause[0].comparisons[0]) for clause, _ in group)
        ties += group if is_plain or len(group) > _MAX_TIES else _Pruner(solver, group).pruned()
    if is_shorter := sum(_length(tie[0]) for tie in ties) < sum(_length(tie[0]) for tie in solver.ties):
        solver.replace_ties(ties)
    return is_shorter


def always_holds(solver: Solver[Source], clause: Clause) -> bool:
    """Whether no sample that fits the solver fails it."""
    clauses = [tie for tie, _ in solver.ties[:_MAX_TIES]]
    samples = _Samples(solver, [*clauses, clause])
    fitting = samples.all_of(clauses)
    return bool(fitting.sum() >= _LEAST_EVIDENCE and samples.any_of(clause)[fitting].all())


def _is_equation(comparison: Comparison) -> bool:
    gap = comparison.left - comparison.right
    return comparison.relation == "==" and isinstance(gap, Expr) and any(isolated(gap))


class _Samples:
    """Sizes within the domains: small and large ones, and those at and beside the edge of each comparison."""

    def __init__(self, solver: Solver[Any], clauses: list[Clause]) -> None:
        random, terms = np.random.default_rng(0), [term for clause in clauses for term in clause]
        names = sorted(frozenset().union(*map(names_of, clauses)))
        comparisons = list(dict.fromkeys(comparison for term in terms for comparison in term.comparisons))
        numbers = sorted({number for one in comparisons for number in numbers_in(one.left, one.right)})
        columns = {}
        for name in names:
            edges = [edge for term in terms if name in term.members for edge in _edges(term.members[name])]
            pool = _pool(solver.domain(name), [*edges, *numbers[-8:]])
            columns[name] = pool[random.integers(len(pool), size=_POINTS)]
        gaps = [gap for one in comparisons if isinstance(gap := one.left - one.right, Expr) and not one.divides]
        moves = [move for gap in gaps for move in isolated(gap)]
        for _ in range(_MOVES if moves else 0):
            chosen, offsets = (
                random.integers(-len(moves) // 3, len(moves), _POINTS),
                random.choice([0, 0, 0, 0, 1, -1], _POINTS),
            )
            points = Points(dict(columns))
            for place, (name, size) in enumerate(moves):
                moved = points.size(size) + offsets
                columns[name] = np.where((chosen == place) & solver.domain(name).holds(moved), moved, columns[name])
        self._points = Points(columns)
        self._masks: dict[Comparison | tuple[str, SizeSet], Mask] = {}

    def of(self, term: Term) -> Mask:
        mask = np.ones(_POINTS, bool)
        for name, sizes in term.members.items():
            if (name, sizes) not in self._masks:
                self._masks[name, sizes] = sizes.holds(self._points.columns[name])
            mask &= self._masks[name, sizes]
        for comparison in term.comparisons:
            if comparison not in self._masks:
                self._masks[comparison] = self._points.holds(comparison)
            mask &= self._masks[comparison]
        return mask

    def any_of(self, clause: Clause) -> Mask:
        return np.logical_or.reduce([np.zeros(_POINTS, bool), *map(self.of, clause)])

    def all_of(self, clauses: list[Clause]) -> Mask:
        return np.logical_and.reduce([np.ones(_POINTS, bool), *map(self.any_of, clauses)])


def _edges(sizes: SizeSet) -> list[int]:
    return [edge for run in islice(sizes.runs(), 4) for edge in run if edge < END]


def _pool(domain: SizeSet, edges: list[int]) -> np.ndarray:
    small = list(islice(domain, 40))
    near = [edge + offset for edge in (*edges, *_edges(domain)) for offset in (-2, -1, 0, 1, 2)]
    far = [int(41 * 1.3**step) for step in range(20)]
    return np.array([*small[:3] * 8, *small[:8] * 2, *small, *(domain.around(max(size, 0))[0] for size in near + far)])


class _Pruner:
    def __init__(self, solver: Solver[Any], ties: list[tuple[Clause, Any]]) -> None:
        self._solver, self._proofs = solver, _MAX_PROOFS
        self._ties = dict(enumerate(ties))
        self._samples = _Samples(solver, [clause for clause, _ in ties])

    def pruned(self) -> list[tuple[Clause, Any]]:
        """The longest clauses go first, and of equal ones the later."""
        for place in sorted(self._ties, key=lambda place: (-_length(self._ties[place][0]), -place)):
            fitting = self._others(place)
            if fitting.sum() >= _LEAST_EVIDENCE and self._samples.any_of(self._ties[place][0])[fitting].all():
                del self._ties[place]
        for place, (clause, source) in list(self._ties.items()):
            self._ties[place] = self._without_idle_terms(place, self._loosened(place, clause)), source
        return list(self._ties.values())

    def _others(self, place: int) -> Mask:
        return self._samples.all_of([clause for other, (clause, _) in self._ties.items() if other != place])

    def _loosened(self, place: int, clause: Clause) -> Clause:
        """Without the parts of an alternative that rule out nothing more."""
        refused = self._others(place) & ~self._samples.any_of(clause)
        if refused.sum() < _LEAST_EVIDENCE:
            return clause
        loosened = []
        for term in clause:
            parts = term.parts()
            for part in parts[::-1]:
                if len(parts) > 1 and not self._samples.of(_joined([p for p in parts if p is not part]))[refused].any():
                    parts = [other for other in parts if other is not part]
            loosened.append(_joined(parts))
        return loosened

    def _without_idle_terms(self, place: int, clause: Clause) -> Clause:
        fitting, source = self._others(place), self._ties[place][1]
        ties = [tie for other, tie in self._ties.items() if other != place]
        for term in clause[::-1]:
            rest = [other for other in clause if other is not term]
            if rest and self._proofs and self._samples.any_of(rest)[fitting & self._samples.of(term)].all():
                self._proofs -= 1
                if self._solver.refutes([[term], *(other.negated() for other in rest)], source, ties):
                    clause = rest
        return clause


def _joined(parts: list[Term]) -> Term:
    whole = Term()
    for part in parts:
        whole = whole.joined(part)
    return whole


def _length(clause: Clause) -> int:
    return sum(
        8 * len(term.members) + sum(len(f"{one.left}{one.right}") for one in term.comparisons) for term in clause
    )
