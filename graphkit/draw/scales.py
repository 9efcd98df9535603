"""Which colour an amount gets: bands of amounts, the highest first."""

import math
import operator
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

PLAIN = "#e4e7ec"
UNKNOWN = "#cfc4e8"
HEAT = ("#f2702e", "#fb9a3c", "#fec05a", "#fee08b", "#fff3c4")
ALARM = "#f4586b"
COLD = ("#5b9bd5", "#7fb3e0", "#a3c9ea", "#c4ddf2", "#e0eefa")


class Band(NamedTuple):
    """The amounts up to `most` that no lower band holds."""

    most: float
    label: str
    color: str


Format: TypeAlias = Callable[[Any], str]
# From the finite amounts in view, and how to write one.
Scale: TypeAlias = Callable[[Sequence[float], Format], Sequence[Band]]


def quarters(amounts: Sequence[float], format: Format) -> list[Band]:
    """Each shade stands for a quarter of the next, down from the largest amount."""
    largest = max(amounts, default=0)
    divide = operator.floordiv if isinstance(largest, Integral) else operator.truediv
    bounds = [divide(largest, 4**steps) for steps in range(len(HEAT))]
    return [Band(bound, f"to {format(bound)}", color) for bound, color in zip(bounds, HEAT, strict=True) if bound > 0]


def fitted(amounts: Sequence[float], format: Format) -> list[Band]:
    """For numbers of which nothing is known: even steps if they lie close together, and blue below zero."""
    low, high = min(amounts, default=0), max(amounts, default=0)
    if low < high and (0 < high <= 4 * low or 0 > low >= 4 * high):
        bounds = [high - (high - low) * steps / len(HEAT) for steps in range(len(HEAT))]
        digits = min(17, 3 + int(math.log10(max(high, -low) / (high - low))))
        return [Band(bound, f"to {bound:.{digits}g}", color) for bound, color in zip(bounds, HEAT, strict=True)]
    if low >= 0:
        return [*quarters(amounts, format), Band(0, "0", PLAIN)]
    size = max(high, -low)
    above = [Band(size / 4**steps, f"to {format(size / 4**steps)}", HEAT[2 * steps]) for steps in range(3)]
    tops = (-math.ulp(0), math.nextafter(-size / 16, -math.inf), math.nextafter(-size / 4, -math.inf))
    below = [
        Band(top, f"to {format(-size / 4**steps)}", COLD[2 * steps]) for top, steps in zip(tops, (2, 1, 0), strict=True)
    ]
    return [*(above if high > 0 else ()), Band(0, "0", PLAIN), *below]


def fixed(*bands: Band) -> Scale:
    return lambda amounts, format: bands


def with_infinities(bands: Sequence[Band], amounts: Sequence[float]) -> list[Band]:
    """An infinity in view gets a band of its own, unless the scale has one for it."""
    is_needed = math.inf in amounts and not any(band.most == math.inf for band in bands)
    below = [Band(-math.inf, "-∞", COLD[0])] * (-math.inf in amounts)
    return [*[Band(math.inf, "∞", ALARM)] * is_needed, *bands, *below]


def band_of(amount: float, bands: Sequence[Band]) -> Band:
    return next((band for band in reversed(bands) if amount <= band.most), bands[0])
