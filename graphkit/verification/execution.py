"""Getting results out of one model: from its runtime if that will, else by the model's intended meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from graphkit.infer.analysis import Analysis
from graphkit.repairs import diagnose
from graphkit.rewrite.finding import Finding
from graphkit.runtime.backends.reference import RUNTIME as REFERENCE
from graphkit.runtime.base import Failure, Feeds, Run, Runtime
from graphkit.runtime.loops import endless_loop
from graphkit.runtime.rounding import ROUNDING_RUNTIME, exactly_rounded
from graphkit.runtime.staging import StagedModel


@dataclass(frozen=True, slots=True)
class RunResult:
    """`refusal` is what the `chosen` runtime said, if it did not run the model, and `failure` what the reference said.

    `run` is None if neither ran it. If it `is_rounded`, onnxruntime was made to round each float16 and bfloat16
    value, and `plain` is what it gives by itself.
    """

    run: Run | None
    chosen: Runtime
    refusal: Failure | None = None
    failure: Failure | None = None
    is_rounded: bool = False
    plain: Run | None = None

    @property
    def by_reference(self) -> bool:
        """Whether the reference evaluator had to take over."""
        return self.refusal is not None and not self.is_rounded and (self.run or self.failure) is not None

    @property
    def runtime(self) -> Runtime:
        return REFERENCE if self.by_reference else ROUNDING_RUNTIME if self.is_rounded else self.chosen

    @property
    def hit_limit(self) -> bool:
        last = self.failure or self.refusal
        return last is not None and last.stage == "limit"

    def how_run(self) -> str:
        """For a model that its runtime refused."""
        if self.is_rounded:
            return "each node was computed in float32 and rounded"
        one_by_one = self.run and self.run.sample_by_sample
        return f"the reference evaluated it {'one sample at a time' if one_by_one else 'by its intended meaning'}"

    def why_not(self) -> str:
        if self.refusal and self.failure:
            return f"{self.chosen.name}: {self.refusal.message}; {REFERENCE.name}: {self.failure.message}"
        name = "" if self.chosen.has_stand_ins else f"{self.chosen.name}: "
        return f"{name}{self.refusal.message}" if self.refusal else ""


def results_of(
    analysis: Analysis, model: StagedModel, trials: Sequence[Feeds], timeout: float, *, by_reference: bool = True
) -> list[RunResult]:
    """A result for each trial. Without `by_reference`, the refusal of the model's runtime is final."""
    if not trials:
        return []
    if model.failure or (endless := endless_loop(analysis, trials[0])):
        return [RunResult(None, model.runtime, model.failure or Failure("limit", endless))] * len(trials)
    results = [
        RunResult(None, model.runtime, run) if isinstance(run, Failure) else RunResult(run, model.runtime)
        for run in model.run(trials, timeout=timeout)
    ]
    if model.runtime.has_stand_ins and exactly_rounded(analysis) is not analysis.document:
        results = _rounded(model, trials, results, timeout)
    refused = [place for place, result in enumerate(results) if result.run is None and not result.hit_limit]
    if refused and by_reference and model.runtime.has_stand_ins:
        runs = model.on(REFERENCE).run([trials[place] for place in refused], timeout=timeout)
        for place, run in zip(refused, runs, strict=True):
            result = results[place]
            results[place] = replace(result, failure=run) if isinstance(run, Failure) else replace(result, run=run)
    return results


def _rounded(model: StagedModel, trials: Sequence[Feeds], plain: list[RunResult], timeout: float) -> list[RunResult]:
    """The plain runs still tell what the runtime refuses, but their numbers never stand for the model's."""
    if all(result.hit_limit for result in plain):
        return plain

    def joined(result: RunResult, run: Run | Failure) -> RunResult:
        if isinstance(run, Run):
            return RunResult(run, result.chosen, None if result.hit_limit else result.refusal, None, True, result.run)
        if result.run is None and run.stage != "limit":
            return result
        return RunResult(None, result.chosen, Failure("limit", f"with every value rounded, {run.message}"))

    return list(map(joined, plain, model.on(ROUNDING_RUNTIME).run(trials, timeout=timeout)))


def explaining_error(analysis: Analysis, *, repairable: bool) -> Finding | None:
    """An error that `diagnose` has for a model which its runtime refuses.

    A `repairable` one is a step on the way: every error lies at a node, and has a pass that repairs it.
    """
    errors = [found for found in diagnose(analysis) if found.severity == "error" and found.code != "internal-error"]
    if repairable and not all(found.nodes and found.fix for found in errors):
        return None
    return next(iter(errors), None)
