"""Changed limits, which show only on numbers, lengths or trip counts past them."""

import math
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from graphkit.ir import Node
from graphkit.ir.dims import highest
from graphkit.verification.changes import Changes, Target
from graphkit.verification.dataflow import Dataflow
from graphkit.verification.probing import Visits

COMPARISONS = {
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Equal": np.equal,
}
_CLAMPS = {"Min": np.minimum, "Max": np.maximum}
_NO_LIMIT = 6e4  # Converters write the largest float16, or more, to mean that there is none.


class _Limit(NamedTuple):
    """A constant at operand `place` that a node compares its other operand with, or clamps it to."""

    function: np.ufunc
    number: float
    place: int = 1

    def __call__(self, array: np.ndarray) -> Any:
        return self.function(array, self.number) if self.place else self.function(self.number, array)


class Threshold(Target):
    """A node whose limit moved differs only on numbers between the old limit and the new."""

    def __init__(self, node: Node, own: list[_Limit], other: list[_Limit], required: bool) -> None:
        self._node, self._sides, self.required = node, (own, other), required
        self._place = 1 - own[0].place if own else 0
        self.missing, self.watched = {node}, {node: (self._place,)}
        limits = sorted({limit.number for limit in set(own) ^ set(other)})
        self.numbers = [*limits, sum(limits) / len(limits)]

    def reached(self, visits: Visits) -> set[Hashable]:
        return {self._node for operands in visits.get(self._node, ()) if self._tells_apart(operands.get(self._place))}

    def _tells_apart(self, operand: Any) -> bool:
        if not isinstance(operand, np.ndarray) or operand.dtype == object:
            return False
        results = []
        for limits in self._sides:
            results.append(operand.astype(np.float64))
            for limit in limits:
                results[-1] = limit(results[-1])
        return not np.array_equal(results[0], results[1], equal_nan=True)

    def __str__(self) -> str:
        return f"the changed limit of {self._node.label}"


class Cutoff(Target):
    """A changed Slice that keeps all of a short axis shows only on a long one."""

    is_by_size = True

    def __init__(self, node: Node, axis: int, length: int) -> None:
        self._node, self._axis, self._length = node, axis, length
        self.required, self.missing, self.watched, self.numbers = False, {node}, {node: (0,)}, [length]

    def reached(self, visits: Visits) -> set[Hashable]:
        shapes = (np.shape(operands.get(0, ()))[self._axis :] for operands in visits.get(self._node, ()))
        return {self._node for shape in shapes if shape and shape[0] > self._length}


class TripLimit(Target):
    """A Loop that may stop by itself differs only in a run that makes more trips than the lower limit allows."""

    is_by_size = True

    def __init__(self, loop: Node, inner: Node, trips: float) -> None:
        self._loop, self._inner = loop, inner
        self.required, self.missing, self.numbers = True, {loop}, [trips]
        self.watched = {inner: range(len(inner.inputs))[:1]}

    def reached(self, visits: Visits) -> set[Hashable]:
        return {self._loop} if len(visits.get(self._inner, ())) > self.numbers[0] else set()

    def __str__(self) -> str:
        return f"the changed trip count of {self._loop.label}"


def limit_targets(changes: Changes) -> Iterator[Target]:
    """A limit that both models have is watched in the first."""
    for node in changes.live_nodes:
        if node.op == "Slice":
            yield from _cutoffs(changes, node)
        elif node.op == "Loop":
            yield from _trip_limits(changes, node)
        elif (own := _limits(changes.flow, node)) is not None and changes.is_changed(node):
            yield from _thresholds(changes, node, own)


def _thresholds(changes: Changes, node: Node, own: list[_Limit]) -> Iterator[Threshold]:
    partner = changes.nodes.get(node)
    other = _limits(changes.other, partner) if partner else None
    if partner is None or other is None or (node.op in COMPARISONS) != (partner.op in COMPARISONS):
        if own and node.op not in COMPARISONS:
            yield Threshold(node, own, [], required=False)
    elif changes.is_first and set(own) != set(other):
        olds, news = ([limit.number for limit in limits] for limits in (own, other))
        is_exact = len(olds) != len(news) or all(float(number).is_integer() for number in olds + news)
        yield Threshold(
            node, own, other, required=olds != news if is_exact else not np.allclose(olds, news, 1e-3, 1e-7)
        )


def _trip_limits(changes: Changes, loop: Node) -> Iterator[TripLimit]:
    """Watched in the model that allows more trips."""
    own = changes.flow.numbers(changes.wiring.operand(loop, 0)) or (math.inf,)
    other = changes.other.numbers(changes.partner_operand(loop, 0))
    body = [node for scope in changes.wiring.children.get(loop, ()) for node in scope.order if not node.constant]
    is_computed = own[0] == math.inf and changes.wiring.operand(loop, 0)
    if body and other and other[0] < min(own[0], _NO_LIMIT) and not is_computed:
        yield TripLimit(loop, body[0], other[0])


def _cutoffs(changes: Changes, node: Node) -> Iterator[Cutoff]:
    facts = changes.flow.analysis.inputs(node)[:1] + changes.flow.analysis.outputs(node)[:1]
    for axis, (whole, kept) in enumerate(zip(*(fact.shape or () for fact in facts), strict=False) if facts[1:] else ()):
        if whole and kept and 1 < highest(kept) < highest(whole) == math.inf and changes.is_changed(node):
            yield Cutoff(node, axis, int(highest(kept)))


def _limits(flow: Dataflow, node: Node) -> list[_Limit] | None:
    """None unless the node holds one operand against known numbers."""
    if node.domain or not (node.op == "Clip" or node.op in COMPARISONS or node.op in _CLAMPS):
        return None
    operands = flow.wiring.reads[node]
    known = {place: float(numbers[0]) for place, v in enumerate(operands) if len(numbers := flow.numbers(v) or ()) == 1}
    if node.op == "Clip":
        if any(value and place not in known for place, value in enumerate(operands) if place):
            return None
        return _clamps([(np.maximum, known.get(1, node.attr("min"))), (np.minimum, known.get(2, node.attr("max")))])
    if len(operands) != 2 or len(known) != 1:
        return None
    ((place, number),) = known.items()
    if node.op in _CLAMPS:
        return _clamps([(_CLAMPS[node.op], number)], place)
    return [_Limit(COMPARISONS[node.op], number, place)] if math.isfinite(number) else None


def _clamps(bounds: list[tuple[np.ufunc, Any]], place: int = 1) -> list[_Limit]:
    return [_Limit(clamp, at, place) for clamp, at in bounds if isinstance(at, int | float) and abs(at) < _NO_LIMIT]
