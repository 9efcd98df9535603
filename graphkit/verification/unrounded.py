"""Telling a small fault from rounding: both models are run once more, with nothing rounded.

A narrow float's tolerance has room for a bias or a weight that is 1% off. The widened models have no such room.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphkit.ir import Value, dtypes
from graphkit.runtime.base import Feeds, Run
from graphkit.runtime.rounding import narrow_dtypes
from graphkit.runtime.staging import StagedModel, staged
from graphkit.runtime.tolerance import Tolerance, closeness
from graphkit.verification.model_runner import ModelRunner
from graphkit.verification.widening import Widening, widened_feeds

ValuePair: TypeAlias = tuple[Value, Value]
# Whether each pair agrees with nothing rounded. One for which that is not known is left out.
Agreement: TypeAlias = dict[ValuePair, bool]

# Times float32's own absolute tolerance, which then comes to one step of float16: kernels for it may approximate.
_LEEWAY = 10
_DITHERS, _DITHER_MARGIN = 3, 2


class _Case(NamedTuple):
    """For each model, what it is fed when widened, and its own run."""

    feeds: tuple[Feeds, Feeds]
    runs: tuple[Run, Run]


class _Side:
    def __init__(self, runner: ModelRunner, other: ModelRunner) -> None:
        narrow = narrow_dtypes(runner.analysis)
        self.runner, self._widening = runner, Widening(runner.document, other.document, narrow) if narrow else None
        self._staged: dict[int | None, StagedModel] = {}

    def widened(self, sets: list[Feeds], own: list[Run], dither: int | None = None) -> list[Run | None]:
        """`own` are the runs to give back if this would change nothing."""
        runner = self.runner
        if self._widening is None or (dither is not None and self._widening.is_exact):
            return list(own)
        if dither not in self._staged:
            model = staged(self._widening.document(dither), runner.staged.runtime)
            self._staged[dither] = runner.stack.enter_context(model)
        runs = self._staged[dither].run(list(map(runner.own, sets)), timeout=runner.timeout)
        return [run if isinstance(run, Run) else None for run in runs]


class Unrounded:
    """`sources` names the first model's input for each of the second's."""

    def __init__(self, old: ModelRunner, new: ModelRunner, sources: Mapping[str, str], pairs: list[ValuePair]) -> None:
        self._sources = sources
        self._pairs = [
            pair for pair in pairs if not (pair[0] in old.randomness.reached or pair[1] in new.randomness.reached)
        ]
        self._sides = (_Side(old, new), _Side(new, old)) if self._pairs else ()

    def compare(self, trials: Sequence[tuple[Feeds, Feeds, Run | None, Run | None]]) -> list[Agreement]:
        """Takes each trial's inputs and run, of the first model and of the second."""
        cases = {
            place: _Case(self._wide_feeds(feeds, new_feeds), (old, new))
            for place, (feeds, new_feeds, old, new) in enumerate(trials)
            if old and new and not all(_agree(*self._outputs((old, new), pair)) for pair in self._pairs)
        }
        found = self._agreements(self._widened(cases), cases)
        return [found.get(place, {}) for place in range(len(trials))]

    def _agreements(self, wide: dict[int, _Case], cases: dict[int, _Case]) -> dict[int, Agreement]:
        found: dict[int, Agreement] = {place: {} for place in wide}
        for place, case in wide.items():
            for pair in self._pairs:
                agrees = _agree(*self._outputs(case.runs, pair))
                if agrees or (agrees is False and not _agree(*self._outputs(cases[place].runs, pair))):
                    found[place][pair] = agrees
        for dither in range(_DITHERS):
            doubted = {place: case for place, case in wide.items() if not all(found[place].values())}
            moved = self._widened(doubted, dither)
            for place, case in doubted.items():
                for pair in [pair for pair, agrees in found[place].items() if not agrees]:
                    slack = self._slack(case, moved.get(place), pair)
                    if slack is None or _agree(*self._outputs(case.runs, pair), slack):
                        found[place][pair] = True
                    if slack is None:
                        del found[place][pair]
        return found

    def _slack(self, case: _Case, moved: _Case | None, pair: ValuePair) -> float | None:
        """How far the rounding of weights that have no original can move the pair."""
        if moved is None:
            return None
        sides = zip(self._outputs(case.runs, pair), self._outputs(moved.runs, pair), strict=True)
        errors = [closeness(*side, Tolerance(), same_dtype=False).max_abs_error for side in sides]
        total = sum(np.inf if error is None else error for error in errors)
        return _DITHER_MARGIN * total if np.isfinite(total) else None

    def _widened(self, cases: dict[int, _Case], dither: int | None = None) -> dict[int, _Case]:
        """Those on which both widened models run."""
        if not cases:
            return {}
        olds, news = (
            side.widened(
                [case.feeds[at] for case in cases.values()], [case.runs[at] for case in cases.values()], dither
            )
            for at, side in enumerate(self._sides)
        )
        both = zip(cases.items(), olds, news, strict=True)
        return {place: _Case(case.feeds, (old, new)) for (place, case), old, new in both if old and new}

    def _outputs(self, runs: tuple[Run, Run], pair: ValuePair) -> tuple[Any, Any]:
        old, new = (side.runner.output(run, value) for side, run, value in zip(self._sides, runs, pair, strict=True))
        return old, new

    def _wide_feeds(self, feeds: Feeds, new_feeds: Feeds) -> tuple[Feeds, Feeds]:
        """A narrow input of the second model gets the first's numbers, unrounded."""
        sources = {name: feeds.get(self._sources.get(name, name)) for name in new_feeds}
        return widened_feeds(feeds), widened_feeds(new_feeds, sources)


def _agree(want: Any, got: Any, slack: float = 0.0) -> bool | None:
    """None for results that show nothing, and for other integers, which may have flipped at a near tie."""
    if isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        found = [_agree(*members, slack) for members in zip(want, got, strict=True)]
        return False if False in found else None if None in found else True
    if not all(isinstance(one, np.ndarray) and dtypes.is_float(one.dtype.name) for one in (want, got)):
        return closeness(want, got, Tolerance(), same_dtype=False).status == "same" or None
    rtol, atol = Tolerance().bounds(want.astype(np.float64))
    status = closeness(want, got, Tolerance(rtol, _LEEWAY * atol + slack), same_dtype=False).status
    return None if status == "not compared" else status == "same"
