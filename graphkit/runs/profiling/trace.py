"""The profiler's events, as runs of the graph that the runtime made of the model."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from graphkit.ir import Node, Scope, Wiring

_MICROSECOND = 1e-6


@dataclass(slots=True)
class KernelCall:
    """One execution of a `kernel`, a node of the runtime's graph. `results` has a {dtype: shape} for each tensor."""

    name: str
    op: str
    start: float
    seconds: float
    result_bytes: int
    results: list[dict[str, list[int]]]
    bodies: Sequence["GraphCall"] = ()
    kernel: Node | None = None

    @property
    def own_seconds(self) -> float:
        return max(self.seconds - sum(body.seconds for body in self.bodies), 0.0)


@dataclass(slots=True)
class GraphCall:
    """One execution of the main graph, of a branch, or of a loop's body."""

    calls: list[KernelCall]
    start: float = 0.0
    seconds: float = 0.0
    scope: Scope | None = None

    def walk(self) -> Iterator[KernelCall]:
        for call in self.calls:
            yield call
            for body in call.bodies:
                yield from body.walk()


@dataclass(slots=True)
class TracedRun:
    """If the profiler ran out of room, the run is not `complete`, and `parts` also has the unfinished bodies."""

    parts: list[GraphCall] = field(default_factory=list)
    complete: bool = True

    def walk(self) -> Iterator[KernelCall]:
        for part in self.parts:
            yield from part.walk()


def read_runs(lines: Iterable[str], kernels: Wiring) -> Iterator[TracedRun]:
    """An event is written when it ends, so what it encloses comes just before it."""
    matcher = _Matcher(kernels)
    pending: list[Any] = []
    latest: dict[str, tuple[str, str, Any]] = {}
    for event in (json.loads(line.rstrip(",\r\n")) for line in lines if line.startswith("{")):
        name, start, seconds = event["name"], event["ts"] * _MICROSECOND, event["dur"] * _MICROSECOND
        if event["cat"] == "Node" and name.endswith("_kernel_time"):
            details = event["args"]
            name, op, results = name.removesuffix("_kernel_time"), details["op_name"], details["output_type_shape"]
            if latest.get(name) != (name, op, results):
                latest[name] = name, op, results
            name, op, results = latest[name]  # A loop's trips share these, which are most of a call's memory.
            bodies = _enclosed(pending, GraphCall, start)
            pending.append(KernelCall(name, op, start, seconds, int(details["output_size"]), results, bodies or ()))
        elif name == "SequentialExecutor::Execute":
            pending.append(GraphCall(_enclosed(pending, KernelCall, start), start, seconds))
        elif name == "model_run":
            yield TracedRun([matcher.matched(part, [kernels.main]) for part in pending])
            pending = []
    if pending:
        groups = groupby(pending, type)
        parts = [part for kind, group in groups for part in (group if kind is GraphCall else [GraphCall([*group])])]
        yield TracedRun([matcher.matched(part, kernels.scopes) for part in parts], complete=False)


def _enclosed(pending: list[Any], kind: type[Any], start: float) -> list[Any]:
    taken = []
    while pending and isinstance(pending[-1], kind) and pending[-1].start >= start:
        taken.append(pending.pop())
    return taken[::-1]


class _Matcher:
    """Finds each call's kernel by name. Those without a name run in the order that the runtime saved them in."""

    def __init__(self, kernels: Wiring) -> None:
        self._children = kernels.children
        self._known: dict[object, tuple[Scope, list[Node | None]]] = {}

    def matched(self, graph: GraphCall, candidates: Sequence[Scope]) -> GraphCall:
        key = (*candidates, *(call.name for call in graph.calls))
        if key not in self._known:
            readings = ((scope, _kernels_of(graph.calls, scope)) for scope in candidates)
            self._known[key] = min(readings, key=lambda pair: (pair[1].count(None), len(pair[0].graph.nodes)))
        graph.scope, kernels = self._known[key]
        for call, kernel in zip(graph.calls, kernels, strict=True):
            call.kernel = kernel
            if kernel is not None and kernel in self._children:
                for body in call.bodies:
                    self.matched(body, self._children[kernel])
        return graph


def _kernels_of(calls: Sequence[KernelCall], scope: Scope) -> list[Node | None]:
    waiting: dict[tuple[str, str], deque[Node]] = defaultdict(deque)
    for node in scope.graph.nodes:
        waiting[node.name, node.op].append(node)
    queues = (waiting[call.name, call.op] or waiting["", call.op] for call in calls)
    return [queue.popleft() if queue else None for queue in queues]
