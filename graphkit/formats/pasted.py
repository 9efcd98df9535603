"""Finds a model in what people paste: prose, code fences and quote marks go, line numbers stay."""

import ast
import re
from collections import Counter
from itertools import islice
from os.path import commonprefix

from graphkit.errors import LoadError

# Repeats are possessive, and an unclosed string ends with its line, so that no text makes a search quadratic.
_DOUBLE_QUOTED = r'"(?:[^"\\\n]++|\\.)*+"?+'
STRING = rf"""{_DOUBLE_QUOTED}|'(?:[^'\\\n]++|\\.)*+'?+"""
# What may stand before a model on its first line: `Out[3]:`, a logger's words, an opening quote or tag.
AFTER_LEAD = r"""(?:^|(?<=[:"'`>\]])|(?<=\ -\ ))[ \t]*+"""
_CLOSER = re.compile(r"""(?<!`)(?:"{3}|'{3}|`++|(?:</code>)?</pre>|</code>)\)?[ \t]*+$""", re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*+(?:`{3,}+|~{3,}+)(?:[\w+-]++[ \t]*+$)?", re.MULTILINE)
_REPR = re.compile(rf"\s*+(?:Out ?\[\d*\]:\s*+)?({STRING})\s*+")
_WEB_SPACES = re.compile(rf"({STRING})|[\xa0\u2002\u2003\u2009\u200b\ufeff]")
# A time, a level, `[rank0]`, `(Worker pid=7)`, a container's `web_1 |`, or pytest's `E`.
_LOG_START = re.compile(
    r"""[^\n"'%#]{0,40}?\d:\d++:\d|INFO|DEBUG|WARN|ERROR|\[[\w ,/:.-]{1,80}+\]|\([^()\n]{0,80}?pid|"""
    r"[A-Za-z][\w.-]{0,80}+ ++\||E {3}"
)
_LOGGED_LINE = r"\n\s*+(.{1,300}+).*+"
_LOGGED_OPENING = re.compile(
    rf"^[ \t]*+(?={_LOG_START.pattern})(?=(.{{1,300}}+).*+(?:(?<=[{{(<:])|(?<=kwargs)){_LOGGED_LINE * 2})", re.MULTILINE
)
_WHOLE_WORDS = re.compile(r".*[\s\]):|]")
_QUOTE_MARKS = re.compile(r"^(?:[ \t]*+>)++", re.MULTILINE)
COLOUR_CODE = re.compile(r"\x1b\[[\d;]{0,40}+[mK]")
STRAIGHT_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")
# The signs and spaces that web pages and word processors put for the plain ones, and the invisible ones that they add.
PLAIN_SIGNS = str.maketrans(
    {"\u201c": '"', "\u201d": '"', "\u2212": "-", "\u2192": "->", "\u2026": "..."}
    | dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff\xad")
    | dict.fromkeys("\xa0\u2002\u2003\u2007\u2009\u202f\u3000", " ")
)


def blank(found: re.Match[str]) -> str:
    """A replacement that keeps the columns."""
    return " " * len(found[0])


def without_quote_marks(text: str) -> str:
    return _QUOTE_MARKS.sub(blank, text)


def without_fences(text: str) -> str:
    """What shares a line with one stays."""
    return _FENCE.sub(blank, text)


def without_closers(text: str) -> str:
    """Drops what closes the string, code span or tag that a model stands in."""
    return _CLOSER.sub("", text)


def without_repr(text: str) -> str:
    """A notebook shows a string that is a cell's last line in quotes, with its line ends escaped."""
    found = _REPR.fullmatch(text)
    if found is None or "\\n" not in text:
        return text
    try:
        return str(ast.literal_eval(found[1])).encode("utf-8", "replace").decode()
    except (SyntaxError, ValueError):
        return text


def without_colours(text: str) -> str:
    """A log that was saved from a terminal keeps its colour codes."""
    if "\x1b" not in text:
        return text
    return re.sub(rf"({_DOUBLE_QUOTED})|\x1b\[[\d;]*+m", lambda match: match[1] or "", text)


def without_line_prefix(text: str) -> str:
    """Blanks what a logger wrote before every line of a model, such as a timestamp or a rank.

    It is what a line that opens a bracket, or the head of fx's table, has in common with the next two, digits aside.
    """
    found = (map(_without_digits, lines.groups()) for lines in islice(_LOGGED_OPENING.finditer(text), 1000))
    shared = (_WHOLE_WORDS.match(commonprefix(list(lines))) for lines in found)  # noqa: RUF071
    prefixes = Counter(prefix[0].rstrip() for prefix in shared if prefix and _LOG_START.match(prefix[0]))
    if not prefixes:
        return text
    prefix = re.escape(max(reversed(prefixes), key=prefixes.__getitem__)).replace("0", r"\d++")
    return re.sub(rf"(?m)^[ \t]*+{prefix}", blank, text)


def _without_digits(line: str) -> str:
    return re.sub(r"\d+", "0", line)


def without_strings(text: str) -> str:
    """What a name or a doc string quotes says nothing about the format around it."""
    return re.sub(rf'"""|{_DOUBLE_QUOTED}', '""', text)


def error_at(text: str, position: int, cause: str) -> LoadError:
    return LoadError.at(text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position), cause)


def blank_outside(text: str, start: int, end: int) -> str:
    column = start - text.rfind("\n", 0, start) - 1
    return "\n" * text.count("\n", 0, start) + " " * column + text[start:end]


def unwrap(text: str, landmark: re.Pattern[str]) -> str:
    """Drops quote marks and web spaces, and all but the first code block that holds the landmark, if one does."""
    if not text.isascii():
        text = _WEB_SPACES.sub(lambda match: match[1] or " ", text)
    unquoted = re.sub(r"(?m)^(?:> ?)++", blank, text)
    if (found := landmark.search(unquoted)) and text.startswith(">", text.rfind("\n", 0, found.start()) + 1):
        text = unquoted
    fences = list(_FENCE.finditer(text))
    for opening, closing in zip(fences[::2], fences[1::2], strict=False):
        if landmark.search(text, opening.end(), closing.start()):
            return blank_outside(text, opening.end(), closing.start())
    return text
