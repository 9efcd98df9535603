"""Each value's statistics over all of its visits, gathered step by step."""

from typing import Any

import numpy as np

from graphkit.ir import Value, Wiring
from graphkit.ops.traits import RESHAPING
from graphkit.runs.statistics import Statistics, dtype_name, measure, merged, of_sequence
from graphkit.runtime.stepping import Step, Visit

_SAME_NUMBERS = RESHAPING | {"Identity", "Transpose"}
# Measuring a small array costs more than computing it, so a loop's are measured many trips at a time.
_SMALL, _MOST_WAITING = 2**10, 2**12
_FINITE = Statistics()


class Tally:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._totals: dict[Value, Statistics] = {}
        self._latest: dict[Value | None, Statistics] = {}
        # By id. A list never changes, and is entered when it is made, so a reused id does no harm.
        self._sequences: dict[int, Statistics] = {}
        self._waiting: dict[Value, list[np.ndarray]] = {}
        self._waiting_count = 0

    def add(self, step: Step) -> list[Statistics]:
        """What this visit alone holds of NaN and infinities."""
        known = step.visit and self._derived(step.visit, step.results)
        measured = []
        for value, item in zip(step.values, step.results, strict=False):
            total = self._totals.get(value) if value else None
            if value is None:
                found = _FINITE
            elif total is not None and _can_wait(item, total):
                found = _FINITE
                self._waiting.setdefault(value, []).append(item)
                self._waiting_count += 1
                self._latest.pop(value, None)
            else:
                found = self._latest[value] = known or self._measured(item, step.visit)
                if isinstance(item, list):
                    self._sequences[id(item)] = found
                self._totals[value] = found if total is None else merged(total, found)
            measured.append(found)
        if self._waiting_count > _MOST_WAITING:
            self.totals()
        return measured

    def visits(self, value: Value) -> int:
        return self._totals[value].visits + len(self._waiting.get(value, ())) if value in self._totals else 0

    def totals(self) -> dict[Value, Statistics]:
        """In the order of first computing."""
        for value, arrays in self._waiting.items():
            found = measure(np.array(arrays))._replace(shape=arrays[0].shape, visits=len(arrays))
            self._totals[value] = merged(self._totals[value], found)
        self._waiting, self._waiting_count = {}, 0
        return self._totals

    def _measured(self, item: Any, visit: Visit | None) -> Statistics:
        """A sequence that is only handed on is not measured again, as a loop may carry it through many trips."""
        if isinstance(item, list) and id(item) in self._sequences:
            node = visit and visit.node
            if node is None or self._wiring.callee(node) or (node.op in ("If", "Loop") and not node.domain):
                return self._sequences[id(item)]
        return measure(item)

    def _derived(self, visit: Visit, results: list[Any]) -> Statistics | None:
        """Where the operands' statistics tell, with no pass over the result."""
        node = visit.node
        if node.domain or len(results) != 1 or not (node.op in _SAME_NUMBERS or node.op == "SequenceInsert"):
            return None
        first, second, *_ = (*map(self._latest.get, self._wiring.reads[node]), None, None)
        if first is None or self._wiring.callee(node):
            return None
        if node.op in _SAME_NUMBERS:
            return first._replace(shape=getattr(results[0], "shape", None))
        return of_sequence(first, second or measure(visit.operands[1]))


def _can_wait(item: Any, total: Statistics) -> bool:
    if type(item) is not np.ndarray or item.size > _SMALL or item.shape != total.shape:
        return False
    kind = item.dtype.kind
    return dtype_name(item.dtype) == total.dtype and (kind in "biu" or (kind == "f" and bool(np.isfinite(item).all())))
