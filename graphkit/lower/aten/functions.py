"""Elementwise functions of one tensor: mathematics and activations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit.ir import Node, dtypes
from graphkit.lower import Builder, Malformed, Wire
from graphkit.lower.aten.arithmetic import clamp, compute, scaled, truncate, where
from graphkit.lower.aten.operands import Ignored, dtype_of, one_of, tensor
from graphkit.lower.aten.promotion import as_floats, in_float32
from graphkit.lower.aten.rules import Sharing, aten
from graphkit.ops.aten import base_name

_INVERSES = ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh")
_ON_FLOATS = {
    **{op.lower(): op for op in ("Cos", "Cosh", "Erf", "Exp", "Log", "Sin", "Sinh", "Sqrt", "Tan", "Tanh", *_INVERSES)},
    **{op.lower(): op for op in ("HardSwish", "Mish", "Reciprocal", "Selu", "Sigmoid", "Softsign")},
    **{f"arc{op[1:]}": op for op in _INVERSES},
    "special_expit": "Sigmoid",
    "special_erf": "Erf",
}
_MAGNIFYING = ("binary_cross_entropy", "log", "log2", "log10", "logit", "reciprocal", "rsqrt", "xlogy")
_SAME_DTYPE = {"abs": "Abs", "absolute": "Abs", "neg": "Neg", "negative": "Neg", "sign": "Sign", "sgn": "Sign"}


def log_sigmoid(b: Builder, x: Wire) -> Wire:
    return b.op("Neg", b.op("Softplus", b.op("Neg", x)))


def _log1p(b: Builder, x: Wire) -> Wire:
    """Corrects for the rounding of 1 + x, so that a tiny x keeps its digits."""
    total = b.op("Add", x, 1)
    kept, plain = b.op("Sub", total, 1), b.op("Log", total)
    corrected = b.op("Where", b.op("Equal", kept, 0), x, b.op("Mul", plain, b.op("Div", x, kept)))
    return b.op("Where", b.op("Less", x, 1), corrected, plain)


def _expm1(b: Builder, x: Wire) -> Wire:
    series = b.op("Mul", x, b.op("Add", b.op("Mul", x, b.op("Add", b.op("Div", x, 6), 0.5)), 1))
    return b.op("Where", b.op("Less", b.op("Abs", x), 1e-3), series, b.op("Sub", b.op("Exp", x), 1))


def _erfc(b: Builder, x: Wire) -> Wire:
    """In the tail 1 - erf(x) keeps no digit, so Laplace's continued fraction takes over."""
    fraction = x
    for term in range(12, 0, -1):
        fraction = b.op("Add", x, b.op("Div", term / 2, fraction))
    tail = b.op("Div", b.op("Exp", b.op("Neg", b.op("Mul", x, x))), b.op("Mul", fraction, math.sqrt(math.pi)))
    return b.op("Where", b.op("Greater", x, 2), tail, b.op("Sub", 1, b.op("Erf", x)))


def _sinc(b: Builder, x: Wire) -> Wire:
    angle = b.op("Mul", x, math.pi)
    return b.op("Where", b.op("Equal", x, 0), 1, b.op("Div", b.op("Sin", angle), angle))


_COMPOSED: dict[str, Callable[[Builder, Wire], Wire]] = {
    "rsqrt": lambda b, x: b.op("Reciprocal", b.op("Sqrt", x)),
    "log2": lambda b, x: b.op("Div", b.op("Log", x), math.log(2)),
    "log10": lambda b, x: b.op("Div", b.op("Log", x), math.log(10)),
    "log1p": _log1p,
    "expm1": _expm1,
    "exp2": lambda b, x: b.op("Pow", b.const(2, x.dtype), x),
    "erfc": _erfc,
    "frac": lambda b, x: b.op("Sub", x, truncate(b, x)),
    "deg2rad": lambda b, x: b.op("Mul", x, math.pi / 180),
    "rad2deg": lambda b, x: b.op("Mul", x, 180 / math.pi),
    "silu": lambda b, x: b.op("Mul", x, b.op("Sigmoid", x)),
    "hardsigmoid": lambda b, x: b.op("HardSigmoid", x, alpha=1 / 6, beta=0.5),
    "log_sigmoid": log_sigmoid,
    "sinc": _sinc,
    "special_ndtr": lambda b, x: b.op("Mul", _erfc(b, b.op("Mul", x, -math.sqrt(0.5))), 0.5),
}
_COMPOSED |= {f"special_{op}": _COMPOSED[op] for op in ("erfc", "exp2", "expm1", "log1p", "sinc")}


def _is_magnified(b: Builder) -> bool:
    """Whether a consumer of the node's result tells a tiny number from 0."""
    consumers = value.consumers if (value := b.output()) else []
    return any(base_name(consumer.op) in _MAGNIFYING for consumer in consumers)


@in_float32
def _precise_sigmoid(b: Builder, x: Wire) -> Wire:
    """onnxruntime's Sigmoid gives 0 below -18."""
    return b.op("Reciprocal", b.op("Add", b.op("Exp", b.op("Neg", x)), 1))


@aten(*_ON_FLOATS, *_COMPOSED)
def of_floats(b: Builder, node: Node, x: Any) -> Wire:
    op, (x,) = base_name(node.op), as_floats(b, x)
    if _ON_FLOATS.get(op) == "Sigmoid" and _is_magnified(b):
        return _precise_sigmoid(b, x)
    return in_float32(_COMPOSED[op])(b, x) if op in _COMPOSED else b.op(_ON_FLOATS[op], x)


@aten(*_SAME_DTYPE, "prim::abs")
def of_any_dtype(b: Builder, node: Node, x: Wire) -> Wire:
    op = _SAME_DTYPE[base_name(node.op)]
    if op == "Sign" and dtypes.is_float(x.dtype):
        x = b.op("Where", b.op("IsNaN", x), 0, x)
    return compute(b, op, x)


@aten("square")
def square(b: Builder, node: Node, x: Wire) -> Wire:
    return b.cast(x, "int64") if x.dtype == "bool" else compute(b, "Mul", x, x)


@in_float32
def _round_to(b: Builder, x: Wire, decimals: int) -> Wire:
    there, back = ("Mul", "Div") if decimals > 0 else ("Div", "Mul")
    unit = 10.0 ** min(abs(decimals), 308)
    return b.op(back, b.op("Round", b.op(there, x, unit)), unit)


@aten("floor", "ceil", "round", "trunc", "fix")
def rounding(b: Builder, node: Node, x: Wire, decimals: int = 0) -> Wire:
    op = base_name(node.op)
    if not dtypes.is_float(x.dtype):
        return x
    if decimals:
        return _round_to(b, x, decimals)
    return truncate(b, x) if op in ("trunc", "fix") else b.op(op.capitalize(), x)


@aten("logit", "special_logit")
@in_float32
def logit(b: Builder, node: Node, x: Wire, eps: float | None = None) -> Wire:
    (x,) = as_floats(b, x)
    if eps is not None and eps >= 0:
        x = b.op("Where", b.op("Less", x, eps), eps, b.op("Min", x, 1 - eps))
    return b.op("Log", b.op("Div", x, b.op("Sub", 1, x)))


@aten("nan_to_num")
def nan_to_num(
    b: Builder, node: Node, x: Wire, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> Wire:
    if not dtypes.is_float(x.dtype):
        return x
    largest = float.fromhex("0x1.fep127") if x.dtype == "bfloat16" else float(np.finfo(x.dtype).max)
    result = b.op("Where", b.op("IsNaN", x), nan or 0.0, x)
    result = b.op("Where", b.op("Equal", x, math.inf), largest if posinf is None else posinf, result)
    return b.op("Where", b.op("Equal", x, -math.inf), -largest if neginf is None else neginf, result)


@aten("relu")
def relu(b: Builder, node: Node, x: Wire) -> Wire:
    return compute(b, "Max", x, b.const(0, x.dtype)) if dtypes.is_integer(x.fact.dtype) else b.op("Relu", x)


@aten("threshold")
def threshold_(b: Builder, node: Node, x: Wire, threshold: Any, value: Any) -> Wire:
    if threshold == 0 and value == 0:
        return relu(b, node, x)
    return where(b, b.op("LessOrEqual", x, tensor(b, threshold, x.dtype)), tensor(b, value, x.dtype), x)


@aten("hardtanh", "relu6")
def hardtanh(b: Builder, node: Node, x: Wire, min_val: Any = -1, max_val: Any = 1) -> Wire:
    low, high = (0, 6) if base_name(node.op) == "relu6" else (min_val, max_val)
    return clamp(b, node, x, tensor(b, low, x.dtype), tensor(b, high, x.dtype))


@aten("leaky_relu")
def leaky_relu(b: Builder, node: Node, x: Wire, negative_slope: float = 0.01) -> Wire:
    return b.op("LeakyRelu", x, alpha=negative_slope)


@aten("rrelu")
def rrelu(
    b: Builder,
    node: Node,
    x: Wire,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: Ignored = None,
) -> Wire:
    if training:
        return b.op("PRelu", x, b.op("RandomUniformLike", x, low=lower, high=upper))
    return b.op("LeakyRelu", x, alpha=(lower + upper) / 2)


@aten("rrelu_with_noise_functional")
def rrelu_with_noise(
    b: Builder, node: Node, x: Wire, noise: Wire, lower: float, upper: float, training: bool, generator: Ignored = None
) -> tuple[Wire, Wire]:
    """Also gives the slope that each element had."""
    if not training:
        return rrelu(b, node, x, lower, upper), noise
    slopes = b.op("Where", b.op("Greater", x, 0), 1, b.op("RandomUniformLike", x, low=lower, high=upper))
    return b.op("Mul", x, slopes), slopes


@aten("prelu")
def prelu(b: Builder, node: Node, x: Wire, weight: Wire) -> Wire:
    b.assume(weight, x.dtype, [None])
    return b.op("PRelu", x, b.op("Reshape", weight, [-1] + [1] * (x.rank - 2) if x.rank else []))


@aten("elu")
def elu(b: Builder, node: Node, x: Wire, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Wire:
    if input_scale == 1:
        return scaled(b, b.op("Elu", x, alpha=alpha), scale)
    below = scaled(b, _expm1(b, scaled(b, x, input_scale)), alpha)
    return scaled(b, b.op("Where", b.op("Greater", x, 0), x, below), scale)


@aten("celu")
@in_float32
def celu(b: Builder, node: Node, x: Wire, alpha: float = 1.0) -> Wire:
    if not alpha:
        raise Malformed("its alpha is 0")
    return elu(b, node, x, alpha, 1.0, 1 / alpha)


@aten("gelu")
def gelu(b: Builder, node: Node, x: Wire, approximate: str = "none") -> Wire:
    one_of(approximate, ("none", "tanh"), "approximation")
    return b.op("Gelu", x, approximate=approximate)


@aten("softplus")
@in_float32
def softplus(b: Builder, node: Node, x: Wire, beta: float = 1.0, threshold: float = 20.0) -> Wire:
    steep = scaled(b, x, beta)
    smooth = b.op("Softplus", steep)
    return b.op("Where", b.op("Greater", steep, threshold), x, b.op("Div", smooth, beta) if beta != 1 else smooth)


@aten("softshrink", "hardshrink")
def shrink(b: Builder, node: Node, x: Wire, lambd: float = 0.5) -> Wire:
    """ONNX's Shrink turns NaN into 0."""
    shrunk = b.op("Sub", x, b.op("Mul", b.op("Sign", x), lambd)) if node.op == "softshrink" else x
    return b.op("Where", b.op("LessOrEqual", b.op("Abs", x), lambd), 0, shrunk)


@aten("glu")
def glu(b: Builder, node: Node, x: Wire, dim: int = -1) -> Wire:
    value, gate = b.ops("Split", 2, x, axis=dim, num_outputs=2)
    return b.op("Mul", value, b.op("Sigmoid", gate))


@aten("softmax", "log_softmax", "special_softmax", "special_log_softmax", "_softmax", "_log_softmax")
def softmax(b: Builder, node: Node, x: Wire, dim: int, dtype: Any = None) -> Wire:
    if node.op.startswith("_"):  # Its last argument is `half_to_float`.
        dtype = 6 if dtype else None
    op, x = "LogSoftmax" if "log" in node.op else "Softmax", tensor(b, x, dtype_of(dtype))
    if x.fact.rank == 0:
        return b.op("Reshape", b.op(op, b.op("Reshape", x, [1])), [])
    return b.op(op, x, axis=dim)


@aten("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout", result=Sharing.AS_RETURNED)
def dropout(b: Builder, node: Node, x: Wire, p: float, train: bool) -> Wire:
    if not 0 <= p <= 1:
        raise Malformed(f"its probability is {p}")
    if not train or p == 0:
        return x
    if p == 1:
        return b.op("Mul", x, 0)
    op = base_name(node.op)
    if op == "dropout":
        return b.op("Dropout", x, np.float32(p), np.bool_(True))
    lengths = [*b.sizes(x)[:2], *[1] * (x.rank - 2)] if op.startswith("feature") else b.op("Shape", x)
    kept = b.op("GreaterOrEqual", b.op("RandomUniformLike", b.full(lengths, 0, "float32")), p)
    if op == "feature_dropout":
        return b.op("Where", kept, b.op("Div", x, 1 - p), 0)
    floor = 1.7580993408473766  # The negative saturation of SELU.
    factor = ((floor**2 * p + 1) * (1 - p)) ** -0.5
    return b.op("Mul", b.op("Add", b.op("Where", kept, x, -floor), floor * p), factor)


@aten("_safe_softmax")
def safe_softmax(b: Builder, node: Node, x: Wire, dim: int, dtype: Any = None) -> Wire:
    """A row of only -inf gives zeros."""
    x = tensor(b, x, dtype_of(dtype))
    is_hidden = b.op("Equal", b.op("ReduceMax", x, [dim]), -math.inf)
    return b.op("Where", is_hidden, 0, b.op("Softmax", x, axis=dim))


@aten("native_dropout")
def native_dropout(b: Builder, node: Node, x: Wire, p: float, train: bool | None) -> tuple[Wire, ...]:
    """Also gives the mask of what is kept. A `train` of None drops."""
    if train is False or p in (0, 1):
        drops = train is not False and p == 1
        return dropout(b, node, x, p, drops), b.full(b.op("Shape", x), not drops, "bool")
    return tuple(b.ops("Dropout", 2, x, np.float32(p), np.bool_(True)))


@aten("_sigmoid_backward", "sigmoid_backward", "_tanh_backward", "tanh_backward")
def gate_backward(b: Builder, node: Node, gradient: Wire, output: Wire) -> Wire:
    squared = b.op("Mul", output, output)
    return b.op("Mul", gradient, b.op("Sub", output if "sigmoid" in node.op else 1, squared))
