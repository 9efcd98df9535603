"""Sets of whole numbers that repeat with a period, piece by piece: what one size may be."""

import math
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from graphkit.errors import LimitError
from graphkit.limits import MAX_SIZE_PERIOD

END = 2**62  # Stands for "no upper bound".


def repeated(pattern: int, period: int, longer: int) -> int:
    """The same residues, for a multiple of their period."""
    return pattern if period == longer else pattern * (((1 << longer) - 1) // ((1 << period) - 1))


@dataclass(frozen=True, slots=True, eq=False)
class SizeSet:
    """From each of `starts` to the next, it holds the numbers whose residue is a bit of that piece's pattern."""

    period: int
    starts: tuple[int, ...]
    patterns: tuple[int, ...]

    @classmethod
    def of(cls, period: int, pieces: Iterable[tuple[int, int]]) -> "SizeSet":
        """`pieces` are starts, rising from 0, with their patterns."""
        starts: list[int] = []
        patterns: list[int] = []
        for start, pattern in pieces:
            if not patterns or pattern != patterns[-1]:
                starts.append(start)
                patterns.append(pattern)
        return cls(period, tuple(starts), tuple(patterns))

    @classmethod
    def between(cls, low: int, high: int = END) -> "SizeSet":
        if high < (low := max(low, 0)):
            return NOTHING
        return cls.of(1, [(0, 0)] * (low > 0) + [(low, 1)] + [(high + 1, 0)] * (high < END))

    def pieces(self) -> Iterator[tuple[int, int, int]]:
        """The start, the end and the pattern of each."""
        return zip(self.starts, (*self.starts[1:], END), self.patterns, strict=True)

    def _pattern_at(self, number: int) -> int:
        return self.patterns[bisect_right(self.starts, number) - 1]

    def _combined(self, other: "SizeSet", combine: Callable[[int, int], int]) -> "SizeSet":
        if (period := math.lcm(self.period, other.period)) > MAX_SIZE_PERIOD:
            raise LimitError(f"the sizes that work repeat only every {period:,}")
        ours, theirs = repeated(1, self.period, period), repeated(1, other.period, period)
        starts = sorted({*self.starts, *other.starts})
        return SizeSet.of(
            period, [(n, combine(self._pattern_at(n) * ours, other._pattern_at(n) * theirs)) for n in starts]
        )

    def __and__(self, other: "SizeSet") -> "SizeSet":
        return self._combined(other, operator.and_)

    def __or__(self, other: "SizeSet") -> "SizeSet":
        return self._combined(other, operator.or_)

    def __sub__(self, other: "SizeSet") -> "SizeSet":
        return self._combined(other, lambda ours, theirs: ours & ~theirs)

    def __invert__(self) -> "SizeSet":
        every = (1 << self.period) - 1
        return SizeSet(self.period, self.starts, tuple(every ^ pattern for pattern in self.patterns))

    def __le__(self, other: "SizeSet") -> bool:
        return not self - other

    def __bool__(self) -> bool:
        return self.first < END

    def __contains__(self, number: int) -> bool:
        return number >= 0 and bool(self._pattern_at(number) >> number % self.period & 1)

    def holds(self, numbers: np.ndarray) -> np.ndarray:
        """Which of these are members."""
        inside = np.zeros(numbers.shape, bool)
        for start, end, pattern in self.pieces():
            if pattern:
                within = (numbers >= start) & (numbers < end)
                if pattern.bit_count() < self.period:
                    packed = np.frombuffer(pattern.to_bytes(self.period // 8 + 1, "little"), np.uint8)
                    within &= np.unpackbits(packed, bitorder="little").view(bool)[numbers % self.period]
                inside |= within
        return inside

    def __iter__(self) -> Iterator[int]:
        number = -1
        while (number := self.at_least(number + 1)) < END:
            yield number

    def at_least(self, number: int) -> int:
        """The first member from here on, or END."""
        for start, end, pattern in self.pieces():
            if pattern and end > number:
                begin = max(start, number)
                ahead = (pattern | pattern << self.period) >> begin % self.period
                if (found := begin + (ahead & -ahead).bit_length() - 1) < end:
                    return found
        return END

    def at_most(self, number: int) -> int:
        """The last member up to here, or -1."""
        for start, end, pattern in reversed(list(self.pieces())):
            if pattern and start <= number:
                begin = min(end - 1, number)
                width = self.period + begin % self.period + 1
                behind = (pattern | pattern << self.period) & ((1 << width) - 1)
                if (found := begin - width + behind.bit_length()) >= start:
                    return found
        return -1

    @property
    def first(self) -> int:
        return self.at_least(0)

    @property
    def last(self) -> int:
        return END if self.patterns[-1] else self.at_most(END)

    def around(self, number: int) -> list[int]:
        """The nearest members on either side, the nearer first."""
        found = {size for size in (self.at_most(number), self.at_least(number)) if 0 <= size < END}
        return sorted(found, key=lambda size: (abs(size - number), -size))

    def runs(self) -> Iterator[tuple[int, int]]:
        """The first and the last of each stretch of consecutive members."""
        outside, end = ~self, 0
        while end < END and (start := self.at_least(end)) < END:
            end = outside.at_least(start)
            yield start, END if end == END else end - 1


NOTHING = SizeSet(1, (0,), (0,))
POSITIVE = SizeSet.between(1)
