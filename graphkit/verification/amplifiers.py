"""Outputs whose last operator magnifies rounding: a label flips at a near tie, a probability follows a large logit.

Where both models end in the same such operator, and a narrow float lies before it, its operands are compared instead.
"""

import math
from typing import NamedTuple

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Value, dtypes
from graphkit.ops.traits import RESHAPING

# With how far each may move its result.
_LIMITS = dict.fromkeys(["ArgMax", "ArgMin", "TopK", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"], math.inf)
_LIMITS |= {"Softmax": 0.15, "Sigmoid": 0.15}


class Amplifier(NamedTuple):
    """`node` is the first model's. `operands` pairs each of its operands with the second model's."""

    node: Node
    operands: list[tuple[Value, Value]]
    limit: float


def shared_amplifier(before: Analysis, after: Analysis, old: Value, new: Value) -> Amplifier | None:
    (old, old_casts), (new, new_casts) = _behind_reshapes(before, old), _behind_reshapes(after, new)
    first, second = old.producer, new.producer
    if first is None or second is None or first.domain or first.op not in _LIMITS:
        return None
    olds, news = (list(filter(None, side.wiring.reads[node])) for side, node in ((before, first), (after, second)))
    if (_meaning(before, first), old.position, old_casts) != (_meaning(after, second), new.position, new_casts):
        return None
    return Amplifier(first, list(zip(olds, news, strict=True)), _LIMITS[first.op]) if len(olds) == len(news) else None


def _meaning(analysis: Analysis, node: Node) -> tuple[object, ...]:
    attributes = {attribute.name: attribute.value for attribute in node.attributes}
    return node.domain, node.op, attributes, (analysis.wiring.opset(node) or 0) < 13  # Softmax changed there.


def _behind_reshapes(analysis: Analysis, value: Value) -> tuple[Value, list[str | None]]:
    """The value whose numbers these are, in the same order, and what they are cast to, other than float to float."""
    casts, seen = [], set()
    while (node := value.producer) and not node.domain and node.op in {*RESHAPING, "Identity", "Cast"}:
        source = analysis.wiring.operand(node, 0)
        if source is None or source in seen:
            break
        ends = analysis.fact(source).dtype, analysis.fact(value).dtype
        if node.op == "Cast" and not all(map(dtypes.is_float, ends)):
            casts.append(ends[1])
        seen.add(value := source)
    return value, casts
