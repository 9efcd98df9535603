"""Whether a model's float16 holds: its exactly rounded outputs against those of a float32 copy."""

from contextlib import suppress
from typing import Any

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Graph, Value
from graphkit.ir.traversal import ancestors
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code
from graphkit.runs import activations
from graphkit.runs.births import Birth
from graphkit.runtime.base import Feeds, Run
from graphkit.runtime.rounding import ROUNDING_RUNTIME, difference, narrow_dtypes
from graphkit.runtime.staging import StagedModel, staged
from graphkit.runtime.tolerance import Tolerance, closeness, coarsest
from graphkit.verification.dataflow import Dataflow
from graphkit.verification.randomness import Randomness
from graphkit.verification.widening import Widening, widened_feeds

SPOILED = code("runtime-rounding", "An output is far off when each float16 value is rounded, as on a GPU.")


def spoiled_by_rounding(
    analysis: Analysis, model: StagedModel, feeds: Feeds, plain: Run, inputs: str, timeout: float
) -> list[Finding]:
    """`plain` is what onnxruntime by itself makes of the `feeds`, and `inputs` are words for them."""
    if not (narrow := narrow_dtypes(analysis)):
        return []
    (exact,) = model.on(ROUNDING_RUNTIME).run([feeds], timeout=timeout)
    with staged(Widening(analysis.document, Document(Graph()), narrow).document()) as copy:
        (wide,) = copy.run([widened_feeds(feeds)], timeout=timeout)
    if not (isinstance(exact, Run) and isinstance(wide, Run)):
        return []
    results, precision = analysis.wiring.main.results, coarsest(narrow)
    random, tolerance = (
        Randomness(Dataflow(analysis), results).reached,
        Tolerance(precision=precision, is_rounding=True),
    )

    def is_off(want: Any, got: Any) -> bool:
        return closeness(want, got, tolerance, same_dtype=False).status == "different"

    for value, want, got, loose in zip(results, wide.outputs, exact.outputs, plain.outputs, strict=True):
        if value in random or not is_off(want, got):
            continue
        birth = _first_birth(analysis, feeds, value, timeout)
        # A label may flip at a near tie, so without an overflow only floats count.
        if how := difference(got, want) or (birth and "is wrong"):
            message = f"on {inputs}, {value.name!r} {how} with each {precision} value rounded, but not in float32"
            message += f": {birth.message.rstrip('.')}" if birth else ""
            if not is_off(want, loose):
                message += ". onnxruntime's CPU provider hides this by computing in float32"
            nodes = filter(None, [birth.node if birth else value.producer])
            return [finding(SPOILED, message, *nodes, values=[value.name], severity="warning")]
    return []


def _first_birth(analysis: Analysis, feeds: Feeds, output: Value, timeout: float) -> Birth | None:
    sources = ancestors(analysis.wiring, [output], deep=True)
    with suppress(GraphkitError):
        births = activations.run(analysis, feeds, timeout=timeout, partial=True).births
        return next((birth for birth in births if not birth.harmless and birth.value in sources), None)
    return None
