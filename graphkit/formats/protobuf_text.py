"""A protobuf text message among other text: where it starts and ends, and its strict parsing."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from google.protobuf import text_format
from google.protobuf.message import Message

from graphkit.errors import LimitError, LoadError
from graphkit.formats.pasted import AFTER_LEAD, STRING, blank_outside, error_at, unwrap, without_closers

_BRACKETS = re.compile(rf"{STRING}|#.*|([{{<])|([}}>])")
_ANY_BRACKET = re.compile("[{}<>]")
_SCALAR = rf"(?:{STRING}|-?\d[\w.+-]*+|[A-Z_]++|true|false)"

M = TypeVar("M", bound=Message)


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
    text = without_closers(unwrap(text, landmark))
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
    stated = {name for name in main.names if descriptor.fields_by_name[name].has_presence}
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
