"""Convolution, pooling and padding, which share their ways of spelling a window."""

from dataclasses import dataclass, replace
from typing import Any

from graphkit.ir import Node
from graphkit.lower import Builder, Malformed, NotKnown, ShapeFault, Wire
from graphkit.lower.caffe2.common import integer, integers, lowest, number, require_one_dtype, rule, string, weights
from graphkit.lower.caffe2.layouts import channels, channels_first, in_order, is_nhwc

_EXPLICIT, _VALID, _SAME, _CAFFE = range(4)  # The values of legacy_pad.


@dataclass(frozen=True, slots=True)
class _Window:
    """`pads` has every head, then every tail. A mode stands in for them where they depend on unknown sizes."""

    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[int]
    auto_pad: str | None = None
    ceil_mode: int | None = None

    @property
    def attributes(self) -> dict[str, Any]:
        return {
            "kernel_shape": self.kernel,
            "strides": self.strides,
            "dilations": self.dilations if set(self.dilations) != {1} else None,
            "pads": self.pads if any(self.pads) else None,
            "auto_pad": self.auto_pad,
            "ceil_mode": self.ceil_mode,
        }


def _spelled(node: Node, name: str, sides: str = "hw") -> list[int]:
    """`kernel`, else both of `kernel_h` and `kernel_w`, else `kernels`. Caffe2 ignores an incomplete set."""
    listed, by_side = integers(node, f"{name}s"), [node.attribute(f"{name}_{side}") for side in sides]
    if node.attribute(name):
        return [integer(node, name)] * len(sides)
    return [integer(node, f"{name}_{side}") for side in sides] if all(by_side) else listed


def _window(node: Node, kernel: list[int]) -> _Window:
    rank = len(kernel)
    strides, dilations = (_spelled(node, name) or [1] * rank for name in ("stride", "dilation"))
    pads = _spelled(node, "pad", "tlbr") or [0] * 2 * rank
    if not rank:
        raise Malformed("it states no kernel")
    if (len(strides), len(dilations), len(pads)) != (rank, rank, 2 * rank):
        raise Malformed(f"its strides, dilations and pads do not all fit a {rank}-d kernel")
    if min(*kernel, *strides, *dilations) < 1 or min(pads) < 0:
        raise Malformed("its kernel, strides and dilations must be positive, and its pads not negative")
    return _Window(kernel, strides, dilations, pads)


def _with_legacy_pads(node: Node, window: _Window, x: Wire) -> _Window:
    mode, rank = integer(node, "legacy_pad", _EXPLICIT), len(window.kernel)
    x.require_rank(rank + 2)
    if mode == _EXPLICIT:
        return window
    if mode not in (_VALID, _SAME, _CAFFE):
        raise Malformed(f"there is no legacy_pad {mode}")
    if mode == _VALID:
        return replace(window, pads=[0] * 2 * rank)
    sizes = [size for axis in range(rank) if (size := x.known(axis + 2)) is not None]
    if len(sizes) < rank:
        if any(stride > kernel for stride, kernel in zip(window.strides, window.kernel, strict=True)):
            raise NotKnown("with legacy_pad and a stride above the kernel, the image's size must be a number")
        if mode == _SAME:
            return replace(window, pads=[], auto_pad="SAME_UPPER")
        return replace(window, pads=window.pads[:rank] * 2, ceil_mode=1)
    heads, tails = [], []
    for size, kernel, stride, head in zip(sizes, window.kernel, window.strides, window.pads, strict=False):
        if mode == _SAME:
            steps = (size - 1) // stride
            head = int((steps * stride + kernel - size) / 2)
        else:  # Caffe rounded the output's size up, but dropped a window that starts in explicit padding.
            steps = -((kernel - size - 2 * head) // stride)
            steps -= head > 0 and steps * stride >= size + head
        heads.append(head)
        tails.append(max(steps * stride + kernel - size - head, 0))
    return replace(window, pads=heads + tails)


def _pad(b: Builder, x: Wire, pads: list[int], value: Any = None, mode: str | None = None) -> Wire:
    """Pads the spatial axes; a negative pad crops."""
    half = len(pads) // 2
    return b.op("Pad", x, [0, 0, *pads[:half], 0, 0, *pads[half:]], value, mode=mode)


def _filter_shape(node: Node, first: int | None, second: int | None, kernel: list[int]) -> list[int | None]:
    sizes: list[int | None] = [*kernel] or [None, None]
    return [first, *sizes, second] if is_nhwc(node) else [first, second, *sizes]


def _kernel(node: Node, w: Wire) -> list[int]:
    return _spelled(node, "kernel") or [size for size in w.shape[2:] if isinstance(size, int)]


@rule("Conv", "Conv1D", "Conv2D", "Conv3D", "ConvRelu")
def conv(b: Builder, node: Node, x: Wire, w: Wire, bias: Wire | None = None) -> Wire:
    group, depth = integer(node, "group", 1), channels(node, x)
    if group < 1:
        raise Malformed("its group must be positive")
    weights(b, x, _filter_shape(node, None, depth and depth // group, _spelled(node, "kernel")), w)
    weights(b, x, [w.known(0)], bias)
    if not node.op.startswith("Int8"):
        require_one_dtype(x, w, bias)
    x, w = channels_first(b, node, x), channels_first(b, node, w)
    window = _with_legacy_pads(node, _window(node, _kernel(node, w)), x)
    if window.ceil_mode:
        raise NotKnown("with Caffe's legacy pooling pads, the image's size must be a number")
    if min(window.pads, default=0) < 0:
        x, window = _pad(b, x, window.pads), replace(window, pads=[])
    y = b.op("Conv", x, w, bias, group=group if group > 1 else None, **window.attributes)
    return in_order(b, node, b.op("Relu", y) if node.op == "ConvRelu" else y)


@rule("ConvTranspose")
def conv_transpose(b: Builder, node: Node, x: Wire, w: Wire, bias: Wire | None = None) -> Wire:
    weights(b, x, _filter_shape(node, channels(node, x), None, _spelled(node, "kernel")), w)
    weights(b, x, [None], bias)
    x, w = channels_first(b, node, x), channels_first(b, node, w)
    window = _window(node, _kernel(node, w))
    rank, group = len(window.kernel), integer(node, "group", 1)
    x.require_rank(rank + 2)
    pads = window.pads if integer(node, "legacy_pad", _EXPLICIT) == _EXPLICIT else [0] * 2 * rank
    extra = _spelled(node, "adj") or [0] * rank
    if len(extra) != rank or not all(0 <= adj < stride for adj, stride in zip(extra, window.strides, strict=True)):
        raise Malformed("each adj must be at least 0 and below the stride")
    attributes = _Window(window.kernel, window.strides, [1], pads).attributes
    y = b.op("ConvTranspose", x, w, bias, group=group, output_padding=extra if any(extra) else None, **attributes)
    return in_order(b, node, y)


def _pool_window(node: Node, x: Wire) -> tuple[_Window, bool]:
    """The window, and whether runtimes take its pads: they want each below the kernel."""
    window = _with_legacy_pads(node, _window(node, _spelled(node, "kernel")), x)
    return window, all(0 <= pad < size for pad, size in zip(window.pads, window.kernel * 2, strict=False))


@rule("MaxPool", "MaxPool1D", "MaxPool2D", "MaxPool3D")
def max_pool(b: Builder, node: Node, x: Wire) -> Wire:
    x = channels_first(b, node, x)
    if integer(node, "global_pooling", 0):
        return in_order(b, node, b.op("GlobalMaxPool", x))
    window, pads_fit = _pool_window(node, x)
    if not pads_fit:
        x, window = _pad(b, x, window.pads, lowest(x.dtype)), replace(window, pads=[])
    return in_order(b, node, b.op("MaxPool", x, **window.attributes))


@rule("AveragePool", "AveragePool1D", "AveragePool2D", "AveragePool3D")
def average_pool(b: Builder, node: Node, x: Wire) -> Wire:
    x = channels_first(b, node, x)
    if integer(node, "global_pooling", 0):
        return in_order(b, node, b.op("GlobalAveragePool", x))
    window, pads_fit = _pool_window(node, x)
    counts_pads = integer(node, "count_include_pad", 0)
    if counts_pads and window.ceil_mode:
        raise NotKnown("with legacy_pad and count_include_pad, the image's size must be a number")
    if pads_fit:
        y = b.op("AveragePool", x, count_include_pad=1 if counts_pads else None, **window.attributes)
        return in_order(b, node, y)
    unpadded = replace(window, pads=[]).attributes
    y = b.op("AveragePool", _pad(b, x, window.pads), **unpadded)
    if not counts_pads:
        inside = _pad(b, b.full(b.op("Shape", x), 1, x.dtype), window.pads)
        y = b.op("Div", y, b.op("AveragePool", inside, **unpadded))
    return in_order(b, node, y)


@rule("LpPool")
def lp_pool(b: Builder, node: Node, x: Wire) -> Wire:
    """ONNX's own LpPool takes only a whole p."""
    p = number(node, "p", 2.0)
    powers = b.op("Pow", b.op("Abs", channels_first(b, node, x)), b.const(p, x.dtype))
    if integer(node, "global_pooling", 0):
        sums = b.op("ReduceSum", powers, list(range(2, x.rank)))
    else:
        window, _ = _pool_window(node, powers)
        if window.auto_pad or window.ceil_mode:
            raise NotKnown("with legacy_pad, the image's size must be a number")
        means = b.op("AveragePool", _pad(b, powers, window.pads), **replace(window, pads=[]).attributes)
        sums = b.op("Mul", means, b.product(window.kernel))
    return in_order(b, node, b.op("Pow", sums, b.const(1 / p, x.dtype)))


@rule("PadImage")
def pad_image(b: Builder, node: Node, x: Wire) -> Wire:
    mode, pads = string(node, "mode", "constant"), _spelled(node, "pad", "tlbr") or [0] * 4
    if mode not in ("constant", "reflect", "edge") or len(pads) != 4:
        raise Malformed("it takes four pads, and the mode constant, reflect or edge")
    if integer(node, "legacy_pad", _EXPLICIT) != _EXPLICIT or set(_spelled(node, "stride")) - {1}:
        raise Malformed("it takes no legacy_pad and no stride")
    x.require_rank(4)
    x = channels_first(b, node, x)
    if mode == "reflect" and any(pad >= (x.known(2 + place % 2) or pad + 1) for place, pad in enumerate(pads)):
        raise ShapeFault(f"the image is too small to reflect {max(pads)} pixels")
    return in_order(b, node, _pad(b, x, pads, number(node, "value", 0.0) if mode == "constant" else None, mode))
