"""Padding, upsampling and sampling at given points."""

import math
from typing import Any

import numpy as np

from graphkit.ir import Node
from graphkit.lower import Builder, Malformed, Wire
from graphkit.lower.aten.operands import MAX_LIST_LENGTH, Sizes, constant, members, per_axis, sizes, tensor
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.state import before_1_9

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_PADS = {
    f"{name}_pad{spatial}d": mode
    for name, mode in (("reflection", "reflect"), ("replication", "replicate"))
    for spatial in (1, 2, 3)
}
_RESIZE_MODES = {"nearest": "nearest", "nearest-exact": "nearest", "bicubic": "cubic"}
_RESIZE_MODES |= dict.fromkeys(("linear", "bilinear", "trilinear"), "linear")


@aten("pad")
def pad_(b: Builder, node: Node, x: Wire, pad: Sizes, mode: str = "constant", value: Any = None) -> Wire:
    """`pad` holds a pair for each axis, from the last backwards."""
    if mode not in _PAD_MODES or len(pad) % 2:
        raise Malformed(f"it pads by {len(pad)} numbers in the mode {mode!r}")
    untouched = [0] * (x.rank - len(pad) // 2)
    pads = [*untouched, *pad[-2::-2], *untouched, *pad[::-2]]
    fill = tensor(b, value, x.dtype) if value and mode == "constant" else None
    return b.op("Pad", x, pads, fill, mode=_PAD_MODES[mode])


@aten("constant_pad_nd")
def constant_pad(b: Builder, node: Node, x: Wire, pad: Sizes, value: Any = 0) -> Wire:
    return pad_(b, node, x, pad, "constant", value)


@aten(*_PADS, "_pad_circular")
def mirror_pad(b: Builder, node: Node, x: Wire, padding: Sizes) -> Wire:
    return pad_(b, node, x, padding, _PADS.get(node.op, "circular"))


def _resize(b: Builder, x: Wire, mode: str, size: Any, factors: Any, align_corners: bool, antialias: bool) -> Wire:
    """Given factors, PyTorch places samples by them, and not by the ratio of the rounded sizes."""
    spatial, lengths = x.rank - 2, b.sizes(x)[2:]
    scales = None if factors is None else per_axis([float(constant(item, "a scale")) for item in factors], spatial)
    known = [length for length in lengths if isinstance(length, int)]
    targets = None if size is None else per_axis(sizes(b, size), spatial)
    if scales and len(known) == spatial:
        exact = [length * scale for length, scale in zip(known, scales, strict=True)]
        targets = targets or [math.floor(length) for length in exact]
        scales = None if align_corners or targets == exact else scales
    if _RESIZE_MODES[mode] == "nearest" and len(known) == spatial and targets and _are_uneven(known, targets):
        for axis, (length, target) in enumerate(zip(known, targets, strict=True)):
            picked = _nearest(length, constant(target), scales[axis] if scales else None, mode)
            x = b.op("Gather", x, picked, axis=axis + 2)
        return x
    attributes: dict[str, Any] = {"mode": _RESIZE_MODES[mode]}
    if mode.startswith("nearest"):
        attributes["nearest_mode"] = "floor" if mode == "nearest" else "round_prefer_ceil"
    if antialias:
        attributes |= {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
    transform = "asymmetric" if mode == "nearest" else "align_corners" if align_corners else "half_pixel"
    if transform == "half_pixel" and before_1_9(b):
        transform = "pytorch_half_pixel"  # An output of size 1 then took the first element, not the middle.
    how = ([1.0, 1.0, *scales],) if scales else (None, [*b.sizes(x)[:2], *(targets or ())])
    return b.op("Resize", x, None, *how, coordinate_transformation_mode=transform, **attributes)


def _are_uneven(lengths: list[int], targets: Sizes) -> bool:
    """With such ratios, rounding makes Resize pick other elements than PyTorch here and there."""
    known = [target for target in targets if isinstance(target, int) and target <= MAX_LIST_LENGTH]
    return len(known) == len(targets) and any(target % length for length, target in zip(lengths, known, strict=True))


def _nearest(length: int, target: int, scale: float | None, mode: str) -> np.ndarray:
    step = np.float32(1 / scale) if scale else np.float32(length) / np.float32(target)
    centres = np.arange(target, dtype=np.float32) + np.float32(0 if mode == "nearest" else 0.5)
    return np.minimum(np.floor(centres * step).astype(np.int64), length - 1)


def _factors(b: Builder, scales: tuple[Any, ...]) -> list[Any] | None:
    """One list, or a number for each axis."""
    listed = members(b, scales[0]) if len(scales) == 1 and isinstance(scales[0], list) else list(scales)
    return listed if listed and all(item is not None and item != -1 for item in listed) else None


@aten(*[f"{name}{spatial}d" for name in ("upsample_nearest", "_upsample_nearest_exact") for spatial in (1, 2, 3)])
def upsample_nearest(
    b: Builder, node: Node, x: Wire, output_size: Any = None, *scales: Any, scale_factor: Any = None
) -> Wire:
    factors = _factors(b, scales) if scale_factor is None else [scale_factor]
    return _resize(b, x, "nearest-exact" if "exact" in node.op else "nearest", output_size, factors, False, False)


@aten(
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d"),
    *("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"),
)
def upsample(b: Builder, node: Node, x: Wire, output_size: Any, align_corners: bool = True, *scales: Any) -> Wire:
    """PyTorch 0.3 had no `align_corners`, and aligned them."""
    mode = "bicubic" if "cubic" in node.op else "linear"
    return _resize(b, x, mode, output_size, _factors(b, scales), align_corners, node.op.endswith("_aa"))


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
    if mode not in _RESIZE_MODES:
        raise Malformed(f"graphkit knows no interpolation mode {mode!r}")
    factors = [scale_factor] if isinstance(scale_factor, float) else scale_factor
    # Before the flag existed, the factor only gave the size.
    if factors is not None and (recompute_scale_factor or len(node.inputs) <= 5):
        pairs = zip(b.sizes(x)[2:], per_axis(factors, x.rank - 2), strict=True)
        size, factors = [b.op("Floor", b.op("Mul", tensor(b, old, "float64"), by)) for old, by in pairs], None
    return _resize(b, x, mode, size, factors, bool(align_corners), antialias)


@aten("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sample(
    b: Builder, node: Node, x: Wire, grid: Wire, interpolation_mode: int, padding_mode: int, align_corners: bool = True
) -> Wire:
    mode, padding = ("linear", "nearest", "cubic")[interpolation_mode], ("zeros", "border", "reflection")[padding_mode]
    return b.op("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=int(align_corners))


@aten("affine_grid_generator")
def affine_grid(b: Builder, node: Node, theta: Wire, size: Sizes, align_corners: bool = True) -> Wire:
    return b.op("AffineGrid", theta, size, align_corners=int(align_corners))
