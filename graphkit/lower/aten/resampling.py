"""Padding, and sampling at given points."""

from typing import Any

from graphkit.ir import Node
from graphkit.lower import Builder, Malformed, ShapeFault, Size, Wire
from graphkit.lower.aten.operands import Sizes, one_of, tensor
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.state import report_once
from graphkit.lower.aten.views import sliced

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}
_PADS = {
    f"{name}_pad{spatial}d": mode
    for name, mode in (("reflection", "reflect"), ("replication", "replicate"))
    for spatial in (1, 2, 3)
}


def _wrapped(b: Builder, x: Wire, axis: int, before: Size, after: Size) -> Wire:
    """Negative padding crops, and what is left then wraps around."""
    first, end = b.op("Max", b.op("Neg", before), 0), b.op("Add", b.size(x, axis), b.op("Min", after, 0))
    places = b.op("Range", b.op("Neg", before), b.op("Add", b.size(x, axis), after), 1)
    wrapped = b.op("Mod", b.op("Sub", places, first), b.op("Sub", end, first))
    return b.op("Gather", x, b.op("Add", wrapped, first), axis=axis)


@aten("pad")
def pad_(b: Builder, node: Node, x: Wire, pad: Sizes, mode: str = "constant", value: Any = None) -> Wire:
    """`pad` holds a pair for each axis, from the last backwards."""
    if mode not in (*_PAD_MODES, "circular") or len(pad) % 2:
        raise Malformed(f"it pads by {len(pad)} numbers in the mode {mode!r}")
    if mode == "circular":  # onnxruntime's "wrap" fails on an empty batch, and on padding that crops.
        for axis, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
            x = _wrapped(b, x, -axis, before, after)
        return x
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


@aten("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sample(
    b: Builder, node: Node, x: Wire, grid: Wire, interpolation_mode: int, padding_mode: int, align_corners: bool = True
) -> Wire:
    if x.fact.rank not in (None, 4, 5) or len({x.fact.rank, grid.fact.rank} - {None}) > 1:
        raise ShapeFault("its input and its grid need the same rank, 4 or 5")
    one_of(interpolation_mode, (0, 1, 2), "interpolation mode")
    one_of(padding_mode, (0, 1, 2), "padding mode")
    report_once(b, "non-finite-values", "at a point that is NaN or infinite, GridSample differs from PyTorch", "note")
    mode, padding = ("linear", "nearest", "cubic")[interpolation_mode], ("zeros", "border", "reflection")[padding_mode]
    return b.op("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=int(align_corners))


@aten("affine_grid_generator")
def affine_grid(b: Builder, node: Node, theta: Wire, size: Sizes, align_corners: bool = True) -> Wire:
    """PyTorch puts the only point of an axis at its centre, even with `align_corners`."""
    if not align_corners or all(isinstance(length, int) and length > 1 for length in size[2:]):
        return b.op("AffineGrid", theta, size, align_corners=int(align_corners))
    is_spread = b.cast(b.op("Greater", b.ints([*size[:1:-1], 2]), 1), theta.dtype)
    theta, lengths = b.op("Mul", theta, is_spread), [b.op("Max", length, 2) for length in size[2:]]
    grid = b.op("AffineGrid", theta, [*size[:2], *lengths], align_corners=1)
    for axis, length in enumerate(size[2:], 1):
        grid = sliced(b, grid, axis, 0, length)
    return grid
