"""What the trials of two models add up to: the status, the reason and the caveats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from graphkit.messages import listed
from graphkit.runtime.base import Feeds
from graphkit.runtime.kernels import CPU
from graphkit.runtime.rounding import narrow_dtypes
from graphkit.runtime.staging import OWN_RUNTIMES
from graphkit.runtime.tolerance import Closeness, Status, combined, is_conversion
from graphkit.verification.across.conditioning import Conditioning
from graphkit.verification.divergence import inquiry
from graphkit.verification.execution import explaining_error
from graphkit.verification.freed_sizes import FreedSizes
from graphkit.verification.model_pair import ModelPair, Trial
from graphkit.verification.model_runner import untested
from graphkit.verification.randomness import as_random
from graphkit.verification.result import (
    Divergence,
    NotCompared,
    OutputResult,
    Verification,
    conclusion,
    does_not_run,
    led_by,
    on_runtimes,
    remarks_of,
    sentence,
    tolerance_caveats,
)


@dataclass(slots=True)
class Evidence:
    """`gaps` are what keeps agreement from meaning "same"."""

    pair: ModelPair
    trials: list[Trial] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    freed: FreedSizes = field(default_factory=FreedSizes)

    @property
    def is_settled(self) -> bool:
        return any(self.pair.differs(trial) or trial.new.run is None for trial in self.trials)

    def verification(self) -> Verification:
        refused = [trial for trial in self.trials if trial.new.refusal and not trial.new.hit_limit]
        broken = next((trial for trial in refused if trial.breaks_the_second), None)
        error = explaining_error(self.pair.new.analysis, repairable=broken is not None) if refused else None
        everywhere = len(refused) == len(self.trials) and (error is not None or self._never_runs(broken is not None))
        # What runs once it is rounded lacks only a kernel for its narrow type, which a GPU may have.
        if broken and not all(trial.new.run and (error or trial.new.is_rounded) for trial in refused):
            where = "" if everywhere else f" on {_shapes(broken.feeds)}"
            found = self._broken(f"{where} ({_refusal(broken)})", broken.feeds, everywhere=everywhere)
            return replace(found, inquiry=inquiry(self.pair, broken, differs=True))
        if self.freed.refusal:
            return self._broken(f" {self.freed.refusal}", self.freed.feeds, everywhere=False)
        verification = self._compared(self._failure_gaps(refused, is_explained=error is not None))
        warning = self._warning(everywhere, f": {error.message}" if error else "")
        return replace(verification, warning=warning) if refused else verification

    def _never_runs(self, first_runs: bool) -> bool:
        """Inputs that fit neither model, or have a shape that the second does not declare, do not show that."""
        if all(trial.new.refusal and trial.new.refusal.stage != "run" for trial in self.trials):
            return True
        return first_runs and all(self.pair.new.declares(trial.new_feeds) for trial in self.trials)

    def _failure_gaps(self, refused: list[Trial], *, is_explained: bool) -> list[str]:
        """For the trials on which the second model gave no results in its runtime."""
        if failed := next((trial.new for trial in self.trials if not trial.rows), None):
            how = "did not finish" if failed.hit_limit else "cannot be run"
            gap = f"{self.pair.second_name} {how} ({failed.why_not()})"
            if not any(trial.rows for trial in self.trials):
                raise NotCompared(gap, refused=bool(refused))
            return [gap]
        if is_explained or not any(trial.new.by_reference for trial in refused):
            return []
        return [f"only by the reference, as {refused[0].new.chosen.name} refuses the second ({_refusal(refused[0])})"]

    def _broken(self, detail: str, feeds: Feeds, *, everywhere: bool) -> Verification:
        """A model that ran and is now refused has changed, whatever its numbers would be."""
        old, new = self.pair.old, self.pair.new
        first, second = old.staged.runtime.name, new.staged.runtime.name
        but = "not" if second == first else f"{second} does not run"
        finding, warning = f"{first} runs the first model but {but} the second{detail}.", self._warning(everywhere)
        if self.pair.is_one_model:
            finding = f"{first} runs the model but {second} does not{detail}."
        return Verification(old.analysis, new.analysis, "different", finding, first, inputs=feeds, warning=warning)

    def _warning(self, everywhere: bool, cause: str = "") -> str:
        return does_not_run(self.pair.new.staged.runtime, f"{'' if everywhere else ' on some inputs'}{cause}")

    def _compared(self, failure_gaps: list[str]) -> Verification:
        pair, trials = self.pair, [trial for trial in self.trials if trial.rows]
        rows = list(self._rows(trials))
        outputs = (*map(OutputResult.of, (value.name for value in pair.old.compared), rows), *pair.outputs.unpaired())
        results = [side for trial in trials for side in (trial.old, trial.new)]
        gaps = untested(pair.old, pair.new) + self.gaps + failure_gaps + self.freed.gaps
        verification = Verification(
            pair.old.analysis,
            pair.new.analysis,
            *self._conclusion(outputs, gaps, len(trials)),
            next((trial for trial in trials if trial.old.by_reference), trials[0]).old.runtime.name,
            outputs,
            self.freed.feeds or trials[0].feeds,
            caveats=(*remarks_of(result.run for result in results), *map(sentence, self._caveats(trials))),
        )
        for trial in trials:
            if wrong := [row for row, own in enumerate(trial.rows) if own.status == rows[row].status == "different"]:
                first, asked = Divergence.at(*pair.outputs.pairs[wrong[0]][::-1]), inquiry(pair, trial, differs=True)
                return replace(verification, inputs=trial.feeds, wrong=first, inquiry=asked)
        return replace(verification, inquiry=inquiry(pair, trials[0], differs=False))

    def _conclusion(self, outputs: Sequence[OutputResult], gaps: list[str], trials: int) -> tuple[Status, str]:
        first, second = self.pair.old.staged.runtime, self.pair.new.staged.runtime
        if self.pair.is_one_model:
            status, finding = conclusion(outputs, gaps, f"the results of {first.name}", trials, "the model")
            return status, led_by(
                f"In {second.name}" + ("" if status != "not compared" else f" against {first.name}"), finding
            )
        status, finding = conclusion(outputs, gaps, "the first model", trials)
        return status, on_runtimes(finding, first, second)

    def _rows(self, trials: list[Trial]) -> Iterator[Closeness]:
        pair, first = self.pair, trials[0]
        varying = pair.old.varying(first.feeds, first.old) | pair.new.varying(first.new_feeds, first.new)
        conditioning = Conditioning(pair, trials)
        for place, (old, new) in enumerate(pair.outputs.pairs):
            row = self.freed.rows.get(place) or combined([trial.rows[place] for trial in trials])
            if pair.is_random(place):
                row = as_random(row, old in varying or new in varying, is_new=old not in pair.old.randomness.reached)
            elif row.status == "different" and pair.is_one_model:
                row = conditioning.judged(place, row)
            yield row
        self.caveats += conditioning.caveats

    def _caveats(self, trials: list[Trial]) -> Iterator[str]:
        pair = self.pair
        yield from pair.inputs.caveats()
        yield from pair.outputs.caveats()
        yield from self.freed.caveats
        yield from dict.fromkeys(self.caveats)
        for which, results in (("first", [t.old for t in trials]), ("second", [t.new for t in trials])):
            if refused := next((result for result in results if result.refusal), None):
                yield f"{refused.chosen.name} refuses the {which} model, so {refused.how_run()}"
        yield from next(
            (trial.caveats for trial in sorted(trials, key=pair.differs, reverse=True) if trial.caveats), ()
        )
        yield from dict.fromkeys(self._of_runtimes())
        yield from self._retyped_outputs()
        yield from tolerance_caveats(zip(pair.old.compared, pair.tolerances, strict=True))

    def _of_runtimes(self) -> Iterator[str]:
        name = self.pair.new.staged.runtime.name
        if name not in OWN_RUNTIMES and not self.pair.is_across and self.pair.are_alike:
            yield f"one model ran twice in {name}; to check that runtime's numbers, give a pair of runtimes"
        if self.pair.is_across and any(map(self.pair.differs, self.trials)):
            nodes = self.pair.new.analysis.wiring.nodes()
            if free := listed(
                (node.label for node in nodes if node.op == "TopK" and node.attr("sorted") == 0), limit=3
            ):
                yield f"with sorted=0, each runtime may order the results of {free} in its own way"
        for side in (self.pair.old, self.pair.new):
            runtime = side.staged.runtime
            if runtime.provider not in (None, CPU) and runtime.level is None and not side.is_untested:
                yield f"graph optimisations were off; the runtime '{runtime.name}:all' has them on"
            if runtime.provider == CPU and not runtime.has_stand_ins and "float16" in narrow_dtypes(side.analysis):
                yield "onnxruntime's CPU provider computes most of float16 in float32, which may hide an overflow"

    def _retyped_outputs(self) -> Iterator[str]:
        before, after = self.pair.old.analysis, self.pair.new.analysis
        ends = ((old.name, before.fact(old).dtype, after.fact(new).dtype) for old, new in self.pair.outputs.pairs)
        if changed := [f"{name!r} as {new}, not {old}" for name, old, new in ends if is_conversion(old, new)]:
            yield f"the second model gives {listed(changed, limit=3)}"


def _refusal(trial: Trial) -> str:
    return trial.new.refusal.message if trial.new.refusal else ""


def _shapes(feeds: Feeds) -> str:
    shapes = (f"{name!r} of shape {list(item.shape)}" for name, item in feeds.items() if hasattr(item, "shape"))
    return listed(shapes, limit=3) or "some inputs"
