"""Normalisation layers, Softmax and Dropout."""

from graphkit.ir import Node
from graphkit.lower import Builder, CannotLower, Malformed, ShapeFault, Wire
from graphkit.lower.caffe2.common import as_matrix, integer, number, require_one_dtype, reshape_like, rule, weights
from graphkit.lower.caffe2.layouts import channels, channels_first, in_order, is_nhwc, per_channel


def moments(b: Builder, x: Wire, axes: list[int]) -> tuple[Wire, Wire]:
    """The mean and the biased variance, with the axes kept."""
    mean = b.op("ReduceMean", x, axes)
    centred = b.op("Sub", x, mean)
    return mean, b.op("ReduceMean", b.op("Mul", centred, centred), axes)


def _deviation(b: Builder, node: Node, variance: Wire) -> Wire:
    return b.op("Sqrt", b.op("Add", variance, number(node, "epsilon", 1e-5)))


@rule("SpatialBN")
def batch_norm(b: Builder, node: Node, x: Wire, scale: Wire, bias: Wire, mean: Wire, var: Wire) -> list[Wire]:
    weights(b, x, [channels(node, x)], scale, bias, mean, var)
    for parameter in (scale, bias, mean, var):
        parameter.require_rank(1, "every parameter")
    if integer(node, "num_batches", 1) != 1 and not integer(node, "is_test", 0):
        raise CannotLower("its statistics are gathered over several batches")
    x, epsilon = channels_first(b, node, x), number(node, "epsilon", 1e-5)
    if integer(node, "is_test", 0) or len(node.outputs) == 1:
        return [in_order(b, node, b.op("BatchNormalization", x, scale, bias, mean, var, epsilon=epsilon))]
    observed = [b.op("Reshape", moment, [-1]) for moment in moments(b, x, [0, *range(2, x.rank)])]
    y = b.op("BatchNormalization", x, scale, bias, *observed, epsilon=epsilon)
    momentum = number(node, "momentum", 0.9)
    running = [
        b.op("Add", b.op("Mul", old, momentum), b.op("Mul", new, 1 - momentum))
        for old, new in zip((mean, var), observed, strict=True)
    ]
    return [in_order(b, node, y), *running, observed[0], b.op("Reciprocal", _deviation(b, node, observed[1]))]


@rule("InstanceNorm")
def instance_norm(b: Builder, node: Node, x: Wire, scale: Wire, bias: Wire) -> list[Wire]:
    weights(b, x, [channels(node, x)], scale, bias)
    x = channels_first(b, node, x)
    y = in_order(b, node, b.op("InstanceNormalization", x, scale, bias, epsilon=number(node, "epsilon", 1e-5)))
    if len(node.outputs) == 1:
        return [y]
    mean, variance = (as_matrix(b, moment, 1) for moment in moments(b, x, list(range(2, x.rank))))
    return [y, mean, b.op("Reciprocal", _deviation(b, node, variance))]


@rule("GroupNorm")
def group_norm(b: Builder, node: Node, x: Wire, gamma: Wire, beta: Wire) -> list[Wire]:
    weights(b, x, [channels(node, x)], gamma, beta)
    group, image = integer(node, "group", 32), channels_first(b, node, x)
    if group < 1 or (image.known(1) or 0) % group:
        raise ShapeFault(f"the channels cannot be divided into {group} groups")
    grouped = b.op("Reshape", image, [0, group, -1])
    mean, variance = moments(b, grouped, [2])
    inverse = b.op("Reciprocal", _deviation(b, node, variance))
    y = in_order(b, node, reshape_like(b, b.op("Mul", b.op("Sub", grouped, mean), inverse), image))
    return [affine_channel(b, node, y, gamma, beta), as_matrix(b, mean, 1), as_matrix(b, inverse, 1)]


@rule("LayerNorm")
def layer_norm(b: Builder, node: Node, x: Wire, gamma: Wire | None = None, beta: Wire | None = None) -> list[Wire]:
    axis = b.axis(x, integer(node, "axis", 1))
    weights(b, x, x.shape[axis:], gamma, beta)
    rows = as_matrix(b, x, axis)
    mean, variance = moments(b, rows, [1])
    deviation = _deviation(b, node, variance)
    y = b.op("Div", b.op("Sub", rows, mean), deviation)
    if integer(node, "elementwise_affine", 0):
        if gamma is None or beta is None:
            raise Malformed("with elementwise_affine, it needs a scale and a bias")
        y = b.op("Add", b.op("Mul", y, b.op("Reshape", gamma, [-1])), b.op("Reshape", beta, [-1]))
    kept = [*b.sizes(x)[:axis], 1]
    return [reshape_like(b, y, x), b.reshape(mean, kept), b.reshape(deviation, kept)]


@rule("AffineChannel")
def affine_channel(b: Builder, node: Node, x: Wire, scale: Wire, bias: Wire) -> Wire:
    weights(b, x, [channels(node, x)], scale, bias)
    require_one_dtype(x, scale, bias)
    return b.op("Add", b.op("Mul", x, per_channel(b, node, x, scale)), per_channel(b, node, x, bias))


@rule("NormalizePlanarYUV")
def normalize_planar(b: Builder, node: Node, x: Wire, mean: Wire, deviation: Wire) -> Wire:
    weights(b, x, [1, x.known(1)], mean, deviation)
    return b.op("Div", b.op("Sub", x, per_channel(b, node, x, mean)), per_channel(b, node, x, deviation))


@rule("LRN")
def local_response_norm(b: Builder, node: Node, x: Wire) -> list[Wire]:
    size, alpha, beta = integer(node, "size"), number(node, "alpha", 0.0), number(node, "beta", 0.0)
    bias = number(node, "bias", 1.0)
    if size < 1 or size % 2 == 0:
        raise Malformed("its size must be positive and odd")
    x.require_rank(4)
    image = channels_first(b, node, x)
    # ONNX's LRN has no output for the scale: it is a mean of squares over a window of channels.
    squares = b.op("Unsqueeze", b.op("Mul", image, image), [1])
    window = {"kernel_shape": [size, 1, 1], "pads": [size // 2, 0, 0] * 2, "count_include_pad": 1}
    means = b.op("Squeeze", b.op("AveragePool", squares, **window), [1])
    scale = in_order(b, node, b.op("Add", b.op("Mul", means, alpha), bias))
    if alpha > 0 and beta > 0:
        return [in_order(b, node, b.op("LRN", image, size=size, alpha=alpha, beta=beta, bias=bias)), scale]
    return [b.op("Mul", x, b.op("Pow", scale, -beta)), scale]


@rule("Normalize", "NormalizeL1")
def normalize(b: Builder, node: Node, x: Wire) -> Wire:
    norm = b.op("ReduceL2" if node.op == "Normalize" else "ReduceL1", x, [b.axis(x, integer(node, "axis", -1))])
    if node.op == "NormalizeL1":  # It divides by any norm but 0, however small.
        return b.op("Div", x, b.op("Where", b.op("Equal", norm, 0), 1, norm))
    return b.op("Div", x, b.op("Max", norm, 1e-12))


@rule("Softmax")
def softmax(b: Builder, node: Node, x: Wire) -> Wire:
    """Over all the axes from `axis` on, taken together."""
    axis = b.axis(x, integer(node, "axis", 1))
    if all(size == 1 for size in x.shape[axis + 1 :]):
        return b.op("Softmax", x, axis=axis)
    return reshape_like(b, b.op("Softmax", as_matrix(b, x, axis), axis=1), x)


@rule("GroupSpatialSoftmax")
def group_spatial_softmax(b: Builder, node: Node, x: Wire) -> Wire:
    x.require_rank(4)
    if is_nhwc(node):
        raise Malformed("it takes only the order NCHW")
    batch, _, height, width = b.sizes(x)
    grouped = b.reshape(x, [batch, -1, integer(node, "num_classes", 81), height, width])
    return reshape_like(b, b.op("Softmax", grouped, axis=2), x)


@rule("Dropout")
def dropout(b: Builder, node: Node, x: Wire) -> list[Wire]:
    if integer(node, "is_test", 0):
        return [b.op("Identity", x), b.full(b.op("Shape", x), True, "bool")]
    return b.ops("Dropout", 2, x, b.const(number(node, "ratio", 0.5)), b.const(True))
