"""A copy of a model in which nothing is rounded: float32 stands wherever float16 or bfloat16 did."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from onnx import TensorProto

from graphkit.ir import Document, Tensor
from graphkit.runtime.base import Feeds
from graphkit.runtime.retyping import with_float32
from graphkit.runtime.rounding import NARROW
from graphkit.verification.weight_originals import STEP, SUBNORMAL, Originals, float_weights, holding_type

_MAX_EXACT_COUNT = 1024


@dataclass(frozen=True, slots=True)
class _Widened:
    """A weight that is converted whenever it is read. With a `seed`, it moves by a step of its `narrow` type."""

    source: Tensor
    narrow: str = ""
    seed: tuple[int, int] | None = None

    @property
    def size(self) -> int:
        return 4 * self.source.size

    def problem(self) -> str | None:
        return self.source.problem()

    def read(self) -> bytes:
        with np.errstate(all="ignore"):
            numbers = self.source.numpy().astype("<f4").reshape(-1)
            if self.seed is not None:
                steps = np.maximum(np.abs(numbers) * STEP[self.narrow], SUBNORMAL * (self.narrow == "float16"))
                # Whole numbers may be exponents or counts.
                steps[~np.isfinite(numbers) | ((numbers % 1 == 0) & (np.abs(numbers) < _MAX_EXACT_COUNT))] = 0
                numbers += steps * (
                    2 * np.random.default_rng(self.seed).integers(2, size=steps.size, dtype=np.int8) - 1
                )
        return numbers.tobytes()


class Widening:
    """Each weight that is a rounding of one in the `other` model gets that one's numbers back."""

    def __init__(self, document: Document, other: Document, narrow: frozenset[str]) -> None:
        self._document, self._narrow, self._originals = document, sorted(narrow), Originals(other)

    @property
    def is_exact(self) -> bool:
        return all(original for _, original in self._rounded.values())

    def document(self, dither: int | None = None) -> Document:
        """With a seed to `dither` by, weights with no original move a little further than rounding can have."""
        wide = {}
        for place, (tensor, (narrow, original)) in enumerate(self._rounded.items()):
            store = _Widened(original or tensor, narrow, None if original or dither is None else (dither, place))
            wide[tensor] = Tensor(tensor.name, "float32", tensor.shape, TensorProto(), store)
        return with_float32(self._document, lambda tensor: wide.get(tensor, tensor))

    @cached_property
    def _rounded(self) -> dict[Tensor, tuple[str, Tensor | None]]:
        """Each weight that went through a narrow type, to that type and what it was before.

        So did a float32 weight that the type holds exactly, or that is all but another in the other model.
        """
        found = {}
        for name, tensor in float_weights(self._document):
            if tensor.dtype != "float64":
                narrow = tensor.dtype if tensor.dtype in NARROW else holding_type(tensor.numpy(), self._narrow)
                assumed = narrow or self._narrow[0]
                original = self._originals.of(name, tensor, assumed)
                if narrow or original not in (None, tensor):
                    found[tensor] = assumed, original
        return found


def widened_feeds(feeds: Feeds, unrounded: Feeds | None = None) -> Feeds:
    """`unrounded` has what the narrow ones were made of."""

    def wide(item: Any, source: Any = None) -> Any:
        if isinstance(item, list):
            return list(map(wide, item))
        is_narrow = isinstance(item, np.ndarray) and item.dtype.name in NARROW
        return (item if source is None else source).astype(np.float32) if is_narrow else item

    return {name: wide(item, (unrounded or {}).get(name)) for name, item in feeds.items()}
