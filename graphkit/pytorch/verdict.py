"""Running a module and its export on the same inputs, and saying what that shows."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from graphkit.blame import ModuleInquiry, Side
from graphkit.infer.analysis import Analysis
from graphkit.ir import dtypes
from graphkit.messages import listed
from graphkit.pytorch.calls import Interface
from graphkit.pytorch.judge import Judge, Outcome
from graphkit.pytorch.leaves import Leaf
from graphkit.pytorch.matching import match_outputs
from graphkit.pytorch.outcomes import outcomes_of
from graphkit.pytorch.recorder import record
from graphkit.runtime.base import Feeds, Runtime
from graphkit.runtime.rounding import narrow_dtypes
from graphkit.runtime.tolerance import ZERO, Closeness, Tolerance
from graphkit.runtime.user_arrays import as_input
from graphkit.verification.execution import RunResult
from graphkit.verification.expected import Expectation, Source
from graphkit.verification.model_runner import ModelRunner
from graphkit.verification.result import Divergence, NotCompared, OutputResult, Verification, does_not_run, sentence
from graphkit.verification.verification import lowered, read_options
from graphkit.verification.workload import refuse_huge_results

_MODULE = Source("pytorch", "the module", "the export")


def verify_module(
    module: Any,
    export: Analysis,
    *,
    inputs: Any,
    seed: int,
    sizes: Mapping[str, int] | None,
    rtol: float | None,
    atol: float | None,
    timeout: float,
    runtime: str | tuple[str, str],
) -> Verification:
    """An export that is not ONNX yet is converted first."""
    tolerance, runtimes = read_options(seed, sizes, rtol, atol, timeout, runtime)
    try:
        refuse_huge_results(runnable := lowered(export))
        found = _against_module(
            module, runnable, inputs, int(seed), sizes or {}, runtimes[1], tolerance, float(timeout)
        )
        return replace(found, before=export, after=export)
    except NotCompared as stop:
        warning = does_not_run(runtimes[1], model=_MODULE.model) if stop.refused else ""
        return Verification(export, export, "not compared", sentence(str(stop)), warning=warning)


def _against_module(
    module: Any,
    export: Analysis,
    inputs: Any,
    seed: int,
    sizes: Mapping[str, int],
    runtime: Runtime,
    tolerance: Tolerance,
    timeout: float,
) -> Verification:
    judge = Judge(module, seed)
    ports = {value.name: export.fact(value) for value in export.wiring.main.inputs if value.tensor is None}
    interface = Interface(judge.signature, ports)
    outcomes = outcomes_of(judge, interface, export, inputs, seed, sizes)
    ways = [interface.feedings(one.call) or [interface.forced(one.call) or {}] for one in outcomes]
    with ExitStack() as stack:
        model = ModelRunner(export, list(dict.fromkeys(export.wiring.main.results)), runtime, timeout, stack)
        tried = []
        for feedings in zip(*ways, strict=False):
            trials = [_Trial.of(interface, outcome, fed) for outcome, fed in zip(outcomes, feedings, strict=True)]
            tried.append(_Comparison(judge, interface, model, trials, replace(tolerance, precision=judge.precision)))
            if tried[-1].verification.status == "same":
                break
    return min(tried, key=lambda one: one.distance).concluded(is_open=min(map(len, ways)) > 1)


@dataclass(frozen=True, slots=True)
class _Trial:
    """`fed` has the place among the `arguments` that each input of the export takes."""

    outcome: Outcome
    arguments: list[Leaf]
    fed: Mapping[str, int]
    feeds: Feeds

    @classmethod
    def of(cls, interface: Interface, outcome: Outcome, fed: Mapping[str, int]) -> "_Trial":
        given = interface.leaves(outcome.call)
        return cls(
            outcome,
            given,
            fed,
            {name: as_input(given[fed[name]].item, fact, name) for name, fact in interface.ports.items()},
        )


class _Comparison:
    """With one way of feeding the export."""

    def __init__(
        self, judge: Judge, interface: Interface, model: ModelRunner, trials: list[_Trial], tolerance: Tolerance
    ) -> None:
        self._judge, self._interface, self._model, self._trials = judge, interface, model, trials
        self._export, self._tolerance = model.analysis, tolerance
        self._results = model.run([trial.feeds for trial in trials])
        self._pairs = [self._paired(trial, result) for trial, result in zip(trials, self._results, strict=True)]
        self._place = 0
        failed = [place for place, result in enumerate(self._results) if self._fails(result)]
        self.verification = self._refused(failed[0]) if failed else self._compared()

    @property
    def distance(self) -> tuple[bool, float]:
        errors = [row.max_rel_error for row in self.verification.outputs if row.max_rel_error is not None]
        return self.verification.status != "same", max(errors, default=np.inf)

    def concluded(self, *, is_open: bool) -> Verification:
        """It `is_open` which arguments the export takes."""
        trial, result, pairs = self._trials[self._place], self._results[self._place], self._pairs[self._place]
        found, export = self.verification, self._export
        caveats = [*self._judge.caveats([one.outcome for one in self._trials]), *self._input_caveats(trial, is_open)]
        found = replace(found, inputs=trial.feeds, caveats=(*map(sentence, caveats), *found.caveats))
        steady = {name: place for name, place in pairs.items() if place not in trial.outcome.random}
        if not steady:
            return found
        side = Side(
            export.wiring, result.runtime if result.run else result.chosen, trial.feeds, bool(narrow_dtypes(export))
        )
        recorded = partial(record, self._judge, self._interface, trial.outcome, trial.fed, steady)
        inquiry = ModuleInquiry(recorded, side, differs=found.status == "different", timeout=self._model.timeout)
        return replace(found, inquiry=inquiry)

    def _fails(self, result: RunResult) -> bool:
        """The reference is more lenient than the runtime in which the export loaded."""
        return result.run is None or bool(result.by_reference and result.refusal and result.refusal.stage == "run")

    def _paired(self, trial: _Trial, result: RunResult) -> dict[str, int]:
        arrays = {v.name: self._model.output(result.run, v) if result.run else None for v in self._model.compared}
        names = [value.name for value in self._export.wiring.main.results]
        returned = trial.outcome.returned
        if len(names) == len(returned) > len(arrays):  # It returns one value twice.
            return dict(zip(names, range(len(names)), strict=True))
        return match_outputs(
            arrays, [leaf._replace(item=np.asarray(leaf.item)) if leaf.is_tensor else leaf for leaf in returned]
        )

    def _refused(self, place: int) -> Verification:
        result, export, self._place = self._results[place], self._export, place
        assert result.refusal is not None
        if result.hit_limit or result.refusal.stage == "load":
            raise NotCompared(f"the export cannot be run ({result.why_not()})", refused=not result.hit_limit)
        where = " on some inputs" * any(not self._fails(other) for other in self._results)
        shapes = listed(f"{name!r} {list(np.shape(feed))}" for name, feed in self._trials[place].feeds.items())
        finding = (
            f"The module runs on {shapes}, but {result.chosen.name} refuses the export ({result.refusal.message})."
        )
        wrong, warning = Divergence.at(self._model.compared[0]), does_not_run(result.chosen, where, _MODULE.model)
        return Verification(export, export, "different", finding, _MODULE.judge, wrong=wrong, warning=warning)

    def _compared(self) -> Verification:
        values = {value.name: value for value in self._model.compared}
        sides = list(zip(self._trials, self._pairs, strict=True))
        wanted = [
            {values[name]: np.asarray(one.outcome.returned[at].item) for name, at in pairs.items()}
            for one, pairs in sides
        ]
        if not any(wanted):
            returned = listed(f"{list(np.shape(leaf.item))}" for leaf in self._trials[0].outcome.returned)
            raise NotCompared(f"no output of the export is like what the module returns ({returned or 'no tensor'})")
        found = Expectation(
            self._model, [trial.feeds for trial in self._trials], self._results, wanted, self._tolerance
        )
        for name in (name for trial, pairs in sides for name, place in pairs.items() if place in trial.outcome.random):
            found.rows[values[name]] = Closeness("not compared", note="random: the module's changes from run to run")
        left = {
            leaf.name: leaf
            for one, pairs in sides
            for at, leaf in enumerate(one.outcome.returned)
            if at not in pairs.values()
        }
        absent = Closeness("not compared", note="the export has no such output")
        lost = [
            OutputResult.of(_called(leaf), absent) for leaf in left.values() if leaf.is_tensor and not leaf.is_state
        ]
        caveats = [*self._type_caveats(wanted[0], self._results[0])]
        if others := [repr(_called(leaf)) for leaf in left.values() if leaf.is_state or not leaf.is_tensor]:
            caveats.append(f"the module also returns {listed(others, limit=3)}, which the export does not")
        if extra := [repr(value.name) for value in values.values() if value not in found.rows]:
            caveats.append(f"only the export has the output {listed(extra)}, so nothing checked it")
        zeros = [v for v, row in found.rows.items() if row.note == ZERO and self._model.flow.inputs_read([v])]
        gaps = [f"{value.name!r} is zero throughout, which shows nothing of the way there" for value in zeros[:1]]
        if self._tolerance.is_default_narrow:
            caveats.append(
                f"{self._tolerance.precision} can hide a fault of a few percent; blame() looks at each module"
            )
        self._place, _ = found.divergence()
        return found.verification(self._export, _MODULE, gaps, caveats, lost)

    def _type_caveats(self, wanted: Mapping[Any, np.ndarray], result: RunResult) -> Iterator[str]:
        for value, want in wanted.items():
            got = getattr(self._model.output(result.run, value), "dtype", want.dtype) if result.run else want.dtype
            if got != want.dtype and (want.ndim or dtypes.is_float(got.name) != dtypes.is_float(want.dtype.name)):
                yield f"{value.name!r} is {got.name} in the export, and {want.dtype.name} in the module"
                return

    def _input_caveats(self, trial: _Trial, is_open: bool) -> Iterator[str]:
        fed = {port: trial.arguments[trial.fed[port]] for port in trial.feeds}
        if is_open:
            pairs = listed(f"{leaf.name!r} as {port!r}" for port, leaf in fed.items())
            yield f"the names do not tell which arguments the export takes; it came nearest with {pairs}"
        elif placed := [f"{port!r} as {name!r}" for name, port in trial.outcome.call.ports.items() if name != port]:
            is_telling = len(placed) > 1 and self.verification.status != "same"
            yield from [f"the module was given {listed(placed)}, by position"] * is_telling
        if baked := [
            repr(leaf.name)
            for place, leaf in enumerate(trial.arguments)
            if place not in trial.fed.values() and not leaf.is_default
        ]:
            yield f"the export has no input for {listed(baked, 'or', 4)}: it keeps what it was exported with"
        order = [trial.fed[port] for port in fed]
        if self.verification.status == "different" and order != sorted(order) and not is_open:
            yield (
                "inputs were matched by name, and the export has them in another order than forward "
                f"({listed(map(repr, fed))}); exporters hand out input_names by position"
            )


def _called(leaf: Leaf) -> str:
    return f"output {leaf.name}".strip() if not leaf.name[:1].isalpha() else leaf.name
