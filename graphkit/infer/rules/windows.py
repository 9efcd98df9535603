"""Convolution, pooling and other operators that slide a window."""

import functools
from collections.abc import Sequence

from graphkit.infer.call import (
    ABSENT,
    Call,
    Undecided,
    if_empty,
    scalar_of,
    shapes_differ,
    show,
    size_of,
    sizes_of,
    with_dim,
)
from graphkit.infer.registry import rule
from graphkit.infer.rules.elementwise import common_dtype
from graphkit.ir import Dim, Expr, Fact, Shape
from graphkit.ir.dims import add, ceildiv, floordiv, lowest, maximum, minimum, mul, provably_differ, sub, total
from graphkit.ir.expr import spread
from graphkit.ops.traits import POOLS


class _SlidingWindow:
    """The attributes that place a kernel on each spatial axis."""

    def __init__(self, call: Call, kernel: Sequence[Dim]) -> None:
        self.call, self.kernel, self.count = call, kernel, len(kernel)
        self.strides, dilations = self.listed("strides", 1), self.listed("dilations", 1)
        if min((*self.strides, *dilations), default=1) < 1:
            raise call.refuse("invalid-size", "its strides and dilations must be at least 1")
        self.spans = [add(mul(sub(size, 1), gap), 1) for size, gap in zip(kernel, dilations, strict=True)]
        mode = call.text("auto_pad")
        self.same = mode.startswith("SAME")
        pads = call.integers("pads") if mode != "VALID" else None
        if pads and len(pads) == self.count and call.opset < 7:
            pads *= 2  # The first exporters gave one pad for both ends.
        self.pads = self._checked("pads", pads or (0,) * (2 * self.count), 2 * self.count)

    def listed(self, name: str, default: int) -> tuple[int, ...]:
        return self._checked(name, self.call.integers(name) or (default,) * self.count, self.count)

    def _checked(self, name: str, values: tuple[int, ...], needed: int) -> tuple[int, ...]:
        if len(values) != needed:
            message = f"{self.count} spatial axes need {needed} {name}, not {len(values)}"
            raise self.call.refuse("rank-mismatch", message, 0)
        return values

    def slide(self, sizes: Shape, *, pooling: bool = False) -> list[Dim]:
        ceil = pooling and self.call.integer("ceil_mode", 0)
        result = []
        for axis, (size, span, stride) in enumerate(zip(sizes, self.spans, self.strides, strict=True)):
            if pooling or self.same:
                self._require_filled(size, axis, pooling=pooling)
            if self.same:
                # Against the specification, onnxruntime pads a pooling window as if it were not dilated.
                count = None if pooling and span != self.kernel[axis] else ceildiv(size, stride)
                result.append(self._undisputed(count, sub(size, span), stride) if ceil else count)
                continue
            padded = add(size, self.pads[axis] + self.pads[axis + self.count])
            room = sub(padded, span)
            count = add((ceildiv if ceil else floordiv)(room, stride), 1)
            if ceil:  # No window starts in the padding at the end.
                count = self._undisputed(minimum(count, ceildiv(add(size, self.pads[axis]), stride)), room, stride)
            if isinstance(room, int) and room < 0 and isinstance(count, int) and count < 1:
                count = self._exceeding(count, room, axis, pooling=pooling)
            elif isinstance(room, Expr) and lowest(room) < 0:
                count = self._overhanging(count, size, room, axis, pooling=pooling, ceil=bool(ceil))
            result.append(count)
        return result

    def _require_filled(self, size: Dim, axis: int, *, pooling: bool) -> None:
        what = f"cannot slide over an empty axis, and axis {axis + 2} has {{0}}"
        self.call.require_least(size, 1, what, *if_empty((self.call.operand(0).size(0),) if pooling else ()))
        if pooling and self.same and isinstance(span := self.spans[axis], int) and span < self.strides[axis]:
            self.call.leave_open()  # onnxruntime refuses some of the sizes that would take a negative pad.

    def _exceeding(self, count: int, room: int, axis: int, *, pooling: bool) -> Dim:
        if not pooling or count < 0:
            span = self.spans[axis]
            self.call.report(
                "invalid-size", f"its window of {span} exceeds the {add(room, span)} of axis {axis + 2}", 0
            )
        # Runtimes round towards zero here, which lets a pooling window hang over a little.
        return 1 if pooling and -room < self.strides[axis] else None

    def _overhanging(self, count: Dim, size: Dim, room: Expr, axis: int, *, pooling: bool, ceil: bool) -> Dim:
        """A convolution's window must fit. onnxruntime refuses a pooling only if it counts fewer than no windows."""
        span, stride = self.spans[axis], self.strides[axis]
        what = f"slides a window of {{2}} over axis {axis + 2}, which has {{3}} with its padding"
        self.call.require_least(room, 1 - 2 * stride if pooling else 0, what, shown=(span, add(room, span)))
        if not pooling or ceil or stride == 1 or self.call.takes_shortcut():
            return count
        # It rounds towards zero. Dividing inside a maximum keeps the formula short for a chain of poolings.
        counts = (part // stride + 1 for part in spread("max", [room]))
        always = isinstance(spare := sub(room, size), int) and spare + stride >= 0
        return functools.reduce(maximum, counts, 1 if always else minimum(add(ceildiv(room, stride), 1), 1))

    def _undisputed(self, count: Dim, room: Dim, stride: int) -> Dim:
        """Before opset 22, ONNX's inference keeps a last window that onnxruntime drops, and refuses any other size."""
        kept = add(ceildiv(room, stride), 1)
        is_disputed = self.call.opset < 22 and isinstance(count, int) and isinstance(kept, int) and kept > count
        return None if is_disputed else count

    def spread(self, sizes: Shape) -> list[Dim]:
        """The sizes that `slide` would turn into these."""
        extra = self.listed("output_padding", 0)
        result = []
        for axis, (size, span, stride) in enumerate(zip(sizes, self.spans, self.strides, strict=True)):
            if self.same:
                self._require_filled(size, axis, pooling=False)
                # Where that would take negative padding, onnxruntime departs from the specification.
                departs = isinstance(span, int) and span + extra[axis] < stride
                # ONNX's inference adds the output_padding, and onnxruntime does not.
                result.append(None if departs or (extra[axis] and isinstance(size, int)) else mul(size, stride))
            else:
                cut = self.pads[axis] + self.pads[axis + self.count]
                result.append(total((mul(sub(size, 1), stride), span, extra[axis] - cut)))
                self.call.require_least(result[-1], 1, f"leaves {{0}} of axis {axis + 2}, which must not be empty")
        return result


def _conv_operands(call: Call, x: Shape | None, weights: int) -> tuple[Shape, Shape, _SlidingWindow]:
    w, listed = call.operand(weights).shape, call.integers("kernel_shape")
    rank = len(x) if x is not None else len(w) if w is not None else len(listed) + 2 if listed else None
    if rank is None:
        raise Undecided
    if rank < 3 or (w is not None and len(w) != rank):
        found = f"the input has rank {rank}" + (f" and the weights {len(w)}" if w is not None else "")
        raise call.refuse("rank-mismatch", f"{found}; they need the same rank, of 3 or more", 0, weights)
    x, w = x or (None,) * rank, w or (None,) * rank
    if listed and shapes_differ(listed, w[2:]):
        raise call.refuse("shape-mismatch", f"kernel_shape {show(listed)} is not the weights' {show(w[2:])}", weights)
    return x, w, _SlidingWindow(call, listed or w[2:])


def _require_bias(call: Call, bias: int, channels: Dim, weights: int) -> None:
    if call.operand(bias).rank == 1:
        call.same(call.dims(bias, 1)[0], channels, "the sizes of the bias and of the output channels", bias, weights)


def conv_shape(call: Call, x: Shape | None, weights: int = 1, bias: int = 2) -> Shape:
    x, w, window = _conv_operands(call, x, weights)
    groups = call.integer("group", 1)
    if provably_differ(x[1], needed := mul(w[1], groups)):
        each = f" ({w[1]} in each of {groups} groups)" if groups != 1 else ""
        call.report("shape-mismatch", f"the input has {x[1]} channels, and the weights take {needed}{each}", 0, weights)
    if not all(isinstance(size, int) for size in w):
        call.leave_open()
    call.require_equal(x[1], needed, "the channels of the input and of the weights")
    _require_bias(call, bias, w[0], weights)
    return (x[0], w[0], *window.slide(x[2:]))


def channels_first(shape: Shape | None) -> Shape | None:
    return shape and (shape[0], shape[-1], *shape[1:-1])


def channels_last(shape: Shape | None) -> Shape | None:
    return shape and (shape[0], *shape[2:], shape[1])


@rule("Conv")
@rule("FusedConv", domain="com.microsoft")
def conv(call: Call, x: Fact) -> Fact:
    return Fact(common_dtype(call, (0, 1, 2)), conv_shape(call, x.shape))


@rule("DeformConv")
def deform_conv(call: Call, x: Fact) -> Fact:
    call.leave_open()
    return Fact(x.dtype, conv_shape(call, x.shape, bias=3))


@rule("ConvInteger")
def conv_integer(call: Call, x: Fact) -> Fact:
    return Fact("int32", conv_shape(call, x.shape, bias=4))


@rule("QLinearConv")
@rule("QLinearConv", domain="com.microsoft")
def qlinear_conv(call: Call, x: Fact) -> Fact:
    call.leave_open(operands=(1, 2, 4, 5, 6, 7))
    dtype = call.operand(7).dtype
    if call.integer("channels_last", 0):
        return Fact(dtype, channels_last(conv_shape(call, channels_first(x.shape), 3, 8)))
    return Fact(dtype, conv_shape(call, x.shape, 3, 8))


@rule("ConvTranspose")
def conv_transpose(call: Call, data: Fact) -> Fact:
    x, w, window = _conv_operands(call, data.shape, 1)
    if provably_differ(x[1], w[0]):
        call.report("shape-mismatch", f"the input has {x[1]} channels, and the weights take {w[0]}", 0, 1)
    call.require_equal(x[1], w[0], "the channels of the input and of the weights")
    channels, stated = mul(w[1], call.integer("group", 1)), call.integers("output_shape")
    _require_bias(call, 2, channels, 1)
    if stated:
        call.leave_open()
    sizes = stated[-window.count :] if stated and len(stated) >= window.count else window.spread(x[2:])
    return Fact(common_dtype(call, (0, 1, 2)), (x[0], channels, *sizes))


def pool_shape(call: Call, shape: Shape | None) -> Shape:
    kernel = call.integers("kernel_shape")
    if not kernel:
        raise Undecided
    if shape is not None and len(shape) != len(kernel) + 2:
        message = f"a kernel of {len(kernel)} axes needs rank {len(kernel) + 2}, not {len(shape)}"
        raise call.refuse("rank-mismatch", message, 0)
    shape = shape or (None,) * (len(kernel) + 2)
    return (*shape[:2], *_SlidingWindow(call, kernel).slide(shape[2:], pooling=True))


@rule(*POOLS)
def pool(call: Call, x: Fact) -> list[Fact]:
    shape = pool_shape(call, x.shape)
    return [Fact(x.dtype, shape), Fact("int64", shape)]


@rule("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(call: Call, x: Fact) -> Fact:
    for size in (x.shape or ())[1:]:
        call.require_least(size, 1, "cannot pool an empty axis, and has {0}", *if_empty(x.shape[:1] if x.shape else ()))
    return Fact(x.dtype, x.shape and x.shape[:2] + (1,) * (len(x.shape) - 2))


@rule("MaxUnpool")
def max_unpool(call: Call, x: Fact, indices: Fact, stated: Fact) -> Fact:
    kernel = call.integers("kernel_shape") or ()
    shape = call.dims(0, len(kernel) + 2)
    for size, count in zip(shape, indices.shape or (), strict=False):
        call.require_equal(size, count, "the sizes of the input and of its indices")
    if stated is not ABSENT:
        call.leave_open()
        return Fact(x.dtype, sizes_of(stated) or (None,) * len(shape))
    return Fact(x.dtype, (*shape[:2], *_SlidingWindow(call, kernel).spread(shape[2:])))


@rule("MaxRoiPool")
def max_roi_pool(call: Call, x: Fact) -> Fact:
    return Fact(x.dtype, (call.dims(1, 2)[0], call.dims(0, 4)[1], *(call.integers("pooled_shape") or (None, None))))


@rule("RoiAlign")
def roi_align(call: Call, x: Fact, regions: Fact, batches: Fact) -> Fact:
    call.require_equal(regions.size(0), batches.size(0), "the numbers of regions and of their batch indices")
    plane = call.integer("output_height", 1), call.integer("output_width", 1)
    return Fact(x.dtype, (call.dims(1, 2)[0], call.dims(0, 4)[1], *plane))


@rule("GridSample")
@rule("GridSample", domain="com.microsoft")
def grid_sample(call: Call, x: Fact, grid: Fact) -> Fact:
    rank = x.rank or grid.rank
    if rank is None:
        return Fact(x.dtype)
    if rank < 3:
        raise call.refuse("rank-mismatch", f"it needs rank 3 or more, not {rank}", 0, 1)
    data, points = call.dims(0, rank), call.dims(1, rank)
    call.require_equal(points[-1], rank - 2, "the coordinates of a point and the number of axes")
    return Fact(x.dtype, (call.same(data[0], points[0], "the batch sizes", 0, 1), data[1], *points[1:-1]))


def _require_parts(call: Call, size: Dim) -> None:
    call.require("takes one or two parts for each number, not {1}", (2, ">=", size))


@rule("STFT")
def stft(call: Call, signal: Fact, step: Fact, window: Fact, length: Fact) -> Fact:
    batch, samples, *_ = (*(signal.shape or ()), None, None)
    frame = size_of(scalar_of(length))
    if frame is None and window.shape:
        frame = window.shape[0]
    call.require("cuts frames of {1} from a signal of {0}", (samples, ">=", frame))
    _require_parts(call, signal.size(2) or 1)
    frames = add(floordiv(sub(samples, frame), size_of(scalar_of(step))), 1)
    return Fact(signal.dtype, (batch, frames, add(floordiv(frame, 2), 1) if call.integer("onesided", 1) else frame, 2))


@rule("DFT")
def dft(call: Call, x: Fact, length: Fact) -> Fact:
    if not x.shape:
        return Fact(x.dtype)
    _require_parts(call, x.shape[-1])
    onesided = call.integer("onesided", 0)
    to_real = onesided and call.integer("inverse", 0)
    parts = 1 if to_real else 2
    axes = call.numbers("axis", 2) if call.given("axis", 2) else (1 if call.opset < 20 else -2,)
    if not axes:
        kept = x.shape[:-1] if length is ABSENT and not onesided else (None,) * (len(x.shape) - 1)
        return Fact(x.dtype, (*kept, parts))
    axis = call.axis(axes[0], len(x.shape))
    size = mul(sub(x.shape[axis], 1), 2) if to_real else x.shape[axis]
    size = size if length is ABSENT else size_of(scalar_of(length))
    size = add(floordiv(size, 2), 1) if onesided and not to_real else size
    return Fact(x.dtype, (*with_dim(x.shape, axis, size)[:-1], parts))
