"""In NumPy: the operators that ONNX has withdrawn, and the old versions that onnx.reference gets wrong."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx

from graphkit.errors import GraphkitError, LimitError
from graphkit.limits import MAX_FILL_BYTES
from graphkit.ops.traits import SOFTMAXES
from graphkit.runtime.reference.legacy import aligned_at

Array = np.ndarray
_FLOAT = onnx.TensorProto.FLOAT


def retired_meaning(op: str, opset: int, operands: list[Any], attributes: dict[str, Any]) -> Callable[..., Any] | None:
    """A function of the operands and, by name, the attributes; None if onnx.reference can be trusted with the node."""
    if op in SOFTMAXES:
        return partial(_softmax, op, opset)
    if op == "Resize" and (opset < 11 or len(operands) == 2) and len(operands) < 3 and attributes.keys() <= _RESIZE_10:
        return partial(_upsample, np.ceil)
    if op == "MeanVarianceNormalization" and "axes" not in attributes and (opset < 9 or attributes):
        return _normalize
    if op == "BatchNormalization" and not attributes.get("training_mode"):
        return _batch_normalization
    if op == "LRN":
        return _local_response
    if op == "Dropout" and not (len(operands) > 2 and operands[2] is not None and operands[2].item()):
        return partial(_dropout, opset)
    return _MEANINGS.get(op)


def _softmax(op: str, opset: int, x: Array, axis: int | None = None) -> Array:
    """Before opset 13, all axes from `axis` on count as one."""
    rows, along = x, -1 if axis is None else axis
    if opset < 13:
        start = min(1, x.ndim) if axis is None else range(x.ndim)[axis]
        rows, along = x.reshape(math.prod(x.shape[:start]), math.prod(x.shape[start:])), 1
    if not x.size:
        return x
    rows = rows.astype(np.float64)
    if op == "Hardmax":
        result = np.zeros_like(rows)
        np.put_along_axis(result, rows.argmax(along, keepdims=True), 1, along)
    else:
        shifted = rows - rows.max(along, keepdims=True)
        result = shifted - np.log(np.exp(shifted).sum(along, keepdims=True))
        result = np.exp(result) if op == "Softmax" else result
    return result.reshape(x.shape).astype(np.float64 if x.dtype.kind in "biu" else x.dtype)


def _batch_normalization(x: Array, *statistics: Array, epsilon: float = 1e-5, **_: Any) -> Array:
    """Inference, which is how runtimes read `is_test`. With spatial=0, statistics may cover more than the channel."""
    scale, bias, mean, variance = (
        item.astype(np.float64).reshape(x.shape[1:])
        if item.size == math.prod(x.shape[1:])
        else aligned_at(item.astype(np.float64).reshape(-1), 1, x.ndim)
        for item in statistics
    )
    return np.asarray((x.astype(np.float64) - mean) / np.sqrt(variance + epsilon) * scale + bias, x.dtype)


def _local_response(x: Array, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Array:
    squares = x.astype(np.float64) ** 2
    sums = np.zeros_like(squares)
    for channel in range(x.shape[1]):
        sums[:, channel] = squares[:, max(channel - (size - 1) // 2, 0) : channel + size // 2 + 1].sum(1)
    return np.asarray(x / (bias + alpha / size * sums) ** beta, x.dtype)


def _dropout(opset: int, x: Array, *_: Any, is_test: int = 1, ratio: float = 0.5, **__: Any) -> tuple[Array, Array]:
    kept, gain = np.ones(x.shape, bool), 1.0
    if not is_test and opset < 7:
        kept, gain = np.random.default_rng().random(x.shape) >= ratio, 1 / (1 - ratio)
    return np.where(kept, x * gain, 0).astype(x.dtype), kept if opset >= 10 else kept.astype(x.dtype)


def _fully_connected(x: Array, weight: Array, bias: Array, axis: int = 1, axis_w: int = 1) -> Array:
    matrix = weight.reshape(math.prod(weight.shape[:axis_w]), -1)
    return np.asarray(x.reshape(*x.shape[:axis], -1) @ matrix.T + bias, x.dtype)


def _upsample(
    shrinking: np.ufunc,
    x: Array,
    given: Array | None = None,
    *,
    mode: str = "nearest",
    scales: Sequence[float] = (),
    height_scale: float = 1,
    width_scale: float = 1,
) -> Array:
    """Output position i reads input position i / scale. `shrinking` rounds that where "nearest" shrinks."""
    factors = np.asarray((scales or [1, 1, height_scale, width_scale]) if given is None else given, np.float32)
    if mode not in ("nearest", "linear", "bilinear", "trilinear") or factors.shape != (x.ndim,):
        raise ValueError(f"mode {mode!r} with the scales {factors.tolist()} has no meaning for rank {x.ndim}")
    result = x if mode == "nearest" else x.astype(np.float64)
    for axis, (size, factor) in enumerate(zip(x.shape, factors, strict=True)):
        position = np.arange(int(np.float32(size) * factor), dtype=np.float32) / factor
        rounded = shrinking(position) if mode == "nearest" and factor < 1 else np.floor(position)
        low = np.minimum(rounded.astype(np.int64), size - 1)
        if mode == "nearest":
            result = result.take(low, axis)
        else:
            weight = aligned_at(position - rounded, axis, x.ndim)
            result = result.take(low, axis) * (1 - weight) + result.take(np.minimum(low + 1, size - 1), axis) * weight
    return result.astype(x.dtype)


def _filled(shape: Sequence[int], value: Any, dtype: Any) -> Array:
    if math.prod(shape) * np.dtype(dtype).itemsize > MAX_FILL_BYTES:
        raise LimitError(f"a tensor of the shape {list(shape)} is more than {MAX_FILL_BYTES:,} bytes")
    return np.full(shape, value).astype(dtype)


def _fill_shape(
    x: Array | None, *, input_as_shape: int = 0, shape: Sequence[int] = (), extra_shape: Sequence[int] = ()
) -> list[int]:
    given = shape if x is None else x.reshape(-1) if input_as_shape else x.shape
    return [int(size) for size in (*given, *extra_shape)]


def _constant_fill(x: Array | None = None, *, dtype: int = _FLOAT, value: float = 0.0, **shaping: Any) -> Array:
    return _filled(_fill_shape(x, **shaping), value, onnx.helper.tensor_dtype_to_np_dtype(dtype))


def _constant_like(x: Array | None = None, *, dtype: int = 0, value: float = 0.0, shape: Sequence[int] = ()) -> Array:
    element = onnx.helper.tensor_dtype_to_np_dtype(dtype) if dtype else np.float32 if x is None else x.dtype
    return _filled(shape if x is None else x.shape, value, element)


def _given_tensor_fill(x: Array | None = None, *, values: Sequence[float], **shaping: Any) -> Array:
    return np.array(values, np.float32).reshape(_fill_shape(x, **shaping))


def _crop(x: Array, border: Sequence[int] = (0, 0, 0, 0), scale: Sequence[int] = ()) -> Array:
    """`border` is left, top, right, bottom; `scale`, a height and a width, overrides the last two."""
    left, top, right, bottom = border
    height, width = scale or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    return x[:, :, top : top + height, left : left + width]


def _dynamic_slice(x: Array, starts: Array, ends: Array, axes: Array | None = None) -> Array:
    index = [slice(None)] * x.ndim
    for axis, start, end in zip(range(len(starts)) if axes is None else axes, starts, ends, strict=True):
        index[axis] = slice(int(start), int(end))
    return x[tuple(index)]


def _normalize(x: Array, across_channels: int = 0, normalize_variance: int = 1) -> Array:
    """Over the batch too, as onnxruntime computes it."""
    axes = tuple(axis for axis in range(x.ndim) if across_channels or axis != 1)
    centred = x.astype(np.float64) - x.astype(np.float64).mean(axes, keepdims=True)
    spread = np.sqrt((centred**2).mean(axes, keepdims=True)) + 1e-9 if normalize_variance else 1
    return np.asarray(centred / spread, x.dtype)


def _gru_unit(previous: Array, gates: Array, lengths: Array, step: Array, drop_states: int = 0) -> Array:
    """The gates are reset, update and candidate; the reset gate has been applied before."""
    _, update, candidate = np.split(gates, 3, axis=-1)
    keep = 1 / (1 + np.exp(-update))
    running = (step.item() < lengths).reshape(-1, 1)
    ended = np.zeros_like(previous) if drop_states else previous
    return np.where(running, previous * keep + np.tanh(candidate) * (1 - keep), ended).astype(previous.dtype)


def _aten(*operands: Any, operator: str, **attributes: Any) -> Any:
    x, weight, bias = operands[0], *(*operands[1:], None, None)[:2]

    def standardized(x: Array, axes: tuple[int, ...]) -> Any:
        return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + attributes.get("eps", 1e-5))

    match operator:
        case "layer_norm":
            normed = standardized(x, tuple(range(-len(attributes["normalized_shape"]), 0)))
            return np.asarray(normed * (1 if weight is None else weight) + (0 if bias is None else bias), x.dtype)
        case "group_norm":
            normed = standardized(x.reshape(len(x), attributes["num_groups"], -1), (2,)).reshape(x.shape)
            normed = normed if weight is None else normed * aligned_at(weight, 1, x.ndim)
            return np.asarray(normed if bias is None else normed + aligned_at(bias, 1, x.ndim), x.dtype)
        case "cumsum":
            return np.cumsum(x, attributes["dim"])
        case "where" | "_s_where":
            return np.where(x.astype(bool), *operands[1:])
        case "index":
            return x[tuple(slice(None) if index is None else index for index in operands[1:])]
        case "type_as":
            return x.astype(operands[1].dtype)
        case "unfold":
            windows = np.lib.stride_tricks.sliding_window_view(x, attributes["size"], attributes["dimension"])
            axis = attributes["dimension"] % x.ndim
            return windows.take(range(0, windows.shape[axis], attributes["step"]), axis)
        case "index_select":
            return x.take(operands[1], attributes["dim"])
    raise GraphkitError(f"the meaning of ATen's {operator!r} is unknown")


def _elementwise(formula: Callable[..., Any]) -> Callable[..., Array]:
    return lambda x, **attributes: np.asarray(formula(x.astype(np.float64), **attributes)).astype(x.dtype)


_RESIZE_10 = {"mode", "scales"}
_MEANINGS: dict[str, Callable[..., Any]] = {
    "ATen": _aten,
    "Affine": _elementwise(lambda x, alpha=1.0, beta=0.0: alpha * x + beta),
    "ConstantFill": _constant_fill,
    "ConstantLike": _constant_like,
    "Crop": _crop,
    "DynamicSlice": _dynamic_slice,
    "FC": _fully_connected,
    "GRUUnit": _gru_unit,
    "GivenTensorFill": _given_tensor_fill,
    "ImageScaler": _elementwise(lambda x, scale=1.0, bias=(): scale * x + aligned_at(np.array(bias or [0]), 1, x.ndim)),
    # onnx.reference wraps an optional in a list, which cannot be told from a sequence.
    "Optional": lambda x=None, **_: x,
    "OptionalGetElement": lambda x: x,
    "OptionalHasElement": lambda x=None: np.array(x is not None),
    "ParametricSoftplus": _elementwise(lambda x, alpha=1.0, beta=1.0: alpha * np.logaddexp(0, beta * x)),
    "Scale": _elementwise(lambda x, scale=1.0: scale * x),
    "ScaledTanh": _elementwise(lambda x, alpha=1.0, beta=1.0: alpha * np.tanh(beta * x)),
    "Upsample": partial(_upsample, np.floor),
}
