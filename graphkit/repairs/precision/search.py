"""Widening the float32 region until the check holds. Cancellation and lost precision show in no range."""

from collections import deque
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from graphkit import infer
from graphkit.infer.analysis import Analysis
from graphkit.ir import Node
from graphkit.ir.ordering import grouped
from graphkit.repairs.precision.checking import Checker, Measurement
from graphkit.repairs.precision.idle_casts import without_idle_casts
from graphkit.repairs.precision.layout import HALF, Place
from graphkit.repairs.precision.planning import Planner, weight_bytes
from graphkit.repairs.precision.retyping import retyped
from graphkit.repairs.precision.weights import stored_bytes
from graphkit.rewrite.progress import report_progress
from graphkit.runtime.rounding import narrow_dtypes

# A search makes fewer runs the more each has to build and load. It counts rather than times them, so that it replays.
_MAX_TRIALS, _MIN_TRIALS, _BYTES_TO_TRY, _BYTES_PER_NODE = 240, 36, 2**32, 2**15


@dataclass(frozen=True, slots=True)
class Plan:
    """`first` is what the ranges alone gave; `proven` are the places that were kept because that did not hold.

    `tried` has the bytes of weights and the error of each choice that was run.
    """

    wide: frozenset[Place]
    result: Analysis
    measured: Measurement
    first: Measurement
    proven: Sequence[Place]
    is_cut_short: bool
    tried: Sequence[tuple[int, float]]


class Search:
    """Starts from suspects with which the check holds, and gives up those that it can. Each step has been run."""

    def __init__(self, planner: Planner, checker: Checker) -> None:
        self._planner, self._layout, self._checker = planner, planner.layout, checker
        self._measured: dict[frozenset[Place], Measurement] = {}
        self._tried: list[tuple[int, float]] = []
        self._tries_plain = self._is_cut_short = False
        cost = stored_bytes(self._layout.analysis.document) + _BYTES_PER_NODE * len(self._layout.wiring.reads)
        self._trials = min(max(_BYTES_TO_TRY // max(cost, 1), _MIN_TRIALS), _MAX_TRIALS)

    def plan(self) -> Plan:
        found = self._plan()
        if found.measured.holds and self._checker.plain_fault(found.result):
            self._measured, self._tries_plain = {}, True
            return self._plan()
        return found

    def _plan(self) -> Plan:
        first, self._is_cut_short = self._measure([]), False
        is_settled = not first.is_made or (first.holds and first.error <= self._checker.tolerance / 2)
        proven = [] if is_settled else self._proven(first)
        wide = self._planner.wide(proven)
        return Plan(wide, self._converted(wide), self._measure(proven), first, proven, self._is_cut_short, self._tried)

    def _proven(self, first: Measurement) -> list[Place]:
        """Cheap nodes are given up for room to spare; products only where nothing else holds."""
        layout, wide, heavy = self._layout, self._planner.wide(), set(self._planner.heavy)
        places = dict.fromkeys((*layout.nodes, *layout.writer.values(), *layout.operands.values()))
        suspects = [place for place in places if place not in wide]
        light = [place for place in suspects if place not in heavy]
        if (best := self._measure(light)).has_room:
            return self._needed(light, lambda found: found.has_room)
        if first.holds:
            return []
        if best.holds:
            return self._needed(light, lambda found: found.holds)
        return self._needed(suspects, lambda found: found.has_room)

    def _needed(self, suspects: list[Place], passes: Callable[[Measurement], bool]) -> list[Place]:
        """By stretches of the model; by roles, as a fault recurs in each layer; and then one by one."""
        share = self._trials // 3
        kept = self._thinned([[place] for place in suspects], passes, share)
        if self._is_cut_short:
            kept = self._thinned(list(grouped(kept, self._role).values()), passes, share)
            kept = self._thinned([[place] for place in kept], passes, share)
        return kept

    def _thinned(self, groups: list[list[Place]], passes: Callable[[Measurement], bool], trials: int) -> list[Place]:
        kept, pending = dict.fromkeys(place for group in groups for place in group), deque([groups])
        last_trial = len(self._measured) + trials
        while pending and len(self._measured) < last_trial:
            part = pending.popleft()
            dropped = {place for group in part for place in group}
            rest = [place for place in kept if place not in dropped]
            if passes(self._measure(rest)):
                kept = dict.fromkeys(rest)
            elif len(part) > 1:
                middle = self._middle(part)
                pending += part[middle:], part[:middle]
        self._is_cut_short = bool(pending)
        return list(kept)

    def _middle(self, groups: list[list[Place]]) -> int:
        """Half of the weights lie on each side, so that runs are spent where the most can be saved."""
        sizes = (sum(weight_bytes(self._layout, one) for one in group if isinstance(one, Node)) for group in groups)
        totals = list(accumulate(size + _BYTES_PER_NODE // 16 for size in sizes))
        return min(range(1, len(groups)), key=lambda at: abs(2 * totals[at - 1] - totals[-1]))

    def _role(self, place: Place) -> Hashable:
        if not isinstance(place, Node):
            return place
        wiring = self._layout.wiring
        before = tuple(value.producer.op for value in wiring.reads[place] if value and value.producer)
        return before, place.op, tuple(node.op for value in wiring.writes[place] if value for node in value.consumers)

    def _converted(self, wide: frozenset[Place]) -> Analysis:
        source = self._layout.analysis
        result = infer.analyze(retyped(self._layout, wide), source)
        return without_idle_casts(result, HALF) if narrow_dtypes(source) else result

    def _measure(self, further: Collection[Place]) -> Measurement:
        wide = self._planner.wide(further)
        if wide not in self._measured:
            report_progress(min(len(self._measured), self._trials), self._trials)
            found = self._checker.measure(converted := self._converted(wide))
            if found.holds and self._tries_plain and (fault := self._checker.plain_fault(converted)):
                found = replace(found, problem=fault, holds=False, has_room=False)
            self._measured[wide] = found
            self._tried.append((stored_bytes(converted.document), found.error))
        return self._measured[wide]
