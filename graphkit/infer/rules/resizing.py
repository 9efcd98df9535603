"""Resize and Upsample, whose sizes come from floating-point scales."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from graphkit.infer.call import ABSENT, Call, sizes_of, unknown_dims
from graphkit.infer.items import Ratio
from graphkit.infer.registry import rule
from graphkit.infer.rules.layout import listed_axes
from graphkit.ir import Dim, Expr, Fact, Shape
from graphkit.ir.dims import floordiv, lowest, minimum, mul

_MAX_DENOMINATOR = 4096


def scaled(size: Dim, scale: Any) -> Dim:
    """floor(size * scale) as runtimes compute it, in float32."""
    if isinstance(scale, Ratio):
        exact = isinstance(scale.divisor, int) and scale.divisor.bit_count() == 1
        return floordiv(mul(size, scale.dividend), scale.divisor) if exact else None
    if isinstance(scale, Expr):
        return mul(size, scale)
    if size is None or not isinstance(scale, int | float) or not 0 < scale < 2**31:
        return None
    if scale == 1:
        return size
    if isinstance(size, int):
        rounded = int(np.float32(size) * np.float32(scale))
        return rounded if rounded == math.floor(size * scale) else None  # ONNX multiplies in float64.
    meant = Fraction(scale).limit_denominator(_MAX_DENOMINATOR)
    # A float32 just below the fraction can round a whole product down, and then no formula gives the size.
    if not meant or not -(2**-25) < Fraction(scale) / meant - 1 <= 2**-24:
        return None
    return floordiv(mul(size, meant.numerator), meant.denominator)


def _is_given(fact: Fact) -> bool:
    return fact is not ABSENT and fact.shape != (0,)


def _scales(call: Call, operand: Fact, rank: int) -> tuple[Any, ...] | None:
    if _is_given(operand):
        return operand.items
    if isinstance(listed := call.node.attr("scales"), tuple):
        return listed
    if call.node.attr("height_scale") is not None and rank == 4:
        return 1, 1, call.node.attr("height_scale"), call.node.attr("width_scale")
    return None


def _with_aspect_ratio(policy: str, old: Shape, wanted: Shape) -> Shape:
    pairs = [(a, b) for a, b in zip(old, wanted, strict=True) if isinstance(a, int) and isinstance(b, int) and a]
    if len(pairs) < len(old):
        return (None,) * len(old)
    scale = (min if policy == "not_larger" else max)(np.float32(b) / np.float32(a) for a, b in pairs)
    return tuple(math.floor(float(scale * np.float32(a)) + 0.5) for a, _ in pairs)


def _note_interpolated_axes(call: Call, old: Shape, new: dict[int, Dim]) -> None:
    """onnxruntime interpolates along the last axes only, or along the middle ones where the channels come last."""
    kept = [new.get(axis, size) == size for axis, size in enumerate(old)]
    is_supported = len(old) < 4 or (kept[0] and (kept[1] or (len(old) == 4 and kept[3])))
    if not is_supported and call.text("mode", "nearest") != "nearest":
        call.leave_open(operands=(0,))


def _require_filled(call: Call, old: Shape, new: Shape) -> None:
    for size, wanted in zip(old, new, strict=True):
        if size != wanted and min(lowest(size or 0), lowest(wanted or 0)) < 1:
            what = "resizes an axis from {0} to {1}, and neither may be empty"
            call.require(what, (size, "==", wanted), (minimum(size, wanted), ">=", 1))


@rule("Resize", "Upsample")
def resize(call: Call, x: Fact, second: Fact, third: Fact, target: Fact) -> Fact:
    factors = second if len(call.inputs) <= 2 else third
    if x.shape is None:
        listed = sizes_of(target) if _is_given(target) else None
        return Fact(x.dtype, None if call.node.attr("axes") or call.node.attr("keep_aspect_ratio_policy") else listed)
    axes = listed_axes(call, 4, len(x.shape)) or list(range(len(x.shape)))
    old = tuple(x.shape[axis] for axis in axes)
    given = sizes_of(target) if _is_given(target) else _scales(call, factors, len(x.shape))
    if given is None:
        given = (None,) * len(axes)
    if len(given) != len(axes):
        what = "sizes" if _is_given(target) else "scales"
        call.report("rank-mismatch", f"it has {len(given)} {what} for {len(axes)} axes", 0, len(call.inputs) - 1)
        return Fact(x.dtype, unknown_dims(x.rank))
    if _is_given(target):
        policy = call.text("keep_aspect_ratio_policy", "stretch")
        _require_filled(call, old, given)
        _note_interpolated_axes(call, x.shape, dict(zip(axes, given, strict=True)))
        new = given if policy == "stretch" else _with_aspect_ratio(policy, old, given)
    elif call.text("coordinate_transformation_mode") == "tf_crop_and_resize":
        # The specification scales the region of interest, and onnxruntime the whole axis.
        bounds = second.items or (None,) * (2 * len(axes))
        whole = [(low, high) == (0, 1) for low, high in zip(bounds, bounds[len(axes) :], strict=False)]
        new = tuple(scaled(size, scale) if full else None for size, scale, full in zip(old, given, whole, strict=True))
    else:
        new = tuple(map(scaled, old, given))
    sizes = dict(zip(axes, new, strict=True))
    return Fact(x.dtype, tuple(sizes.get(axis, size) for axis, size in enumerate(x.shape)))
