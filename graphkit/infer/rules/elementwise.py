"""Operators that work element by element, broadcasting their operands."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from graphkit.infer import items
from graphkit.infer.broadcasting import broadcast_shapes, legacy_axis, require_stretching
from graphkit.infer.call import ABSENT, Call, ShapeConflict, scalar_of, show, unknown_dims
from graphkit.infer.registry import rule
from graphkit.ir import Fact, Shape, Value, dtypes
from graphkit.ops.traits import SOFTMAXES


def common_dtype(call: Call, positions: Sequence[int]) -> str | None:
    """The one dtype of these operands. Where they differ, the type that their repair casts them to."""
    found = {position: call.operand(position).dtype for position in positions}
    kinds = [dtype for dtype in dict.fromkeys(found.values()) if dtype is not None]
    if len(kinds) < 2:
        return kinds[0] if kinds else None
    best = max(map(_category, kinds))
    kinds = [dtype for dtype in kinds if _category(dtype) == best]
    if (declared := call.declared().dtype) in kinds:
        return declared
    if best == 2:  # Among floats, a scalar yields to a tensor and a constant to what is computed.
        priority = {
            place: (call.operand(place).shape not in ((), (1,))) + (not _is_constant(call.value(place)))
            for place, dtype in found.items()
            if dtype in kinds
        }
        highest = max(priority.values())
        kinds = [found[place] or "" for place in priority if priority[place] == highest]
    return max(kinds, key=dtypes.bits)


def _is_constant(value: Value | None) -> bool:
    return value is not None and value.constant is not None


def _category(dtype: str) -> int:
    return 2 if dtypes.is_float(dtype) else 1 if dtypes.is_integer(dtype) else 0


def broadcast_operands(call: Call, shapes: Sequence[Shape | None], *operands: int) -> Shape | None:
    """`shapes` belong to the operands at these positions; by default, to the first ones."""
    known = [shape for shape in shapes if shape is not None]
    axis = legacy_axis(call.node)
    if len(known) < len(shapes) or not known:
        return shapes[0] if axis is not None else None
    if len(known) == 2 and (known[0] == known[1] or not known[1]):
        return known[0]
    try:
        shape = broadcast_shapes(known, axis=axis)
        require_stretching(call, known, axis)
        return shape
    except ShapeConflict as conflict:
        call.report("broadcast-mismatch", str(conflict), *(operands or range(len(shapes))))
    rank = max(map(len, known))
    longest = [shape for shape in known if len(shape) == rank]
    # Only what every operand agrees on survives, so that no later node is blamed for a guess.
    columns = [{shape[-back] for shape in known if len(shape) >= back} - {1} for back in range(rank, 0, -1)]
    return longest[0] if axis is not None else tuple(None if len(c) > 1 else next(iter(c), 1) for c in columns)


def _result(call: Call, dtype: str | None, operands: Sequence[Fact], apply: Callable[..., Any] | None) -> Fact:
    shape = broadcast_operands(call, [fact.shape for fact in operands])
    first = operands[0]
    if apply is not None and call.conflict is None and not call.node.attr("broadcast"):
        known = [fact.items is not None for fact in operands]
        if any(known) if call.node.op in ("Where", "And", "Or") else all(known):
            return items.combined(dtype, shape, operands, apply)
    reusable = first.items is None and shape is first.shape and dtype == first.dtype and not first.container
    return first if reusable else Fact(dtype, shape)


_ARITHMETIC = {"Add": items.plus, "Sub": items.minus, "Mul": items.times}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Equal": items.equal,
    "Less": items.less,
    "LessOrEqual": items.at_most,
    "Greater": lambda left, right: items.less(right, left),
    "GreaterOrEqual": lambda left, right: items.at_most(right, left),
    "And": items.both,
    "Or": items.either,
    "Xor": lambda left, right: items.negation(items.equal(items.negation(left), items.negation(right))),
}


@rule(*_ARITHMETIC, "Div", "Mod", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "StringConcat")
def binary(call: Call, a: Fact, b: Fact) -> Fact:
    op, dtype = call.node.op, a.dtype if a.dtype == b.dtype else common_dtype(call, (0, 1))
    apply: Callable[..., Any] | None = _ARITHMETIC.get(op)
    if op == "Div":
        apply = items.division if dtypes.is_float(dtype) else items.truncated_division
    elif op == "Mod" and dtypes.is_integer(dtype):
        apply = functools.partial(items.remainder, truncated=bool(call.node.attr("fmod")))
    return _result(call, dtype, (a, b), apply)


@rule(*_COMPARISONS)
def comparison(call: Call, a: Fact, b: Fact) -> Fact:
    return _result(call, "bool", (a, b), _COMPARISONS[call.node.op])


@rule("Pow")
def power(call: Call, base: Fact, exponent: Fact) -> Fact:
    return _result(call, base.dtype, (base, exponent), items.power)


@rule("Sum", "Mean", "Min", "Max")
def variadic(call: Call, first: Fact, *others: Fact) -> Fact:
    dtype = common_dtype(call, range(len(others) + 1))
    pair = {"Sum": items.plus, "Min": items.smaller, "Max": items.larger}.get(call.node.op)
    if pair is None or (pair is items.plus and len(others) > 1):  # Floats round after each addition.
        return _result(call, dtype, (first, *others), None)
    return _result(call, dtype, (first, *others), lambda *row: functools.reduce(pair, row))


@rule("Where")
def where(call: Call, condition: Fact, x: Fact, y: Fact) -> Fact:
    return _result(call, common_dtype(call, (1, 2)), (condition, x, y), items.choice)


@rule("PRelu")
def prelu(call: Call, x: Fact, slope: Fact) -> Fact:
    """Before opset 7 the slope was one for each channel."""
    dtype = common_dtype(call, (0, 1))
    return Fact(dtype, x.shape if call.opset < 7 else broadcast_operands(call, (x.shape, slope.shape)))


@rule("Identity")
def identity(call: Call, x: Fact) -> Fact:
    return x


@rule("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh")
@rule("Celu", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Selu", "Shrink", "Sigmoid")
@rule("Softplus", "Softsign", "Swish", "ThresholdedRelu", "BitwiseNot", "Erf", "Exp", "Expm1", "Log", "Log1p", "Sign")
@rule("CumProd", "LogCumSumExp", "LRN", "MeanVarianceNormalization", "Trilu")
def like_input(call: Call, x: Fact) -> Fact:
    return x if x.items is None and not x.container else Fact(x.dtype, x.shape)


def _on_floats(function: Callable[[float], float]) -> Callable[[Any], Any]:
    return lambda item: function(item) if isinstance(item, float) and 0 < item < math.inf else None


def _absolute(item: Any) -> Any:
    return item if items.least(item) >= 0 else items.larger(item, items.minus(0, item))


_UNARY: dict[str, Callable[[Any], Any]] = {
    "Neg": lambda item: items.minus(0, item),
    "Abs": _absolute,
    "Relu": lambda item: items.larger(item, 0),
    "Floor": lambda item: items.rounded(item, up=False),
    "Ceil": lambda item: items.rounded(item, up=True),
    "Round": lambda item: None if isinstance(item, items.Ratio) else _on_floats(round)(item),
    "Sqrt": _on_floats(math.sqrt),
    "Reciprocal": _on_floats(lambda item: 1 / item),
}


@rule(*_UNARY)
def unary(call: Call, x: Fact) -> Fact:
    return like_input(call, x) if x.items is None else items.combined(x.dtype, x.shape, (x,), _UNARY[call.node.op])


@rule("Not")
def negation(call: Call, x: Fact) -> Fact:
    return items.combined("bool", x.shape, (x,), items.negation)


@rule("IsNaN", "IsInf", "RegexFullMatch")
def predicate(call: Call, x: Fact) -> Fact:
    return Fact("bool", x.shape)


@rule("Clip")
def clip(call: Call, x: Fact, low: Fact, high: Fact) -> Fact:
    if x.items is None:
        return like_input(call, x)

    def clipped(item: Any) -> Any:
        for name, operand, limit in (("min", low, items.larger), ("max", high, items.smaller)):
            if operand is not ABSENT or call.node.attr(name) is not None:
                item = limit(item, call.node.attr(name) if operand is ABSENT else scalar_of(operand))
        return item

    return items.combined(x.dtype, x.shape, (x,), clipped)


@rule(*SOFTMAXES, "LpNormalization")
def along_axis(call: Call, x: Fact) -> Fact:
    axis = call.node.attr("axis")
    if isinstance(axis, int) and x.shape is not None and not -len(x.shape) <= axis < len(x.shape) + (call.opset < 11):
        call.report("axis-out-of-range", f"axis {axis} does not exist at rank {len(x.shape)}", 0)
    return like_input(call, x)


@rule("Dropout")
@rule("BiasDropout", domain="com.microsoft")
def dropout(call: Call, x: Fact) -> list[Fact]:
    return [Fact(x.dtype, x.shape), Fact("bool" if call.opset >= 10 or call.node.domain else x.dtype, x.shape)]


@rule("Cast", "CastLike")
def cast(call: Call, x: Fact) -> Fact:
    dtype = call.dtype("to") if call.node.op == "Cast" else call.operand(1).dtype
    if x.items is None:
        return Fact(dtype, x.shape)
    return x if dtype == x.dtype else items.combined(dtype, x.shape, (x,), lambda item: item)


@rule("Expand")
def expand(call: Call, x: Fact, target: Fact) -> Fact:
    sizes = call.sizes("shape", 1)
    if sizes is None:
        return Fact(x.dtype)
    if -1 in sizes:
        call.report("expand-minus-one", f"its target {show(sizes)} holds -1, where ONNX writes 1 to keep a size", 1, 0)
    elif any(isinstance(size, int) and size < 0 for size in sizes):
        call.report("invalid-size", f"its target {show(sizes)} holds a negative size", 1, 0)
        return Fact(x.dtype, x.shape and unknown_dims(max(len(x.shape), len(sizes))))
    call.require_sizes(sizes)
    shape = broadcast_operands(call, (x.shape, tuple(1 if size == -1 else size for size in sizes)))
    return Fact(x.dtype, shape) if x.items is None else items.combined(x.dtype, shape, (x,), lambda item: item)
