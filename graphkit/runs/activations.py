"""A run of a model: its outputs, every value's statistics, and any value's array on demand."""

import copy
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from numbers import Integral
from typing import TYPE_CHECKING, Any

from graphkit.errors import GraphkitError
from graphkit.frames import from_rows
from graphkit.infer.analysis import Analysis
from graphkit.ir import Expr, Node, Value, dtypes
from graphkit.ir.lookup import find_values
from graphkit.messages import counted, listed
from graphkit.ops.traits import is_random
from graphkit.runs.births import birth_of, verdict
from graphkit.runs.counterparts import counterparts
from graphkit.runs.feeding import candidate_feeds, check_timeout, given_inputs
from graphkit.runs.recording import Recording, count_aloud, recompute, record
from graphkit.runs.statistics import Statistics, measure
from graphkit.runtime.base import Feeds
from graphkit.runtime.process import ProcessLost, Progress, isolated
from graphkit.runtime.rounding import plain_runtime_caveat
from graphkit.runtime.sharing import SharedDocument, shared
from graphkit.runtime.staging import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    import pandas as pd

# Whoever asks for one value soon asks for those around it, so this much of them is fetched along.
_NEIGHBOUR_BYTES = 2**25
_NUMBER_COLUMNS = dict.fromkeys(["min", "max", "mean", "std"], "float64") | dict.fromkeys(
    ["zeros", "nan", "inf"], "int64"
)
_FURTHER_COLUMNS = {"smallest": "float64", "visits": "int64"}


@dataclass(frozen=True, slots=True)
class NodeFailure:
    node: Node = field(repr=False)
    message: str


@dataclass(frozen=True, slots=True)
class _Setting:
    """All that makes the run come out the same again. `seeded` names the inputs that the user did not give."""

    feeds: Feeds
    seeded: list[str]
    seed: int
    timeout: float | None


def run(
    analysis: Analysis,
    inputs: Any = None,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    *,
    timeout: float | None = None,
    progress: Progress | None = None,
    partial: bool = False,
) -> "Activations":
    """A node that fails raises a GraphkitError; with `partial`, the result has it as `failure`, and the values so far.

    `progress(done, total)` is called in this thread, and what it raises stops the run.
    """
    check_timeout(timeout)
    model = counterparts(analysis).onnx
    given = copy.deepcopy(given_inputs(model, inputs))  # The caller may write into its arrays before a later fetch.
    attempts: list[tuple[_Setting, Recording]] = []
    with shared(model.document) as document:
        for feeds in candidate_feeds(model, given, seed, sizes):
            setting = _Setting(feeds, [name for name in feeds if name not in given], int(seed), timeout)
            recording = _record(document, setting, progress)
            if recording.stop is None:
                attempts = [(setting, recording)]
                break
            attempts = attempts or [(setting, recording)]
    result = Activations(analysis, *attempts[0])
    if result.failure and not partial:
        raise GraphkitError(f"{result.failure.message} run(partial=True) shows the values before it.")
    return result


def _record(document: SharedDocument, setting: _Setting, progress: Progress | None) -> Recording:
    arguments, timeout = (document, setting.feeds, setting.seed), setting.timeout
    try:
        return isolated(record, *arguments, timeout=timeout, progress=progress)
    except ProcessLost as error:
        if not error.crashed:
            raise ProcessLost(f"the run did not finish: {error}", timed_out=error.timed_out) from error
        cause = str(error)
    reached = [-1]
    with suppress(GraphkitError):
        isolated(count_aloud, *arguments, timeout=timeout, progress=lambda done, _: reached.__setitem__(0, done))
        raise ProcessLost("the crash did not come again")
    return isolated(record, *arguments, (reached[0], cause), timeout=timeout, progress=progress)


class Activations:
    """`statistics` has the values that were computed, and `births` their NaN and infinities, both in that order."""

    def __init__(self, analysis: Analysis, setting: _Setting, recording: Recording) -> None:
        self.analysis, self._setting, self._recording = analysis, setting, recording
        self._model = model = counterparts(analysis)
        self.inputs = dict(setting.feeds)
        place = {row: place for place, row in enumerate(recording.statistics)}
        computed = sorted(
            (value for value, row in model.rows.items() if row in place), key=lambda v: place[model.rows[v]]
        )
        self.statistics: dict[Value, Statistics] = {
            value: recording.statistics[model.rows[value]] for value in computed
        }
        self.births = tuple(birth_of(trail, model) for trail in recording.trails)
        self.failure = self._failure()
        self._fetched: dict[tuple[int, int], Any] = {}

    def _failure(self) -> NodeFailure | None:
        if (stop := self._recording.stop) is None:
            return None
        failed = self._model.nodes[stop.node]
        node = self._model.original_node(failed)
        scope = self.analysis.wiring.scope_of.get(node)
        message = node.label + (f" in {scope.path}" if scope and scope.path else "")
        message += " fails" if node is failed else f" fails, in the {failed.op} of its lowering,"
        message += f" on {listed(stop.operands)}" if stop.operands else ""
        message = f"{message.rstrip(',')}: {stop.cause.rstrip('. ')}."
        if self._setting.seeded:
            message += f" No seeded {listed(map(repr, self._setting.seeded))} got past it; real inputs may."
        return NodeFailure(node, message)

    @cached_property
    def outputs(self) -> dict[str, Any]:
        """An array, a list for a sequence, or None for an empty optional. Empty after a failure."""
        names = (port.name for port in self._model.onnx.document.graph.outputs)
        return dict(zip(names, self._recording.outputs, strict=False))

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The number that each symbolic size had; one that changed from visit to visit is left out."""
        seen: dict[str, set[int | None]] = {}
        for value, found in self.statistics.items():
            fact = self.analysis.fact(value)
            pairs: list[tuple[Any, Any]] = list(zip(fact.tensor_shape or (), found.shape or (), strict=False))
            if fact.items and len(fact.items) == 1 and not fact.container and isinstance(found.min, int):
                pairs.append((fact.items[0], found.min if found.min == found.max else None))
            for size, number in pairs:
                if isinstance(size, Expr) and (name := str(size)) in size.names:
                    seen.setdefault(name, set()).add(number)
        return {name: number for name, (number, *others) in seen.items() if number is not None and not others}

    @cached_property
    def caveats(self) -> tuple[str, ...]:
        return tuple(filter(None, self._caveats()))

    def _caveats(self) -> Iterator[str]:
        model, setting, onnx = self._model, self._setting, self._model.onnx
        random = [node for node in model.nodes if not node.domain and is_random(node, onnx.inputs(node))]
        if not self.failure and not random:
            yield plain_runtime_caveat(onnx, setting.feeds, self.outputs, setting.timeout or DEFAULT_TIMEOUT)
        if setting.seeded and not all(birth.harmless for birth in self.births):
            yield f"The numbers in {listed(map(repr, setting.seeded))} are seeded, and real ones may do otherwise."
        if nodes := [model.original_node(model.nodes[row]).label for row in self._recording.by_reference]:
            yield f"onnxruntime has no kernel for {listed(nodes, 'or', 3)}; the reference evaluator took its place."
        if random:
            labels = listed(dict.fromkeys(model.original_node(node).label for node in random), limit=3)
            yield f"The random numbers of {labels} follow from seed=, and are not those of another runtime."
        if onnx is not self.analysis:
            yield from (f"{remark.message[:1].upper()}{remark.message[1:]}." for remark in onnx.document.remarks)

    @property
    def summary(self) -> str:
        if self.failure:
            is_harmed = not all(birth.harmless for birth in self.births)
            return f"{self.failure.message} {verdict(self.births)}" if is_harmed else self.failure.message
        inputs = "seeded inputs" if self._setting.seeded else "the inputs given"
        return f"{counted(len(self.statistics), 'value')} on {inputs}. {verdict(self.births)}"

    def table(self) -> "pd.DataFrame":
        """A row for each value, in the order of computing; those that never were come last, with no visits."""
        never = (value for value in self.analysis.wiring.values() if value not in self.statistics)
        found = self.statistics | {value: Statistics(self.analysis.fact(value).dtype, visits=0) for value in never}
        columns = ["name", "dtype", "shape", *_NUMBER_COLUMNS, *_FURTHER_COLUMNS, "graph", "producer"]
        rows = (
            (value.name, *one[:11], value.scope.path, value.producer and value.producer.handle)
            for value, one in found.items()
        )
        return from_rows(rows, columns).astype(_NUMBER_COLUMNS | _FURTHER_COLUMNS)

    def __getitem__(self, name: str) -> Any:
        return self.array(name)

    def array(self, value: Value | str, visit: int = -1, *, version: int = -1) -> Any:
        """What a value held on one `visit`, by default the last. It is computed again from the same inputs.

        A name may be "graph/name". Of a name that its graph writes several times, `version` picks a write.
        """
        if not isinstance(value, Value):
            (versions,) = find_values(self.analysis.wiring, [value])
            value = versions[_index(version, len(versions), "version", f"{value!r} is written")]
        if value not in self.statistics:
            if value.tensor is not None:
                return value.tensor.numpy().copy()
            raise GraphkitError(f"{value.name!r} was never computed: {self._why_never(value)}")
        found, row = self.statistics[value], self._model.rows[value]
        key = row, _index(visit, found.visits, "visit", f"{value.name!r} was computed")
        own = self._model.values[row]
        if own.scope.path == "" and own.origin == "input" and own.name in self._setting.feeds:
            return copy.deepcopy(self._setting.feeds[own.name])
        if tensor := own.constant:
            return tensor.numpy().copy()
        item = copy.deepcopy(self._fetched[key]) if key in self._fetched else self._fetch(*key)
        if found.visits == 1 and _differs(measure(item), found):
            warnings.warn(
                f"{value.name!r} came out otherwise this time, so its statistics are not of this array", stacklevel=2
            )
        return item

    def _fetch(self, row: int, visit: int) -> Any:
        setting, statistics = self._setting, self._recording.statistics
        visits = {other: visit for other in self._neighbours(row) if statistics[other].visits == statistics[row].visits}
        with shared(self._model.onnx.document) as document:
            found = isolated(
                recompute, document, setting.feeds, setting.seed, visits | {row: visit}, timeout=setting.timeout
            )
        if row not in found:
            raise GraphkitError(
                f"the model took another course this time, and did not compute {self._model.values[row].name!r}"
            )
        self._fetched = {(other, visit): found[other] for other in visits if other in found}
        return copy.deepcopy(found[row]) if row in visits else found[row]

    def _neighbours(self, row: int) -> Iterator[int]:
        """The value and those computed around it in its graph, short of a node that may take long."""
        values, statistics = self._model.values, self._recording.statistics
        rows, scope = list(statistics), values[row].scope
        place, left = rows.index(row), _NEIGHBOUR_BYTES

        def side(others: list[int]) -> Iterator[int]:
            for other in others:
                if values[other].scope is not scope and not values[other].tensor:
                    return
                if values[other].producer and not values[other].constant:
                    yield other

        for pair in zip_longest([row, *side(rows[place + 1 :])], side(rows[:place][::-1])):
            for other in (one for one in pair if one is not None):
                found = statistics[other]
                left -= found.size // found.visits * dtypes.to_numpy(found.dtype or "float64").itemsize
                if left < 0:
                    return
                yield other

    def _why_never(self, value: Value) -> str:
        if value not in self._model.rows:
            return "the lowering to ONNX left it out, as it is no tensor or no output depends on it"
        if self.failure:
            return f"the run stopped at {self.failure.node.label}"
        return f"{value.scope.path} did not run on these inputs" if value.scope.path else "nothing reads or writes it"

    def __repr__(self) -> str:
        return "\n".join([f"Run: {self.summary}", *self.caveats])


def _index(chosen: Any, count: int, option: str, subject: str) -> int:
    if not isinstance(chosen, Integral) or not -count <= int(chosen) < count:
        raise GraphkitError(f"{subject} {counted(count, 'time')}, so there is no {option}={chosen!r}")
    return int(chosen) % count


def _differs(now: Statistics, then: Statistics) -> bool:
    """Sums may differ in their last digits, as those of a transposed array were taken in another order."""
    exact = ("shape", "min", "max", "zeros", "nan", "inf")
    is_near = math.isclose(now.mean or 0, then.mean or 0, abs_tol=1e-4 * (then.std or 0), rel_tol=1e-4)
    return not is_near or any(getattr(now, name) != getattr(then, name) for name in exact)
