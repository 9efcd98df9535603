"""The least and the greatest number in a tensor of positions, of any length, that a graph computes from its sizes."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from graphkit.infer.analysis import Analysis, Memo, per_analysis
from graphkit.infer.call import scalar_of, size_of
from graphkit.infer.constants import constant_of, fact_of_constant, is_overridable
from graphkit.ir import Dim, Expr, Node, Tensor, Value, dtypes
from graphkit.ir.dims import add, floordiv, lowest, maximum, minimum, mul, product, sub
from graphkit.ops.traits import REARRANGING, RESHAPING, SELECTING

_MAX_DEPTH = 48
_MAX_READ_BYTES = 2**24
_MAX_FOLLOWED = 400
_WIDE = ("int32", "int64", "uint32", "uint64", "float32", "float64")
# Their numbers are places in the data, which no size decides.
_SEARCHING = frozenset(["ArgMax", "ArgMin", "TopK", "NonZero", "NonMaxSuppression", "Unique", "Multinomial"])


class Extent(NamedTuple):
    """`is_reached` if a tensor that is not empty holds both ends, and `counts` if it is all from one to the other."""

    low: Dim
    high: Dim
    is_reached: bool = True
    counts: bool = False

    @property
    def is_uniform(self) -> bool:
        return self.low == self.high

    def loosened(self) -> "Extent":
        return Extent(self.low, self.high, self.is_uniform)


_STORED = Memo[Tensor, Extent | None]()


class Extents:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._found: dict[Value, Extent | None] = {}

    def columns(self, value: Value | None, count: int) -> list[Extent | None]:
        """Of each of the `count` indices along the last axis, which exporters join by a Concat."""
        node = value.producer if value and count > 1 else None
        if node and node.op == "Concat" and len(node.inputs) == count:
            rank = self._analysis.fact(value).rank or 0
            if node.attr("axis") in (-1, rank - 1) and all(part.size(-1) == 1 for part in self._analysis.inputs(node)):
                return [self.of(part) for part in self._analysis.wiring.reads[node]]
        if count > 1 and (stored := constant_of(self._analysis, value, _MAX_READ_BYTES)) is not None:
            return [_of_array(stored[..., column]) for column in range(count)]
        whole = self.of(value)
        return [whole if count == 1 else whole and whole.loosened()] * count

    def follows_sizes(self, value: Value | None) -> bool:
        """Whether its numbers may grow with a size, unlike tokens, or places that a search found."""
        analysis, reached = self._analysis, [value]
        for source in reached:
            if source is None or source.constant is not None or (fact := analysis.fact(source)).dtype == "bool":
                continue
            if (node := source.producer) is None:
                if source.scope is not analysis.wiring.main:
                    return True
            elif (
                node.op in ("Range", "CumSum")
                or any(isinstance(item, Expr) for item in fact.items or ())
                or len(reached) > _MAX_FOLLOWED
                or node in analysis.wiring.children
            ):
                return True
            elif node.op not in _SEARCHING:
                operands = analysis.wiring.reads[node][: 1 if node.op in SELECTING else None]
                reached += [operand for operand in operands if operand not in reached]
        return False

    def of(self, value: Value | None, depth: int = 0) -> Extent | None:
        if value is None or depth > _MAX_DEPTH:
            return None
        if value not in self._found:
            self._found[value] = None  # In a cycle.
            found = self._derived(value, depth)
            self._found[value] = None if found is None or None in found[:2] else found
        return self._found[value]

    def _derived(self, value: Value, depth: int) -> Extent | None:
        fact, node = self._analysis.fact(value), value.producer
        if fact.items and None not in (sizes := list(map(size_of, fact.items))) and fact.numbers is None:
            return Extent(reduce(minimum, sizes), reduce(maximum, sizes))
        if fact.items or (node is None and dtypes.is_integer(fact.dtype)) or (node and node.op == "Constant"):
            return self._stored(value) or self._counter(value)
        if node is None or node.domain or not (rule := _RULES.get(node.op)):
            return None
        operands = self._analysis.wiring.reads[node]
        return rule(
            _Site(self._analysis, node, lambda at: self.of(operands[at], depth + 1) if at < len(operands) else None)
        )

    def _stored(self, value: Value) -> Extent | None:
        tensor = None if is_overridable(value, self._analysis.document.ir_version) else value.tensor
        known = _STORED.of(self._analysis)
        if tensor is not None and tensor in known:
            return known[tensor]
        stored = constant_of(self._analysis, value, _MAX_READ_BYTES)
        found = None if stored is None else _of_array(stored)
        if tensor is not None:
            known[tensor] = found
        return found

    def _counter(self, value: Value) -> Extent | None:
        """A Loop's, which may stop early."""
        owner = value.scope.owner
        if owner is None or owner.op != "Loop" or value.scope.inputs[:1] != [value] or not owner.inputs:
            return None
        return Extent(0, sub(size_of(scalar_of(self._analysis.inputs(owner)[0])), 1), False)


@per_analysis
def extents(analysis: Analysis) -> Extents:
    return Extents(analysis)


def _of_array(array: np.ndarray) -> Extent | None:
    if not array.size or (
        array.dtype.kind not in "biu" and (array.dtype.kind != "f" or not np.isfinite(array).all() or (array % 1).any())
    ):
        return None
    low, high = int(array.min()), int(array.max())
    counts = (
        array.size in array.shape
        and high - low + 1 == array.size
        and bool((array.ravel()[1:] > array.ravel()[:-1]).all())
    )
    return Extent(low, high, True, counts)


class _Site(NamedTuple):
    analysis: Analysis
    node: Node
    operand: Callable[[int], Extent | None]

    def shape(self, position: int | None = None) -> tuple[Dim, ...]:
        """Of an operand, or of the result."""
        facts = self.analysis.outputs(self.node) if position is None else self.analysis.inputs(self.node)[position:]
        return (None,) if not facts or facts[0].shape is None else facts[0].shape

    def numbers(self, position: int) -> tuple[Dim, ...]:
        facts = self.analysis.inputs(self.node)[position:]
        return tuple(map(size_of, facts[0].items or (None,))) if facts else ()


def _range(site: _Site) -> Extent | None:
    first, steps = site.numbers(0)[:1], site.numbers(2)
    if not first or len(steps) != 1 or not isinstance(step := steps[0], int):
        return None
    last = add(first[0], mul(sub(product(site.shape()), 1), step))
    return Extent(first[0], last, True, step == 1) if step > 0 else Extent(last, first[0])


def _moved(site: _Site) -> Extent | None:
    found, op = site.operand(0), site.node.op
    if found is None or (op == "Cast" and site.analysis.outputs(site.node)[0].dtype not in _WIDE):
        return None
    is_line = sum(size != 1 for size in site.shape()) <= 1
    return found._replace(
        counts=found.counts and is_line and (op in RESHAPING or op in ("Cast", "Identity", "Transpose"))
    )


def _selected(site: _Site) -> Extent | None:
    found = site.operand(0)
    if found and found.counts and site.node.op == "Slice" and site.numbers(4) in ((), (1,)):
        starts = site.numbers(1) or site.node.attr("starts") or ()
        if len(starts) == 1 and starts[0] is not None and lowest(starts[0]) >= 0:
            low = add(found.low, starts[0])
            return Extent(low, add(low, sub(product(site.shape()), 1)), True, True)
    return found and found.loosened()


def _filled(site: _Site) -> Extent | None:
    number = 0 if site.node.attr("value") is None else size_of(scalar_of(fact_of_constant(site.node)))
    return Extent(number, number)


def _summed(site: _Site) -> Extent | None:
    """A running sum of one number."""
    found, axes, shape = site.operand(0), site.numbers(1), site.shape()
    if not found or not found.is_uniform or lowest(found.low or 0) < 0 or len(axes) != 1:
        return None
    if not isinstance(axis := axes[0], int) or not -len(shape) <= axis < len(shape):
        return None
    first = 0 if site.node.attr("exclusive") else 1
    return Extent(mul(found.low, first), mul(found.low, add(shape[axis], first - 1)))


def _places(site: _Site) -> Extent | None:
    """Before ONNX had Range, exporters counted by finding every element of a row of ones."""
    found, shape = site.operand(0), site.shape(0)
    return Extent(0, sub(shape[0], 1)) if found and found.low == found.high == 1 and len(shape) == 1 else None


def _negated(found: Extent | None) -> Extent | None:
    return found and Extent(sub(0, found.high), sub(0, found.low), found.is_reached)


def _paired(site: _Site) -> Extent | None:
    """The ends pair up if one operand is a single number, or the two vary along different axes."""
    left, right, op = site.operand(0), site.operand(1), site.node.op
    right = _negated(right) if op == "Sub" else right
    if left is None or right is None or len(site.node.inputs) != 2:
        return None
    apart = all(1 in sizes for sizes in zip(site.shape(0)[::-1], site.shape(1)[::-1], strict=False))
    is_reached = left.is_reached and right.is_reached and (left.is_uniform or right.is_uniform or apart)
    left, right = (right, left) if op == "Mul" and left.is_uniform else (left, right)
    if op in ("Mul", "Div") and not _keeps_order(site, left, right):
        return None
    combine = {"Mul": mul, "Div": floordiv, "Min": minimum, "Max": maximum}.get(op, add)
    counts = op in ("Add", "Sub") and left.counts and right.is_uniform and site.shape() == site.shape(0)
    return Extent(combine(left.low, right.low), combine(left.high, right.high), is_reached, counts)


def _keeps_order(site: _Site, left: Extent, right: Extent) -> bool:
    """Whether a product or a quotient rises with its first operand, and a quotient is rounded down."""
    if site.node.op == "Mul":
        return right.is_uniform and lowest(right.low or 0) >= 0
    is_whole = dtypes.is_integer(site.analysis.outputs(site.node)[0].dtype)
    return is_whole and right.is_uniform and lowest(right.low or 0) >= 1 and lowest(left.low or 0) >= 0


def _clipped(site: _Site) -> Extent | None:
    found, least, most = site.operand(0), site.operand(1), site.operand(2)
    if found is None:
        return least and most and Extent(minimum(least.low, most.low), most.high, False)
    if site.node.attributes or any(
        name and limit is None for name, limit in zip(site.node.inputs[1:], (least, most), strict=False)
    ):
        return None
    ends = [maximum(end, least.low) if least else end for end in (found.low, found.high)]
    low, high = (minimum(end, most.low) if most else end for end in ends)
    return Extent(low, high, found.is_reached)


def _remainder(site: _Site) -> Extent | None:
    divisor = site.operand(1)
    if divisor is None or lowest(divisor.low or 0) < 1:
        return None
    return Extent(sub(1, divisor.high) if site.node.attr("fmod") else 0, sub(divisor.high, 1), False)


def _either(site: _Site) -> Extent | None:
    """Where takes any of its operands' numbers, and Concat all of them unless a part is empty."""
    is_choice = site.node.op == "Where"
    positions = range(is_choice, len(site.node.inputs))
    if not positions or len(parts := list(filter(None, map(site.operand, positions)))) < len(positions):
        return None
    is_filled = all(lowest(size or 0) >= 1 for position in positions for size in site.shape(position))
    is_reached = not is_choice and is_filled and all(part.is_reached for part in parts)
    return Extent(reduce(minimum, (p.low for p in parts)), reduce(maximum, (p.high for p in parts)), is_reached)


_RULES: dict[str, Callable[[_Site], Extent | None]] = {
    **dict.fromkeys(SELECTING, _selected),
    **dict.fromkeys((*REARRANGING, "Cast"), _moved),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Min", "Max"), _paired),
    **dict.fromkeys(("Where", "Concat"), _either),
    "Range": _range,
    "ConstantOfShape": _filled,
    "CumSum": _summed,
    "NonZero": _places,
    "Clip": _clipped,
    "Mod": _remainder,
    "Neg": lambda site: _negated(site.operand(0)),
}
