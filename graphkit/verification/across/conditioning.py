"""Two sound runtimes differ in the last digits, which quantising, a threshold or a phase can magnify without bound.

So a difference is held against how far the first runtime's own results move when such digits of its operands change.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphkit.blame.measures import error_between, is_numeric
from graphkit.ir import Tensor
from graphkit.messages import percentage
from graphkit.runtime.base import Run
from graphkit.runtime.staging import staged
from graphkit.runtime.tolerance import Closeness, closeness
from graphkit.verification.model_pair import ModelPair, Trial
from graphkit.verification.result import UNSTABLE

# Odd multipliers, each of which scrambles a number's bits in its own way.
_SCRAMBLERS = (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F)
# Smaller weights may be settings, such as an exponent. Larger ones are costly to copy.
_WEIGHT_BYTES = range(64, 2**20)
_FAR_MORE = 2
# An output that the last digits move by this share is mostly noise, and a few runs do not show how far it can go.
_CHAOTIC = 0.25


class Conditioning:
    """For the trials of one model in two runtimes. `caveats` tell of outputs that are unstable, and differ far more."""

    def __init__(self, pair: ModelPair, trials: Sequence[Trial]) -> None:
        self._pair = pair
        self._trials = [trial for trial in trials if pair.differs(trial)]
        self._runs: dict[int, list[Run | None]] = {}
        self.caveats: list[str] = []

    def judged(self, place: int, row: Closeness) -> Closeness:
        """A row that differs is "not compared" if the last digits alone can do that. It is never "same"."""
        pair, (old, new) = self._pair, self._pair.outputs.pairs[place]
        if (pair.tolerances[place].rtol, pair.tolerances[place].atol) != (None, None):  # The user's bounds are final.
            return row
        seen = moved = 0.0
        for number, trial in enumerate(self._trials):
            if trial.rows[place].status != "different" or not (trial.old.run and trial.new.run):
                continue
            want = pair.old.output(trial.old.run, old)
            if (seen := _distance(want, pair.new.output(trial.new.run, new))) == math.inf:
                return row
            moved = 0.0
            for got in (pair.old.output(run, old) for run in self._nudged_runs(number)):
                is_off = closeness(want, got, pair.tolerances[place], same_dtype=True).status == "different"
                if is_off and (distance := _distance(want, got)) < math.inf:
                    moved = max(moved, distance)
                if seen <= _FAR_MORE * moved or moved >= _CHAOTIC:
                    break
            else:
                self.caveats += [f"{old.name!r} is {self._words(seen, moved)}"] * (moved > 0)
                return row
        return replace(row, status="not compared", note=self._words(seen, moved)) if moved else row

    def _words(self, seen: float, moved: float) -> str:
        return (
            f"{UNSTABLE}: it differs by {percentage(seen)}, and within {self._pair.old.staged.runtime.name} the last "
            f"digits of the inputs and weights alone move it by {percentage(moved)}"
        )

    def _nudged_runs(self, number: int) -> Iterator[Run]:
        for scrambler in _SCRAMBLERS:
            if scrambler not in self._runs:
                self._runs[scrambler] = self._run(scrambler)
            yield from filter(None, [self._runs[scrambler][number]])

    def _run(self, scrambler: int) -> list[Run | None]:
        model, graph = self._pair.old, self._pair.old.document.graph
        weights = tuple(
            Tensor.of(_nudged(tensor.numpy(), scrambler), name=tensor.name)
            if tensor.dtype == "float32" and tensor.nbytes in _WEIGHT_BYTES
            else tensor
            for tensor in graph.initializers
        )
        feeds = (model.own(trial.feeds) for trial in self._trials)
        sets = [{name: _nudged(item, scrambler) for name, item in own.items()} for own in feeds]
        with staged(replace(model.document, graph=replace(graph, initializers=weights)), model.staged.runtime) as copy:
            return [run if isinstance(run, Run) else None for run in copy.run(sets, timeout=model.timeout)]


def _nudged(item: Any, scrambler: int) -> Any:
    """In the last six bits. Equal numbers stay equal and round ones exact: a tie or a half has one answer."""
    if not isinstance(item, np.ndarray) or item.dtype != np.float32:
        return item
    bits = item.reshape(-1).copy().view(np.uint32)
    bits ^= (bits * np.uint32(scrambler) >> 26) * ((bits & 0xFF != 0) & np.isfinite(item).reshape(-1))
    return bits.view(np.float32).reshape(item.shape)


def _distance(want: Any, got: Any) -> float:
    """Infinite for another type or shape, which is no matter of degree."""
    if not (is_numeric(want) and is_numeric(got) and (want.dtype, want.shape) == (got.dtype, got.shape)):
        return math.inf
    with np.errstate(all="ignore"):
        return error_between(want, got).relative
