"""A pasted print as numbered lines, and the errors that point at one."""

import re

from graphkit.errors import LoadError
from graphkit.formats import pasted

_BRACKETS = re.compile(rf"{pasted.STRING}|#.*|([(\[{{])|([)\]}}])")
_MOST_LOGGERS = 8


class Lines:
    def __init__(self, text: str) -> None:
        text = pasted.COLOUR_CODE.sub("", text)  # Types are coloured inside their quotes.
        for _ in range(_MOST_LOGGERS):  # TORCH_LOGS gives each kind of graph its own prefix.
            text, before = pasted.without_line_prefix(text), text
            if text == before:
                break
        if not text.isascii():
            text = text.translate(pasted.PLAIN_SIGNS)
        self.raw = pasted.without_closers(pasted.without_fences(pasted.without_quote_marks(text))).split("\n")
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
