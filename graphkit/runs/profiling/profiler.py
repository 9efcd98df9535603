"""Profiling a model: tag it, record its runs, and trace the kernels back."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from graphkit import infer
from graphkit.convert.counterparts import counterparts
from graphkit.errors import GraphkitError, check_flag
from graphkit.infer import Analysis
from graphkit.infer.given_sizes import sizes_in
from graphkit.ir import Node, Wiring
from graphkit.runs.feeding import candidate_feeds, check_timeout, given_inputs
from graphkit.runs.profiling.counters import Counted, count, enter_counted
from graphkit.runs.profiling.ledger import Ledger
from graphkit.runs.profiling.measurements import Measurements
from graphkit.runs.profiling.profiles import WHOLE_RUN, Profile
from graphkit.runs.profiling.recording import Recording, record
from graphkit.runs.profiling.tagging import Tagged
from graphkit.runs.profiling.trace import read_runs
from graphkit.runtime.backends import runtime_named
from graphkit.runtime.base import Failure, Feeds, Runtime
from graphkit.runtime.inputs import Seeder
from graphkit.runtime.instrumenting import read_structure
from graphkit.runtime.kernels import CPU
from graphkit.runtime.process import ProcessLost, isolated
from graphkit.runtime.staging import staged

# TensorRT, CoreML and the like make one kernel of many nodes, and onnxruntime cannot then show its graph.
_COMPILED = "contains compiled nodes"


def profile(
    analysis: Analysis,
    inputs: Any = None,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    *,
    optimize: bool = False,
    timeout: float | None = None,
    runtime: str = "onnxruntime",
) -> Profile:
    """Runs the model in the worker process, for about a second if it is quick. Inputs not given are seeded."""
    check_timeout(timeout)
    check_flag("optimize", optimize)
    chosen = runtime_named(runtime)
    lowering = counterparts(analysis)
    runnable = lowering.onnx
    tagged = Tagged(runnable.wiring)
    trials = candidate_feeds(runnable, given_inputs(runnable, inputs), seed, sizes)
    paths = tagged.paths
    if runnable is not analysis:
        paths = {tag: _path_to(analysis.wiring, lowering.original_node(path[-1])) for tag, path in paths.items()}
    # A runtime that tells nothing of its kernels needs no tags, and may count on the model's own names.
    is_tagged = bool(chosen.provider or chosen.open_counted)
    names = tagged.inputs if is_tagged else {name: name for name in tagged.inputs}
    with staged(tagged.document if is_tagged else runnable.document) as model:
        if model.failure:
            raise GraphkitError(f"cannot profile the model: {tagged.untagged(model.failure.message)}")
        measure = partial(_measure, chosen, Path(model.path), optimize, names)
        trial, recording = _first_recording(measure, chosen, runnable, tagged, trials, timeout)
        feeds = {tagged.inputs[name]: array for name, array in trial.items()}
        if isinstance(recording, Counted):
            fed = {tagged.values[tag]: array.shape for tag, array in feeds.items() if hasattr(array, "shape")}
            result = Profile(analysis, recording.run_seconds, recording.repeats, sizes_in(runnable, fed))
            enter_counted(result, recording, paths, Wiring(tagged.document), chosen.name)
            return _with_remarks(result, chosen, map(tagged.untagged, recording.remarks))
        kernels = Wiring(read_structure(recording.graph))
        with recording.trace.open(encoding="utf-8", errors="replace") as lines:
            measured = Measurements.of(read_runs(lines, kernels))
    shapes = measured.shapes() | {tag: array.shape for tag, array in feeds.items() if hasattr(array, "shape")}
    seen = {tagged.values[tag]: shape for tag, shape in shapes.items() if tag in tagged.values}
    if runnable is not analysis:
        seen = {
            value: seen[lowering.values[row]] for value, row in lowering.rows.items() if lowering.values[row] in seen
        }
    result = Profile(analysis, recording.plain_seconds, measured.repeats, sizes_in(analysis, seen))
    ledger = Ledger(result, paths, infer.analyze(tagged.document), kernels, measured, shapes)
    ledger.enter_times(recording.first_seconds)
    ledger.enter_memory(feeds)
    result.caveats = tuple(ledger.caveats())
    return _with_remarks(result, chosen, map(tagged.untagged, recording.remarks))


def _with_remarks(result: Profile, runtime: Runtime, remarks: Iterable[str]) -> Profile:
    result.runtime, result.caveats = runtime.name, (*remarks, *result.caveats)
    if runtime.provider not in (None, CPU) and WHOLE_RUN not in result.unattributed:
        result.caveats += ("times are taken on the host, so a device's kernel may show only the time to launch it",)
    return result


def _measure(
    runtime: Runtime, path: Path, optimize: bool, names: Mapping[str, str], trial: Feeds
) -> Recording | Counted | Failure:
    """In the worker process. `names` are those that the inputs have in the file."""
    feeds = {names[name]: array for name, array in trial.items()}
    found = record(runtime, path, feeds, optimize) if runtime.provider else None
    if found is None or (isinstance(found, Failure) and _COMPILED in found.message):
        return count(runtime, path, feeds, optimize)
    return found


def _first_recording(
    measure: Callable[[Feeds], Recording | Counted | Failure],
    runtime: Runtime,
    analysis: Analysis,
    tagged: Tagged,
    trials: Iterator[Feeds],
    timeout: float | None,
) -> tuple[Feeds, Recording | Counted]:
    """Of the first set of inputs that the model runs on."""
    refusals = []
    for trial in trials:
        try:
            outcome = isolated(measure, trial, timeout=timeout)
        except ProcessLost as error:
            raise GraphkitError(f"cannot profile the model: {error}") from error
        if not isinstance(outcome, Failure):
            return trial, outcome
        refusal = f"{runtime.name} cannot {outcome.stage} the model: {tagged.untagged(outcome.message)}"
        advice = Seeder(analysis, trial, {}, {}).size_advice() if outcome.stage == "run" else ""
        refusals.append(f"{refusal}.{advice}" if advice else refusal)
        if outcome.stage == "load":
            break
    raise GraphkitError(refusals[0])


def _path_to(wiring: Wiring, node: Node) -> tuple[Node, ...]:
    """In a PyTorch or Caffe2 graph. What unpacks a list only hands on the work of the node that made it."""
    if node not in wiring.scope_of:
        return ()
    if node.op in ("ListUnpack", "TupleUnpack") and (packed := wiring.operand(node, 0)) is not None:
        node = packed.producer or node
    return (*reversed([scope.owner for scope in wiring.scope_of[node].outwards() if scope.owner]), node)
