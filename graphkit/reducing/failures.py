"""What it is for a part to fail: by a user's function, in a runtime, or between two runtimes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.infer import analyze
from graphkit.limits import MAX_RANK
from graphkit.reducing.cutting import Specimen
from graphkit.reducing.result import Part
from graphkit.reducing.symptoms import Symptom
from graphkit.runtime.backends import runtime_named
from graphkit.runtime.base import Failure, Run, Runtime
from graphkit.runtime.staging import staged
from graphkit.runtime.tolerance import Closeness, Tolerance, closeness, coarsest
from graphkit.verification.dataflow import Dataflow
from graphkit.verification.randomness import Randomness

# An error below this share of the whole model's is rounding that the cut has brought to light.
_NEGLIGIBLE = 1e-5
_OPEN_END = 2**62


@dataclass(frozen=True, slots=True)
class Verdict:
    """`fails` is None where a timeout or a shortage left it open. `words` say what was seen."""

    fails: bool | None
    words: str = ""
    rests_on_inputs: bool = False


class Test(Protocol):
    def __call__(self, specimen: Specimen) -> Verdict:
        """The first part that fails sets what the failure is."""


def as_test(fails: Any, rtol: float | None, atol: float | None, timeout: float) -> Test:
    is_pair = isinstance(fails, tuple | list) and len(fails) == 2
    if not is_pair and (rtol is not None or atol is not None):
        raise GraphkitError("rtol= and atol= are for the disagreement of two runtimes")
    if is_pair:
        return _Disagreement(runtime_named(fails[0]), runtime_named(fails[1]), rtol, atol, timeout)
    if isinstance(fails, str):
        return _RuntimeFailure(runtime_named(fails), timeout)
    if callable(fails):
        return _UsersTest(fails)
    raise GraphkitError(f"fails= takes a function of the part, a runtime's name or a pair of names, not {fails!r}")


@dataclass(frozen=True, slots=True)
class _UsersTest:
    function: Callable[[Part], object]

    def __call__(self, specimen: Specimen) -> Verdict:
        part = Part(specimen)
        try:
            answer = self.function(part)
            if isinstance(answer, Verdict):  # The command line's tests say what they saw.
                return answer
            return Verdict(True) if answer else Verdict(False, f"the test returns {answer!r:.60} for it")
        except Exception as error:
            error.add_note(f"reduce() was testing {part!r}. If this error is the failure, catch it and return True.")
            raise


class _RuntimeFailure:
    def __init__(self, runtime: Runtime, timeout: float) -> None:
        self._runtime, self._timeout = runtime, timeout
        self._first: Symptom | None = None

    def __call__(self, specimen: Specimen) -> Verdict:
        with staged(specimen.document, self._runtime) as model:
            (run,) = model.run([specimen.feeds], timeout=self._timeout)
        if isinstance(run, Run):
            is_plain = self._runtime.provider and not self._runtime.level
            advice = f"; '{self._runtime.name}:all' adds its optimisations" if is_plain else ""
            return Verdict(False, f"{self._runtime.name} runs it{advice}")
        # An abort may be a shortage, but one that survives the cutting is an assertion.
        if run.stage == "limit" and "SIGABRT" not in run.message:
            return Verdict(None, f"{self._runtime.name}: {run.message}")
        self._first = self._first or Symptom(run, specimen.document)
        verb = {"load": "refuses it", "run": "fails"}.get(run.stage, "crashes")
        words = f"{self._runtime.name} {verb}: {run.message}"
        return Verdict(self._first.is_shown_by(run), words, rests_on_inputs=run.stage != "load")


class _Disagreement:
    def __init__(self, first: Runtime, second: Runtime, rtol: Any, atol: Any, timeout: float) -> None:
        self._runtimes, self._bounds, self._timeout = (first, second), (rtol, atol), timeout
        self._precision = ""
        self._least_error: float | None = None
        self._has_open_ends = False

    def __call__(self, specimen: Specimen) -> Verdict:
        runs = []
        with staged(specimen.document) as model:
            for runtime in self._runtimes:
                (run,) = model.on(runtime).run([specimen.feeds], timeout=self._timeout)
                if isinstance(run, Failure):
                    advice = "" if run.stage == "limit" else f"; fails={runtime.name!r} reduces that failure"
                    words = f"{runtime.name} does not run it ({run.message}){advice}"
                    return Verdict(None if run.stage == "limit" else False, words)
                runs.append(run.outputs)
        analysis = analyze(specimen.document)
        results = analysis.wiring.main.results
        # As coarse for every part as for the whole, or the rounding of a float32 stretch would count as the fault.
        self._precision = self._precision or coarsest({fact.dtype or "" for fact in analysis.facts.values()})
        tolerance, random = Tolerance(*self._bounds, self._precision), Randomness(Dataflow(analysis), results).reached
        both, statuses = " and ".join(runtime.name for runtime in self._runtimes), set()
        for value, want, got in zip(results, *runs, strict=False):
            if value not in random:
                statuses.add((found := closeness(want, got, tolerance, same_dtype=False)).status)
                if found.status == "different" and self._is_the_fault(found, want):
                    error = f", by up to {found.max_abs_error:.3g}" if found.max_abs_error else ""
                    return Verdict(True, f"{both} disagree on {value.name!r}: {found.note}{error}")
        return Verdict(False, f"{both} agree" if "same" in statuses else "none of its outputs can be compared")

    def _is_the_fault(self, found: Closeness, want: Any) -> bool:
        """A cut shows inner values that may differ harmlessly, such as a Slice's "to the end" in 32 bits."""
        error = found.max_rel_error
        if self._least_error is None:
            self._least_error = _NEGLIGIBLE * min(error or 0, 1) if self._bounds == (None, None) else 0
            self._has_open_ends = _has_open_end(want)
            return True
        if isinstance(want, np.ndarray) and want.dtype.kind in "biu":
            return self._has_open_ends or not _has_open_end(want)
        return error is None or error >= self._least_error


def _has_open_end(item: Any) -> bool:
    is_index = isinstance(item, np.ndarray) and item.dtype == np.int64 and item.size <= MAX_RANK
    return is_index and bool(((item >= _OPEN_END) | (item <= -_OPEN_END)).any())
