"""Weights in another float type, and their size."""

from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto

from graphkit.ir import Document, Tensor, dtypes


@dataclass(frozen=True, slots=True)
class _Converted:
    """Converted whenever it is read, so that only one weight is in memory at a time."""

    source: Tensor
    dtype: str

    @property
    def size(self) -> int:
        return self.source.size * dtypes.bits(self.dtype) // 8

    def problem(self) -> str | None:
        return self.source.problem()

    def read(self) -> bytes:
        with np.errstate(over="ignore"):  # Only a bound that stands for no bound, or an unused weight, overflows here.
            return self.source.numpy().astype(np.dtype(self.dtype).newbyteorder("<")).tobytes()


def converted(tensor: Tensor, dtype: str) -> Tensor:
    store = tensor.store
    if isinstance(store, _Converted) and store.source.dtype == dtype and store.size > store.source.nbytes:
        return replace(store.source, name=tensor.name)
    notes = {field: getattr(tensor.proto, field, None) or None for field in ("doc_string", "metadata_props")}
    return Tensor(tensor.name, dtype, tensor.shape, TensorProto(**notes), _Converted(tensor, dtype))


def stored_bytes(document: Document) -> int:
    return sum(tensor.nbytes for tensor in document.tensors())
