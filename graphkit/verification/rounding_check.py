"""Whether a model's float16 holds: its exactly rounded outputs against those of a float32 copy."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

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

# Raw audio, pixel coordinates and sensor readings reach thousands, where seeded numbers stay near 1.
_LARGE_INPUT = 4000


def spoiled_by_rounding(
    analysis: Analysis,
    model: StagedModel,
    feeds: Feeds,
    plain: Run,
    inputs: str,
    timeout: float,
    *,
    hidden_overflow_only: bool = False,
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
        is_hidden = not is_off(want, loose)
        if hidden_overflow_only and not (birth and is_hidden):
            continue
        # A label may flip at a near tie, so without an overflow only floats count.
        if how := difference(got, want) or (birth and "is wrong"):
            message = f"on {inputs}, {value.name!r} {how} with each {precision} value rounded, but not in float32"
            message += f": {birth.message.rstrip('.')}" if birth else ""
            if is_hidden:
                message += ". onnxruntime's CPU provider hides this by computing in float32"
            nodes = filter(None, [birth.node if birth else value.producer])
            return [finding(SPOILED, message, *nodes, values=[value.name], severity="warning")]
    return []


def overflows_on_large_inputs(analysis: Analysis, model: StagedModel, seeded: Feeds, timeout: float) -> list[Finding]:
    """A note on an overflow that no test on a CPU would show. Real inputs may never be so large."""
    large = {name: _enlarged(array) for name, array in seeded.items() if _is_signal(array)}
    if not large or "float16" not in narrow_dtypes(analysis):
        return []
    feeds = {**seeded, **large}
    (plain,) = model.run([feeds], timeout=timeout)
    if not isinstance(plain, Run):
        return []
    inputs = f"inputs as large as {_LARGE_INPUT:,}, which yours may never be"
    found = spoiled_by_rounding(analysis, model, feeds, plain, inputs, timeout, hidden_overflow_only=True)
    return [replace(one, severity="note") for one in found]


def _is_signal(feed: Any) -> bool:
    """A single number is more often a setting, such as a temperature."""
    return isinstance(feed, np.ndarray) and feed.dtype.kind == "f" and feed.size > 1 and bool(feed.any())


def _enlarged(array: np.ndarray) -> np.ndarray:
    return np.asarray(array / np.abs(array).max() * _LARGE_INPUT, array.dtype)


def _first_birth(analysis: Analysis, feeds: Feeds, output: Value, timeout: float) -> Birth | None:
    sources = ancestors(analysis.wiring, [output], deep=True)
    with suppress(GraphkitError):
        births = activations.run(analysis, feeds, timeout=timeout, partial=True).births
        return next((birth for birth in births if not birth.harmless and birth.value in sources), None)
    return None
