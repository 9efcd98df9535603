"""A model's profile: each kernel's time and memory, handed to the nodes that it stands for."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from graphkit import infer
from graphkit.errors import GraphkitError, check_flag
from graphkit.infer import Analysis
from graphkit.infer.given_sizes import sizes_in, with_shapes
from graphkit.infer.size_labels import with_labels
from graphkit.ir import Node, Shape, Value, Wiring
from graphkit.ir.dims import product, total
from graphkit.messages import counted, listed
from graphkit.ops.traits import RESHAPING, SHAPE_READERS
from graphkit.runs.counterparts import counterparts
from graphkit.runs.feeding import candidate_feeds, check_timeout, given_inputs
from graphkit.runs.profiling.attribution import LAYOUT_CHANGES, Attribution
from graphkit.runs.profiling.measurements import Measurements
from graphkit.runs.profiling.memory import live_bytes
from graphkit.runs.profiling.recording import Recording, record
from graphkit.runs.profiling.tagging import Tagged
from graphkit.runs.profiling.trace import read_runs
from graphkit.runtime.base import Feeds
from graphkit.runtime.inputs import Seeder
from graphkit.runtime.instrumenting import read_structure
from graphkit.runtime.process import ProcessLost, isolated
from graphkit.runtime.staging import staged

_NO_WORK = RESHAPING | SHAPE_READERS | {"Identity", "Dropout", "Transpose", "If"}  # Once they are fused.
_NOTABLE_GAP = 1.5
_NOTABLE_SHARE = 0.01
_ADDITIONS = (
    ("cast", {"Cast"}, "where it has no float16 kernel"),
    ("layout change", LAYOUT_CHANGES, "to suit its kernels"),
)


@dataclass(slots=True)
class Profile:
    """Times are those of one run. A node's `seconds` leave out the nodes in its subgraphs or its function, so they and
    the `unattributed` ones, by what took them, add up to the whole. They are NaN where the profiler saw nothing.

    `paths` has the same seconds for each node behind the calls, Loops and Ifs that lead to it. `kernels` names what ran
    for a node, and `notes` says how that was shared, or why nothing ran. `run_seconds` is a run without the profiler.
    """

    analysis: Analysis
    run_seconds: float
    repeats: int
    sizes: dict[str, int] = field(default_factory=dict)
    seconds: dict[Node, float] = field(default_factory=dict)
    paths: dict[tuple[Node, ...], float] = field(default_factory=dict)
    unattributed: dict[str, float] = field(default_factory=dict)
    calls: dict[Node, int] = field(default_factory=dict)
    kernels: dict[Node, str] = field(default_factory=dict)
    notes: dict[Node, str] = field(default_factory=dict)
    live_bytes: dict[Node, int] = field(default_factory=dict)
    peak_bytes: int = 0
    peak_node: Node | None = None
    caveats: tuple[str, ...] = ()

    @property
    def whole_seconds(self) -> float:
        return sum(self.paths.values()) + sum(self.unattributed.values())

    def total_seconds(self) -> dict[Node, float]:
        """With the nodes in each one's subgraphs or function."""
        totals = dict(self.seconds)
        for (*around, _), seconds in self.paths.items():
            for node in around:
                totals[node] += seconds
        return totals

    @property
    def summary(self) -> str:
        runs = f"the median of {counted(self.repeats, 'run')}" if self.repeats > 1 else "one run"
        peak = f" at {self.peak_node.label}" if self.peak_node else ""
        memory = f"peak{peak} with {counted(self.peak_bytes, 'byte')}" if self.live_bytes else "were not measured"
        sizes = listed(f"{with_labels(self.analysis, name)} = {number}" for name, number in self.sizes.items())
        return (
            f"{f'At {sizes}, the' if sizes else 'The'} kernels take {self.whole_seconds * 1e3:,.3f} ms ({runs}), and a "
            f"run without the profiler {self.run_seconds * 1e3:,.3f} ms. Activations {memory}."
        )


def profile(
    analysis: Analysis,
    inputs: Any = None,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    *,
    optimize: bool = False,
    timeout: float | None = None,
) -> Profile:
    """Runs the model in the worker process, for about a second if it is quick. Inputs not given are seeded."""
    check_timeout(timeout)
    check_flag("optimize", optimize)
    lowering = counterparts(analysis)
    runnable = lowering.onnx
    tagged = Tagged(runnable.wiring)
    trials = candidate_feeds(runnable, given_inputs(runnable, inputs), seed, sizes)
    with staged(tagged.document) as model:
        if model.failure:
            raise GraphkitError(f"cannot profile the model: {tagged.untagged(model.failure.message)}")
        feeds, recording = _first_recording(Path(model.path), runnable, tagged, trials, optimize, timeout)
        kernels = Wiring(read_structure(recording.graph))
        with recording.trace.open(encoding="utf-8", errors="replace") as lines:
            measured = Measurements.of(read_runs(lines, kernels))
    shapes = measured.shapes() | {tag: array.shape for tag, array in feeds.items() if hasattr(array, "shape")}
    seen = {tagged.values[tag]: shape for tag, shape in shapes.items() if tag in tagged.values}
    paths = tagged.paths
    if runnable is not analysis:
        paths = {tag: _path_to(analysis.wiring, lowering.original_node(path[-1])) for tag, path in paths.items()}
        seen = {
            value: seen[lowering.values[row]] for value, row in lowering.rows.items() if lowering.values[row] in seen
        }
    result = Profile(analysis, recording.plain_seconds, measured.repeats, sizes_in(analysis, seen))
    ledger = _Ledger(result, paths, infer.analyze(tagged.document), kernels, measured, shapes)
    ledger.enter_times(recording.first_seconds)
    ledger.enter_memory(feeds)
    result.caveats = tuple(ledger.caveats())
    return result


def _first_recording(
    path: Path, analysis: Analysis, tagged: Tagged, trials: Iterator[Feeds], optimize: bool, timeout: float | None
) -> tuple[Feeds, Recording]:
    """Of the first set of inputs that the model runs on."""
    refusals = []
    for trial in trials:
        feeds = {tagged.inputs[name]: array for name, array in trial.items()}
        try:
            outcome = isolated(record, path, feeds, optimize, timeout=timeout)
        except ProcessLost as error:
            raise GraphkitError(f"cannot profile the model: {error}") from error
        if isinstance(outcome, Recording):
            return feeds, outcome
        refusal = f"onnxruntime cannot {outcome.stage} the model: {tagged.untagged(outcome.message)}"
        advice = Seeder(analysis, trial, {}, {}).size_advice() if outcome.stage == "run" else ""
        refusals.append(f"{refusal}.{advice}" if advice else refusal)
        if outcome.stage == "load":
            break
    raise GraphkitError(refusals[0])


def _path_to(wiring: Wiring, node: Node) -> tuple[Node, ...]:
    """In a TorchScript or Caffe2 graph. What unpacks a list only hands on the work of the node that made it."""
    if node not in wiring.scope_of:
        return ()
    if node.op in ("ListUnpack", "TupleUnpack") and (packed := wiring.operand(node, 0)) is not None:
        node = packed.producer or node
    return (*reversed([scope.owner for scope in wiring.scope_of[node].outwards() if scope.owner]), node)


class _Ledger:
    """Fills a profile in. A "copy" is a node of the tagged model; `paths` leads from its name to the user's node."""

    def __init__(
        self,
        result: Profile,
        paths: Mapping[str, tuple[Node, ...]],
        tagged: Analysis,
        kernels: Wiring,
        measured: Measurements,
        shapes: Mapping[str, Shape],
    ) -> None:
        self._result, self._paths, self._tagged, self._kernels = result, paths, tagged, kernels
        self._measured, self._shapes = measured, shapes
        self._attribution = Attribution(tagged, kernels)
        self._shares = {kernel: self._split(list(copies)) for kernel, copies in self._attribution.nodes.items()}

    @cached_property
    def _work(self) -> dict[Node, int | None]:
        """Each copy's multiply-adds and the elements that it writes."""
        values = self._tagged.wiring.values()
        shapes: dict[Value, Shape] = {value: self._shapes[value.name] for value in values if value.name in self._shapes}
        sized = with_shapes(self._tagged, sizes_in(self._tagged, shapes), shapes)
        work = {}
        for copy, cost in infer.costs(sized).items():
            written = (None if fact.shape is None else product(fact.shape) for fact in sized.outputs(copy)[:1])
            amount = 0 if copy.op in _NO_WORK else total([cost.macs, *written])
            work[copy] = amount if isinstance(amount, int) else None
        return work

    def _split(self, copies: Sequence[Node]) -> dict[tuple[Node, ...], float]:
        """By work, or evenly where that is not known."""
        copies = [copy for copy in copies if self._paths.get(copy.name)]
        work = [self._work[copy] for copy in copies] if len(copies) > 1 else [1] * len(copies)
        if None in work or not any(work):
            work = [int(amount != 0 or not any(work)) for amount in work]
        shares: dict[tuple[Node, ...], float] = defaultdict(float)
        for copy, amount in zip(copies, work, strict=True):
            shares[self._paths[copy.name]] += (amount or 0) / sum(filter(None, work))
        return shares

    def enter_times(self, first_seconds: float) -> None:
        result, measured = self._result, self._measured
        for kernel, seconds in measured.seconds.items():
            if isinstance(kernel, str) or not self._shares[kernel]:
                op = kernel if isinstance(kernel, str) else kernel.op
                result.unattributed[op] = result.unattributed.get(op, 0.0) + seconds
                continue
            for path, share in self._shares[kernel].items():
                result.paths[path] = result.paths.get(path, 0.0) + share * seconds
        if not measured.last.complete:
            result.unattributed["not recorded"] = measured.unrecorded_seconds(first_seconds)
        result.seconds = dict.fromkeys(result.analysis.wiring.nodes(), 0.0)
        for path, seconds in result.paths.items():
            result.seconds[path[-1]] += seconds
        self._enter_kernels()
        self._explain_idle_nodes()

    def _enter_kernels(self) -> None:
        result, calls = self._result, self._measured.calls()
        ran: dict[Node, list[Node]] = defaultdict(list)
        visits: Counter[tuple[Node, ...]] = Counter()
        for kernel, shares in self._shares.items():
            if kernel not in self._measured.seconds:
                continue
            for path, share in shares.items():
                ran[path[-1]].append(kernel)
                visits[path] = max(visits[path], calls[kernel])
                if len(shares) > 1 and kernel not in self._attribution.helpers:
                    others = listed((repr(other[-1].handle) for other in shares if other != path), limit=4)
                    result.notes.setdefault(path[-1], f"{share:.0%} of one {_title(kernel)}, shared with {others}")
        result.kernels = {node: " + ".join(dict.fromkeys(map(_title, kernels))) for node, kernels in ran.items()}
        for path, count in visits.items():
            result.calls[path[-1]] = result.calls.get(path[-1], 0) + count

    def _explain_idle_nodes(self) -> None:
        result = self._result
        loaded = {path[-1] for shares in self._shares.values() for path in shares}
        copies = self._tagged.wiring.nodes()
        is_folded = {
            path[-1]: copy in self._attribution.folded for copy in copies if (path := self._paths.get(copy.name))
        }
        entered = {node for path in result.paths for node in path[:-1]}
        for node in result.seconds.keys() - result.kernels.keys():
            if node in loaded and not self._measured.last.complete:
                result.seconds[node], result.notes[node] = math.nan, "not recorded"
            elif node in entered:
                result.notes[node] = "its time is on the nodes inside it"
            elif node in loaded or node not in is_folded:
                is_lowered = node not in loaded and not result.analysis.document.is_onnx
                result.notes[node] = "needs no kernel" if is_lowered else "not run"
            else:
                result.notes[node] = "constant" if is_folded[node] else "removed by the runtime"

    def enter_memory(self, feeds: Feeds) -> None:
        result, last = self._result, self._measured.last
        if not last.complete:
            return
        inputs = {value: getattr(feeds.get(value.name), "nbytes", 0) for value in self._kernels.main.inputs}
        for kernel, size in live_bytes(self._kernels, last.parts[0], inputs).items():
            shares = self._shares[kernel]
            for node in (node for path in shares for node in path):
                result.live_bytes[node] = max(result.live_bytes.get(node, 0), size)
            if size > result.peak_bytes:
                result.peak_bytes = size
                result.peak_node = max(shares, key=shares.__getitem__)[-1] if shares else None

    def caveats(self) -> Iterator[str]:
        result, measured, whole = self._result, self._measured, self._result.whole_seconds
        if not measured.last.complete:
            yield "the profiler ran out of room for events within one run, so memory and the later calls are not known"
        if not measured.repeats:
            yield "only the first run was measured, and that includes warming up"
        if measured.is_unsteady:
            yield "the times varied widely between runs, as on a busy machine, so a node may seem slower than it is"
        if whole > _NOTABLE_GAP * result.run_seconds:
            yield "profiling adds a few microseconds to each kernel, so the quickest nodes seem slower than they are"
        for noun, ops, why in _ADDITIONS:
            added = [kernel for kernel in self._attribution.helpers if kernel.op in ops]
            if (seconds := sum(measured.seconds.get(kernel, 0.0) for kernel in added)) > _NOTABLE_SHARE * whole:
                yield (
                    f"the runtime adds {counted(len(added), noun)} {why}; that is {seconds / whole:.0%} of the time, "
                    "and counts for the nodes beside them"
                )
        if any(len(shares) > 1 for shares in self._shares.values()):
            yield "a fused kernel's time is shared by each node's multiply-adds and elements, which is an estimate"
        if any(
            call.kernel and len(call.results) < sum(map(bool, call.kernel.outputs)) for call in measured.last.walk()
        ):
            yield "sequences and maps are left out of the memory"


def _title(kernel: Node) -> str:
    return f"NCHWc {kernel.op}" if kernel.domain.endswith("nchwc") else kernel.op
