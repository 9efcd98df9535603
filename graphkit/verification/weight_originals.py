"""Which weight of one model a rounded weight of another was made from. Conversions rename them, so numbers decide."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from graphkit.ir import Document, Tensor, dtypes
from graphkit.runtime.rounding import NARROW

STEP = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
# Converters move what float16 cannot hold to one of its smallest numbers, and to 10,000 or its largest.
SUBNORMAL, _CLAMP, _LARGEST = 2.0**-24, 1e4, 65504.0
_SAMPLED = 64
# A table that was folded from rounded numbers is off by this many steps in norm, and in this share of its elements.
_FOLDED_STEPS, _FOLDED_SHARE, _SMALLEST_TABLE = 2, 0.25, 8
_EDITED_STEPS = 4


@dataclass(slots=True)
class _Alike:
    """Weights that are the same once rounded."""

    by_name: dict[str, Tensor] = field(default_factory=dict)
    by_numbers: dict[bytes, Tensor] = field(default_factory=dict)


class _OfOneShape:
    def __init__(self, weights: list[tuple[str, Tensor]], narrow: str) -> None:
        self.alike: dict[bytes, _Alike] = defaultdict(_Alike)
        self.wide, samples = [], []
        for name, tensor in weights:
            numbers = tensor.numpy()
            alike = self.alike[_fingerprint(numbers, narrow)]
            alike.by_name[name] = alike.by_numbers[_digest(numbers)] = tensor
            if tensor.dtype not in NARROW and tensor.size >= _SMALLEST_TABLE:
                self.wide.append(tensor)
                samples.append(_sample(numbers))
        self.samples = np.array(samples)


class Originals:
    def __init__(self, document: Document) -> None:
        self._weights: dict[tuple[int, ...], list[tuple[str, Tensor]]] = defaultdict(list)
        for name, tensor in float_weights(document):
            self._weights[tensor.shape].append((name, tensor))
        self._indexes: dict[tuple[tuple[int, ...], str], _OfOneShape] = {}

    def of(self, name: str, tensor: Tensor, narrow: str) -> Tensor | None:
        """The tensor itself if this model has it too; None if it has nothing like it, or several."""
        if tensor.shape not in self._weights:
            return None
        if (tensor.shape, narrow) not in self._indexes:
            self._indexes[tensor.shape, narrow] = _OfOneShape(self._weights[tensor.shape], narrow)
        index, numbers = self._indexes[tensor.shape, narrow], tensor.numpy()
        alike = index.alike.get(_fingerprint(numbers, narrow))
        if alike is None:
            return _folded_from(index, numbers, narrow)
        if _digest(numbers) in alike.by_numbers:
            return tensor
        only = next(iter(alike.by_numbers.values())) if len(alike.by_numbers) == 1 else None
        return alike.by_name.get(name, only)


def _folded_from(index: _OfOneShape, numbers: np.ndarray, narrow: str) -> Tensor | None:
    """An exporter may have computed with the rounded weights: a norm folded into a Conv, or a table of angles."""
    if not index.wide:
        return None
    with np.errstate(all="ignore"):
        nearest = index.wide[int(np.abs(index.samples - _sample(numbers)).sum(1).argmin())]
        original = nearest.numpy()
        moved = _round(original, numbers.dtype.name) != numbers
        if moved.mean() < _FOLDED_SHARE:
            return _with_edits(original, numbers, moved, narrow)
        error = np.linalg.norm(numbers.astype(np.float32) - original)
        return nearest if error < _FOLDED_STEPS * STEP[narrow] * np.linalg.norm(original) < np.inf else None


def _with_edits(original: np.ndarray, numbers: np.ndarray, moved: np.ndarray, narrow: str) -> Tensor | None:
    """A weight of which a few elements were changed keeps those, and gets the others back."""
    if numbers.dtype.name != narrow or np.count_nonzero(moved) > _FOLDED_SHARE * np.count_nonzero(original):
        return None
    wide = numbers.astype(np.float32)
    is_far = np.abs(wide - original) > _EDITED_STEPS * (STEP[narrow] * np.abs(original) + SUBNORMAL)
    return Tensor.of(np.where(is_far, wide, original), "float32") if is_far.any() else None


def float_weights(document: Document) -> Iterator[tuple[str, Tensor]]:
    """The float weights and constants that can be read, each with the name of its value."""
    named = [("", tensor) for one in document.functions for attribute in one.attributes for tensor in attribute.tensors]
    for graph in document.graphs():
        named += [(tensor.name, tensor) for tensor in graph.initializers]
        for node in (node for node in graph.nodes if node.attributes):
            held = [tensor for attribute in node.attributes for tensor in attribute.tensors]
            named += [(next(iter(node.outputs), ""), tensor) for tensor in held or filter(None, [node.constant])]
    return ((name, one) for name, one in named if one.dtype in {*NARROW, "float32", "float64"} and not one.problem())


def holding_type(numbers: np.ndarray, types: Iterable[str]) -> str | None:
    """The first of the types that holds every number exactly."""
    parts = _sample(numbers), numbers
    return next((name for name in types if all((_round(part, name) == part).all() for part in parts)), None)


def _sample(numbers: np.ndarray) -> np.ndarray:
    places = np.random.default_rng(0).integers(numbers.size, size=_SAMPLED) if numbers.size > _SAMPLED else slice(None)
    return np.nan_to_num(numbers.reshape(-1)[places].astype(np.float64), posinf=0, neginf=0)


def _round(numbers: np.ndarray, dtype: str) -> np.ndarray:
    with np.errstate(all="ignore"):
        return numbers.astype(dtypes.to_numpy(dtype), copy=False)


def _fingerprint(numbers: np.ndarray, narrow: str) -> bytes:
    """The same for a weight and for what a converter makes of it."""
    bits = _round(numbers.reshape(-1), narrow).view(np.uint16)
    if narrow == "float16":
        tiny, clamp, largest = np.array([2 * SUBNORMAL, _CLAMP, _LARGEST], np.float16).view(np.uint16)
        sizes = bits & 0x7FFF
        bits = np.where((sizes == clamp) | (sizes >= largest), bits | 0x7FFF, bits * (sizes > tiny))
    return _digest(bits)


def _digest(numbers: np.ndarray) -> bytes:
    return numbers.dtype.name.encode() + hashlib.sha256(numbers.reshape(-1).view(np.uint8).data).digest()
