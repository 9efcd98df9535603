"""Tensors whose bytes are made only when they are read."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphkit.errors import WeightsError
from graphkit.ir import Tensor, dtypes
from graphkit.limits import MAX_FILL_BYTES


@dataclass(frozen=True, slots=True)
class _Numbers:
    """`source` is a sequence of numbers or a Tensor. A single number is repeated `count` times."""

    source: Any
    dtype: str
    count: int

    @property
    def size(self) -> int:
        return self.count * dtypes.to_numpy(self.dtype).itemsize

    def problem(self) -> str | None:
        if isinstance(self.source, int | float) and self.size > MAX_FILL_BYTES:
            return f"it would fill {self.size:,} bytes, over the limit of {MAX_FILL_BYTES:,}"
        return self.source.problem() if isinstance(self.source, Tensor) else None

    def __reduce__(self) -> Any:
        """A message's repeated field cannot be pickled."""
        is_plain = isinstance(self.source, int | float | Tensor)
        return _Numbers, (self.source if is_plain else np.asarray(self.source), self.dtype, self.count)

    def read(self) -> bytes:
        if problem := self.problem():
            raise WeightsError(problem)
        array = self.source.numpy() if isinstance(self.source, Tensor) else np.asarray(self.source)
        with np.errstate(all="ignore"):
            raw = array.astype(dtypes.to_numpy(self.dtype).newbyteorder("<"), copy=False).tobytes()
        return raw * self.count if isinstance(self.source, int | float) else raw


def listed(name: str, dtype: str, shape: tuple[int, ...], values: Any) -> Tensor:
    """A shape that disagrees with the number of values is the tensor's `problem`."""
    count = values.size if isinstance(values, Tensor | np.ndarray) else len(values)
    return Tensor(name, dtype, shape, store=_Numbers(values, dtype, count))


def repeated(name: str, dtype: str, shape: tuple[int, ...], value: float) -> Tensor:
    return Tensor(name, dtype, shape, store=_Numbers(value, dtype, math.prod(shape)))


def strings(name: str, shape: tuple[int, ...], values: list[bytes]) -> Tensor:
    texts = np.array([value.decode("utf-8", "replace") for value in values], object)
    return Tensor(name, "object", shape, Tensor.of(texts).proto)
