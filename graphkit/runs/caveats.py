"""What a run's numbers do not show: where the plain runtime does otherwise, and what was made up."""

from collections.abc import Iterable, Iterator

import numpy as np

from graphkit.convert.counterparts import Counterparts
from graphkit.infer.analysis import Analysis
from graphkit.infer.given_sizes import sizes_in
from graphkit.infer.requirements.clauses import holds
from graphkit.infer.requirements.stated import kept_conditions
from graphkit.ir import Node
from graphkit.messages import listed
from graphkit.ops.traits import MAY_BE_RANDOM, is_random
from graphkit.runs.births import Birth
from graphkit.runs.fetching import Setting
from graphkit.runs.recording import Recording
from graphkit.runtime.base import Failure, Feeds, Runtime
from graphkit.runtime.rounding import exactly_rounded, plain_runtime_caveat
from graphkit.runtime.staging import DEFAULT_TIMEOUT, LOAD_ONLY, staged

# A larger model is not loaded whole only to see whether that works.
_CHECKED_BYTES, _CHECKED_NODES = 2**26, 20_000


def caveats(model: Counterparts, setting: Setting, recording: Recording, culprit: Birth | None) -> Iterator[str]:
    """Some are empty."""
    if not setting.engine.is_default:
        yield from _elsewhere(model, setting, recording)
    elif recording.by_reference:
        nodes = _labels(model, (model.nodes[row] for row in recording.by_reference), "or")
        yield f"onnxruntime has no kernel for {nodes}; the reference evaluator stood in."
    elif recording.stop is None:
        yield _in_plain_runtime(model, setting, recording)
    if culprit and culprit.kind == "inf" and culprit.node and model.onnx.fact(culprit.value).dtype == "float16":
        yield 'apply("to_float16", inputs=...) keeps in float32 the nodes that overflow.'
    if setting.seeded and culprit:
        yield f"The numbers in {listed(map(repr, setting.seeded))} are seeded, and real ones may do otherwise."
    yield _outside_export(model.onnx, setting.feeds)
    yield from _of_graph(model)


def refused_whole(runtime: Runtime, failure: Failure) -> str:
    return f"{runtime.name} takes each node alone, but fails on the model as a whole: {failure.message.rstrip('.')}."


def _elsewhere(model: Counterparts, setting: Setting, recording: Recording) -> Iterator[str]:
    runtime, whole = setting.engine.runtime, setting.engine.whole
    if whole is None or isinstance(whole, Failure):
        yield refused_whole(runtime, whole) if whole and recording.stop is None else ""
        return
    yield from (f"{remark}." for remark in whole.remarks)
    if nodes := _labels(model, (model.nodes[row] for row in recording.stood_in)):
        yield f"{runtime.name} takes {nodes} only within the model, so onnxruntime stood in for the values there."
    if recording.unlike and not any(_drawing(model)):
        yield (
            f"{listed(map(repr, recording.unlike), limit=3)} came out otherwise node by node than from the whole "
            f"model, in which {runtime.name} fuses nodes and computes sizes itself. The outputs are the whole model's, "
            "and the other values do not show why."
        )


def _drawing(model: Counterparts) -> Iterator[Node]:
    return (node for node in model.nodes if node.op in MAY_BE_RANDOM and is_random(node, model.onnx.inputs(node)))


def _outside_export(onnx: Analysis, feeds: Feeds) -> str:
    if not (conditions := kept_conditions(onnx)):
        return ""
    sizes = sizes_in(onnx, {one: np.shape(feeds[one.name]) for one in onnx.wiring.main.inputs if one.name in feeds})
    known = (one for one in conditions if one.names <= sizes.keys())
    broken = listed(f"`{one.condition}`" for one in known if not holds(one.clause, sizes))
    return broken and f"The program was exported for {broken}; at these sizes the module may compute something else."


def _of_graph(model: Counterparts) -> Iterator[str]:
    onnx = model.onnx
    if random := _labels(model, (node for node in _drawing(model) if not (node.domain or node.attribute("seed")))):
        yield f"The random numbers of {random} follow from seed=, and are not those of another runtime."
    if whole := _labels(model, (node for node in onnx.wiring.children if node.domain)):
        yield f"The values inside {whole} are not seen."
    if model.is_lowered:
        yield from (f"{remark.message[:1].upper()}{remark.message[1:]}." for remark in onnx.document.remarks)


def _labels(model: Counterparts, nodes: Iterable[Node], conjunction: str = "and") -> str:
    return listed(dict.fromkeys(model.original_node(node).label for node in nodes), conjunction, 3)


def _in_plain_runtime(model: Counterparts, setting: Setting, recording: Recording) -> str:
    """Node by node, a model may run that the runtime refuses whole, for a wrong declaration or a reused name."""
    onnx = model.onnx
    if exactly_rounded(onnx) is not onnx.document:
        outputs = dict(zip((port.name for port in onnx.document.graph.outputs), recording.outputs, strict=True))
        return plain_runtime_caveat(onnx, setting.feeds, outputs, setting.timeout or DEFAULT_TIMEOUT)
    stored = sum(tensor.nbytes for value in model.values if (tensor := value.constant))
    if stored > _CHECKED_BYTES or len(model.nodes) > _CHECKED_NODES:
        return ""
    with staged(onnx.document) as whole:
        (plain,) = whole.run(LOAD_ONLY, timeout=DEFAULT_TIMEOUT)
    if isinstance(plain, Failure) and plain.stage in ("load", "crash"):
        return f"onnxruntime refuses the model as a whole (see diagnose()): {plain.message.rstrip('.')}."
    return ""
