"""The operands that chosen nodes get, at any depth and on each visit. onnxruntime shows only the main graph's."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from graphkit.errors import GraphkitError
from graphkit.formats import load_document
from graphkit.ir import Node, Wiring
from graphkit.runtime.base import Feeds
from graphkit.runtime.reference.interpreter import Interpreter

_VISITS_KEPT = 4096


class _Tracer(Interpreter):
    def __init__(self, wiring: Wiring, places: Mapping[int, Sequence[int]]) -> None:
        super().__init__(wiring, ())
        self._rows = {node: row for row, node in enumerate(wiring.nodes()) if row in places}
        self._places = places
        self.visits: dict[int, list[dict[int, Any]]] = {}

    def _compute(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        row = self._rows.get(node)
        if row is not None and len(visits := self.visits.setdefault(row, [])) < _VISITS_KEPT:
            visits.append({place: operands[place] for place in self._places[row]})
        return super()._compute(node, operands)


def trace_operands(
    path: str, trials: Sequence[Feeds], places: Mapping[int, Sequence[int]]
) -> list[dict[int, list[dict[int, Any]]]]:
    """`places` are operand positions, by a node's row among all nodes. A run that fails gives its visits so far."""
    tracer, traces = _Tracer(Wiring(load_document(Path(path))), places), []
    for feeds in trials:
        tracer.visits = {}
        with suppress(GraphkitError):
            tracer.run(feeds)
        traces.append(tracer.visits)
    return traces
