"""Undoes what a terminal, a mail program, a web page or an editor did to a text.

Each mend could spoil a sound text, so they are only for one that cannot be read as it is.
"""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

from graphkit.formats.pasted import STRAIGHT_QUOTES, blank

# The marks of a comment or a diff, a line's number, and the prefixes of the commonest logs.
_MARGINS = tuple(
    re.compile(rf"^[ \t]*+(?:{margin})", re.MULTILINE)
    for margin in (r"#|//|\+", r"\d++[:|]?(?=\s|$)", r"\d{4}-\d\d-\d\dT[\d:.]++Z|\[rank\d++\]:|E(?= {3}|$)")
)
_MARGIN_SHARE, _SAMPLED_LINES = 0.8, 1000
_STARTS_A_LINE = re.compile(r"\s*$| {4,}\S| {2}(?:%|return\b)|\s*\[?(?:\.\.\.|\u2026)\]?\s*$|```")
_NARROWEST = 60


def as_typed(text: str) -> str:
    """Without a margin, HTML's entities and curved quotes. Lines keep their numbers."""
    text = _without_margin(text)
    text = html.unescape(text) if re.search("&(?:quot|lt|gt|#)", text) else text
    return text if text.isascii() else text.translate(STRAIGHT_QUOTES)


def _without_margin(text: str) -> str:
    sample = [line for line in text.split("\n", _SAMPLED_LINES)[:_SAMPLED_LINES] if line.strip()]
    for margin in _MARGINS:
        if sum(bool(margin.match(line)) for line in sample) >= _MARGIN_SHARE * len(sample) > 0:
            return margin.sub(blank, text)
    return text


def unwrapped(text: str) -> Iterator[str]:
    """The ways in which its long lines may have been whole, the likeliest first."""
    lines = text.split("\n")
    lengths = Counter(len(line) for line in set(lines) if len(line) >= _NARROWEST)
    if not lengths:
        return
    # A terminal's width is the greatest length or, if other text stands around, the most frequent one.
    widths = dict.fromkeys([max(lengths), max(lengths, key=lambda length: (lengths[length], length))])
    readings = [*(_without_hard_wraps(lines, width) for width in widths), _without_word_wraps(lines)]
    yield from (reading for reading in readings if reading and reading != text)


def _without_hard_wraps(lines: list[str], width: int) -> str | None:
    full = [number for number, line in enumerate(lines) if len(line) == width]
    # A comment on what just happens to be the longest line would swallow the faulty line after it.
    is_one_comment = len({lines[number] for number in full}) == 1 and "#" in lines[full[0]]
    if is_one_comment or max(map(len, lines[full[0] : full[-1] + 1])) > width:
        return None
    return _joined(lines, (_hard_end(line, after) if len(line) == width else "\n" for line, after in pairwise(lines)))


def _hard_end(line: str, after: str) -> str:
    if _STARTS_A_LINE.match(after):
        return "\n"
    # The break may have taken the place of a comma's space, without which two items would read as one name.
    last = line.rpartition(" ")[2]
    is_in_type = last.count("<") > last.count(">")  # As in <FLOAT,[2,3]>, which has no spaces.
    return " " if last.endswith(",") and not is_in_type and not after.startswith((" ", ")")) else ""


def _without_word_wraps(lines: list[str]) -> str | None:
    """A mail program puts the word that does not fit on an indented line at the start of the next."""
    width = max((len(line) for line in lines if " " in line.strip()), default=0)
    ends, broken, is_indented = [], [], lines[0].startswith(" ")
    for line, after in pairwise(lines):
        word = after.partition(" ")[0]
        is_moved = word and len(f"{line}  {word}") > width >= _NARROWEST and not _STARTS_A_LINE.match(after)
        if is_indented and is_moved and line.strip():
            ends.append("" if line.endswith(" ") else " ")
            broken.append(len(line))
        else:
            ends.append("\n")
            is_indented = after.startswith(" ")
    # Lines that all end at about the width may be a terminal's, broken inside words and stripped of their last spaces.
    return _joined(lines, ends) if min(broken, default=width) < width - 2 else None


def _joined(lines: list[str], ends: Iterable[str]) -> str:
    return "".join(line + end for line, end in zip(lines, [*ends, ""], strict=True))
