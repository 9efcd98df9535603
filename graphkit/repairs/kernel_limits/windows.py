"""Convolution and pooling: padding, biases, and the operands that go with regions."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from graphkit.ir import Dim, Node
from graphkit.ir.dims import mul, product
from graphkit.ops.traits import POOLS
from graphkit.repairs.kernel_limits.attributes import CONV_KERNELS, POOL_KERNELS
from graphkit.repairs.kernel_limits.checking import ONE, OPERAND_SHAPE, Fault, Use, limit
from graphkit.repairs.queries import same_pads
from graphkit.rewrite.registry import code, define_pass
from graphkit.rewrite.rewriter import Refusal, Rewriter, become, operand

POOL_PADDING = code("dilated-pool-padding", "onnxruntime pads a pooling by auto_pad as if it were not dilated.")
PAD_POOLS = define_pass(
    "pad_dilated_pools", "Pads a dilated pooling as ONNX defines it. The results in onnxruntime change.", safe=False
)

_SAME = ("SAME_UPPER", "SAME_LOWER")
_SPELLED = "wrote out the pads of {}"
_BIAS_OF_RANK_2 = "<float[1,1,1] x = {1}, float[1,1] b = {1}> { y = Conv(x, x, b) }"
_NEGATIVE_PADDING = (
    '<float[1,1,2] x = {1, 2}> { y = MaxPool<kernel_shape = [1], strides = [2], auto_pad = "SAME_UPPER">(x) }'
)


def _weights(node: Node) -> int:
    return 3 if node.op == "QLinearConv" else 1


def _listed(node: Node, name: str, count: int, default: int = 1) -> Sequence[int]:
    values = node.attr(name) or (default,) * count
    if len(values) != count or min(values, default=0) < default:
        raise Refusal(f"its {name} do not fit its kernel")
    return list(values)


def _spans(node: Node, rewriter: Rewriter) -> list[int]:
    """How far the dilated kernel reaches on each axis."""
    kernel = node.attr("kernel_shape") or (rewriter[operand(node, _weights(node))].shape or ())[2:]
    sizes = [size for size in kernel if isinstance(size, int)]
    if not sizes or len(sizes) < len(kernel):
        raise Refusal("the size of its kernel is unknown")
    return [(size - 1) * gap + 1 for size, gap in zip(sizes, _listed(node, "dilations", len(kernel)), strict=True)]


@limit(*CONV_KERNELS.split(), "ConvTranspose", "DeformConv", stage=1)
def per_filter_operands(use: Use) -> Iterator[Fault]:
    op, shape = use.node.op, use.fact(_weights(use.node)).shape or ()
    filters: Dim = None
    if len(shape) > 2:
        filters = mul(shape[1], use.node.attr("group", 1)) if op == "ConvTranspose" else shape[0]
    if op == "ConvInteger":
        is_per_filter = use.fact(3).shape == (filters,)
        yield from (fault.as_gap() if is_per_filter else fault for fault in use.expect(3, *ONE))
    else:
        for fault in use.expect({"QLinearConv": 8, "DeformConv": 3}.get(op, 2), (filters,)):
            yield fault.unless_computed(_BIAS_OF_RANK_2) if fault.repair and op != "DeformConv" else fault
    for position in (4, 5) if op == "QLinearConv" else ():
        yield from use.expect(position, *ONE, (filters,))


@limit("ms.FusedConv", "ms.QLinearConv", stage=0)
def pads_given_twice(use: Use) -> Iterator[Fault]:
    """In ONNX's own convolutions this is a redundant argument."""
    if use.node.attr("pads") and (mode := use.node.attr("auto_pad")) in ("VALID", *_SAME):
        yield use.refuses("pads", f"none beside auto_pad={mode!r}")


@limit(*CONV_KERNELS.split())
def dilated_same_padding(use: Use) -> Iterator[Fault]:
    if use.node.attr("auto_pad") in _SAME and max(use.node.attr("dilations") or (1,)) > 1:
        yield use.refuses("auto_pad", "explicit pads for a dilated kernel", _spell_same_pads, _SPELLED)


@limit(*POOLS)
def pooling_same_padding(use: Use) -> Iterator[Fault]:
    attr = use.node.attr
    if attr("auto_pad") not in _SAME:
        return
    if any(size > 1 and gap > 1 for size, gap in zip(attr("kernel_shape"), attr("dilations", ()), strict=False)):
        text = "pads a dilated kernel by auto_pad, and onnxruntime's result is smaller than the one that ONNX defines"
        yield Fault(POOL_PADDING, text, (), _spell_same_pads, _SPELLED, "warning", PAD_POOLS)
    elif use.node.op == "MaxPool" and _pads_negatively(use):
        need = "explicit pads where the last window ends before the input does"
        yield use.refuses("auto_pad", need, _spell_same_pads, _SPELLED).unless_computed(_NEGATIVE_PADDING)


def _pads_negatively(use: Use) -> bool:
    """Only the plain float32 kernel minds; the one for images with channels in blocks of 8 or 16 does not."""
    kernel, attr = use.node.attr("kernel_shape"), use.node.attr
    _, channels, *sizes = use.dims(0, len(kernel) + 2)
    is_plain = len(use.node.outputs) == 1 and not attr("storage_order") and max(attr("dilations") or (1,)) == 1
    may_be_blocked = len(kernel) == 2 and not (isinstance(channels, int) and channels % 8)
    if use.fact(0).dtype != "float32" or not is_plain or may_be_blocked:
        return False
    axes = zip(sizes, attr("strides", ()), kernel, strict=False)
    return any(isinstance(size, int) and stride > 0 and (size - 1) % stride >= span for size, stride, span in axes)


def _spell_same_pads(node: Node, rewriter: Rewriter) -> Node:
    spans = _spans(node, rewriter)
    shape, first = rewriter[node.inputs[0]].shape, 1 if node.attr("channels_last") else 2
    sizes = shape[first : first + len(spans)] if shape and len(shape) == len(spans) + 2 else (None,) * len(spans)
    pads = same_pads(node, sizes, spans, _listed(node, "strides", len(spans)))
    if pads is None:
        return _pad_at_run_time(node, rewriter)
    spelled = node.with_attrs(auto_pad=None, pads=pads, ceil_mode=None)
    return _pad_before_pooling(spelled, rewriter) if "Pool" in node.op and _exceeds_kernel(spelled) else spelled


def _pad_at_run_time(node: Node, rewriter: Rewriter) -> Node:
    if node.op not in ("Conv", "FusedConv"):
        raise Refusal("its padding depends on the size of its input")
    spans = _spans(node, rewriter)
    strides, emit = _listed(node, "strides", len(spans)), partial(rewriter.op, opset=max(rewriter.step_opset, 11))
    # An axis with a span and a stride of 1 gets no padding.
    reach, steps = rewriter.add_ints([0, 0, *(span - 1 for span in spans)]), rewriter.add_ints([1, 1, *strides])
    overhang = emit("Mod", emit("Sub", emit("Shape", node.inputs[0]), rewriter.add_ints(1)), steps)
    short = emit("Sub", reach, overhang)
    total = emit("Div", emit("Add", short, emit("Abs", short)), rewriter.add_ints(2))  # Max of int64 takes opset 12.
    less = emit("Div", total, rewriter.add_ints(2))
    ends = [less, emit("Sub", total, less)][:: 1 if node.attr("auto_pad") == "SAME_UPPER" else -1]
    padded = emit("Pad", node.inputs[0], emit("Concat", *ends, axis=0))
    return node.with_input(0, padded).with_attrs(auto_pad=None, pads=None)


def _exceeds_kernel(node: Node) -> bool:
    kernel, pads = node.attr("kernel_shape", ()), node.attr("pads", ())
    return len(pads) == 2 * len(kernel) and any(pad >= size for pad, size in zip(pads, kernel * 2, strict=True))


@limit(*POOL_KERNELS.split())
def pads_within_kernel(use: Use) -> Iterator[Fault]:
    if _exceeds_kernel(use.node):
        need = f"each smaller than the kernel {list(use.node.attr('kernel_shape'))}"
        yield use.refuses("pads", need, _pad_before_pooling, "moved the padding of {} into a Pad")


def _pad_before_pooling(node: Node, rewriter: Rewriter) -> Node:
    spans, pads, data = _spans(node, rewriter), node.attr("pads"), node.inputs[0]
    count = len(spans)
    if node.domain or node.attr("auto_pad", "NOTSET") not in ("NOTSET", "") or any(node.outputs[1:]):
        raise Refusal("a Pad would change its results")
    if node.op == "AveragePool" and not node.attr("count_include_pad"):
        raise Refusal("it leaves its padding out of the average")
    if node.op == "MaxPool" and any(pad >= span for pad, span in zip(pads, spans * 2, strict=True)):
        raise Refusal("a window of nothing but padding has no maximum")
    if node.attr("ceil_mode") and any(pads[count:]):
        raise Refusal("with ceil_mode=1, a Pad could add a window")
    lowest = {"int8": -128, "uint8": 0}.get(rewriter[data].dtype or "", -math.inf)
    # An older runtime's optimizer would merge a Pad of +0 back into the pooling, and then refuse that.
    fill = rewriter.constant_like(lowest if node.op == "MaxPool" else -0.0, data, "fill")
    ends = rewriter.add_ints([0, 0, *pads[:count], 0, 0, *pads[count:]], role="pads")
    padded = rewriter.op("Pad", data, ends, fill, opset=max(rewriter.step_opset, 11))
    return node.with_input(0, padded).with_attrs(pads=None)


@limit("ConvTranspose")
def transposed_sizes(use: Use) -> Iterator[Fault]:
    extra = use.node.attr("output_padding", ())
    strides, gaps = (use.node.attr(name) or (1,) * len(extra) for name in ("strides", "dilations"))
    if any(pad >= max(stride, gap) for pad, stride, gap in zip(extra, strides, gaps, strict=False)):
        yield use.refuses("output_padding", "each smaller than the stride or the dilation")
    rank, stated = use.fact(0).rank, use.node.attr("output_shape", ())
    if stated and (min(stated) < 1 or rank not in (None, len(stated) + 2)):
        yield use.refuses("output_shape", "a positive size for each spatial axis")


@limit("STFT")
def frame_window(use: Use) -> Iterator[Fault]:
    return use.expect(2, use.numbers(3)[:1] or (None,))


@limit("LRN")
def normalization_window(use: Use) -> Iterator[Fault]:
    rank, remedy = use.fact(0).rank, "computed {} with a pooling over the channels"
    repair = _normalize_by_pooling if rank is not None and rank > 2 else None
    if use.node.attr("size") % 2 == 0:
        yield use.refuses("size", "an odd number", repair, remedy)
    elif rank not in (None, 4):
        text = f"has {use.role(0)}, of rank {rank}, where onnxruntime needs rank 4"
        yield Fault(OPERAND_SHAPE, text, (0,), repair, remedy)


def _normalize_by_pooling(node: Node, rewriter: Rewriter) -> Node:
    data, size = node.inputs[0], node.attr("size")
    alpha, beta, bias = (
        rewriter.constant_like(node.attr(name, default), data, name)
        for name, default in (("alpha", 1e-4), ("beta", 0.75), ("bias", 1.0))
    )
    squares = rewriter.op("Reshape", rewriter.op("Mul", data, data), rewriter.add_ints([0, 0, 1, -1]))
    planes = rewriter.op("Transpose", squares, perm=[0, 2, 1, 3])
    pads = [(size - 1) // 2, 0, size // 2, 0]
    means = rewriter.op("AveragePool", planes, kernel_shape=[size, 1], pads=pads, count_include_pad=1)
    scaled = rewriter.op("Mul", rewriter.op("Reshape", means, rewriter.op("Shape", data)), alpha)
    return become(node, "Div", data, rewriter.op("Pow", rewriter.op("Add", scaled, bias), beta))


@limit("DeformConv")
def offsets_and_mask(use: Use) -> Iterator[Fault]:
    batch, taps = use.dims(0, 4)[0], mul(product(use.dims(1, 4)[2:]), use.node.attr("offset_group", 1))
    if use.fact(0).rank == 4:
        plane = use.result_dims(4)[2:]
        yield from use.expect(2, (batch, mul(taps, 2), *plane))
        yield from use.expect(4, (batch, taps, *plane))


@limit("GridSample", stage=1)
def grid_points(use: Use) -> Iterator[Fault]:
    if rank := use.fact(0).rank:
        yield from use.expect(1, (*[None] * (rank - 1), rank - 2))


@limit("RoiAlign", "MaxRoiPool", stage=1)
def regions(use: Use) -> Iterator[Fault]:
    yield from use.expect(1, (None, 4 if use.node.op == "RoiAlign" else 5))
    yield from use.expect(2, (use.dims(1, 2)[0],))


@limit("MaxUnpool")
def unpooled_indices(use: Use) -> Iterator[Fault]:
    if (shape := use.fact(0).shape) is not None:
        yield from use.expect(1, shape)
