"""Constant tensors, whose numbers are read only when asked for."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from graphkit.errors import LimitError, WeightsError
from graphkit.ir import dtypes
from graphkit.limits import MAX_FILL_BYTES, MAX_RANK

_UNCOUNTABLE = 2**63


class Store(Protocol):
    """Bytes in the layout of ONNX's `raw_data`, kept outside the graph: in a file, or made on demand."""

    @property
    def size(self) -> int: ...

    def problem(self) -> str | None:
        """Why `read` would fail, found without reading."""

    def read(self) -> bytes: ...


@dataclass(frozen=True, slots=True, eq=False)
class Tensor:
    """The numbers lie in `store` if there is one, else in `proto`. With neither, the source left them out."""

    name: str
    dtype: str | None
    shape: tuple[int, ...]
    proto: TensorProto | SparseTensorProto | None = None
    store: Store | None = None

    @classmethod
    def of(cls, values: Any, dtype: str | None = None, name: str = "") -> "Tensor":
        array = np.asarray(values, dtype=dtypes.to_numpy(dtype) if dtype else None)
        proto = numpy_helper.from_array(array)
        return cls(name, dtypes.from_onnx(proto.data_type), array.shape, proto)

    @property
    def size(self) -> int:
        if len(self.shape) <= MAX_RANK:
            return math.prod(self.shape)
        # A few kilobytes of axes could multiply to a number of a million digits.
        return reduce(lambda size, axis: max(min(size * axis, _UNCOUNTABLE), -_UNCOUNTABLE), self.shape)

    @property
    def nbytes(self) -> int:
        return (self.size * dtypes.bits(self.dtype) + 7) // 8 if self.dtype else 0

    def problem(self) -> str | None:
        """Why the numbers cannot be had, or None. Reads no weights."""
        if self.dtype is None:
            return "it has no valid element type"
        if any(size < 0 for size in self.shape):
            return f"its shape {list(self.shape)} has a negative size"
        if self.size >= _UNCOUNTABLE:
            return "its shape claims more elements than a 64-bit integer can count"
        if self.dtype == "object" and self._is_raw():
            return "it holds strings as raw bytes, which ONNX forbids"
        if self.store is not None:
            return self.store.problem() or _mismatch(self.store.size, self.nbytes, "bytes")
        if self.proto is None:
            return "the source leaves its numbers out"
        if isinstance(self.proto, SparseTensorProto):
            return _sparse_problem(self.proto)
        if self.proto.HasField("raw_data") and self.dtype != "object":
            return _mismatch(len(self.proto.raw_data), self.nbytes, "bytes")
        held = len(getattr(self.proto, helper.tensor_dtype_to_field(self.proto.data_type)))
        if dtypes.bits(self.dtype) in (2, 4):
            return _mismatch(held, self.nbytes, "packed bytes")
        return _mismatch(held, self.size * (2 if self.dtype.startswith("complex") else 1), "numbers")

    def _is_raw(self) -> bool:
        return self.store is not None or (isinstance(self.proto, TensorProto) and bool(self.proto.raw_data))

    def numpy(self) -> np.ndarray:
        """The numbers, read anew on each call. Raises WeightsError."""
        if problem := self.problem():
            raise self._unreadable(problem)
        assert self.dtype is not None
        try:
            if self.store is not None:
                return _decode(self.store.read(), self.dtype, self.shape)
            if isinstance(self.proto, SparseTensorProto):
                return self._densify(self.proto)
            assert self.proto is not None
            return numpy_helper.to_array(self.proto)
        except (ValueError, IndexError, TypeError, OverflowError) as error:
            raise self._unreadable(str(error)) from error

    def _unreadable(self, cause: str) -> WeightsError:
        return WeightsError(f"cannot read tensor {self.name!r}: {cause}")

    def _densify(self, sparse: SparseTensorProto) -> np.ndarray:
        if self.nbytes > MAX_FILL_BYTES:
            raise LimitError(f"sparse tensor {self.name!r} would fill {self.nbytes:,} bytes")
        if TensorProto.EXTERNAL in (sparse.values.data_location, sparse.indices.data_location):
            raise self._unreadable("it is sparse and lies in external data")
        values = numpy_helper.to_array(sparse.values)
        indices = numpy_helper.to_array(sparse.indices) if values.size else np.zeros(0, np.int64)
        if (indices < 0).any():
            raise self._unreadable("it has a negative index")
        dense = np.full(self.shape, "", object) if self.dtype == "object" else np.zeros(self.shape, values.dtype)
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values
        else:
            dense[tuple(indices.T)] = values
        return dense


def _sparse_problem(sparse: SparseTensorProto) -> str | None:
    values, indices = list(sparse.values.dims), list(sparse.indices.dims)
    if len(values) != 1:
        return f"it is sparse, and its values have {len(values):,} axes instead of one"
    if values != [0] and indices not in (values, [*values, len(sparse.dims)]):
        return f"it is sparse, and its indices do not match its {values[0]:,} values"
    for part in (sparse.values, sparse.indices):
        held = Tensor("", dtypes.from_onnx(part.data_type), tuple(part.dims), part)
        if values != [0] and part.data_location != TensorProto.EXTERNAL and (problem := held.problem()):
            return f"it is sparse, and a part of it is damaged: {problem}"
    return None


def _mismatch(held: int, needed: int, unit: str) -> str | None:
    return None if held == needed else f"its shape needs {needed:,} {unit}, but it holds {held:,}"


def _decode(raw: bytes, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    element = dtypes.to_numpy(dtype)
    if element.kind in "biufc" and dtypes.bits(dtype) >= 8:
        return np.frombuffer(raw, element.newbyteorder("<")).reshape(shape)
    return numpy_helper.to_array(TensorProto(data_type=dtypes.to_onnx(dtype), dims=shape, raw_data=raw))
