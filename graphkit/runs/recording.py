"""The worker's side of a run. Values and nodes go by their rows in `Wiring.values()` and `Wiring.nodes()`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from graphkit.errors import GraphkitError, WeightsError
from graphkit.ir import Fact, Node, Value, Wiring
from graphkit.runs.elsewhere import Engine, EngineRunner
from graphkit.runs.non_finite import NonFiniteTracker
from graphkit.runs.spreading import Kind
from graphkit.runs.statistics import Statistics
from graphkit.runs.tally import Tally
from graphkit.runs.trails import End, Origin
from graphkit.runtime.base import Feeds, Refused
from graphkit.runtime.process import report
from graphkit.runtime.sharing import SharedDocument
from graphkit.runtime.stepping import NodeFailed, Step, Stepper, Visit


class Stop(NamedTuple):
    """Why the run ended early, at which node, and the types of what that was given.

    If it `is_refusal`, other inputs would not help.
    """

    node: int
    cause: str
    operands: list[str]
    is_refusal: bool


class Born(NamedTuple):
    """A `trails.Origin`, by rows."""

    value: int
    kinds: tuple[Kind, ...]
    visit: int
    reason: str
    callers: tuple[int, ...]
    end: End
    ends_in: int | None


@dataclass(frozen=True, slots=True)
class Recording:
    """`statistics` are in the order of first computing. `stood_in` and `unlike` are as an `EngineRunner` has them."""

    outputs: list[Any]
    statistics: dict[int, Statistics]
    born: list[Born]
    by_reference: list[int]
    stop: Stop | None
    stood_in: list[int]
    unlike: list[str]


def record(
    document: SharedDocument, feeds: dict[str, Any], seed: int, engine: Engine, crash: tuple[int, str] | None = None
) -> Recording:
    """Empties `feeds`, so that an input goes after its last use.

    `crash` tells how many nodes can be begun before one crashes the process, and how.
    """
    wiring, visits = document.wiring(), count()

    def stop_short(_: Visit) -> None:
        if crash and next(visits) == crash[0]:
            raise GraphkitError(crash[1])

    runner, tally, stop = EngineRunner(wiring, engine, seed), Tally(wiring), None
    stepper = Stepper(wiring, runner, watch=crash and stop_short)
    tracker = NonFiniteTracker(stepper, tally)
    rows = {value: row for row, value in enumerate(wiring.values())}
    nodes = {node: row for row, node in enumerate(wiring.nodes())}
    try:
        for step in chain(stepper.steps(feeds), _unused_weights(wiring)):
            runner.as_whole(step.visit, step.results)
            tracker.see(step, tally.add(step))
            feeds.clear()
            del step  # Or its operands would live on while the next node is computed.
            report(stepper.done, stepper.total)
    except NodeFailed as failure:
        operands = [_described(one) for one in failure.operands if one is not None]
        stop = Stop(nodes[failure.node], failure.cause, operands, isinstance(failure.__cause__, Refused | WeightsError))
    report(stepper.done, stepper.total, now=True)
    statistics = {rows[value]: found for value, found in tally.totals().items()}
    born = [_by_rows(origin, rows, nodes) for origin in tracker.finish(None if stop else stepper.outputs)]
    by_reference, stood_in = ([nodes[node] for node in own] for own in (runner.default.by_reference, runner.stood_in))
    return Recording(stepper.outputs, statistics, born, by_reference, stop, stood_in, runner.unlike)


def _by_rows(origin: Origin, rows: Mapping[Value, int], nodes: Mapping[Node, int]) -> Born:
    kinds, callers = tuple(sorted(origin.kinds)), tuple(nodes[node] for node in origin.callers)
    ends_in = None if origin.ends_in is None else rows[origin.ends_in]
    return Born(rows[origin.value], kinds, origin.visit, origin.reason, callers, origin.end, ends_in)


def count_aloud(document: SharedDocument, feeds: Feeds, seed: int, engine: Engine) -> None:
    """Reports before each node how many were begun, so that the caller knows where the process crashed."""
    wiring, visits = document.wiring(), count()
    runner = EngineRunner(wiring, engine, seed)
    for _ in Stepper(wiring, runner, watch=lambda _: report(next(visits), 0, now=True)).steps(feeds):
        pass


def recompute(
    document: SharedDocument, feeds: Feeds, seed: int, engine: Engine, keys: list[tuple[int, int]]
) -> dict[Any, Any]:
    """What the value of each row held on the visit given, by computing no more than leads to them."""
    wiring, wanted = document.wiring(), set(keys)
    visits = dict.fromkeys((row for row, _ in keys), 0)
    rows = {value: row for row, value in enumerate(wiring.values()) if row in visits}
    found: dict[tuple[int, int], Any] = {}
    stepper = Stepper(wiring, runner := EngineRunner(wiring, engine, seed))

    def keep(step: Step) -> None:
        runner.as_whole(step.visit, step.results)
        for value, item in zip(step.values, step.results, strict=False):
            if value is not None and (row := rows.get(value)) is not None:
                if (row, visits[row]) in wanted:
                    found[row, visits[row]] = item
                visits[row] += 1

    for _ in map(keep, stepper.steps(feeds, until=_hosting(wiring, list(rows)))):
        if len(found) == len(wanted):
            break
        report(stepper.done, stepper.total)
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
