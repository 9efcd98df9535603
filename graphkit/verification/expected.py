"""Verifying a model against outputs that the user has from elsewhere."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from graphkit.diff.matching import Matching
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Value
from graphkit.messages import listed
from graphkit.runtime.base import Feeds, Runtime
from graphkit.runtime.staging import staged
from graphkit.verification.dataflow import Dataflow
from graphkit.verification.execution import Result, results_of
from graphkit.verification.inputs import InputPairs
from graphkit.verification.outputs import OutputPairs
from graphkit.verification.randomness import Randomness, as_random
from graphkit.verification.result import (
    NotCompared,
    OutputResult,
    Verification,
    conclusion,
    does_not_run,
    located,
    sentence,
    tolerance_caveats,
)
from graphkit.verification.submodels import with_outputs
from graphkit.verification.tolerance import Closeness, Tolerance, closeness, combined
from graphkit.verification.user_arrays import read_expected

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
    paths, returned = Dataflow(after), after.wiring.main.results
    given = dict.fromkeys(value for arrays in wanted for value in arrays)
    shown = [*returned, *(value for value in given if value not in returned)]
    places = {value: place for place, value in enumerate(shown)}
    tolerances = {value: replace(tolerance, precision=paths.precision(value)) for value in places if value in given}
    randomness = Randomness(paths, list(tolerances))
    with staged(with_outputs(after, shown), runtime) as model:
        results = results_of(after, model, sets, timeout)
        if failed := next((result for result in results if result.run is None), None):
            raise NotCompared(f"the second model cannot be run ({failed.why_not()})", refused=not failed.hit_limit)
        varying = randomness.varying(model, sets[0], results[0], places, timeout)
    found = [_rows(arrays, result, places, tolerances) for arrays, result in zip(wanted, results, strict=True)]
    rows = {value: combined([own[value] for own in found if value in own]) for value in tolerances}
    rows |= {value: as_random(rows[value], value in varying) for value in randomness.reached}
    verification = _concluded(before, after, rows, results, tolerances)
    return replace(verification, **_divergence(after, sets, found, rows))


def _concluded(
    before: Analysis, after: Analysis, rows: Rows, results: list[Result], tolerances: dict[Value, Tolerance]
) -> Verification:
    runtime, returned = results[0].chosen, after.wiring.main.results
    refusal = next((result.refusal for result in results if result.refusal), None)
    gaps = [f"only by the reference, as {runtime.name} refuses the model ({refusal.message})"] if refusal else []
    unchecked = [value for value in returned if value not in rows]
    if len(unchecked) == len(returned):
        gaps.append("expected= holds none of the model's outputs")
    outputs = tuple(OutputResult.of(value.name, row) for value, row in rows.items())
    status, finding = conclusion(outputs, gaps, "the outputs given", len(results))
    warning = does_not_run(runtime) if refusal else ""
    caveats = tuple(map(sentence, _caveats(unchecked, tolerances)))
    return Verification(before, after, status, finding, "expected", outputs, warning=warning, caveats=caveats)


def _divergence(after: Analysis, sets: list[Feeds], found: list[Rows], rows: Rows) -> dict[str, Any]:
    """Fields for the first set of inputs with a wrong value, and the earliest such; else for the first set."""
    for feeds, own in zip(sets, found, strict=True):
        if wrong := [value for value, row in own.items() if row.status == rows[value].status == "different"]:
            order = {node: place for place, node in enumerate(after.wiring.main.order)}
            first = min(wrong, key=lambda value: order[value.producer] if value.producer else -1)
            return {"inputs": feeds, **located(first)}
    return {"inputs": sets[0]}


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
    return sets, [
        read_expected(own, after, aliases) for own in (expected if len(sets) > 1 or is_listed else [expected])
    ]


def _rows(
    wanted: dict[Value, Any], result: Result, places: dict[Value, int], tolerances: dict[Value, Tolerance]
) -> Rows:
    assert result.run is not None
    outputs = result.run.outputs
    return {v: closeness(want, outputs[places[v]], tolerances[v], same_dtype=False) for v, want in wanted.items()}


def _caveats(unchecked: list[Value], tolerances: dict[Value, Tolerance]) -> Iterator[str]:
    if unchecked:
        yield f"expected= holds nothing for {listed(repr(value.name) for value in unchecked)}, so nothing checked it"
    yield from tolerance_caveats(tolerances.items())
