"""Finds a model in what people paste: prose, code fences and quote marks go, line numbers stay."""

import re
from collections.abc import Collection
from typing import TypeVar

from google.protobuf import text_format
from google.protobuf.message import Message

from graphkit.errors import LimitError, LoadError

STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_FENCE = re.compile(r"^[ \t]*(?:```|~~~).*$", re.MULTILINE)
_BRACKETS = re.compile(rf"{STRING}|#.*|([{{<])|([}}>])")
_WEB_SPACES = re.compile(rf"({STRING})|[\xa0\u2002\u2003\u2009\u200b\ufeff]")
_SCALAR = rf"(?:{STRING}|-?\d[\w.+-]*|[A-Z_]+|true|false)"

M = TypeVar("M", bound=Message)


def blank_outside(text: str, start: int, end: int) -> str:
    column = start - text.rfind("\n", 0, start) - 1
    return "\n" * text.count("\n", 0, start) + " " * column + text[start:end]


def unwrap(text: str, landmark: re.Pattern[str]) -> str:
    """Drops quote marks and web spaces, and all but the first code block that holds the landmark, if one does."""
    if not text.isascii():
        text = _WEB_SPACES.sub(lambda match: match[1] or " ", text)
    unquoted = re.sub(r"(?m)^(?:> ?)+", lambda match: " " * len(match[0]), text)
    if (found := landmark.search(unquoted)) and text.startswith(">", text.rfind("\n", 0, found.start()) + 1):
        text = unquoted
    fences = list(_FENCE.finditer(text))
    for opening, closing in zip(fences[::2], fences[1::2], strict=False):
        if landmark.search(text, opening.end(), closing.start()):
            return blank_outside(text, opening.end(), closing.start())
    return text


def isolate_message(text: str, top_level_fields: Collection[str]) -> str:
    """Blanks what stands before and after a protobuf text message. What stands inside it is left for the parser."""
    names = "|".join(top_level_fields)
    # A prose line such as "name: my net" is no field: a scalar must end the line or precede another field.
    field = rf"(?:{names})[ \t]*(?::?\s*[{{<]|:\s*\[|:[ \t]*{_SCALAR}[ \t]*(?:$|[#,;]|\w+[ \t]*[:{{]))"
    starts_field = re.compile(rf"^[ \t]*{field}", re.MULTILINE)
    text = unwrap(text, starts_field)
    first = starts_field.search(text)
    if first is None:
        return text
    start = end = position = first.start()
    if text[:start].rstrip().endswith("\n}"):  # The top of the message is cut off; let the parser say so.
        start = text.rindex("}", 0, start)
    depth = 0
    for line in text[position:].split("\n"):
        adjoins = not text[end:position].strip() if position - end < 4 else False
        if depth > 0 or starts_field.match(text, position) or (adjoins and _is_damaged_field(line, top_level_fields)):
            depth += sum(bool(opens) - bool(closes) for opens, closes in _BRACKETS.findall(line))
            end = position + len(line)
        position += len(line) + 1
    return blank_outside(text, start, end)


def _is_damaged_field(line: str, fields: Collection[str]) -> bool:
    """Dropping such a line as prose would hide a truncation or a typing error."""
    line = line.strip()
    word = re.match(r"[a-z_]*", line)[0]  # type: ignore[index]
    if word and line == word:
        return any(name.startswith(word) for name in fields)
    return bool(re.match(r"""\}|[a-z_]+\s*(?:\{|:\s*["'“])""", line)) or (word in fields and line[len(word)] == ":")


def parse_message(text: str, message: M) -> M:
    """Strict protobuf text parsing, with graphkit's errors."""
    try:
        return text_format.Parse(text, message)
    except RecursionError as error:
        raise LimitError("the text is nested too deeply") from error
    except text_format.ParseError as error:
        cause = re.sub(r"(?s)^\d+(?::\d+)? : (?:'.*': )?", "", str(error))[:300]
        if _BRACKETS.search(text) and sum(bool(o) - bool(c) for o, c in _BRACKETS.findall(text)) > 0:
            cause += " (a brace is never closed, so the text may be truncated)"
        raise LoadError.at(error.GetLine() or text.count("\n") + 1, error.GetColumn() or 1, cause) from error
    except (ValueError, OverflowError, TypeError) as error:
        raise LoadError(f"not valid protobuf text: {error}") from error
