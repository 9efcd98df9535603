"""How far a converted model's outputs are from the original's, with every value rounded."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from graphkit import infer
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Patch, ValueInfo, apply_patches, dtypes
from graphkit.ir.traversal import ancestors
from graphkit.messages import percentage
from graphkit.ops.traits import MAY_BE_RANDOM, is_random, is_shape_result
from graphkit.repairs.precision.layout import CASTS, HALF
from graphkit.runs.activations import run
from graphkit.runtime.base import Failure, Feeds, Run
from graphkit.runtime.rounding import exactly_rounded
from graphkit.runtime.staging import DEFAULT_TIMEOUT, staged
from graphkit.runtime.tolerance import Tolerance, closeness

DEFAULT_TOLERANCE = 0.02
_MASK = -1e4
# Other inputs and other runtimes round differently, so a search aims to hold with errors this many times as large.
ROOM = 2

# For each set of inputs, the outputs.
_Results: TypeAlias = list[list[Any]]


@dataclass(frozen=True, slots=True)
class Measurement:
    """`error` is that of the worst output. `problem` is what is wrong that this number does not tell."""

    error: float
    output: str = ""
    problem: str = ""
    holds: bool = False
    has_room: bool = False
    is_made: bool = True

    def __str__(self) -> str:
        return self.problem or f"{self.output!r} is {percentage(self.error)} off"


class Checker:
    """Without a tolerance of the user's, each element must also be as close as `verify` asks.

    `scores` are compared besides the outputs. `blank` names those that show nothing on these inputs: they are empty,
    or zero or NaN throughout.
    """

    def __init__(self, analysis: Analysis, sets: Sequence[Feeds], tolerance: float | None) -> None:
        self._analysis, self._sets, self._is_elementwise = analysis, sets, tolerance is None
        self.tolerance = tolerance or DEFAULT_TOLERANCE
        self.scores = _scores(analysis)
        self.names = [*(port.name for port in analysis.document.graph.outputs), *self.scores]
        self.is_random = _with_seeds(analysis) is not analysis
        self._is_stepped = False
        if isinstance(expected := self._rounded(analysis), Failure):
            self._is_stepped = True  # Node by node, the reference evaluator stands in for missing kernels.
            if isinstance(expected := self._rounded(analysis), Failure):
                raise GraphkitError(f"to_float16 has to run the model, which fails: {expected.message}")
        self._expected = expected
        columns = dict(zip(self.names, zip(*expected, strict=True), strict=True))
        self.blank = [name for name, results in columns.items() if not any(map(_shows_something, results))]
        self._bounds = {name: Tolerance(precision=HALF).pooled(list(results)) for name, results in columns.items()}

    def measure(self, converted: Analysis) -> Measurement:
        return self._compared(self._rounded(converted))

    def plain_fault(self, converted: Analysis) -> str:
        """What goes wrong where the model is run as users will run it: the runtime's fusions can trip on Casts."""
        found = self._compared(self._run(self._exposed(_with_seeds(converted).document), optimize=True))
        is_faulty = found.is_made and found.error > ROOM * self.tolerance and self._holds_optimized
        return f"with onnxruntime's optimisations, {found}" if is_faulty else ""

    @cached_property
    def _holds_optimized(self) -> bool:
        return self._compared(self._run(self._exposed(_with_seeds(self._analysis).document), optimize=True)).holds

    def _exposed(self, document: Document) -> Document:
        graph = document.graph
        return replace(document, graph=replace(graph, outputs=(*graph.outputs, *map(ValueInfo, self.scores))))

    def _rounded(self, analysis: Analysis) -> _Results | Failure:
        if not self._is_stepped:
            return self._run(self._exposed(exactly_rounded(_with_seeds(analysis))))
        runs = [run(analysis, feeds, partial=True) for feeds in self._sets]
        failure = next((Failure("run", one.failure.message) for one in runs if one.failure), None)
        return failure or [[one.outputs[n] if n in one.outputs else one[n] for n in self.names] for one in runs]

    def _run(self, document: Document, optimize: bool = False) -> _Results | Failure:
        halves = {port.name for port in document.graph.inputs if port.type.dtype == HALF}
        sets = [{name: _halved(item) if name in halves else item for name, item in one.items()} for one in self._sets]
        with staged(document) as model:
            runs = model.run(sets, timeout=DEFAULT_TIMEOUT * len(sets), optimize=optimize)
        failure = next((one for one in runs if isinstance(one, Failure)), None)
        return failure or [one.outputs for one in runs if isinstance(one, Run)]

    def _compared(self, results: _Results | Failure) -> Measurement:
        if isinstance(results, Failure):
            return Measurement(math.inf, "", f"it does not run: {results.message}", is_made=results.stage != "limit")
        found = [
            self._of_output(*triple)
            for pair in zip(self._expected, results, strict=True)
            for triple in zip(self.names, *pair, strict=True)
        ]
        worst = max(found, key=lambda one: (not one.holds, one.error), default=Measurement(0, holds=True))
        return replace(worst, has_room=all(one.has_room for one in found))

    def _of_output(self, name: str, expected: Any, result: Any) -> Measurement:
        wanted, found = _arrays(expected), _arrays(result)
        if [array.shape for array in wanted] != [array.shape for array in found]:
            return Measurement(math.inf, name, f"{name!r} has another shape")
        error = max(map(_error, wanted, found), default=0.0)
        if math.isinf(error):
            is_finite = all(np.isfinite(array).all() for array in found if dtypes.is_float(array.dtype.name))
            what = "numbers where there were none" if is_finite else "NaN or infinity"
            return Measurement(error, name, f"{name!r} has {what}")
        floats = [pair for pair in zip(wanted, found, strict=True) if dtypes.is_float(pair[0].dtype.name)]

        def is_close(factor: int) -> bool:
            return not self._is_elementwise or all(_is_close(*pair, factor, self._bounds[name]) for pair in floats)

        if error <= self.tolerance and not is_close(1):
            return Measurement(error, name, f"some elements of {name!r} are off by more than float16's rounding")
        has_room = ROOM * error <= self.tolerance and is_close(ROOM)
        return Measurement(error, name, holds=error <= self.tolerance, has_room=has_room)


def _scores(analysis: Analysis) -> list[str]:
    """The floats that outputs of other types are decided from. A label stays the same while its scores go astray."""
    main = analysis.wiring.main

    def is_score(value: Any) -> bool:
        is_computed = value.producer is not None and value.producer.op not in CASTS and not value.constant
        return is_computed and dtypes.is_float(analysis.fact(value).dtype) and value.scope is main

    labels = [value for value in main.results if not dtypes.is_float(analysis.fact(value).dtype)]
    reached = ancestors(analysis.wiring, labels, stop=lambda value: is_score(value) or is_shape_result(value))
    return [value.name for value in reached if is_score(value) and not value.returned]


def _halved(item: Any) -> Any:
    if isinstance(item, list):
        return [_halved(member) for member in item]
    return None if item is None else item.astype(np.float16)


def _with_seeds(analysis: Analysis) -> Analysis:
    """So that both models draw the same random numbers."""
    candidates = (node for node in analysis.wiring.nodes() if node.op in MAY_BE_RANDOM and not node.attribute("seed"))
    drawing = [node for node in candidates if is_random(node, analysis.inputs(node))]
    seeded = {node: [node.with_attrs(seed=at if node.op == "Dropout" else 1.0 * at)] for at, node in enumerate(drawing)}
    return (
        infer.analyze(apply_patches(analysis.document, [Patch.replace_all(seeded)]), analysis) if seeded else analysis
    )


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


def _is_close(want: np.ndarray, got: np.ndarray, factor: int, bounds: Tolerance) -> bool:
    """With each error taken `factor` times."""
    with np.errstate(all="ignore"):
        magnified = np.where(np.isfinite(want), want + factor * (got.astype(np.float64) - want), got)
    return closeness(want, magnified, bounds, same_dtype=False).status != "different"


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
