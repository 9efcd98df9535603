"""Pooling, fixed and adaptive."""

import math
from typing import Any

import numpy as np

from graphkit.ir import Fact, Node, dtypes
from graphkit.lower import Builder, CannotLower, Malformed, ShapeFault, Size, Wire
from graphkit.lower.aten.aliasing import positions
from graphkit.lower.aten.convolution import batched
from graphkit.lower.aten.operands import Ints, Sizes, bounded, per_axis
from graphkit.lower.aten.ordering import extreme_place
from graphkit.lower.aten.reductions import extremum, weighted_sum
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.state import report_once, state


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
    if min(*kernel, *strides, *dilations) < 1:
        raise Malformed("its kernel size, stride and dilation must be positive")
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
    def pooled(source: Wire, output: int = 0) -> Wire:
        return batched(b, source, spatial, lambda batch: b.ops("MaxPool", output + 1, batch, **window)[output])

    def within_channel(places: Wire) -> Wire:
        return b.op("Mod", places, b.product(b.sizes(x)[-spatial:]))

    values = pooled(x)
    places = within_channel(pooled(x, 1)) if b.is_used(1) else Fact("int64", values.fact.shape)
    if not dtypes.is_float(x.fact.dtype):
        return values, places
    if state(b).has_convolutions:  # There the second pooling below would cost much, and seldom matter.
        reason = "MaxPool passes over NaN where PyTorch gives NaN, and may give a finite number for a window of -inf"
        report_once(b, "non-finite-values", reason, "note")
        return values, places
    is_nan = b.op("IsNaN", x)
    # For each window: 2 if it holds NaN, 1 if it holds a number above -inf, else 0.
    kind = pooled(b.op("Where", is_nan, 2, b.cast(b.op("Greater", x, -math.inf), "float32")))
    is_plain = b.op("Equal", kind, 1)
    special = b.op("Where", b.op("Equal", kind, 2), b.const(math.nan, x.dtype), -math.inf)
    values = b.op("Where", is_plain, values, special)
    if isinstance(places, Wire):  # PyTorch points at the last NaN, or else at the first -inf.
        order = b.cast(b.op("Add", positions(b, x), 1), "float64")
        chosen = b.cast(b.op("Abs", pooled(b.op("Where", is_nan, order, b.op("Neg", order)))), "int64")
        places = b.op("Where", is_plain, places, within_channel(b.op("Sub", chosen, 1)))
    return values, places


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
def adaptive_pool(b: Builder, node: Node, x: Wire, output_size: Sizes) -> Any:
    spatial, is_max = _spatial(node), "max" in node.op
    counts = per_axis(output_size, spatial)
    if any(isinstance(count, int) and count < 1 for count in counts):
        raise CannotLower("its output is empty")
    if x.fact.rank not in (None, spatial + 1, spatial + 2):
        raise ShapeFault(f"it pools {spatial} axes")
    if set(counts) == {1} and not is_max:
        return batched(b, x, spatial, lambda batch: b.op("GlobalAveragePool", batch))
    if set(counts) == {1}:
        pooled = extremum(b, "ReduceMax", x, list(range(-spatial, 0)), True)
        if not b.is_used(1):
            return pooled, Fact("int64", pooled.fact.shape)
        flat = b.reshape(x, [*b.sizes(x)[:-spatial], b.product(b.sizes(x)[-spatial:])])
        return pooled, b.reshape(extreme_place(b, "ArgMax", flat, -1, True, last_nan=True), b.sizes(pooled))
    lengths = b.sizes(x)[-spatial:]
    pairs = zip(lengths, counts, strict=True)
    kernel = [old // new for old, new in pairs if isinstance(old, int) and isinstance(new, int) and old % new == 0]
    if len(kernel) == spatial:
        window = {"kernel_shape": kernel, "strides": kernel}
        if is_max:
            return _max_pool(b, x, spatial, window)
        return batched(b, x, spatial, lambda batch: b.op("AveragePool", batch, **window))
    places = b.op("Mod", positions(b, x), b.product(lengths)) if is_max else x
    for axis in range(-1, -spatial - 1, -1):
        members, weights = uneven_windows(b, lengths[axis], counts[axis], x.dtype)
        gathered = b.op("Gather", x, members, axis=axis)
        if is_max:
            best = extreme_place(b, "ArgMax", gathered, axis, True, last_nan=True)
            candidates = gathered, b.op("Gather", places, members, axis=axis)
            x, places = (b.op("Squeeze", b.op("GatherElements", item, best, axis=axis), [axis]) for item in candidates)
        else:
            shares = b.op("Unsqueeze", weights, list(range(2, 1 - axis))) if axis < -1 else weights
            x = weighted_sum(b, gathered, shares, axis)
    return x, places


def uneven_windows(b: Builder, length: Size, count: Size, dtype: str) -> tuple[Wire, Wire]:
    """Each window's members and their weights. A shorter window repeats its last member, with no weight."""
    if isinstance(length, int) and isinstance(count, int):
        steps = np.arange(bounded(count))[:, None]
        starts, ends = steps * bounded(length) // count, -(-(steps + 1) * length // count)
        places = starts + np.arange((ends - starts).max())
        return b.const(np.minimum(places, ends - 1)), b.const((places < ends) / (ends - starts), dtype)
    offsets = b.op("Mul", b.op("Unsqueeze", b.op("Range", 0, count, 1), [1]), length)
    first = b.op("Div", offsets, count)
    end = b.op("Div", b.op("Add", b.op("Add", offsets, length), b.op("Sub", count, 1)), count)
    members = b.op("Add", first, b.op("Range", 0, b.op("Add", b.op("Div", length, count), 2), 1))
    weights = b.op("Div", b.cast(b.op("Less", members, end), dtype), b.cast(b.op("Sub", end, first), dtype))
    return b.op("Min", members, b.op("Sub", end, 1)), weights
