"""The words on a group, folded or unfolded, and the room that they need."""

import re

from graphkit.draw.labels import amount_text, type_text
from graphkit.draw.measures import (
    GROUP_HEIGHT,
    HEADER_HEIGHT,
    NAME_SIZE,
    NOTE_GAP,
    PADDING,
    ROW_HEIGHT,
    SMALL_SIZE,
    SUBTITLE_HEIGHT,
    TITLE_SIZE,
    round_up,
    rows_width,
    title_width,
)
from graphkit.draw.metrics.costs import MACS, PARAMETERS
from graphkit.draw.outline import Outline
from graphkit.draw.picture import Box, Frame
from graphkit.draw.text import clip, width
from graphkit.draw.titles import counts_its_members, members_of, telling_operators, title_of
from graphkit.draw.units import Group, Port, is_minor
from graphkit.ir import Value
from graphkit.messages import counted

_TITLE_LENGTH = 44
_MIN_WIDTH = 180
_TOGGLE_WIDTH = 24


def label_frame(frame: Frame, outline: Outline) -> None:
    frame.title = _title(frame.group)
    frame.note = _note(frame.group, outline) if frame.group.kind == "scope" else ""
    frame.width = round_up(_heading_width(frame, NAME_SIZE) + 2 * PADDING)


def label_group(box: Box, group: Group, outline: Outline) -> None:
    """Its rows must be there already."""
    minor = is_minor(group)
    box.title = _title(group)
    box.note = "" if minor else _note(group, outline)
    box.subtitle = _minor_subtitle(group, box.title, outline) if minor else _amounts(group, outline)
    # A node more or less inside must not move the layout.
    subtitle = width(re.sub(r"^[\d,]+", "0,000", box.subtitle), SMALL_SIZE)
    needed = max(_heading_width(box, NAME_SIZE if minor else TITLE_SIZE), subtitle, rows_width(box)) + 2 * PADDING
    box.width = round_up(needed) if minor else max(_MIN_WIDTH, round_up(needed, 20))
    head = HEADER_HEIGHT + 2 + SUBTITLE_HEIGHT * bool(box.subtitle) if minor else GROUP_HEIGHT
    box.height = head + ROW_HEIGHT * len(box.rows)


def _heading_width(titled: Box | Frame, size: int) -> float:
    note = width(titled.note, SMALL_SIZE) + NOTE_GAP if titled.note else 0
    return _TOGGLE_WIDTH + title_width(titled.title, size) + note


def _title(group: Group) -> str:
    title = clip(title_of(group), _TITLE_LENGTH)
    if group.kind == "function":
        return f"function {title}"
    return f"{title}  ×{group.count:,}" if group.count > 1 and counts_its_members(group) else title


def _note(group: Group, outline: Outline) -> str:
    """Its class, or the one that all of a repeat's modules have."""
    if group.kind == "scope":
        return outline.class_of(group.path)
    if group.count == 1:
        return ""
    if not counts_its_members(group):
        return f"in {group.count:,} stages"
    classes = {outline.class_of(unit.path) if isinstance(unit, Group) else "" for _, unit in members_of(group)}
    return classes.pop() if len(classes) == 1 else ""


def _amounts(group: Group, outline: Outline) -> str:
    count = len(outline.nodes_in(group))
    parts = [counted(count, "node") if count else counted(len(group.leaves), "value")]
    for metric, unit in ((PARAMETERS, "params"), (MACS, "MACs")):
        if (amount := outline.total(metric, group)).least:
            parts.append(f"{amount_text(amount)} {unit.removesuffix('s') if amount.least == 1 else unit}")
    return " · ".join(parts)


def _minor_subtitle(group: Group, title: str, outline: Outline) -> str:
    if group.kind == "list":
        return _ports_text(group, outline) or _amounts(group, outline)
    if group.kind == "shapes" or len(title.split(" · ")) == len(group.leaves):
        return ""
    nodes = counted(len(outline.nodes_in(group)), "node")
    return f"{nodes}: {clip(telling_operators(group, most=2), 36)}" if group.title else nodes


def _ports_text(group: Group, outline: Outline) -> str:
    """How many there are of the one type that they share; empty if they share none."""
    values = [leaf.value if isinstance(leaf, Port) else leaf for leaf in group.leaves]
    by_fact = {outline.analysis.fact(value) if isinstance(value, Value) else None: value for value in values}
    shared = type_text(outline.analysis, values[0]) if len(by_fact) == 1 and isinstance(values[0], Value) else ""
    return shared and f"{len(values):,} × {clip(shared, 40)}"
