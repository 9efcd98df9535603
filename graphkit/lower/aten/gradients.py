"""The backward operators of core ATen. Each gives every gradient, whatever its `output_mask` asks for."""

from dataclasses import replace
from typing import Any

from graphkit.ir import Node
from graphkit.lower import Builder, Size, Wire
from graphkit.lower.aten.normalization import grouped
from graphkit.lower.aten.operands import Ignored, Ints, Sizes, bounded, constant, per_axis
from graphkit.lower.aten.pooling import avg_pool, uneven_windows
from graphkit.lower.aten.reductions import reduced
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.views import moved, swapped


def _fitted(b: Builder, x: Wire, lengths: Sizes, skipped: Ints) -> Wire:
    """The last axes without their first `skipped` elements, cut or filled with zeros to these lengths."""
    found = b.sizes(x)[-len(lengths) :]
    ends = [
        b.op("Sub", b.op("Add", length, start), now) for length, start, now in zip(lengths, skipped, found, strict=True)
    ]
    padded = b.op("Pad", x, [*[-start for start in skipped], *ends], None, list(range(-len(lengths), 0)))
    return b.reshape(padded, [*b.sizes(x)[: -len(lengths)], *lengths])


@aten("convolution_backward")
def convolution_backward(
    b: Builder,
    node: Node,
    gradient: Wire,
    x: Wire,
    weight: Wire,
    bias_sizes: Ignored,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ignored,
    groups: int,
    output_mask: Ignored,
) -> tuple[Wire, ...]:
    spatial = max(weight.rank - 2, 1)
    strides, pads, dilations = (per_axis(values, spatial) for values in (stride, padding, dilation))
    steps: dict[str, Any] = {"strides": strides, "dilations": dilations, "group": groups}
    if transposed:
        by_input = _fitted(b, b.op("Conv", gradient, weight, pads=pads * 2, **steps), b.sizes(x)[2:], [0] * spatial)
    else:
        by_input = _fitted(b, b.op("ConvTranspose", gradient, weight, **steps), b.sizes(x)[2:], pads)
    # The weight's gradient is a convolution too, in which the batch takes the place of the channels.
    image, kernel = (gradient, x) if transposed else (x, gradient)
    batch, depth, lengths = b.size(image, 0), b.size(weight, 1), b.sizes(image)[2:]
    image = moved(b, b.reshape(image, [batch, groups, depth, *lengths]), [0, 2], [2, 0])
    image = b.reshape(image, [depth, b.product([groups, batch]), *lengths])
    sums = b.op(
        "Conv", image, swapped(b, kernel, 0, 1), strides=dilations, dilations=strides, pads=pads * 2, group=groups
    )
    by_weight = _fitted(b, swapped(b, sums, 0, 1), b.sizes(weight)[2:], [0] * spatial)
    return by_input, by_weight, reduced(b, "ReduceSum", gradient, [0, *range(2, gradient.rank)])


@aten("embedding_dense_backward")
def embedding_backward(
    b: Builder, node: Node, gradient: Wire, indices: Wire, num_weights: Size, padding_idx: Size, by_frequency: bool
) -> Wire:
    places, width = b.op("Reshape", b.cast(indices, "int64"), [-1, 1]), b.size(gradient, -1)

    def summed(rows: Wire) -> Wire:
        return b.op("ScatterND", b.full([num_weights, width], 0, gradient.dtype), places, rows, reduction="add")

    rows = b.op("Where", b.op("Equal", places, padding_idx), 0, b.reshape(gradient, [b.size(places, 0), width]))
    if not by_frequency:
        return summed(rows)
    return b.op("Div", summed(rows), b.op("Max", summed(b.full(b.op("Shape", rows), 1, gradient.dtype)), 1))


def _through_normalization(b: Builder, gradient: Wire, normal: Wire, rstd: Wire, axes: Ints) -> Wire:
    drift = b.op("Mul", normal, reduced(b, "ReduceMean", b.op("Mul", gradient, normal), axes, True))
    centred = b.op("Sub", gradient, reduced(b, "ReduceMean", gradient, axes, True))
    return b.op("Mul", b.op("Sub", centred, drift), rstd)


def _affine_gradients(b: Builder, gradient: Wire, normal: Wire, axes: Ints) -> list[Wire]:
    terms = [b.op("Mul", gradient, normal), gradient]
    return [reduced(b, "ReduceSum", term, axes) for term in terms] if axes else terms


@aten("native_layer_norm_backward")
def layer_norm_backward(
    b: Builder,
    node: Node,
    gradient: Wire,
    x: Wire,
    normalized_shape: Sizes,
    mean: Wire,
    rstd: Wire,
    weight: Wire | None,
    bias: Any,
    output_mask: Ignored,
) -> tuple[Wire | None, ...]:
    outer, normal = x.rank - len(normalized_shape), b.op("Mul", b.op("Sub", x, mean), rstd)
    scaled = gradient if weight is None else b.op("Mul", gradient, weight)
    by_weight, by_bias = _affine_gradients(b, gradient, normal, list(range(outer)))
    return _through_normalization(b, scaled, normal, rstd, list(range(outer, x.rank))), by_weight, bias and by_bias


@aten("native_group_norm_backward")
def group_norm_backward(
    b: Builder,
    node: Node,
    gradient: Wire,
    x: Wire,
    mean: Wire,
    rstd: Wire,
    weight: Wire | None,
    batch: Ignored,
    channels: Ignored,
    area: Ignored,
    group: int,
    output_mask: Ignored,
) -> tuple[Wire, ...]:
    mean, rstd = (b.op("Unsqueeze", item, [2]) for item in (mean, rstd))
    normal = b.op("Mul", b.op("Sub", grouped(b, x, group), mean), rstd)
    scaled = gradient if weight is None else b.op("Mul", gradient, b.op("Reshape", weight, [-1] + [1] * (x.rank - 2)))
    by_input = b.reshape(_through_normalization(b, grouped(b, scaled, group), normal, rstd, [2]), b.sizes(x))
    return by_input, *_affine_gradients(b, gradient, b.reshape(normal, b.sizes(x)), [0, *range(2, x.rank)])


@aten("avg_pool2d_backward")
def avg_pool_backward(
    b: Builder,
    node: Node,
    gradient: Wire,
    x: Wire,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Wire:
    """Pooling ones gives each window's divisor."""
    kernel, lengths = per_axis(kernel_size, 2), b.sizes(x)[-2:]
    window = replace(node, op="avg_pool2d"), b.full([1, *lengths], 1, x.dtype), kernel, stride, padding, ceil_mode
    share = b.op("Div", avg_pool(b, *window, count_include_pad, divisor_override), avg_pool(b, *window, True, 1))
    planes = b.reshape(b.op("Mul", gradient, share), [b.product(b.sizes(x)[:-2]), 1, *b.sizes(gradient)[-2:]])
    spread = b.op("ConvTranspose", planes, b.full([1, 1, *kernel], 1, x.dtype), strides=per_axis(stride or kernel, 2))
    return b.reshape(_fitted(b, spread, lengths, per_axis(padding, 2)), b.sizes(x))


@aten("_adaptive_avg_pool2d_backward")
def adaptive_pool_backward(b: Builder, node: Node, gradient: Wire, x: Wire) -> Wire:
    for axis in (-1, -2):
        length, count = b.size(x, axis), bounded(constant(b.size(gradient, -1), "the output's size"))
        members, weights = uneven_windows(b, length, count, x.dtype)
        shares = b.op("ScatterElements", b.full([count, length], 0, x.dtype), members, weights, axis=1, reduction="add")
        gradient = swapped(b, b.op("MatMul", gradient, shares))
    return gradient


@aten("max_pool2d_with_indices_backward")
def max_pool_backward(
    b: Builder,
    node: Node,
    gradient: Wire,
    x: Wire,
    kernel_size: Ignored,
    stride: Ignored,
    padding: Ignored,
    dilation: Ignored,
    ceil_mode: Ignored,
    indices: Wire,
) -> Wire:
    def flat(planes: Wire) -> Wire:
        return b.reshape(planes, [*b.sizes(planes)[:-2], b.product(b.sizes(planes)[-2:])])

    zeros = flat(b.full(b.sizes(x), 0, x.dtype))
    return b.reshape(
        b.op("ScatterElements", zeros, flat(indices), flat(gradient), axis=-1, reduction="add"), b.sizes(x)
    )
