"""Elementwise functions of one tensor: mathematics and activations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit.ir import Node, dtypes
from graphkit.lower import Builder, Wire
from graphkit.lower.aten.arithmetic import clamp, compute, scaled, truncate, where
from graphkit.lower.aten.operands import dtype_of, tensor
from graphkit.lower.aten.promotion import as_floats
from graphkit.lower.aten.rules import Result, aten, base_name

_INVERSES = ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh")
_ON_FLOATS = {
    **{op.lower(): op for op in ("Cos", "Cosh", "Erf", "Exp", "Log", "Sin", "Sinh", "Sqrt", "Tan", "Tanh", *_INVERSES)},
    **{op.lower(): op for op in ("HardSwish", "Mish", "Reciprocal", "Selu", "Sigmoid", "Softsign")},
    **{f"arc{op[1:]}": op for op in _INVERSES},
    "special_expit": "Sigmoid",
    "special_erf": "Erf",
}
_KEEPING_TYPE = {"abs": "Abs", "absolute": "Abs", "neg": "Neg", "negative": "Neg", "sign": "Sign", "sgn": "Sign"}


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


_COMPOSED: dict[str, Callable[[Builder, Wire], Wire]] = {
    "rsqrt": lambda b, x: b.op("Reciprocal", b.op("Sqrt", x)),
    "log2": lambda b, x: b.op("Div", b.op("Log", x), math.log(2)),
    "log10": lambda b, x: b.op("Div", b.op("Log", x), math.log(10)),
    "log1p": _log1p,
    "expm1": _expm1,
    "exp2": lambda b, x: b.op("Pow", b.const(2, x.dtype), x),
    "erfc": lambda b, x: b.op("Sub", 1, b.op("Erf", x)),
    "frac": lambda b, x: b.op("Sub", x, truncate(b, x)),
    "deg2rad": lambda b, x: b.op("Mul", x, math.pi / 180),
    "rad2deg": lambda b, x: b.op("Mul", x, 180 / math.pi),
    "silu": lambda b, x: b.op("Mul", x, b.op("Sigmoid", x)),
    "hardsigmoid": lambda b, x: b.op("HardSigmoid", x, alpha=1 / 6, beta=0.5),
    "log_sigmoid": log_sigmoid,
}


@aten(*_ON_FLOATS, *_COMPOSED)
def of_floats(b: Builder, node: Node, x: Any) -> Wire:
    op, (x,) = base_name(node.op), as_floats(b, x)
    return _COMPOSED[op](b, x) if op in _COMPOSED else b.op(_ON_FLOATS[op], x)


@aten(*_KEEPING_TYPE, "prim::abs")
def keeping_type(b: Builder, node: Node, x: Wire) -> Wire:
    return compute(b, _KEEPING_TYPE[base_name(node.op)], x)


@aten("square")
def square(b: Builder, node: Node, x: Wire) -> Wire:
    return compute(b, "Mul", x, x)


@aten("floor", "ceil", "round", "trunc", "fix")
def rounding(b: Builder, node: Node, x: Wire, decimals: int = 0) -> Wire:
    op = base_name(node.op)
    if not dtypes.is_float(x.dtype):
        return x
    if decimals:
        return b.op("Div", b.op("Round", b.op("Mul", x, 10.0**decimals)), 10.0**decimals)
    return truncate(b, x) if op in ("trunc", "fix") else b.op(op.capitalize(), x)


@aten("logit", "special_logit")
def logit(b: Builder, node: Node, x: Wire, eps: float | None = None) -> Wire:
    (x,) = as_floats(b, x)
    x = x if eps is None else b.op("Clip", x, eps, 1 - eps)
    return b.op("Log", b.op("Div", x, b.op("Sub", 1, x)))


@aten("nan_to_num")
def nan_to_num(
    b: Builder, node: Node, x: Wire, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> Wire:
    if not dtypes.is_float(x.dtype):
        return x
    largest = float(np.finfo(x.dtype).max)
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
    b: Builder, node: Node, x: Wire, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, *_: Any
) -> Wire:
    if training:
        return b.op("PRelu", x, b.op("RandomUniformLike", x, low=lower, high=upper))
    return b.op("LeakyRelu", x, alpha=(lower + upper) / 2)


@aten("prelu")
def prelu(b: Builder, node: Node, x: Wire, weight: Wire) -> Wire:
    b.assume(weight, x.dtype, [None])
    return b.op("PRelu", x, b.op("Reshape", weight, [-1] + [1] * (x.rank - 2) if x.rank else []))


@aten("elu")
def elu(b: Builder, node: Node, x: Wire, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Wire:
    inner = x if input_scale == 1 else b.op("Where", b.op("Greater", x, 0), x, scaled(b, x, input_scale))
    return scaled(b, b.op("Elu", inner, alpha=alpha), scale)


@aten("celu")
def celu(b: Builder, node: Node, x: Wire, alpha: float = 1.0) -> Wire:
    return elu(b, node, x, alpha, 1.0, 1 / alpha)


@aten("gelu")
def gelu(b: Builder, node: Node, x: Wire, approximate: str = "none") -> Wire:
    return b.op("Gelu", x, approximate=approximate)


@aten("softplus")
def softplus(b: Builder, node: Node, x: Wire, beta: float = 1.0, threshold: float = 20.0) -> Wire:
    steep = scaled(b, x, beta)
    return b.op("Where", b.op("Greater", steep, threshold), x, scaled(b, b.op("Softplus", steep), 1 / beta))


@aten("softshrink", "hardshrink")
def shrink(b: Builder, node: Node, x: Wire, lambd: float = 0.5) -> Wire:
    return b.op("Shrink", x, lambd=lambd, bias=lambd if node.op == "softshrink" else 0.0)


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


@aten("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout", result=Result.AS_RETURNED)
def dropout(b: Builder, node: Node, x: Wire, p: float, train: bool) -> Wire:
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


@aten("_sigmoid_backward", "sigmoid_backward", "_tanh_backward", "tanh_backward")
def gate_backward(b: Builder, node: Node, gradient: Wire, output: Wire) -> Wire:
    squared = b.op("Mul", output, output)
    return b.op("Mul", gradient, b.op("Sub", output if "sigmoid" in node.op else 1, squared))
