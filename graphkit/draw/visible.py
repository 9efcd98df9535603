"""From an outline to the boxes and edges on screen."""

from collections.abc import Collection, Set

from graphkit.draw.flow import Flow
from graphkit.draw.main_path import rank_edges, set_minor_edges_aside
from graphkit.draw.outline import Outline
from graphkit.draw.picture import Box, Edge, Frame, Picture
from graphkit.draw.stubs import set_far_edges_aside
from graphkit.draw.units import Group, Leaf, Unit, leaves_of, unit_id
from graphkit.ir import Node, Value
from graphkit.messages import counted

_FOCUS_BOXES = 80
_FOCUS_FAN = 12
_FOCUS_RADIUS = 2


def _with_edges(picture: Picture, outline: Outline, hidden: Set[Node]) -> Picture:
    flow = outline.flow
    if hidden:
        picture.notes.append(f"{counted(len(hidden), 'node')} of shape arithmetic hidden")
    _connect(picture, flow, hidden)
    if len(picture.box_of) + len(hidden) < len(outline.root.leaves) or picture.root is not outline.root:
        _note_consumers_outside(picture, flow, hidden)
    set_minor_edges_aside(picture, flow)
    set_far_edges_aside(picture)
    rank_edges(picture, flow)
    return picture


def _add_box(picture: Picture, unit: Unit, frame: Frame | None, hidden: Set[Node]) -> None:
    leaves = [leaf for leaf in leaves_of(unit) if leaf not in hidden] if hidden else leaves_of(unit)
    if leaves or not leaves_of(unit):
        box = Box(unit_id(unit), unit, frame)
        picture.boxes.append(box)
        picture.box_of.update(dict.fromkeys(leaves, box))


def unfolded(outline: Outline, root: Group, opened: Collection[Group], hidden: Set[Node] = frozenset()) -> Picture:
    picture = Picture(root, outline.is_blocks)
    pending: list[tuple[Unit, Frame | None]] = [(child, None) for child in reversed(outline.children(root))]
    while pending:
        unit, frame = pending.pop()
        if isinstance(unit, Group) and unit in opened and not all(leaf in hidden for leaf in unit.leaves):
            picture.frames.append(Frame(unit, frame))
            pending += [(child, picture.frames[-1]) for child in reversed(outline.children(unit))]
        else:
            _add_box(picture, unit, frame, hidden)
    return _with_edges(picture, outline, hidden)


def neighbourhood(outline: Outline, centre: Leaf, hidden: Set[Node]) -> Picture:
    flow = outline.flow
    near = {centre: 0}
    for step, sign in ((flow.sources, -1), (flow.targets, 1)):
        ring = [centre]
        limit = len(near) + _FOCUS_BOXES // 2
        for distance in range(1, _FOCUS_RADIUS + 1):
            found = [other for leaf in ring for other in _beside(flow, leaf, step(leaf))[:_FOCUS_FAN]]
            ring = [leaf for leaf in dict.fromkeys(found) if leaf not in near and leaf not in hidden]
            ring = ring[: limit - len(near)]
            near.update(dict.fromkeys(ring, sign * distance))
    picture = Picture(outline.root)
    for leaf in sorted(near, key=near.__getitem__):
        _add_box(picture, leaf, None, hidden)
    return _with_edges(picture, outline, hidden)


def _beside(flow: Flow, leaf: Leaf, neighbours: list[Leaf]) -> list[Leaf]:
    """An If has no body inputs to lead on from it, so its exit counts as next to it."""
    return [*neighbours, flow.exits[leaf]] if isinstance(leaf, Node) and leaf in flow.exits else neighbours


def _connect(picture: Picture, flow: Flow, hidden: Set[Node]) -> None:
    box_of, origin, scope_of = picture.box_of, flow.origin, flow.wiring.scope_of
    edges: dict[tuple[Box, Box], Edge] = {}

    def between(source: Box, target: Box) -> Edge:
        return edges.get((source, target)) or edges.setdefault((source, target), Edge(source, target))

    for box in picture.boxes:
        for leaf, value in flow.entering(box.unit):
            if leaf in hidden or origin[value] in hidden:
                continue
            if (source := box_of.get(origin[value])) is None:
                box.far_inputs[value] = None
                continue
            edge = between(source, box)
            edge.values[value] = None
            edge.captured |= scope_of[leaf] is not value.scope if isinstance(leaf, Node) else _returns_outer(box, value)
    for edge in edges.values():
        if len(edge.values) > 1:
            edge.values = dict.fromkeys(flow.largest_first(edge.values))
    for leaf, producers in flow.links.items():
        for producer in producers:
            if leaf in box_of and box_of.get(producer) not in (None, box_of[leaf]):
                between(box_of[producer], box_of[leaf])
    _hang_bodies(picture, edges)
    picture.edges = list(edges.values())


def _returns_outer(port: Box, value: Value) -> bool:
    frame = port.enclosing("graph")
    return frame is not None and frame.group.path != value.scope.path


def _hang_bodies(picture: Picture, edges: dict[tuple[Box, Box], Edge]) -> None:
    """Keeps all of a body below its node, though a branch has no inputs to tie it there."""
    heads: dict[Frame, Box] = {}
    owners: dict[Box, Frame] = {}
    for box in picture.boxes:
        around = [frame for frame in box.frames() if frame.group.kind == "control"]
        if around and box.unit is around[0].group.units[0]:
            heads[around.pop(0)] = box
        if around and around[0] in heads:
            owners[box] = around[0]
    fed = {target for source, target in edges if target in owners and owners[target] in source.frames()}
    for box, frame in owners.items():
        if box not in fed:
            is_body = isinstance(box.unit, Group) and box.frame is frame
            edges[heads[frame], box] = Edge(heads[frame], box, hidden=not is_body)


def _note_consumers_outside(picture: Picture, flow: Flow, hidden: Set[Node]) -> None:
    for leaf, box in picture.box_of.items():
        for value in filter(None, flow.writes(leaf)):
            for consumer in value.consumers:
                if consumer not in picture.box_of and consumer not in hidden and consumer not in flow.absorbed:
                    box.far_outputs.setdefault(value, []).append(unit_id(consumer))
