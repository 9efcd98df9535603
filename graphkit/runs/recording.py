"""The worker's side of a run. Values and nodes go by their rows in `Wiring.values()` and `Wiring.nodes()`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.ir import Fact, Node, Value, Wiring
from graphkit.ops.traits import RESHAPING
from graphkit.runs.non_finite import NonFiniteTracker, Trail
from graphkit.runs.statistics import Statistics, measure, merged, of_sequence
from graphkit.runtime.base import Feeds
from graphkit.runtime.node_runner import NodeRunner
from graphkit.runtime.process import report
from graphkit.runtime.sharing import SharedDocument
from graphkit.runtime.stepping import NodeFailed, Step, Stepper, Visit

_SAME_NUMBERS = RESHAPING | {"Identity", "Transpose"}


class Stop(NamedTuple):
    """Why the run ended early, at which node, and the types of what that was given."""

    node: int
    cause: str
    operands: list[str]


@dataclass(frozen=True, slots=True)
class Recording:
    """`statistics` are in the order of first computing."""

    outputs: list[Any]
    statistics: dict[int, Statistics]
    trails: list[Trail]
    by_reference: list[int]
    stop: Stop | None


def record(document: SharedDocument, feeds: Feeds, seed: int, crash: tuple[int, str] | None = None) -> Recording:
    """`crash` tells how many nodes can be computed before one crashes the process, and how."""
    wiring = document.wiring()
    runner, visits = NodeRunner(wiring, seed), count()

    def short_of_crash(visit: Visit) -> Sequence[Any]:
        if crash and next(visits) == crash[0]:
            raise GraphkitError(crash[1])
        return runner(visit)

    stepper, rows = Stepper(wiring, short_of_crash), {value: row for row, value in enumerate(wiring.values())}
    tally, tracker, stop = _Tally(wiring), NonFiniteTracker(wiring, rows), None
    nodes = {node: row for row, node in enumerate(wiring.nodes())}
    try:
        for step in stepper.steps(feeds):
            tracker.see(step, tally.add(step), tally.totals)
            del step  # Or its operands would live on while the next node is computed.
            report(stepper.done, stepper.total)
    except NodeFailed as failure:
        stop = Stop(
            nodes[failure.node], failure.cause, [_described(one) for one in failure.operands if one is not None]
        )
    for step in _unused_weights(wiring):
        tracker.see(step, tally.add(step), tally.totals)
    report(stepper.done, stepper.total, now=True)
    statistics = {rows[value]: found for value, found in tally.totals.items()}
    trails = tracker.trails(tally.totals, is_complete=stop is None)
    return Recording(stepper.outputs, statistics, trails, [nodes[node] for node in runner.by_reference], stop)


def count_aloud(document: SharedDocument, feeds: Feeds, seed: int) -> None:
    """Reports before each node how many were computed, so that the caller knows where the process crashed."""
    wiring = document.wiring()
    runner, visits = NodeRunner(wiring, seed), count()

    def announced(visit: Visit) -> Sequence[Any]:
        report(next(visits), 0, now=True)
        return runner(visit)

    for _ in Stepper(wiring, announced).steps(feeds):
        pass


def recompute(document: SharedDocument, feeds: Feeds, seed: int, visits: Mapping[int, int]) -> dict[int, Any]:
    """What each of these values held on the visit given, by computing no more than leads to them."""
    wiring = document.wiring()
    wanted = {value: row for row, value in enumerate(wiring.values()) if row in visits}
    passed = dict.fromkeys(wanted, 0)
    found: dict[int, Any] = {}
    stepper = Stepper(wiring, NodeRunner(wiring, seed))
    for step in stepper.steps(feeds, until=_hosting(wiring, list(wanted))):
        for value, item in zip(step.values, step.results, strict=False):
            if value is not None and value in wanted:
                if passed[value] == visits[wanted[value]]:
                    found[wanted[value]] = item
                passed[value] += 1
        if len(found) == len(wanted):
            break
    return found


def _hosting(wiring: Wiring, values: list[Value]) -> list[Value]:
    """The main graph's values in whose computing these are computed."""
    tops = {scope.owner for value in values for scope in value.scope.outwards() if scope.parent is wiring.main}
    functions = {value.scope.function for value in values if value.scope.function}
    hosts = (
        node
        for node in wiring.main.order
        if node in tops or (functions and functions & wiring.called_functions([node]))
    )
    return [*(v for v in values if v.scope is wiring.main), *(v for node in hosts for v in wiring.writes[node] if v)]


def _unused_weights(wiring: Wiring) -> Iterator[Step]:
    for value in wiring.main.values:
        if value.tensor and not value.is_used and value.origin != "input":
            with suppress(GraphkitError):
                yield Step(None, [value], [value.tensor.numpy()])


def _described(item: Any) -> str:
    if isinstance(item, np.ndarray):
        numbers = f" = {item.tolist()}" if item.dtype.kind in "iub" and item.ndim <= 1 and 0 < item.size <= 8 else ""
        return f"{Fact(item.dtype.name, item.shape)}{numbers}"
    return f"a {'sequence' if isinstance(item, list) else 'map'} of length {len(item)}"


class _Tally:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self.totals: dict[Value, Statistics] = {}
        self._latest: dict[Value | None, Statistics] = {}

    def add(self, step: Step) -> list[Statistics]:
        """The statistics of this visit alone."""
        known = step.visit and self._derived(step.visit.node, step.results)
        measured = [known] if known else [measure(item) for item in step.results]
        for value, found in zip(step.values, measured, strict=False):
            if value is not None:
                self._latest[value] = found
                total = self.totals.get(value)
                self.totals[value] = found if total is None else merged(total, found)
        return measured

    def _derived(self, node: Node, results: list[Any]) -> Statistics | None:
        """Where the operands' statistics tell, with no pass over the result."""
        reads = self._wiring.reads[node]
        if node.domain or len(results) != 1 or not (reads and all(reads)) or self._wiring.callee(node):
            return None
        if node.op in _SAME_NUMBERS:
            return self._latest[reads[0]]._replace(shape=getattr(results[0], "shape", None))
        return of_sequence(self._latest[reads[0]], self._latest[reads[1]]) if node.op == "SequenceInsert" else None
