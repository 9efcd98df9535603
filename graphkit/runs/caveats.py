"""What a run's numbers do not show: where the plain runtime does otherwise, and what was made up."""

from collections.abc import Iterator

from graphkit.messages import listed
from graphkit.ops.traits import MAY_BE_RANDOM, is_random
from graphkit.runs.births import Birth
from graphkit.runs.counterparts import Counterparts
from graphkit.runs.fetching import Setting
from graphkit.runs.recording import Recording
from graphkit.runtime.base import Failure
from graphkit.runtime.rounding import exactly_rounded, plain_runtime_caveat
from graphkit.runtime.staging import DEFAULT_TIMEOUT, LOAD_ONLY, staged

# A larger model is not loaded whole only to see whether that works.
_CHECKED_BYTES, _CHECKED_NODES = 2**26, 20_000


def caveats(model: Counterparts, setting: Setting, recording: Recording, culprit: Birth | None) -> Iterator[str]:
    """Some are empty."""
    onnx = model.onnx

    def labels(rows: list[int], conjunction: str) -> str:
        return listed(dict.fromkeys(model.original_node(model.nodes[row]).label for row in rows), conjunction, 3)

    if recording.by_reference:
        yield f"onnxruntime has no kernel for {labels(recording.by_reference, 'or')}; the reference evaluator stood in."
    elif recording.stop is None:
        yield _in_plain_runtime(model, setting, recording)
    if culprit and culprit.kind == "inf" and culprit.node and onnx.fact(culprit.value).dtype == "float16":
        yield 'apply("to_float16", inputs=...) keeps in float32 the nodes that overflow.'
    if setting.seeded and culprit:
        yield f"The numbers in {listed(map(repr, setting.seeded))} are seeded, and real ones may do otherwise."
    drawing = (pair for pair in enumerate(model.nodes) if pair[1].op in MAY_BE_RANDOM and not pair[1].domain)
    if random := [row for row, node in drawing if is_random(node, onnx.inputs(node)) and not node.attribute("seed")]:
        yield f"The random numbers of {labels(random, 'and')} follow from seed=, and are not those of another runtime."
    if model.is_lowered:
        yield from (f"{remark.message[:1].upper()}{remark.message[1:]}." for remark in onnx.document.remarks)
    elif whole := [row for row, node in enumerate(model.nodes) if node.domain and node in onnx.wiring.children]:
        yield f"The values inside {labels(whole, 'and')} are not seen."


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
