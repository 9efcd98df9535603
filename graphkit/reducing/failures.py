"""What it is for a part to fail: by a user's function, in a runtime, or between two runtimes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from graphkit.errors import GraphkitError
from graphkit.infer import analyze
from graphkit.reducing.cutting import Specimen
from graphkit.reducing.result import Part
from graphkit.runtime.backends import runtime_named
from graphkit.runtime.base import Failure, Run, Runtime
from graphkit.runtime.staging import staged
from graphkit.runtime.tolerance import Tolerance, closeness, coarsest
from graphkit.verification.dataflow import Dataflow
from graphkit.verification.randomness import Randomness


@dataclass(frozen=True, slots=True)
class Verdict:
    """`fails` is None where a timeout or a shortage left it open. `words` say what was seen."""

    fails: bool | None
    words: str = ""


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
            return Verdict(True) if answer else Verdict(False, f"the test returns {answer!r:.60} for it")
        except Exception as error:
            error.add_note(f"reduce() was testing {part!r}. If this error is the failure, catch it and return True.")
            raise


class _RuntimeFailure:
    def __init__(self, runtime: Runtime, timeout: float) -> None:
        self._runtime, self._timeout = runtime, timeout
        self._first: Failure | None = None
        self._names: set[str] = set()

    def __call__(self, specimen: Specimen) -> Verdict:
        with staged(specimen.document, self._runtime) as model:
            (run,) = model.run([specimen.feeds], timeout=self._timeout)
        if isinstance(run, Run):
            return Verdict(False, f"{self._runtime.name} runs it")
        # An abort may be a shortage, but one that survives the cutting is an assertion.
        if run.stage == "limit" and "SIGABRT" not in run.message:
            return Verdict(None, f"{self._runtime.name}: {run.message}")
        if self._first is None:
            nodes = [node for graph in specimen.document.graphs() for node in graph.nodes]
            self._first, self._names = run, {name for node in nodes for name in (node.name, *node.outputs)}
        verb = {"load": "refuses it", "run": "fails"}.get(run.stage, "crashes")
        return Verdict(is_same(self._first, run, self._names), f"{self._runtime.name} {verb}: {run.message}")


_WORD = re.compile(r"[\w/.:-]*\w")
_NUMBER = re.compile(r"0x[0-9a-f]+|\d+")
_SIZES = re.compile(r"(?<!\w)[{\[][-\d, ]+[}\]]|=-?\d+")


def is_same(first: Failure, later: Failure, names: set[str]) -> bool:
    """Whether the later message says nothing that the first did not. It may say less, as a list of faults shrinks.

    Runtimes count nodes and number those without a name, so only the numbers in `names`, shapes and indices matter.
    """

    def words(message: str) -> set[str]:
        found = {word if word in names else _NUMBER.sub("#", word) for word in _WORD.findall(message)}
        return found.union(_SIZES.findall(message))

    said = words(first.message)
    new = words(later.message) - said
    # onnxruntime puts the function's name before those of the nodes in it.
    return first.stage == later.stage and all(f"_{word}" in first.message and word in names for word in new)


class _Disagreement:
    def __init__(self, first: Runtime, second: Runtime, rtol: Any, atol: Any, timeout: float) -> None:
        self._runtimes, self._bounds, self._timeout = (first, second), (rtol, atol), timeout
        self._precision = ""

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
                if found.status == "different":
                    error = f", by up to {found.max_abs_error:.3g}" if found.max_abs_error else ""
                    return Verdict(True, f"{both} disagree on {value.name!r}: {found.note}{error}")
        return Verdict(False, f"{both} agree" if "same" in statuses else "none of its outputs can be compared")
