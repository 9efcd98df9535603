"""Choosing the float32 places: those that must be, those that save Casts, and those that runs show to be needed."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from graphkit.ir import Node, Value
from graphkit.repairs.precision.checking import Checker, Measurement
from graphkit.repairs.precision.cut import smallest_side
from graphkit.repairs.precision.layout import FIXED, Layout, Place
from graphkit.repairs.precision.retyping import retyped

PRODUCTS = frozenset(
    ["MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose", "DeformConv", "RNN", "GRU", "LSTM", "Attention"]
).union(["FusedConv", "FusedGemm", "FusedMatMul", "GroupQueryAttention", "MultiHeadAttention"])
_MIN_LARGE_WEIGHT = 4096
# Shares of the tolerance. Other inputs and other runtimes round differently, so the check leaves room: much where
# that costs only cheap nodes, and less where it costs products.
_AIM, _AIM_FOR_PRODUCTS = 0.5, 0.75
# A search makes fewer runs the more weights each has to write and load.
_MAX_TRIALS, _MIN_TRIALS, _BYTES_TO_TRY = 120, 24, 2**31


class Planner:
    """`heavy` places are float16 unless they have to be float32: products, readers of large weights, chosen ports."""

    def __init__(self, layout: Layout, required: Collection[Place], float16_ports: bool) -> None:
        self.layout = layout
        self._nets = [layout.places(value) for value in layout.values if _can_be_cast(layout, value)]
        self._ties = [layout.places(value) for value in layout.values if layout.analysis.fact(value).container]
        self._required = [FIXED, *required, *(() if float16_ports else layout.model_ports)]
        self.heavy: list[Place] = [node for node in layout.nodes if _is_heavy(layout, node)]
        # With no heavy node to pull at the cut, the fewest Casts would be none at all.
        pulled = self.heavy if any(node not in required for node in self.heavy) else layout.nodes
        ports = layout.model_ports if float16_ports else ()
        self._pulled = [*pulled, *ports]
        self.heavy += ports

    def wide(self, further: Collection[Place] = ()) -> frozenset[Place]:
        return frozenset(smallest_side(self._nets, self._ties, [*self._required, *further], self._pulled))


def _can_be_cast(layout: Layout, value: Value) -> bool:
    """A constant is stored in whichever dtype is needed."""
    return layout.source(value) is value and (value in layout.writer or value.constant is None)


def _is_heavy(layout: Layout, node: Node) -> bool:
    weights = (layout.source(value).constant for value in layout.wiring.reads[node] if value and value in layout.values)
    return node.op in PRODUCTS or any(tensor and tensor.size >= _MIN_LARGE_WEIGHT for tensor in weights)


@dataclass(frozen=True, slots=True)
class Plan:
    """`first` is what the ranges alone gave; `proven` are the places that were kept because that did not hold."""

    wide: frozenset[Place]
    measured: Measurement
    first: Measurement
    proven: Sequence[Place] = ()
    is_cut_short: bool = False


class Search:
    """Cancellation and lost precision show in no range, so they are found by halving sets of suspects."""

    def __init__(self, planner: Planner, checker: Checker, tolerance: float) -> None:
        self._planner, self._checker, self._tolerance = planner, checker, tolerance
        self._measured: dict[frozenset[Place], Measurement] = {}
        weights = sum(tensor.nbytes for tensor in planner.layout.analysis.document.tensors())
        self._trials = min(max(_BYTES_TO_TRY // max(weights, 1), _MIN_TRIALS), _MAX_TRIALS)
        self._is_cut_short = False

    def plan(self) -> Plan:
        planner, aim, bound = self._planner, _AIM * self._tolerance, _AIM_FOR_PRODUCTS * self._tolerance
        wide, first = planner.wide(), self._measure([])
        if first.error <= aim or not first.is_made:
            return Plan(wide, first, first)
        layout, is_heavy = planner.layout, set(planner.heavy).__contains__
        places = dict.fromkeys((*layout.nodes, *layout.writer.values(), *layout.operands.values()))
        light = [place for place in places if place not in wide and not is_heavy(place)]
        heavy = [place for place in planner.heavy if place not in wide]
        heavy = self._needed(heavy, light, bound) if self._measure(light).error > bound else []
        # What is left comes from the products' own rounding, which no cheap node takes away.
        goal = max(aim, min(1.2 * self._measure([*heavy, *light]).error, bound))
        proven = [*heavy, *self._needed(light, heavy, goal)]
        return Plan(planner.wide(proven), self._measure(proven), first, proven, self._is_cut_short)

    def _measure(self, further: Collection[Place]) -> Measurement:
        wide = self._planner.wide(further)
        if wide not in self._measured:
            self._measured[wide] = self._checker.measure(retyped(self._planner.layout, wide), self._tolerance)
        return self._measured[wide]

    def _needed(self, suspects: list[Place], others: list[Place], goal: float) -> list[Place]:
        """Those of the suspects that the goal cannot do without. Every set that is accepted has been run."""
        kept, pending = dict.fromkeys(suspects), deque([suspects])
        last_trial = len(self._measured) + self._trials
        while pending and len(self._measured) < last_trial:
            part = pending.popleft()
            dropped = set(part)
            rest = [place for place in kept if place not in dropped]
            if self._measure([*others, *rest]).error <= goal:
                kept = dict.fromkeys(rest)
            elif len(part) > 1:
                pending += part[len(part) // 2 :], part[: len(part) // 2]
        self._is_cut_short |= bool(pending)
        return list(kept)
