"""Pooling, fixed and adaptive."""

import math
from typing import Any

import numpy as np

from graphkit.ir import Fact, Node
from graphkit.lower import Builder, CannotLower, Wire
from graphkit.lower.aten.aliasing import positions
from graphkit.lower.aten.convolution import batched
from graphkit.lower.aten.operands import Ints, bounded, constant, is_used, per_axis
from graphkit.lower.aten.reductions import reduced
from graphkit.lower.aten.rules import aten


def _forms(*patterns: str) -> list[str]:
    return [pattern.format(spatial) for pattern in patterns for spatial in (1, 2, 3)]


def _spatial(node: Node) -> int:
    return int(node.op[node.op.index("pool") + 4])


def _window(
    x: Wire, spatial: int, kernel_size: Ints, stride: Ints | None, padding: Ints | None, dilation: Ints, ceil_mode: bool
) -> dict[str, Any]:
    """The attributes of an ONNX pool.

    Runtimes disagree about a last window that starts in the padding, so with known sizes `ceil_mode` becomes padding.
    """
    kernel, strides, pads, dilations = (
        per_axis(values, spatial) for values in (kernel_size, stride or kernel_size, padding or [0], dilation)
    )
    window: dict[str, Any] = {"kernel_shape": kernel, "strides": strides, "pads": pads * 2}
    if set(dilations) != {1}:
        window["dilations"] = dilations
    lengths = [length for length in (x.fact.shape or ())[-spatial:] if isinstance(length, int)]
    if ceil_mode and len(lengths) < spatial:
        window["ceil_mode"] = 1
    elif ceil_mode:
        for axis, (length, pad, step) in enumerate(zip(lengths, pads, strides, strict=True)):
            extent = dilations[axis] * (kernel[axis] - 1) + 1
            last = -(-(length + 2 * pad - extent) // step) * step
            last -= step if last >= length + pad else 0
            window["pads"][spatial + axis] = max(pad, last + extent - length - pad)
        if any(end >= length for end, length in zip(window["pads"][spatial:], kernel, strict=True)):
            window |= {"pads": pads * 2, "ceil_mode": 1}  # onnxruntime refuses such padding even with dilation.
    return window


def _max_pool(b: Builder, x: Wire, spatial: int, window: dict[str, Any]) -> tuple[Wire, Wire | Fact]:
    values = batched(b, x, spatial, lambda batch: b.op("MaxPool", batch, **window))
    if not is_used(b, 1):
        return values, Fact("int64", values.fact.shape)
    # ONNX counts places through the whole batch, and PyTorch within each channel.
    places = batched(b, x, spatial, lambda batch: b.ops("MaxPool", 2, batch, **window)[1])
    return values, b.op("Mod", places, b.product(b.sizes(x)[-spatial:]))


@aten(*_forms("max_pool{}d", "max_pool{}d_with_indices"))
def max_pool(
    b: Builder,
    node: Node,
    x: Wire,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints | None = None,
    dilation: Ints | None = None,
    ceil_mode: bool = False,
) -> tuple[Wire, Wire | Fact]:
    spatial = _spatial(node)
    return _max_pool(b, x, spatial, _window(x, spatial, kernel_size, stride, padding, dilation or [1], ceil_mode))


@aten(*_forms("avg_pool{}d"))
def avg_pool(
    b: Builder,
    node: Node,
    x: Wire,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints | None = None,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Wire:
    spatial = _spatial(node)
    window = _window(x, spatial, kernel_size, stride, padding, [1], ceil_mode)
    before, after = window["pads"][:spatial], window["pads"][spatial:]
    if divisor_override and "ceil_mode" in window:
        raise CannotLower("divisor_override with ceil_mode needs the input's sizes")
    if count_include_pad and before != after and not divisor_override:
        # The padding counts, and what ceil_mode reaches beyond it does not.
        x = b.op("Pad", x, before * 2, None, list(range(-spatial, 0)))
        window["pads"] = [0] * spatial + [end - pad for pad, end in zip(before, after, strict=True)]
        count_include_pad = False
    window["count_include_pad"] = int(count_include_pad or bool(divisor_override))
    mean = batched(b, x, spatial, lambda batch: b.op("AveragePool", batch, **window))
    return b.op("Mul", mean, math.prod(window["kernel_shape"]) / divisor_override) if divisor_override else mean


@aten(*_forms("adaptive_avg_pool{}d", "adaptive_max_pool{}d"), "_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_pool(b: Builder, node: Node, x: Wire, output_size: Ints) -> Any:
    spatial, is_max = _spatial(node), "max" in node.op
    counts = per_axis(output_size, spatial)
    if set(counts) == {1}:
        pooled = batched(b, x, spatial, lambda batch: b.op("GlobalMaxPool" if is_max else "GlobalAveragePool", batch))
        if not is_used(b, 1):
            return pooled, Fact("int64", pooled.fact.shape)
        best = b.op("ArgMax", b.op("Reshape", x, [0] * (x.rank - spatial) + [-1]), axis=-1)
        return pooled, b.reshape(best, b.sizes(pooled))
    lengths = [constant(length, "the input's size") for length in b.sizes(x)[-spatial:]]
    if all(length % count == 0 for length, count in zip(lengths, counts, strict=True)):
        kernel = [length // count for length, count in zip(lengths, counts, strict=True)]
        window = {"kernel_shape": kernel, "strides": kernel}
        if is_max:
            return _max_pool(b, x, spatial, window)
        return batched(b, x, spatial, lambda batch: b.op("AveragePool", batch, **window))
    places = b.op("Mod", positions(b, x), math.prod(lengths)) if is_max else x
    for axis in range(-1, -spatial - 1, -1):
        members, weights = _uneven_windows(bounded(lengths[axis]), bounded(counts[axis]))
        gathered = b.op("Gather", x, members, axis=axis)
        if is_max:
            best = b.op("ArgMax", gathered, axis=axis)
            candidates = gathered, b.op("Gather", places, members, axis=axis)
            x, places = (b.op("Squeeze", b.op("GatherElements", item, best, axis=axis), [axis]) for item in candidates)
        else:
            shares = b.const(weights.reshape(*weights.shape, *[1] * (-axis - 1)), x.dtype)
            x = reduced(b, "ReduceSum", b.op("Mul", gathered, shares), [axis])
    return x, places


def _uneven_windows(length: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each window's members and their weights. A shorter window repeats its last member, with no weight."""
    steps = np.arange(count)[:, None]
    starts, ends = steps * length // count, -(-(steps + 1) * length // count)
    places = starts + np.arange((ends - starts).max())
    return np.minimum(places, ends - 1), (places < ends) / (ends - starts)
