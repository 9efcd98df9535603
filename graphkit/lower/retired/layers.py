"""Activations and layers that came from Caffe2, CNTK and Core ML."""

import numpy as np

from graphkit.ir import Node
from graphkit.lower import END, Builder, Malformed, Wire, lowering


@lowering("", "Affine")
def affine(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("Add", b.op("Mul", x, node.attr("alpha", 1.0)), node.attr("beta", 0.0))


@lowering("", "Scale")
def scale(b: Builder, node: Node, x: Wire) -> Wire:
    return b.op("Mul", x, node.attr("scale", 1.0))


@lowering("", "ScaledTanh", "ParametricSoftplus")
def scaled_activation(b: Builder, node: Node, x: Wire) -> Wire:
    """alpha * f(beta * x)"""
    activated = b.op("Tanh" if node.op == "ScaledTanh" else "Softplus", b.op("Mul", x, node.attr("beta", 1.0)))
    return b.op("Mul", activated, node.attr("alpha", 1.0))


@lowering("", "ImageScaler")
def image_scaler(b: Builder, node: Node, image: Wire) -> Wire:
    scaled = b.op("Mul", image, node.attr("scale", 1.0))
    if not node.attr("bias"):
        return scaled
    bias = b.const(
        np.reshape(node.attr("bias"), [-1] + [1] * ((image.fact.rank or 4) - 2)), image.fact.dtype or "float32"
    )
    return b.op("Add", scaled, bias if image.fact.dtype else b.op("CastLike", bias, image))


@lowering("", "Crop")
def crop(b: Builder, node: Node, image: Wire) -> Wire:
    """`scale` is the height and width to keep; with it, only the left and top borders count."""
    border, size = node.attr("border", (0, 0, 0, 0)), node.attr("scale", ())
    if len(border) != 4 or len(size) not in (0, 2) or min((*border, *size)) < 0:
        raise Malformed("it takes four borders and, if any, two sizes, none of them negative")
    left, top, right, bottom = border
    ends = [top + size[0], left + size[1]] if size else [-bottom or END, -right or END]
    return b.op("Slice", image, [top, left], ends, [2, 3])


@lowering("", "DynamicSlice")
def dynamic_slice(b: Builder, node: Node, data: Wire, starts: Wire, ends: Wire, axes: Wire | None = None) -> Wire:
    return b.op("Slice", data, b.ints(starts), b.ints(ends), axes and b.ints(axes))


@lowering("", "MeanVarianceNormalization")
def mean_variance_normalization(b: Builder, node: Node, x: Wire) -> Wire:
    """The version before opset 9, which had flags where the later one has axes."""
    axes = [axis for axis in range(x.fact.rank or 4) if axis != 1 or node.attr("across_channels", 0)]
    if node.attr("normalize_variance", 1):
        return b.op("MeanVarianceNormalization", x, axes=axes)
    return b.op("Sub", x, b.op("ReduceMean", x, axes))


@lowering("", "FC")
def fully_connected(b: Builder, node: Node, x: Wire, weight: Wire, bias: Wire) -> Wire:
    axis = b.axis(x, node.attr("axis", 1))
    rows, columns = b.op("Flatten", x, axis=axis), b.op("Flatten", weight, axis=node.attr("axis_w", 1))
    product = b.op("Gemm", rows, columns, bias, transB=1)
    return product if axis == 1 else b.reshape(product, [*b.sizes(x)[:axis], b.size(product, 1)])


@lowering("", "GRUUnit")
def gru_unit(b: Builder, node: Node, previous: Wire, gates: Wire, lengths: Wire, step: Wire) -> Wire:
    """One step. The gates are reset, update and output; the reset gate was applied before this operator."""
    _, update, output = b.ops("Split", 3, gates, axis=-1, num_outputs=3)
    kept = b.op("Sigmoid", update)
    hidden = b.op("Add", b.op("Mul", previous, kept), b.op("Mul", b.op("Tanh", output), b.op("Sub", 1, kept)))
    running = b.op("Less", b.cast(step, "int64"), b.op("Reshape", b.cast(lengths, "int64"), [-1, 1]))
    return b.op("Where", running, hidden, 0 if node.attr("drop_states") else previous)
