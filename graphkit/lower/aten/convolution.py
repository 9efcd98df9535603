"""Convolutions."""

from collections.abc import Callable
from typing import Any

from graphkit.ir import Node
from graphkit.lower import Builder, Wire
from graphkit.lower.aten.operands import Ignored, Ints, Sizes, constant, one_of, per_axis, sizes
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.views import permuted, windows


def batched(b: Builder, x: Wire, spatial: int, function: Callable[[Wire], Wire]) -> Wire:
    """PyTorch's layers also take a single sample, where ONNX's need a batch."""
    if x.fact.rank == spatial + 1:
        return b.op("Squeeze", function(b.op("Unsqueeze", x, [0])), [0])
    return function(x)


@aten("_convolution", "convolution")
def convolution(
    b: Builder,
    node: Node,
    x: Wire,
    weight: Wire,
    bias: Wire | None,
    stride: Ints,
    padding: Any,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int = 1,
    benchmark: Ignored = None,
    deterministic: Ignored = None,
    cudnn_enabled: Ignored = None,
    allow_tf32: Ignored = None,
) -> Wire:
    spatial = int(node.op[-2]) if node.op[-2].isdigit() else (weight.fact.rank or x.rank) - 2
    b.assume(weight, x.fact.dtype, [None] * (spatial + 2))
    b.assume(bias, x.fact.dtype, [None])
    dilations = per_axis(dilation, spatial)
    attributes: dict[str, Any] = {"strides": per_axis(stride, spatial), "dilations": dilations, "group": groups}
    pads = _pads(b, padding, weight, dilations)
    if not transposed and any(isinstance(pad, Wire) for pad in pads):
        x, pads = b.op("Pad", x, pads, None, list(range(-spatial, 0))), [0] * len(pads)
    attributes["pads"] = [constant(pad, "the padding") for pad in pads]
    if transposed:
        extra = per_axis(output_padding, spatial)
        if any(amount >= step for amount, step in zip(extra, attributes["strides"], strict=True)):
            return batched(b, x, spatial, lambda batch: _extended(b, batch, weight, bias, attributes, extra))
        attributes["output_padding"] = extra
    op = "ConvTranspose" if transposed else "Conv"
    return batched(b, x, spatial, lambda batch: b.op(op, batch, weight, bias, **attributes))


def _extended(b: Builder, x: Wire, weight: Wire, bias: Wire | None, attributes: dict[str, Any], extra: Ints) -> Wire:
    """With dilation, PyTorch allows an output padding as large as the stride, which onnxruntime refuses."""
    spatial, pads = len(extra), attributes["pads"]
    whole = b.op("ConvTranspose", x, weight, **(attributes | {"pads": None}))
    margins = [-pad for pad in pads[:spatial]] + [more - pad for more, pad in zip(extra, pads[spatial:], strict=True)]
    result = b.op("Pad", whole, margins, None, list(range(2, spatial + 2)))
    return result if bias is None else b.op("Add", result, b.op("Reshape", bias, [-1] + [1] * spatial))


def _pads(b: Builder, padding: Any, weight: Wire, dilations: list[int]) -> Sizes:
    if not isinstance(padding, str):
        return per_axis(sizes(b, padding), len(dilations)) * 2
    one_of(padding, ("valid", "same"), "padding")
    if padding == "valid":
        return [0, 0] * len(dilations)
    kernel = [length for length in b.sizes(weight)[2:] if isinstance(length, int)]
    if len(kernel) < len(dilations):
        reach = b.op("Mul", b.op("Sub", b.ints(b.sizes(weight)[2:]), 1), dilations)
        return sizes(b, b.op("Concat", b.op("Div", reach, 2), b.op("Div", b.op("Add", reach, 1), 2), axis=0))
    totals = [step * (length - 1) for step, length in zip(dilations, kernel, strict=True)]
    return [*[total // 2 for total in totals], *[total - total // 2 for total in totals]]


@aten("conv1d", "conv2d", "conv3d", "_convolution_mode")
def conv(
    b: Builder,
    node: Node,
    x: Wire,
    weight: Wire,
    bias: Wire | None = None,
    stride: Ints | None = None,
    padding: Any = 0,
    dilation: Ints | None = None,
    groups: int = 1,
) -> Wire:
    return convolution(b, node, x, weight, bias, stride or [1], padding, dilation or [1], False, [0], groups)


@aten("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def conv_transpose(
    b: Builder,
    node: Node,
    x: Wire,
    weight: Wire,
    bias: Wire | None,
    stride: Ints,
    padding: Any,
    output_padding: Ints,
    groups: int,
    dilation: Ints,
) -> Wire:
    return convolution(b, node, x, weight, bias, stride, padding, dilation, True, output_padding, groups)


@aten("im2col")
def im2col(b: Builder, node: Node, x: Wire, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Wire:
    kernel, dilations, pads, strides = (per_axis(values, 2) for values in (kernel_size, dilation, padding, stride))

    def columns(images: Wire) -> Wire:
        patches = b.op("Pad", images, pads * 2, None, [2, 3])
        for axis in (1, 0):
            patches = windows(b, patches, 2 + axis, kernel[axis], strides[axis], dilations[axis])
        patches = permuted(b, patches, [0, 1, 3, 5, 2, 4])
        lengths = b.sizes(patches)
        return b.reshape(patches, [lengths[0], b.product(lengths[1:4]), b.product(lengths[4:])])

    return batched(b, x, 2, columns)


@aten("col2im")
def col2im(
    b: Builder, node: Node, x: Wire, output_size: Any, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints
) -> Wire:
    shapes = per_axis(sizes(b, output_size), 2), per_axis(kernel_size, 2)
    steps = {"dilations": per_axis(dilation, 2), "pads": per_axis(padding, 2) * 2, "strides": per_axis(stride, 2)}
    return batched(b, x, 1, lambda batch: b.op("Col2Im", batch, *shapes, **steps))
