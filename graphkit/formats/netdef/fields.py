"""Finds where a field of protobuf text ends, whatever its name."""

import re
from typing import NamedTuple

from graphkit.formats.pasted import STRING

_CLOSED_STRING = r""""(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'"""
_FIELD = re.compile(rf"([A-Za-z_]\w*+)[ \t]*+(?::?+\s*+([{{<\[])|:[ \t]*+(?:({_CLOSED_STRING}|[\w.+-]++)[,;]?+)?)")
_BRACKET = re.compile(rf"{STRING}|#.*+|([{{<\[])|([}}>\]])")


class Field(NamedTuple):
    """One that is not whole lacks its value or its closing bracket."""

    name: str
    end: int
    is_whole: bool


def top_field(text: str, start: int) -> Field | None:
    """The field that starts at `start`, with all that is nested in it."""
    found = _FIELD.match(text, start)
    if found is None:
        return None
    if not found[2]:
        return Field(found[1], found.end(), bool(found[3]))
    depth = 0
    for bracket in _BRACKET.finditer(text, found.start(2)):
        depth += bool(bracket[1]) - bool(bracket[2])
        if depth == 0:
            return Field(found[1], bracket.end(), True)
    return Field(found[1], len(text), False)
