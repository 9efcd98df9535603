"""Between small constant tensors and the facts that carry their numbers."""

import math
import struct

import numpy as np
from onnx import TensorProto

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import UNKNOWN, Fact, Node, Tensor, Value, dtypes
from graphkit.ir.graph import CONSTANT_DTYPES, FIRST_IR_WITH_PLAIN_WEIGHTS
from graphkit.ir.traversal import behind_identities
from graphkit.limits import MAX_FOLDED_BYTES, MAX_RANK, MAX_TRACKED_ELEMENTS

TRACKED_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TRACKED_DTYPES = frozenset(["bool", "bfloat16", "float16", "float32", "float64", *TRACKED_INTEGERS])
# Floats decide sizes as scales, bounds and windows; larger matrices are weights.
_MAX_TRACKED_MATRIX = 16


def fact_of_tensor(tensor: Tensor) -> Fact:
    """Reads the numbers only if they are few."""
    if len(tensor.shape) > MAX_RANK:
        return Fact(tensor.dtype)
    if tensor.shape and min(tensor.shape) < 0:
        return Fact(tensor.dtype, tuple(size if size >= 0 else None for size in tensor.shape))
    limit = _MAX_TRACKED_MATRIX if len(tensor.shape) > 1 and dtypes.is_float(tensor.dtype) else MAX_TRACKED_ELEMENTS
    if tensor.dtype not in TRACKED_DTYPES or tensor.size > limit:
        return Fact(tensor.dtype, tensor.shape)
    if tensor.store is None and isinstance(tensor.proto, TensorProto) and tensor.dtype == "int64":
        raw = tensor.proto.raw_data
        if len(raw) == 8 * tensor.size:  # Exporters write thousands of these, and NumPy's overhead would dominate.
            return Fact("int64", tensor.shape, struct.unpack(f"<{len(raw) // 8}q", raw))
    array = small_array(tensor)
    return Fact(tensor.dtype, tensor.shape, None if array is None else tuple(array.ravel().tolist()))


def small_array(tensor: Tensor, max_bytes: float = MAX_FOLDED_BYTES) -> np.ndarray | None:
    """None for one that is larger, or unreadable, which is a finding of its own."""
    try:
        return tensor.numpy() if tensor.nbytes <= max_bytes else None
    except GraphkitError:
        return None


def fact_of_constant(node: Node) -> Fact:
    """What a Constant node writes, in any of its attribute forms."""
    for attribute in node.attributes:
        value, kind = attribute.value, attribute.kind
        if value is None or "value" not in attribute.name:
            continue
        if isinstance(value, Tensor):
            return fact_of_tensor(value)
        if dtype := CONSTANT_DTYPES.get(kind.removesuffix("s")):
            items = value if isinstance(value, tuple) else (value,)
            tracked = dtype != "object" and len(items) <= MAX_TRACKED_ELEMENTS
            return Fact(dtype, (len(value),) if isinstance(value, tuple) else (), items if tracked else None)
    return UNKNOWN


def array_of(fact: Fact) -> np.ndarray | None:
    """The fact's contents, if every item is a number."""
    if fact.items is None or fact.shape is None or fact.dtype not in TRACKED_DTYPES or fact.container:
        return None
    shape = [size for size in fact.shape if isinstance(size, int)]
    if len(shape) != len(fact.shape) or math.prod(shape) != len(fact.items):
        return None
    if not all(isinstance(item, int | float) for item in fact.items):
        return None
    try:
        with np.errstate(all="ignore"):
            return np.array(fact.items, dtype=fact.dtype).reshape(shape)
    except (OverflowError, ValueError):
        return None


def is_overridable(value: Value, ir_version: int) -> bool:
    """From IR version 4 on, an initializer that is also an input is only that input's default."""
    return value.origin == "input" and (ir_version >= FIRST_IR_WITH_PLAIN_WEIGHTS or value.scope.parent is not None)


def constant_of(analysis: Analysis, value: Value | None, max_bytes: float = MAX_FOLDED_BYTES) -> np.ndarray | None:
    """The numbers that a value holds in every run: a stored tensor up to `max_bytes`, or a small computed one."""
    if value is None:
        return None
    if (array := array_of(analysis.fact(value))) is not None:
        return array
    # Exporters hand a shared weight on through Identity nodes.
    source = behind_identities(analysis.wiring, value)
    tensor = None if is_overridable(source, analysis.document.ir_version) else source.constant
    return None if tensor is None else small_array(tensor, max_bytes)
