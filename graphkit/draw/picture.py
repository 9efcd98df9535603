"""What one view shows: boxes, the frames around them and the edges between them, before any has a place."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from graphkit.draw.units import Group, GroupKind, Leaf, Unit
from graphkit.ir import Value


class Row(NamedTuple):
    """A line inside a box. `link` is the id of what a click on it leads to."""

    kind: Literal["module", "weight", "attribute", "far", "plain"]
    label: str
    text: str
    link: str = ""


@dataclass(eq=False)
class Frame:
    """An unfolded group."""

    group: Group
    parent: "Frame | None"
    title: str = ""
    note: str = ""
    width: int = 0

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 1


@dataclass(eq=False)
class Box:
    """A node, a port or a folded group. `far_inputs` and `far_outputs` are the values that have no drawn edge.

    `note` stands beside the title: a module's class.
    """

    id: str
    unit: Unit
    frame: Frame | None
    far_inputs: dict[Value, None] = field(default_factory=dict)
    far_outputs: dict[Value, list[str]] = field(default_factory=dict)
    title: str = ""
    note: str = ""
    subtitle: str = ""
    rows: list[Row] = field(default_factory=list)
    width: int = 0
    height: int = 0

    def frames(self) -> Iterator[Frame]:
        """The frames around it, innermost first."""
        frame = self.frame
        while frame is not None:
            yield frame
            frame = frame.parent

    def enclosing(self, *kinds: GroupKind) -> Frame | None:
        """The innermost frame of one of these kinds."""
        return next((frame for frame in self.frames() if frame.group.kind in kinds), None)


@dataclass(eq=False)
class Edge:
    """Without values, it ties a Loop or an If to a body. A `hidden` one only keeps the body below its node.

    The lower its `rank`, the more it belongs to the main path.
    """

    source: Box
    target: Box
    values: dict[Value, None] = field(default_factory=dict)
    captured: bool = False
    hidden: bool = False
    span: int = 1
    rank: int = 0
    label: str = ""
    label_width: int = 0


@dataclass(eq=False)
class Picture:
    """`frames` lists a frame before those inside it. `far` edges are too long or too many to draw.

    A picture of more than a few nodes `is_blocks`: it is laid out as a block diagram, not by Graphviz.
    """

    root: Group
    is_blocks: bool = False
    boxes: list[Box] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    far: list[Edge] = field(default_factory=list)
    box_of: dict[Leaf, Box] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
