"""Finds operators that stand outside any net: quoted by an error, or printed one by one."""

import re
from collections.abc import Container
from dataclasses import dataclass

from graphkit.formats.netdef.fields import top_field
from graphkit.formats.pasted import STRING, error_at

# Protobuf writes the fields in this order. An exception's `repr` spells the line end before them.
_START = re.compile(r'(?:(?<![\w.])|(?<=\\n))(?:in|out)put:[ \t\xa0]*+"')
_HEAD = re.compile(rf'(?:(?:input|output|name)[ \t\xa0]*+:[ \t\xa0]*+(?:{STRING})[\s>]*+)++(type:[ \t\xa0]*+")?')
_GAP = re.compile(r"\s*+")
_BETWEEN = re.compile(r"[\s,\[\]]*+")
# A field of an unknown name, as opposed to the words of the message that goes on after the operator.
_STRAY = re.compile(
    r'(?m)[a-z_]\w*+(?:[ \t]*+\{|: (?:-?\d[\w.+-]*+|true|false|[A-Z_]++|"[^"\n]*+")[ \t]*+(?:$|\w++(?::| \{)))'
)


@dataclass(frozen=True, slots=True)
class Quoted:
    start: int
    end: int
    follows_another: bool


def mentions_operator(text: str) -> bool:
    return _next_start(text, 0) is not None


def _next_start(text: str, position: int) -> int | None:
    while start := _START.search(text, position):
        head = _HEAD.match(text, start.start())
        assert head is not None
        if head[1]:
            return start.start()
        position = head.end()
    return None


def quoted_operators(text: str, fields: Container[str]) -> list[Quoted]:
    """`fields` are those of an operator. Raises LoadError for one that is cut off at either end."""
    found: list[Quoted] = []
    end = 0
    while (start := _next_start(text, end)) is not None:
        follows = bool(found) and _BETWEEN.fullmatch(text, end, start) is not None
        end = _end_of_operator(text, start, fields)
        found.append(Quoted(start, end, follows))
    return found


def _end_of_operator(text: str, start: int, fields: Container[str]) -> int:
    position = end = start
    has_type = False
    while field := top_field(text, position):
        if (has_type and field.name in ("input", "output")) or not (
            field.name in fields or _STRAY.match(text, position)
        ):
            return end
        if not field.is_whole:
            raise error_at(text, position, f"the operator is cut short in its field {field.name!r}")
        has_type |= field.name == "type"
        end = field.end
        position = _GAP.match(text, end).end()  # type: ignore[union-attr]
    rest = text[position : position + 20].rstrip()
    if rest.startswith("}"):
        raise error_at(text, position, "this brace closes nothing, so the net's beginning is missing")
    if rest.startswith(("...", "\u2026")) or (rest and any(name.startswith(rest) for name in ("arg", "device_option"))):
        raise error_at(text, position, "the operator is cut short here")
    return end
