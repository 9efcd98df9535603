"""A pasted print as numbered lines, and the errors that point at one."""

import html
import re
from collections import Counter

from graphkit.errors import LoadError
from graphkit.formats.pasted import STRING, without_line_prefix

_TYPOGRAPHY = str.maketrans(
    {"\u201c": '"', "\u201d": '"', "\u2018": "'", "\u2019": "'", "\u2212": "-", "\u2026": "..."}
    | dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff\xad")
    | dict.fromkeys("\xa0\u2002\u2003\u2007\u2009\u202f\u3000", " ")
)
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]{0,40}+m")
_QUOTE_MARKS = re.compile(r"^(?:[ \t]*+>)++", re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*+(?:```|~~~).*$", re.MULTILINE)
# What closes the string, code span or tag that a print stands in.
_CLOSER = re.compile(r"""(?<=[\w)\]} ])(?:"{3}|'{3}|`++|(?:</code>)?</pre>|</code>)\)?[ \t]*+$""", re.MULTILINE)
_BRACKETS = re.compile(rf"{STRING}|#.*|([(\[{{])|([)\]}}])")
_STARTS_A_LINE = re.compile(r"\s*$| {4,}(?:[#%]|\w+(?::| = )|return\b|def |class )")
_MOST_LOGGERS = 8
_NARROWEST_TERMINAL = 60


class Lines:
    def __init__(self, text: str) -> None:
        text = _COLOUR_CODE.sub("", text)  # Types are coloured inside their quotes.
        for _ in range(_MOST_LOGGERS):  # TORCH_LOGS gives each kind of graph its own prefix.
            text, before = without_line_prefix(text), text
            if text == before:
                break
        if not text.isascii():
            text = text.translate(_TYPOGRAPHY)
        if "&quot;" in text or "&#" in text or "&gt;" in text:
            text = html.unescape(text)
        text = _QUOTE_MARKS.sub(lambda marks: " " * len(marks[0]), text)
        self.raw = _CLOSER.sub("", _FENCE.sub("", text)).split("\n")
        self.stripped = [line.strip() for line in self.raw]

    def indent(self, number: int) -> int:
        line = self.raw[number].expandtabs(4)
        return len(line) - len(line.lstrip())

    def previous(self, number: int) -> int:
        """The last line before this one that is not blank, or the first of all."""
        return next((earlier for earlier in range(number - 1, 0, -1) if self.stripped[earlier]), 0)

    def closing(self, start: int) -> int | None:
        """The line on which the brackets that open on this one are closed."""
        depth = 0
        for number in range(start, len(self.stripped)):
            depth += sum(bool(opens) - bool(closes) for opens, closes in _BRACKETS.findall(self.stripped[number]))
            if depth <= 0:
                return number
        return None

    def rejoined(self) -> "Lines | None":
        """With the lines joined that a terminal broke at its width, which is the most frequent of the long lengths."""
        lengths = Counter(len(line) for line in self.raw if len(line) >= _NARROWEST_TERMINAL)
        if not lengths:
            return None
        width = max(lengths, key=lambda length: (lengths[length], length))
        pieces = (
            line + ("" if len(line) == width and not _STARTS_A_LINE.match(following) else "\n")
            for line, following in zip(self.raw, [*self.raw[1:], ""], strict=True)
        )
        return Lines("".join(pieces))

    def error(self, number: int, cause: str) -> LoadError:
        return LoadError.at(number + 1, self.indent(number) + 1, f"{cause}: {self.stripped[number][:60]!r}")

    def cut_short(self, number: int) -> LoadError:
        return self.error(self.previous(number + 1), "the print is cut short before the graph's return, after")

    def unreadable(self, number: int, cause: str = "") -> LoadError:
        if self.previous(len(self.raw)) == number:
            return self.error(number, "the print is cut short in this line")
        if self.stripped[number].startswith(("...", "[...]")):
            return self.error(number, "a part of the print is left out here; paste all of it")
        return self.error(number, cause or "the print is damaged or cut short here, or other text stands in it")
