"""Operators that rearrange or resample an image."""

import numpy as np

from graphkit.ir import Node
from graphkit.lower import Builder, Malformed, ShapeFault, Wire
from graphkit.lower.caffe2.common import integer, number, reshape_like, rule
from graphkit.lower.caffe2.layouts import channels_first, in_order

_LONGEST_LOOKUP = 2**16


@rule("ChannelShuffle")
def channel_shuffle(b: Builder, node: Node, x: Wire) -> Wire:
    group, x = integer(node, "group", 1), channels_first(b, node, x)
    if x.rank < 2:
        raise ShapeFault("its input has no axis of channels")
    if group < 1 or (x.known(1) or 0) % group:
        raise ShapeFault(f"the channels cannot be divided into {group} groups")
    batch, depth, *image = b.sizes(x)
    share = depth // group if isinstance(depth, int) else b.op("Div", depth, group)
    grouped = b.reshape(x, [batch, group, share, *image])
    return in_order(b, node, reshape_like(b, b.op("Transpose", grouped, perm=[0, 2, 1, *range(3, x.rank + 1)]), x))


def _scales(node: Node, given: Wire | None) -> list[float] | Wire:
    """For the height, then the width."""
    if given is not None and given.numbers is None:
        return given
    scales = [number(node, f"{side}_scale", 1.0) for side in ("height", "width")]
    scales = scales if given is None else [float(scale) for scale in given.numbers or ()]
    if len(scales) != 2 or not all(0 < scale < np.inf for scale in scales):
        raise Malformed("it takes two positive scales")
    return scales


def _resize(b: Builder, x: Wire, scales: list[float] | Wire, **attributes: str) -> Wire:
    factors = b.op("Concat", [1.0, 1.0], scales, axis=0) if isinstance(scales, Wire) else [1.0, 1.0, *scales]
    return b.op("Resize", x, None, factors, **attributes)


def _nearest(b: Builder, x: Wire, scales: list[float] | Wire) -> Wire:
    x.require_rank(4)
    sizes = [x.known(2) or 0, x.known(3) or 0]
    if isinstance(scales, list) and not all(scale.is_integer() for scale in scales):
        counts = [int(np.float32(size) * np.float32(scale)) for size, scale in zip(sizes, scales, strict=True)]
        if 0 < min(counts) <= max(counts) <= _LONGEST_LOOKUP:
            # Runtimes differ in the precision of a fractional scale. Caffe2 used float32.
            for axis, (size, scale, count) in enumerate(zip(sizes, scales, counts, strict=True), 2):
                sources = (np.arange(count, dtype=np.float32) / np.float32(scale)).astype(np.int64)
                x = b.op("Gather", x, np.minimum(sources, size - 1), axis=axis)
            return x
    return _resize(b, x, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


@rule("ResizeNearest")
def resize_nearest(b: Builder, node: Node, x: Wire, scales: Wire | None = None) -> Wire:
    return in_order(b, node, _nearest(b, channels_first(b, node, x), _scales(node, scales)))


@rule("UpsampleNearest")
def upsample_nearest(b: Builder, node: Node, x: Wire) -> Wire:
    return _nearest(b, x, [float(integer(node, "scale", 2))] * 2)


@rule("UpsampleBilinear")
def upsample_bilinear(b: Builder, node: Node, x: Wire, scales: Wire | None = None) -> Wire:
    x.require_rank(4)
    return _resize(b, x, _scales(node, scales), mode="linear", coordinate_transformation_mode="align_corners")
