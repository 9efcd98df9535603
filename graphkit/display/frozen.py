"""Scenes and details worked out ahead, for a page that has no kernel to ask."""

from collections import deque
from collections.abc import Callable

from graphkit.display.comparison_state import ComparisonExplorer
from graphkit.display.explorer import Explorer
from graphkit.display.sections import Json
from graphkit.draw import Group, value_id

_MAX_BOXES = 3000
_MAX_VISITED_LEAVES = 200_000
_WHOLLY_UNFOLDED = 120


def freeze(explorer: Explorer) -> Json:
    """The view, and a page for each folded group, outer ones first, as far as a budget goes. Reads no large weights."""
    frozen = _empty(explorer.scene())
    _add_pages(frozen, explorer, "", lambda details: details)
    return frozen


def freeze_pair(pair: ComparisonExplorer) -> Json:
    """The side-by-side view, with its pages and details keyed by side."""
    frozen = _empty(pair.scene())
    for side, explorer in (("before", pair.before), ("after", pair.after)):
        _add_pages(frozen, explorer, f"{side} ", pair.with_changes)
    return frozen


def _empty(scene: Json) -> Json:
    return {"scene": scene, "pages": {}, "details": {}, "documentation": {}, "is_whole": True}


def _add_pages(frozen: Json, explorer: Explorer, prefix: str, finish: Callable[[Json | None], Json | None]) -> None:
    pending = deque([explorer])
    boxes = leaves = 0
    while pending and boxes < _MAX_BOXES and leaves < _MAX_VISITED_LEAVES:
        page = pending.popleft()
        picture = page.drawing.picture
        frozen["pages"][prefix + picture.root.id] = page.scene()
        for item in _items(page):
            if prefix + item not in frozen["details"]:
                _keep(frozen, prefix + item, finish(page.details(item, read_weights=False)))
        boxes += len(picture.boxes)
        leaves += len(picture.box_of)
        folded = [box.unit for box in picture.boxes if isinstance(box.unit, Group)]
        pending += [explorer.inside(group, unfolded=len(group.leaves) <= _WHOLLY_UNFOLDED) for group in folded]
    frozen["is_whole"] &= not pending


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
