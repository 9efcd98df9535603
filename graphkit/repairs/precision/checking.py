"""How far a converted model's outputs are from the original's, with every value rounded."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from graphkit import infer
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Patch, apply_patches, dtypes
from graphkit.ops.traits import RANDOM
from graphkit.runtime.base import Failure, Feeds, Run
from graphkit.runtime.rounding import exactly_rounded
from graphkit.runtime.staging import DEFAULT_TIMEOUT, staged

_MASK = -1e4


@dataclass(frozen=True, slots=True)
class Measurement:
    """`error` is that of the worst output, and `problem` says what made it infinite."""

    error: float
    output: str = ""
    problem: str = ""
    is_made: bool = True

    def __str__(self) -> str:
        return self.problem or f"{self.output!r} is {percent(self.error)} off"


def percent(share: float) -> str:
    return f"{100 * share:,.0f}%" if share >= 0.1 else f"{float(f'{100 * share:.2g}'):g}%"


class Checker:
    """`blank` names the outputs that show nothing on these inputs: they are empty, or zero or NaN throughout."""

    def __init__(self, analysis: Analysis, sets: Sequence[Feeds]) -> None:
        self._analysis, self._sets = analysis, sets
        self._names = [port.name for port in analysis.document.graph.outputs]
        self.is_random = any(node.op in RANDOM for node in analysis.wiring.nodes())
        expected = self._run(exactly_rounded(_with_seeds(analysis)))
        if isinstance(expected, Failure):
            raise GraphkitError(f"to_float16 has to run the model, which fails: {expected.message}")
        self._expected = expected
        shown = {name for run in expected for name, output in self._named(run) if _shows_something(output)}
        self.blank = [name for name in self._names if name not in shown]

    def measure(self, document: Document, goal: float) -> Measurement:
        """One that meets the goal is also tried as users will run it, since the runtime's fusions can trip on Casts."""
        runs = self._run(exactly_rounded(_with_seeds(infer.analyze(document, self._analysis))))
        if isinstance(runs, Failure):
            return Measurement(math.inf, problem=f"it does not run: {runs.message}", is_made=runs.stage != "limit")
        found = max(
            (
                _compared(name, want, got)
                for expected, run in zip(self._expected, runs, strict=True)
                for (name, want), got in zip(self._named(expected), run.outputs, strict=True)
            ),
            key=lambda one: one.error,
            default=Measurement(0),
        )
        plain = self._run(document, optimize=True) if found.error <= goal else None
        if isinstance(plain, Failure) and plain.stage != "limit" and self._runs_optimized:
            return Measurement(math.inf, problem=f"onnxruntime refuses it: {plain.message}")
        return found

    def _named(self, run: Run) -> list[tuple[str, Any]]:
        return list(zip(self._names, run.outputs, strict=True))

    @cached_property
    def _runs_optimized(self) -> bool:
        return not isinstance(self._run(self._analysis.document, optimize=True), Failure)

    def _run(self, document: Document, optimize: bool = False) -> list[Run] | Failure:
        halves = {port.name for port in document.graph.inputs if port.type.dtype == "float16"}
        sets = [{name: _halved(item) if name in halves else item for name, item in one.items()} for one in self._sets]
        with staged(document) as model:
            runs = model.run(sets, timeout=DEFAULT_TIMEOUT * len(sets), optimize=optimize)
        failure = next((run for run in runs if isinstance(run, Failure)), None)
        return failure or [run for run in runs if isinstance(run, Run)]


def _halved(item: Any) -> Any:
    if isinstance(item, list):
        return [_halved(member) for member in item]
    return None if item is None else item.astype(np.float16)


def _with_seeds(analysis: Analysis) -> Analysis:
    """So that both models draw the same random numbers."""
    drawing = [node for node in analysis.wiring.nodes() if node.op in RANDOM and not node.attribute("seed")]
    seeded = Patch.replace_all({node: [node.with_attrs(seed=float(at))] for at, node in enumerate(drawing, 1)})
    return infer.analyze(apply_patches(analysis.document, [seeded]), analysis) if drawing else analysis


def _arrays(result: Any) -> list[np.ndarray]:
    """Of a tensor, a sequence, a map or an empty optional."""
    if isinstance(result, dict):
        return [np.array([result[key] for key in sorted(result)])]
    if isinstance(result, list):
        return [array for member in result for array in _arrays(member)]
    return [] if result is None else [np.asarray(result)]


def _shows_something(result: Any) -> bool:
    return any(
        (np.isfinite(array) & (array != 0)).any() if dtypes.is_float(array.dtype.name) else array.size
        for array in _arrays(result)
    )


def _compared(name: str, expected: Any, result: Any) -> Measurement:
    wanted, found = _arrays(expected), _arrays(result)
    if [array.shape for array in wanted] != [array.shape for array in found]:
        return Measurement(math.inf, name, f"{name!r} has another shape")
    error = max(map(_error, wanted, found), default=0.0)
    return Measurement(error, name, f"{name!r} has NaN, infinity or numbers out of nothing" * math.isinf(error))


def _error(want: np.ndarray, got: np.ndarray) -> float:
    """For floats the norm of the difference, as a share of the norm; for others the share of elements that differ."""
    if not dtypes.is_float(want.dtype.name):
        return float(np.mean(want != got)) if want.size else 0.0
    want, got = want.astype(np.float64), got.astype(np.float64)
    finite = np.isfinite(want)
    if not np.array_equal(want[~finite], got[~finite], equal_nan=True) or not np.isfinite(got[finite]).all():
        return math.inf
    # What fills a mask would drown the other numbers.
    least = want[finite].min(initial=0)
    masked = finite & (least <= _MASK) & (np.abs(want - least) <= -least / 100)
    parts = (masked, finite & ~masked) if np.count_nonzero(masked) > 1 else (finite,)
    norms = [(float(np.linalg.norm(got[part] - want[part])), float(np.linalg.norm(want[part]))) for part in parts]
    return max(off / size if size else math.inf if off else 0.0 for off, size in norms)
