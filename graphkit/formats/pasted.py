"""Finds a model in what people paste: prose, code fences and quote marks go, line numbers stay."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice
from os.path import commonprefix
from typing import Any, TypeVar

from google.protobuf import text_format
from google.protobuf.message import Message

from graphkit.errors import LimitError, LoadError

# Repeats are possessive, and an unclosed string ends with its line, so that no text makes a search quadratic.
_DOUBLE_QUOTED = r'"(?:[^"\\\n]++|\\.)*+"?+'
STRING = rf"""{_DOUBLE_QUOTED}|'(?:[^'\\\n]++|\\.)*+'?+"""
# What may stand before a model on its first line: `Out[3]:`, a logger's words, an opening quote or tag.
AFTER_LEAD = r"""(?:^|(?<=[:"'`>\]])|(?<=\ -\ ))[ \t]*+"""
_CLOSER = re.compile(r"""(?:"{3}|'{3}|```|(?:</code>)?</pre>|</code>)\)?[ \t]*+$""", re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*+(?:`{3,}+|~{3,}+)(?:[\w+-]++[ \t]*+$)?", re.MULTILINE)
_REPR = re.compile(rf"\s*+(?:Out ?\[\d*\]:\s*+)?({STRING})\s*+")
_BRACKETS = re.compile(rf"{STRING}|#.*|([{{<])|([}}>])")
_ANY_BRACKET = re.compile("[{}<>]")
_WEB_SPACES = re.compile(rf"({STRING})|[\xa0\u2002\u2003\u2009\u200b\ufeff]")
_SCALAR = rf"(?:{STRING}|-?\d[\w.+-]*+|[A-Z_]++|true|false)"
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

M = TypeVar("M", bound=Message)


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
    return re.sub(rf"(?m)^[ \t]*+{prefix}", lambda match: " " * len(match[0]), text)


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
    unquoted = re.sub(r"(?m)^(?:> ?)++", lambda match: " " * len(match[0]), text)
    if (found := landmark.search(unquoted)) and text.startswith(">", text.rfind("\n", 0, found.start()) + 1):
        text = unquoted
    fences = list(_FENCE.finditer(text))
    for opening, closing in zip(fences[::2], fences[1::2], strict=False):
        if landmark.search(text, opening.end(), closing.start()):
            return blank_outside(text, opening.end(), closing.start())
    return text


@dataclass
class _FieldRun:
    """Top-level fields with no prose between them."""

    start: int
    end: int
    follows_lead: bool
    names: list[str] = field(default_factory=list)
    nests: bool = False


def isolate_message(text: str, descriptor: Any, landmark: re.Pattern[str], any_field: bool = False) -> str:
    """Blanks what stands before and after a protobuf text message. What stands inside it is left for the parser.

    With `any_field`, a field of an unknown name belongs to the message if it adjoins a known one.
    """
    text = _CLOSER.sub("", unwrap(text, landmark))
    runs = [
        run
        for run in _runs(text, list(descriptor.fields_by_name), any_field)
        if run.names
        # An error message may quote fields in the middle of a line.
        if not run.follows_lead or len(run.names) > 1 or landmark.search(text, run.start, run.end)
    ]
    if not runs:
        return text
    main = next((run for run in runs if landmark.search(text, run.start, run.end)), runs[0])
    # Prose may quote a field that the message states itself. Any other run may be a part of the message.
    stated = {name for name in main.names if not descriptor.fields_by_name[name].is_repeated}
    runs = [run for run in runs if run is main or run.nests or run.names[0] not in stated]
    start = runs[0].start
    if text[:start].rstrip().rpartition("\n")[2].strip() == "}":  # The top is cut off; let the parser say so.
        return blank_outside(text, text.rindex("}", 0, start), runs[-1].end)
    if len(runs) > 1:
        gap = len(text) - len(text[runs[0].end :].lstrip())
        raise error_at(text, gap, "the model is interrupted here by a damaged line, by other text or by a second model")
    return blank_outside(text, start, main.end)


def _runs(text: str, fields: Collection[str], any_field: bool) -> Iterator[_FieldRun]:
    # A prose line such as "name: my net" is no field: a scalar must end the line or precede another field.
    value = rf"(?::?+\s*+[{{<]|:\s*+\[|:[ \t]*+{_SCALAR}[ \t]*+(?:$|[#,;]|\w++[ \t]*+[:{{]))"
    named = rf"({'|'.join(fields)})[ \t]*+{value}"
    unknown = r"|[a-z_]\w*+(?![ \t]*+:\s*+[{<\[]\s*+[\"'{])" if any_field else ""  # But not a log's JSON.
    starts_line = re.compile(rf"[ \t]*+({'|'.join(fields)}{unknown})[ \t]*+{value}", re.MULTILINE)
    follows_lead = re.compile(AFTER_LEAD + named, re.MULTILINE)
    run, depth, position = None, 0, 0
    for line in text.split("\n"):
        start, end = position, position + len(line)
        position = end + 1
        if depth <= 0:
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            found = starts_line.match(text, start)
            if found is None and not (run and start - run.end < 4 and _is_damaged_field(line, fields)):
                if run:
                    yield run
                run, found = None, follows_lead.search(text, start, min(end, start + 400))
                if found is None:
                    continue
                start = found.start(1)
            run = run or _FieldRun(start, end, start != end - len(line))
            run.names += [found[1]] if found and found[1] in fields else []
        assert run is not None
        run.end = end
        if _ANY_BRACKET.search(line):
            brackets = [bool(opens) - bool(closes) for opens, closes in _BRACKETS.findall(text, start, end)]
            depth, run.nests = max(depth + sum(brackets), 0), run.nests or any(brackets)
    if run:
        yield run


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
