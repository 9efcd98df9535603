"""Sizes that fit each other: equations are solved, and a short search does the rest."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from graphkit.errors import LimitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.fact_sizes import at_sizes
from graphkit.infer.requirements import requirements
from graphkit.infer.requirements.algebra import isolated
from graphkit.infer.requirements.size_sets import END
from graphkit.infer.what_if import supposing
from graphkit.ir import Expr, Node
from graphkit.ir.dims import evaluated, highest, lowest, substitute
from graphkit.runtime.size_constraints import REFUSAL_COST, Constraint, Sizes, constraints_of, paired_gaps
from graphkit.runtime.size_conventions import customary_sizes

_USUAL_SIZES = (*range(1, 65), *range(72, 257, 8), 299, *range(288, 513, 32), 640, 768, 1024)
_LARGEST_SIZE = 2**20
_MAX_ELEMENTS = 2**22  # The search grows no input past this.
_NEGATIVE_COST = 10**9
_MAX_STEPS = 24
_SPREADING_CANDIDATES = 128
_MAX_CHECKS = 4000  # Of one constraint at one candidate's sizes, in one fit.
_MAX_INFERRED_NODES = 20_000  # A larger graph is not inferred again at each trial's sizes.
_MAX_NODE_VISITS = 60_000  # For all the fits of a graph, where a candidate costs an inference of all of it.


class Fit(NamedTuple):
    """`is_sound` if the sizes meet the conditions, and inference finds no conflict that is new at them."""

    sizes: dict[str, int]
    is_sound: bool


class _Equations:
    """Gaussian elimination over sizes: each solved symbol is an expression in those that are left free."""

    def __init__(self, pinned: Sizes, symbols: Sequence[str]) -> None:
        self.solved: dict[str, int | Expr] = dict(pinned)
        self._pinned = frozenset(pinned)
        self._rank = {name: rank for rank, name in enumerate(symbols)}

    def add(self, gap: Expr, only: str | None = None) -> None:
        """Makes `gap` 0 by solving for one symbol, if that can be done with sizes above 0, or 0 to suit a pin."""
        rest = evaluated(gap, self.solved)
        if not isinstance(rest, Expr):
            return
        least = self._pinned.isdisjoint(gap.names)
        options = [
            (name, size)
            for name, size in isolated(rest)
            if only in (None, name) and name in self._rank and highest(size) >= least
        ]
        if options:
            # A sum is positive whatever its terms are, and a difference is not.
            name, size = max(options, key=lambda option: (lowest(option[1]) >= 0, self._rank[option[0]]))
            with suppress(ZeroDivisionError):
                self.solved = {key: substitute(old, {name: size}) for key, old in self.solved.items()} | {name: size}

    def completed(self, free: Sizes) -> dict[str, int]:
        """A size that has no value counts as negative."""
        numbers = ((name, evaluated(size, free)) for name, size in self.solved.items())
        return {**free, **{name: number if isinstance(number, int) else -1 for name, number in numbers}}


class Fitter:
    """Fits the `symbols` of an analysis's inputs. `formulas` are what the file's names of dims say of some of them."""

    def __init__(self, analysis: Analysis, symbols: Sequence[str], formulas: Mapping[Expr, Expr]) -> None:
        self.analysis, self._symbols, self._formulas = analysis, symbols, formulas
        self._constraints = constraints_of(analysis, frozenset(symbols)) if symbols else []
        self._gaps = paired_gaps(analysis, frozenset(symbols)) if symbols else []
        self._conventions = customary_sizes(analysis) if symbols else {}
        self._shapes = {analysis.fact(value).shape or () for value in analysis.wiring.main.inputs}
        self._spare_visits = _MAX_NODE_VISITS
        self._conflicts: dict[tuple[int, ...], list[int]] = {}
        self._nodes = list(analysis.wiring.nodes())

    def fit(self, wanted: Sizes, pinned: Sizes, *, is_optional: bool = False) -> Fit:
        """Sizes near those `wanted`; the nearest found, if none is sound. An optional fit gets a short search."""
        if pinned.keys() >= set(self._symbols):
            return Fit(dict(pinned), not self._symbols or self._is_sound(pinned))
        checks = _MAX_CHECKS // 8 if is_optional else _MAX_CHECKS
        fit = self._search(self._equations(pinned), wanted, pinned, checks)
        if not fit.is_sound and self._gaps:
            # Sizes that broadcast need not be equal.
            other = self._search(_Equations(pinned, self._symbols), wanted, pinned, checks)
            return other if other.is_sound else fit
        return fit

    def _equations(self, pinned: Sizes) -> _Equations:
        equations = _Equations(pinned, self._symbols)
        with suppress(LimitError):
            for gap in self._gaps:
                equations.add(gap)
            tied = {name for size in equations.solved.values() if isinstance(size, Expr) for name in size.names}
            # Convention, and then the file's formulas, decide what the graph leaves open.
            guesses = [(name, size) for name, size in self._conventions.items() if str(name) not in tied]
            for name, size in (*guesses, *self._formulas.items()):
                if isinstance(difference := name - size, Expr):
                    equations.add(difference, None if str(name) in pinned else str(name))
        return equations

    def _search(self, equations: _Equations, wanted: Sizes, pinned: Sizes, checks: int) -> Fit:
        free = {name: self._allowed(name, wanted[name]) for name in self._symbols if name not in equations.solved}
        search = _HillClimb(equations, free, self._elements, checks)
        # An empty input is meant to give empty results.
        search.satisfy(self._constraints, REFUSAL_COST if 0 in pinned.values() else 1)
        if min(search.sizes.values()) < 0:
            return Fit({name: max(size, 0) for name, size in search.sizes.items()}, False)
        while self._conflicting(search.sizes) and search.step(self._remaining, list(search.free), self._may_infer):
            pass
        found = Fit(search.sizes, self._is_sound(search.sizes))
        search.spread(self._constraints, wanted)
        return Fit(search.sizes, True) if found.is_sound and self._is_sound(search.sizes) else found

    def _allowed(self, name: str, size: int) -> int:
        """The next size that the conditions on this name allow, or else the largest."""
        domain = requirements(self.analysis).domain(name)
        return size if not size or not domain else found if (found := domain.at_least(size)) < END else domain.last

    def _is_sound(self, sizes: Sizes) -> bool:
        return all(one.cost(sizes) < REFUSAL_COST for one in self._constraints) and not self._conflicting(sizes)

    def _elements(self, sizes: Sizes) -> int:
        """Of the largest input."""
        shapes = ([evaluated(size, sizes) for size in shape] for shape in self._shapes)
        return max(math.prod(size for size in shape if isinstance(size, int)) for shape in shapes)

    def _may_infer(self) -> bool:
        self._spare_visits -= len(self._nodes) + 20
        return self._spare_visits > 0

    def _remaining(self, sizes: Sizes) -> int:
        """How many nodes lie past the first conflict. A count of conflicts misleads, as one hides the next."""
        if min(sizes.values()) < 0:
            return len(self._nodes) + 1
        return len(self._nodes) - min(self._conflicting(sizes), default=len(self._nodes))

    def _conflicting(self, sizes: Sizes) -> list[int]:
        """The rows of the nodes that refuse these sizes."""
        key = tuple(sizes[name] for name in self._symbols)
        if key not in self._conflicts:
            nodes = self._refusing_nodes(sizes)
            self._conflicts[key] = [row for row, node in enumerate(self._nodes) if node in nodes] if nodes else []
        return self._conflicts[key]

    def _refusing_nodes(self, sizes: Sizes) -> set[Node | None]:
        analysis = self.analysis
        if len(self._nodes) > _MAX_INFERRED_NODES:
            return set()
        facts = {value: at_sizes(analysis.fact(value), sizes) for value in analysis.wiring.main.inputs}
        nodes = {conflict.node for conflict in supposing(analysis, facts).conflicts if conflict.severity == "error"}
        return nodes - {conflict.node for conflict in analysis.conflicts}


class _HillClimb:
    """Moves the free sizes downhill, one or a few at a time."""

    def __init__(
        self, equations: _Equations, free: dict[str, int], elements: Callable[[Sizes], int], checks: int
    ) -> None:
        self._equations, self.free, self._elements = equations, free, elements
        self.sizes = equations.completed(free)
        self._most_elements = max(_MAX_ELEMENTS, 4 * elements(self.sizes))
        self._spare = checks
        self._derived = [name for name, size in equations.solved.items() if isinstance(size, Expr)]

    def satisfy(self, constraints: Sequence[Constraint], least: int) -> None:
        """Costs below `least` do not count. Only what has been violated is checked for each candidate."""
        active: list[Constraint] = []

        def cost(sizes: Sizes) -> int:
            self._spare -= len(active)
            return self._cost(active, least, sizes)

        for _ in range(_MAX_STEPS):
            names = [name for name in self._derived if self.sizes[name] < 1]
            is_negative = min(self.sizes.values()) < 0
            violated = [] if is_negative else [one for one in constraints if one.cost(self.sizes) >= least]
            # Later nodes mostly fail because earlier ones do.
            active += [one for one in violated if one not in active][:3]
            names += [name for one in violated[:3] for name in one.names]
            numbers = {number for one in violated[:3] for number in one.numbers(self.sizes)}
            if not names or not self.step(cost, self._behind(names), self._may_try, numbers):
                return

    def spread(self, constraints: Sequence[Constraint], wanted: Sizes) -> None:
        """Parts the sizes that the search has made equal, where the constraints allow, so that a swapped axis shows."""

        def cost(sizes: Sizes) -> int:
            pairs = {(sizes[name], wanted[name]) for name in self.free}
            ties = len(pairs) - len({size for size, _ in pairs})
            return ties + len(wanted) * self._cost(constraints, 1, sizes, up_to=1)

        for name in reversed([name for name in self.free if self.free[name] != wanted[name]]):
            if not self._cost(constraints, 1, self.sizes, up_to=1):
                self._spare = _SPREADING_CANDIDATES
                beyond = self.sizes | {name: max(self.sizes.values()) + 1}
                self.step(
                    cost,
                    [name],
                    self._may_try,
                    (n for one in constraints if name in one.names for n in one.numbers(beyond)),
                )

    def _cost(self, constraints: Sequence[Constraint], least: int, sizes: Sizes, up_to: float = math.inf) -> int:
        if shortfall := sum(-sizes[name] for name in self._derived if sizes[name] < 0):
            return _NEGATIVE_COST + shortfall
        total = sum(not sizes[name] for name in self._derived)
        for constraint in constraints:
            if total >= up_to:
                break
            total += found if (found := constraint.cost(sizes)) >= least else 0
        return total

    def _may_try(self) -> bool:
        self._spare -= 1
        return self._spare > 0

    def _behind(self, names: Iterable[str]) -> list[str]:
        """The free symbols that decide these."""
        solved = self._equations.solved
        found = {inner for name in names for inner in getattr(solved.get(name), "names", (name,))}
        return [name for name in self.free if name in found]

    def step(
        self, cost: Callable[[Sizes], int], names: list[str], may_try: Callable[[], bool], numbers: Iterable[int] = ()
    ) -> bool:
        """Takes the nearest move to a cost of 0, or else the best. False if none is better than staying."""
        best, lowest_cost = None, cost(self.sizes)
        for move in self._moves(names, numbers):
            if not lowest_cost or not may_try():
                break
            sizes = self._equations.completed(self.free | move)
            if (found := cost(sizes)) < lowest_cost and self._elements(sizes) <= self._most_elements:
                best, lowest_cost = move, found
        if best is not None:
            self.free |= best
            self.sizes = self._equations.completed(self.free)
        return best is not None

    def _moves(self, names: list[str], numbers: Iterable[int]) -> Iterator[dict[str, int]]:
        """Small moves first, and to 1 last, since 1 fits by broadcasting and tests little."""
        near = {number + offset for number in (*numbers, *self.sizes.values()) for offset in (-1, 0, 1)}
        sizes = sorted(size for size in near.union(_USUAL_SIZES) if 1 < size <= _LARGEST_SIZE)
        # Height and width often have to move together; the first symbol is mostly the batch.
        groups = [[name] for name in reversed(names)] + [group for group in (names[1:], names) if len(group) > 1]
        moves = [(group, size) for group in groups for size in sizes]
        moves.sort(key=lambda move: sum(_distance(self.free[name], move[1]) for name in move[0]))
        return (dict.fromkeys(group, size) for group, size in (*moves, *((group, 1) for group in groups)))


def _distance(old: int, new: int) -> int:
    """Growing is cheaper than shrinking, which would bring all trials to the one smallest size."""
    return new - old if new >= old else 4 * (old - new)
