"""Which edges say what they carry, and in what words."""

import re
from collections.abc import Collection, Iterator

from graphkit.draw.labels import short_name, type_text
from graphkit.draw.measures import SMALL_SIZE, round_up
from graphkit.draw.picture import Box, Edge, Picture
from graphkit.draw.text import clip, width
from graphkit.draw.units import Group, Port
from graphkit.infer.analysis import Analysis
from graphkit.ir import Value

_LINE_BESIDE_EDGE = 30
_LINE_ON_WIRE = 44
_NEAR = 2
# Sizes are parted by a comma without a space.
_LONG_SIZE = re.compile(r"(?<=[\[,])(?! )(?:[^,\[\]]|, ){32,}")


def label_edges(picture: Picture, analysis: Analysis, unlabelled: Collection[Box]) -> None:
    """An edge shows its first value, which is the largest, and how many more it has."""
    for edge, value, text in _worth_a_label(picture, analysis, unlabelled):
        label = clip(_LONG_SIZE.sub("…", text[:1000]) if picture.is_blocks else text, 64)
        if _is_named(edge):
            label = f"{short_name(value.name, 18)}: {label}".removesuffix(": ")
        if len(edge.values) > 1:
            label = f"{label} +{len(edge.values) - 1:,}" if label else f"{len(edge.values):,} values"
        if label:
            edge.label = _in_two_lines(label, _LINE_ON_WIRE if picture.is_blocks else _LINE_BESIDE_EDGE)
            widest = max(width(line, SMALL_SIZE) for line in edge.label.split("\n"))
            edge.label_width = round_up(widest) if picture.is_blocks else round_up(widest + 10, 20)


def _worth_a_label(
    picture: Picture, analysis: Analysis, unlabelled: Collection[Box]
) -> Iterator[tuple[Edge, Value, str]]:
    """A value's type is written once: on its port, or else on its shortest edge.

    In a block diagram a box says each type once, and a group that has said one leaves its long edges bare.
    """
    said: dict[Box, set[Value | str]] = {box: set() for box in picture.boxes}
    for edge in sorted(picture.edges, key=lambda edge: (edge.captured, edge.span)):
        if (value := next(iter(edge.values), None)) is None or edge.source in unlabelled:
            continue
        text, earlier = type_text(analysis, value), said[edge.source]
        is_aside = bool(earlier) and edge.span > _NEAR and isinstance(edge.source.unit, Group)
        is_said = is_aside or (text if picture.is_blocks else value) in earlier
        if _is_named(edge) or not (is_said or _has_plain_end(edge)):
            earlier.update((text, value))
            yield edge, value, text


def _is_named(edge: Edge) -> bool:
    return edge.captured and not isinstance(edge.target.unit, Group)


def _has_plain_end(edge: Edge) -> bool:
    """A port has its type on it, and sizes need none."""
    ends = (edge.source.unit, edge.target.unit)
    is_plain = any(isinstance(end, Group) and end.kind in ("list", "shapes") for end in ends)
    return is_plain or isinstance(ends[0], Value) or isinstance(ends[1], Port)


def _in_two_lines(label: str, longest: int) -> str:
    """Long symbolic shapes would otherwise set the picture's width."""
    breaks = [match.end() for match in re.finditer(",", label)]
    if len(label) <= longest or not breaks:
        return label
    middle = min(breaks, key=lambda place: abs(2 * place - len(label)))
    return f"{label[:middle]}\n{label[middle:]}"
