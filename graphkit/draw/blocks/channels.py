"""How far down each row lies, and the tracks between rows along which wires go sideways."""

from collections.abc import Sequence
from typing import NamedTuple

from graphkit.draw.blocks.rows import Cell, Rows, Step, Wire
from graphkit.draw.layout import Point
from graphkit.ir.ordering import grouped

TRACK = 7
_BELOW_BOX = 8
_BELOW_LABEL = 1
_ABOVE_BOX = 12
_CLEARANCE = 4
_OVERLAP_COST = 10


class _Turn(NamedTuple):
    """A wire's way sideways: from where it comes down to all the places where it goes on."""

    start: float
    ends: list[float]

    @property
    def span(self) -> tuple[float, float]:
        return min(self.start, *self.ends) - _CLEARANCE, max(self.start, *self.ends) + _CLEARANCE


class Channels:
    """Places the rows from y = 0. `seams` are the heights above a row of boxes at which all wires go straight down."""

    def __init__(self, rows: Rows) -> None:
        self.height = 0.0
        self.seams: list[float] = []
        self._turns: dict[tuple[Cell, Wire], float] = {}
        last = len(rows.steps) - 1
        for number, (steps, upper, lower) in enumerate(zip(rows.steps, rows.rows, rows.rows[1:], strict=False)):
            self.height += _BELOW_BOX if _has_box(upper) else _BELOW_LABEL if number else 0
            if 0 < number < last and _has_box(lower):
                self.seams.append(self.height + 1)
            tracks = _tracks(steps)
            self._turns.update({key: self.height + TRACK * (track + 0.5) for key, track in tracks.items()})
            self.height += TRACK * (max(tracks.values(), default=-1) + 1)
            self.height += _ABOVE_BOX if _has_box(lower) and (number or tracks) else 0
            for cell in lower:
                cell.y = self.height
            self.height += max((cell.height for cell in lower), default=0)

    def corners(self, path: Sequence[Step]) -> list[Point]:
        """From the foot of the first cell to the top of the last."""
        first, last = path[0], path[-1]
        points = [(_start(first), first.upper.y + first.upper.height)]
        for step in path:
            if (y := self._turns.get((step.upper, step.wire))) is not None:
                points += [(_start(step), y), (_end(step), y)]
        return [*points, (_end(last), last.lower.y)]


def _has_box(row: Sequence[Cell]) -> bool:
    return any(cell.kind in ("box", "frame") for cell in row)


def _start(step: Step) -> float:
    return step.upper.x + step.upper.outlet(step.wire)


def _end(step: Step) -> float:
    return step.lower.x + step.lower.inlet(step.wire)


def _tracks(steps: Sequence[Step]) -> dict[tuple[Cell, Wire], int]:
    """A track for each wire that turns, in the order that makes the fewest cross."""
    wires = grouped(steps, lambda step: (step.upper, step.wire))
    turns = {key: _Turn(_start(own[0]), list(map(_end, own))) for key, own in wires.items()}
    turns = {key: turn for key, turn in turns.items() if any(abs(end - turn.start) > 0.5 for end in turn.ends)}
    spans = {key: turn.span for key, turn in turns.items()}
    beside = {
        key: [other for other, (left, right) in spans.items() if other != key and left < high and low < right]
        for key, (low, high) in spans.items()
    }

    def cost(above: _Turn, below: _Turn) -> int:
        (low, high), (left, right) = above.span, below.span
        overlaps = any(abs(end - below.start) < _CLEARANCE for end in above.ends)
        return sum(left < end < right for end in above.ends) + (low < below.start < high) + _OVERLAP_COST * overlaps

    def harm(key: tuple[Cell, Wire]) -> int:
        return sum(cost(turns[key], turns[other]) - cost(turns[other], turns[key]) for other in beside[key])

    tracks: dict[tuple[Cell, Wire], int] = {}
    for key in sorted(turns, key=harm):
        tracks[key] = max((tracks[other] + 1 for other in beside[key] if other in tracks), default=0)
    return tracks
