"""Profiling a model: tag it, record its runs, and trace the kernels back."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from graphkit import infer
from graphkit.convert.counterparts import counterparts
from graphkit.errors import GraphkitError, check_flag
from graphkit.infer import Analysis
from graphkit.infer.given_sizes import sizes_in
from graphkit.ir import Node, Wiring
from graphkit.runs.feeding import candidate_feeds, check_timeout, given_inputs
from graphkit.runs.profiling.ledger import Ledger
from graphkit.runs.profiling.measurements import Measurements
from graphkit.runs.profiling.profiles import Profile
from graphkit.runs.profiling.recording import Recording, record
from graphkit.runs.profiling.tagging import Tagged
from graphkit.runs.profiling.trace import read_runs
from graphkit.runtime.base import Feeds
from graphkit.runtime.inputs import Seeder
from graphkit.runtime.instrumenting import read_structure
from graphkit.runtime.process import ProcessLost, isolated
from graphkit.runtime.staging import staged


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
    ledger = Ledger(result, paths, infer.analyze(tagged.document), kernels, measured, shapes)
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
    """In a PyTorch or Caffe2 graph. What unpacks a list only hands on the work of the node that made it."""
    if node not in wiring.scope_of:
        return ()
    if node.op in ("ListUnpack", "TupleUnpack") and (packed := wiring.operand(node, 0)) is not None:
        node = packed.producer or node
    return (*reversed([scope.owner for scope in wiring.scope_of[node].outwards() if scope.owner]), node)
