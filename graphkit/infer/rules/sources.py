"""Operators that make a tensor from attributes and sizes."""

import math

import numpy as np

from graphkit.infer import items
from graphkit.infer.call import ABSENT, Call, scalar_of, show, size_of, sizes_of, unknown_dims
from graphkit.infer.constants import fact_of_constant
from graphkit.infer.registry import rule
from graphkit.infer.rules.elementwise import common_dtype
from graphkit.ir import Fact
from graphkit.ir.dims import add, ceildiv, floordiv, maximum, mul, sub


@rule("Constant")
def constant(call: Call) -> Fact:
    return fact_of_constant(call.node)


@rule("ConstantOfShape")
def constant_of_shape(call: Call, shape: Fact) -> Fact:
    value = call.node.attr("value")
    fill = Fact("float32", (), (0.0,)) if value is None else fact_of_constant(call.node)
    sizes = sizes_of(shape)
    if sizes and any(isinstance(size, int) and size < 0 for size in sizes):
        call.report("invalid-size", f"the shape {show(sizes)} holds a negative size", 0)
        return Fact(fill.dtype, unknown_dims(len(sizes)))
    call.require_sizes(sizes or ())
    small = items.small_shape(sizes)
    return items.filled(fill.dtype, sizes, None if small is None else (scalar_of(fill),) * math.prod(small))


@rule("Range", data_dependent=True)
@rule("Range", domain="com.microsoft", data_dependent=True)  # Its step may be left out.
def range_(call: Call, start: Fact, limit: Fact, delta: Fact) -> Fact:
    dtype = common_dtype(call, (0, 1, 2))
    first, end = scalar_of(start), scalar_of(limit)
    step = 1 if delta is ABSENT and call.node.domain else scalar_of(delta)
    if step == 0:
        call.report("invalid-size", "its step is 0", 2)
        return Fact(dtype, (None,))
    if all(isinstance(item, int | float) for item in (first, end, step)) and None in map(size_of, (first, end, step)):
        counts = {
            math.ceil(precision(precision(end) - precision(first)) / precision(step))
            for precision in (float, np.float32)
        }
        counts.add(math.ceil(float(np.float32(end) - np.float32(first)) / step))  # As ONNX's inference does.
        return Fact(dtype, (max(counts.pop(), 0) if len(counts) == 1 else None,))
    if isinstance(step, float) and not step.is_integer():
        exact = items.division(items.minus(end, first), step)
        return Fact(dtype, (maximum(size_of(items.rounded(exact, up=True)), 0),))
    first, end, step = map(size_of, (first, end, step))
    if first == 0 and step == 1 and items.least(end) >= 0:
        count = add(end, 0)
    else:
        count = maximum(ceildiv(sub(end, first), step), 0)
    if dtype is None or not items.small_shape((count,)) or not isinstance(count, int):
        return Fact(dtype, (count,))
    return items.filled(dtype, (count,), [items.stored(add(first, mul(step, place)), dtype) for place in range(count)])


@rule("RandomNormal", "RandomUniform")
def random(call: Call) -> Fact:
    return Fact(call.dtype("dtype", "float32"), call.integers("shape"))


@rule("RandomNormalLike", "RandomUniformLike", "Bernoulli", "EyeLike")
def like(call: Call, x: Fact) -> Fact:
    return Fact(call.dtype("dtype", x.dtype), x.shape)


@rule("Multinomial")
def multinomial(call: Call, x: Fact) -> Fact:
    return Fact(call.dtype("dtype", "int32"), (call.dims(0, 2)[0], call.integer("sample_size", 1)))


@rule("BlackmanWindow", "HammingWindow", "HannWindow")
def window(call: Call, size: Fact) -> Fact:
    return Fact(call.dtype("output_datatype", "float32"), (size_of(scalar_of(size)),))


@rule("MelWeightMatrix")
def mel_weight_matrix(call: Call, bins: Fact, length: Fact) -> Fact:
    rows = add(floordiv(size_of(scalar_of(length)), 2), 1)
    return Fact(call.dtype("output_datatype", "float32"), (rows, size_of(scalar_of(bins))))


@rule("AffineGrid")
def affine_grid(call: Call, theta: Fact, size: Fact) -> Fact:
    sizes = sizes_of(size)
    if not sizes:
        return Fact(theta.dtype)
    call.require_shape(0, (sizes[0], len(sizes) - 2, len(sizes) - 1), 1)
    batch = theta.shape[0] if theta.shape and sizes[0] is None else sizes[0]
    return Fact(theta.dtype, (batch, *sizes[2:], len(sizes) - 2))


@rule("ImageDecoder", data_dependent=True)
def image_decoder(call: Call) -> Fact:
    return Fact("uint8", (None, None, 1 if call.text("pixel_format", "RGB") == "Grayscale" else 3))
