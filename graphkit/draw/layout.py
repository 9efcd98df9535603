"""Where everything goes, and how Graphviz decides that for a few nodes, in a process of its own."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from typing import NamedTuple, TypeAlias

from graphkit.draw.dot import geometry_dot
from graphkit.draw.picture import Picture

TIMEOUT_SECONDS = 20
MARGIN = 16
_PYGRAPHVIZ = (
    "import sys, pygraphviz;"
    "sys.stdout.buffer.write(pygraphviz.AGraph(string=sys.stdin.read()).draw(format='json0', prog='dot'))"
)

Point: TypeAlias = tuple[float, float]


class Rect(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Route(NamedTuple):
    """A chain of cubic Bézier curves, the tip of its arrow, and the middle of its label.

    A square one has corners for its points, up to the tip, and its label lies on it rather than beside it.
    """

    points: list[Point]
    tip: Point
    label: Point | None
    is_square: bool = False


@dataclass
class Layout:
    """Keyed by position in the picture's lists, with y growing downwards. `problem` says why Graphviz was not used.

    A frame that runs on into further columns has their pieces in `continued`. It may be cut at `seams`.
    `side_wires` counts the wires that go from column to column beside the main one.
    """

    width: float
    height: float
    boxes: dict[int, Rect] = field(default_factory=dict)
    frames: dict[int, Rect] = field(default_factory=dict)
    routes: dict[int, Route] = field(default_factory=dict)
    continued: dict[int, list[Rect]] = field(default_factory=dict)
    seams: list[float] = field(default_factory=list)
    side_wires: int = 0
    problem: str = ""


def has_graphviz() -> bool:
    """pygraphviz is left out where it has no wheel: on Windows on Arm."""
    return bool(find_spec("pygraphviz") or shutil.which("dot"))


def lay_out(picture: Picture) -> Layout:
    """A picture is always placed: in one column, should Graphviz crash or run out of time."""
    if not picture.boxes:
        return Layout(240, 60)
    try:
        return _cached_layout(geometry_dot(picture))
    except subprocess.TimeoutExpired:
        return _column(picture, f"Graphviz took over {TIMEOUT_SECONDS} s")
    except (subprocess.CalledProcessError, OSError, ValueError, KeyError):
        return _column(picture, "Graphviz failed")


def run_graphviz(source: str) -> bytes:
    """Graphviz's JSON for a DOT source, from the `dot` on PATH or else from pygraphviz's own copy."""
    dot = shutil.which("dot")
    command = [dot, "-Tjson0"] if dot else [sys.executable, "-P", "-c", _PYGRAPHVIZ]
    return subprocess.run(
        command, input=source.encode(), capture_output=True, timeout=TIMEOUT_SECONDS, check=True
    ).stdout


@lru_cache(maxsize=64)
def _cached_layout(source: str) -> Layout:
    graph = json.loads(run_graphviz(source))
    left, bottom, right, top = map(float, graph["bb"].split(","))
    layout = Layout(right - left + 2 * MARGIN, top - bottom + 2 * MARGIN)

    def point(text: str) -> Point:
        x, y = map(float, text.split(",")[-2:])
        return x - left + MARGIN, top - y + MARGIN

    for item in graph["objects"]:
        if item["name"].startswith("cluster"):
            x0, y0, x1, y1 = map(float, item["bb"].split(","))
            layout.frames[int(item["name"].removeprefix("cluster"))] = Rect(*point(f"{x0},{y1}"), x1 - x0, y1 - y0)
        else:
            (x, y), width, height = point(item["pos"]), float(item["width"]) * 72, float(item["height"]) * 72
            layout.boxes[int(item["name"][1:])] = Rect(x - width / 2, y - height / 2, width, height)
    for edge in graph.get("edges", ()):
        if edge.get("pos", "").startswith("e,"):
            tip, *points = map(point, edge["pos"].split(";")[0].split())
            layout.routes[int(edge["id"])] = Route(points, tip, point(edge["lp"]) if "lp" in edge else None)
    return layout


def direct_route(source: Rect, target: Rect) -> Route:
    """For an edge that Graphviz did not route: down if it can, else round the right side."""
    x0, y0 = source.x + source.width / 2, source.y + source.height
    x1, y1 = target.x + target.width / 2, target.y
    if 0 < y1 - y0 < 90:
        middle = (y0 + y1) / 2
        return Route([(x0, y0), (x0, middle), (x1, middle), (x1, y1 - 6)], (x1, y1), None)
    x0, y0 = source.x + source.width, source.y + source.height * 0.7
    x1, y1 = target.x + target.width, target.y + target.height * 0.3
    bulge = max(x0, x1) + min(110, 30 + abs(y1 - y0) / 8)
    return Route([(x0, y0), (bulge, y0), (bulge, y1), (x1 + 6, y1)], (x1, y1), None)


def _column(picture: Picture, problem: str) -> Layout:
    inset, gap = 10, 30
    widest = max([box.width for box in picture.boxes] + [frame.width for frame in picture.frames])
    width = widest + 2 * inset * max((frame.depth for frame in picture.frames), default=0)
    layout = Layout(width + 2 * MARGIN + 100, 0, problem=f"{problem}, so the boxes are in one column")
    numbers = {frame: number for number, frame in enumerate(picture.frames)}
    y: float = MARGIN
    for number, box in enumerate(picture.boxes):
        around = list(box.frames())[::-1]
        for frame in around:
            if numbers[frame] not in layout.frames:
                indent = inset * (frame.depth - 1)
                layout.frames[numbers[frame]] = Rect(MARGIN + indent, y, width - 2 * indent, 0)
                y += gap
        layout.boxes[number] = Rect(MARGIN + (width - box.width) / 2, y, box.width, box.height)
        y += box.height
        for frame in reversed(around):
            y += inset / 2
            rect = layout.frames[numbers[frame]]
            layout.frames[numbers[frame]] = rect._replace(height=y - rect.y)
        y += gap
    layout.height = y
    return layout
