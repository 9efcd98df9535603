"""Batch, instance, group, layer and weight normalisation."""

from dataclasses import replace
from typing import Any

import numpy as np

from graphkit.ir import Node
from graphkit.lower import Builder, Malformed, Wire
from graphkit.lower.aten.operands import Ignored, Sizes, constant, tensor
from graphkit.lower.aten.promotion import in_float32
from graphkit.lower.aten.reductions import reduced, vector_norm
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.state import state


@in_float32
def _standardized(b: Builder, x: Wire, axes: list[int], eps: float) -> tuple[Wire, Wire, Wire]:
    """Also gives the mean and the variance."""
    mean = reduced(b, "ReduceMean", x, axes, True)
    deviation = b.op("Sub", x, mean)
    variance = reduced(b, "ReduceMean", b.op("Mul", deviation, deviation), axes, True)
    return b.op("Div", deviation, b.op("Sqrt", b.op("Add", variance, eps))), mean, variance


def _per_channel(b: Builder, x: Wire, weight: Wire | None, bias: Wire | None) -> Wire:
    for op, vector in (("Mul", weight), ("Add", bias)):
        if vector is not None:
            b.assume(vector, x.dtype, x.shape[1:2])
            x = b.op(op, x, b.op("Reshape", b.cast(vector, x.dtype), [-1] + [1] * (x.rank - 2)))
    return x


@aten("batch_norm", "instance_norm")
def batch_norm(
    b: Builder,
    node: Node,
    x: Wire,
    weight: Wire | None,
    bias: Wire | None,
    running_mean: Wire | None,
    running_var: Wire | None,
    training: bool,
    momentum: Any,
    eps: float,
    cudnn_enabled: Ignored = None,
) -> Wire:
    """`training` means that the input's own statistics are used, and that the running ones follow them."""
    for vector in (weight, bias, running_mean, running_var):
        if vector is not None:
            b.assume(vector, x.dtype, x.shape[1:2])
    if training and (node.op == "batch_norm" or running_mean is not None):
        axes = [0] * (node.op == "batch_norm") + list(range(2, x.rank))
        normal, mean, variance = _standardized(b, x, axes, eps)
        count = tensor(b, b.product([b.size(x, axis) for axis in axes]), "float64")
        unbiased = b.op("Mul", variance, b.cast(b.op("Div", count, b.op("Sub", count, 1)), x.dtype))
        for running, seen in ((running_mean, mean), (running_var, unbiased)):
            if running is not None:
                seen = b.cast(b.op("Reshape", reduced(b, "ReduceMean", seen, [0]), [-1]), running.dtype)
                step = b.op("Mul", b.op("Sub", seen, running), tensor(b, momentum, running.dtype))
                state(b).aliases.write(b, running, b.op("Add", running, step))
        return _per_channel(b, normal, weight, bias)
    scale, shift = (
        b.full([b.size(x, 1)], neutral, x.dtype) if vector is None else b.cast(vector, x.dtype)
        for vector, neutral in ((weight, 1), (bias, 0))
    )
    if training:
        return b.op("InstanceNormalization", x, scale, shift, epsilon=eps)
    if running_mean is None or running_var is None:
        raise Malformed("outside training it needs running statistics")
    statistics = b.cast(running_mean, x.dtype), b.cast(running_var, x.dtype)
    return b.op("BatchNormalization", x, scale, shift, *statistics, epsilon=eps)


def _statistics(b: Builder, x: Wire, axes: list[int], eps: float) -> tuple[Wire, Wire]:
    """The mean and the reciprocal of the deviation, which a kernel saves for its gradient."""
    _, mean, variance = _standardized(b, x, axes, eps)
    return mean, b.op("Reciprocal", b.op("Sqrt", b.op("Add", variance, eps)))


@aten(
    *("native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit_functional"),
    "_native_batch_norm_legit_no_training",
)
def native_batch_norm(
    b: Builder, node: Node, x: Wire, weight: Wire | None, bias: Wire | None, *options: Any
) -> tuple[Any, ...]:
    """The functional form returns the new running statistics, where the others write them."""
    if node.op.endswith("no_training"):
        options = (*options[:2], False, *options[2:])
    if len(options) not in (3, 5):
        raise Malformed("graphkit knows no form of it with these options")
    running = [None if item is None else tensor(b, item) for item in options[:-3]] or [None, None]
    if node.op.endswith("functional"):
        running = [item and replace(item) for item in running]
    training, momentum, eps = bool(constant(options[-3])), options[-2], float(constant(options[-1]))
    result = batch_norm(
        b, replace(node, op="batch_norm"), x, weight, bias, running[0], running[1], training, momentum, eps
    )
    saved = [b.const([], x.dtype)] * 2
    if training:
        saved = [b.op("Reshape", item, [-1]) for item in _statistics(b, x, [0, *range(2, x.rank)], eps)]
    return result, *saved, *map(b.mutations.current, running)


@aten("group_norm")
def group_norm(
    b: Builder,
    node: Node,
    x: Wire,
    num_groups: int,
    weight: Wire | None = None,
    bias: Wire | None = None,
    eps: float = 1e-5,
    cudnn_enabled: Ignored = None,
) -> Wire:
    normal = _standardized(b, grouped(b, x, num_groups), [2], eps)[0]
    return _per_channel(b, b.reshape(normal, b.sizes(x)), weight, bias)


def grouped(b: Builder, x: Wire, groups: int) -> Wire:
    if groups < 1 or x.rank < 2:
        raise Malformed("it needs at least one group, and an axis of channels")
    batch, *rest = b.sizes(x)
    return b.reshape(x, [batch, groups, b.op("Div", b.product(rest), groups)])


@aten("native_group_norm")
def native_group_norm(
    b: Builder,
    node: Node,
    x: Wire,
    weight: Wire | None,
    bias: Wire | None,
    batch: Ignored,
    channels: Ignored,
    area: Ignored,
    group: int,
    eps: float,
) -> tuple[Wire, ...]:
    saved = _statistics(b, grouped(b, x, group), [2], eps)
    return group_norm(b, node, x, group, weight, bias, eps), *[b.op("Squeeze", item, [2]) for item in saved]


@aten("layer_norm")
def layer_norm(
    b: Builder,
    node: Node,
    x: Wire,
    normalized_shape: Sizes,
    weight: Wire | None = None,
    bias: Wire | None = None,
    eps: float = 1e-5,
    cudnn_enabled: Ignored = None,
) -> Wire:
    for vector in (weight, bias):
        if vector is not None:
            b.assume(vector, x.dtype, x.shape[-len(normalized_shape) :])
    scale = b.full(normalized_shape, 1, x.dtype) if weight is None else b.cast(weight, x.dtype)
    shift = None if bias is None else b.cast(bias, x.dtype)
    return b.op("LayerNormalization", x, scale, shift, axis=-len(normalized_shape), epsilon=eps)


@aten("native_layer_norm")
def native_layer_norm(
    b: Builder, node: Node, x: Wire, normalized_shape: Sizes, weight: Wire | None, bias: Wire | None, eps: float
) -> tuple[Wire, ...]:
    saved = _statistics(b, x, list(range(-len(normalized_shape), 0)), eps)
    return layer_norm(b, node, x, normalized_shape, weight, bias, eps), *saved


@aten("rms_norm")
@in_float32
def rms_norm(
    b: Builder, node: Node, x: Wire, normalized_shape: Sizes, weight: Wire | None = None, eps: float | None = None
) -> Wire:
    power = reduced(b, "ReduceMean", b.op("Mul", x, x), list(range(-len(normalized_shape), 0)), True)
    eps = float(np.finfo("float64" if x.dtype == "float64" else "float32").eps) if eps is None else eps
    normal = b.op("Div", x, b.op("Sqrt", b.op("Add", power, eps)))
    return normal if weight is None else b.op("Mul", normal, b.cast(weight, x.dtype))


@aten("_weight_norm")
@in_float32
def weight_norm(b: Builder, node: Node, direction: Wire, length: Wire, dim: int = 0) -> Wire:
    """A `dim` of -1 means the norm of the whole tensor."""
    axes = [axis for axis in range(direction.rank) if dim == -1 or axis != b.axis(direction, dim)]
    norms = vector_norm(b, direction, 2, axes, True) if axes else b.op("Abs", direction)
    return b.op("Mul", direction, b.op("Div", length, norms))
