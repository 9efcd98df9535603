"""Elementwise operators of two or more operands, on tensors and on run-time numbers alike."""

import math
from typing import Any

from graphkit.ir import Node, dims, dtypes
from graphkit.lower import Builder, Malformed, Wire
from graphkit.lower.aten.containers import concatenate_lists
from graphkit.lower.aten.operands import bounded, constant, is_number, members, printed_output, tensor
from graphkit.lower.aten.promotion import as_floats, countable, promoted, result_dtype
from graphkit.lower.aten.rules import aten, base_name
from graphkit.lower.aten.state import before_1_9, before_bool_tensors


def compute(b: Builder, op: str, *operands: Wire, **attributes: Any) -> Wire:
    """An operator on operands of one dtype, also where ONNX or its runtimes lack that dtype."""
    return b.cast(b.op(op, *[countable(b, operand) for operand in operands], **attributes), operands[0].dtype)


def scaled(b: Builder, x: Wire, factor: Any) -> Wire:
    return x if factor == 1 else compute(b, "Mul", x, tensor(b, factor, x.dtype))


def where(b: Builder, mask: Wire, x: Wire, y: Wire) -> Wire:
    return b.cast(b.op("Where", b.cast(mask, "bool"), countable(b, x), countable(b, y)), x.dtype)


def _is_list(b: Builder) -> bool:
    return printed_output(b).spelling.endswith("[]")


@aten("add")
def add(b: Builder, node: Node, x: Any, other: Any, alpha: Any = 1) -> Any:
    if isinstance(x, str):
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
        listed, count = members(b, items), int(constant(count, "the number of repeats"))
        bounded(max(len(listed), 1) * count)
        return listed * count
    return compute(b, "Mul", *promoted(b, x, other))


@aten("div", "divide", "true_divide")
def div(b: Builder, node: Node, x: Any, other: Any, rounding_mode: str | None = None) -> Wire:
    """Until 1.5, dividing integer tensors truncated."""
    if rounding_mode not in (None, "trunc", "floor"):
        raise Malformed(f"{rounding_mode!r} is not a rounding mode")
    printed = printed_output(b).type.dtype
    truncates = dtypes.is_integer(printed) or (printed is None and before_bool_tensors(b))
    whole = dtypes.is_integer(result_dtype(b, x, other))
    if rounding_mode is None and not (truncates and whole):
        if whole and printed is None and before_1_9(b):
            message = f"{node.label} gives a float, as since PyTorch 1.7; if 1.5 or earlier printed it, it truncated"
            b.report("ambiguous-division", message, node.outputs, "warning")
        return b.op("Div", *as_floats(b, x, other))
    return _rounded_quotient(b, x, other, floor=rounding_mode == "floor")


@aten("floor_divide", "floordiv", "__round_to_zero_floordiv")
def floor_divide(b: Builder, node: Node, x: Any, other: Any) -> Wire:
    """Despite its name, `floor_divide` truncated before 1.13."""
    truncates = node.op == "__round_to_zero_floordiv" or (base_name(node.op) == "floor_divide" and before_1_9(b))
    return _rounded_quotient(b, x, other, floor=not truncates)


def _rounded_quotient(b: Builder, dividend: Any, divisor: Any, floor: bool) -> Wire:
    x, y = promoted(b, dividend, divisor)
    if dtypes.is_float(x.dtype):
        if not floor:
            return truncate(b, b.op("Div", x, y))
        # The quotient alone can round up to a whole number: 1 // 0.1 is 9.
        exact = b.op("Round", b.op("Div", b.op("Sub", x, _remainder(b, x, y)), y))
        return b.op("Where", b.op("Equal", y, 0), b.op("Div", x, y), exact)
    if floor and not (never_negative(x) and never_negative(y)):
        x = compute(b, "Sub", x, compute(b, "Mod", x, y))
    return compute(b, "Div", x, y)


def never_negative(x: Wire) -> bool:
    """Knowing this keeps size arithmetic simple enough for inference to follow."""
    return x.fact.items is not None and all(
        isinstance(item, int | dims.Expr) and dims.lowest(item) >= 0 for item in x.fact.items
    )


def truncate(b: Builder, x: Wire) -> Wire:
    return b.op("Where", b.op("Less", x, 0), b.op("Ceil", x), b.op("Floor", x))


def _remainder(b: Builder, x: Wire, y: Wire) -> Wire:
    """With the divisor's sign, as in Python."""
    if not dtypes.is_float(x.dtype):
        return compute(b, "Mod", x, y)
    rest = b.op("Mod", x, y, fmod=1)
    signs_differ = b.op("Less", b.op("Mul", b.op("Sign", rest), b.op("Sign", y)), 0)
    return b.op("Where", signs_differ, b.op("Add", rest, y), rest)


@aten("remainder")
def remainder(b: Builder, node: Node, x: Any, other: Any) -> Wire:
    return _remainder(b, *promoted(b, x, other))


@aten("fmod")
def fmod(b: Builder, node: Node, x: Any, other: Any) -> Wire:
    return compute(b, "Mod", *promoted(b, x, other), fmod=1)


@aten("pow")
def power(b: Builder, node: Node, x: Any, exponent: Any) -> Wire:
    on_numbers = is_number(x) and is_number(exponent)
    return compute(b, "Pow", *(as_floats if on_numbers else promoted)(b, x, exponent))


@aten("maximum", "minimum", "clamp_min", "clamp_max")
def extreme(b: Builder, node: Node, x: Any, other: Any = None, *, min: Any = None, max: Any = None) -> Wire:
    bound = next(item for item in (other, min, max) if item is not None)
    return compute(b, "Max" if base_name(node.op) in ("maximum", "clamp_min") else "Min", *promoted(b, x, bound))


@aten("clamp", "clip")
def clamp(b: Builder, node: Node, x: Wire, min: Any = None, max: Any = None) -> Wire:
    # PyTorch 1.0 passed NaN for a bound that was left out.
    bounds = {op: bound for op, bound in (("Max", min), ("Min", max)) if bound is not None and bound == bound}
    x, *limits = promoted(b, x, *bounds.values())
    by_op = dict(zip(bounds, limits, strict=True))
    if all(limit.fact.rank == 0 for limit in limits) and dtypes.is_float(x.dtype):
        return b.op("Clip", x, by_op.get("Max"), by_op.get("Min"))
    for op, limit in by_op.items():
        x = compute(b, op, x, limit)
    return x


@aten("addcmul", "addcdiv")
def add_product(b: Builder, node: Node, x: Wire, first: Wire, second: Wire, value: Any = 1) -> Wire:
    x, first, second = promoted(b, x, first, second)
    return b.op("Add", x, b.op("Mul" if "mul" in node.op else "Div", scaled(b, first, value), second))


@aten("lerp")
def lerp(b: Builder, node: Node, x: Wire, end: Wire, weight: Any) -> Wire:
    return b.op("Add", x, b.op("Mul", tensor(b, weight, x.dtype), b.op("Sub", end, x)))


@aten("atan2", "arctan2")
def atan2(b: Builder, node: Node, y: Any, other: Any) -> Wire:
    y, x = as_floats(b, y, other)
    angle = b.op("Atan", b.op("Div", y, x))
    half_turn = b.op("Where", b.op("Less", y, 0), b.const(-math.pi, x.dtype), math.pi)
    angle = b.op("Where", b.op("Less", x, 0), b.op("Add", angle, half_turn), angle)
    return b.op("Where", b.op("And", b.op("Equal", x, 0), b.op("Equal", y, 0)), 0, angle)


@aten("hypot")
def hypot(b: Builder, node: Node, x: Wire, other: Wire) -> Wire:
    x, y = as_floats(b, x, other)
    return b.op("Sqrt", b.op("Add", b.op("Mul", x, x), b.op("Mul", y, y)))


@aten("logaddexp")
def logaddexp(b: Builder, node: Node, x: Wire, other: Wire) -> Wire:
    x, y = as_floats(b, x, other)
    gap = b.op("Where", b.op("Equal", x, y), 0, b.op("Abs", b.op("Sub", x, y)))
    return b.op("Add", b.op("Max", x, y), b.op("Softplus", b.op("Neg", gap)))


def x_log_y(b: Builder, x: Wire, y: Wire) -> Wire:
    return b.op("Where", b.op("Equal", x, 0), 0, b.op("Mul", x, b.op("Log", y)))


@aten("xlogy", "special_xlogy")
def xlogy(b: Builder, node: Node, x: Any, other: Any) -> Wire:
    return x_log_y(b, *as_floats(b, x, other))
