"""What needs float32 on other inputs, whatever its range in this run: masks, epsilons, counts and angles."""

import math

from graphkit.ir import Node, Value, dtypes
from graphkit.ir.traversal import ancestors, descendants
from graphkit.ops.traits import SELECTING, is_shape_result
from graphkit.repairs.precision.layout import CASTS, Layout
from graphkit.repairs.precision.ranges import Ranges
from graphkit.repairs.precision.reasons import (
    ARITHMETIC,
    COUNTABLE,
    GUARDING,
    HEADROOM,
    LARGEST,
    MOVING,
    SMALLEST_NORMAL,
    SUMMING,
    Found,
    Reason,
    downstream,
    is_computed,
    rounding_error,
    seen,
)

_MAX_EPSILON_ERROR = 0.05
_TINIEST = 1e-46
# Past this, float16 holds an angle to no better than 1% of a radian.
_MAX_ANGLE = 32
_ON_POSITIONS = MOVING | ARITHMETIC | {"Floor", "Ceil", "Round", "Mod", "Log", "Exp", "CumSum", "Range"}
_READS_POSITIONS = frozenset({"Sin", "Cos", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "OneHot"})


def masks(layout: Layout, ranges: Ranges) -> Found:
    """A fill such as finfo.min is followed also where this run's mask let none of it through."""

    def is_switch(value: Value | None) -> bool:
        found = ranges.get(value)
        return found is not None and {found.low, found.high} <= {-1, 0, 1}

    def passes_on(node: Node, value: Value) -> bool:
        if node.op == "Mul":
            return any(is_switch(other) for other in layout.wiring.reads[node] if other is not value)
        return node.op in MOVING | SUMMING | {"Min", "ReduceMin"}

    for value, found in seen(layout, ranges):
        is_stored = value.constant or (value.producer and value.producer.op == "ConstantOfShape")
        is_bound = all(node.op == "Clip" for node in value.consumers)
        if is_stored and found.low * HEADROOM < -LARGEST and found.high <= 0 and not is_bound:
            reason = Reason("mask", f"{value.name!r} fills a mask with {found.low:.3g}")
            yield from ((reached, reason) for reached in downstream(layout, [value], passes_on))


def epsilons(layout: Layout, ranges: Ranges) -> Found:
    """An epsilon is there for inputs that make all else zero, so it is followed as it would go on then."""
    for start, found in seen(layout, ranges):
        if not (start.constant and 0 < found.low == found.high < SMALLEST_NORMAL):
            continue
        reason = Reason("underflow", f"the epsilon {start.name!r} is only {found.low:.3g}")
        reached, pending = {start}, [(start, found.low)]
        for value, number in pending:
            if rounding_error(number) > _MAX_EPSILON_ERROR:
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
    if node.op in SELECTING | CASTS or (is_stored and node.op in GUARDING):
        return number
    return {"Sqrt": math.sqrt(number), "Reciprocal": 1 / number}.get(node.op, 0.0)


def positions(layout: Layout, ranges: Ranges) -> Found:
    """Sizes and positions grow with the inputs, so their ranges in one run say nothing."""
    wiring = layout.wiring
    counts: dict[Value, Value] = {}  # Each to the whole numbers that it is computed from.
    steady: set[Value] = set()

    def is_known(value: Value) -> bool:
        return value in counts or value in steady or value.tensor is not None

    for node in (node for scope in wiring.scopes for node in scope.order):
        results = list(filter(None, wiring.writes[node]))
        operands = [value for value in wiring.reads[node] if value and value in layout.values]
        origin = next((counts[value] for value in operands if value in counts), None)
        if results and _starts_counting(layout, ranges, node):
            origin = results[0]
        elif not all(map(is_known, operands)):
            continue
        if origin is None:
            steady.update(results if operands or node.op in ("Constant", "ConstantOfShape") else ())
        elif node.op in _READS_POSITIONS | {"Einsum"} or _is_cheap(layout, ranges, node):
            text = f"{origin.name!r} holds sizes or positions, which float16 counts only up to {COUNTABLE:,}"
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


def indices(layout: Layout, ranges: Ranges) -> Found:
    """An id may travel in a float input, among the features, until it is cast to an integer."""
    wiring = layout.wiring
    for node in wiring.nodes():
        if node.op in CASTS and dtypes.is_integer(layout.analysis.fact(wiring.first_output(node)).dtype):
            way = ancestors(
                wiring, [wiring.operand(node, 0)], stop=lambda one: one not in layout.values or is_computed(one)
            )
            reason = Reason("count", f"{node.label} reads whole numbers, which float16 holds only up to {COUNTABLE:,}")
            for value in way:
                if value in layout.writer and not is_computed(value):
                    yield layout.writer[value], reason


def angles(layout: Layout, ranges: Ranges) -> Found:
    """A sine needs the digits after the point. One of an input, such as a time step, may get a larger one next time."""
    wiring, waves = layout.wiring, [node for node in layout.nodes if node.op in ("Sin", "Cos", "Tan")]
    costly = [node for node in layout.nodes if not _is_cheap(layout, ranges, node)] if waves else []
    activations = descendants(
        wiring, (v for node in costly for v in wiring.writes[node]), stop=is_shape_result, deep=True
    )

    def needs_digits(value: Value) -> bool:
        found = ranges.get(value)
        return found is not None and value in layout.values and (value not in activations or found.peak > _MAX_ANGLE)

    def is_passed(value: Value) -> bool:
        return needs_digits(value) and (value.producer is None or _is_cheap(layout, ranges, value.producer))

    for node in waves:
        angle = wiring.operand(node, 0)
        if angle and (found := ranges.get(angle)) and needs_digits(angle):
            why = f"reaches {found.peak:.3g}" if found.peak > _MAX_ANGLE else "comes straight from inputs or constants"
            way = filter(is_passed, ancestors(wiring, [angle], stop=lambda value: not is_passed(value)))
            places = [node, *(layout.writer[value] for value in way if value in layout.writer)]
            yield from ((place, Reason("angle", f"the angle {angle.name!r} {why}")) for place in places)


def _is_cheap(layout: Layout, ranges: Ranges, node: Node) -> bool:
    """Whether it is the kind of arithmetic that positions pass, as in the outer product of a rotary embedding."""
    first = ranges.get(layout.wiring.operand(node, 0))
    is_outer = (
        node.op in ("MatMul", "Einsum") and first is not None and (first.shape[-1:] == (1,) or len(first.shape) == 1)
    )
    return node.op in _ON_POSITIONS or is_outer
