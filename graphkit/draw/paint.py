"""Colours, fault marks and highlights. None of them moves anything."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from graphkit.draw.families import OTHER
from graphkit.draw.labels import amount_text
from graphkit.draw.metric import Metric
from graphkit.draw.metrics.difference import DIFFERENCE, MARK_COLORS
from graphkit.draw.outline import Outline
from graphkit.draw.picture import Box, Picture
from graphkit.draw.scales import PLAIN, UNKNOWN, band_of, quarters, with_infinities
from graphkit.draw.text import clip
from graphkit.draw.units import Group, Leaf, Port, leaves_of
from graphkit.draw.view import View
from graphkit.ir import Node, Value
from graphkit.rewrite.finding import Finding

Marks: TypeAlias = Mapping[int, str]
Faults: TypeAlias = list[tuple[Finding, list[Leaf]]]
Legend: TypeAlias = list[tuple[str, str]]


@dataclass
class Style:
    """`shares` is a folded group's make-up, as (colour, fraction). `figure` is the number behind the colour."""

    color: str = ""
    shares: list[tuple[str, float]] = field(default_factory=list)
    figure: str = ""
    errors: int = 0
    warnings: int = 0
    messages: list[str] = field(default_factory=list)
    marks: Counter[str] = field(default_factory=Counter)
    trace: str = ""


@dataclass
class Paint:
    """`styles` are keyed by the boxes' ids. `retyped` are the values whose type a comparison found changed."""

    styles: dict[str, Style]
    legend: Legend = field(default_factory=list)
    traced: bool = False
    retyped: Collection[Value] = ()


def locate(outline: Outline, finding: Finding) -> list[Leaf]:
    """The leaves that show a finding: its nodes, or else its values and the outputs that they are."""
    flow = outline.flow
    things: list[Leaf] = [outline.nodes[uid] for uid in finding.uids if uid in outline.nodes]
    if not things:
        for value in filter(None, map(outline.values_named.get, finding.values)):
            things += flow.ports_of(value) or [value]
    return [leaf for leaf in map(flow.home, things) if leaf is not None]


def marked_leaves(outline: Outline, marks: Marks) -> list[tuple[Leaf, str]]:
    nodes = [(outline.nodes[uid], mark) for uid, mark in marks.items() if uid in outline.nodes]
    return [
        (outline.flow.absorbed.get(node, node), "changed" if node in outline.flow.absorbed else mark)
        for node, mark in nodes
    ]


def paint(
    picture: Picture,
    outline: Outline,
    view: View,
    faults: Faults,
    marks: Iterable[tuple[Leaf, str]],
    retyped: Collection[Value],
) -> Paint:
    result = Paint({box.id: Style() for box in picture.boxes}, retyped=retyped)
    styles, box_of = result.styles, picture.box_of
    for finding, leaves in faults:
        for style in [styles[item] for item in {box_of[leaf].id for leaf in leaves if leaf in box_of}]:
            style.errors += finding.severity == "error"
            style.warnings += finding.severity == "warning"
            if len(style.messages) < 3:
                style.messages.append(clip(finding.message, 300))
    for leaf, mark in marks:
        if leaf in box_of:
            styles[box_of[leaf].id].marks[mark] += 1
    for box in picture.boxes if retyped else ():
        if (box.unit.value if isinstance(box.unit, Port) else box.unit) in retyped:
            styles[box.id].marks["changed"] = 1
    boxes = [box for box in picture.boxes if isinstance(box.unit, Node | Group)]
    if view.metric is DIFFERENCE:
        result.legend = _by_difference(boxes, styles)
    else:
        result.legend = (_by_category if view.metric.colors else _by_amount)(boxes, styles, outline, view.metric)
    _trace(result, picture, outline, view)
    return result


def _by_category(boxes: list[Box], styles: dict[str, Style], outline: Outline, metric: Metric) -> Legend:
    colors, categories = dict(metric.colors or {}), outline.measured(metric)
    colors.setdefault("other", OTHER.color)
    seen: set[str] = set()
    for box in boxes:
        nodes = [leaf for leaf in leaves_of(box.unit) if isinstance(leaf, Node)]
        kinds = Counter([kind if kind in colors else "other" for kind in map(categories.get, nodes)])
        seen.update(kinds)
        shares = [(color, kinds[kind] / len(nodes)) for kind, color in colors.items() if kinds[kind]]
        if isinstance(box.unit, Group):
            styles[box.id].shares = shares
        else:
            styles[box.id].color = shares[0][0]
    return [(kind, color) for kind, color in colors.items() if kind in seen]


def _by_difference(boxes: list[Box], styles: dict[str, Style]) -> Legend:
    seen = set()
    for box in boxes:
        style = styles[box.id]
        marks = [mark for mark in MARK_COLORS if style.marks[mark]]
        seen.update(marks)
        if isinstance(box.unit, Group):
            style.shares = [(MARK_COLORS[mark], style.marks[mark] / style.marks.total()) for mark in marks]
        else:
            style.color = MARK_COLORS[marks[0]] if marks else PLAIN
    return [*((mark, color) for mark, color in MARK_COLORS.items() if mark in seen), ("unchanged", PLAIN)]


def _by_amount(boxes: list[Box], styles: dict[str, Style], outline: Outline, metric: Metric) -> Legend:
    amounts = {box.id: outline.total(metric, box.unit) for box in boxes}
    # Only NaN differs from itself. An integer may be too large for math.isnan.
    shown = {item: one for item, one in amounts.items() if (one.least == one.least if metric.scale else one.least > 0)}
    finite = [amount.least for amount in shown.values() if abs(amount.least) < math.inf]
    bands = with_infinities((metric.scale or quarters)(finite, metric.format), [one.least for one in shown.values()])
    for item in amounts:
        styles[item].color = PLAIN
    for item, amount in shown.items():
        styles[item].color = band_of(amount.least, bands).color
        styles[item].figure = amount_text(amount, metric.format)
    unknown = [item for item, amount in amounts.items() if item not in shown and not amount.exact]
    for item in unknown:
        styles[item].color = UNKNOWN
    legend = [(band.label, band.color) for band in bands]
    if any(band.color == PLAIN for band in bands):
        return legend
    is_exact = all(amount.exact for amount in shown.values())
    none = "none" if is_exact else "none (≥: with open sizes at 1, and without what is unknown)"
    return [*legend, *[("unknown", UNKNOWN)] * bool(unknown), (none, PLAIN)]


def _trace(result: Paint, picture: Picture, outline: Outline, view: View) -> None:
    unit = outline.resolve(view.trace)
    if unit is None:
        return
    starts = unit.leaves if isinstance(unit, Group) else list(filter(None, [outline.flow.home(unit)]))
    reached = {"origin": set(starts)}
    for direction in ("down", "up"):
        if view.direction in (direction, "both"):
            reached[direction] = outline.flow.reach(starts, upstream=direction == "up")
    result.traced = True
    for role, leaves in reversed(reached.items()):
        for box in {picture.box_of[leaf] for leaf in leaves if leaf in picture.box_of}:
            result.styles[box.id].trace = role
