"""The export's outputs against the module's, for one way of feeding it, and all that limits the verdict."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from graphkit.blame import ModuleInquiry, Side
from graphkit.ir import Value, dtypes
from graphkit.messages import listed
from graphkit.pytorch.calls import Interface
from graphkit.pytorch.judge import Judge, Outcome
from graphkit.pytorch.leaves import Leaf
from graphkit.pytorch.matching import match_outputs
from graphkit.pytorch.recorder import record
from graphkit.pytorch.state import Effects
from graphkit.runtime.base import Feeds
from graphkit.runtime.rounding import narrow_dtypes
from graphkit.runtime.tolerance import ZERO, Closeness, Tolerance
from graphkit.runtime.user_arrays import as_input
from graphkit.verification.execution import RunResult
from graphkit.verification.expected import Expectation, Source
from graphkit.verification.model_runner import ModelRunner
from graphkit.verification.result import Divergence, NotCompared, OutputResult, Verification, does_not_run, sentence

MODULE = Source("pytorch", "the module", "the export")
_RANDOM = Closeness("not compared", note="random: the module's changes from run to run")
_DRAWS = "only the export draws random numbers, as one made in training mode does; call .eval() and export again"
_ABSENT = Closeness("not compared", note="the export has no such output")


@dataclass(frozen=True, slots=True)
class Trial:
    """`fed` has the place among the `arguments` that each input of the export takes."""

    outcome: Outcome
    arguments: list[Leaf]
    fed: Mapping[str, int]
    feeds: Feeds

    @classmethod
    def of(cls, interface: Interface, outcome: Outcome, fed: Mapping[str, int]) -> "Trial":
        given = interface.leaves(outcome.call)
        return cls(
            outcome,
            given,
            fed,
            {name: as_input(given[fed[name]].item, fact, name) for name, fact in interface.ports.items()},
        )


class Comparison:
    """With one way of feeding the export."""

    def __init__(
        self, judge: Judge, interface: Interface, model: ModelRunner, trials: list[Trial], tolerance: Tolerance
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
        caveats += self._choice_caveats(trial.outcome.effects)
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

    def _paired(self, trial: Trial, result: RunResult) -> dict[str, int]:
        arrays = {v.name: self._model.output(result.run, v) if result.run else None for v in self._model.compared}
        names = [value.name for value in self._export.wiring.main.results]
        returned = trial.outcome.returned
        if len(names) == len(returned) > len(arrays):  # It returns one value twice.
            return dict(zip(names, range(len(names)), strict=True))
        return match_outputs(arrays, returned)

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
        wrong, warning = Divergence.at(self._model.compared[0]), does_not_run(result.chosen, where, MODULE.model)
        return Verification(export, export, "different", finding, MODULE.judge, wrong=wrong, warning=warning)

    def _compared(self) -> Verification:
        values, wanted, random = {value.name: value for value in self._model.compared}, [], set[Value]()
        for trial, pairs in zip(self._trials, self._pairs, strict=True):
            wanted.append({values[name]: np.asarray(trial.outcome.returned[at].item) for name, at in pairs.items()})
            random.update(values[name] for name, at in pairs.items() if at in trial.outcome.random)
        if not any(wanted):
            returned = listed(str(list(np.shape(leaf.item))) for leaf in self._trials[0].outcome.returned)
            raise NotCompared(f"no output of the export is like what the module returns ({returned or 'no tensor'})")
        sets, drew = [one.feeds for one in self._trials], any(one.outcome.effects.is_random for one in self._trials)
        found = Expectation(self._model, sets, self._results, wanted, self._tolerance, are_certain=not drew)
        found.rows |= dict.fromkeys(random, _RANDOM)
        zeros = [
            value for value, row in found.rows.items() if row.note == ZERO and self._model.flow.inputs_read([value])
        ]
        gaps = [f"{value.name!r} is zero throughout, which shows nothing of the way there" for value in zeros[:1]]
        lost = [OutputResult.of(name, _ABSENT) for name, leaf in self._left_over().items() if _is_result(leaf)]
        caveats = [*self._type_caveats(wanted[0], self._results[0]), *self._output_caveats(found.rows)]
        caveats += [_DRAWS] if self._model.randomness.reached and not drew else []
        self._place, _ = found.divergence()
        return found.verification(self._export, MODULE, gaps, caveats, lost)

    def _left_over(self) -> dict[str, Leaf]:
        """What the module returns and the export does not."""
        sides = zip(self._trials, self._pairs, strict=True)
        left = (
            leaf for one, pairs in sides for at, leaf in enumerate(one.outcome.returned) if at not in pairs.values()
        )
        return {leaf.name if leaf.name[:1].isalpha() else f"output {leaf.name}".strip(): leaf for leaf in left}

    def _output_caveats(self, rows: Mapping[Value, Closeness]) -> Iterator[str]:
        if others := [repr(name) for name, leaf in self._left_over().items() if not _is_result(leaf)]:
            yield f"the module also returns {listed(others, limit=3)}, which the export does not"
        if extra := [repr(value.name) for value in self._model.compared if value not in rows]:
            yield f"only the export has the output {listed(extra)}, so nothing checked it"
        if self._tolerance.is_default_narrow and all(row.status != "different" for row in rows.values()):
            yield f"{self._tolerance.precision} can hide a fault of a few percent; blame() looks at each module"

    def _type_caveats(self, wanted: Mapping[Value, np.ndarray], result: RunResult) -> Iterator[str]:
        for value, want in wanted.items():
            got = getattr(self._model.output(result.run, value), "dtype", want.dtype) if result.run else want.dtype
            if got != want.dtype and (want.ndim or dtypes.is_float(got.name) != dtypes.is_float(want.dtype.name)):
                yield f"{value.name!r} is {got.name} in the export, and {want.dtype.name} in the module"
                return

    def _input_caveats(self, trial: Trial, is_open: bool) -> Iterator[str]:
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
        if self.verification.status == "different" and not is_open and self._agrees_by_position():
            yield (
                f"they agree if the export's inputs ({listed(map(repr, fed))}) are fed in forward's order, not by "
                "names; exporters hand out input_names by position"
            )

    def _choice_caveats(self, effects: Effects) -> Iterator[str]:
        status = self.verification.status
        if status == "different" and effects.tied_at:
            yield (
                f"the module leaves the order of a topk or a sort open, in {effects.tied_at.whereabouts}: it has "
                "equal numbers or sorted=False, so a sound export may give another"
            )
        if status == "same" and effects.branched_at and all(node.op != "If" for node in self._export.wiring.nodes()):
            yield (
                f"not covered: inputs that take the other branch in {effects.branched_at.whereabouts}, which depends "
                "on a tensor's value; the export has only one"
            )

    def _agrees_by_position(self) -> bool:
        trial, ports = self._trials[self._place], self._interface.ports
        fed = dict(zip(ports, sorted(trial.fed[port] for port in ports), strict=True))
        if fed == trial.fed or not all(trial.arguments[fed[port]].fits(fact) for port, fact in ports.items()):
            return False
        trials = [Trial.of(self._interface, trial.outcome, fed)]
        with suppress(NotCompared):
            return (
                Comparison(self._judge, self._interface, self._model, trials, self._tolerance).verification.status
                == "same"
            )
        return False


def _is_result(leaf: Leaf) -> bool:
    """Exports commonly leave out a cache or a Python number."""
    return leaf.is_tensor and not leaf.is_state
