"""Where each cell of a frame's rows lies from left to right, and where wires meet the boxes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean, median_low

from graphkit.draw.blocks.rows import Cell, Rows, Step, Wire
from graphkit.ir.ordering import grouped, sort_with_cycles

_GAP = 16
_WIRE_GAP = 9
_CORNER = 16
_PORT_GAP = 14
_ROUNDS = 4
_MIN_FAN = 3


def space_out(rows: Rows) -> float:
    """Places the cells from x = 0, and gives the width that they take."""
    straight = _straight_steps(rows)
    _Stacks(rows, straight).place()
    if fan := _last_fan(rows):
        straight.difference_update(fan)
        shift = fmean(step.upper.x + step.upper.outlet(step.wire) - step.lower.x - step.lower.width / 2 for step in fan)
        for cell in rows.rows[-2]:
            cell.x += shift
    cells = [cell for row in rows.rows for cell in row]
    left = min((cell.x for cell in cells), default=0)
    for cell in cells:
        cell.x -= left
    for steps in rows.steps:
        _place_ports(steps, straight)
    return max((cell.x + cell.width for cell in cells), default=0)


def _last_fan(rows: Rows) -> list[Step]:
    """The steps to a wide row of outputs, which looks better centred than hanging from one straight wire."""
    is_wide = len(rows.rows) > 2 and len(rows.rows[-2]) >= _MIN_FAN and not rows.rows[-1]
    return rows.steps[-2] if is_wide else []


def _straight_steps(rows: Rows) -> set[Step]:
    """The most important steps that neither cross nor share a cell."""
    place = {cell: number for row in rows.rows for number, cell in enumerate(row)}
    straight: set[Step] = set()
    for steps in rows.steps:
        taken: list[tuple[int, int]] = []
        fan_in = Counter(step.lower for step in steps)
        for step in steps:
            if step.lower.kind == "box" and fan_in[step.lower] * _PORT_GAP > step.lower.width - _CORNER:
                continue  # A box that collects many wires goes amid them.
            upper, lower = place[step.upper], place[step.lower]
            if all((upper - above) * (lower - below) > 0 for above, below in taken):
                taken.append((upper, lower))
                straight.add(step)
    return straight


class _Stacks:
    """Cells that straight steps join move as one stack, which is known by its top cell."""

    def __init__(self, rows: Rows, straight: set[Step]) -> None:
        self.top = {cell: cell for row in rows.rows for cell in row}
        self.offset = dict.fromkeys(self.top, 0.0)
        # For each stack, other stacks with where each would have it, as a distance from its own place.
        self.pulls: dict[Cell, list[tuple[Cell, float]]] = {cell: [] for cell in self.top}
        self.lefts: dict[Cell, list[tuple[Cell, float]]] = {cell: [] for cell in self.top}
        self.rights: dict[Cell, list[tuple[Cell, float]]] = {cell: [] for cell in self.top}
        top, offset = self.top, self.offset
        for step in (step for steps in rows.steps for step in steps if step in straight):
            top[step.lower], offset[step.lower] = top[step.upper], self._shift(step)
        for step in (step for steps in rows.steps for step in steps if top[step.upper] is not top[step.lower]):
            shift = self._shift(step) - offset[step.lower]
            self.pulls[top[step.lower]].append((top[step.upper], shift))
            self.pulls[top[step.upper]].append((top[step.lower], -shift))
        for left, right in (pair for row in rows.rows for pair in pairwise(row)):
            gap = _WIRE_GAP if left.kind == right.kind == "pass" else _GAP
            distance = offset[left] + left.width + gap - offset[right]
            self.lefts[top[right]].append((top[left], distance))
            self.rights[top[left]].append((top[right], -distance))

    def _shift(self, step: Step) -> float:
        return self.offset[step.upper] + step.upper.outlet(step.wire) - step.lower.inlet(step.wire)

    def place(self) -> None:
        """Packs the stacks to the left, then lets each move towards its wires' other ends as far as there is room."""
        order, _ = sort_with_cycles(dict.fromkeys(self.top.values()), lambda top: (one for one, _ in self.lefts[top]))
        x: dict[Cell, float] = {}

        def places(others: list[tuple[Cell, float]]) -> list[float]:
            return [x[other] + distance for other, distance in others]

        for top in order:
            x[top] = max(places(self.lefts[top]), default=0)
        for top in (order[::-1] + order) * _ROUNDS:
            wanted = median_low(places(self.pulls[top]) or [x[top]])
            x[top] = max([min([wanted, *places(self.rights[top])]), *places(self.lefts[top])])
        for cell, top in self.top.items():
            cell.x = x[top] + self.offset[cell]


def _place_ports(steps: Sequence[Step], straight: set[Step]) -> None:
    """A straight wire meets a box in its middle, and any other as near as may be to where it goes or comes from."""
    for cell, leaving in grouped(steps, lambda step: step.upper).items():
        if cell.kind == "box":
            ends = [(step, step.lower.x + step.lower.inlet(step.wire)) for step in leaving]
            cell.outlets = _spread(cell, ends, straight)
    for cell, entering in grouped(steps, lambda step: step.lower).items():
        if cell.kind == "box":
            ends = [(step, step.upper.x + step.upper.outlet(step.wire)) for step in entering]
            cell.inlets = _spread(cell, ends, straight)


def _spread(cell: Cell, ends: Iterable[tuple[Step, float]], straight: set[Step]) -> dict[Wire, float]:
    middle = cell.width / 2
    wires = grouped(ends, lambda end: end[0].wire)
    wanted = {wire: fmean(x for _, x in own) - cell.x - middle for wire, own in wires.items()}
    ports = {wire: middle for wire, own in wires.items() if any(step in straight for step, _ in own)}
    reach, taken = max(middle - _CORNER, 1), len(ports)
    for side in (-1, 1):
        own = [wire for wire in wanted if wire not in ports and (wanted[wire] >= 0) == (side > 0)]
        gap = min(_PORT_GAP, reach / max(len(own), 1))
        nearest = gap if taken or len(wanted) > 1 else 0
        for number, wire in enumerate(sorted(own, key=lambda wire: abs(wanted[wire])), 1):
            # A wire that must turn anyway stays near the middle.
            distance = max(abs(wanted[wire]) if abs(wanted[wire]) <= reach else 0, nearest)
            distance = min(distance, reach - gap * (len(own) - number))
            ports[wire], nearest = middle + side * distance, distance + gap
    return ports
