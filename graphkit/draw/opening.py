"""What a diagram opens on: the whole model, unfolded where its weight is, as far as can be read in the room."""

from collections.abc import Iterator

from graphkit.draw.blocks import READABLE_SCALE, in_columns, lay_out_blocks
from graphkit.draw.boxes import label_boxes
from graphkit.draw.metrics.costs import MACS, PARAMETERS
from graphkit.draw.outline import Outline
from graphkit.draw.partition import MAX_FLAT
from graphkit.draw.picture import Picture
from graphkit.draw.scopes import own_module
from graphkit.draw.units import Group, Unit, leaves_of
from graphkit.draw.view import Room
from graphkit.draw.visible import unfolded
from graphkit.ir import Node

_WRAPPED_SHARE = 0.85
_MIN_WEIGHT = 0.05
_MAX_BOXES = 40
_SPARSE = 7
_MAX_TRIES = 16


def readable_opening(outline: Outline, root: Group, room: Room) -> list[Group]:
    """The groups to unfold, outer ones first. After a small edit they stay the same, so that nothing moves."""
    key = root.id, room
    if key not in outline.openings:
        earlier = outline.earlier_openings.get(key)
        if earlier and all(_is_much_as_before(outline, item, children) for item, children in earlier.items()):
            outline.openings[key] = earlier
        else:
            outline.openings[key] = {group.id: len(outline.children(group)) for group in _choose(outline, root, room)}
    return [outline.groups[item] for item in outline.openings[key]]


def _is_much_as_before(outline: Outline, item: str, children: int) -> bool:
    group = outline.resolve(item)
    return isinstance(group, Group) and abs(len(outline.children(group)) - children) <= 2


def _choose(outline: Outline, root: Group, room: Room) -> list[Group]:
    def scale(groups: list[Group]) -> float:
        picture = _picture(outline, groups)
        if len(picture.boxes) > _MAX_BOXES:
            return 0
        layout = in_columns(picture, lay_out_blocks(picture), room)
        return room.scale_for(layout.width, layout.height)

    if len(root.leaves) <= MAX_FLAT:
        whole = list(_all_within(outline, root))
        if not outline.is_blocks or scale(whole) >= READABLE_SCALE:
            return whole
    opened = list(_wrappers(outline, root))
    waiting = {child: _weight(outline, child, root) for group in opened for child in _groups_in(outline, group)}
    for group in opened[1:]:
        del waiting[group]
    needed = min(READABLE_SCALE, scale(opened))
    for _ in range(_MAX_TRIES):
        is_sparse = sum(len(outline.children(group)) - 1 for group in opened) < _SPARSE
        worthy = [group for group in waiting if is_sparse or waiting[group] >= _MIN_WEIGHT]
        worthy.sort(key=waiting.__getitem__, reverse=True)
        group = next((group for group in worthy if _is_outline(outline, group)), None)
        if (group := group or (worthy[0] if worthy and is_sparse else None)) is None:
            break
        del waiting[group]
        step = _with_first_turn(outline, group)
        if all(_is_outline(outline, one) or is_sparse for one in step) and scale(opened + step) >= needed:
            opened += step
            # What lies in the first turn stands for the same in all the others.
            turns = group.count if step[1:] else 1
            waiting.update({one: turns * _weight(outline, one, root) for one in _groups_in(outline, step[-1])})
    return opened


def _with_first_turn(outline: Outline, group: Group) -> list[Group]:
    """To unfold a repeat of like turns tells nothing new unless the first of them is unfolded too."""
    inner = _groups_in(outline, group)
    return [group, inner[0]] if group.kind == "repeat" and len(inner) == 2 and inner[1].kind == "run" else [group]


def _picture(outline: Outline, groups: list[Group]) -> Picture:
    picture = unfolded(outline, groups[0], set(groups))
    label_boxes(picture, outline)
    return picture


def _all_within(outline: Outline, root: Group) -> Iterator[Group]:
    groups = [root]
    for group in groups:
        yield group
        groups += [child for child in outline.children(group) if isinstance(child, Group)]


def _groups_in(outline: Outline, group: Group) -> list[Group]:
    """Without those that are never worth unfolding unasked."""
    children = outline.children(group)
    return [one for one in children if isinstance(one, Group) and one.kind not in ("list", "glue", "shapes")]


def _wrappers(outline: Outline, root: Group) -> Iterator[Group]:
    """The root and, within it, each module that holds nearly all of the nodes."""
    least = _WRAPPED_SHARE * _count_nodes(root)
    group: Group | None = root
    while group is not None:
        yield group
        inner = _groups_in(outline, group)
        group = next((one for one in inner if one.kind == "scope" and len(one.leaves) >= least), None)


def _count_nodes(unit: Unit) -> int:
    return sum(type(leaf) is Node for leaf in leaves_of(unit))


def _weight(outline: Outline, group: Group, root: Group) -> float:
    """Its mean share of the parameters, the multiply-adds and the nodes."""
    amounts = [(outline.total(cost, group).least, outline.total(cost, root).least) for cost in (PARAMETERS, MACS)]
    shares = [part / whole for part, whole in [*amounts, (len(group.leaves), len(root.leaves))] if whole]
    return 0 if group.kind == "run" else sum(shares) / len(shares)


def _is_outline(outline: Outline, group: Group) -> bool:
    """Whether unfolding it shows architecture rather than single operators."""
    children = outline.children(group)
    loose = sum(isinstance(child, Node) and not own_module(child, group.module) for child in children)
    return group.kind not in ("run", "control") and 2 * loose <= len(children) + 1
