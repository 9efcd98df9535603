"""What a tensor's numbers look like: statistics and a histogram."""

import math
from typing import Any

import numpy as np

from graphkit.draw.labels import list_text, number_text
from graphkit.errors import GraphkitError
from graphkit.ir import Tensor
from graphkit.messages import compact_number

_BINS = 32
_CHUNK = 2**20


def describe_weight(tensor: Tensor) -> dict[str, Any]:
    """`rows` of (label, text), an `alert` for NaN, infinity or unreadable numbers, and a `histogram` if they vary."""
    try:
        return describe_numbers(tensor.numpy())
    except GraphkitError as error:
        return {"rows": [], "alert": str(error)}


def describe_numbers(array: np.ndarray) -> dict[str, Any]:
    numbers = array.reshape(-1)
    first = ("values", list_text(numbers[:17].tolist(), 16).replace("… 17 in all", "…"))
    if numbers.dtype.kind in "OSUc" or not numbers.size:
        return {"rows": [first]}
    nans = infinities = zeros = 0
    low, high = math.inf, -math.inf
    for chunk in _chunks(numbers):
        nans += int(np.isnan(chunk).sum())
        infinities += int(np.isinf(chunk).sum())
        zeros += chunk.size - int(np.count_nonzero(chunk))
        finite = chunk[np.isfinite(chunk)]
        low, high = min(low, float(finite.min(initial=math.inf))), max(high, float(finite.max(initial=-math.inf)))
    flagged = [f"{count:,} {what}" for count, what in ((nans, "NaN"), (infinities, "infinite")) if count]
    result: dict[str, Any] = {"rows": [first]}
    if flagged:
        result["alert"] = f"{' and '.join(flagged)} of {numbers.size:,} numbers"
    if (count := numbers.size - nans - infinities) and numbers.size > 1:
        mean, deviation, counts = _distribution(numbers, count, low, high)
        figures = {"min": low, "max": high, "mean": mean, "std": deviation}
        result["rows"] += [(label, number_text(figure)) for label, figure in figures.items()]
        result["rows"].append(("zeros", f"{zeros:,} ({zeros / numbers.size:.1%})"))
        if low < high:
            result["histogram"] = {"counts": counts, "low": compact_number(low), "high": compact_number(high)}
    return result


def _chunks(numbers: np.ndarray) -> Any:
    """In pieces, so that a large weight is never copied whole."""
    return (numbers[start : start + _CHUNK].astype(np.float64) for start in range(0, numbers.size, _CHUNK))


def _distribution(numbers: np.ndarray, count: int, low: float, high: float) -> tuple[float, float, list[int]]:
    """Works on numbers scaled into [0, 1], since squares of large ones overflow."""
    scale = max(abs(low), abs(high)) or 1.0
    spread = high / scale - low / scale
    if not spread:
        return low, 0.0, []
    total = squares = 0.0
    counts = np.zeros(_BINS, np.int64)
    for chunk in _chunks(numbers):
        scaled = (chunk[np.isfinite(chunk)] / scale - low / scale) / spread
        total += float(scaled.sum())
        squares += float(np.square(scaled).sum())
        counts += np.bincount(np.clip((scaled * _BINS).astype(np.intp), 0, _BINS - 1), minlength=_BINS)
    mean = total / count
    deviation = math.sqrt(max(0.0, squares / count - mean**2))
    return (low / scale + mean * spread) * scale, deviation * spread * scale, counts.tolist()
