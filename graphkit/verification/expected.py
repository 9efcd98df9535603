"""Verifying a model against outputs that the user has from elsewhere."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeAlias

from graphkit.blame import Deviation
from graphkit.diff.matching import Matching
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Value
from graphkit.messages import listed
from graphkit.runtime.base import Feeds, Runtime
from graphkit.runtime.tolerance import Closeness, Tolerance, closeness, combined
from graphkit.runtime.user_arrays import read_expected
from graphkit.verification.execution import RunResult
from graphkit.verification.inputs import InputPairs
from graphkit.verification.model_runner import ModelRunner
from graphkit.verification.outputs import OutputPairs
from graphkit.verification.randomness import as_random
from graphkit.verification.result import (
    Divergence,
    NotCompared,
    OutputResult,
    Verification,
    conclusion,
    does_not_run,
    sentence,
    tolerance_caveats,
)

Rows: TypeAlias = dict[Value, Closeness]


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
        varying = model.varying(sets[0], results[0])
    tolerances = {value: replace(tolerance, precision=model.flow.precision(value)) for value in compared}
    found = [
        {v: closeness(want, model.output(result.run, v), tolerances[v], same_dtype=False) for v, want in arrays.items()}
        for arrays, result in zip(wanted, results, strict=True)
        if result.run
    ]
    rows = {value: combined([own[value] for own in found if value in own]) for value in compared}
    rows |= {value: as_random(rows[value], value in varying) for value in model.randomness.reached}
    faults = (model.hidden_fault(result, v, tolerances[v], "the model") for result in results for v in compared)
    verification = _concluded(before, after, rows, results, tolerances, next(filter(None, faults), ""))
    place, wrong = _divergence(after, found, rows)
    run = results[place].run
    errors = (Deviation.between(v, want, model.output(run, v)) for v, want in wanted[place].items() if run)
    return replace(verification, inputs=sets[place], wrong=wrong, given=tuple(errors))


def _concluded(
    before: Analysis,
    after: Analysis,
    rows: Rows,
    results: list[RunResult],
    tolerances: dict[Value, Tolerance],
    hidden_fault: str,
) -> Verification:
    runtime, returned = results[0].chosen, after.wiring.main.results
    refusal = next((result.refusal for result in results if result.refusal), None)
    by_reference = refusal and any(result.by_reference for result in results)
    gaps = (
        [f"only by the reference, as {runtime.name} refuses the model ({refusal.message})"]
        if refusal and by_reference
        else []
    )
    unchecked = [value for value in returned if value not in rows]
    if len(unchecked) == len(returned):
        gaps.append("expected= holds none of the model's outputs")
    outputs = tuple(OutputResult.of(value.name, row) for value, row in rows.items())
    status, finding = conclusion(outputs, gaps, "the outputs given", len(results))
    warning = does_not_run(runtime) if refusal else ""
    names = listed(repr(value.name) for value in unchecked)
    notes = [f"expected= holds nothing for {names}, so nothing checked it"] if unchecked else []
    caveats = tuple(map(sentence, filter(None, [hidden_fault, *notes, *tolerance_caveats(tolerances.items())])))
    return Verification(before, after, status, finding, "expected", outputs, warning=warning, caveats=caveats)


def _divergence(after: Analysis, found: list[Rows], rows: Rows) -> tuple[int, Divergence]:
    """Which is the first set of inputs with a wrong value, and the earliest such; else the first set."""
    for row, own in enumerate(found):
        if wrong := [value for value, one in own.items() if one.status == rows[value].status == "different"]:
            order = {node: place for place, node in enumerate(after.wiring.main.order)}
            first = min(wrong, key=lambda value: order[value.producer] if value.producer else -1)
            return row, Divergence.at(first)
    return 0, Divergence()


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
