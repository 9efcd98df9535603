"""A model as the history keeps it: without its analysis, and sharing all it can with the step before.

Models already share their nodes, but each has its own tuple of them, and fifty such tuples outweigh the nodes.
"""

from dataclasses import replace
from typing import Any, TypeAlias

from graphkit.ir import Document
from graphkit.model import Model, analysis_of, without_caches

Runs: TypeAlias = list[tuple[Any, ...]]

_LONG_FIELDS = ("nodes", "value_info", "initializers", "inputs")
_RUN_LENGTH = 128


class Checkpoint:
    def __init__(self, model: Model, earlier: "Checkpoint | None" = None) -> None:
        document = analysis_of(model).document
        emptied: dict[str, Any] = dict.fromkeys(_LONG_FIELDS, ())
        self.is_onnx = document.is_onnx
        self._changes = model.changes
        self._shell = replace(document, graph=replace(document.graph, **emptied))
        self._runs: dict[str, Runs] = {
            name: _shared_runs(getattr(document.graph, name), earlier._runs[name] if earlier else [])
            for name in _LONG_FIELDS
        }

    def document(self) -> Document:
        whole: dict[str, Any] = {name: tuple(item for run in runs for item in run) for name, runs in self._runs.items()}
        return replace(self._shell, graph=replace(self._shell.graph, **whole))

    def restored(self, like: Model) -> Model:
        """Inference reuses what `like` knows."""
        return without_caches(Model(self.document(), self._changes), like)


def _shared_runs(items: tuple[Any, ...], earlier: Runs) -> Runs:
    """The items in short runs, taking each earlier run that still stands whole."""
    starting_with = {id(run[0]): run for run in earlier}
    runs: Runs = []
    start = 0
    while start < len(items):
        run = starting_with.get(id(items[start]))
        if run is None or list(map(id, run)) != list(map(id, items[start : start + len(run)])):
            limit = min(start + _RUN_LENGTH, len(items))
            run = items[start : next((at for at in range(start + 1, limit) if id(items[at]) in starting_with), limit)]
        runs.append(run)
        start += len(run)
    return runs
