"""What each value of a model held on one run, kept on disk, so that any part of the model can be fed."""

import pickle
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from graphkit import infer
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.given_sizes import sizes_in
from graphkit.ir import Fact, Value, dtypes
from graphkit.ir.dims import substitute
from graphkit.limits import MAX_VERIFY_LOOP_TRIPS
from graphkit.runtime.alone import fact_of
from graphkit.runtime.base import Feeds
from graphkit.runtime.node_runner import NodeRunner
from graphkit.runtime.process import ProcessLost, isolated
from graphkit.runtime.sharing import SharedDocument, shared
from graphkit.runtime.stepping import Stepper, Visit

# Past this, large arrays of floats are not kept, and noise takes their place.
_KEPT_BYTES, _SMALL_BYTES = 2**32, 2**16


@dataclass(slots=True)
class Samples:
    """By name, of a model whose names are unique. In a loop, a value's sample is that of the first trip.

    onnxruntime computed them. `failed` are the nodes that it could not compute, whose results were made up.
    `made_up` are the values that follow from those, and `guessed` the ones among them whose very type was a guess.
    """

    folder: Path
    facts: dict[str, Fact] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)
    made_up: set[str] = field(default_factory=set)
    guessed: set[str] = field(default_factory=set)

    def __getitem__(self, name: str) -> Any:
        if (path := self.folder / name).exists():
            return pickle.loads(path.read_bytes())
        return _filled(self.facts[name])


def take_samples(analysis: Analysis, feeds: Feeds, folder: Path, timeout: float) -> Samples:
    """There are none if the run crashes or does not end."""
    with suppress(ProcessLost), shared(analysis.document) as document:
        return isolated(_take, document, feeds, folder, timeout=timeout)
    return Samples(folder)


def _take(document: SharedDocument, feeds: Feeds, folder: Path) -> Samples:
    sampler, kept = _Sampler(infer.analyze(document.wiring().document), feeds, Samples(folder)), 0
    samples = sampler.samples
    with suppress(GraphkitError):  # What was computed up to there still serves.
        for step in Stepper(sampler.wiring, sampler, max_trips=MAX_VERIFY_LOOP_TRIPS).steps(feeds):
            if step.visit:
                sampler.pass_on(step.visit)
            for value, item in zip(step.values, step.results, strict=False):
                is_stored = value is not None and value.constant is not None and value.name not in feeds
                if value is None or is_stored or value.name in samples.facts or not isinstance(item, np.ndarray | list):
                    continue
                samples.facts[value.name], size = fact_of(item), getattr(item, "nbytes", 0)
                if size < _SMALL_BYTES or kept < _KEPT_BYTES or not dtypes.is_float(samples.facts[value.name].dtype):
                    kept += (folder / value.name).write_bytes(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
    return samples


class _Sampler:
    """A `Compute` that goes on past a node which fails."""

    def __init__(self, analysis: Analysis, feeds: Feeds, samples: Samples) -> None:
        self.wiring, self.samples, self._analysis = analysis.wiring, samples, analysis
        self._runner = NodeRunner(self.wiring)
        fed = (value for value in self.wiring.main.inputs if isinstance(feeds.get(value.name), np.ndarray))
        self._sizes = sizes_in(analysis, {value: feeds[value.name].shape for value in fed})

    def __call__(self, visit: Visit) -> Sequence[Any]:
        try:
            return self._runner(visit)
        except GraphkitError:
            self.samples.failed.add(visit.node.name)
            return [value and self._made_up(value, visit) for value in self.wiring.writes[visit.node]]

    def pass_on(self, visit: Visit) -> None:
        needs = [value.name for value in self.wiring.needs(visit.node)]
        for marked in (self.samples.made_up, self.samples.guessed):
            if not marked.isdisjoint(needs):
                marked.update(filter(None, visit.node.outputs))

    def _made_up(self, value: Value, visit: Visit) -> Any:
        """What is not known of it is taken from the node's first operand."""
        fact = self._analysis.fact(value)
        like = next((one for one in visit.operands if isinstance(one, np.ndarray)), np.zeros((), np.float32))
        self.samples.made_up.add(value.name)
        if fact.dtype is None or fact.shape is None:
            self.samples.guessed.add(value.name)
        sizes = like.shape if fact.shape is None else [size and substitute(size, self._sizes) for size in fact.shape]
        others = like.shape if like.ndim == len(sizes) else (1,) * len(sizes)
        shape = tuple(size if isinstance(size, int) else other for size, other in zip(sizes, others, strict=True))
        array = _filled(Fact(fact.dtype or like.dtype.name, shape))
        return [array] if fact.container else array


def _filled(fact: Fact) -> np.ndarray:
    """Zero is an index that fits most tables."""
    shape, dtype = tuple(size for size in fact.shape or () if isinstance(size, int)), fact.dtype or "float32"
    if dtypes.is_float(dtype):
        return np.asarray(np.random.default_rng(0).random(shape, np.float32) + 0.5).astype(dtypes.to_numpy(dtype))
    return np.full(shape, "" if dtype == "object" else 0, dtypes.to_numpy(dtype))
