"""A placed and painted picture as SVG. Every word of the model passes through `escape`."""

import math
import re
from functools import cache
from html import escape
from pathlib import Path

from graphkit.draw.layout import MARGIN, Layout, Point, Rect, Route, direct_route
from graphkit.draw.measures import (
    GROUP_HEIGHT,
    HEADER_HEIGHT,
    LABEL_HEIGHT,
    NAME_SIZE,
    NOTE_GAP,
    PADDING,
    ROW_HEIGHT,
    SMALL_SIZE,
    TITLE_SIZE,
    title_width,
)
from graphkit.draw.paint import Paint, Style
from graphkit.draw.paths import curved_path, square_path
from graphkit.draw.picture import Box, Edge, Frame, Picture
from graphkit.draw.scales import PLAIN
from graphkit.draw.text import clip, width
from graphkit.draw.units import Group, is_minor, value_id
from graphkit.ir import Node, Value

STYLESHEET = Path(__file__).with_name("diagram.css")
_MARK_SIGNS = {
    "failed": "fails",
    "nan": "NaN",
    "inf": "inf",
    "divergent": "≠",
    "changed": "~",
    "added": "+",
    "removed": "−",
}
_LEGEND_LINE = 18


def markup(picture: Picture, layout: Layout, paint: Paint) -> str:
    """The picture's elements, for a page that has the stylesheet."""
    rects = {box: layout.boxes[number] for number, box in enumerate(picture.boxes)}
    parts = [
        _frame(frame, rect)
        for number, frame in enumerate(picture.frames)
        for rect in (*layout.continued.get(number, ()), layout.frames[number])
    ]
    # A label lies on its wire, so it comes after the other edges that run there.
    edges = list(enumerate(picture.edges))
    for number, edge in sorted(edges, key=lambda pair: bool(pair[1].label)) if picture.is_blocks else edges:
        if not edge.hidden:
            route = layout.routes.get(number) or direct_route(rects[edge.source], rects[edge.target])
            parts.append(_edge(edge, route, paint))
    parts += [_frame_title(frame, layout.frames[number]) for number, frame in enumerate(picture.frames)]
    parts += _continuations(picture, layout)
    parts += [_box(box, rect, paint.styles[box.id]) for box, rect in rects.items()]
    if not picture.boxes:
        parts.append(_text("gk-muted", MARGIN, 34, "The graph is empty."))
    return f'<g class="gk-diagram{" gk-traced" if paint.traced else ""}">\n' + "\n".join(parts) + "\n</g>"


def document(body: str, layout: Layout, paint: Paint, notes: list[str]) -> str:
    """A file of its own, with the styles and the legend."""
    total_width = max([layout.width, 280, *(width(note, SMALL_SIZE) + 2 * MARGIN for note in notes)])
    x, y = float(MARGIN), layout.height + 8
    footer = []
    for label, color in paint.legend:
        room = width(label, SMALL_SIZE) + 28
        if x + room > total_width:
            x, y = MARGIN, y + _LEGEND_LINE
        footer.append(f'<rect x="{x:.0f}" y="{y - 9:.0f}" width="10" height="10" rx="2" fill="{color}"/>')
        footer.append(_text("gk-muted", x + 14, y, label))
        x += room
    for note in notes:
        y += _LEGEND_LINE
        footer.append(_text("gk-muted", MARGIN, y, note))
    size = f'width="{total_width:.0f}" height="{y + 12:.0f}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {total_width:.0f} {y + 12:.0f}" role="img">\n'
        f'<style>{_plain_styles()}</style>\n<rect {size} fill="#fff"/>\n'
        f'<g transform="translate({(total_width - layout.width) / 2:.0f})">{body}</g>\n'
        f'<g class="gk-diagram">{"".join(footer)}</g>\n</svg>\n'
    )


@cache
def _plain_styles() -> str:
    """With each variable replaced by its default, since many SVG viewers know no CSS variables."""
    styles = re.sub(r"/\*.*?\*/", "", STYLESHEET.read_text(encoding="utf-8"), flags=re.DOTALL)
    return re.sub(r"\s+", " ", re.sub(r"var\(--[\w-]+, ([^)]+)\)", r"\1", styles))


def _text(kind: str, x: float, y: float, text: str) -> str:
    return f'<text class="{kind}" x="{x:.0f}" y="{y:.0f}">{escape(text, quote=False)}</text>'


def _toggle(x: float, y: float, folded: bool) -> str:
    sign = "M-4 0h8M0 -4v8" if folded else "M-4 0h8"
    return (
        f'<g class="gk-toggle" transform="translate({x:.0f} {y:.0f})"><title>{"Unfold" if folded else "Fold"}</title>'
        f'<rect x="-8" y="-8" width="16" height="16" rx="4"/><path d="{sign}"/></g>'
    )


def _frame(frame: Frame, rect: Rect) -> str:
    classes = f"gk-area gk-area-{_parity(frame)} gk-area-{frame.group.kind}"
    return f'<rect class="{classes}" data-area="{frame.group.id}" {_place(rect)} rx="10"/>'


def _frame_title(frame: Frame, rect: Rect) -> str:
    """Drawn after the edges, which may cross it."""
    return (
        f'<g class="gk-frame" data-id="{frame.group.id}" transform="translate({rect.x:.0f} {rect.y:.0f})">'
        f'<rect class="gk-grip" width="{frame.width}" height="24"/>'
        f"{_gap(frame, Rect(6, 7, frame.width - 18, 14))}"
        f"{_toggle(15, 14, folded=False)}{_title('gk-frame-title', 29, 18, frame.title, frame.note)}</g>"
    )


def _continuations(picture: Picture, layout: Layout) -> list[str]:
    """At the head of a column, the innermost frames that go on there say what they are."""
    captions = []
    for number, pieces in layout.continued.items():
        frame = picture.frames[number]
        inner = [
            rect for one, rects in layout.continued.items() if picture.frames[one].parent is frame for rect in rects
        ]
        for rect in pieces:
            if not any(rect.x <= other.x < rect.x + rect.width for other in inner):
                caption, x = f"… {frame.title}", rect.x + PADDING
                captions.append(_gap(frame, Rect(x, rect.y + 3, width(caption, SMALL_SIZE), LABEL_HEIGHT)))
                captions.append(_text("gk-continued", x, rect.y + 13, caption))
    return captions


def _title(kind: str, x: float, y: float, title: str, note: str) -> str:
    """The note is a text of its own, so that a title can be found by its words."""
    after = x + title_width(title, NAME_SIZE if kind == "gk-frame-title" else TITLE_SIZE) + NOTE_GAP
    beside = _text("gk-class", after, y, note) if note else ""
    return _text(kind, x, y, title) + beside


def _edge(edge: Edge, route: Route, paint: Paint) -> str:
    ends = paint.styles[edge.source.id], paint.styles[edge.target.id]
    classes = ["gk-edge"]
    if edge.captured or not edge.values:
        classes.append("gk-captured" if edge.captured else "gk-tie")
    if ends[0].trace and ends[1].trace and (ends[0].trace, ends[1].trace) != ("up", "down"):
        classes.append("gk-on-trace")
    if any(isinstance(box.unit, Node) and paint.styles[box.id].marks["removed"] for box in (edge.source, edge.target)):
        classes.append("gk-gone")
    if any(value in paint.retyped for value in edge.values):
        classes.append("gk-retyped")
    path = square_path(route.points) if route.is_square else curved_path(route.points)
    (x, y), (tip_x, tip_y) = route.points[-1], route.tip
    angle = 90 if route.is_square else math.degrees(math.atan2(tip_y - y, tip_x - x))
    turn = f"translate({tip_x:.0f} {tip_y:.0f})rotate({angle:.0f})"
    arrow = f'<path class="gk-arrow" d="M0 0L-8 -3.5V3.5z" transform="{turn}"/>'
    value = next(iter(edge.values), None)
    names = ", ".join(clip(value.name, 120) for value in list(edge.values)[:6])
    label = _edge_label(edge, route.label, route.is_square) if edge.label and route.label else ""
    return (
        f'<g class="{" ".join(classes)}" data-from="{edge.source.id}" data-to="{edge.target.id}"'
        + (f' data-id="{value_id(value)}"><title>{escape(names)}</title>' if value else ">")
        + f'<path class="gk-line" d="{path}"/>{arrow}{label}</g>'
    )


def _edge_label(edge: Edge, middle: Point, is_on_wire: bool) -> str:
    first, *rest = (escape(line, quote=False) for line in edge.label.split("\n"))
    x, y = middle[0] - (0 if is_on_wire else edge.label_width / 2 - 6), middle[1] + 4 - len(rest) * LABEL_HEIGHT / 2
    second = "".join(f'<tspan x="{x:.0f}" dy="{LABEL_HEIGHT}">{line}</tspan>' for line in rest)
    text = f'<text class="gk-label{" gk-centred" * is_on_wire}" x="{x:.0f}" y="{y:.0f}">{first}{second}</text>'
    if not is_on_wire:
        return text
    frame = next((frame for frame in edge.source.frames() if frame in edge.target.frames()), None)
    return _gap(frame, Rect(x - 4, y - 10, 8, LABEL_HEIGHT * (len(rest) + 1))) + text


def _gap(frame: Frame | None, rect: Rect) -> str:
    """A patch of the frame's colour, so that an edge passes under words and not through them."""
    shade = "paper" if frame is None else "control" if frame.group.kind == "control" else _parity(frame)
    return f'<rect class="gk-on-{shade}" {_place(rect)}/>'


def _parity(frame: Frame) -> str:
    return "odd" if frame.depth % 2 else "even"


def _place(rect: Rect) -> str:
    return f'x="{rect.x:.0f}" y="{rect.y:.0f}" width="{rect.width:.0f}" height="{rect.height:.0f}"'


def _box(box: Box, rect: Rect, style: Style) -> str:
    unit = box.unit
    if isinstance(unit, Group):
        kind, name = f"gk-group gk-group-{unit.kind}", unit.path or box.title
        body = _minor_group(box, unit, style) if is_minor(unit) else _group(box, unit, style)
    elif isinstance(unit, Node):
        kind, name, body = "gk-node", f"{unit.op} {unit.name}".strip(), _node(box, style)
    else:
        value = unit if isinstance(unit, Value) else unit.value
        undefined = isinstance(unit, Value) and unit.origin == "undefined"
        kind, name, body = "gk-port gk-undefined" if undefined else "gk-port", value.name if value else "", _port(box)
    classes = ["gk-item", kind, *(f"gk-{mark}" for mark in _MARK_SIGNS if style.marks[mark])]
    if style.errors or style.warnings:
        classes.append("gk-error" if style.errors else "gk-warning")
    if style.trace:
        classes.append(f"gk-on-trace gk-trace-{style.trace}")
    tooltip = escape("\n".join([clip(name, 300), *style.messages]), quote=False)
    return (
        f'<g class="{" ".join(classes)}" data-id="{box.id}" transform="translate({rect.x:.0f} {rect.y:.0f})">'
        f"<title>{tooltip}</title>{body}{_badges(box, style)}</g>"
    )


def _shape(kind: str, box: Box, radius: float, extra: str = "") -> str:
    return f'<rect class="{kind}" width="{box.width}" height="{box.height}" rx="{radius}"{extra}/>'


def _node(box: Box, style: Style) -> str:
    if box.rows:
        header = (
            f'<path fill="{style.color}" d="M0 {HEADER_HEIGHT}V6q0 -6 6 -6H{box.width - 6}q6 0 6 6V{HEADER_HEIGHT}z"/>'
        )
    else:
        header = f'<rect fill="{style.color}" width="{box.width}" height="{box.height}" rx="6"/>'
    title = _text("gk-op", box.width / 2, 17 if box.rows else 18, box.title)
    return _shape("gk-card", box, 6) + header + _shape("gk-border", box, 6) + title + _rows(box, HEADER_HEIGHT + 2)


def _group(box: Box, group: Group, style: Style) -> str:
    behind = (6, 3) if group.count > 1 else ()
    parts = [_shape("gk-sheet", box, 8, f' x="{offset}" y="{offset}"') for offset in behind]
    parts.append(_shape("gk-card", box, 8))
    x, room = float(PADDING), box.width - 2 * PADDING
    for color, share in style.shares or ([(style.color, 1.0)] if style.color else []):
        parts.append(
            f'<rect fill="{color}" x="{x:.1f}" y="{GROUP_HEIGHT - 11}" width="{share * room:.1f}" height="5"/>'
        )
        x += share * room
    if style.color not in ("", PLAIN):
        parts.append(_shape("gk-tint", box, 8, f' fill="{style.color}"'))
    parts += [_shape("gk-border", box, 8), _toggle(PADDING + 8, 14, folded=True)]
    parts += [_title("gk-title", PADDING + 22, 19, box.title, box.note), _text("gk-muted", PADDING, 35, box.subtitle)]
    return "".join(parts) + _rows(box, GROUP_HEIGHT - 4)


def _minor_group(box: Box, group: Group, style: Style) -> str:
    radius = 14 if group.kind == "list" else 8
    parts = [_shape("gk-sheet", box, radius, ' x="3" y="3"')] if group.kind == "list" else []
    parts.append(_shape("gk-card", box, radius))
    if style.color not in ("", PLAIN):
        parts.append(_shape("gk-tint", box, radius, f' fill="{style.color}"'))
    parts += [_shape("gk-border", box, radius), _toggle(PADDING + 6, 13, folded=True)]
    parts.append(_text("gk-title", PADDING + 19, 17, box.title))
    parts += [_text("gk-muted", PADDING, 33, box.subtitle)] if box.subtitle else []
    return "".join(parts) + _rows(box, box.height - ROW_HEIGHT * len(box.rows) - 4)


def _port(box: Box) -> str:
    radius = min(box.height / 2, 16)
    parts = [_shape("gk-card", box, radius), _shape("gk-border", box, radius)]
    parts.append(_text("gk-name", box.width / 2, 16, box.title))
    if box.subtitle:
        parts.append(_text("gk-muted gk-centred", box.width / 2, 30, box.subtitle))
    return "".join(parts) + _rows(box, box.height - ROW_HEIGHT * len(box.rows) - 4, indent=14)


def _rows(box: Box, top: float, indent: int = PADDING) -> str:
    lines = []
    for number, row in enumerate(box.rows):
        link = f' data-link="{row.link}"' if row.link else ""
        label = f'<tspan class="gk-key">{escape(row.label, quote=False)} </tspan>' if row.label else ""
        place = f'x="{indent}" y="{top + 12 + number * ROW_HEIGHT:.0f}"'
        lines.append(
            f'<text class="gk-row gk-row-{row.kind}" {place}{link}>{label}{escape(row.text, quote=False)}</text>'
        )
    return "".join(lines)


def _badges(box: Box, style: Style) -> str:
    """Signs as well as colours, along the top edge from the right."""
    counted = isinstance(box.unit, Group)
    badges = [("error", f"✕ {style.errors:,}" if counted or style.errors > 1 else "✕")] if style.errors else []
    if style.warnings:
        badges.append(("warning", f"! {style.warnings:,}" if counted or style.warnings > 1 else "!"))
    for mark, sign in _MARK_SIGNS.items():
        if style.marks[mark]:
            count = f"{' ×' * sign.isalpha()}{style.marks[mark]:,}"
            badges.append((mark, sign + count if counted else sign))
    if style.figure:
        badges.append(("figure", style.figure))
    parts = []
    right = box.width + 6.0
    for kind, text in badges:
        room = max(16, width(text, 10, bold=True) + (10 if len(text) > 1 else 7))
        right -= room + 2
        parts.append(
            f'<g class="gk-badge gk-badge-{kind}">'
            f'<rect x="{right + 2:.0f}" y="-9" width="{room:.0f}" height="16" rx="8"/>'
            f"{_text('gk-badge-text', right + 2 + room / 2, 3, text)}</g>"
        )
    return "".join(parts)
