"""Verifying a model against outputs that the user has from elsewhere."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

from graphkit.blame import Deviation
from graphkit.diff.matching import Matching
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Value
from graphkit.messages import listed
from graphkit.runtime.base import Feeds, Runtime
from graphkit.runtime.tolerance import Tolerance, closeness, coarsest, combined
from graphkit.runtime.user_arrays import read_expected
from graphkit.verification.execution import RunResult
from graphkit.verification.inputs import InputPairs
from graphkit.verification.model_runner import ModelRunner, untested
from graphkit.verification.outputs import OutputPairs
from graphkit.verification.randomness import as_random
from graphkit.verification.result import (
    SECOND_MODEL,
    Divergence,
    NotCompared,
    OutputResult,
    Verification,
    conclusion,
    does_not_run,
    on_runtimes,
    remarks_of,
    sentence,
    tolerance_caveats,
)


class Source(NamedTuple):
    """Where the outputs to match came from: as `Verification.judge` and in a sentence. `model` is what they judge."""

    judge: str
    name: str
    model: str = SECOND_MODEL


_GIVEN = Source("expected", "the outputs given")


def against_expected(
    before: Analysis,
    after: Analysis,
    inputs: Any,
    expected: Any,
    runtime: Runtime,
    tolerance: Tolerance,
    timeout: float,
) -> Verification:
    """`after` is an ONNX model. `before` only lends its names for the ports."""
    sets, wanted = _read(before, after, inputs, expected)
    given = dict.fromkeys(value for arrays in wanted for value in arrays)
    compared = [value for value in dict.fromkeys([*after.wiring.main.results, *given]) if value in given]
    with ExitStack() as stack:
        model = ModelRunner(after, compared, runtime, timeout, stack)
        results = model.run(sets)
        if failed := next((result for result in results if result.run is None), None):
            raise NotCompared(f"the second model cannot be run ({failed.why_not()})", refused=not failed.hit_limit)
        found = Expectation(model, sets, results, wanted, tolerance)
    unchecked = [value for value in after.wiring.main.results if value not in given]
    gaps = ["expected= holds none of the model's outputs"] * (len(unchecked) == len(after.wiring.main.results))
    names = listed(repr(value.name) for value in unchecked)
    notes = [f"expected= holds nothing for {names}, so nothing checked it"] if unchecked else []
    place, _ = found.divergence()
    run = results[place].run
    errors = (Deviation.between(v, want, model.output(run, v)) for v, want in wanted[place].items() if run)
    return replace(found.verification(before, _GIVEN, gaps, notes), given=tuple(errors))


class Expectation:
    """A model's `results` on some sets of inputs, against the arrays `wanted` for each. `rows` sum up all the sets.

    If no random numbers went into those, they `are_certain`, and a model's noise is a difference like any other.
    """

    def __init__(
        self,
        model: ModelRunner,
        sets: Sequence[Feeds],
        results: Sequence[RunResult],
        wanted: Sequence[Mapping[Value, Any]],
        tolerance: Tolerance,
        *,
        are_certain: bool = False,
    ) -> None:
        self._model, self._sets, self._results = model, sets, results
        compared = [value for value in model.compared if any(value in arrays for arrays in wanted)]
        self._tolerances = own = {
            value: replace(tolerance, precision=coarsest({model.flow.precision(value), tolerance.precision}))
            for value in compared
        }
        self._found = [
            {v: closeness(want, model.output(result.run, v), own[v], same_dtype=False) for v, want in arrays.items()}
            for arrays, result in zip(wanted, results, strict=True)
            if result.run
        ]
        self.rows = {value: combined([rows[value] for rows in self._found if value in rows]) for value in compared}
        varying = model.varying(sets[0], results[0])
        noisy = (value for value in compared if value in model.randomness.reached)
        excused = [value for value in noisy if not (are_certain and self.rows[value].status == "different")]
        self.rows |= {value: as_random(self.rows[value], value in varying) for value in excused}

    def divergence(self) -> tuple[int, Divergence]:
        """Which is the first set of inputs with a wrong value, and the earliest such; else the first set."""
        for place, own in enumerate(self._found):
            if wrong := [value for value, one in own.items() if one.status == self.rows[value].status == "different"]:
                order = {node: row for row, node in enumerate(self._model.analysis.wiring.main.order)}
                first = min(wrong, key=lambda value: order[value.producer] if value.producer else -1)
                return place, Divergence.at(first)
        return 0, Divergence()

    def verification(
        self,
        before: Analysis,
        source: Source,
        gaps: Sequence[str],
        notes: Sequence[str],
        lost: Sequence[OutputResult] = (),
    ) -> Verification:
        """`lost` are rows for what the source has and the model lacks."""
        model, results, tolerances = self._model, self._results, self._tolerances.items()
        runtime, refusal = results[0].chosen, next((result.refusal for result in results if result.refusal), None)
        if refusal and any(result.by_reference for result in results):
            gaps = [f"only by the reference, as {runtime.name} refuses the model ({refusal.message})", *gaps]
        outputs = (*(OutputResult.of(value.name, row) for value, row in self.rows.items()), *lost)
        status, finding = conclusion(outputs, [*untested(model), *gaps], source.name, len(results), source.model)
        faults = (model.hidden_fault(result, v, own, "the model") for result in results for v, own in tolerances)
        caveats = filter(None, [next(filter(None, faults), ""), *notes, *tolerance_caveats(tolerances)])
        place, wrong = self.divergence()
        warning = does_not_run(runtime, model=source.model) if refusal else ""
        found = Verification(
            before,
            model.analysis,
            status,
            on_runtimes(finding, None, runtime),
            source.judge,
            outputs,
            self._sets[place],
            wrong,
        )
        return replace(
            found, warning=warning, caveats=(*remarks_of(one.run for one in results), *map(sentence, caveats))
        )


def _read(before: Analysis, after: Analysis, inputs: Any, expected: Any) -> tuple[list[Feeds], list[dict[Value, Any]]]:
    ports = InputPairs(after, before)
    sets = [ports.own(given) for given in ports.read_sets(inputs)]
    needed = [value.name for value in after.wiring.main.inputs if value.tensor is None]
    if missing := [name for name in needed if any(name not in feeds for feeds in sets)]:
        raise GraphkitError(f"expected= needs the inputs that gave those outputs; give {listed(map(repr, missing))}")
    aliases = {old.name: new for old, new in OutputPairs(Matching(before, after), after).pairs}
    if len(sets) > 1 and not (isinstance(expected, list | tuple) and len(expected) == len(sets)):
        raise GraphkitError(f"inputs= holds {len(sets)} sets, so expected= takes a list with the outputs of each")
    # One set in a list has its outputs in a list too, unless those are a sequence or a map.
    is_listed = isinstance(expected, list | tuple) and len(expected) == 1 and isinstance(expected[0], Mapping | list)
    is_listed = is_listed and isinstance(inputs, list | tuple) and isinstance(next(iter(inputs), None), Mapping)
    is_listed = is_listed and not after.fact(next(iter(after.wiring.main.results), None)).container
    outputs = expected if len(sets) > 1 or is_listed else [expected]
    return sets, [read_expected(own, after, aliases) for own in outputs]
