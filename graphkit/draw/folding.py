"""Which groups a view has open, within a budget of boxes."""

from collections.abc import Collection
from dataclasses import dataclass, field

from graphkit.draw.opening import readable_opening
from graphkit.draw.outline import Outline
from graphkit.draw.partition import MAX_FLAT
from graphkit.draw.units import Group, Leaf
from graphkit.draw.view import View

MAX_BOXES = 300
_MARKED_BOXES = 70


@dataclass
class Folding:
    """`refolded` tells that groups which the user had opened were closed to make room."""

    root: Group
    unfolded: set[Group] = field(default_factory=set)
    refolded: bool = False


def fold(outline: Outline, view: View, marked: Collection[Leaf] = ()) -> Folding:
    """With `marked` leaves, the opening view unfolds towards them and leaves the rest folded."""
    entered = outline.resolve(view.root)
    root = entered if isinstance(entered, Group) else outline.root
    is_small = len(root.leaves) <= MAX_FLAT
    if view.opening == "unfolded" or (is_small and (marked or view.opening == "folded")):
        opening = _everything(outline, root)
    elif view.opening == "folded":
        opening = []
    else:
        opening = towards(outline, root, set(marked)) if marked else readable_opening(outline, root, view.room)
    age = {group.id: -1 - position for position, group in enumerate(opening)}
    age.update((group, position) for position, group in enumerate(view.unfolded))
    parents: dict[Group, Group] = {}
    wanted = [root]
    for group in wanted:
        children = outline.children(group)
        for child in children:
            if not isinstance(child, Group) or child.id in view.folded:
                continue
            # Opening a box only to find one more box would waste a click.
            if child.id in age or (_is_only_content(child, group, children) and group.id in view.unfolded):
                age.setdefault(child.id, age.get(group.id, 0))
                parents[child] = group
                wanted.append(child)
    return _within_budget(outline, root, sorted(wanted[1:], key=lambda group: -age[group.id]), parents)


def _is_only_content(child: Group, group: Group, children: Collection[object]) -> bool:
    return len(children) == 1 or (group.kind == "control" and len(child.leaves) <= MAX_FLAT)


def _within_budget(outline: Outline, root: Group, newest_first: list[Group], parents: dict[Group, Group]) -> Folding:
    folding = Folding(root, {root})
    boxes = len(outline.children(root))
    for group in newest_first:
        path: list[Group] = []
        while group not in folding.unfolded:
            path.append(group)
            group = parents[group]
        extra = sum(len(outline.children(step)) for step in path)
        if boxes + extra <= MAX_BOXES:
            folding.unfolded.update(path)
            boxes += extra
        elif len(folding.unfolded) > 1:
            folding.refolded = True
        else:
            # The way down to the newest group is too much by itself, so the picture starts further in.
            while extra > MAX_BOXES:
                extra -= len(outline.children(path.pop()))
            return Folding(path[-1], set(path), refolded=True)
    return folding


def _everything(outline: Outline, root: Group) -> list[Group]:
    """Level by level, as far as the budget goes."""
    unfolded = [root]
    boxes = len(outline.children(root))
    for group in unfolded:
        for child in outline.children(group):
            if isinstance(child, Group) and boxes < MAX_BOXES:
                boxes += len(outline.children(child))
                unfolded.append(child)
    return unfolded


def towards(outline: Outline, root: Group, marked: set[Leaf]) -> list[Group]:
    """The groups to open for marked leaves: depth first, so that of many the first are seen in full."""
    unfolded: list[Group] = []
    boxes = 1
    pending = [root] if marked else []
    while pending and boxes < _MARKED_BOXES:
        unfolded.append(pending.pop())
        children = outline.children(unfolded[-1])
        boxes += len(children) - 1
        inner = [child for child in children if isinstance(child, Group) and not marked.isdisjoint(child.leaves)]
        pending += reversed(inner)
    return unfolded
