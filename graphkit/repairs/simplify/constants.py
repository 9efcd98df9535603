"""Finds a constant that is stored twice, and reads as little as it can to tell."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable

import numpy as np
from onnx import TensorProto

from graphkit.errors import GraphkitError
from graphkit.formats.stores import Slice
from graphkit.ir import Tensor
from graphkit.limits import MAX_FOLDED_BYTES

_SAMPLE_BYTES = 64


def small_key(tensor: Tensor) -> Hashable | None:
    """Equal for tensors that are equal bit for bit. None for a large or an unreadable one."""
    size = tensor.nbytes
    data = None if size > MAX_FOLDED_BYTES else _bytes(tensor, size)
    return None if data is None else (tensor.dtype, tensor.shape, data)


def array_key(array: np.ndarray) -> Hashable:
    """The `small_key` of its tensor."""
    return array.dtype.name, array.shape, array.tobytes()


def keys(tensors: Iterable[Tensor]) -> dict[Tensor, Hashable]:
    """As `small_key`, also for those large tensors that may have an equal among these."""
    found: dict[Tensor, Hashable] = {}
    large: dict[Tensor, Hashable] = {}
    for tensor in tensors:
        if (key := small_key(tensor)) is not None:
            found[tensor] = key
        elif tensor.nbytes > MAX_FOLDED_BYTES:
            large[tensor] = tensor.dtype, tensor.shape
    for tell_apart in (_sample, _digest):
        counts = Counter(large.values())
        told = ((tensor, key, tell_apart(tensor)) for tensor, key in large.items() if counts[key] > 1)
        large = {tensor: (key, mark) for tensor, key, mark in told if mark is not None}
    return found | large


def _bytes(tensor: Tensor, size: int) -> bytes | None:
    proto = tensor.proto
    if tensor.dtype == "object" or not isinstance(proto, TensorProto):
        return None
    if tensor.store is None and len(raw := proto.raw_data) == size:
        return bytes(raw)
    try:
        return tensor.store.read() if tensor.store and not tensor.problem() else tensor.numpy().tobytes()
    except GraphkitError:
        return None


def _sample(tensor: Tensor) -> bytes | None:
    middle, store = tensor.nbytes // 2, tensor.store
    if not isinstance(store, Slice):
        return (data := _bytes(tensor, tensor.nbytes)) and data[middle : middle + _SAMPLE_BYTES]
    try:
        return store.source.read(store.offset + middle, _SAMPLE_BYTES) if store.size == tensor.nbytes else None
    except GraphkitError:
        return None


def _digest(tensor: Tensor) -> bytes | None:
    return (data := _bytes(tensor, tensor.nbytes)) and hashlib.sha256(data).digest()
