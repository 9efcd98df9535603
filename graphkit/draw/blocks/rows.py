"""One frame's contents in rows: which row each thing is in, and in what order."""

from bisect import bisect_right, insort
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import Literal, NamedTuple, TypeAlias

from graphkit.ir.ordering import grouped, sort_with_cycles

Wire: TypeAlias = Hashable  # All the edges that take one value from one box. They run together as far as they can.
_SWEEPS = 3


@dataclass(eq=False, slots=True)
class Cell:
    """A box, an inner frame, a wire's label, or a wire that passes a row. `x` is its left side.

    `inlets` and `outlets` say how far from there each wire meets it. Those of a box are chosen last.
    """

    kind: Literal["box", "frame", "label", "pass"]
    width: float = 0
    height: float = 0
    inlets: dict[Wire, float] = field(default_factory=dict)
    outlets: dict[Wire, float] = field(default_factory=dict)
    x: float = 0
    y: float = 0

    def inlet(self, wire: Wire) -> float:
        return self.inlets.get(wire, self.width / 2)

    def outlet(self, wire: Wire) -> float:
        return self.outlets.get(wire, self.width / 2)


class Link(NamedTuple):
    """None is the frame's top as a source, and its bottom as a target. Without a wire it only keeps the order."""

    source: Cell | None
    target: Cell | None
    wire: Wire | None


class Step(NamedTuple):
    """A wire from one row to the next."""

    upper: Cell
    lower: Cell
    wire: Wire


class Rows:
    """`links` come in order of importance, and so do the `steps` below each row. A link that goes up gets no `path`.

    The first row holds the wires that enter the frame, and the last those that leave it.
    """

    def __init__(self, cells: Sequence[Cell], links: Sequence[Link], labels: Mapping[Wire, Cell]) -> None:
        ranks = _ranks(cells, links)
        with_labels = {ranks[link.source] for link in links if link.source and link.wire in labels}
        row_of_rank = [1]
        for rank in range(max(ranks.values(), default=-1) + 1):
            row_of_rank.append(row_of_rank[-1] + 1 + (rank in with_labels))
        self.rows: list[list[Cell]] = [[] for _ in range(row_of_rank[-1] + 1)]
        self.paths: dict[Link, list[Step]] = {}
        self._labels = labels
        self._row = {cell: row_of_rank[ranks[cell]] for cell in cells}
        self._passes: dict[tuple[Wire, int], Cell] = {}
        for link in links:
            self._add(link)
        steps = dict.fromkeys(step for path in self.paths.values() for step in path)
        by_row = grouped(steps, lambda step: self._row[step.upper])
        self.steps = [by_row[row] for row in range(len(self.rows) - 1)]
        self._fill(cells)
        self._untangle()

    def _add(self, link: Link) -> None:
        first = self._row[link.source] if link.source else 0
        last = self._row[link.target] if link.target else len(self.rows) - 1
        if link.wire is None or first >= last:
            return
        cells = [link.source or self._passing(link.wire, 0)]
        for row in range(first + 1, last):
            cells.append(self._passing(link.wire, row, self._labels.get(link.wire) if row == first + 1 else None))
        cells.append(link.target or self._passing(link.wire, last))
        self.paths[link] = [Step(upper, lower, link.wire) for upper, lower in pairwise(cells)]

    def _passing(self, wire: Wire, row: int, label: Cell | None = None) -> Cell:
        if (wire, row) not in self._passes:
            self._passes[wire, row] = cell = label or Cell("pass")
            self._row[cell] = row
        return self._passes[wire, row]

    def _fill(self, cells: Sequence[Cell]) -> None:
        """Upwards from the last cell along the most important steps first, so that the main path is on the left."""
        feeding = grouped((step for steps in self.steps for step in steps), lambda step: step.lower)
        pending = [*reversed(self._row), *sorted(cells, key=self._row.__getitem__)[-1:]]
        seen: set[Cell] = set()
        while pending:
            if (cell := pending.pop()) not in seen:
                seen.add(cell)
                self.rows[self._row[cell]].append(cell)
                pending += [step.upper for step in reversed(feeding.get(cell, ()))]

    def _untangle(self) -> None:
        """Sorts each row by where its wires come from, then by where they go, and keeps the best order met."""
        place: dict[Cell, int] = {cell: number for row in self.rows for number, cell in enumerate(row)}

        def ends(step: Step) -> tuple[float, float]:
            upper, lower, wire = step
            return place[upper] + upper.outlet(wire) / (upper.width + 1), place[lower] + lower.inlet(wire) / (
                lower.width + 1
            )

        def sort(row: list[Cell], pulls: list[tuple[Cell, float]]) -> None:
            pulled = grouped(pulls, lambda pull: pull[0])
            moved = iter(
                sorted((cell for cell in row if cell in pulled), key=lambda cell: fmean(x for _, x in pulled[cell]))
            )
            row[:] = [next(moved) if cell in pulled else cell for cell in row]
            place.update((cell, number) for number, cell in enumerate(row))

        def crossings() -> int:
            return sum(_inversions(sorted(map(ends, steps))) for steps in self.steps)

        fewest, best = crossings(), [list(row) for row in self.rows]
        for sweep in range(2 * _SWEEPS):
            if not fewest:
                break
            if sweep % 2:
                for row, steps in zip(self.rows[-2::-1], self.steps[::-1], strict=True):
                    sort(row, [(step.upper, ends(step)[1]) for step in steps])
            else:
                for row, steps in zip(self.rows[1:], self.steps, strict=True):
                    sort(row, [(step.lower, ends(step)[0]) for step in steps])
            if (count := crossings()) < fewest:
                fewest, best = count, [list(row) for row in self.rows]
        self.rows = best


def _inversions(pairs: list[tuple[float, float]]) -> int:
    count = 0
    seen: list[float] = []
    for _, second in pairs:
        count += len(seen) - bisect_right(seen, second)
        insort(seen, second)
    return count


def _ranks(cells: Sequence[Cell], links: Sequence[Link]) -> dict[Cell, int]:
    """As early as possible; then a side branch moves down to where it is needed, if that makes no wire longer."""
    into, out_of = grouped(links, lambda link: link.target), grouped(links, lambda link: link.source)
    order, _ = sort_with_cycles(cells, lambda cell: [link.source for link in into[cell] if link.source])
    uses = Counter(link.wire for link in links)
    rank: dict[Cell, int] = {}
    sides: set[Cell | None] = {None}
    for cell in order:
        rank[cell] = max((rank[link.source] + 1 for link in into[cell] if link.source in rank), default=0)
        # Branches of one wire, such as a query, a key and a value, stay side by side.
        if len(into[cell]) <= 1 and all(link.source in sides and uses[link.wire] == 1 for link in into[cell]):
            sides.add(cell)
    for cell in reversed(order):
        below = [rank[link.target] for link in out_of[cell] if link.target and rank[link.target] > rank[cell]]
        if below and len(into[cell]) - (cell in sides) < len({link.wire for link in out_of[cell]}):
            rank[cell] = min(below) - 1
    return rank
