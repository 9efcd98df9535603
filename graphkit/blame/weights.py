"""The weights that some steps read, as real numbers, and how one array of them differs from another."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from graphkit.blame.evaluation import Evaluation, Slot, Step
from graphkit.blame.forms import CONVERSIONS, stored
from graphkit.blame.measures import is_discrete, is_numeric

_THINNED = 4099
_FUSED_PARTS = 4
# Where an operator has its quantised weight, that weight's scale, and its zero point.
_QUANTIZED_OPERANDS = {
    **dict.fromkeys(["QLinearConv", "QLinearMatMul", "QGemm"], (3, 4, 5)),
    **dict.fromkeys(["MatMulInteger", "ConvInteger"], (1, None, 3)),
    "DynamicQuantizeMatMul": (1, 2, 3),
    "MatMulIntegerToFloat": (1, 3, 5),
}


class Weight(NamedTuple):
    """`real` is as `step` multiplies by it, up to a factor unless it `is_scaled`. `levels` are the stored ones."""

    slot: Slot
    step: Step
    real: np.ndarray | None
    levels: np.ndarray | None = None
    is_scaled: bool = True

    @property
    def is_coarse(self) -> bool:
        """Whether half of the quantised numbers lie on the same few levels."""
        if self.levels is None or self.levels.size <= 8:
            return False
        low, high = np.percentile(thinned(self.levels), [25, 75])
        return bool(high - low <= (1 if "4" in self.levels.dtype.name else 6))

    def parts(self, size: int) -> list[np.ndarray]:
        """Those of that size, as an optimiser may have joined several weights side by side."""
        if self.real is None or not self.real.ndim or self.real.size % size:
            return []
        count = self.real.size // size
        return np.split(self.real, count, -1) if 0 < count <= _FUSED_PARTS and self.real.shape[-1] % count == 0 else []


def weights(steps: Iterable[Step], values: Evaluation) -> Iterator[Weight]:
    for step in steps:
        if step.op in CONVERSIONS or any(slot.is_weight for slot in step.results):
            continue
        for place, slot in enumerate(step.operands):
            if slot and slot.is_weight and is_numeric(values[slot]):
                yield from _weight(step, place, slot, values)


def _weight(step: Step, place: int, slot: Slot, values: Evaluation) -> Iterator[Weight]:
    """Nothing for an operand that is a shape, a scale or a zero point."""
    is_transposed = step.node and place in (1, 3) and step.node.attr("transB", 0)
    array = values[slot].T if is_transposed else values[slot]
    if places := _QUANTIZED_OPERANDS.get(step.op):
        if place == places[0]:
            scale, zero = (values[one] if at and (one := step.operand(at)) else None for at in places[1:])
            yield Weight(slot, step, _decoded(array, scale, zero), array, scale is not None)
    elif step.node and step.node.domain == "com.microsoft.nchwc":
        yield Weight(slot, step, None)  # It is stored in blocks of channels, and padded.
    elif not is_discrete(array):
        levels = values[stored(slot)]
        yield Weight(slot, step, array, levels if is_discrete(levels) and levels.itemsize == 1 else None)


def _decoded(levels: np.ndarray, scale: Any, zero: Any) -> np.ndarray | None:
    scale, zero = 1 if scale is None else scale, 0 if zero is None else zero
    if np.size(scale) > 1 or np.size(zero) > 1:
        return None
    return np.asarray((levels.astype(np.float32) - zero) * scale)


def thinned(array: np.ndarray) -> np.ndarray:
    """A few thousand of the elements."""
    return np.asarray(array.flat[:: array.size // _THINNED | 1], np.float64)


def typical(array: np.ndarray) -> float:
    """The median magnitude, zeros aside."""
    sizes = np.abs(thinned(array))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if sizes.size else 0.0


def largest(array: Any) -> float:
    """The largest finite magnitude."""
    if not is_numeric(array) or is_discrete(array):
        return 0.0
    is_finite = np.isfinite(array)
    return max(float(array.max(initial=0, where=is_finite)), -float(array.min(initial=0, where=is_finite)))


def simple_change(want: np.ndarray, got: np.ndarray) -> str:
    """Words, if one factor or one offset explains nearly all of the error."""
    first, second = thinned(want), thinned(got)
    noise = np.linalg.norm(second - first)
    if first.size < 8 or not (0 < noise < np.inf and first.any()):
        return ""
    if not got.any():
        return "all zeros"
    factor, offset = first @ second / (first @ first), (second - first).mean()
    if np.linalg.norm(second - factor * first) < min(noise, np.linalg.norm(second)) / 5:
        return f"{factor:.4g} times as large"
    return f"shifted by {offset:.3g}" if np.linalg.norm(second - offset - first) < noise / 5 else ""
