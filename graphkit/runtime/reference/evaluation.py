"""A whole model, on all samples at once or, where its batch size is built in, on one at a time."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphkit.errors import GraphkitError, LimitError
from graphkit.formats import load_document
from graphkit.ir import Tensor, Value, Wiring
from graphkit.runtime.base import Failure, Feeds, Probe, Run
from graphkit.runtime.reference.interpreter import Interpreter

_MAX_BUILT_IN_BATCH = 256
_BATCHES_TRIED = 3


def run_by_reference(path: str, trials: Sequence[Feeds], probes: Sequence[Probe]) -> list[Run | Failure]:
    wiring = Wiring(load_document(Path(path)))
    interpreter = Interpreter(wiring, probes)
    results: list[Run | Failure] = []
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for feeds in trials:
            try:
                results.append(interpreter.run(feeds))
            except LimitError as error:
                return results + [Failure("limit", str(error))] * (len(trials) - len(results))
            except GraphkitError as error:
                results.append(_sample_by_sample(interpreter, wiring, feeds) or Failure("run", str(error)))
    return results


def _sample_by_sample(interpreter: Interpreter, wiring: Wiring, feeds: Feeds) -> Run | None:
    """A model that declares any batch size but works at only one means: each sample on its own."""
    batched = [
        port.name
        for port in wiring.document.graph.inputs
        if port.type.shape and isinstance(feeds.get(port.name), np.ndarray) and feeds[port.name].ndim
        if not (isinstance(port.type.shape[0], int) and port.type.shape[0] > 0)
    ]
    if len({len(feeds[name]) for name in batched}) != 1 or not len(feeds[batched[0]]):
        return None
    per_sample, nodes = _fed_by(wiring, batched), wiring.main.graph.nodes
    for copies in _built_in_batches(wiring):
        try:
            runs = [
                interpreter.run({**feeds, **{name: feeds[name][[sample] * copies] for name in batched}})
                for sample in range(len(feeds[batched[0]]))
            ]
        except GraphkitError:
            continue
        outputs = [
            _joined(parts, copies) if value in per_sample else parts[0]
            for value, *parts in zip(wiring.main.results, *(run.outputs for run in runs), strict=True)
        ]
        if all(output is not None for output in outputs):
            written = {key: wiring.writes[nodes[key[0]]][key[1]] for key in runs[0].probes if key[0] < len(nodes)}
            joined = {
                key: _joined([run.probes[key][0] for run in runs], copies)
                for key, value in written.items()
                if value in per_sample
            }
            probes = {key: [whole] for key, whole in joined.items() if whole is not None}
            return Run(outputs, probes, sample_by_sample=True)
    return None


def _fed_by(wiring: Wiring, inputs: list[str]) -> set[Value | None]:
    """The main graph's values that the numbers of these inputs reach; a shape does not run along the batch."""
    reached: set[Value | None] = {value for value in wiring.main.inputs if value.name in inputs}
    for node in wiring.main.order:
        if node.op not in ("Shape", "Size") and not reached.isdisjoint(wiring.needs(node)):
            reached.update(wiring.writes[node])
    return reached


def _built_in_batches(wiring: Wiring) -> list[int]:
    """The leading sizes of constant Reshape targets; 1 first, as most exports are traced with it."""
    sizes = {1: None}
    for node in wiring.nodes():
        target = wiring.reads[node][1] if node.op == "Reshape" and len(node.inputs) > 1 else None
        tensor = target and (target.producer.attr("value") if target.producer else target.tensor)
        if isinstance(tensor, Tensor) and tensor.dtype in ("int32", "int64") and tensor.size and not tensor.problem():
            sizes[int(tensor.numpy().flat[0])] = None
    return [size for size in sizes if 0 < size <= _MAX_BUILT_IN_BATCH][:_BATCHES_TRIED]


def _joined(parts: Sequence[Any], copies: int) -> np.ndarray | None:
    """Each part was computed from `copies` copies of one sample."""
    if not all(isinstance(part, np.ndarray) and part.ndim and part.shape == parts[0].shape for part in parts):
        return None
    return None if len(parts[0]) % copies else np.concatenate([part[: len(part) // copies] for part in parts])
