"""Types and shapes as users write them."""

import difflib
import re
from typing import Any

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.ir import Dim, Expr, Fact, dtypes, symbol
from graphkit.ir.dims import parse_size
from graphkit.limits import MAX_RANK

_TYPE = re.compile(r"\s*([\w?]*)\s*(?:\[(.*)\]|\((.*)\))?\s*", re.DOTALL)
_WRAPPED = re.compile(r"\s*(sequence|optional)\s*<(.*)>\s*", re.DOTALL)
_MAX_LENGTH = 4096
_ALIASES = {
    **{dtypes.schema_name(dtype): dtype for dtype in dtypes.ALL},
    **{dtype: dtype for dtype in dtypes.ALL},
    "half": "float16",
    "long": "int64",
    "str": "object",
}
_FORM = 'write it like "float32[batch,3,224,224]"'


def parse_type(text: str) -> Fact:
    """Reads "float32[batch,3]". The dtype or the shape may be left out; "?" and -1 are unknown sizes."""
    if len(text) > _MAX_LENGTH:
        raise GraphkitError(f"a type of {len(text):,} characters is too long; {_FORM}")
    container: list[str] = []
    inner = text
    while (wrapped := _WRAPPED.fullmatch(inner)) and len(container) < 4:
        container.append(wrapped[1])
        inner = wrapped[2]
    match = _TYPE.fullmatch(inner.strip())
    if match is None or not inner.strip():
        raise GraphkitError(f"cannot read the type {text!r}; {_FORM}")
    listed = match[2] if match[2] is not None else match[3]
    shape = None if listed is None else _shape([_parse_dim(part, text) for part in _split(listed)])
    return Fact(_dtype(match[1]), shape, container=tuple(container))


def _dtype(name: str) -> str | None:
    if name in ("", "?"):
        return None
    if name.lower() not in _ALIASES:
        close = difflib.get_close_matches(name.lower(), _ALIASES, 1)
        raise GraphkitError(f"{name!r} is not a dtype; " + (f"did you mean {close[0]!r}?" if close else _FORM))
    return _ALIASES[name.lower()]


def _split(listed: str) -> list[str]:
    """At the commas outside parentheses. A trailing comma is allowed, as in a tuple."""
    parts, depth = [""], 0
    for character in listed:
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts if parts[-1].strip() else parts[:-1]


def _parse_dim(part: str, whole: str) -> Dim:
    part = part.strip()
    if part in ("?", "*", "None", "-1"):
        return None
    if len(part) > 2 and part[0] == part[-1] and part[0] in "'\"":
        return symbol(part[1:-1])
    size = parse_size(part)
    if size is None and not re.fullmatch(r"[^\W\d][\w .:]*", part):
        raise GraphkitError(f"cannot read the size {part!r} in {whole!r}: give a number, a name or '?'")
    return symbol(part) if size is None else size


def _shape(sizes: list[Dim]) -> tuple[Dim, ...]:
    if len(sizes) > MAX_RANK:
        raise GraphkitError(f"a shape has at most {MAX_RANK} axes, not {len(sizes)}")
    for size in sizes:
        if isinstance(size, int) and not 0 <= size < 2**63:
            raise GraphkitError(f"{size} is not a valid size")
    return tuple(sizes)


def _given_dim(size: Any) -> Dim:
    if size is None or isinstance(size, Expr):
        return size
    if isinstance(size, str):
        return _parse_dim(size, size)
    if isinstance(size, int | np.integer) and not isinstance(size, bool):
        return None if size == -1 else int(size)
    raise GraphkitError(f"{size!r} is not a size: give a whole number, a name or None")


def shape_of(sizes: Any) -> tuple[Dim, ...]:
    """A shape as a user writes it in Python: numbers, names and None."""
    if not isinstance(sizes, tuple | list):
        raise GraphkitError(f"a shape is a tuple or a list, not {type(sizes).__name__}")
    return _shape([_given_dim(size) for size in sizes])


def type_of(given: Any) -> Fact:
    if isinstance(given, Fact):
        return given
    if isinstance(given, str):
        return parse_type(given)
    if isinstance(given, tuple | list):
        return Fact(None, shape_of(given))
    if hasattr(given, "dtype") and hasattr(given, "shape") and not isinstance(given, type):
        is_text = getattr(given.dtype, "kind", "") in ("U", "S")
        name = "object" if is_text else str(given.dtype).removeprefix("torch.")
        return Fact(_dtype(name), shape_of(tuple(given.shape)))
    raise GraphkitError(f"a {type(given).__name__} is not a type: give a text, a shape or an array; {_FORM}")
