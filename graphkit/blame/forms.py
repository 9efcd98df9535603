"""How a value holds its numbers: in which type, on which grid of quantised numbers, and in which layout."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from graphkit.blame.evaluation import Evaluation, Slot, Step
from graphkit.blame.measures import is_discrete, is_numeric, sample, tamed
from graphkit.ops.traits import SELECTING

# These give their operand again, in another type.
CONVERSIONS = frozenset({"QuantizeLinear", "DynamicQuantizeLinear", "DequantizeLinear", "Cast", "CastLike", "Identity"})
# These give numbers of their first operand, or a limit, so they work on quantised numbers as they are.
PASSIVE = SELECTING | {"MaxPool", "NhwcMaxPool", "Relu", "Clip", "Pad", "Resize", "DepthToSpace", "SpaceToDepth"}

# The operand that holds the scale of an operator's result. The zero point follows it.
_SCALE_OPERAND = {
    "QuantizeLinear": 1,
    "QGemm": 7,
    "QLinearConcat": 0,
    "QLinearWhere": 7,
    **dict.fromkeys(["QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"], 6),
    **dict.fromkeys(["QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax", "QLinearReduceMean"], 3),
    **dict.fromkeys(["QLinearAveragePool", "QLinearGlobalAveragePool"], 3),
}
_QUANTIZED_WORDS = ("Quantize", "QLinear", "Integer", "NBits", "Bnb4", "QGemm", "QAttention", "QEmbed")


@dataclass(frozen=True, slots=True)
class Grid:
    """The real numbers that a quantised type can hold. `scale` and `zero` broadcast against the value."""

    scale: np.ndarray
    zero: np.ndarray
    dtype: np.dtype

    @property
    def limits(self) -> tuple[float, float]:
        """Of the quantised type."""
        from ml_dtypes import finfo, iinfo  # They know ONNX's narrow types as well as NumPy's own.

        limits = finfo(self.dtype) if "float" in self.dtype.name else iinfo(self.dtype)
        return float(limits.min), float(limits.max)

    def decoded(self, array: np.ndarray) -> np.ndarray:
        return np.asarray((array.astype(np.float32) - self.zero) * self.scale)

    def encoded(self, real: np.ndarray) -> np.ndarray:
        steps = real.astype(np.float32, copy=False) / self.scale
        shifted = (steps if "float" in self.dtype.name else np.rint(steps)) + self.zero
        return np.asarray(np.clip(shifted, *self.limits)).astype(self.dtype)


@dataclass(frozen=True, slots=True)
class Layout:
    """Images held as `blocks`: [batch, group, pixel, channel in the group]. Past `channels` there is only padding."""

    blocks: tuple[int, int, int, int]
    channels: int

    @property
    def size(self) -> int:
        return self.blocks[0] * self.channels * self.blocks[2]

    def plain(self, array: np.ndarray) -> np.ndarray:
        batch, groups, pixels, block = self.blocks
        planes = array.reshape(self.blocks).transpose(0, 1, 3, 2).reshape(batch, groups * block, pixels)
        return planes[:, : self.channels]

    def laid_out(self, plain: np.ndarray) -> np.ndarray:
        batch, groups, pixels, block = self.blocks
        padding = ((0, 0), (0, groups * block - self.channels), (0, 0))
        planes = np.pad(plain.reshape(batch, self.channels, pixels), padding)
        return planes.reshape(batch, groups, block, pixels).transpose(0, 1, 3, 2)


@dataclass(frozen=True, slots=True)
class Form:
    """With a `grid`, the slot holds quantised numbers if it `is_encoded`, and else what they were decoded to."""

    shape: tuple[int, ...]
    dtype: np.dtype
    grid: Grid | None = None
    is_encoded: bool = False
    layout: Layout | None = None

    @property
    def size(self) -> int:
        """Without padding."""
        return self.layout.size if self.layout else math.prod(self.shape)

    @property
    def is_real(self) -> bool:
        return (
            self.grid is not None or self.dtype.kind == "f" or (self.dtype.kind == "V" and "float" in self.dtype.name)
        )

    @property
    def is_lossy(self) -> bool:
        return self.grid is not None or (self.is_real and self.dtype.itemsize < 4)

    def real(self, array: Any) -> Any:
        """The numbers that the slot's array stands for."""
        if not is_numeric(array) or array.size != math.prod(self.shape):
            return array
        array = self.grid.decoded(array) if self.grid and self.is_encoded else array
        return self.layout.plain(array) if self.layout else array

    def holding(self, real: Any, *, rounded: bool = False) -> Any:
        """The slot's array for those numbers; `rounded` to the grid even where it could hold them as they are."""
        if not is_numeric(real):
            return real
        if real.size == self.size:
            real = (self.layout.laid_out(real) if self.layout else real).reshape(self.shape)
        elif self.grid and self.grid.scale.ndim:
            return real
        if self.grid and (self.is_encoded or rounded):
            real = self.grid.encoded(real) if self.is_encoded else self.grid.decoded(self.grid.encoded(real))
        return real.astype(self.dtype, copy=False)

    def sampled(self, array: np.ndarray) -> np.ndarray:
        """A tamed sample of the real numbers."""
        if self.grid and self.is_encoded and not self.grid.scale.ndim:
            return tamed(self.grid.decoded(sample(self.layout.plain(array) if self.layout else array)))
        return tamed(sample(self.real(array)))

    def as_held(self, samples: np.ndarray) -> np.ndarray:
        """Samples of another model's values, with the rounding and the overflow that they would suffer here."""
        if self.grid:
            return samples if self.grid.scale.ndim else tamed(self.grid.decoded(self.grid.encoded(samples)))
        return tamed(samples.astype(self.dtype)) if self.is_lossy else samples

    def laid_out(self, layout: Layout | None) -> "Form":
        return replace(self, layout=layout)


def form_of(slot: Slot, values: Evaluation, forms: Mapping[Slot, Form]) -> Form | None:
    """None for what is no array of numbers. `forms` has those of the earlier slots."""
    if not is_numeric(array := values[slot]):
        return None
    step, plain = slot.step, Form(array.shape, array.dtype)
    source = forms.get(operand) if (operand := step.operand(0)) else None
    if step.op == "DequantizeLinear":
        return replace(plain, grid=source.grid if source else None)
    is_small = array.itemsize == 1 or (array.itemsize == 2 and is_discrete(array))
    if not is_small or (slot is not step.results[0] and step.op != "Split"):
        return plain
    if step.op in PASSIVE:
        grid = source.grid if source and source.grid and not source.grid.scale.ndim else None
    else:
        grid = _grid(step, array, values)
    return replace(plain, grid=grid, is_encoded=grid is not None)


def _grid(step: Step, array: np.ndarray, values: Evaluation) -> Grid | None:
    parameters: list[Any] = [values[one] if one else None for one in _parameters(step)]
    scale, zero = parameters
    if not is_numeric(scale) or (scale.size > 1 and scale.ndim > 1) or step.node is None:
        return None
    shape = [-1] + [1] * (array.ndim - 1 - step.node.attr("axis", 1) % max(array.ndim, 1)) if scale.size > 1 else []
    zero = zero if is_numeric(zero) and zero.size == scale.size else np.zeros_like(scale)
    return Grid(scale.astype(np.float32).reshape(shape), zero.astype(np.float32).reshape(shape), array.dtype)


def _parameters(step: Step) -> list[Slot | None]:
    if step.op == "DynamicQuantizeLinear":
        return [*step.results[1:], None, None][:2]
    place = _SCALE_OPERAND.get(step.op)
    return [None, None] if place is None else [step.operand(place), step.operand(place + 1)]


@cache
def is_quantized_op(op: str) -> bool:
    return op == "DequantizeLinear" or any(word in op for word in _QUANTIZED_WORDS)


def is_quantized(step: Step) -> bool:
    return is_quantized_op(step.op)


def stored(weight: Slot) -> Slot:
    """The tensor that a weight is converted or rearranged from."""
    while weight.step.sources:
        weight = weight.step.sources[0]
    return weight


def layouts(shape: tuple[int, ...], channels: Collection[int]) -> list[Layout]:
    """Those that optimisers give images: channels moved to the end or back, or so many `channels` in blocks."""
    batch, held, pixels = shape[0], shape[1], math.prod(shape[2:])
    found = [Layout((batch, 1, math.prod(shape[1:-1]), shape[-1]), shape[-1]), Layout((batch, 1, held, pixels), pixels)]
    for block in (8, 16) if channels and held % 8 == 0 else ():
        counts = (count for count in channels if held - block < count <= held and held % block == 0)
        found += [Layout((batch, held // block, pixels, block), count) for count in counts]
    return found
