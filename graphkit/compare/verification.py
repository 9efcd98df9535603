"""Running two models on the same inputs, and saying honestly what that shows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from graphkit import infer
from graphkit.compare.closeness import Closeness, Status, Tolerance, closeness, combined
from graphkit.compare.divergence import Execution, first_divergence
from graphkit.compare.judging import Result, random_results, results_of
from graphkit.compare.matching import Matching
from graphkit.compare.ports import Inputs, paired_names, read_expected
from graphkit.convert import convert
from graphkit.errors import GraphkitError
from graphkit.frames import from_columns
from graphkit.infer import costs
from graphkit.infer.analysis import Analysis
from graphkit.ir import Value
from graphkit.ir.dims import lowest
from graphkit.limits import MAX_VERIFY_VALUE_BYTES
from graphkit.runtime.running import DEFAULT_TIMEOUT, StagedModel, staged
from graphkit.runtime.runs import Feeds, Run
from graphkit.runtime.seeding import Seeder
from graphkit.wording import counted, listed

if TYPE_CHECKING:
    import pandas as pd

_RANDOM_NOTE = "random: it changes from run to run"
_SURELY_NOT_CHANCE = 32  # Elements; a smaller random output may repeat by luck.


class OutputResult(NamedTuple):
    """`max_rel_error` is the largest error as a share of the judge's largest magnitude."""

    name: str
    status: Status
    max_abs_error: float | None
    max_rel_error: float | None
    note: str


@dataclass(frozen=True, eq=False, repr=False)
class Verification:
    """`judge` is where the outputs to match came from; `inputs` are those on which the models differed, if they did."""

    before: Analysis
    after: Analysis
    status: Status
    reason: str
    judge: Literal["onnxruntime", "reference", "expected"] | None = None
    outputs: tuple[OutputResult, ...] = ()
    inputs: Feeds = field(default_factory=dict)
    first_divergence: str | None = None
    divergent_uids: tuple[int, ...] = ()

    def table(self) -> "pd.DataFrame":
        """A row for each output: name, status, max_abs_error, max_rel_error, note."""
        return from_columns({name: [getattr(row, name) for row in self.outputs] for name in OutputResult._fields})

    def __repr__(self) -> str:
        return f"{self.status}: {self.reason}"


class _NotCompared(Exception):
    """Ends a verification early, with the reason."""


class _Trial(NamedTuple):
    feeds: Feeds
    wanted: dict[int, Any]
    old: Result | None
    new: Result


def verify(
    before: Analysis,
    after: Analysis,
    *,
    inputs: Any = None,
    expected: Any = None,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Verification:
    """Inputs that are not given are seeded, with `sizes` for named dims. `expected` outputs take `before`'s place."""
    for name, number in (("rtol", rtol or 0), ("atol", atol or 0), ("timeout", timeout)):
        if not isinstance(number, Real) or not float(number) >= 0:
            raise GraphkitError(f"{name}= takes a number that is not negative, not {number!r}")
    if not isinstance(seed, Integral) or seed < 0:
        raise GraphkitError(f"seed= takes a whole number that is not negative, not {seed!r}")
    if not isinstance(sizes, Mapping | None):
        raise GraphkitError(f"sizes= takes a dict from a dim's name to a number, not {sizes!r}")
    try:
        verifier = _Verifier(before, after, Tolerance(rtol, atol, _precision(before)), float(timeout))
        if expected is not None:
            return verifier.against_expected(inputs, expected)
        return verifier.against_original(inputs, int(seed), sizes or {})
    except _NotCompared as stop:
        return Verification(before, after, "not compared", _sentence(str(stop)))


def _refuse_huge_results(analysis: Analysis) -> None:
    for node, cost in costs(analysis).items():
        if cost.bytes is not None and (least := lowest(cost.bytes)) > MAX_VERIFY_VALUE_BYTES:
            raise _NotCompared(f"{node.label} gives {int(least):,} bytes, and the limit is {MAX_VERIFY_VALUE_BYTES:,}")


class _Verifier:
    def __init__(self, before: Analysis, after: Analysis, tolerance: Tolerance, timeout: float) -> None:
        self._before, self._after, self._tolerance, self._timeout = before, after, tolerance, timeout
        self._runnable = _lowered(after)
        for analysis in (before, self._runnable):
            _refuse_huge_results(analysis)
        self._names = [value.name for value in before.wiring.main.results]
        self._new_names = [value.name for value in self._runnable.wiring.main.results]
        self._places = paired_names(self._names, self._new_names)

    def against_expected(self, inputs: Any, expected: Any) -> Verification:
        ports = Inputs(self._runnable, self._before)
        feeds = ports.own(ports.read(inputs))
        missing = [v.name for v in self._runnable.wiring.main.inputs if v.tensor is None and v.name not in feeds]
        if missing:
            raise GraphkitError(
                f"expected= needs the inputs that gave those outputs; give {listed(map(repr, missing))}"
            )
        wanted = read_expected(expected, self._runnable, {self._names[old]: new for old, new in self._places.items()})
        with staged(self._runnable.document) as model:
            (result,) = results_of(self._runnable, model, [feeds], self._timeout)
            if result.run is None:
                raise _NotCompared(f"the second model cannot be run ({result.why_not()})")
            chance = self._random_outputs(self._runnable, model, feeds, result)
        trial = _Trial(feeds, wanted, None, result)
        rows = {place: self._closeness(trial, place, place) for place in sorted(wanted)}
        rows |= {place: Closeness("not compared", note=_RANDOM_NOTE) for place in rows if chance.get(place)}
        verification = self._verdict(rows, self._new_names, [trial], "the outputs given")
        wrong = [place for place, row in rows.items() if row.status == "different"]
        located = self._located(self._runnable.wiring.main.results[wrong[0]]) if wrong else {}
        return replace(verification, judge="expected", **located)

    def against_original(self, inputs: Any, seed: int, sizes: Mapping[str, int]) -> Verification:
        before, after = self._before, self._runnable
        if before.document.dialect != "onnx" or (
            self._after is not after and Matching(before, self._after).is_lowering
        ):
            raise _NotCompared(
                "a TorchScript or Caffe2 graph runs only as its own lowering, which would be its own judge; "
                "give inputs= and expected= from the original framework"
            )
        ports = Inputs(before, after)
        given = ports.read(inputs)
        if unmatched := ports.unmatched(given):
            raise _NotCompared(f"only the second model has the input {listed(map(repr, unmatched))}")
        if not self._places:
            raise _NotCompared("the models have no output in common")
        seeder = Seeder(before, given, sizes, ports.hints())
        with staged(before.document) as old_model, staged(after.document) as new_model:
            judged = self._judged(old_model, ports, seeder.rounds(seed))
            results = results_of(after, new_model, [ports.translated(feeds) for feeds, _ in judged], self._timeout)
            trials = [
                _Trial(feeds, dict(enumerate(old.run.outputs)), old, new)
                for (feeds, old), new in zip(judged, results, strict=True)
                if old.run
            ]
            if broken := self._broken(trials):
                return broken
            return self._compared([trial for trial in trials if trial.new.run], ports, old_model, new_model)

    def _judged(self, model: StagedModel, ports: Inputs, rounds: Iterable[list[Feeds]]) -> list[tuple[Feeds, Result]]:
        """The trials that the original can run, with its results."""
        first = None
        try:
            for trials in rounds:
                results = results_of(self._before, model, [ports.own(feeds) for feeds in trials], self._timeout)
                if judged := [(feeds, result) for feeds, result in zip(trials, results, strict=True) if result.run]:
                    return judged
                first = first or results[0]
                if first.hit_limit:
                    break
        except GraphkitError as error:
            raise _NotCompared(f"{error}; give inputs=") from error
        assert first is not None
        raise _NotCompared(f"the first model cannot be run, so there is no judge ({first.why_not()})")

    def _broken(self, trials: list[_Trial]) -> Verification | None:
        """A model that onnxruntime ran and now refuses has changed, whatever its numbers would be."""
        # ConstantLike is the one step of a repair that is known to run nowhere.
        halfway = any(node.op == "ConstantLike" for node in self._runnable.wiring.nodes())
        for trial in trials:
            assert trial.old is not None
            if trial.new.hit_limit:
                raise _NotCompared(f"the second model did not finish ({trial.new.why_not()})")
            if trial.old.refusal is None and trial.new.refusal and not (halfway and trial.new.run):
                reason = f"onnxruntime runs the first model but not the second ({trial.new.refusal.message})."
                return Verification(self._before, self._after, "different", reason, "onnxruntime", inputs=trial.feeds)
        if not any(trial.new.run for trial in trials):
            raise _NotCompared(f"the second model cannot be run ({trials[0].new.why_not()})")
        return None

    def _compared(
        self, trials: list[_Trial], ports: Inputs, old_model: StagedModel, new_model: StagedModel
    ) -> Verification:
        first = trials[0]
        assert first.old is not None
        chance = self._random_outputs(self._before, old_model, ports.own(first.feeds), first.old)
        by_trial = [{old: self._closeness(trial, old, new) for old, new in self._places.items()} for trial in trials]
        rows = {}
        for place in range(len(self._names)):
            if place not in self._places:
                rows[place] = Closeness("different", note="the second model has no such output")
                continue
            rows[place] = row = combined([found[place] for found in by_trial])
            may_be_luck = place in chance and getattr(first.wanted[place], "size", 0) < _SURELY_NOT_CHANCE
            if chance.get(place) or (may_be_luck and row.status == "different"):
                rows[place] = Closeness("not compared", note=_RANDOM_NOTE)
        by_reference = any(trial.old and trial.old.judge == "reference" for trial in trials)
        verification = self._verdict(rows, self._names, trials, "the first model")
        verification = replace(verification, judge="reference" if by_reference else "onnxruntime")
        for trial, found in zip(trials, by_trial, strict=True):
            wrong = [place for place, row in found.items() if row.status == rows[place].status == "different"]
            if wrong and trial.old:
                matching = Matching(self._before, self._runnable)
                value = first_divergence(
                    matching,
                    Execution(old_model, trial.old.judge, ports.own(trial.feeds)),
                    Execution(new_model, trial.new.judge, ports.translated(trial.feeds)),
                    [self._runnable.wiring.main.results[self._places[place]] for place in wrong],
                    self._tolerance,
                    self._timeout,
                )
                reason = f"{verification.reason} They first diverge at {value.name!r}."
                return replace(verification, reason=reason, inputs=trial.feeds, **self._located(value, matching))
        return verification

    def _closeness(self, trial: _Trial, old: int, new: int) -> Closeness:
        assert trial.new.run is not None
        want, got = trial.wanted[old], trial.new.run.outputs[new]
        same_dtype = trial.old is not None
        if trial.old and "reference" in (trial.old.judge, trial.new.judge):
            # In a broken model, an output may be meant to have its declared type, or any that it is computed in.
            declared = self._before.document.graph.outputs[old].type.dtype
            same_dtype = trial.new.judge == "onnxruntime" and _dtype_of(want) == declared
            if declared and _dtype_of(got) == declared and _dtype_of(want):
                with np.errstate(all="ignore"):
                    want = want.astype(got.dtype)
        return closeness(want, got, self._tolerance, same_dtype=same_dtype)

    def _random_outputs(self, analysis: Analysis, model: StagedModel, feeds: Feeds, result: Result) -> dict[int, bool]:
        """For each output that random numbers can reach, whether it does change: noise may be scaled to nothing."""
        places = random_results(analysis)
        runs = model.run(result.judge, [feeds] * 3, timeout=self._timeout) if places else []
        finished = [run for run in runs if isinstance(run, Run)]
        return {
            place: len(finished) < len(runs)
            or any(
                closeness(finished[0].outputs[place], run.outputs[place], self._tolerance, same_dtype=False).status
                == "different"
                for run in finished[1:]
            )
            for place in places
        }

    def _verdict(self, rows: dict[int, Closeness], names: list[str], trials: list[_Trial], source: str) -> Verification:
        outputs = tuple(
            OutputResult(names[place], row.status, row.max_abs_error, row.max_rel_error, row.note)
            for place, row in rows.items()
        )
        status, finding = _conclusion(outputs, source, len(trials))
        reason = " ".join(_sentence(part) for part in (finding, *_caveats(trials, self._tolerance)))
        return Verification(self._before, self._after, status, reason, outputs=outputs, inputs=trials[0].feeds)

    def _located(self, value: Value, matching: Matching | None = None) -> dict[str, Any]:
        """The value's name, and the nodes that write it in the two graphs as the user has them."""
        nodes = [value.producer]
        if self._runnable is not self._after:
            nodes = [own.producer for own in self._after.wiring.values() if own.name == value.name][-1:]
        if matching is not None:
            nodes += [old.producer for old, new in matching.values.items() if new is value]
        return {"first_divergence": value.name, "divergent_uids": tuple(dict.fromkeys(n.uid for n in nodes if n))}


def _conclusion(outputs: tuple[OutputResult, ...], source: str, trials: int) -> tuple[Status, str]:
    def described(status: Status) -> str:
        return listed((f"{row.name!r} ({row.note})" for row in outputs if row.status == status), limit=3)

    if wrong := described("different"):
        return "different", f"the second model differs from {source} in {wrong}"
    agreeing, skipped = sum(row.status == "same" for row in outputs), described("not compared")
    if not agreeing:
        return "not compared", f"there was nothing to compare in {skipped}"
    finding = f"{counted(agreeing, 'output')} matched {source} on {counted(trials, 'set')} of inputs"
    if not skipped:
        return "same", finding
    is_random = any(row.note == _RANDOM_NOTE for row in outputs)
    return "not compared" if is_random else "same", f"{finding}, but there was nothing to compare in {skipped}"


def _caveats(trials: list[_Trial], tolerance: Tolerance) -> Iterable[str]:
    olds, news = [trial.old for trial in trials if trial.old], [trial.new for trial in trials]
    for which, results in (("first", olds), ("second", news)):
        if refused := next((result for result in results if result.refusal and result.run), None):
            assert refused.run is not None
            how = "one sample at a time" if refused.run.sample_by_sample else "by its intended meaning"
            yield f"onnxruntime refuses the {which} model, so the reference evaluated it {how}"
    if not any(result.refusal for result in olds + news):
        yield f"onnxruntime ran {'both' if olds else 'the model'}"
    if tolerance.precision != "float32" and tolerance.rtol is None:
        yield f"tolerances are those of {tolerance.precision}, in which the model computes"


def _dtype_of(result: Any) -> str | None:
    """None unless it is an array of numbers."""
    return result.dtype.name if isinstance(result, np.ndarray) and result.dtype.kind not in "OUS" else None


def _sentence(text: str) -> str:
    return f"{text if text.startswith('onnx') else text[0].upper() + text[1:]}."


def _precision(analysis: Analysis) -> str:
    """The coarsest float type that the model computes in; weights that are only stored narrow do not count."""
    found = {fact.dtype for value, fact in analysis.facts.items() if value.producer and value.producer.op != "Constant"}
    return next((name for name in ("bfloat16", "float16") if name in found), "float32")


def _lowered(analysis: Analysis) -> Analysis:
    if analysis.document.dialect == "onnx":
        return analysis
    try:
        return infer.analyze(convert(analysis).document)
    except GraphkitError as error:
        raise _NotCompared(f"the second model cannot be lowered to ONNX: {error}") from error
