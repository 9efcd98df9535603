"""Each value's error along the depth of the model, as SVG that takes the width it is given."""

import math
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

from graphkit.blame import Suspect
from graphkit.display.errors import Errors, suspect_item
from graphkit.draw import node_id, value_id
from graphkit.draw.metrics.measured import relative_error
from graphkit.draw.text import clip
from graphkit.messages import percentage

_MAX_POINTS = 400
_RINGED = 3
_DECADES = 8
# In percent of the picture. NaN has a line of its own above the axis, and equal values one below.
_LEFT, _RIGHT, _OVER, _TOP, _BOTTOM, _UNDER = 12, 97, 9, 19, 76, 85
_MUTED = "fill:var(--gk-muted,#5a6577)"


class _Point(NamedTuple):
    depth: float
    error: float
    item: str
    name: str
    rank: int | None


def error_plot(errors: Errors) -> str:
    """A point's `data-id` is its node in the later model. Of a long model, each stretch shows its worst value."""
    points = _points(errors)
    if not points:
        return ""
    exponents = [math.log10(point.error) for point in points if 0 < point.error < math.inf] or [0]
    top = math.floor(max(exponents)) + 1
    decades = max(2, min(_DECADES, top - math.floor(min(exponents))))

    def height(error: float) -> float:
        if not 0 < error < math.inf:
            return _OVER if error else _UNDER
        return _TOP + (_BOTTOM - _TOP) * min(1, (top - math.log10(error)) / decades)

    ticks = {percentage(10.0**power): 10.0**power for power in range(top, top - decades - 1, -((decades + 3) // 4))}
    ticks |= {
        label: end for label, end in (("NaN, inf", math.inf), ("equal", 0)) if any(p.error == end for p in points)
    }
    parts = [part for label, error in ticks.items() for part in _tick(label, height(error))]
    parts.append(
        f'<text x="{_RIGHT}%" y="97%" text-anchor="end" style="{_MUTED}">error, from inputs to outputs →</text>'
    )
    for point in sorted(points, key=lambda point: -(point.rank or math.inf)):  # The worst lies on top.
        parts.append(_dot(point, _LEFT + 2 + (_RIGHT - _LEFT - 2) * point.depth, height(point.error)))
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" class="gk-plot" width="480" height="170" font-size="11" '
        f'font-family="Helvetica,Arial,sans-serif" aria-label="Error along the depth">'
        f'<rect class="gk-plot-paper" width="100%" height="100%" fill="#fff"/>{"".join(parts)}</svg>'
    )


def _points(errors: Errors) -> list[_Point]:
    """Without the shapes, masks and constants that are equal, which would only draw a line."""
    ranks = {_plotted(one, errors): (rank, one) for rank, one in reversed([*enumerate(errors.suspects[:_RINGED], 1)])}
    shown = [one for one in errors.deviations if one.sqnr_db != math.inf or errors.is_activation(one.after)]
    points, ringed = [], []
    for place, one in enumerate(shown):
        item = node_id(one.after.producer) if one.after.producer else value_id(one.after)
        points.append(_Point(place / max(len(shown) - 1, 1), relative_error(one.sqnr_db), item, one.after.name, None))
        if ranked := ranks.pop(value_id(one.after), None):
            ringed.append(points[-1]._replace(rank=ranked[0], item=suspect_item(ranked[1]) or item))
    stride = -(-len(points) // _MAX_POINTS) or 1
    stretches = (points[start : start + stride] for start in range(0, len(points), stride))
    return [max(stretch, key=lambda point: point.error) for stretch in stretches] + ringed


def _plotted(suspect: Suspect, errors: Errors) -> str:
    """A quantised result is plotted where it has become a float again."""
    own = suspect.own
    same = [one.after for one in errors.deviations if one.before is own.before]
    return value_id(own.after if own.after in same or not same else same[0])


def _tick(label: str, y: float) -> Iterator[str]:
    ends = f'x1="{_LEFT}%" x2="{_RIGHT + 1}%" y1="{y:.1f}%" y2="{y:.1f}%"'
    yield f'<line {ends} style="stroke:var(--gk-line,#d5dae2)"/>'
    yield f'<text x="{_LEFT - 1}%" y="{y:.1f}%" dy="4" text-anchor="end" style="{_MUTED}">{label}</text>'


def _dot(point: _Point, x: float, y: float) -> str:
    is_alarming = point.rank is not None or point.error == math.inf
    color = "var(--gk-error,#d1242f)" if is_alarming else "var(--gk-accent,#1a66d2)"
    title = escape(f"{clip(point.name, 120)}: {percentage(point.error)}")
    mark = f'<circle cx="{x:.2f}%" cy="{y:.1f}%" r="{7 if point.rank else 2.5}" style="fill:{color}"/>'
    if point.rank:
        style = "fill:var(--gk-bg,#fff);font-weight:700"
        mark += f'<text x="{x:.2f}%" y="{y:.1f}%" dy="4" text-anchor="middle" style="{style}">{point.rank}</text>'
    return f'<g data-id="{point.item}"><title>{title}</title>{mark}</g>'
