"""Running one of the two models."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from graphkit.infer.analysis import Analysis
from graphkit.ir import Value
from graphkit.runtime.base import Feeds, Run, Runtime
from graphkit.runtime.rounding import hidden_fault
from graphkit.runtime.staging import staged
from graphkit.runtime.tolerance import Tolerance, closeness
from graphkit.verification.dataflow import Dataflow
from graphkit.verification.execution import RunResult, results_of
from graphkit.verification.randomness import Randomness
from graphkit.verification.submodels import with_outputs


class ModelRunner:
    """A run gives the model's outputs, the `compared` values and the `extra` ones, while `stack` is open."""

    def __init__(
        self,
        analysis: Analysis,
        compared: list[Value],
        runtime: Runtime,
        timeout: float,
        stack: ExitStack,
        extra: Iterable[Value] = (),
    ) -> None:
        self.analysis, self.compared, self.timeout, self.stack = analysis, compared, timeout, stack
        self.flow = Dataflow(analysis)
        self.randomness = Randomness(self.flow, compared)
        shown = [*analysis.wiring.main.results]
        shown += [value for value in dict.fromkeys([*compared, *extra]) if value not in shown]
        self._places = {value: place for place, value in enumerate(shown)}
        self.document = with_outputs(analysis, shown)
        self.staged = stack.enter_context(staged(self.document, runtime))
        self.needs_reference = self.is_untested = False

    def run(self, sets: Sequence[Feeds], *, by_reference: bool = True) -> list[RunResult]:
        own = list(map(self.own, sets))
        results = results_of(self.analysis, self.staged, own, self.timeout, by_reference=by_reference)
        self.is_untested |= any(result.run.is_untested for result in results if result.run)
        return results

    def own(self, feeds: Feeds) -> Feeds:
        names = {value.name for value in self.analysis.wiring.main.inputs}
        return {name: item for name, item in feeds.items() if name in names}

    def declares(self, feeds: Feeds) -> bool:
        """Whether the arrays have the shapes of the model's inputs."""
        ports = (port for port in self.analysis.document.graph.inputs if hasattr(feeds.get(port.name), "shape"))
        return all(port.type.admits(feeds[port.name].shape) for port in ports)

    def output(self, run: Run, value: Value) -> Any:
        return run.outputs[self._places[value]]

    def hidden_fault(self, result: RunResult, value: Value, tolerance: Tolerance, model: str, want: Any = None) -> str:
        """Words for an output on which the plain runtime and exact rounding disagree.

        Nothing is hidden where the plain runtime is nearly as far from what it should give, if that is known.
        """
        if not (result.run and result.plain) or value in self.randomness.reached:
            return ""
        exact, plain = self.output(result.run, value), self.output(result.plain, value)
        shown, whole = (closeness(want, got, tolerance, same_dtype=False) for got in (plain, exact))
        if shown.status == "different" and 0 < (whole.max_abs_error or 0) < 2 * (shown.max_abs_error or 0):
            return ""
        fault = hidden_fault(value.name, exact, plain, model)
        return fault if fault and closeness(plain, exact, tolerance, same_dtype=False).status == "different" else ""

    def varying(self, feeds: Feeds, result: RunResult) -> set[Value]:
        return self.randomness.varying(self.staged, self.own(feeds), result, self._places, self.timeout)


def untested(*models: ModelRunner) -> list[str]:
    """What keeps agreement from meaning "same", where a runtime has computed nothing itself."""
    names = dict.fromkeys(model.staged.runtime.name for model in models if model.is_untested)
    return [f"nothing tested {name}" for name in names]
