"""The places that must stay float32, going by the ranges of their values, each with its reason."""

from graphkit.ir import Node, Value
from graphkit.ir.traversal import ancestors
from graphkit.repairs.precision.foresight import angles, epsilons, indices, masks, positions
from graphkit.repairs.precision.intermediates import intermediates
from graphkit.repairs.precision.layout import FIXED, Layout, Place, Port
from graphkit.repairs.precision.ranges import Ranges
from graphkit.repairs.precision.reasons import (
    ARITHMETIC,
    GUARDING,
    HEADROOM,
    LARGEST,
    MOVING,
    SMALLEST_NORMAL,
    SUMMING,
    Found,
    Reason,
    Reasons,
    downstream,
    is_computed,
    rounding_error,
    seen,
)

_MAX_CONSTANT_ERROR = 0.005
# Real inputs often reach ranges that seeded ones do not.
_SEEDED_HEADROOM = 2 * HEADROOM
_TOTALS = frozenset({"ReduceMean", "ReduceSum"})
_POWERS = frozenset({"Pow", "ReduceSumSquare"})
# These get room for an exponent twice as large, which squares their results.
_EXPONENTIALS = frozenset({"Exp", "Sinh", "Cosh", "Softmax", "Sigmoid"})
# By operator, the operand that is only added to the result, and the one whose smallest elements matter most.
_BIASES = {"Conv": 2, "ConvTranspose": 2, "Gemm": 2, "LayerNormalization": 2, "BatchNormalization": 2}
_DIVISORS = {"Div": 1, "Reciprocal": 0, "Log": 0, "ReduceLogSum": 0}


def hazards(layout: Layout, ranges: Ranges) -> Reasons:
    """A value that float16 cannot hold keeps its writer and all its readers in float32."""
    reasons: Reasons = {}
    passed: dict[Place, list[Value]] = {}
    for value, place in layout.writer.items():
        if isinstance(place, Port) and place is not FIXED and not ranges.get(value):
            passed.setdefault(place, []).append(value)
    by_range = _unseen, masks, _overflows, _underflows, epsilons, _small_divisors
    for rule in (*by_range, positions, indices, angles, intermediates, _refusals, _quantized):
        for subject, reason in rule(layout, ranges):
            pending = layout.places(subject) if isinstance(subject, Value) else [subject]
            for place in pending:
                reasons.setdefault(place, reason)
                pending += [other for value in passed.pop(place, ()) for other in layout.places(value)]
    return reasons


def _refusals(layout: Layout, ranges: Ranges) -> Found:
    return ((node, Reason("operator", f"{node.label} {why}")) for node, why in layout.refused.items())


def _quantized(layout: Layout, ranges: Ranges) -> Found:
    """A runtime fuses such a node with the quantisation around it, unless Casts come between."""
    for node in layout.nodes:
        fed = [value for value in layout.wiring.reads[node] if value and value in layout.values and not value.constant]
        if fed and all(value.producer and value.producer.op == "DequantizeLinear" for value in fed):
            yield node, Reason("quantised", f"{node.label} reads only quantised values, and can run on integers")


def _unseen(layout: Layout, ranges: Ranges) -> Found:
    for scope in layout.wiring.scopes[1:]:
        if scope.values and ranges.computed.keys().isdisjoint(scope.values):
            reason = Reason("unseen", f"no run entered {scope.path!r}, so its ranges are unknown")
            yield from ((value, reason) for value in scope.values)
            yield from ((node, reason) for node in scope.graph.nodes)
    for node in layout.nodes:
        result = layout.wiring.first_output(node)
        computes = node.op not in MOVING and node.inputs and not layout.analysis.fact(result).container
        is_infinite_fill = node.op == "ConstantOfShape"
        if result and result in layout.values and computes and not (is_infinite_fill or ranges.get(result)):
            yield node, Reason("unseen", f"{result.name!r} held no finite number, so its range is unknown")


def _overflows(layout: Layout, ranges: Ranges) -> Found:
    """The sum of large squares or exponentials stays with them, up to its root, which takes no further Cast."""

    def adds_up(node: Node, value: Value) -> bool:
        return node.op in _TOTALS or (
            node.op in GUARDING and all(one is value or not one or one.constant for one in layout.wiring.reads[node])
        )

    room = _SEEDED_HEADROOM if ranges.is_seeded else HEADROOM
    for value, found in seen(layout, ranges):
        node = value.producer
        if value.constant and value.consumers and all(_is_bound(value, one) for one in value.consumers):
            continue
        is_steep = node is not None and _is_steep(node)
        factor = max(room**2, found.peak * _is_exponential(value)) if is_steep else room
        if found.peak * (1 if value.constant else factor) > LARGEST:
            near = "" if found.peak > LARGEST else f", too near float16's {LARGEST:,.0f}"
            reason = Reason("overflow", f"{value.name!r} reaches {found.peak:.3g}{near}")
            yield from ((one, reason) for one in (downstream(layout, [value], adds_up) if is_steep else [value]))


def _is_steep(node: Node) -> bool:
    return node.op in _POWERS | _EXPONENTIALS or (node.op == "Mul" and len(set(node.inputs)) == 1)


def _is_exponential(value: Value) -> bool:
    return value.producer is not None and value.producer.op in _EXPONENTIALS


def _is_bound(value: Value, node: Node) -> bool:
    """One beyond float16's range becomes infinity, which clips as little."""
    return node.op == "Clip" and node.inputs[0] != value.name and not value.returned


def _underflows(layout: Layout, ranges: Ranges) -> Found:
    def is_tiny(value: Value | None) -> bool:
        found = ranges.get(value)
        return found is None or found.typical < SMALLEST_NORMAL

    def is_absorbed(value: Value, place: Place) -> bool:
        """Whether it is only added to larger numbers."""
        if isinstance(place, Port) or is_tiny(layout.wiring.first_output(place)):
            return False
        return place.op in SUMMING or layout.wiring.operand(place, _BIASES.get(place.op, len(place.inputs))) is value

    for value, found in seen(layout, ranges):
        if found.typical >= SMALLEST_NORMAL:
            continue
        if value.constant and found.low == found.high:
            is_epsilon = all(node.op in GUARDING for node in value.consumers)
            if not is_epsilon and rounding_error(found.low) > _MAX_CONSTANT_ERROR:
                yield value, Reason("underflow", f"the constant {value.name!r} is only {found.low:.3g}")
        elif not all(is_absorbed(value, place) for place in layout.readers.get(layout.source(value), ())):
            yield value, Reason("underflow", f"{value.name!r} is only about {found.typical:.2g}")


def _small_divisors(layout: Layout, ranges: Ranges) -> Found:
    """Here one element that underflows gives an infinity, however large the others are."""

    def is_small(value: Value) -> bool:
        found, bound = ranges.get(value), SMALLEST_NORMAL ** (0.5 if _is_exponential(value) else 1)
        return value in layout.values and found is not None and found.least < bound

    def ends_walk(value: Value) -> bool:
        found, op = ranges.get(value), value.producer.op if value.producer else ""
        is_positive = found is not None and found.low >= 0
        return not (op in MOVING or (is_positive and op in ARITHMETIC and (op == "Sqrt" or is_small(value))))

    for node in layout.nodes:
        exponent = ranges.get(layout.wiring.operand(node, 1)) if node.op == "Pow" else None
        position = 0 if exponent and exponent.low < 0 else _DIVISORS.get(node.op)
        divisor = None if position is None else layout.wiring.operand(node, position)
        moved = ancestors(layout.wiring, [divisor], stop=is_computed)
        for value in ancestors(layout.wiring, [divisor], stop=ends_walk):
            found = ranges.get(value)
            if found and is_small(value) and not value.constant and (value in moved or found.low >= 0):
                yield value, Reason("underflow", f"{value.name!r} falls to {found.least:.2g} before {node.label}")
