"""Which known operator a name is a slip for. Close names often mean other functions: Erfc is not Erf, nor Sinc Sin."""

import re
from collections.abc import Iterable

# In a shorter word, one other letter makes another word: Slice and Splice, And and Nand.
_LONG_WORD = re.compile(r"[A-Za-z][a-z]{5,}")


def operator_hint(name: str, known: Iterable[str]) -> str:
    """A clause to end a message with, or ""."""
    written = _folded(name)
    ranked = ((slips, other) for other in known if (slips := _slips(written, other)) is not None)
    best = min(ranked, default=None)
    return "" if best is None else f"; did you mean {best[1]!r}?"


def _folded(name: str) -> str:
    return name.replace("_", "").strip().lower()


def _slips(written: str, operator: str) -> int | None:
    """0 if only case and underscores differ, 1 for two swapped letters or a typo inside a long word, else None."""
    meant = _folded(operator)
    if written == meant:
        return 0
    if abs(len(written) - len(meant)) > 1:
        return None
    place = next((index for index, (a, b) in enumerate(zip(written, meant, strict=False)) if a != b), None)
    if place is None or not (written[place] + meant[place]).isalpha():
        return None
    rest, wanted = written[place:], meant[place:]
    if rest == wanted[1::-1] + wanted[2:]:
        return 1
    is_inside = any(word.start() < place < word.end() - 1 for word in _LONG_WORD.finditer(operator.replace("_", "")))
    return 1 if is_inside and (rest[1:] in (wanted, wanted[1:]) or rest == wanted[1:]) else None
