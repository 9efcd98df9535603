"""Seeing what chosen nodes are given, by running no more of the model than leads to them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, TypeAlias

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Value, Wiring
from graphkit.runtime.base import Feeds
from graphkit.runtime.process import isolated
from graphkit.runtime.reference.evaluation import trace_operands
from graphkit.runtime.staging import staged
from graphkit.verification.dataflow import Dataflow
from graphkit.verification.execution import results_of
from graphkit.verification.submodels import up_to

# A node's watched operands by position, and those of each node each time that it ran.
Operands: TypeAlias = Mapping[int, Any]
Visits: TypeAlias = dict[Node, list[Operands]]


class Prefix:
    """Computes values of the main graph."""

    def __init__(self, analysis: Analysis, values: Iterable[Value], stack: ExitStack, timeout: float) -> None:
        self._analysis, self._timeout = analysis, timeout
        self._values = list(dict.fromkeys(values))
        self._computed = [value for value in self._values if value.producer]
        self.document = up_to(analysis, self._computed)
        self.model = stack.enter_context(staged(self.document)) if self._computed else None

    def own(self, feeds: Feeds) -> Feeds:
        return {port.name: feeds[port.name] for port in self.document.graph.inputs if port.name in feeds}

    def run(self, trials: Sequence[Feeds]) -> list[dict[Value, Any]]:
        """What cannot be had is left out."""
        stored = {v: v.tensor.numpy() for v in self._values if v.tensor is not None and not v.tensor.problem()}
        inputs = [value for value in self._values if value.origin == "input"]
        found = [stored | {value: feeds[value.name] for value in inputs if value.name in feeds} for feeds in trials]
        if self.model is not None:
            results = results_of(self._analysis, self.model, list(map(self.own, trials)), self._timeout)
            for known, result in zip(found, results, strict=True):
                known.update(zip(self._computed, result.run.outputs if result.run else (), strict=False))
        return found


class Watcher:
    """onnxruntime shows the main graph's operands, and the reference those inside subgraphs and functions."""

    def __init__(self, flow: Dataflow, places: Mapping[Node, Iterable[int]], stack: ExitStack, timeout: float) -> None:
        analysis, wiring = flow.analysis, flow.wiring
        self._timeout = timeout
        operands = {
            node: {place: value for place in wanted for value in wiring.reads[node][place:][:1] if value}
            for node, wanted in places.items()
        }
        self._outer = {node: found for node, found in operands.items() if wiring.scope_of[node] is wiring.main}
        inner = {node: list(found) for node, found in operands.items() if node not in self._outer}
        self._before = Prefix(analysis, (v for found in self._outer.values() for v in found.values()), stack, timeout)
        written = (value for node in _hosts(wiring, inner) for value in wiring.writes[node] if value)
        self._around = Prefix(analysis, written, stack, timeout)
        self._nodes = list(Wiring(self._around.document).nodes()) if inner else []
        self._places = {row: inner[node] for row, node in enumerate(self._nodes) if node in inner}

    def visits(self, trials: Sequence[Feeds]) -> list[Visits]:
        """A node that did not run, or could not be watched, has none."""
        found: list[Visits] = [
            {
                node: [{place: known[value] for place, value in operands.items()}]
                for node, operands in self._outer.items()
                if all(value in known for value in operands.values())
            }
            for known in self._before.run(trials)
        ]
        if (model := self._around.model) and not model.failure:
            with suppress(GraphkitError):
                own = list(map(self._around.own, trials))
                traces = isolated(trace_operands, model.path, own, self._places, timeout=self._timeout)
                for visits, traced in zip(found, traces, strict=True):
                    visits.update((self._nodes[row], seen) for row, seen in traced.items())
        return found


def _hosts(wiring: Wiring, inner: Iterable[Node]) -> list[Node]:
    """The main graph's nodes inside which the others may run."""
    scopes = dict.fromkeys(wiring.scope_of[node] for node in inner)
    if any(scope.function for scope in scopes):
        return [node for node in wiring.main.order if node in wiring.children or wiring.callee(node)]
    return [top.owner for scope in scopes for top in scope.outwards() if top.parent is wiring.main and top.owner]
