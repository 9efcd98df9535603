"""`gk.reduce`: its arguments, the inputs on which the whole model fails, and what there is to say of the result."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

from graphkit.display import progress_bar
from graphkit.errors import GraphkitError, LoweringError
from graphkit.infer import analyze
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Namespace, Value, apply_patches
from graphkit.ir.ordering import grouped
from graphkit.ir.renaming import rename_values
from graphkit.messages import counted, listed
from graphkit.model import analysis_of, inputs_for, load, recipe_of
from graphkit.reducing.cutting import STYLES, Specimen
from graphkit.reducing.entering import holders
from graphkit.reducing.failures import as_test
from graphkit.reducing.reducer import OutOfRuns, Reducer
from graphkit.reducing.result import Reduction
from graphkit.reducing.values import Values
from graphkit.runs.feeding import candidate_feeds, check_timeout, given_sets
from graphkit.runs.lowering import counterparts_for, typed_by
from graphkit.runtime.base import Feeds

_SEEDED_SETS = 3
_SEEDED = "The whole model ran on seeded inputs, and none got through it; real inputs may."


def reduce(
    model: Any,
    fails: Any,
    *,
    inputs: Any = None,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float = 120,
    max_runs: int = 1000,
) -> Reduction:
    """The smallest part of the model that still fails, as a model with the `.inputs` that the rest would have fed it.

    `fails` is a function of the part; a runtime's name, for its refusal, error or crash; or a pair of names, for their
    disagreement beyond `rtol` and `atol`. `inputs`, `seed` and `sizes` are as for `Model.run`, and `timeout` is for
    each run. After `max_runs` tests, or Ctrl-C, it gives the smallest part so far.
    """
    _check(seed, timeout, max_runs, rtol=rtol, atol=atol)
    test, whole = as_test(fails, rtol, atol, timeout), load(model)
    inputs, recipe = inputs_for(whole, inputs, sizes), recipe_of(whole)
    analysis = analysis_of(whole) if analysis_of(whole).document.is_onnx else typed_by(analysis_of(whole), inputs)
    analysis = analysis if callable(fails) else _lowered(analysis, inputs)
    stopped, is_steady, is_doubtful = "", True, False
    with progress_bar("Reducing") as progress:
        reducer = Reducer(test, (*STYLES, "bare") if isinstance(fails, str) else STYLES, max_runs, progress)
        try:
            values = _failing(reducer, _candidates(analysis, inputs, int(seed), sizes, timeout))
            is_doubtful = values.is_stuck and values.is_seeded and reducer.steps[0].verdict.rests_on_inputs
            reducer.shrink(_written_once(reducer, values))
            with suppress(OutOfRuns):
                is_steady = reducer.confirm()
        except OutOfRuns:
            stopped = f"max_runs={max_runs} stopped the search"
        except KeyboardInterrupt:
            if reducer.best is None:
                raise
            stopped = "The search was interrupted"
    if reducer.best is None:
        raise GraphkitError(f"the model did not fail in max_runs={max_runs} runs")
    return Reduction(
        reducer.best,
        nodes_before=len(analysis.wiring.reads),
        runs=reducer.runs,
        minimal=is_steady and not stopped and not reducer.open,
        failure=reducer.steps[-1].verdict.words,
        caveats=[*_caveats(reducer, reducer.best, stopped, is_steady=is_steady), *[_SEEDED] * is_doubtful],
        sources=list(recipe.stamps) if recipe else [],
    )


def _check(seed: object, timeout: object, max_runs: object, **tolerances: object) -> None:
    check_timeout(timeout)
    for name, number, least in (("seed", seed, 0), ("max_runs", max_runs, 1)):
        if not isinstance(number, Integral) or int(number) < least:
            raise GraphkitError(f"{name}= takes a whole number from {least} on, not {number!r}")
    for name, bound in tolerances.items():
        if bound is not None and not (isinstance(bound, Real) and float(bound) >= 0):
            raise GraphkitError(f"{name}= takes a number that is not negative, not {bound!r}")


def _lowered(analysis: Analysis, inputs: Any) -> Analysis:
    """Runtimes run ONNX, so that is what is reduced for them."""
    return counterparts_for(analysis, inputs).onnx


def _candidates(
    analysis: Analysis, inputs: Any, seed: int, sizes: Mapping[str, int] | None, timeout: float
) -> Iterator[Values]:
    """For each set given, seeded completions that the model gets through, as `run` chooses them; else the best."""
    onnx = analysis
    with suppress(LoweringError):
        onnx = _lowered(analysis, inputs)
    for given in copy.deepcopy(given_sets(onnx, inputs)):
        stuck: list[Values] = []
        count = 0
        for feeds in _completions(onnx, given, seed, sizes):
            values = Values(analysis, feeds, seed, timeout, is_seeded=len(feeds) > len(given))
            if values.is_stuck:
                stuck = [max([*stuck, values], key=lambda one: one.count)]
                continue
            yield values
            if (count := count + 1) == _SEEDED_SETS:
                break
        yield from () if count else stuck


def _completions(analysis: Analysis, given: Feeds, seed: int, sizes: Mapping[str, int] | None) -> Iterator[Feeds]:
    """An input of a type that cannot be made up stays without an array: a model that is refused needs none."""
    facts = (analysis.fact(value) for value in analysis.wiring.main.inputs if value.name not in given)
    if all(fact.dtype and set(fact.container) <= {"sequence", "optional"} for fact in facts):
        return candidate_feeds(analysis, given, seed, sizes)
    return iter([given])


def _failing(reducer: Reducer, candidates: Iterator[Values]) -> Values:
    words = ""
    for values in candidates:
        specimen = Specimen(values.analysis.document, dict(values.feeds))
        verdict = reducer.attempt(lambda specimen=specimen: specimen)  # type: ignore[misc]
        if verdict.fails:
            return values
        if verdict.fails is None:
            raise GraphkitError(f"there is no telling whether the whole model fails: {verdict.words}")
        words = words or verdict.words
    raise GraphkitError(f"the whole model does not fail, so there is nothing to reduce: {words}")


def _written_once(reducer: Reducer, values: Values) -> Values:
    """Caffe2 writes blobs in place, and a name that is written twice cannot be cut. The model must fail without."""
    analysis = values.analysis
    if not analysis.document.dialect.runs_in_order or (document := _renamed_writes(analysis)) is None:
        return values
    if not reducer.attempt(lambda: Specimen(document, dict(values.feeds))).fails:
        return values
    return Values(analyze(document), values.feeds, values.seed, values.timeout)


def _renamed_writes(analysis: Analysis) -> Document | None:
    """As `extract` names them: `conv1_2`. A blob that a nested net uses keeps its name."""
    wiring, taken = analysis.wiring, Namespace.of(analysis.document)
    nested = {value.name for scope in wiring.scopes[1:] for value in (*scope.values, *scope.captures)}
    names: dict[Value, str] = {}
    for name, versions in grouped(wiring.main.values, lambda value: value.name).items():
        keeper = versions[-1] if versions[0].producer else versions[0]
        others = (value for value in versions if value is not keeper and value.producer and name not in nested)
        names |= {value: taken.fresh(f"{name}_{value.version + 1}") for value in others}
    return apply_patches(analysis.document, [rename_values(wiring, names)]) if names else None


def _caveats(reducer: Reducer, best: Specimen, stopped: str, *, is_steady: bool) -> Iterator[str]:
    if stopped:
        yield f"{stopped}, so a smaller part may fail too. reduce() goes on from this one."
    if not is_steady:
        yield "The test is flaky: a part that had failed did not fail every time. A smaller one may fail too."
    if reducer.open:
        yield f"{counted(len(reducer.open), 'run')} gave no answer, and counted as passing: {reducer.open[0]}."
    if places := reducer.steps[-1].places:
        yield f"It was taken out of {', in '.join(reversed(places))}."
    if not stopped and (nodes := holders(analyze(best.document))):
        yield f"The inside of {listed(node.label for node in nodes)} is kept whole, as it was not seen to fail alone."
    if best.made_up:
        names = listed(map(repr, best.made_up))
        yield f"The values of {names} are made up, as the whole model could not be computed that far."
