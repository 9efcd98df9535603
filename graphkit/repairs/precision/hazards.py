"""The places that must stay float32, going by the ranges of their values, each with its reason."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from graphkit.ir import Node, Value
from graphkit.ir.traversal import ancestors
from graphkit.ops.traits import REDUCTIONS, SELECTING
from graphkit.repairs.precision.layout import CASTS, FIXED, Layout, Place, Port
from graphkit.repairs.precision.ranges import Range, Ranges

LARGEST = float(np.finfo(np.float16).max)
SMALLEST_NORMAL = float(np.finfo(np.float16).smallest_normal)
# Other inputs may give values this many times as large as any that were seen.
HEADROOM = 4
# Up to here float16 holds every whole number.
_COUNTABLE = 2048
# A sum of more terms drifts or stalls in a runtime that accumulates in float16.
_MAX_TERMS = 256
_MAX_CONSTANT_ERROR, _MAX_EPSILON_ERROR = 0.005, 0.05
_TINIEST = 1e-46

_MOVING = SELECTING | CASTS | {"Concat", "GatherElements", "GatherND", "Pad", "ScatterND", "Trilu", "Where"}
_SUMMING = frozenset({"Add", "Sub", "Sum"})
_GUARDING = frozenset({"Add", "Sum", "Max", "Clip", "Where"})
_ARITHMETIC = _SUMMING | {"Mul", "Div", "Pow", "Sqrt", "Reciprocal", "Abs", "Neg", "Min", "Max", "Clip", *REDUCTIONS}
_ON_POSITIONS = _MOVING | _ARITHMETIC | {"Floor", "Ceil", "Round", "Mod", "Log", "Exp", "CumSum", "Range"}
_READS_POSITIONS = frozenset({"Sin", "Cos", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "OneHot"})
_STEEP = frozenset({"Exp", "Sinh", "Cosh", "Pow", "ReduceSumSquare"})
_SQUARING = frozenset({"GlobalLpPool", "InstanceNormalization", "LRN", "LpNormalization", "LpPool", "ReduceL2"})
_UNSTABLE = frozenset({"CumProd", "CumSum", "MeanVarianceNormalization", "ReduceProd"})
_LONG_SUMS = (frozenset(REDUCTIONS) - {"ReduceMax", "ReduceMin"}) | {"AveragePool"}
# By operator, the operand that is only added to the result, and the one whose smallest elements matter most.
_BIASES = {"Conv": 2, "ConvTranspose": 2, "Gemm": 2, "LayerNormalization": 2, "BatchNormalization": 2}
_DIVISORS = {"Div": 1, "Reciprocal": 0, "Log": 0, "ReduceLogSum": 0}


class Reason(NamedTuple):
    """Of the reasons of one `kind` in a region, the first is told."""

    kind: str
    text: str


Reasons: TypeAlias = dict[Place, Reason]
_Found: TypeAlias = Iterator[tuple[Place | Value, Reason]]


def hazards(layout: Layout, ranges: Ranges) -> Reasons:
    """A value that float16 cannot hold keeps its writer and all its readers in float32."""
    reasons: Reasons = {}
    passed: dict[Place, list[Value]] = {}
    for value, place in layout.writer.items():
        if isinstance(place, Port) and place is not FIXED and not ranges.get(value):
            passed.setdefault(place, []).append(value)
    rules = _unseen, _masks, _overflows, _underflows, _epsilons, _small_divisors, _positions, _inner_sums, _refusals
    for rule in rules:
        for subject, reason in rule(layout, ranges):
            pending = layout.places(subject) if isinstance(subject, Value) else [subject]
            for place in pending:
                reasons.setdefault(place, reason)
                pending += [other for value in passed.pop(place, ()) for other in layout.places(value)]
    return reasons


def _seen(layout: Layout, ranges: Ranges) -> Iterator[tuple[Value, Range]]:
    return ((value, found) for value in layout.values if (found := ranges.get(value)))


def _refusals(layout: Layout, ranges: Ranges) -> _Found:
    return ((node, Reason("operator", f"{node.label} {why}")) for node, why in layout.refused.items())


def _unseen(layout: Layout, ranges: Ranges) -> _Found:
    for scope in layout.wiring.scopes[1:]:
        if scope.values and ranges.computed.isdisjoint(scope.values):
            reason = Reason("unseen", f"no run entered {scope.path!r}, so its ranges are unknown")
            yield from ((value, reason) for value in scope.values)
            yield from ((node, reason) for node in scope.graph.nodes)
    for node in layout.nodes:
        result = layout.wiring.first_output(node)
        computes = node.op not in _MOVING and node.inputs and not layout.analysis.fact(result).container
        is_infinite_fill = node.op == "ConstantOfShape"
        if result and result in layout.values and computes and not (is_infinite_fill or ranges.get(result)):
            yield node, Reason("unseen", f"{result.name!r} held no finite number, so its range is unknown")


def _masks(layout: Layout, ranges: Ranges) -> _Found:
    """A fill such as finfo.min is followed also where this run's mask let none of it through."""

    def is_switch(value: Value | None) -> bool:
        found = ranges.get(value)
        return found is not None and {found.low, found.high} <= {-1, 0, 1}

    def passes_on(node: Node, value: Value) -> bool:
        if node.op == "Mul":
            return any(is_switch(other) for other in layout.wiring.reads[node] if other is not value)
        return node.op in _MOVING | _SUMMING | {"Min", "ReduceMin"}

    for value, found in _seen(layout, ranges):
        is_stored = value.constant or (value.producer and value.producer.op == "ConstantOfShape")
        if is_stored and found.low < -LARGEST and found.high <= 0:
            reason = Reason("mask", f"{value.name!r} fills a mask with {found.low:.3g}")
            yield from ((reached, reason) for reached in _downstream(layout, [value], passes_on))


def _downstream(layout: Layout, values: list[Value], passes_on: Callable[[Node, Value], bool]) -> dict[Value, None]:
    reached, pending = dict.fromkeys(values), list(values)
    for value in pending:
        for node in value.consumers:
            for result in layout.wiring.writes[node] if passes_on(node, value) else ():
                if result and result in layout.values and result not in reached:
                    reached[result] = None
                    pending.append(result)
    return reached


def _overflows(layout: Layout, ranges: Ranges) -> _Found:
    for value, found in _seen(layout, ranges):
        node = value.producer
        if value.constant:
            headroom = 1
        elif node and (node.op in _STEEP or (node.op == "Mul" and len(set(node.inputs)) == 1)):
            headroom = HEADROOM**2
        else:
            headroom = HEADROOM
        if found.peak * headroom > LARGEST:
            near = "" if found.peak > LARGEST else f", too near float16's {LARGEST:,.0f}"
            yield value, Reason("overflow", f"{value.name!r} reaches {found.peak:.3g}{near}")


def _underflows(layout: Layout, ranges: Ranges) -> _Found:
    def is_tiny(value: Value | None) -> bool:
        found = ranges.get(value)
        return found is None or found.typical < SMALLEST_NORMAL

    def is_absorbed(value: Value, place: Place) -> bool:
        """Whether it is only added to larger numbers."""
        if isinstance(place, Port) or is_tiny(layout.wiring.first_output(place)):
            return False
        return place.op in _SUMMING or layout.wiring.operand(place, _BIASES.get(place.op, len(place.inputs))) is value

    for value, found in _seen(layout, ranges):
        if found.typical >= SMALLEST_NORMAL:
            continue
        if value.constant and found.low == found.high:
            is_epsilon = all(node.op in _GUARDING for node in value.consumers)
            if not is_epsilon and _rounding_error(found.low) > _MAX_CONSTANT_ERROR:
                yield value, Reason("underflow", f"the constant {value.name!r} is only {found.low:.3g}")
        elif not all(is_absorbed(value, place) for place in layout.readers.get(layout.source(value), ())):
            yield value, Reason("underflow", f"{value.name!r} is only about {found.typical:.2g}")


def _rounding_error(number: float) -> float:
    return math.inf if abs(number) > LARGEST else abs(float(np.float16(number)) / number - 1)


def _epsilons(layout: Layout, ranges: Ranges) -> _Found:
    """An epsilon is there for inputs that make all else zero, so it is followed as it would go on then."""
    for start, found in _seen(layout, ranges):
        if not (start.constant and 0 < found.low == found.high < SMALLEST_NORMAL):
            continue
        reason = Reason("underflow", f"the epsilon {start.name!r} is only {found.low:.3g}")
        reached, pending = {start}, [(start, found.low)]
        for value, number in pending:
            if _rounding_error(number) > _MAX_EPSILON_ERROR:
                yield value, reason
            for node in value.consumers:
                result = layout.wiring.first_output(node)
                if result in layout.values and result and result not in reached:
                    reached.add(result)
                    if then := _result_on(layout, ranges, node, value, number, is_stored=value is start):
                        pending.append((result, then))


def _result_on(layout: Layout, ranges: Ranges, node: Node, value: Value, number: float, is_stored: bool) -> float:
    """What the node gives if this operand is the number; 0 where that depends on the others."""
    first, second = (layout.wiring.operand(node, at) for at in (0, 1))
    other = ranges.get(second if value is first else first)
    fixed = other.low if other and other.low == other.high else 0.0
    if node.op == "Pow" and value is first:
        return number**fixed if 0 < abs(fixed) <= 2 and _TINIEST < number < 1 / _TINIEST else 0.0
    if node.op == "Div":
        return abs(fixed) / number if value is second else 0.0
    if node.op in SELECTING | CASTS or (is_stored and node.op in _GUARDING):
        return number
    return {"Sqrt": math.sqrt(number), "Reciprocal": 1 / number}.get(node.op, 0.0)


def _small_divisors(layout: Layout, ranges: Ranges) -> _Found:
    """Here one element that underflows gives an infinity, however large the others are."""

    def is_small(value: Value) -> bool:
        found = ranges.get(value)
        return value in layout.values and found is not None and found.least < SMALLEST_NORMAL

    def ends_walk(value: Value) -> bool:
        found, op = ranges.get(value), value.producer.op if value.producer else ""
        is_positive = found is not None and found.low >= 0
        return not (op in _MOVING or (is_positive and op in _ARITHMETIC and (op == "Sqrt" or is_small(value))))

    for node in layout.nodes:
        exponent = ranges.get(layout.wiring.operand(node, 1)) if node.op == "Pow" else None
        position = 0 if exponent and exponent.low < 0 else _DIVISORS.get(node.op)
        divisor = None if position is None else layout.wiring.operand(node, position)
        for value in ancestors(layout.wiring, [divisor], stop=ends_walk):
            found = ranges.get(value)
            if found and is_small(value) and not value.constant and (value is divisor or found.low >= 0):
                yield value, Reason("underflow", f"{value.name!r} falls to {found.least:.2g} before {node.label}")


def _positions(layout: Layout, ranges: Ranges) -> _Found:
    """Sizes and positions grow with the inputs, so their ranges in one run say nothing."""
    wiring = layout.wiring
    counts: dict[Value, Value] = {}  # Each to the whole numbers that it is computed from.
    steady: set[Value] = set()
    for node in (node for scope in wiring.scopes for node in scope.order):
        results = [value for value in wiring.writes[node] if value]
        operands = [value for value in wiring.reads[node] if value and value in layout.values]
        is_pure = all(value in counts or value in steady or value.tensor for value in operands)
        origin = next((counts[value] for value in operands if value in counts), None)
        if results and _starts_counting(layout, ranges, node):
            origin = results[0]
        elif not is_pure:
            continue
        if origin is None:
            steady.update(results if operands or node.op in ("Constant", "ConstantOfShape") else ())
        elif node.op in _ON_POSITIONS | _READS_POSITIONS or _is_outer_product(node, ranges.get(operands[0])):
            text = f"{origin.name!r} holds sizes or positions, which float16 counts only up to {_COUNTABLE:,}"
            yield node, Reason("count", text)
            counts.update(dict.fromkeys(() if node.op in _READS_POSITIONS else results, origin))


def _starts_counting(layout: Layout, ranges: Ranges, node: Node) -> bool:
    result, operand = layout.wiring.first_output(node), layout.wiring.operand(node, 0)
    if result not in layout.values or node.op not in CASTS | {"Range"}:
        return False
    fact, found = layout.analysis.fact(operand), ranges.get(result)
    if node.op == "Range":
        return True
    is_mask = found is not None and found.low >= 0 and found.high <= 1 and found.size > 1
    return fact.dtype in ("int32", "int64") and not is_mask


def _is_outer_product(node: Node, first: Range | None) -> bool:
    """As rotary embeddings multiply frequencies by positions."""
    return node.op == "Einsum" or (node.op == "MatMul" and first is not None and first.shape[-1:] == (1,))


def _inner_sums(layout: Layout, ranges: Ranges) -> _Found:
    """What an operator computes on the way to its result, which some runtimes hold in the operands' dtype."""
    for node in layout.nodes:
        operands = [ranges.get(value) for value in layout.wiring.reads[node]]
        result = ranges.get(layout.wiring.first_output(node))
        if operands and operands[0] and result and (why := _inner_hazard(node, operands[0], operands[1:], result)):
            yield node, Reason("inside", f"{node.label} {why}")


def _inner_hazard(node: Node, first: Range, others: list[Range | None], result: Range) -> str:
    terms = _terms(node, first, result)
    if node.op in _UNSTABLE:
        return "adds up its own rounding errors"
    if terms > _MAX_TERMS or (node.op == "ReduceMean" and terms * result.peak * HEADROOM > LARGEST):
        return f"sums {terms:,} numbers"
    if node.op in _SQUARING and ((first.peak * HEADROOM) ** 2 > LARGEST or first.typical**2 < SMALLEST_NORMAL):
        return f"squares numbers of about {first.typical:.2g}"
    if node.op == "Gemm" and result.peak * HEADROOM > LARGEST * abs(node.attr("alpha", 1.0)):
        return "overflows before it scales its product"
    if node.op.endswith("Attention") and others and others[0] and first.peak * others[0].peak > _COUNTABLE:
        return f"may have scores of {first.peak * others[0].peak:.2g}"
    variance = others[-1] if node.op == "BatchNormalization" else None
    if variance and variance.low + node.attr("epsilon", 1e-5) < SMALLEST_NORMAL / 8:
        return f"divides by a variance of {variance.low:.2g}"
    return ""


def _terms(node: Node, first: Range, result: Range) -> int:
    if node.op in ("Softmax", "LogSoftmax") and first.shape:
        return first.shape[node.attr("axis", -1) % len(first.shape)] or first.size
    if node.op == "AveragePool":
        return math.prod(node.attr("kernel_shape", ()))
    return first.size // max(result.size, 1) if node.op in _LONG_SUMS else 0
