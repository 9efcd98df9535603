"""A run of a model: its outputs, every value's statistics, and any value's array on demand."""

import copy
import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from graphkit.convert.counterparts import Counterparts
from graphkit.errors import GraphkitError
from graphkit.frames import from_rows
from graphkit.infer.analysis import Analysis
from graphkit.infer.given_sizes import sizes_in
from graphkit.infer.size_labels import with_labels
from graphkit.ir import Node, Value
from graphkit.ir.lookup import value_finder
from graphkit.messages import counted, listed
from graphkit.runs.births import Birth, births_of, verdict
from graphkit.runs.caveats import caveats, refused_whole
from graphkit.runs.elsewhere import Engine
from graphkit.runs.feeding import candidate_feeds, check_timeout, given_inputs
from graphkit.runs.fetching import Fetcher, Setting
from graphkit.runs.lowering import counterparts_for
from graphkit.runs.recording import Recording, count_aloud, record
from graphkit.runs.statistics import Statistics, measure
from graphkit.runtime.backends import runtime_named
from graphkit.runtime.base import Failure
from graphkit.runtime.inputs import Seeder
from graphkit.runtime.process import ProcessLost, Progress, isolated
from graphkit.runtime.sharing import SharedDocument, shared

if TYPE_CHECKING:
    import pandas as pd

_NUMBER_COLUMNS = {
    **dict.fromkeys(["min", "max", "mean", "std"], "float64"),
    **dict.fromkeys(["zeros", "nan", "inf"], "int64"),
    "smallest": "float64",
    "visits": "int64",
}
# Each costs a new process.
_MOST_CRASHES = 2


@dataclass(frozen=True, slots=True)
class NodeFailure:
    node: Node = field(repr=False)
    message: str


def run(
    analysis: Analysis,
    inputs: Any = None,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    *,
    timeout: float | None = None,
    progress: Progress | None = None,
    partial: bool = False,
    runtime: str = "onnxruntime",
) -> "Activations":
    """A node that fails raises a GraphkitError; with `partial`, the result has it as `failure`, and the values so far.

    `progress(done, total)` is called in this thread, and what it raises stops the run.
    """
    check_timeout(timeout)
    chosen = runtime_named(runtime)
    model = counterparts_for(analysis, inputs)
    given = copy.deepcopy(given_inputs(model.onnx, inputs))  # The caller may write into its arrays before a fetch.
    furthest: tuple[Setting, Recording] | None = None
    crashes = 0
    with shared(model.onnx.document) as document:
        for feeds in candidate_feeds(model.onnx, given, seed, sizes):
            engine = Engine.of(chosen, model.onnx, feeds, timeout)
            crashes += isinstance(engine.whole, Failure) and engine.whole.stage == "crash"
            if crashes > _MOST_CRASHES:
                break
            if furthest and isinstance(engine.whole, Failure):  # Node by node is slow there, and once shows where.
                continue
            setting = Setting(feeds, [name for name in feeds if name not in given], int(seed), timeout, engine)
            recording = _record(document, setting, progress)
            if furthest is None or recording.stop is None or len(recording.statistics) > len(furthest[1].statistics):
                furthest = setting, recording
            if isinstance(engine.whole, Failure) and recording.stop is None and engine.whole.stage != "load":
                continue
            if recording.stop is None or recording.stop.is_refusal:
                break
    assert furthest is not None
    result = Activations(analysis, model, *furthest)
    if result.failure and not partial:
        raise GraphkitError(f"{result.summary} run(partial=True) shows the values before it.")
    if isinstance(whole := furthest[0].engine.whole, Failure) and not partial:
        raise GraphkitError(f"{refused_whole(chosen, whole)} run(partial=True) shows the values of single nodes.")
    return result


def _record(document: SharedDocument, setting: Setting, progress: Progress | None) -> Recording:
    """After a crash, a second run finds the node, and a third stops short of it."""
    arguments, timeout = (document, dict(setting.feeds), setting.seed, setting.engine), setting.timeout
    try:
        return isolated(record, *arguments, timeout=timeout, progress=progress)
    except ProcessLost as error:
        lost = ProcessLost(f"the run did not finish: {error}", timed_out=error.timed_out)
        if not error.crashed:
            raise lost from error
    begun = [0]
    try:
        isolated(count_aloud, *arguments, timeout=timeout, progress=lambda done, _: begun.__setitem__(0, done))
    except ProcessLost as error:
        if error.crashed:
            return isolated(record, *arguments, (begun[0], str(error)), timeout=timeout, progress=progress)
    raise lost


class Activations:
    """`statistics` has the values that were computed, in that order. `births` has their NaN and infinities."""

    def __init__(self, analysis: Analysis, model: Counterparts, setting: Setting, recording: Recording) -> None:
        self.analysis, self._model, self._setting, self._recording = analysis, model, setting, recording
        places = {row: place for place, row in enumerate(recording.statistics)}
        computed = sorted((pair for pair in model.rows.items() if pair[1] in places), key=lambda pair: places[pair[1]])
        self.statistics: dict[Value, Statistics] = {value: recording.statistics[row] for value, row in computed}
        self.births = births_of(recording.born, recording.statistics, model)
        self.failure = self._failure()
        self._fetcher = Fetcher(model, setting, recording.statistics)

    def _failure(self) -> NodeFailure | None:
        if (stop := self._recording.stop) is None:
            return None
        failed = self._model.nodes[stop.node]
        node = self._model.original_node(failed)
        scope = self.analysis.wiring.scope_of.get(node)
        message = node.label + (f" in {scope.path}" if scope and scope.path else "")
        message += " fails" if node is failed else f" fails, in the {failed.op} of its lowering,"
        message += "" if self._setting.engine.is_default else f" in {self._setting.engine.runtime.name}"
        message += f" on {listed(stop.operands)}" if stop.operands else ""
        message = f"{message.rstrip(',')}: {stop.cause.rstrip('. ')}."
        if stop.is_refusal:
            engine = self._setting.engine
            hint = "see diagnose() and fix()" if engine.is_default else f"see diagnose(runtime={engine.runtime.name!r})"
            message += f" No input gets past it; {hint}."
        elif advice := Seeder(self._model.onnx, self._setting.feeds, {}, {}).size_advice():
            message += advice
        elif self._setting.seeded:
            message += f" No seeded {listed(map(repr, self._setting.seeded))} got past it; real inputs may."
        return NodeFailure(node, message)

    @property
    def needs_partial(self) -> bool:
        return self.failure is not None or isinstance(self._setting.engine.whole, Failure)

    @property
    def culprit(self) -> Birth | None:
        """Where the first NaN or infinity that does harm is born."""
        return next((birth for birth in self.births[:1] if not birth.harmless), None)

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """Given or seeded. They are read-only, as values are computed again from them."""
        return {name: _read_only(item) for name, item in self._setting.feeds.items()}

    @cached_property
    def outputs(self) -> dict[str, Any]:
        """An array, a list for a sequence, or None for an empty optional. Empty after a failure."""
        names = (port.name for port in self._model.onnx.document.graph.outputs)
        return dict(zip(names, self._recording.outputs, strict=False))

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The number that each named size had; one that changed from visit to visit is left out."""
        shapes = {value: found.shape for value, found in self.statistics.items() if found.shape is not None}
        return {with_labels(self.analysis, name): size for name, size in sizes_in(self.analysis, shapes).items()}

    @cached_property
    def caveats(self) -> tuple[str, ...]:
        return tuple(filter(None, caveats(self._model, self._setting, self._recording, self.culprit)))

    @property
    def summary(self) -> str:
        if self.failure:
            return f"{self.failure.message} {verdict(self.births)}" if self.culprit else self.failure.message
        seeded, feeds = self._setting.seeded, self._setting.feeds
        inputs = f"{'partly ' * (len(seeded) < len(feeds))}seeded inputs" if seeded else "the inputs given"
        inputs += "" if self._setting.engine.is_default else f", in {self._setting.engine.runtime.name}"
        return f"{counted(len(self.statistics), 'value')} on {inputs}. {verdict(self.births)}"

    def table(self) -> "pd.DataFrame":
        """A row for each value, in the order of computing; those that never were come last, with no visits."""
        never = (value for value in self.analysis.wiring.values() if value not in self.statistics)
        found = self.statistics | {value: Statistics(self.analysis.fact(value).dtype, visits=0) for value in never}
        columns = ["name", "dtype", "shape", *_NUMBER_COLUMNS, "graph", "producer"]
        rows = (
            (value.name, *one[: 2 + len(_NUMBER_COLUMNS)], value.scope.path, value.producer and value.producer.handle)
            for value, one in found.items()
        )
        return from_rows(rows, columns).astype(_NUMBER_COLUMNS)

    def __getitem__(self, name: str) -> Any:
        return self.array(name)

    def __contains__(self, name: object) -> bool:
        """Whether a value of this name, in any graph, was computed."""
        return isinstance(name, str) and name in self._computed_names

    @cached_property
    def _computed_names(self) -> set[str]:
        inner = (f"{value.scope.path}/{value.name}" for value in self.statistics if value.scope.path)
        return {*(value.name for value in self.statistics), *inner, *self.outputs}

    def array(
        self,
        value: Value | str,
        visit: int | Literal["all"] = -1,
        *,
        version: int = -1,
        progress: Progress | None = None,
    ) -> Any:
        """What a value held on one `visit`, by default the last; or a list for "all". It is computed again.

        A name may be "graph/name". Of a name that its graph writes several times, `version` picks a write.
        """
        value = self._value(value, version)
        visits = self._visits(value)
        if isinstance(visit, str) and visit == "all":
            return self._arrays([(value, one) for one in range(visits)], progress)
        return self._arrays([(value, _index(visit, visits, "visit", f"{value.name!r} was computed"))], progress)[0]

    def arrays(self, names: Iterable[str], *, progress: Progress | None = None) -> dict[str, Any]:
        """As `run[name]` for each, in one pass through the model."""
        values = {name: self._value(name, -1) for name in ([names] if isinstance(names, str) else names)}
        wanted = [(value, self._visits(value) - 1) for value in values.values()]
        return dict(zip(values, self._arrays(wanted, progress), strict=True))

    @cached_property
    def _find(self) -> Callable[[str], list[Value]]:
        return value_finder(self.analysis.wiring)

    def _value(self, name: Value | str, version: int) -> Value:
        if isinstance(name, Value):
            return name
        versions = self._find(name)
        return versions[_index(version, len(versions), "version", f"{name!r} is written")]

    def _visits(self, value: Value) -> int:
        return self.statistics[value].visits if value in self.statistics else 1

    def _arrays(self, wanted: list[tuple[Value, int]], progress: Progress | None) -> list[Any]:
        found = {pair: item for pair in wanted for item in self._stored(pair[0])}
        others = [pair for pair in wanted if pair not in found]
        fetched = self._fetcher.fetch([(self._model.rows[value], visit) for value, visit in others], progress)
        for (value, visit), item in zip(others, fetched, strict=True):
            found[value, visit] = item
            if self._visits(value) == 1 and _differs(measure(item), self.statistics[value]):
                message = f"{value.name!r} came out otherwise this time, so its statistics are not of this array"
                warnings.warn(message, stacklevel=3)
        return [found[pair] for pair in wanted]

    def _stored(self, value: Value) -> list[Any]:
        """The array, if it needs no computing."""
        if value not in self.statistics:
            if value.tensor is None:
                raise GraphkitError(f"{value.name!r} was never computed: {self._why_never(value)}")
            return [value.tensor.numpy().copy()]
        own = self._model.values[self._model.rows[value]]
        if own.scope is self._model.onnx.wiring.main and own.origin == "input" and own.name in self._setting.feeds:
            return [copy.deepcopy(self._setting.feeds[own.name])]
        return [tensor.numpy().copy()] if (tensor := own.constant) else []

    def _why_never(self, value: Value) -> str:
        if value not in self._model.rows:
            return "the lowering to ONNX left it out, as it is no tensor or no output depends on it"
        if any(scope.owner and scope.owner.domain for scope in value.scope.outwards()) and not self._model.is_lowered:
            return f"onnxruntime runs {value.scope.path} out of sight"
        if self.failure:
            return f"the run stopped at {self.failure.node.label}"
        return f"{value.scope.path} did not run on these inputs" if value.scope.path else "nothing reads or writes it"

    def __repr__(self) -> str:
        return "\n".join([f"Run: {self.summary}", *self.caveats])


def _read_only(item: Any) -> Any:
    if not isinstance(item, np.ndarray):
        return copy.deepcopy(item)
    view = item.view()
    view.flags.writeable = False
    return view


def _index(chosen: Any, count: int, option: str, subject: str) -> int:
    if not isinstance(chosen, Integral) or not -count <= int(chosen) < count:
        raise GraphkitError(f"{subject} {counted(count, 'time')}, so there is no {option}={chosen!r}")
    return int(chosen) % count


def _differs(now: Statistics, then: Statistics) -> bool:
    """Sums may differ in their last digits, as those of a transposed array were taken in another order."""
    exact = ("shape", "min", "max", "zeros", "nan", "inf")
    is_near = math.isclose(now.mean or 0, then.mean or 0, abs_tol=1e-4 * (then.std or 0), rel_tol=1e-4)
    return not is_near or any(getattr(now, name) != getattr(then, name) for name in exact)
