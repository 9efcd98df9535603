"""Getting results out of one model: from onnxruntime if it will, else by the model's intended meaning."""

from collections.abc import Sequence
from dataclasses import dataclass

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Value
from graphkit.runtime.loops import endless_loop
from graphkit.runtime.running import StagedModel
from graphkit.runtime.runs import Failure, Feeds, Judge, Run

_RANDOM = frozenset(
    {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"}
)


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


def results_of(analysis: Analysis, model: StagedModel, trials: Sequence[Feeds], timeout: float) -> list[Result]:
    """A result for each trial."""
    if problem := model.problem or endless_loop(analysis, trials[0]):
        return [Result(None, "onnxruntime", Failure("load" if model.problem else "limit", problem))] * len(trials)
    results = [
        Result(None, "onnxruntime", run) if isinstance(run, Failure) else Result(run, "onnxruntime")
        for run in model.run("onnxruntime", trials, timeout=timeout)
    ]
    refused = [place for place, result in enumerate(results) if result.run is None and not result.hit_limit]
    if refused:
        runs = model.run("reference", [trials[place] for place in refused], timeout=timeout)
        for place, run in zip(refused, runs, strict=True):
            refusal = results[place].refusal
            results[place] = (
                Result(None, "reference", refusal, run)
                if isinstance(run, Failure)
                else Result(run, "reference", refusal)
            )
    return results


def random_results(analysis: Analysis) -> set[int]:
    """The positions of the outputs that an operator which draws random numbers can reach."""
    wiring = analysis.wiring
    pending = [node for node in wiring.nodes() if _is_random(analysis, node)]
    calls: dict[tuple[str, str], list[Node]] = {}
    for node in wiring.nodes() if pending else ():
        calls.setdefault((node.domain, node.op), []).append(node)
    reached: set[Value | None] = set()
    seen = set(pending)
    while pending:
        node = pending.pop()
        scope = wiring.scope_of[node]
        reached.update(wiring.writes[node])
        onward = [reader for value in wiring.writes[node] if value for reader in value.readers]
        if scope.owner is not None:
            onward.append(scope.owner)
        elif scope.function is not None:
            onward += calls.pop((scope.function.domain, scope.function.name), [])
        pending += [other for other in dict.fromkeys(onward) if other not in seen]
        seen.update(onward)
    return {place for place, value in enumerate(wiring.main.results) if value in reached}


def _is_random(analysis: Analysis, node: Node) -> bool:
    if node.op == "Dropout" and len(node.inputs) > 2 and node.inputs[2]:
        return analysis.inputs(node)[2].items != (False,)
    return node.op in _RANDOM or (node.op == "Dropout" and node.attr("is_test") == 0)
