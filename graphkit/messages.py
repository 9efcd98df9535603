"""Words for messages: the nearest name, lists and figures."""

import difflib
import math
from bisect import bisect_left
from collections.abc import Iterable

_NEIGHBOURS = 12
_MAX_COMPARED_LENGTH = 200


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The most similar of a few hundred names at most, whatever the letter case."""
    by_folded = {other[-_MAX_COMPARED_LENGTH:].casefold(): other for other in sorted(known, reverse=True)}
    matches = difflib.get_close_matches(name[-_MAX_COMPARED_LENGTH:].casefold(), by_folded, n=1, cutoff=0.7)
    return by_folded[matches[0]] if matches else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A clause to end a message with, or ""."""
    match = nearest(name, known)
    return "" if match is None else f"; did you mean {match!r}?"


class NameIndex:
    """Narrows any number of names to those that start or end most like a given one."""

    def __init__(self, names: Iterable[str]) -> None:
        self._forwards = sorted(set(names))
        self._backwards = sorted(name[::-1] for name in self._forwards)

    def around(self, name: str) -> set[str]:
        return {*_window(self._forwards, name), *(other[::-1] for other in _window(self._backwards, name[::-1]))}


def _window(names: list[str], name: str) -> list[str]:
    place = bisect_left(names, name)
    return names[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS]


def listed(words: Iterable[str], conjunction: str = "and", limit: int = 6) -> str:
    """ "a, b and c"; a long list ends with a count."""
    items = list(words)
    if len(items) > limit:
        items[limit - 1 :] = [f"{len(items) - limit + 1:,} more"]
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percentage(share: float) -> str:
    """Two figures, or whole percent; a factor from ten times on."""
    if not math.isfinite(share):
        return "∞"
    if 0 < share < 1e-6 or share >= 9.995:
        return f"{share:,.0f}×" if 1 < share < 1e6 else f"{share:.1e}{'×' * (share > 1)}"
    return f"{share:.0%}" if share >= 0.0995 else f"{100 * share:.2g}%"


def compact(amount: float, units: tuple[str, ...] = ("", "K", "M", "G", "T", "P")) -> str:
    """Three figures and a unit: 22.6M."""
    for power, unit in enumerate(units):
        if amount < 999.5 * 1000**power:
            return f"{amount / 1000**power:.3g}{unit}"
    return f">999{units[-1]}"


def compact_bytes(amount: int) -> str:
    return compact(amount, (" B", " kB", " MB", " GB", " TB", " PB"))


def compact_seconds(seconds: float) -> str:
    return compact(seconds * 1e6, (" µs", " ms")) if seconds < 0.9995 else f"{seconds:,.2f} s"


def compact_number(number: float, figures: int = 4) -> str:
    """Integers are exact, and other numbers whole up to a million: 0.01234, 65504, 3.403e+38."""
    if isinstance(number, int) and abs(number) < 10**9:
        return str(int(number))
    return f"{number:.0f}" if 10**figures - 0.5 <= abs(number) < 1e6 else f"{number:.{figures}g}"
