"""What a run has to do to show a change, and the changes that take certain numbers: limits and thresholds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphkit.ir import Node
from graphkit.ir.dims import highest
from graphkit.verification.changes import Changes
from graphkit.verification.dataflow import Gate, Paths
from graphkit.verification.probing import Operands, Visits

_COMPARISONS = {
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Equal": np.equal,
}
_CLAMPS = {"Min": np.minimum, "Max": np.maximum}
_NO_LIMIT = 6e4  # Converters write the largest float16, or more, to mean that there is none.


class Target(ABC):
    """`missing` is what no run has reached yet. Unless it is `required`, it is only worth a try."""

    required: bool
    is_by_size = False
    missing: set[Any]
    # The operands to watch, by node; and numbers near which inputs or sizes may reach the target.
    watched: dict[Node, Sequence[int]]
    numbers: Sequence[float]

    @abstractmethod
    def reached(self, visits: Visits) -> set[Any]: ...


def gate_operands(node: Node) -> Sequence[int]:
    return {"Loop": (0, 1), "Scan": (len(node.inputs) - 1,)}.get(node.op, (0,))


def is_taken(gate: Gate, operands: Operands) -> bool:
    node = gate.node
    match node.op:
        case "If" | "Where":
            return bool(np.any(np.asarray(operands.get(0, ()), bool) == (gate.way in ("then_branch", "second"))))
        case "Loop":
            return bool(np.all(operands.get(0, 1) > 0) and np.all(operands.get(1, True)))
    return all(len(item) if isinstance(item, list) else np.size(item) for item in operands.values())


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


def limit_targets(changes: Changes, is_first: bool) -> Iterator[Target]:
    """A limit that both models have is watched in the first."""
    for node in changes.live_nodes:
        if node.op == "Slice":
            yield from _cutoffs(changes, node)
        elif (own := _limits(changes.paths, node)) is not None and changes.is_changed(node):
            partner = changes.nodes.get(node)
            other = _limits(changes.other, partner) if partner else None
            if partner is None or other is None or (node.op in _COMPARISONS) != (partner.op in _COMPARISONS):
                if own and node.op not in _COMPARISONS:
                    yield Threshold(node, own, [], required=False)
            elif is_first and set(own) != set(other):
                olds, news = ([limit.number for limit in limits] for limits in (own, other))
                is_exact = all(float(number).is_integer() for number in olds + news)
                moved = len(olds) != len(news) or (
                    olds != news if is_exact else not np.allclose(olds, news, 1e-3, 1e-7)
                )
                yield Threshold(node, own, other, required=moved)


def _cutoffs(changes: Changes, node: Node) -> Iterator[Cutoff]:
    facts = changes.analysis.inputs(node)[:1] + changes.analysis.outputs(node)[:1]
    for axis, (whole, kept) in enumerate(zip(*(fact.shape or () for fact in facts), strict=False) if facts[1:] else ()):
        if whole and kept and 1 < highest(kept) < highest(whole) == math.inf and changes.is_changed(node):
            yield Cutoff(node, axis, int(highest(kept)))


def _limits(paths: Paths, node: Node) -> list[_Limit] | None:
    """None unless the node holds one operand against known numbers."""
    if node.domain or not (node.op == "Clip" or node.op in _COMPARISONS or node.op in _CLAMPS):
        return None
    operands = paths.analysis.wiring.reads[node]
    known = {
        place: float(numbers[0]) for place, v in enumerate(operands) if len(numbers := paths.numbers(v) or ()) == 1
    }
    if node.op == "Clip":
        if any(value and place not in known for place, value in enumerate(operands) if place):
            return None
        bounds = ((np.maximum, known.get(1, node.attr("min"))), (np.minimum, known.get(2, node.attr("max"))))
        limits = [_Limit(function, number) for function, number in bounds if isinstance(number, int | float)]
    elif len(operands) == 2 and len(known) == 1:
        limits = [_Limit((_COMPARISONS | _CLAMPS)[node.op], number, place) for place, number in known.items()]
    else:
        return None
    if node.op in _COMPARISONS:
        return limits if math.isfinite(limits[0].number) else None
    return [limit for limit in limits if abs(limit.number) < _NO_LIMIT]
