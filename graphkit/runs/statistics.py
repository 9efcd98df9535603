"""What a value holds, in a few numbers that can be added up over its parts and its visits."""

import math
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from graphkit.ir import dtypes

# A block stays in the processor's cache for all passes over it, and bounds the memory that they take.
_BLOCK = 2**17
# Float32 sums run over rows of this length, and the rows are added in float64.
_ROW = 2**10
_ONES = np.ones(_ROW, np.float32)
# Up to here, Python is quicker than the calls to NumPy.
_TINY = 32
_SAFE_TO_SQUARE = 1e-15, 1e15


class Statistics(NamedTuple):
    """Over all `visits`, the times that the value was computed, and over all members of a sequence.

    `min`, `max`, `mean`, `std` and `smallest`, the least magnitude but zero, are of the finite numbers; None if there
    are none. The others count elements; `inf` has both signs. A size that differed between visits is None in `shape`.
    """

    dtype: str | None = None
    shape: tuple[int | None, ...] | None = None
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    zeros: int = 0
    nan: int = 0
    inf: int = 0
    smallest: float | None = None
    visits: int = 1
    size: int = 0
    negative_inf: int = 0


def measure(item: Any) -> Statistics:
    """Of an array, a sequence, a map or an empty optional."""
    if not isinstance(item, np.ndarray):
        members = [np.array(list(item.values()))] if isinstance(item, dict) else item or ()
        return of_sequence(*map(measure, members))
    name, flat = dtype_name(item.dtype), item.reshape(-1)
    if item.dtype.kind in "OSUT" or not item.size:
        return Statistics(name, item.shape, size=item.size)
    if item.size <= _TINY:
        return _of_few(name, item.shape, (np.abs(flat) if item.dtype.kind == "c" else flat).tolist())
    whole = item.size - item.size % _ROW if item.size > 8 * _ROW else 0
    blocks = [flat[start : min(start + _BLOCK, whole)] for start in range(0, whole, _BLOCK)]
    parts = [_of_block(name, item.shape, block) for block in (*blocks, flat[whole:]) if block.size]
    return parts[0] if len(parts) == 1 else reduce(merged, parts)._replace(visits=1)


def of_sequence(*parts: Statistics) -> Statistics:
    return reduce(merged, parts, Statistics())._replace(shape=None, visits=1)


def merged(a: Statistics, b: Statistics) -> Statistics:
    """Of the elements of both."""
    shape = a.shape
    if shape != b.shape:
        is_alike = shape is not None and b.shape is not None and len(shape) == len(b.shape)
        shape = (
            tuple(x if x == y else None for x, y in zip(shape or (), b.shape or (), strict=True)) if is_alike else None
        )
    dtype = a.dtype if b.dtype in (None, a.dtype) else b.dtype if a.dtype is None and not a.size else None
    smallest = min(a.smallest, b.smallest) if a.smallest and b.smallest else a.smallest or b.smallest
    counts = a.zeros + b.zeros, a.nan + b.nan, a.inf + b.inf
    totals = a.visits + b.visits, a.size + b.size, a.negative_inf + b.negative_inf
    return Statistics(dtype, shape, *_pooled(a, b), *counts, smallest, *totals)


_Moments = tuple[Any, Any, Any, Any]


def _pooled(a: Any, b: Any) -> _Moments:
    """No step overflows, even for numbers near the end of float64."""
    if a.mean is None or b.mean is None:
        one = b if a.mean is None else a
        return one.min, one.max, one.mean, one.std
    first, second = a.size - a.nan - a.inf, b.size - b.nan - b.inf
    share, half_gap = second / (first + second), b.mean / 2 - a.mean / 2
    root_a, root_b = math.sqrt(1 - share), math.sqrt(share)
    std = math.hypot(root_a * a.std, root_b * b.std, 2 * root_a * root_b * half_gap)
    return min(a.min, b.min), max(a.max, b.max), a.mean + share * half_gap + share * half_gap, std


@lru_cache
def dtype_name(dtype: np.dtype) -> str:
    """NumPy works a name out anew each time."""
    return "object" if dtype.kind in "SUT" else dtype.name


def _of_few(dtype: str, shape: tuple[int, ...], numbers: list[Any]) -> Statistics:
    size, finite = len(numbers), list(filter(math.isfinite, numbers))
    negative = numbers.count(-math.inf) if len(finite) < size else 0
    inf = numbers.count(math.inf) + negative if len(finite) < size else 0
    moments: _Moments = None, None, None, None
    if finite:
        low, high, count = min(finite) + 0, max(finite) + 0, len(finite)  # Adding makes numbers of truth values.
        mean = float(low) if low == high else math.fsum([number / count for number in finite])
        spread = 0.0 if low == high else math.hypot(*[number / 2 - mean / 2 for number in finite])
        moments = low, high, mean, spread / math.sqrt(count) * 2
    smallest = min(map(abs, filter(None, finite)), default=None)
    return Statistics(
        dtype, shape, *moments, finite.count(0), size - len(finite) - inf, inf, smallest, 1, size, negative
    )


def _of_block(dtype: str, shape: tuple[int, ...], block: np.ndarray) -> Statistics:
    is_narrow = block.itemsize < 4 or dtype == "float32"
    numbers = (np.abs(block) if block.dtype.kind == "c" else block).astype("f4" if is_narrow else "f8", copy=False)
    low, high = float(numbers.min()), float(numbers.max())
    nan = inf = negative = 0
    if not (math.isfinite(low) and math.isfinite(high)):
        nan, negative = int(np.count_nonzero(np.isnan(numbers))), int(np.count_nonzero(numbers == -np.inf))
        numbers = numbers[np.isfinite(numbers)]
        inf = block.size - numbers.size - nan
        if not numbers.size:
            return Statistics(dtype, shape, nan=nan, inf=inf, size=block.size, negative_inf=negative)
        low, high = float(numbers.min()), float(numbers.max())
    mean, std = (low, 0.0) if low == high else _mean_and_std(numbers, max(-low, high))
    zeros, smallest = (0, low) if low > 0 else (0, -high) if high < 0 else _zeros_and_smallest(numbers)
    if dtype == "bool" or dtypes.is_integer(dtype):
        low, high = (int(block.min()), int(block.max())) if block.itemsize == 8 else (int(low), int(high))
    return Statistics(dtype, shape, low, high, mean, std, zeros, nan, inf, smallest, 1, block.size, negative)


def _mean_and_std(numbers: np.ndarray, scale: float) -> tuple[float, float]:
    count = numbers.size
    if numbers.itemsize == 4 and not count % _ROW and _SAFE_TO_SQUARE[0] < scale < _SAFE_TO_SQUARE[1]:
        rows = numbers.reshape(-1, 1, _ROW)  # A dot product for each; NumPy 1 has no vecdot.
        mean = float((rows @ _ONES).sum(dtype=np.float64)) / count
        variance = float((rows @ rows.swapaxes(1, 2)).sum(dtype=np.float64)) / count - mean**2
        if variance > mean**2 / 16:  # Else the difference has lost too many digits.
            return mean, math.sqrt(variance)
    scale = math.ldexp(0.5, math.frexp(scale)[1])
    scaled = np.divide(numbers, scale, dtype=np.float64)
    mean = float(scaled.sum()) / count
    scaled -= mean
    return mean * scale, math.sqrt(float(np.einsum("i,i", scaled, scaled)) / count) * scale


def _zeros_and_smallest(numbers: np.ndarray) -> tuple[int, float | None]:
    """Floats of one sign are ordered as their bits are, so the least as unsigned and as signed are nearest to zero."""
    width = numbers.itemsize
    bits, magnitude = numbers.view(f"u{width}"), 2 ** (8 * width - 1) - 1
    zeros, least = 0, min(int(bits.min()) & magnitude, int(numbers.view(f"i{width}").min()) & magnitude)
    if not least:
        zeros = int(np.count_nonzero(numbers == 0))
        below = bits & bits.dtype.type(magnitude)
        below -= 1  # Zero wraps round to the largest.
        least = int(below.min()) + 1
    return zeros, None if zeros == numbers.size else float(np.array(least, bits.dtype).view(numbers.dtype))
