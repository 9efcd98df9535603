"""Each frame is laid out by itself, innermost first, and is then one cell in the frame around it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from graphkit.draw.blocks.channels import Channels
from graphkit.draw.blocks.rows import Cell, Link, Rows, Wire
from graphkit.draw.blocks.spacing import space_out
from graphkit.draw.layout import MARGIN, Layout, Point, Rect, Route
from graphkit.draw.measures import LABEL_HEIGHT
from graphkit.draw.picture import Box, Edge, Frame, Picture

PADDING = 10
TITLE_HEIGHT = 28


@dataclass
class _Level:
    """What lies directly in one frame, or in none. `origin` is where its rows start."""

    cells: list[Cell] = field(default_factory=list)
    links: dict[Link, None] = field(default_factory=dict)
    labels: dict[Wire, Cell] = field(default_factory=dict)
    corners: dict[Link, list[Point]] = field(default_factory=dict)
    seams: list[float] = field(default_factory=list)
    origin: Point = (MARGIN, MARGIN)

    def arrange(self) -> Cell:
        """Gives the cell that just holds its rows."""
        rows = Rows(self.cells, list(self.links), self.labels)
        width, channels = space_out(rows), Channels(rows)
        self.corners = {link: channels.corners(path) for link, path in rows.paths.items()}
        self.seams = channels.seams
        inlets = {link.wire: points[0][0] for link, points in self.corners.items() if link.source is None}
        outlets = {link.wire: points[-1][0] for link, points in self.corners.items() if link.target is None}
        return Cell("frame", width, channels.height, inlets, outlets)

    def placed(self, x: float, y: float) -> Point:
        return self.origin[0] + x, self.origin[1] + y


def lay_out_blocks(picture: Picture) -> Layout:
    return _Nesting(picture).layout()


class _Nesting:
    def __init__(self, picture: Picture) -> None:
        self.picture = picture
        self.levels = {frame: _Level() for frame in (None, *picture.frames)}
        self.cells: dict[Box | Frame, Cell] = {}
        for box in picture.boxes:
            self.cells[box] = Cell("box", box.width, box.height)
            self.levels[box.frame].cells.append(self.cells[box])
            for frame in box.frames():
                self._add_frame(frame)
        for frame in picture.frames:
            self._add_frame(frame)
        self.ways = {edge: list(self._way(edge)) for edge in sorted(picture.edges, key=lambda edge: edge.rank)}
        self.labels: dict[Edge, tuple[_Level, Cell]] = {}
        for edge, way in self.ways.items():
            for level, link in way:
                level.links[link] = None
                if edge.label and link.source and link.target and link.wire not in level.labels:
                    level.labels[link.wire] = Cell(
                        "label", edge.label_width, LABEL_HEIGHT * (edge.label.count("\n") + 1)
                    )
                    self.labels[edge] = level, level.labels[link.wire]

    def _add_frame(self, frame: Frame) -> None:
        if frame not in self.cells:
            self.cells[frame] = Cell("frame")
            self.levels[frame.parent].cells.append(self.cells[frame])

    def _way(self, edge: Edge) -> Iterator[tuple[_Level, Link]]:
        """Out of the frames around its source, across the frame that holds both ends, and in to its target."""
        wire = None if edge.hidden else (edge.source, next(iter(edge.values), None), edge.captured)
        around_source, around_target = list(edge.source.frames()), list(edge.target.frames())
        shared = [frame for frame in around_source if frame in around_target]
        out: list[Box | Frame] = [edge.source, *around_source[: len(around_source) - len(shared)]]
        into: list[Box | Frame] = [edge.target, *around_target[: len(around_target) - len(shared)]]
        for inner, frame in zip(out[:-1], around_source, strict=False):
            yield self.levels[frame], Link(self.cells[inner], None, wire)
        yield self.levels[shared[0] if shared else None], Link(self.cells[out[-1]], self.cells[into[-1]], wire)
        for inner, frame in reversed(list(zip(into[:-1], around_target, strict=False))):
            yield self.levels[frame], Link(None, self.cells[inner], wire)

    def layout(self) -> Layout:
        indents = {frame: self._arrange(frame) for frame in reversed(self.picture.frames)}
        whole = self.levels[None].arrange()
        layout = Layout(whole.width + 2 * MARGIN, whole.height + 2 * MARGIN)
        for number, frame in enumerate(self.picture.frames):
            rect = layout.frames[number] = self._rect(self.cells[frame], self.levels[frame.parent])
            self.levels[frame].origin = rect.x + indents[frame], rect.y + TITLE_HEIGHT
        for number, box in enumerate(self.picture.boxes):
            layout.boxes[number] = self._rect(self.cells[box], self.levels[box.frame])
        for number, edge in enumerate(self.picture.edges):
            if all(link in level.corners for level, link in self.ways[edge]):
                layout.routes[number] = self._route(edge)
        layout.seams = sorted(level.placed(0, y)[1] for level in self.levels.values() for y in level.seams)
        return layout

    def _arrange(self, frame: Frame) -> float:
        """Gives the frame's cell its size and its ports, and says how far in its rows start."""
        inner, cell = self.levels[frame].arrange(), self.cells[frame]
        cell.width, cell.height = max(inner.width + 2 * PADDING, frame.width), inner.height + TITLE_HEIGHT + 2
        indent = (cell.width - inner.width) / 2
        cell.inlets = {wire: x + indent for wire, x in inner.inlets.items()}
        cell.outlets = {wire: x + indent for wire, x in inner.outlets.items()}
        return indent

    def _rect(self, cell: Cell, level: _Level) -> Rect:
        return Rect(*level.placed(cell.x, cell.y), cell.width, cell.height)

    def _route(self, edge: Edge) -> Route:
        points = [level.placed(*point) for level, link in self.ways[edge] for point in level.corners[link]]
        label = None
        if edge in self.labels:
            level, cell = self.labels[edge]
            label = level.placed(cell.x + cell.width / 2, cell.y + cell.height / 2)
        return Route(points, points[-1], label, is_square=True)
