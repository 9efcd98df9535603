"""Getting results out of one model: from onnxruntime if it will, else by the model's intended meaning."""

from collections.abc import Sequence
from dataclasses import dataclass

from graphkit.infer.analysis import Analysis
from graphkit.repairs import diagnose
from graphkit.rewrite.finding import Finding
from graphkit.runtime.base import Failure, Feeds, Judge, Run
from graphkit.runtime.loops import endless_loop
from graphkit.runtime.staging import StagedModel


@dataclass(frozen=True, slots=True)
class Result:
    """`refusal` is what onnxruntime said, if it did not run the model. `run` is None if no judge could."""

    run: Run | None
    judge: Judge
    refusal: Failure | None = None
    failure: Failure | None = None

    @property
    def hit_limit(self) -> bool:
        return (self.failure or self.refusal or Failure("run", "")).stage == "limit"

    def why_not(self) -> str:
        said = [
            f"{who}: {what.message}"
            for who, what in (("onnxruntime", self.refusal), ("reference", self.failure))
            if what
        ]
        return "; ".join(said) if len(said) > 1 else (self.refusal or self.failure or Failure("run", "")).message


def results_of(
    analysis: Analysis, model: StagedModel, trials: Sequence[Feeds], timeout: float, *, by_reference: bool = True
) -> list[Result]:
    """A result for each trial. Without `by_reference`, onnxruntime's refusal is final."""
    if not trials:
        return []
    if problem := model.problem or endless_loop(analysis, trials[0]):
        return [Result(None, "onnxruntime", Failure("load" if model.problem else "limit", problem))] * len(trials)
    results = [
        Result(None, "onnxruntime", run) if isinstance(run, Failure) else Result(run, "onnxruntime")
        for run in model.run("onnxruntime", trials, timeout=timeout)
    ]
    refused = [place for place, result in enumerate(results) if result.run is None and not result.hit_limit]
    if refused and by_reference:
        runs = model.run("reference", [trials[place] for place in refused], timeout=timeout)
        for place, run in zip(refused, runs, strict=True):
            refusal = results[place].refusal
            results[place] = (
                Result(None, "reference", refusal, run)
                if isinstance(run, Failure)
                else Result(run, "reference", refusal)
            )
    return results


def explaining_error(analysis: Analysis, *, repairable: bool) -> Finding | None:
    """An error that `diagnose` has for a model which onnxruntime refuses.

    A `repairable` one is a step on the way: every error lies at a node, and has a pass that repairs it.
    """
    errors = [found for found in diagnose(analysis) if found.severity == "error" and found.code != "internal-error"]
    if repairable and not all(found.nodes and found.fix for found in errors):
        return None
    return next(iter(errors), None)
