"""Changed limits, which show only on numbers, lengths or trip counts past them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphkit.ir import Node
from graphkit.ir.dims import highest
from graphkit.verification.changes import Changes, Target
from graphkit.verification.dataflow import Dataflow
from graphkit.verification.probing import Operands, Visits

COMPARISONS = {
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Equal": np.equal,
}
_CLAMPS = {"Min": np.minimum, "Max": np.maximum}
_NO_LIMIT = 6e4  # Converters write the largest float16, or more, to mean that there is none.


class _Bound(NamedTuple):
    """A constant at operand `place` that a node compares its other operand with, or clamps it to."""

    function: np.ufunc
    number: float
    place: int = 1


@dataclass(eq=False)
class ChangedLimit(Target):
    """`is_passed` tells whether a run went past it, from the watched node's operands each time that it ran."""

    watched: dict[Node, Sequence[int]]
    numbers: Sequence[float]
    is_passed: Callable[[list[Operands]], bool]
    description: str
    required: bool
    is_by_size: bool = False

    def __post_init__(self) -> None:
        self.missing = set(self.watched)

    def reached(self, visits: Visits) -> set[Node]:
        return {node for node in self.watched if self.is_passed(visits.get(node, []))}

    def __str__(self) -> str:
        return self.description


def limit_targets(changes: Changes) -> Iterator[Target]:
    """A limit that both models have is watched in the first."""
    for node in changes.live_nodes:
        if node.op == "Slice":
            yield from _cutoffs(changes, node)
        elif node.op == "Trilu" and changes.is_first:
            yield from _diagonals(changes, node)
        elif node.op == "Loop":
            yield from _trip_limits(changes, node)
        elif node.op == "NonMaxSuppression" and changes.is_first:
            yield from _selection_limits(changes, node)
        elif (own := _bounds(changes.flow, node)) is not None and changes.is_changed(node):
            yield from _thresholds(changes, node, own)


def _thresholds(changes: Changes, node: Node, own: list[_Bound]) -> Iterator[ChangedLimit]:
    partner = changes.nodes.get(node)
    other = _bounds(changes.other, partner) if partner else None
    if partner is None or other is None or (node.op in COMPARISONS) != (partner.op in COMPARISONS):
        if own and node.op not in (*COMPARISONS, "QuantizeLinear"):
            yield _moved(node, own, [], required=False)
    elif changes.is_first and set(own) != set(other):
        olds, news = ([bound.number for bound in bounds] for bounds in (own, other))
        is_exact = len(olds) != len(news) or all(float(number).is_integer() for number in olds + news)
        yield _moved(node, own, other, required=olds != news if is_exact else not np.allclose(olds, news, 1e-3, 1e-7))


def _moved(node: Node, own: list[_Bound], other: list[_Bound], *, required: bool) -> ChangedLimit:
    """A node whose bound moved differs only on numbers between the old bound and the new."""
    place = 1 - own[0].place if own else 0

    def is_passed(visits: list[Operands]) -> bool:
        arrays = (operands.get(place) for operands in visits)
        numeric = (array for array in arrays if isinstance(array, np.ndarray) and array.dtype != object)
        return any(not np.array_equal(_held(array, own), _held(array, other), equal_nan=True) for array in numeric)

    ends = sorted({bound.number for bound in set(own) ^ set(other)})
    numbers = [*ends, sum(ends) / len(ends)]
    return ChangedLimit({node: (place,)}, numbers, is_passed, f"the changed limit of {node.label}", required)


def _held(array: np.ndarray, bounds: list[_Bound]) -> np.ndarray:
    array = array.astype(np.float64)
    for function, number, place in bounds:
        array = function(array, number) if place else function(number, array)
    return array


def _trip_limits(changes: Changes, loop: Node) -> Iterator[ChangedLimit]:
    """A Loop that may stop by itself differs only past the lower limit. Watched in the model that allows more trips."""
    own, other = _numbers_in_both(changes, loop, 0)
    own = own or (math.inf,)
    body = [node for scope in changes.wiring.children.get(loop, ()) for node in scope.order if not node.constant]
    is_computed = own[0] == math.inf and changes.wiring.operand(loop, 0)
    if body and other and other[0] < min(own[0], _NO_LIMIT) and not is_computed:
        watched: dict[Node, Sequence[int]] = {body[0]: range(len(body[0].inputs))[:1]}
        text = f"the changed trip count of {loop.label}"
        yield ChangedLimit(watched, other[:1], lambda trips: len(trips) > other[0], text, True, is_by_size=True)


def _cutoffs(changes: Changes, node: Node) -> Iterator[ChangedLimit]:
    """A changed Slice that keeps all of a short axis shows only on a long one."""
    facts = changes.flow.analysis.inputs(node)[:1] + changes.flow.analysis.outputs(node)[:1]
    for axis, (whole, kept) in enumerate(zip(*(fact.shape or () for fact in facts), strict=False) if facts[1:] else ()):
        if whole and kept and 1 < highest(kept) < highest(whole) == math.inf and changes.is_changed(node):
            is_passed = partial(_is_longer, axis, length := int(highest(kept)))
            yield ChangedLimit({node: (0,)}, [length], is_passed, node.label, required=False, is_by_size=True)


def _diagonals(changes: Changes, node: Node) -> Iterator[ChangedLimit]:
    """A Trilu whose diagonal moved, as for another attention window, differs only on a matrix that reaches it."""
    own, other = _numbers_in_both(changes, node, 1)
    if own and other and own != other:
        first = int(min(own[0], other[0])) + (not node.attr("upper", 1))
        nearest = min(max(first, 0), first + int(abs(own[0] - other[0])) - 1)
        axis, length = -1 if nearest > 0 else -2, abs(nearest)
        shape = changes.flow.analysis.inputs(node)[0].shape or (None, None)
        if len(shape) > 1 and not isinstance(shape[axis], int):
            is_passed, text = partial(_is_longer, axis, length), f"the changed diagonal of {node.label}"
            yield ChangedLimit({node: (0,)}, [length], is_passed, text, required=True, is_by_size=True)


def _selection_limits(changes: Changes, node: Node) -> Iterator[ChangedLimit]:
    """A run past a changed count or threshold would select other boxes, so one that agrees has not passed it."""
    for place in range(2, 5):
        own, other = _numbers_in_both(changes, node, place)
        if own and other and not np.allclose(own[0], other[0], 1e-3, 1e-7):
            yield ChangedLimit({node: ()}, (), lambda _: False, f"the changed limit of {node.label}", required=True)


def _numbers_in_both(changes: Changes, node: Node, place: int) -> tuple[tuple[float, ...] | None, ...]:
    """The operand's known numbers in this model, and in the other."""
    own, other = changes.wiring.operand(node, place), changes.partner_operand(node, place)
    return changes.flow.numbers(own), changes.other.numbers(other)


def _is_longer(axis: int, length: int, visits: list[Operands]) -> bool:
    return any(np.shape(operands.get(0, ()))[axis:][:1] > (length,) for operands in visits)


def _bounds(flow: Dataflow, node: Node) -> list[_Bound] | None:
    """None unless the node holds one operand against known numbers."""
    if (node.domain, node.op) == ("", "QuantizeLinear"):
        return _quantized_range(flow, node)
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
    return [_Bound(COMPARISONS[node.op], number, place)] if math.isfinite(number) else None


def _quantized_range(flow: Dataflow, node: Node) -> list[_Bound] | None:
    scale, zero = (flow.numbers(value) if value else (0,) for value in map(partial(flow.wiring.operand, node), (1, 2)))
    dtype = flow.analysis.fact(flow.wiring.first_output(node)).dtype
    if not (scale and zero and len(scale) == len(zero) == 1) or dtype not in ("int8", "uint8", "int16", "uint16"):
        return None
    low, high = ((end - zero[0]) * scale[0] for end in (np.iinfo(dtype).min, np.iinfo(dtype).max))
    return _clamps([(np.maximum, low), (np.minimum, high)])


def _clamps(bounds: list[tuple[np.ufunc, Any]], place: int = 1) -> list[_Bound]:
    return [_Bound(clamp, at, place) for clamp, at in bounds if isinstance(at, int | float) and abs(at) < _NO_LIMIT]
