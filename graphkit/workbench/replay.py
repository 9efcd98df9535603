"""Python that replays a session. A model's text only ever appears in it as a literal."""

import io
import math
import os
import re
import tokenize
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from graphkit.draw import printable

_MAX_WRITTEN_ELEMENTS = 1024
_NOT_PLAIN = re.compile(r"[^ -\[\]-~]")
_CLOSING_QUOTE = re.compile(r'"(?=""|"?\Z)')
_NEEDS_VARIABLE = re.compile(r"(?m)^# (Set )?`")
_NUMPY_CALL = re.compile(r"\bnp\.(array|zeros)\(")


class _NoLiteralError(Exception):
    """The value is too large, or of a type that cannot be written out."""


class Variable(str):
    """An argument that the script has defined already."""


@dataclass(frozen=True)
class Upload:
    """A file from the browser, which the script names without its temporary folder."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return repr(self.path.name)


def statement(
    function: str, arguments: Sequence[Any] = (), options: Mapping[str, Any] | None = None, target: str = "model"
) -> str:
    """`target = function(...)`. A variable replaces an argument that has no literal, and a comment says so."""
    comments = []

    def argument(value: Any, variable: str) -> str:
        if isinstance(value, Variable):
            return value
        if isinstance(value, Upload):
            comments.append("# Uploaded from the browser: put a copy beside the notebook.")
            return _string(value.path.name)
        try:
            return _literal(value)
        except _NoLiteralError:
            comments.append(f"# Set `{variable}` to what was passed here: it cannot be written out.")
            return variable

    source = "source" if target == "model" else f"{target}_source"
    written = [argument(value, source if function == "gk.load" else "value") for value in arguments]
    written += [f"{name}={argument(value, name)}" for name, value in (options or {}).items()]
    return "\n".join([*dict.fromkeys(comments), f"{target and f'{target} = '}{function}({', '.join(written)})"])


def comment(text: str) -> str:
    return f"# {printable(text)}"


def commented_out(code: str) -> str:
    return re.sub(r"(?m)^(?!# )", "# ", code)


def retargeted(code: str, old: str, new: str) -> str:
    """The same statements on another variable. Literals stay as they are."""
    if old == new:
        return code
    lines = code.split("\n")
    for token in reversed(list(tokenize.generate_tokens(io.StringIO(code).readline))):
        (row, start), (_, end) = token.start, token.end
        if token.type == tokenize.COMMENT:
            lines[row - 1] = lines[row - 1].replace(f"`{old}`", f"`{new}`")
        elif token.type == tokenize.NAME and token.string == old and not lines[row - 1].startswith("=", end):
            lines[row - 1] = lines[row - 1][:start] + new + lines[row - 1][end:]
    return "\n".join(lines)


def optional(statements: list[str]) -> list[str]:
    """As comments, if one needs a variable from the user: the script is to give its model without that."""
    if not any(map(_NEEDS_VARIABLE.search, statements)):
        return statements
    return list(map(commented_out, statements))


def script(statements: Iterable[str]) -> str:
    body = "".join(f"{one}\n" for one in statements)
    imports = ["import graphkit as gk"] + ["import numpy as np"] * bool(_NUMPY_CALL.search(body))
    return "\n".join([*imports, "", body])


def _literal(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return _string(os.fsdecode(value))
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return _literal(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if value is None or type(value) in (bool, int, float):
        return repr(value)
    if isinstance(value, list | tuple):
        items = ", ".join(map(_literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_literal(key)}: {_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size <= _MAX_WRITTEN_ELEMENTS:
        if value.size == 0:
            return f'np.zeros({value.shape}, "{value.dtype.name}")'
        return f'np.array({_literal(value.tolist())}, "{value.dtype.name}")'
    raise _NoLiteralError


def _string(text: str) -> str:
    """Pasted text keeps its lines; a name stays on one."""
    lines = [_NOT_PLAIN.sub(lambda match: repr(match[0])[1:-1], line) for line in text.split("\n")]
    if len(lines) <= 2:
        return '"' + "\\n".join(lines).replace('"', '\\"') + '"'
    return '"""\\\n' + _CLOSING_QUOTE.sub(r'\\"', "\n".join(lines)) + '"""'
