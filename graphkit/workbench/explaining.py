"""Explain's answer, and its steps with those that only hand a dtype or a size on folded away."""

from collections.abc import Sequence
from itertools import groupby
from typing import TypeVar

from graphkit import infer
from graphkit.display.sections import Json
from graphkit.draw import node_id, value_id
from graphkit.infer.analysis import Analysis
from graphkit.infer.explanation import ExplanationStep
from graphkit.infer.size_labels import with_labels
from graphkit.ir import Value
from graphkit.messages import listed
from graphkit.workbench.paging import shortened

T = TypeVar("T")
_LISTED_PARTS = 100
_LISTED_STEPS = 600


def explanation(analysis: Analysis, value: Value, axis: int | None) -> Json:
    """Of the dtype if the value has no such axis, as after a step that changed its rank."""
    rank = analysis.fact(value).rank or 0
    axis = axis if axis is not None and axis < rank else None
    chain = infer.explain(analysis, value, axis)
    runs = [(role, list(steps)) for role, steps in groupby(chain, lambda step: step.role)]
    parts = [part for role, steps in runs for part in ([steps] if role == "passed" else ([step] for step in steps))]
    kept, listed_parts = _ends(parts, _LISTED_PARTS), []
    for steps in kept:
        shown = [_step(analysis, step) for step in _ends(steps, _LISTED_STEPS // len(kept))]
        listed_parts.append({"steps": shown, "count": len(steps)})
    return {
        "answer": shortened(with_labels(analysis, _answer(chain, axis)), 1000),
        "rank": rank,
        "axis": axis,
        "parts": listed_parts,
        "omitted": len(chain) - sum(map(len, kept)),
    }


def _ends(items: Sequence[T], limit: int) -> Sequence[T]:
    """The cause is at the far end, so it is the middle of a long list that goes."""
    return items if len(items) <= limit else [*items[: limit // 2], *items[-(limit // 2) :]]


def _answer(chain: list[ExplanationStep], axis: int | None) -> str:
    fact = chain[0].fact
    held = fact.dtype if axis is None or fact.shape is None else fact.shape[axis]
    sentences = [f"{'The dtype' if axis is None else f'Axis {axis}'} is {'unknown' if held is None else held}."]
    causes = [step for step in chain if step.role in ("cause", "unknown")] or chain[-1:]
    sources = listed(dict.fromkeys(map(_place, causes)), limit=3)
    if computing := dict.fromkeys(step.node.op for step in chain if step.role == "computed" and step.node):
        sentences.append(f"It is computed by {listed(computing, limit=4)} from {sources}.")
    else:
        sentences.append(f"It comes from {sources}.")
    if doubt := next((step.reason.removesuffix(".") for step in causes if step.role == "unknown"), None):
        sentences.append(f"There, {doubt}.")
    return " ".join(sentences)


def _place(step: ExplanationStep) -> str:
    if step.node is not None:
        return step.node.label
    kind = "weight" if step.source.tensor is not None else "input" if step.source.origin == "input" else "value"
    return f"{'' if step.axis is None else f'axis {step.axis} of '}the {kind} {step.value!r}"


def _step(analysis: Analysis, step: ExplanationStep) -> Json:
    return {
        "item": node_id(step.node) if step.node else value_id(step.source),
        "value": shortened(step.value),
        "type": shortened(with_labels(analysis, step.fact)),
        "reason": shortened(with_labels(analysis, step.reason)),
    }
