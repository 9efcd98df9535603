"""How far one array is from another: in full, or on a sample that is enough to tell which value is which."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

_CHUNK = 2**16
_SAMPLED = 256
_HUGE = np.float32(1e30)
# Exporters fill a mask's places with the lowest float, and converters with as little as -1e4.
_MASK, _CONVERTED_MASK = -1e9, -9e3


@dataclass(frozen=True, slots=True)
class Error:
    """Sums over the elements, which add up over several arrays. `broken` elements are not finite on one side only."""

    signal: float = 0.0
    energy: float = 0.0
    noise: float = 0.0
    largest: float = 0.0
    broken: int = 0

    def __add__(self, other: "Error") -> "Error":
        sums = (self.signal + other.signal, self.energy + other.energy, self.noise + other.noise)
        return Error(*sums, max(self.largest, other.largest), self.broken + other.broken)

    @property
    def relative(self) -> float:
        """The error's norm, as a share of the wanted array's; of the other's, where that one is zero."""
        if self.broken:
            return math.inf
        return math.sqrt(self.noise / (self.signal or self.energy)) if self.noise else 0.0

    @property
    def sqnr_db(self) -> float:
        if self.broken or (self.noise and not self.signal):
            return -math.inf
        return 10 * (math.log10(self.signal) - math.log10(self.noise)) if self.noise else math.inf

    @property
    def cosine(self) -> float:
        if self.broken or (self.noise and not (self.signal and self.energy)):
            return math.nan
        if not self.noise:
            return 1.0
        cross = (self.signal + self.energy - self.noise) / 2
        return max(-1.0, min(1.0, cross / math.sqrt(self.signal) / math.sqrt(self.energy)))


INCOMPARABLE = Error(largest=math.inf, broken=1)


def is_numeric(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype.kind not in "OSUTc"


def is_discrete(array: np.ndarray) -> bool:
    return array.dtype.kind != "f" and (array.dtype.kind != "V" or "float" not in array.dtype.name)


def error_between(want: Any, got: Any) -> Error:
    """Of arrays, in order of their elements whatever their shapes; or of sequences and maps of them."""
    if isinstance(want, dict) and isinstance(got, dict) and want.keys() == got.keys():
        want, got = np.array(list(want.values())), np.array([got[key] for key in want])
    if isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        return sum(map(error_between, want, got), Error())
    if not (isinstance(want, np.ndarray) and isinstance(got, np.ndarray) and want.size == got.size):
        return Error() if want is None and got is None else INCOMPARABLE
    want, got = want.reshape(-1), got.reshape(-1)
    if not (is_numeric(want) and is_numeric(got)):
        wrong = int(np.count_nonzero(want.astype(object) != got.astype(object)))
        return Error(want.size, want.size, wrong, float(wrong > 0))
    chunks = (slice(start, start + _CHUNK) for start in range(0, want.size, _CHUNK))
    return sum((_of_chunk(want[chunk], got[chunk]) for chunk in chunks), Error())


def _of_chunk(want: np.ndarray, got: np.ndarray) -> Error:
    if want.dtype == np.float32 and got.itemsize <= 4:
        quick = _sums(want, got.astype(np.float32, copy=False))
        if 1e-12 < quick.signal < 1e18 and math.isfinite(quick.energy + quick.noise):
            return quick
    want, got = want.astype(np.float64), got.astype(np.float64)
    masked = (want <= _MASK) & (got <= _CONVERTED_MASK)
    finite = np.isfinite(want) & np.isfinite(got)
    broken = np.count_nonzero(~(finite | masked | (want == got) | (np.isnan(want) & np.isnan(got))))
    kept = finite & ~masked
    return _sums(want[kept], got[kept]) + (Error(largest=math.inf, broken=int(broken)) if broken else Error())


def _sums(want: np.ndarray, got: np.ndarray) -> Error:
    difference = got - want
    largest = max(difference.max(initial=0), -difference.min(initial=0))
    signal, energy, noise = (float(np.einsum("i,i", one, one)) for one in (want, got, difference))
    return Error(signal, energy, noise, float(largest))


def harm_between(want: Any, got: Any) -> float:
    """The relative error of an output; for integers and truth values, the share of them that changed."""
    if is_numeric(want) and is_numeric(got) and want.size == got.size and is_discrete(want):
        return np.count_nonzero(want.reshape(-1) != got.reshape(-1)) / max(want.size, 1)
    return error_between(want, got).relative


@lru_cache(maxsize=256)
def _places(size: int) -> np.ndarray:
    return np.arange(size) if size <= _SAMPLED else np.random.default_rng(size).integers(size, size=_SAMPLED)


def sample(array: np.ndarray) -> np.ndarray:
    """The same elements of any two arrays of one size."""
    return np.asarray(array.flat[_places(array.size)])


def tamed(numbers: np.ndarray) -> np.ndarray:
    """As float32, all finite, and with all masks alike."""
    return np.fmax(np.fmin(numbers.astype(np.float32), _HUGE), np.float32(_CONVERTED_MASK))


def distances(one: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From a tamed sample to each of several: 0 if equal, about a half if unrelated, and 1 at most.

    Each element counts by its own relative error, so that no outlier drowns the rest. Shared zeros and masks do not.
    """
    sizes, is_ordinary = np.abs(one), (one != 0) & (one > _CONVERTED_MASK) & (one < _HUGE)
    ordinary = np.sort(sizes[is_ordinary])
    floor = ordinary[len(ordinary) // 2] / 4 if len(ordinary) else np.float32(1e-30)
    shares = np.abs(others - one) / (np.abs(others) + (sizes + floor))
    return np.asarray(shares.sum(-1) / np.maximum((is_ordinary | (shares > 0)).sum(-1), 1))


def is_telling(one: np.ndarray) -> bool:
    """Whether only the same value would have these numbers. Zeros, masks and small counts recur by chance."""
    distinct, is_whole = len(np.unique(one)), bool((one == np.rint(one)).all())
    return distinct >= (8 if is_whole else min(len(one), 4))
