"""What a diagram opens on: the whole model, unfolded where its weight is, as far as can be read in the room.

A module that holds nearly all the nodes always opens. Other groups are tried heaviest first, by their share of the
parameters, multiply-adds and nodes, and stay open if the picture still fits at a readable scale.
"""

from collections.abc import Iterator
from typing import NamedTuple

from graphkit.draw.blocks import READABLE_SCALE, SMALLEST_SCALE, in_columns, lay_out_blocks
from graphkit.draw.boxes import label_boxes
from graphkit.draw.metrics.costs import MACS, PARAMETERS
from graphkit.draw.outline import Outline
from graphkit.draw.partition import MAX_FLAT
from graphkit.draw.scopes import own_module
from graphkit.draw.units import Group, Unit, leaves_of
from graphkit.draw.view import Room
from graphkit.draw.visible import unfolded
from graphkit.ir import Node

_WRAPPED_SHARE = 0.85
_MIN_WEIGHT = 0.05
_HEAVY = 0.3
_HEAVY_SCALE = 0.78  # To see into so much of the model is worth smaller text.
_DEEPER = 0.6  # Breadth before depth.
_FRAME_COST, _WIRE_COST = 0.03, 0.09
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


class _Fit(NamedTuple):
    """The scale at which a picture shows whole, and the harm that cutting it into columns does, as a weight."""

    scale: float
    untidiness: float = 0


def _choose(outline: Outline, root: Group, room: Room) -> list[Group]:
    if len(root.leaves) <= MAX_FLAT:
        whole = list(_all_within(outline, root))
        if not outline.is_blocks or not _is_better_folded(outline, whole, room):
            return whole
    return _by_weight(outline, root, room)


def _is_better_folded(outline: Outline, whole: list[Group], room: Room) -> bool:
    """A small graph's modules fold if it is hard to read, and its bodies only if that brings all of it into view."""
    if any(group.kind == "scope" for group in whole[1:]):
        return _fit(outline, whole, room).scale < READABLE_SCALE
    return len(whole) > 1 and _fit(outline, whole, room).scale < SMALLEST_SCALE <= _fit(outline, whole[:1], room).scale


def _by_weight(outline: Outline, root: Group, room: Room) -> list[Group]:
    """Tries the heaviest group first, and keeps each that fits and is worth the cuts that it causes."""
    opened = _with_wrapped(outline, root)
    waiting = _candidates(outline, root, opened, 1)
    fit = _fit(outline, opened, room)
    for _ in range(_MAX_TRIES):
        is_sparse = sum(len(outline.children(group)) - 1 for group in opened) < _SPARSE
        worthy = [group for group in waiting if is_sparse or waiting[group][0] >= _MIN_WEIGHT]
        steps = [_with_wrapped(outline, group) for group in sorted(worthy, key=waiting.__getitem__, reverse=True)]
        outlines = [step for step in steps if _is_outline(outline, step[-1])]
        if not (step := next(iter(outlines or (steps if is_sparse else ())), None)):
            break
        weight, factor = waiting.pop(step[0])
        tried = _fit(outline, opened + step, room)
        needed = min(fit.scale, _least_scale(weight, is_sparse))
        if tried.scale >= needed and (is_sparse or weight >= tried.untidiness - fit.untidiness):
            opened, fit = opened + step, tried
            waiting |= _candidates(outline, root, step, factor * _DEEPER)
    return opened


def _least_scale(weight: float, is_sparse: bool) -> float:
    if weight < _HEAVY:
        return READABLE_SCALE
    return SMALLEST_SCALE if is_sparse else _HEAVY_SCALE


def _fit(outline: Outline, groups: list[Group], room: Room) -> _Fit:
    picture = unfolded(outline, groups[0], set(groups))
    if len(picture.boxes) > _MAX_BOXES:
        return _Fit(0)
    label_boxes(picture, outline)
    layout = in_columns(picture, lay_out_blocks(picture), room)
    frames = sum(map(len, layout.continued.values()))
    return _Fit(room.scale_for(layout.width, layout.height), _FRAME_COST * frames + _WIRE_COST * layout.side_wires)


def _candidates(outline: Outline, root: Group, step: list[Group], factor: float) -> dict[Group, tuple[float, float]]:
    """The groups that a step has brought into view: each one's weight, and the factor that is in it."""
    found: dict[Group, tuple[float, float]] = {}
    for group in step:
        inner = _groups_in(outline, group)
        factor *= group.count if _first_turn(outline, group) else 1  # That turn stands for the others.
        found |= {one: (factor * _weight(outline, one, root), factor) for one in inner if one not in step}
    return found


def _first_turn(outline: Outline, group: Group) -> Group | None:
    """Of a repeat that unfolds to its first turn and a box for the rest."""
    children = outline.children(group)
    is_split = group.kind == "repeat" and len(children) < group.count
    return children[0] if is_split and isinstance(children[0], Group) else None


def _with_wrapped(outline: Outline, group: Group) -> list[Group]:
    """With what must open too, for anything new to show: a module that is nearly all of it, or its first turn."""
    step = [group]
    least = _WRAPPED_SHARE * _count_nodes(group)
    while True:
        wrapped = (one for one in _groups_in(outline, step[-1]) if one.kind == "scope" and len(one.leaves) >= least)
        if turn := _first_turn(outline, step[-1]):
            least = _WRAPPED_SHARE * len(turn.leaves)
        if not (inner := turn or next(wrapped, None)):
            return step
        step.append(inner)


def _all_within(outline: Outline, root: Group) -> Iterator[Group]:
    groups = [root]
    for group in groups:
        yield group
        groups += [child for child in outline.children(group) if isinstance(child, Group)]


def _groups_in(outline: Outline, group: Group) -> list[Group]:
    """Without those that are never worth unfolding unasked."""
    children = outline.children(group)
    return [one for one in children if isinstance(one, Group) and one.kind not in ("list", "glue", "shapes", "run")]


def _count_nodes(unit: Unit) -> int:
    return sum(type(leaf) is Node for leaf in leaves_of(unit))


def _weight(outline: Outline, group: Group, root: Group) -> float:
    """Its mean share of the parameters and the multiply-adds, and to a lesser degree of the nodes."""
    amounts = [(outline.total(cost, group).least, outline.total(cost, root).least) for cost in (PARAMETERS, MACS)]
    shares = [part / whole for part, whole in [*amounts, *amounts, (len(group.leaves), len(root.leaves))] if whole]
    return sum(shares) / len(shares)


def _is_outline(outline: Outline, group: Group) -> bool:
    """Whether unfolding it shows architecture rather than single operators."""
    children = outline.children(group)
    loose = sum(isinstance(child, Node) and not own_module(child, group.module) for child in children)
    return group.kind != "control" and 2 * loose <= len(children) + 1
