"""A whole model, on all samples at once or, where its batch size is built in, on one at a time."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from graphkit.errors import GraphkitError, LimitError
from graphkit.formats import load_document
from graphkit.ir import Value, Wiring
from graphkit.ir.traversal import descendants
from graphkit.ops.traits import is_shape_result
from graphkit.runtime.base import Feeds, Probe, Run
from graphkit.runtime.reference.interpreter import Interpreter
from graphkit.runtime.stepping import Visit

_MAX_BUILT_IN_BATCH = 256
_BATCHES_TRIED = 3
_OPERAND_VISITS_KEPT = 4096


class Evaluator:
    def __init__(self, path: Path, probes: Sequence[Probe], optimize: bool) -> None:
        self._wiring = Wiring(load_document(path))
        self._interpreter = Interpreter(self._wiring, probes)

    def __call__(self, feeds: Feeds) -> Run:
        try:
            return self._interpreter.run(feeds)
        except GraphkitError as error:
            if isinstance(error, LimitError) or (run := self._sample_by_sample(feeds)) is None:
                raise
            return run

    def _sample_by_sample(self, feeds: Feeds) -> Run | None:
        """A model that declares any batch size but works at only one means: each sample on its own."""
        batched = _batched_inputs(self._wiring, feeds)
        if len({len(feeds[name]) for name in batched}) != 1 or not len(feeds[batched[0]]):
            return None
        for copies in _built_in_batches(self._wiring):
            with suppress(GraphkitError):
                runs = [
                    self._interpreter.run({**feeds, **{name: feeds[name][[sample] * copies] for name in batched}})
                    for sample in range(len(feeds[batched[0]]))
                ]
                if whole := self._joined_run(runs, _fed_by(self._wiring, batched), copies):
                    return whole
        return None

    def _joined_run(self, runs: list[Run], per_sample: set[Value], copies: int) -> Run | None:
        main, nodes = self._wiring.main, self._wiring.main.graph.nodes
        outputs = [
            _joined(parts, copies) if value in per_sample else parts[0]
            for value, *parts in zip(main.results, *(run.outputs for run in runs), strict=True)
        ]
        if any(output is None for output in outputs):
            return None
        joined = {
            (row, position): _joined([run.probes[row, position][0] for run in runs], copies)
            for row, position in runs[0].probes
            if row < len(nodes) and self._wiring.writes[nodes[row]][position] in per_sample
        }
        return Run(outputs, {key: [whole] for key, whole in joined.items() if whole is not None}, sample_by_sample=True)


def trace_operands(
    path: str, trials: Sequence[Feeds], places: Mapping[int, Sequence[int]]
) -> list[dict[int, list[Mapping[int, Any]]]]:
    """For each trial, the operands that chosen nodes get on each visit, at any depth; up to the fault, if it fails.

    `places` are operand positions, by a node's row among all nodes.
    """
    wiring, traces = Wiring(load_document(Path(path))), list[dict[int, Any]]()
    rows = {node: row for row, node in enumerate(wiring.nodes()) if row in places}

    def record(visit: Visit) -> None:
        node, operands = visit.node, visit.operands
        if node in rows and len(visits := traces[-1].setdefault(rows[node], [])) < _OPERAND_VISITS_KEPT:
            visits.append({place: operands[place] for place in places[rows[node]]})

    interpreter = Interpreter(wiring, (), record)
    for feeds in trials:
        traces.append({})
        with suppress(GraphkitError):
            interpreter.run(feeds)
    return traces


def _batched_inputs(wiring: Wiring, feeds: Feeds) -> list[str]:
    """The fed arrays whose first axis is declared with no fixed size."""
    return [
        port.name
        for port in wiring.document.graph.inputs
        if port.type.shape and isinstance(feeds.get(port.name), np.ndarray) and feeds[port.name].ndim
        if not (isinstance(port.type.shape[0], int) and port.type.shape[0] > 0)
    ]


def _fed_by(wiring: Wiring, inputs: list[str]) -> set[Value]:
    """The main graph's values that the numbers of these inputs reach; a shape does not run along the batch."""
    reached = descendants(wiring, (value for value in wiring.main.inputs if value.name in inputs), stop=is_shape_result)
    return {value for value in reached if not is_shape_result(value)}


def _built_in_batches(wiring: Wiring) -> list[int]:
    """The leading sizes of constant Reshape targets; 1 first, as most exports are traced with it."""
    sizes = {1: None}
    for node in wiring.nodes():
        target = wiring.reads[node][1] if node.op == "Reshape" and len(node.inputs) > 1 else None
        tensor = target and target.constant
        if tensor and tensor.dtype in ("int32", "int64") and tensor.size and not tensor.problem():
            sizes[int(tensor.numpy().flat[0])] = None
    return [size for size in sizes if 0 < size <= _MAX_BUILT_IN_BATCH][:_BATCHES_TRIED]


def _joined(parts: Sequence[Any], copies: int) -> np.ndarray | None:
    """Each part was computed from `copies` copies of one sample."""
    if not all(isinstance(part, np.ndarray) and part.ndim and part.shape == parts[0].shape for part in parts):
        return None
    return None if len(parts[0]) % copies else np.concatenate([part[: len(part) // copies] for part in parts])
