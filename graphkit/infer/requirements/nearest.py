"""Whether some sizes fit, and the nearest that do."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from graphkit.errors import LimitError
from graphkit.infer.requirements.clauses import Clause, names_of
from graphkit.infer.requirements.comparisons import is_linear
from graphkit.infer.requirements.size_sets import NOTHING, SizeSet
from graphkit.infer.requirements.solver import Solver, connected

Sizes = Mapping[str, int]


def _pinned(solver: Solver[Any], sizes: Sizes, ties: list[tuple[Clause, Any]]) -> Solver[Any]:
    """Its domains are what the other names may then be."""
    pinned = solver.copy([])
    pinned.domains |= {name: SizeSet.between(size, size) for name, size in sizes.items()}
    try:
        for tie in ties:
            pinned.add(*tie)
        pinned.settle()
    except (LimitError, OverflowError):
        return solver
    return pinned


def allows(solver: Solver[Any], clause: Clause, sizes: Sizes) -> bool:
    """False only if the clause fails whatever the other names are."""
    return not _pinned(solver, sizes, [(clause, None)]).dead_end


def nearest(solver: Solver[Any], sizes: Sizes) -> list[dict[str, int]]:
    """The nearest setting, and the one that moves each size the other way."""
    if solver.dead_end:
        return []
    options = [{name: solver.domain(name).around(size)[side] for name, size in sizes.items()} for side in (0, -1)]
    for ties in connected(solver.ties):
        tied = frozenset().union(*(names_of(clause) for clause, _ in ties))
        for side, option in enumerate(options):
            own = {name: size for name, size in option.items() if name in tied}
            if own and _pinned(solver, own, ties).dead_end:
                moves = {tuple((own | move).items()): move for move in _moves(solver, own, ties)}
                found = sorted(moves.values(), key=lambda move: _distance(sizes, move))
                if not found:
                    return []
                option.update(found[min(side, len(found) - 1)])
    return options[:1] if options[0] == options[1] else options


def _distance(sizes: Sizes, move: Sizes) -> float:
    """By ratio, and sizes that move had better keep theirs. A size of 1 fits by broadcasting, which is seldom meant."""
    steps = [math.log(size / sizes[name]) for name, size in move.items()]
    ones = sum(size == 1 != sizes[name] for name, size in move.items())
    return sum(step**2 for step in steps) + 2 * (max(steps) - min(steps)) ** 2 + 100 * ones


def _values(solver: Solver[Any], sizes: Sizes, name: str, ties: list[tuple[Clause, Any]]) -> list[int]:
    """The nearest for one name, with the others as they are."""
    rest = _pinned(solver, {other: size for other, size in sizes.items() if other != name}, ties)
    values = NOTHING if rest.dead_end else rest.domain(name)
    return [size for size in values.around(sizes[name]) if not _pinned(solver, {**sizes, name: size}, ties).dead_end]


def _moves(solver: Solver[Any], sizes: Sizes, ties: list[tuple[Clause, Any]]) -> Iterator[dict[str, int]]:
    """Of one size. Of two as well where that finds nothing, or where sizes multiply, as height and width do."""
    single = [{name: size} for name in islice(reversed(list(sizes)), 8) for size in _values(solver, sizes, name, ties)]
    yield from single
    gaps = (
        one.left - one.right for clause, _ in ties for term in clause for one in term.comparisons if not one.divides
    )
    if len(sizes) > 1 and not (single and all(map(is_linear, gaps))):
        *_, first, second = sizes
        for size in _further(solver.domain(first), sizes[first]):
            for other in _values(solver, {**sizes, first: size}, second, ties):
                closest = _values(solver, {**sizes, second: other}, first, ties)[:1] or [size]
                yield {first: closest[0], second: other}


def _further(domain: SizeSet, size: int) -> Iterator[int]:
    """Members at growing distances on both sides, and small ones, from which the size may be very far."""
    aims = [round(size * 1.12 ** (step * sign)) for step in range(40) for sign in (-1, 1)]
    found = map(domain.around, [*aims, *(2**power for power in range(12) if 2**power < min(aims))])
    return iter(dict.fromkeys(near[0] for near in found if near))
