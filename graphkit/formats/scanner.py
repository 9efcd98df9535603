"""A cursor over a printed graph, whose errors say where and why the text cannot be read."""

import re

from graphkit.errors import LimitError, LoadError
from graphkit.formats.pasted import error_at
from graphkit.limits import MAX_NESTING

STRING = r'"(?:[^"\\]|\\.)*+"'
_SPACE = re.compile(r"\s*+")
_BRACKET = re.compile(rf"{STRING}|'[^'\n]{{0,200}}'|[()\[\]{{}}%]", re.DOTALL)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def token(pattern: str) -> re.Pattern[str]:
    """A pattern that may stand after any white space."""
    return re.compile(rf"\s*+(?:{pattern})")


class Scanner:
    subject = "the print"

    def __init__(self, text: str, position: int) -> None:
        self.text = text
        self.position = position

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.position)
        if found:
            self.position = found.end()
        return found

    def expect(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        found = self.take(pattern)
        if found is None:
            raise self.unexpected(what)
        return found

    def at_bracket(self, openers: str) -> bool:
        return self.position < len(self.text) and self.text[self.position] in openers

    def bracketed(self) -> str:
        """From the bracket at the cursor to its partner, both included. No value's name may lie between them."""
        start = self.position
        awaited: list[str] = []
        for found in _BRACKET.finditer(self.text, start):
            mark = found[0]
            if mark in _CLOSERS:
                awaited.append(_CLOSERS[mark])
                if len(awaited) > MAX_NESTING:
                    raise self.past_limit(f"brackets nest more than {MAX_NESTING} deep")
            elif len(mark) == 1:
                self.position = found.start()
                if mark != awaited[-1]:
                    raise self.unexpected(repr(awaited[-1]))
                awaited.pop()
                if not awaited:
                    self.position += 1
                    return self.text[start : self.position]
        self.position = len(self.text)
        raise self.unexpected(repr(awaited[-1]))

    def unexpected(self, what: str) -> LoadError:
        end = self.position
        self.take(_SPACE)
        found = self.text[self.position : self.position + 30].partition("\n")[0].rstrip()
        if not found or found.startswith(("```", "~~~")):
            return self.error(f"{self.subject} is cut short: expected {what}", min(end, len(self.text.rstrip())))
        if found.lstrip("[(<").startswith(("..", "\u2026")):
            return self.error(f"a part of {self.subject} is left out here ({found!r}); paste all of it")
        return self.error(f"expected {what}, found {found!r}")

    def error(self, cause: str, position: int | None = None) -> LoadError:
        return error_at(self.text, self.position if position is None else position, cause)

    def past_limit(self, cause: str) -> LimitError:
        line = self.text.count("\n", 0, self.position) + 1
        return LimitError(f"line {line}: {cause}")
