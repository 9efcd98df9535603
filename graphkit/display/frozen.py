"""Scenes and details worked out ahead, for a page that has no kernel to ask."""

from collections import deque

from graphkit.display.comparison_state import ComparisonExplorer
from graphkit.display.explorer import Explorer
from graphkit.display.sections import Json
from graphkit.draw import Group, value_id

_MAX_BOXES = 3000
_MAX_VISITED_LEAVES = 200_000
_WHOLLY_UNFOLDED = 120


def freeze(explorer: Explorer) -> Json:
    """The view, and a page for each folded group, outer ones first, as far as a budget goes. Reads no large weights."""
    frozen: Json = {"scene": explorer.scene(), "pages": {}, "details": {}, "documentation": {}}
    pending = deque([explorer])
    boxes = leaves = 0
    while pending and boxes < _MAX_BOXES and leaves < _MAX_VISITED_LEAVES:
        page = pending.popleft()
        picture = page.drawing.picture
        frozen["pages"][picture.root.id] = page.scene()
        for item in _items(page):
            if item not in frozen["details"]:
                _keep(frozen, item, page.details(item, read_weights=False))
        boxes += len(picture.boxes)
        leaves += len(picture.box_of)
        folded = [box.unit for box in picture.boxes if isinstance(box.unit, Group)]
        pending += [explorer.inside(group, unfolded=len(group.leaves) <= _WHOLLY_UNFOLDED) for group in folded]
    return frozen


def freeze_pair(pair: ComparisonExplorer) -> Json:
    """The side-by-side view, with its details keyed by side."""
    frozen: Json = {"scene": pair.scene(), "pages": {}, "details": {}, "documentation": {}}
    for side, explorer in (("before", pair.before), ("after", pair.after)):
        for item in _items(explorer):
            _keep(frozen, f"{side} {item}", pair.with_changes(explorer.details(item, read_weights=False)))
    return frozen


def _items(explorer: Explorer) -> list[str]:
    picture = explorer.drawing.picture
    items = [box.id for box in picture.boxes] + [frame.group.id for frame in picture.frames]
    items += [value_id(next(iter(edge.values))) for edge in picture.edges if edge.values]
    items += [row.link for box in picture.boxes for row in box.rows if row.link]
    return list(dict.fromkeys(items))


def _keep(frozen: Json, key: str, details: Json | None) -> None:
    """An operator's documentation is stored once; a node's sections hold only its title."""
    if details is not None:
        sections = details["sections"]
        frozen["documentation"].update((section["title"], section) for section in sections if "text" in section)
        frozen["details"][key] = details | {"sections": [s["title"] if "text" in s else s for s in sections]}
