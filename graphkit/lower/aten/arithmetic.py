"""Elementwise operators of two or more operands, on tensors and on run-time numbers alike."""

import math
from typing import Any

from graphkit.ir import Node, dims, dtypes
from graphkit.libraries import onnxruntime_is_before
from graphkit.lower import Builder, Malformed, Wire, is_number
from graphkit.lower.aten.containers import concatenate_lists
from graphkit.lower.aten.integers import exact_power
from graphkit.lower.aten.operands import bounded, integer, members, one_of, tensor
from graphkit.lower.aten.promotion import HALVES, as_floats, countable, in_float32, promoted, result_dtype
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.state import report_once, state
from graphkit.ops.aten import base_name


def compute(b: Builder, op: str, *operands: Wire, **attributes: Any) -> Wire:
    """An operator on operands of one dtype, also where ONNX or its runtimes lack that dtype."""
    return b.cast(b.op(op, *[countable(b, operand) for operand in operands], **attributes), operands[0].dtype)


def scaled(b: Builder, x: Wire, factor: Any) -> Wire:
    return x if factor == 1 else compute(b, "Mul", x, tensor(b, factor, x.dtype))


def where(b: Builder, mask: Wire, x: Wire, y: Wire) -> Wire:
    return b.cast(b.op("Where", b.cast(mask, "bool"), countable(b, x), countable(b, y)), x.dtype)


def _precise_operands(b: Builder, x: Any, other: Any, dtype: str) -> list[Wire]:
    """PyTorch multiplies and divides 16-bit floats by a single number without rounding that number first."""
    if dtype in HALVES and (single := tensor(b, other)).fact.rank == 0 and single.dtype != dtype:
        is_exact = single.numbers and single.numbers == b.const(single.numbers, dtype).numbers
        if not is_exact:
            return [b.cast(tensor(b, x, dtype), "float32"), tensor(b, other, "float32")]
    return [tensor(b, x, dtype), tensor(b, other, dtype)]


def _is_list(b: Builder) -> bool:
    return b.declared_output().spelling.endswith("[]")


@aten("add")
def add(b: Builder, node: Node, x: Any, other: Any, alpha: Any = 1) -> Any:
    if isinstance(x, str) and isinstance(other, str):
        return (x + other)[:1000]
    if _is_list(b):
        return concatenate_lists(b, x, other)
    left, right = promoted(b, x, other)
    return compute(b, "Add", left, scaled(b, right, alpha))


@aten("prim::AutogradAdd")
def autograd_add(b: Builder, node: Node, x: Any, other: Any) -> Any:
    return other if x is None else x if other is None else add(b, node, x, other)


@aten("sub", "subtract", "rsub")
def sub(b: Builder, node: Node, x: Any, other: Any, alpha: Any = 1) -> Wire:
    left, right = promoted(b, other, x) if node.op == "rsub" else promoted(b, x, other)
    return compute(b, "Sub", left, scaled(b, right, alpha))


@aten("mul", "multiply")
def mul(b: Builder, node: Node, x: Any, other: Any) -> Any:
    if _is_list(b):
        count, items = (x, other) if is_number(x) else (other, x)
        listed, count = members(b, items), integer(count, "the number of repeats")
        bounded(max(len(listed), 1) * count)
        return listed * count
    dtype = result_dtype(b, x, other)
    return b.cast(compute(b, "Mul", *_precise_operands(b, x, other, dtype)), dtype)


@aten("div", "divide", "true_divide")
def div(b: Builder, node: Node, x: Any, other: Any, rounding_mode: str | None = None) -> Wire:
    """Until 1.5, dividing integer tensors truncated."""
    one_of(rounding_mode, (None, "trunc", "floor"), "rounding mode")
    printed, dtype = b.declared_output().type.dtype, result_dtype(b, x, other)
    truncates = dtypes.is_integer(printed) or (printed is None and state(b).before_1_2)
    whole = dtypes.is_integer(dtype)
    if rounding_mode is not None or (truncates and whole):
        return rounded_quotient(b, x, other, floor=rounding_mode == "floor")
    if dtype in HALVES:
        return b.cast(b.op("Div", *_precise_operands(b, x, other, dtype)), dtype)
    if whole and printed is None and base_name(node.op) == "div":
        reason = "it gives a float, as since PyTorch 1.7; if 1.5 or earlier printed it, it truncated"
        if state(b).before_1_9:
            report_once(b, "ambiguous-division", reason, "warning")
        elif state(b).is_undated and b.declared_input(0).spelling == "Tensor":
            report_once(b, "ambiguous-division", reason, "note")
    return b.op("Div", *as_floats(b, x, other))


@aten("floor_divide", "floordiv", "__round_to_zero_floordiv")
def floor_divide(b: Builder, node: Node, x: Any, other: Any) -> Wire:
    """Despite its name, `floor_divide` truncated before 1.13, and the IR never shows that it is later."""
    if base_name(node.op) != "floor_divide":
        return rounded_quotient(b, x, other, floor=node.op == "floordiv")
    is_dated = state(b).before_1_9 or state(b).is_export
    if not is_dated and not all(never_negative(tensor(b, operand)) for operand in (x, other)):
        reason = "it rounds down, as since PyTorch 1.13; if an earlier release printed it, it rounded towards zero"
        report_once(b, "ambiguous-division", reason, "note")
    return rounded_quotient(b, x, other, floor=not state(b).before_1_9)


def rounded_quotient(b: Builder, dividend: Any, divisor: Any, floor: bool) -> Wire:
    dtype = result_dtype(b, dividend, divisor)
    x, y = _precise_operands(b, dividend, divisor, dtype)
    if dtypes.is_float(dtype):
        return b.cast(_floor_quotient(b, x, y) if floor else truncate(b, b.op("Div", x, y)), dtype)
    quotient = compute(b, "Div", x, y)
    if not floor or (never_negative(x) and never_negative(y)):
        return quotient
    if x.fact.items is not None:  # Sizes, which inference can follow in this form. The difference may overflow.
        return compute(b, "Div", compute(b, "Sub", x, compute(b, "Mod", x, y)), y)
    rounded_up = b.op("Not", b.op("Equal", b.op("Add", b.op("Mul", quotient, y), compute(b, "Mod", x, y)), x))
    return b.op("Sub", quotient, b.cast(rounded_up, dtype))


@in_float32
def _floor_quotient(b: Builder, x: Wire, y: Wire) -> Wire:
    """The quotient alone can round up to a whole number: 1 // 0.1 is 9."""
    rest = b.op("Mod", x, y, fmod=1)
    whole = b.op("Round", b.op("Div", b.op("Sub", x, rest), y))
    exact = b.op("Sub", whole, b.cast(_signs_differ(b, rest, y), x.dtype))
    return b.op("Where", b.op("Equal", y, 0), b.op("Div", x, y), exact)


def _signs_differ(b: Builder, x: Wire, y: Wire) -> Wire:
    return b.op("Less", b.op("Mul", b.op("Sign", x), b.op("Sign", y)), 0)


def never_negative(x: Wire) -> bool:
    """Knowing this keeps size arithmetic simple enough for inference to follow."""
    if x.fact.dtype in ("bool", "uint8"):
        return True
    return x.fact.items is not None and all(
        isinstance(item, int | dims.Expr) and dims.lowest(item) >= 0 for item in x.fact.items
    )


def truncate(b: Builder, x: Wire) -> Wire:
    return b.op("Mul", b.op("Sign", x), b.op("Floor", b.op("Abs", x)))


@aten("remainder")
def remainder(b: Builder, node: Node, x: Any, other: Any) -> Wire:
    """With the divisor's sign, as in Python."""
    x, y = promoted(b, x, other)
    if not dtypes.is_float(x.dtype):
        return compute(b, "Mod", x, y)
    rest = b.op("Mod", x, y, fmod=1)
    return b.op("Where", _signs_differ(b, rest, y), b.op("Add", rest, y), rest)


@aten("fmod")
def fmod(b: Builder, node: Node, x: Any, other: Any) -> Wire:
    x, y = promoted(b, x, other)
    if x.dtype != "int64" or not onnxruntime_is_before("1.32"):
        return compute(b, "Mod", x, y, fmod=1)
    rest = b.op("Mod", x, y)  # With fmod=1 they would go through float64.
    overshoots = b.op("And", b.cast(rest, "bool"), b.op("Xor", b.op("Less", x, 0), b.op("Less", y, 0)))
    return b.op("Where", overshoots, b.op("Sub", rest, y), rest)


@aten("pow")
def power(b: Builder, node: Node, x: Any, exponent: Any) -> Wire:
    x, exponent = (as_floats if is_number(x) and is_number(exponent) else promoted)(b, x, exponent)
    return exact_power(b, x, exponent) if dtypes.is_integer(x.dtype) else compute(b, "Pow", x, exponent)


@aten("maximum", "minimum", "clamp_min", "clamp_max")
def extreme(b: Builder, node: Node, x: Any, other: Any = None, *, min: Any = None, max: Any = None) -> Wire:
    bound, *surplus = [item for item in (other, min, max) if item is not None] or [None]
    if surplus:
        raise Malformed("it has two bounds")
    return compute(b, "Max" if base_name(node.op) in ("maximum", "clamp_min") else "Min", *promoted(b, x, bound))


@aten("clamp", "clip")
def clamp(b: Builder, node: Node, x: Wire, min: Any = None, max: Any = None) -> Wire:
    bounds = {op: bound for op, bound in (("Max", min), ("Min", max)) if bound is not None}
    if b.wiring.document.braces:  # PyTorch 1.0 passed NaN for a bound that was left out.
        bounds = {op: bound for op, bound in bounds.items() if bound == bound}
    x, *limits = promoted(b, x, *bounds.values())
    by_op = dict(zip(bounds, limits, strict=True))
    # Clip passes over a bound that is NaN.
    are_numbers = all(
        limit.fact.rank == 0 and limit.numbers and limit.numbers[0] == limit.numbers[0] for limit in limits
    )
    if are_numbers and dtypes.is_float(x.dtype):
        # A bound that is left out would be the largest finite number.
        return b.op("Clip", x, by_op.get("Max", -math.inf), by_op.get("Min", math.inf))
    for op, limit in by_op.items():
        x = compute(b, op, x, limit)
    return x


@aten("addcmul", "addcdiv")
@in_float32
def add_product(b: Builder, node: Node, x: Wire, first: Wire, second: Wire, value: Any = 1) -> Wire:
    x, first, second = promoted(b, x, first, second)
    return b.op("Add", x, b.op("Mul" if "mul" in node.op else "Div", scaled(b, first, value), second))


@aten("lerp")
@in_float32
def lerp(b: Builder, node: Node, x: Wire, end: Wire, weight: Any) -> Wire:
    """From the nearer end, so that a weight of 1 gives `end` exactly."""
    share, span = tensor(b, weight, x.dtype), b.op("Sub", end, x)
    forwards, backwards = b.op("Mul", share, span), b.op("Mul", b.op("Sub", share, 1), span)
    return b.op("Where", b.op("Less", b.op("Abs", share), 0.5), b.op("Add", x, forwards), b.op("Add", end, backwards))


def _sign_bit(b: Builder, x: Wire) -> Wire:
    """Also set for -0.0."""
    return b.op("Less", b.op("Add", x, b.op("Reciprocal", x)), 0)


@aten("atan2", "arctan2")
@in_float32
def atan2(b: Builder, node: Node, y: Any, other: Any) -> Wire:
    y, x = as_floats(b, y, other)
    rise, run = b.op("Abs", y), b.op("Abs", x)
    slope = b.op("Where", b.op("Equal", rise, run), b.op("Sign", rise), b.op("Div", rise, run))  # Not 0/0 or inf/inf.
    angle = b.op("Atan", slope)
    angle = b.op("Where", _sign_bit(b, x), b.op("Sub", math.pi, angle), angle)
    return b.op("Mul", angle, b.op("Where", _sign_bit(b, y), b.const(-1, x.dtype), 1))


@aten("hypot")
@in_float32
def hypot(b: Builder, node: Node, x: Wire, other: Wire) -> Wire:
    """In units of the longer side, whose square may overflow."""
    sides = [b.op("Abs", side) for side in as_floats(b, x, other)]
    longer, shorter = b.op("Max", *sides), b.op("Min", *sides)
    ratio = b.op("Where", b.op("Equal", longer, shorter), 1, b.op("Div", shorter, longer))
    length = b.op("Mul", longer, b.op("Sqrt", b.op("Add", b.op("Mul", ratio, ratio), 1)))
    return b.op("Where", b.op("Or", *[b.op("Equal", side, math.inf) for side in sides]), math.inf, length)


@aten("logaddexp")
@in_float32
def logaddexp(b: Builder, node: Node, x: Wire, other: Wire) -> Wire:
    x, y = as_floats(b, x, other)
    gap = b.op("Where", b.op("Equal", x, y), 0, b.op("Abs", b.op("Sub", x, y)))
    return b.op("Add", b.op("Max", x, y), b.op("Softplus", b.op("Neg", gap)))


@in_float32
def x_log_y(b: Builder, x: Wire, y: Wire) -> Wire:
    vanishes = b.op("And", b.op("Equal", x, 0), b.op("Not", b.op("IsNaN", y)))
    return b.op("Where", vanishes, 0, b.op("Mul", x, b.op("Log", y)))


@aten("xlogy", "special_xlogy")
def xlogy(b: Builder, node: Node, x: Any, other: Any) -> Wire:
    return x_log_y(b, *as_floats(b, x, other))


@aten("signbit")
def signbit(b: Builder, node: Node, x: Wire) -> Wire:
    return _sign_bit(b, b.cast(x, "float64"))


@aten("copysign")
def copysign(b: Builder, node: Node, x: Any, other: Any) -> Wire:
    x, y = as_floats(b, x, other)
    return b.op("Mul", b.op("Abs", x), b.op("Where", _sign_bit(b, y), b.const(-1, x.dtype), 1))


@aten("fmax", "fmin")
def extreme_number(b: Builder, node: Node, x: Wire, other: Wire) -> Wire:
    """Where one of the two is NaN, the other."""
    x, y = promoted(b, x, other)
    if dtypes.is_float(x.dtype):
        x, y = (b.op("Where", b.op("IsNaN", own), peer, own) for own, peer in ((x, y), (y, x)))
    return compute(b, "Max" if node.op == "fmax" else "Min", x, y)


@aten("heaviside")
def heaviside(b: Builder, node: Node, x: Wire, values: Wire) -> Wire:
    return where(b, b.op("Equal", countable(b, x), 0), values, b.cast(b.op("Greater", countable(b, x), 0), x.dtype))


@aten("float_power")
def float_power(b: Builder, node: Node, x: Any, exponent: Any) -> Wire:
    return b.op("Pow", tensor(b, x, "float64"), tensor(b, exponent, "float64"))
