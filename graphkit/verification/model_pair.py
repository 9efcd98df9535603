"""Running two models on the same inputs, and which of those runs count."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from graphkit.diff.matching import Matching
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Value
from graphkit.runtime.base import Feeds, Run, Runtime
from graphkit.verification.execution import RunResult
from graphkit.verification.inputs import InputPairs
from graphkit.verification.model_runner import ModelRunner
from graphkit.verification.outputs import OutputPairs
from graphkit.verification.result import NotCompared
from graphkit.verification.tolerance import EMPTY, Closeness, Tolerance, closeness


@dataclass(frozen=True, slots=True)
class Trial:
    """One set of inputs that the first model takes. `rows` follow the pairs of outputs; none if the second fails."""

    feeds: Feeds
    new_feeds: Feeds
    old: RunResult
    new: RunResult
    rows: list[Closeness] = field(default_factory=list)

    @property
    def breaks_the_second(self) -> bool:
        return self.old.refusal is None and self.new.refusal is not None and not self.new.hit_limit

    @property
    def is_blind(self) -> bool:
        """Whether an output could have been wrong without showing it, as one that is NaN throughout."""
        return not self.rows or any(row.status == "not compared" and row.note != EMPTY for row in self.rows)

    @property
    def has_empty_output(self) -> bool:
        return any(row.note == EMPTY for row in self.rows)

    def without_outputs(self) -> "Trial":
        old, new = (replace(side, run=side.run and replace(side.run, outputs=[])) for side in (self.old, self.new))
        return replace(self, old=old, new=new)


class ModelPair:
    """Two ONNX models with their ports paired, staged for as long as `stack` is open."""

    def __init__(
        self,
        before: Analysis,
        after: Analysis,
        runtimes: Sequence[Runtime],
        tolerance: Tolerance,
        timeout: float,
        stack: ExitStack,
    ) -> None:
        self.matching = Matching(before, after)
        self.inputs = InputPairs(before, after, self.matching)
        self.outputs = OutputPairs(self.matching, after, is_cut=bool(self.inputs.cuts))
        olds, news = ([pair[side] for pair in self.outputs.pairs] for side in (0, 1))
        self.old = ModelRunner(before, olds, runtimes[0], timeout, stack, self.inputs.cuts.values())
        self.new = ModelRunner(after, news, runtimes[1], timeout, stack)
        self.tolerances = [replace(tolerance, precision=self._precision(*pair)) for pair in self.outputs.pairs]

    def _precision(self, old: Value, new: Value) -> str:
        """A repair may compute in float32 where float64 has no kernel, and says so; that is no difference."""
        is_double = self.old.flow.is_double(old) and self.new.flow.is_double(new)
        return "float64" if is_double else self.old.flow.precision(old)

    def is_random(self, row: int) -> bool:
        return any(side.compared[row] in side.randomness.reached for side in (self.old, self.new))

    def differs(self, trial: Trial) -> bool:
        wrong = any(row.status == "different" and not self.is_random(place) for place, row in enumerate(trial.rows))
        return wrong or (trial.breaks_the_second and not self.new.needs_reference)

    def new_feeds(self, feeds: Feeds, old: Run | None) -> Feeds:
        cuts = {name: self.old.output(old, value) for name, value in self.inputs.cuts.items() if old}
        return {**self.inputs.translated(feeds), **cuts}

    def ordinary(self, rounds: Iterable[list[Feeds]]) -> list[Trial]:
        """From the first round in which the first model runs at all. Raises NotCompared if there is none."""
        first = None
        try:
            for sets in rounds:
                olds = self.old.run(sets)
                if any(old.run for old in olds):
                    return self._noted(_fair(self._trials(sets, olds, by_reference=True)))
                first = first or olds[0]
                if first.hit_limit:
                    break
        except GraphkitError as error:
            raise NotCompared(f"{error}; give inputs=") from error
        assert first is not None
        raise NotCompared(f"the first model cannot be run, so there is nothing to compare with ({first.why_not()})")

    def given(self, sets: Sequence[Feeds], olds: list[RunResult]) -> list[Trial]:
        """For the user's own inputs, and what the first model made of them."""
        return self._noted(self._trials(sets, olds, by_reference=True))

    def optional(self, sets: Sequence[Feeds]) -> list[Trial]:
        """For inputs that a healthy model may refuse: they count only if the first model takes them.

        The reference takes more than the runtime does, so it runs only a model that needs it anyway, and
        never on an empty axis.
        """
        olds = self.old.run(sets, by_reference=self.old.needs_reference)
        trials = self._trials(sets, olds, by_reference=self.new.needs_reference)

        def counts(trial: Trial) -> bool:
            if (trial.old.by_reference or trial.new.by_reference) and _has_empty_axis(trial.feeds):
                return False
            return trial.old.refusal is None or trial.new.run is not None

        return [trial.without_outputs() for trial in trials if counts(trial)]

    def _noted(self, trials: list[Trial]) -> list[Trial]:
        self.old.needs_reference |= any(trial.old.refusal for trial in trials)
        self.new.needs_reference |= any(trial.new.refusal and trial.new.run for trial in trials)
        return trials

    def _trials(self, sets: Sequence[Feeds], olds: list[RunResult], *, by_reference: bool) -> list[Trial]:
        taken = [(feeds, self.new_feeds(feeds, old.run), old) for feeds, old in zip(sets, olds, strict=True) if old.run]
        news = self.new.run([new_feeds for _, new_feeds, _ in taken], by_reference=by_reference)
        return [Trial(*trial, new, self._rows(trial[2], new)) for trial, new in zip(taken, news, strict=True)]

    def _rows(self, old: RunResult, new: RunResult) -> list[Closeness]:
        if old.run is None or new.run is None:
            return []
        rows = []
        for (first, second), tolerance in zip(self.outputs.pairs, self.tolerances, strict=True):
            want, got = self.old.output(old.run, first), self.new.output(new.run, second)
            same_dtype = True
            if old.by_reference or new.by_reference:
                # In a broken model, an output may be meant to have its declared type, or any that it is computed in.
                port = first.scope.declared.get(first.name)
                declared = port and port.type.dtype
                same_dtype = not new.by_reference and _dtype_of(want) == declared
                if declared and _dtype_of(got) == declared and _dtype_of(want):
                    with np.errstate(all="ignore"):
                        want = want.astype(got.dtype)
            rows.append(closeness(want, got, tolerance, same_dtype=same_dtype))
        return rows


def _fair(trials: list[Trial]) -> list[Trial]:
    """Where its runtime runs the first model on some seeded sets, one that it refuses in both is at fault itself."""
    if all(trial.old.refusal for trial in trials):
        return trials
    return [trial for trial in trials if not (trial.old.refusal and trial.new.refusal)]


def _has_empty_axis(feeds: Feeds) -> bool:
    return any(getattr(item, "size", 1) == 0 for item in feeds.values())


def _dtype_of(result: Any) -> str | None:
    """None unless it is an array of numbers."""
    return result.dtype.name if isinstance(result, np.ndarray) and result.dtype.kind not in "OUS" else None
