"""Order, repeats and narrow places in a graph given as numbers: `needs[i]` lists the items that item i reads."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_MAX_PERIOD = 600


class Repeat(NamedTuple):
    start: int
    period: int
    turns: int

    @property
    def end(self) -> int:
        return self.start + self.period * self.turns


def branch_order(needs: Sequence[Sequence[int]]) -> list[int]:
    """Each item after those it reads, as far as cycles allow, with every branch in one piece."""
    read = set(chain.from_iterable(needs))
    seen = bytearray(len(needs))
    order: list[int] = []
    pending = [item for item in reversed(range(len(needs))) if item not in read]
    unseen = 0
    while len(order) < len(needs):
        # Only a cycle that nothing else reads is left unseen.
        item = pending.pop() if pending else (unseen := seen.index(0, unseen))
        if item < 0:
            order.append(~item)
        elif not seen[item]:
            seen[item] = True
            pending.append(~item)
            sources = needs[item]
            pending += sorted(sources)[::-1] if len(sources) > 1 else sources
    return order


def cut_widths(needs: Sequence[Sequence[int]]) -> NDArray[np.int64]:
    """For each place from 0 to the number of items, how many items before it are read from there on."""
    last_read = list(range(len(needs)))
    for item, sources in enumerate(needs):
        for source in sources:
            if source < item:
                last_read[source] = item
    finished = np.cumsum(np.bincount(last_read, minlength=len(needs)))
    return np.concatenate([[0], np.arange(1, len(needs) + 1) - finished])


def find_repeats(tokens: Sequence[int], sizes: Sequence[int], widths: NDArray[np.int64], min_size: int) -> list[Repeat]:
    """Stretches in which a block of tokens follows itself, each block starting at a narrow place.

    The longest win, but a mere pair yields to any block that comes three times: pairs are often chance.
    The `sizes` of a stretch's items must add up to `min_size`.
    """
    row = np.asarray(tokens, np.int32)
    size_before = np.concatenate([[0], np.cumsum(sizes)])
    candidates: list[tuple[bool, int, int, int]] = []
    for period in range(1, min(len(row) // 2, _MAX_PERIOD) + 1):
        matches = row[period:] == row[:-period]
        if b"\1" * (period * (_min_turns(period) - 1)) not in matches.tobytes():
            continue
        same = np.concatenate([[False], matches, [False]])
        bounds = np.flatnonzero(same[1:] != same[:-1])
        starts, lengths = bounds[::2], bounds[1::2] - bounds[::2] + period
        large = size_before[starts + lengths] - size_before[starts] >= min_size
        wanted = large & (lengths >= period * _min_turns(period))
        stretches = zip(starts[wanted].tolist(), lengths[wanted].tolist(), strict=True)
        candidates += [(length < 3 * period, -length, period, start) for start, length in stretches]
    taken = np.zeros(len(row), bool)
    repeats = []
    for _, negated, period, start in sorted(candidates):
        if taken[start - negated // 2]:
            continue
        free = np.flatnonzero(~taken[start : start - negated])
        first, last = start + int(free[0]), start + int(free[-1]) + 1
        if (
            last - first == len(free) >= period * _min_turns(period)
            and size_before[last] - size_before[first] >= min_size
        ):
            repeat = _best_phase(first, last, period, widths)
            taken[repeat.start : repeat.end] = True
            repeats.append(repeat)
    return sorted(repeats)


def _min_turns(period: int) -> int:
    return 2 if period >= 8 else 3


def _best_phase(first: int, last: int, period: int, widths: NDArray[np.int64]) -> Repeat:
    phases = [Repeat(start, period, (last - start) // period) for start in range(first, first + period)]
    return min(
        (phase for phase in phases if phase.turns >= _min_turns(period)),
        key=lambda phase: (widths[phase.start + period], -phase.turns, widths[phase.start]),
    )


def narrow_cuts(widths: NDArray[np.int64], parts: int) -> list[int]:
    """Where to divide the items into about equal parts, both ends included."""
    length = len(widths) - 1
    step = length / parts
    cuts = [0]
    for part in range(1, parts):
        window = np.arange(round((part - 0.4) * step), round((part + 0.4) * step) + 1)
        cuts.append(int(window[np.lexsort((abs(window - part * step), widths[window]))[0]]))
    return sorted({*cuts, length})
