"""Running two models on the same inputs, and which of those runs count."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from graphkit.diff import compare
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Value
from graphkit.runtime.base import Feeds, Run, Runtime
from graphkit.runtime.rounding import NARROW, difference
from graphkit.runtime.tolerance import EMPTY, Closeness, Tolerance, closeness, coarsest
from graphkit.verification.amplifiers import Amplifier, shared_amplifier
from graphkit.verification.dataflow import Dataflow
from graphkit.verification.execution import RunResult
from graphkit.verification.inputs import InputPairs
from graphkit.verification.instability import explicable_errors
from graphkit.verification.model_runner import ModelRunner
from graphkit.verification.outputs import OutputPairs
from graphkit.verification.result import SECOND_MODEL, NotCompared
from graphkit.verification.unrounded import Agreement, Unrounded, ValuePair

_BY_ROUNDING = "with nothing rounded the models agree, so the cause is the narrow float's range or precision"
_SEEDED = "these inputs are seeded; give inputs= to judge the models on real ones"
_UNSTABLE = (
    "on wide seeded inputs, merely rounding them moves the first model's outputs a long way, "
    "so there the models were only compared with nothing rounded"
)


@dataclass(frozen=True, slots=True)
class Trial:
    """One set of inputs that the first model takes. `rows` follow the pairs of outputs; none if the second fails."""

    feeds: Feeds
    new_feeds: Feeds
    old: RunResult
    new: RunResult
    rows: list[Closeness] = field(default_factory=list)
    caveats: tuple[str, ...] = ()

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
        old, new = (
            replace(side, run=side.run and replace(side.run, outputs=[]), plain=None) for side in (self.old, self.new)
        )
        return replace(self, old=old, new=new)


class ModelPair:
    """Two ONNX models with their ports paired, staged for as long as `stack` is open.

    `seeded` names the inputs that the user left open. If the runtimes are two, the pair `is_across` them; if it
    then `is_one_model`, both are under test, and nothing stands in for either.
    """

    def __init__(
        self,
        before: Analysis,
        after: Analysis,
        runtimes: Sequence[Runtime],
        tolerance: Tolerance,
        timeout: float,
        stack: ExitStack,
    ) -> None:
        self.seeded: set[str] = set()
        comparison = compare(before, after)
        self.matching = comparison.matching
        self.is_across = runtimes[0].name != runtimes[1].name
        self._comparison = comparison
        self.is_one_model = self.is_across and self.are_alike
        if self.is_one_model:
            runtimes = [replace(runtime, has_stand_ins=False) for runtime in runtimes]
        self.inputs = InputPairs(before, after, self.matching)
        self.outputs = OutputPairs(self.matching, after, is_cut=bool(self.inputs.cuts))
        olds, news = ([pair[side] for pair in self.outputs.pairs] for side in (0, 1))
        self._flows = Dataflow(before), Dataflow(after)
        self._amplifiers = dict(self._narrow_amplifiers()) if tolerance == Tolerance() else {}
        operands = [pair for amplifier in self._amplifiers.values() for pair in amplifier.operands]
        extra = [*self.inputs.cuts.values(), *(old for old, _ in operands)]
        self.old = ModelRunner(before, olds, runtimes[0], timeout, stack, extra)
        self.new = ModelRunner(after, news, runtimes[1], timeout, stack, (new for _, new in operands))
        self.tolerances = [replace(tolerance, precision=self.precision(*pair)) for pair in self.outputs.pairs]
        is_fair = tolerance == Tolerance() and not self.is_across and not self.inputs.cuts
        rounded = [pair for row, pair in enumerate(self.outputs.pairs) if self.tolerances[row].precision in NARROW]
        self._unrounded = Unrounded(self.old, self.new, self.inputs.sources, [*rounded, *operands] * is_fair)

    @cached_property
    def are_alike(self) -> bool:
        return not (self._comparison.node_rows or self._comparison.model_changes())

    @property
    def first_name(self) -> str:
        return "the model" if self.is_one_model else "the first model"

    @property
    def second_name(self) -> str:
        return "the model" if self.is_one_model else SECOND_MODEL

    def _narrow_amplifiers(self) -> Iterator[tuple[int, Amplifier]]:
        for row, pair in enumerate(self.outputs.pairs):
            found = shared_amplifier(self._flows[0].analysis, self._flows[1].analysis, *pair)
            if found and any(self.precision(*operands) in NARROW for operands in found.operands):
                yield row, found

    def precision(self, old: Value, new: Value) -> str:
        """A repair may compute in float32 where float64 has no kernel, and says so; that is no difference."""
        first, second = self._flows
        if first.is_double(old) and second.is_double(new):
            return "float64"
        (computed, held), (new_computed, new_held) = first.narrow_types(old), second.narrow_types(new)
        # Weights or inputs that are narrow in both models were rounded alike.
        return coarsest(computed | new_computed | (held ^ new_held))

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
        raise NotCompared(f"{self.first_name} cannot be run, so there is nothing to compare with ({first.why_not()})")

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
            if (trial.old.by_reference or trial.new.by_reference) and has_empty_axis(trial.feeds):
                return False
            return trial.old.refusal is None or trial.new.run is not None

        return [
            trial if self.is_across and self.differs(trial) else trial.without_outputs()
            for trial in trials
            if counts(trial)
        ]

    def _noted(self, trials: list[Trial]) -> list[Trial]:
        self.old.needs_reference |= any(trial.old.refusal for trial in trials)
        self.new.needs_reference |= any(trial.new.refusal and trial.new.run for trial in trials)
        return trials

    def _trials(self, sets: Sequence[Feeds], olds: list[RunResult], *, by_reference: bool) -> list[Trial]:
        taken = [(feeds, self.new_feeds(feeds, old.run), old) for feeds, old in zip(sets, olds, strict=True) if old.run]
        news = self.new.run([new_feeds for _, new_feeds, _ in taken], by_reference=by_reference)
        for row, value in enumerate(self.old.compared):
            results = [self.old.output(old.run, value) for old in olds if old.run]
            self.tolerances[row] = self.tolerances[row].pooled(results)
        unrounded = self._unrounded.compare(
            [(feeds, new_feeds, old.run, new.run) for (feeds, new_feeds, old), new in zip(taken, news, strict=True)]
        )
        return [self._trial(*trial, new, found) for trial, new, found in zip(taken, news, unrounded, strict=True)]

    def _trial(self, feeds: Feeds, new_feeds: Feeds, old: RunResult, new: RunResult, unrounded: Agreement) -> Trial:
        if old.run is None or new.run is None:
            return Trial(feeds, new_feeds, old, new)
        rows, caveats, by_rounding = [], [], []
        for place, pair in enumerate(self.outputs.pairs):
            row, amplifier = self._row(pair, self.tolerances[place], old, new, unrounded), self._amplifiers.get(place)
            is_rounding = all(unrounded.get(one) for one in (amplifier.operands if amplifier else [pair]))
            if row.status == "different" and not self.is_random(place):
                if amplifier and (behind := self._behind(amplifier, pair, old, new, unrounded)):
                    row = replace(behind, note=f"{row.note}, through rounding before {amplifier.node.op}")
                    caveats.append(
                        f"some elements of {pair[0].name!r} differ, but only because "
                        f"{amplifier.node.label} magnifies the rounding of its operands, which match"
                    )
                elif is_rounding and unrounded.get(pair, bool(amplifier)):
                    by_rounding.append(place)
            elif row.status == "same" and unrounded.get(pair) is False:
                caveats.append(f"{pair[0].name!r} has changed by less than its tolerance, and not through rounding")
            rows.append(row)
        trial = Trial(feeds, new_feeds, old, new, rows, tuple(caveats))
        if by_rounding and (excused := self._as_unstable(trial, by_rounding)):
            return excused
        caveats += self._rounding_caveats(trial, by_rounding[0]) if by_rounding else ()
        caveats += islice(self._hidden_faults(old, new), 1)
        return replace(trial, caveats=tuple(dict.fromkeys(caveats)))

    def _as_unstable(self, trial: Trial, places: list[int]) -> Trial | None:
        """`places` are the rows that differ through rounding alone."""
        assert trial.old.run
        narrow = coarsest({self.tolerances[place].precision for place in places})
        limits, rows = explicable_errors(self.old, trial.feeds, trial.old.run, self.seeded, narrow), [*trial.rows]
        for place in places:
            if (rows[place].max_abs_error or np.inf) > limits[place]:
                return None
            rows[place] = replace(rows[place], status="same")
        return replace(trial, rows=rows, caveats=(_UNSTABLE, *trial.caveats))

    def _rounding_caveats(self, trial: Trial, place: int) -> Iterator[str]:
        assert trial.old.run and trial.new.run
        old, new = self.outputs.pairs[place]
        how = difference(self.new.output(trial.new.run, new), self.old.output(trial.old.run, old))
        yield f"{_BY_ROUNDING}, through which {old.name!r} {how}" if how else _BY_ROUNDING
        if self.seeded & trial.feeds.keys():
            yield _SEEDED

    def _behind(
        self, amplifier: Amplifier, pair: ValuePair, old: RunResult, new: RunResult, unrounded: Agreement
    ) -> Closeness | None:
        """The output's row, if the amplifier explains why it differs."""
        found = [self._row(pair, Tolerance(0, amplifier.limit), old, new, {})]
        for operand in amplifier.operands:
            found.append(self._row(operand, Tolerance(precision=self.precision(*operand)), old, new, unrounded))
        return found[0] if all(one.status == "same" for one in found) else None

    def _hidden_faults(self, old: RunResult, new: RunResult) -> Iterator[str]:
        sides = (self.new, new, "the second model"), (self.old, old, "the first model")
        for (side, result, model), (other, its, _) in (sides, sides[::-1]):
            for value, partner, tolerance in zip(side.compared, other.compared, self.tolerances, strict=True):
                want = other.output(its.run, partner) if its.run and not its.plain else None
                yield from filter(None, [side.hidden_fault(result, value, tolerance, model, want)])

    def _row(
        self, pair: ValuePair, tolerance: Tolerance, old: RunResult, new: RunResult, unrounded: Agreement
    ) -> Closeness:
        assert old.run and new.run
        first, second = pair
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
        row = closeness(want, got, replace(tolerance, is_rounding=unrounded.get(pair)), same_dtype=same_dtype)
        if row.status == "same" and unrounded.get(pair) is False and self._is_conversion(*pair):
            return replace(row, status="different", note="slightly, but also with nothing rounded")
        return row

    def _is_conversion(self, old: Value, new: Value) -> bool:
        """Two models that compute in the same narrow type promise no more than its precision."""
        return {self._flows[0].precision(old), self._flows[1].precision(new)} != {self.precision(old, new)}


def _fair(trials: list[Trial]) -> list[Trial]:
    """Where its runtime runs the first model on some seeded sets, one that it refuses in both is at fault itself."""
    if all(trial.old.refusal for trial in trials):
        return trials
    return [trial for trial in trials if not (trial.old.refusal and trial.new.refusal)]


def has_empty_axis(feeds: Feeds) -> bool:
    return any(getattr(item, "size", 1) == 0 for item in feeds.values())


def _dtype_of(result: Any) -> str | None:
    """None unless it is an array of numbers."""
    return result.dtype.name if isinstance(result, np.ndarray) and result.dtype.kind not in "OUS" else None
