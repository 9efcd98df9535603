"""A route's points as SVG path data."""

import math

from graphkit.draw.layout import Point

_CORNER_RADIUS = 8


def curved_path(points: list[Point]) -> str:
    start, *curves = (f"{x:.0f} {y:.0f}" for x, y in points)
    return f"M{start}C{' '.join(curves)}"


def square_path(points: list[Point]) -> str:
    """With round corners, and short of the tip by the arrow's length."""
    points = list(dict.fromkeys((round(x), round(y)) for x, y in [*points[:-1], (points[-1][0], points[-1][1] - 6)]))
    turns = [b for a, b, c in zip(points, points[1:], points[2:], strict=False) if a[0] != c[0] and a[1] != c[1]]
    points = [points[0], *turns, points[-1]]

    def towards(corner: Point, other: Point) -> str:
        share = min(0.5, _CORNER_RADIUS / math.dist(corner, other))
        return " ".join(f"{a + (b - a) * share:.0f}" for a, b in zip(corner, other, strict=True))

    corners = zip(points, points[1:], points[2:], strict=False)
    bends = "".join(f"L{towards(b, a)}Q{b[0]} {b[1]} {towards(b, c)}" for a, b, c in corners)
    return f"M{points[0][0]} {points[0][1]}{bends}L{points[-1][0]} {points[-1][1]}"
