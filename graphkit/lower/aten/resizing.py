"""Upsampling and interpolation.

Resize serves where it reads the same elements as PyTorch. Elsewhere PyTorch's own arithmetic on coordinates, which is
in float32, is written out, and each axis is gathered by it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from graphkit.ir import Node, dtypes
from graphkit.lower import Builder, CannotLower, Malformed, ShapeFault, Size, Wire, is_number
from graphkit.lower.aten.operands import constant, members, one_of, per_axis, size, sizes, tensor
from graphkit.lower.aten.promotion import in_float32
from graphkit.lower.aten.reductions import reduced, weighted_sum
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.state import report_once, state

_MODES = {"nearest": "nearest", "nearest-exact": "nearest", "bicubic": "cubic"}
_MODES |= dict.fromkeys(("linear", "bilinear", "trilinear"), "linear")
_LONGEST_CHECKED = 2**18
_SMALL_IMAGE = 128  # Up to this height plus width, PyTorch's 2-d "nearest" takes a kernel with shortcuts.


@dataclass(frozen=True, slots=True)
class _Extent:
    """Given a `scale`, PyTorch places samples by it, and not by the ratio of the rounded sizes."""

    number: int
    length: Size
    target: Size
    scale: float | None


def _scaled_length(b: Builder, length: Size, scale: float) -> Size:
    top, bottom = scale.as_integer_ratio()
    if not isinstance(length, int) and bottom <= 16:  # Inference can follow this form.
        return size(b, b.op("Div", b.op("Mul", length, top), bottom))
    if isinstance(length, int):
        return int(length * scale)
    return size(b, b.op("Floor", b.op("Mul", tensor(b, length, "float64"), scale)))


def _axes(b: Builder, x: Wire, output_size: Any, factors: Any, places_by_scale: bool) -> list[_Extent]:
    if x.rank < 3:
        raise ShapeFault("it needs a batch, channels and at least one more axis")
    lengths = b.sizes(x)[2:]
    scales = [] if factors is None else per_axis([float(constant(item, "a scale")) for item in factors], len(lengths))
    if not all(0 < scale < 2**31 for scale in scales) or (output_size is None and not scales):
        raise Malformed("it needs a size or positive scale factors")
    if output_size is None:
        targets = [_scaled_length(b, length, scale) for length, scale in zip(lengths, scales, strict=True)]
    else:
        targets = per_axis(sizes(b, output_size), len(lengths))
    if any(isinstance(item, int) and not 0 < item < 2**31 for item in (*lengths, *targets)):
        raise ShapeFault("it resizes from or to a size that is not positive")
    axes = []
    for place, (length, target) in enumerate(zip(lengths, targets, strict=True)):
        scale = scales[place] if scales and places_by_scale else None
        is_implied = scale and isinstance(length, int) and length * scale == target
        axes.append(_Extent(place + 2, length, target, None if is_implied else scale))
    return axes


def _resize(
    b: Builder, x: Wire, mode: str, axes: list[_Extent], aligned: bool = False, antialias: bool = False
) -> Wire:
    is_nearest = _MODES[mode] == "nearest"
    if x.dtype in ("float16", "bfloat16", "float32") and not (aligned and antialias):
        scales = [_nearest_scale(axis, mode) if is_nearest else _smooth_scale(axis) for axis in axes]
        if not is_nearest and all(axis.scale is None for axis in axes):
            return _resize_node(
                b, x, mode, aligned, antialias, None, [*b.sizes(x)[:2], *[axis.target for axis in axes]]
            )
        if None not in scales:
            return _resize_node(b, x, mode, aligned, antialias, [1.0, 1.0, *scales])
    if is_nearest:
        for axis in axes:
            x = b.op("Gather", x, _nearest_places(b, axis, axes, mode), axis=axis.number)
        return x
    if x.dtype == "uint8":
        reason = "PyTorch interpolates uint8 with fixed-point weights, so a pixel may differ by a level or two"
        report_once(b, "inexact-conversion", reason, "warning")
    elif not dtypes.is_float(x.dtype):
        raise CannotLower(f"it interpolates {x.dtype}")
    for axis in reversed(axes):
        if x.dtype == "uint8":
            levels = _interpolated(b, b.cast(x, "float32"), axis, mode, aligned, antialias)
            x = b.cast(b.op("Clip", b.op("Add", levels, 0.5), 0, 255), "uint8")
        else:
            x = _interpolated(b, x, axis, mode, aligned, antialias)
    return x


def _resize_node(b: Builder, x: Wire, mode: str, aligned: bool, antialias: bool, *scales_or_sizes: Any) -> Wire:
    attributes: dict[str, Any] = {"mode": _MODES[mode]}
    if mode.startswith("nearest"):
        attributes["nearest_mode"] = "floor" if mode == "nearest" else "round_prefer_ceil"
    if antialias:
        attributes |= {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
    transform = "asymmetric" if mode == "nearest" else "align_corners" if aligned else "half_pixel"
    if transform == "half_pixel" and state(b).before_1_9:
        transform = "pytorch_half_pixel"  # An output of size 1 then took the first element, not the middle.
    return b.op("Resize", x, None, *scales_or_sizes, coordinate_transformation_mode=transform, **attributes)


def _nearest_scale(axis: _Extent, mode: str) -> float | None:
    """The whole factor by which Resize repeats each element, if PyTorch's rounding does just that."""
    factor, count = axis.scale, _LONGEST_CHECKED
    if isinstance(axis.length, int) and isinstance(axis.target, int):
        factor, count = factor or axis.target / axis.length, axis.target
    if factor is None or not factor.is_integer() or count > _LONGEST_CHECKED:
        return None
    centres = np.arange(count, dtype=np.float32) + np.float32(0 if mode == "nearest" else 0.5)
    return factor if np.array_equal(np.floor(centres * np.float32(1 / factor)), np.arange(count) // factor) else None


def _smooth_scale(axis: _Extent) -> float | None:
    """The scale for Resize, if in float32 it gives PyTorch's size and does not leave the size unchanged."""
    if not isinstance(axis.length, int) or not isinstance(axis.target, int):
        is_exact = axis.scale is not None and (axis.scale * 16).is_integer() and not 1 < axis.scale < 1.5
        return axis.scale if is_exact else None
    scale = axis.scale or axis.target / axis.length
    fits = int(np.float32(scale) * np.float32(axis.length)) == axis.target
    return scale if fits and (scale == 1 or axis.target != axis.length) else None


def _ratio(b: Builder, top: Size, bottom: Size, dtype: str) -> Wire:
    return b.op("Div", tensor(b, top, dtype), tensor(b, bottom, dtype))


def _step(b: Builder, axis: _Extent, dtype: str) -> Wire:
    return b.const(1 / axis.scale, dtype) if axis.scale else _ratio(b, axis.length, axis.target, dtype)


def _nearest_places(b: Builder, axis: _Extent, axes: list[_Extent], mode: str) -> Wire:
    step = _step(b, axis, "float32")
    if mode == "nearest" and len(axes) == 2 and axis.scale:
        ratio = _ratio(b, axis.length, axis.target, "float32")
        is_small = b.op("LessOrEqual", b.op("Add", axes[0].target, axes[1].target), _SMALL_IMAGE)
        is_shortcut = b.op("And", is_small, b.op("Or", b.op("Equal", ratio, 1), b.op("Equal", ratio, 0.5)))
        step = b.op("Where", is_shortcut, ratio, step)
    centres = b.cast(b.op("Range", 0, axis.target, 1), "float32")
    centres = centres if mode == "nearest" else b.op("Add", centres, 0.5)
    return b.op("Min", b.cast(b.op("Mul", centres, step), "int64"), b.op("Sub", axis.length, 1))


def _filter(b: Builder, distance: Wire, cubic: float | None) -> Wire:
    """The weight of an element at that distance: a triangle, or Keys' cubic with that coefficient."""
    t = b.op("Abs", distance)
    if cubic is None:
        return b.op("Max", b.op("Sub", 1, t), 0)
    near = b.op("Add", b.op("Mul", b.op("Sub", b.op("Mul", t, cubic + 2), cubic + 3), b.op("Mul", t, t)), 1)
    rest = b.op("Min", b.op("Sub", t, 2), 0)
    far = b.op("Mul", b.op("Mul", b.op("Sub", t, 1), cubic), b.op("Mul", rest, rest))
    return b.op("Where", b.op("Less", t, 1), near, far)


@in_float32
def _interpolated(b: Builder, x: Wire, axis: _Extent, mode: str, aligned: bool, antialias: bool) -> Wire:
    """Each result is a weighted sum of the elements within reach of its centre."""
    is_cubic, last = mode == "bicubic", b.op("Sub", axis.length, 1)
    step = _ratio(b, last, b.op("Sub", axis.target, 1), x.dtype) if aligned else _step(b, axis, x.dtype)
    if aligned or state(b).before_1_9:
        step = b.op("Where", b.op("Greater", axis.target, 1), step, 0)
    if antialias or not is_cubic:  # An axis that keeps its size is copied.
        step = b.op("Where", b.op("Equal", axis.length, axis.target), 1, step)
    centres = b.cast(b.op("Unsqueeze", b.op("Range", 0, axis.target, 1), [1]), x.dtype)
    if aligned and not antialias:
        centres = b.op("Mul", centres, step)
    else:
        centres = b.op("Sub", b.op("Mul", b.op("Add", centres, 0.5), step), 0.5)
    width = b.op("Max", step, 1) if antialias else b.const(1, x.dtype)
    reach = b.cast(b.op("Ceil", b.op("Mul", width, 1 + is_cubic)), "int64")
    offsets = b.op("Range", b.op("Sub", 1, reach), b.op("Add", reach, 1), 1)
    places = b.op("Add", b.cast(b.op("Floor", centres), "int64"), offsets)
    distances = b.op("Div", b.op("Sub", b.cast(places, x.dtype), centres), width)
    weights = _filter(b, distances, (-0.5 if antialias else -0.75) if is_cubic else None)
    inside = b.op("Clip", places, 0, last)
    if antialias:  # What lies outside is left out, where otherwise the edge repeats.
        weights = b.op("Where", b.op("Equal", inside, places), weights, 0)
        weights = b.op("Div", weights, reduced(b, "ReduceSum", weights, [1], True))
    if trailing := list(range(2, x.rank - axis.number + 1)):
        weights = b.op("Unsqueeze", weights, trailing)
    return weighted_sum(b, b.op("Gather", x, inside, axis=axis.number), weights, axis.number + 1)


def _factors(b: Builder, scales: tuple[Any, ...]) -> list[Any] | None:
    """One list, or a number for each axis."""
    listed = members(b, scales[0]) if len(scales) == 1 and isinstance(scales[0], list) else list(scales)
    given = [item for item in listed if item is not None and item != -1]
    if given and len(given) < len(listed):
        raise CannotLower("it has scale factors for only some of its axes")
    return given or None


@aten(*[f"{name}{spatial}d" for name in ("upsample_nearest", "_upsample_nearest_exact") for spatial in (1, 2, 3)])
def upsample_nearest(
    b: Builder, node: Node, x: Wire, output_size: Any = None, *scales: Any, scale_factor: Any = None
) -> Wire:
    factors = _factors(b, scales) if scale_factor is None else [scale_factor]
    return _resize(b, x, "nearest-exact" if "exact" in node.op else "nearest", _axes(b, x, output_size, factors, True))


@aten(
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d"),
    *("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"),
)
def upsample(b: Builder, node: Node, x: Wire, output_size: Any, align_corners: bool = True, *scales: Any) -> Wire:
    """PyTorch 0.3 had no `align_corners`, and aligned them."""
    mode = "bicubic" if "cubic" in node.op else "linear"
    axes = _axes(b, x, output_size, _factors(b, scales), not align_corners)
    return _resize(b, x, mode, axes, align_corners, node.op.endswith("_aa"))


@aten("__interpolate")
def interpolate(
    b: Builder,
    node: Node,
    x: Wire,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Wire:
    one_of(mode, _MODES, "interpolation mode")
    factors = None if scale_factor is None else [scale_factor] if is_number(scale_factor) else members(b, scale_factor)
    # Before the flag existed, the factor only gave the size.
    places_by_scale = not (align_corners or recompute_scale_factor or len(node.inputs) <= 5)
    return _resize(b, x, mode, _axes(b, x, size, factors, places_by_scale), bool(align_corners), antialias)
