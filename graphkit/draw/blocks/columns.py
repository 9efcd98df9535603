"""Wrapping a tall block diagram into columns, as a newspaper does, so that all of it fits a wide canvas."""

import math
from bisect import bisect
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from graphkit.draw.blocks.channels import TRACK
from graphkit.draw.blocks.nesting import PADDING
from graphkit.draw.layout import MARGIN, Layout, Point, Rect
from graphkit.draw.picture import Frame, Picture
from graphkit.draw.view import Room

READABLE_SCALE = 0.86  # The smallest text is then about 10 pixels high.
SMALLEST_SCALE = 0.7
_SCALES = (1.15, 1, 0.93, READABLE_SCALE, 0.8, 0.75, SMALLEST_SCALE)
_MAX_COLUMNS = 6
_MOST_UNEVEN = 4
_MAX_WIRES = 4
# What each costs, as a loss of scale.
_COLUMN_COST, _WIRE_COST, _FRAME_COST, _UNEVEN_COST = 0.04, 0.015, 0.02, 0.06
_WHOLE_FRAME = 0.5
_GUTTER = 20
_CAPTION_HEIGHT = 11
_NESTING = 4  # Between the ends of nested frames at a cut.


class _Cut(NamedTuple):
    """A height at which nothing lies but some frames, and wires at these places from left to right."""

    y: float
    wires: Sequence[int] = ()
    frames: int = 0

    @property
    def cost(self) -> float:
        return _COLUMN_COST + _WIRE_COST * len(self.wires) + _FRAME_COST * self.frames

    @property
    def lanes(self) -> float:
        return TRACK * (len(self.wires) + 1) if self.wires else 0

    @property
    def head(self) -> float:
        """The room above what follows it: for the wires that come in, and to say which frame goes on."""
        return self.lanes + (_CAPTION_HEIGHT + _NESTING * self.frames if self.frames else 0)

    @property
    def foot(self) -> float:
        return self.lanes + _NESTING * self.frames


class _Span(NamedTuple):
    low: float
    high: float


class _Strip(NamedTuple):
    """What lies between two cuts: how far it reaches, each frame drawn tight, and the empty bands to leave out."""

    span: _Span
    frames: dict[Frame, _Span]
    blanks: list[_Span]

    def squeezed(self, x: float) -> float:
        """How far from the strip's left side a place then lies."""
        return x - self.span.low - sum(min(x, high) - low for low, high in self.blanks if low < x)

    @property
    def width(self) -> float:
        return self.squeezed(self.span.high)


class _Column(NamedTuple):
    """A strip in its new place: the cut that ends it, its left side, and how far it has moved down.

    Above `clear_until` it holds only wires.
    """

    strip: _Strip
    end: _Cut
    left: float
    dy: float
    clear_until: float

    def x(self, x: float) -> float:
        return self.left + self.strip.squeezed(x)


def in_columns(picture: Picture, layout: Layout, room: Room) -> Layout:
    """The layout as it is if it can be read whole, or if columns would not be enough for that either."""
    is_hopeless = layout.height * SMALLEST_SCALE > _MAX_COLUMNS * room.height
    if is_hopeless or room.scale_for(layout.width, layout.height) >= READABLE_SCALE:
        return layout
    sheet = _Sheet(picture, layout)
    cuts = [_Cut(MARGIN), *sheet.cuts(room.height * _WHOLE_FRAME), _Cut(layout.height - MARGIN)]
    choices = [[cuts[0], cuts[-1]], *([cuts[0], middle, cuts[-1]] for middle in cuts[1:-1])]
    choices += [one for scale in _SCALES for one in _cheapest(cuts, room.height / scale - 2 * MARGIN)]

    def merit(cuts: list[_Cut]) -> tuple[bool, bool, float]:
        heights = [_height(above, below) for above, below in pairwise(cuts)]
        is_fair = max(heights) < min(room.height / SMALLEST_SCALE, _MOST_UNEVEN * min(heights))
        scale = room.scale_for(*sheet.size(cuts)) if is_fair else 0
        cost = sum(cut.cost for cut in cuts) + _UNEVEN_COST * (1 - min(heights) / max(heights))
        return scale >= SMALLEST_SCALE, scale >= READABLE_SCALE, min(scale, 1) - cost

    best = max(choices, key=merit)
    return sheet.wrapped(best) if best[2:] and merit(best)[0] else layout


def _cheapest(cuts: list[_Cut], tallest: float) -> list[list[_Cut]]:
    """The best way, if there is any, from the first cut to the last in columns no taller than this."""
    best: list[tuple[float, list[_Cut]]] = [(0, cuts[:1])]
    for cut in cuts[1:]:
        shares = ((cost, way, _height(way[-1], cut) / tallest) for cost, way in best)
        ways = [(cost + cut.cost + _UNEVEN_COST * share**2, [*way, cut]) for cost, way, share in shares if share <= 1]
        best += [min(ways, key=lambda way: way[0])] if ways else []
    return [way for _, way in best[-1:] if way[-1] is cuts[-1]]


def _height(above: _Cut, below: _Cut) -> float:
    return above.head + below.y - above.y + below.foot


class _Sheet:
    """A layout in one column, and the strips that it can be cut into."""

    def __init__(self, picture: Picture, layout: Layout) -> None:
        self.picture, self.layout = picture, layout
        self.boxes = {box: layout.boxes[number] for number, box in enumerate(picture.boxes)}
        self.frames = {frame: layout.frames[number] for number, frame in enumerate(picture.frames)}
        lines = {line for route in layout.routes.values() for line in pairwise(route.points)}
        self.lines = [Rect(x, top, 0, bottom - top) for (x, top), (_, bottom) in lines if top < bottom]
        self.labels = [
            Rect(route.label[0] - width / 2, route.label[1], width, 0)
            for number, route in layout.routes.items()
            if route.label and (width := picture.edges[number].label_width)
        ]
        self._strips: dict[tuple[float, float], _Strip] = {}

    def cuts(self, whole: float) -> list[_Cut]:
        """The seams that pass through no box, body or edge that goes back, nor a frame lower than `whole`."""
        solid = [_Span(rect.y - PADDING, rect.y + rect.height) for rect in self.boxes.values()]
        for frame, rect in self.frames.items():
            inside = [place.y for box, place in self.boxes.items() if frame in box.frames()]
            is_whole = frame.group.kind == "control" or rect.height < whole or not inside
            solid.append(_Span(rect.y, rect.y + rect.height if is_whole else min(inside)))
            solid.append(_Span(max(inside, default=rect.y), rect.y + rect.height))
        solid += [_Span(rect.y - TRACK, rect.y + TRACK) for rect in self.labels]
        for number, edge in enumerate(self.picture.edges):
            if number not in self.layout.routes and not edge.hidden:
                solid.append(_Span(self.boxes[edge.target].y, self.boxes[edge.source].y))
        cuts = [self._cut(y) for y in self.layout.seams if not any(low < y < high for low, high in solid)]
        return [cut for cut in cuts if len(cut.wires) <= _MAX_WIRES]

    def _cut(self, y: float) -> _Cut:
        wires = {round(line.x) for line in self.lines if line.y < y <= line.y + line.height}
        return _Cut(y, sorted(wires), sum(rect.y < y < rect.y + rect.height for rect in self.frames.values()))

    def _strip(self, top: float, bottom: float) -> _Strip:
        if (top, bottom) not in self._strips:
            loose = [rect for rect in self.labels + self.lines if top < rect.y + rect.height and rect.y < bottom]
            held: dict[Frame | None, list[_Span]] = {None: [_Span(rect.x, rect.x + rect.width) for rect in loose]}
            for box, rect in self.boxes.items():
                if top <= rect.y < bottom:
                    held.setdefault(box.frame, []).append(_Span(rect.x, rect.x + rect.width))
            frames: dict[Frame, _Span] = {}
            for frame, rect in reversed(self.frames.items()):
                if frame in held:
                    inside = [_Span(one.x, one.x + one.width) for one in loose if _runs_in(one, rect)]
                    low, high = _around(held[frame] + inside)
                    low = max(rect.x, min(low - PADDING, rect.x + rect.width - frame.width))
                    frames[frame] = _Span(low, max(high + PADDING, low + frame.width))
                    held.setdefault(frame.parent, []).append(frames[frame])
            taken = [span for spans in held.values() for span in spans if span not in frames.values()]
            for frame, (low, high) in frames.items():
                taken += [_Span(low, low + frame.width), _Span(high, high)]
            self._strips[top, bottom] = _Strip(_around(held[None] or [_Span(0, 0)]), frames, _blanks(taken))
        return self._strips[top, bottom]

    def size(self, cuts: list[_Cut]) -> tuple[float, float]:
        width = sum(self._strip(above.y, below.y).width for above, below in pairwise(cuts))
        width += sum(_GUTTER + cut.lanes for cut in cuts[1:-1])
        height = max(_height(above, below) for above, below in pairwise(cuts))
        return width + 2 * MARGIN, height + 2 * MARGIN

    def wrapped(self, cuts: list[_Cut]) -> Layout:
        result = Layout(*self.size(cuts), side_wires=sum(len(cut.wires[1:]) for cut in cuts))
        columns: list[_Column] = []
        left: float = MARGIN
        for above, below in pairwise(cuts):
            strip = self._strip(above.y, below.y)
            tops = (rect.y for rect in (*self.boxes.values(), *self.frames.values()) if rect.y >= above.y)
            column = _Column(strip, below, left, MARGIN + above.head - above.y, min(tops, default=below.y))
            columns.append(column)
            left += strip.width + _GUTTER + below.lanes
            for number, (frame, rect) in enumerate(self.frames.items()):
                if span := strip.frames.get(frame):
                    inset, foot = _NESTING * (frame.depth - 1), below.y + _NESTING * below.frames
                    top = rect.y + column.dy if rect.y >= above.y else MARGIN + above.lanes + inset
                    bottom = (rect.y + rect.height if rect.y + rect.height <= below.y else foot - inset) + column.dy
                    piece = Rect(column.x(span.low), top, column.x(span.high) - column.x(span.low), bottom - top)
                    if result.frames.setdefault(number, piece) is not piece:
                        result.continued.setdefault(number, []).append(piece)
        for number, rect in self.layout.boxes.items():
            result.boxes[number] = Rect(*_moved((rect.x, rect.y), columns), rect.width, rect.height)
        for number, route in self.layout.routes.items():
            points = _across(route.points, columns)
            label = route.label and _moved(route.label, columns)
            result.routes[number] = route._replace(points=points, tip=points[-1], label=label)
        return result


def _column_at(y: float, columns: list[_Column]) -> int:
    return bisect([column.end.y for column in columns[:-1]], y - 1e-6)


def _moved(point: Point, columns: list[_Column]) -> Point:
    column = columns[_column_at(point[1], columns)]
    return column.x(point[0]), point[1] + column.dy


def _across(corners: list[Point], columns: list[_Column]) -> list[Point]:
    """A wire that is cut goes under its column, up the gutter and over the next. No two of them cross there."""
    points = [_moved(corners[0], columns)]
    ahead = corners[1:]
    x, top = corners[0]
    while ahead:
        corner = ahead.pop(0)
        for column, following in pairwise(columns[_column_at(top, columns) : _column_at(corner[1], columns) + 1]):
            cut = column.end
            lane = TRACK * sum(wire >= round(x) for wire in cut.wires)
            under, over = cut.y + _NESTING * cut.frames + column.dy + lane, MARGIN + lane - TRACK
            beside = column.left + column.strip.width + _GUTTER / 2 + lane
            points += [(column.x(x), under), (beside, under), (beside, over)]
            # A wire that is about to turn comes down where it is bound, or it would go past there and back.
            turns_at_once = ahead[1:] and corner[1] <= following.clear_until and ahead[0][1] == corner[1]
            if turns_at_once and round(ahead[0][0]) not in cut.wires and ahead[1][1] <= following.end.y:
                x, corner = ahead.pop(0)[0], ahead.pop(0)
            points.append((following.x(x), over))
        points.append(_moved(corner, columns))
        x, top = corner
    return points


def _runs_in(rect: Rect, frame: Rect) -> bool:
    is_between = frame.x < rect.x and rect.x + rect.width < frame.x + frame.width
    return is_between and frame.y < rect.y + rect.height and rect.y < frame.y + frame.height


def _blanks(taken: list[_Span]) -> list[_Span]:
    blanks, reached = [], math.inf
    for number, (low, high) in enumerate(sorted(taken)):
        if low - reached > 2 * PADDING:
            blanks.append(_Span(reached + PADDING, low - PADDING))
        reached = max(reached, high) if number else high
    return blanks


def _around(spans: Iterable[_Span]) -> _Span:
    lows, highs = zip(*spans, strict=True)
    return _Span(min(lows), max(highs))
