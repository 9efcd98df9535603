"""A product with a constant infinity, as when a mask's large factor overflows in float16. 0 times that is NaN."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from graphkit.infer import array_of
from graphkit.infer.analysis import Analysis
from graphkit.infer.constants import fact_of_tensor
from graphkit.ir import Node, Tensor, Value, dtypes
from graphkit.ops.traits import REARRANGING
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.offers import offer
from graphkit.rewrite.registry import code, define_pass, node_check
from graphkit.rewrite.rewriter import Rewriter

INFINITE_FACTOR = code("infinite-factor", "A value such as a mask is multiplied by infinity, which makes NaN of 0.")
SATURATE = define_pass(
    "saturate_infinite_factors",
    "Multiplies by the largest finite number in place of infinity. The results change: 0 stays 0.",
    safe=False,
)

_LARGEST = {"float16": 65504.0, "bfloat16": 2.0**128 - 2.0**120, "float32": 2.0**128 - 2.0**104}
_LARGEST["float64"] = float(np.finfo(np.float64).max)
# Operators that hand on the numbers of their first input.
_CARRIERS = REARRANGING | {"Cast", "CastLike", "Trilu"}
_MAX_CARRIERS = 4


@node_check("Mul")
def infinite_factor(node: Node, analysis: Analysis) -> Iterator[Finding]:
    reads = analysis.wiring.reads[node]
    for position, value in enumerate(reads if len(reads) == 2 else ()):
        if value is None or not _holds_infinity(value, analysis):
            continue
        other = array_of(analysis.fact(reads[1 - position]))
        if other is not None and other.all():
            continue
        message = (
            f"{node.label} multiplies {node.inputs[1 - position]!r} by {value.name!r}, which is infinite in "
            f"{analysis.fact(value).dtype}; that gives NaN wherever the first is 0, as a mask is at the places it keeps"
        )
        found = finding(INFINITE_FACTOR, message, node, values=[value.name], severity="warning")
        remedy = f"made the factor {value.name!r} of {node.label} the largest finite number"
        yield offer(found, analysis, node, SATURATE, partial(_saturated, position), remedy)


def _holds_infinity(value: Value, analysis: Analysis) -> bool:
    """Only small constants are looked at, so that no weight is read."""
    dtype = analysis.fact(value).dtype
    if dtype not in _LARGEST:
        return False
    for _ in range(_MAX_CARRIERS):
        fact, producer = analysis.fact(value), value.producer
        if fact.items is None and producer is not None and producer.op == "ConstantOfShape":
            fill = producer.attr("value")
            fact = fact_of_tensor(fill) if isinstance(fill, Tensor) else fact
        if fact.items is not None:
            large = [item for item in fact.items if isinstance(item, float) and abs(item) > _LARGEST[dtype]]
            with np.errstate(over="ignore"):
                return bool(large) and bool(np.isinf(np.array(large).astype(dtypes.to_numpy(dtype))).any())
        if producer is None or producer.op not in _CARRIERS or not any(analysis.wiring.reads[producer][:1]):
            break
        value = analysis.wiring.reads[producer][0] or value
    return False


def _saturated(position: int, node: Node, rewriter: Rewriter) -> Node:
    name = node.inputs[position]
    dtype, known = str(rewriter[name].dtype), rewriter.small_constant(name)
    largest = _LARGEST[dtype]
    if known is not None:
        finite = rewriter.add_constant(np.clip(known.astype(np.float64), -largest, largest), dtype, "finite")
    else:
        bounds = (rewriter.add_constant(bound, dtype, "bound") for bound in (-largest, largest))
        finite = rewriter.op("Clip", name, *bounds, opset=max(rewriter.step_opset, 11))
    return node.with_input(position, finite)
