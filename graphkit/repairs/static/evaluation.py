"""Computes small constants whose numbers inference does not follow, by ONNX's reference implementation."""

import numpy as np

from graphkit.formats.onnx import node_proto
from graphkit.infer import array_of, constant_of
from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Value, dtypes
from graphkit.ir.traversal import ancestors, producers
from graphkit.limits import MAX_FOLDED_BYTES
from graphkit.ops.traits import MAY_BE_RANDOM
from graphkit.ops.versions import history
from graphkit.rewrite.opsets.conversion import opset_at


def evaluate_constants(analysis: Analysis, wanted: set[Value], unproven: set[Value]) -> dict[Value, np.ndarray]:
    """The arrays of those wanted values, and of the values behind them, that follow from constants alone."""

    def ends(value: Value) -> bool:
        return not _is_small(analysis, value) or array_of(analysis.fact(value)) is not None

    wiring = analysis.wiring
    nodes = producers(value for value in ancestors(wiring, wanted, stop=ends) if not ends(value))
    arrays: dict[Value, np.ndarray] = {}
    for node in (node for scope in wiring.scopes for node in scope.order if node in nodes):
        if not unproven.isdisjoint(wiring.writes[node]) or not _can_evaluate(analysis, node):
            continue
        given = {one.name: arrays[one] if one in arrays else constant_of(analysis, one) for one in wiring.needs(node)}
        if all(array is not None for array in given.values()):
            for value, array in zip(wiring.writes[node], run_node(node, opset_at(analysis, node), given), strict=False):
                if value and array.dtype == analysis.fact(value).dtype:
                    arrays[value] = array
    return arrays


def _can_evaluate(analysis: Analysis, node: Node) -> bool:
    if node.domain or not history(node.op) or node.op in MAY_BE_RANDOM or not any(node.inputs):
        return False
    is_self_contained = not any(attribute.ref or attribute.graphs for attribute in node.attributes)
    return is_self_contained and all(_is_small(analysis, value) for value in analysis.wiring.writes[node] if value)


def _is_small(analysis: Analysis, value: Value) -> bool:
    """A size that depends on data counts as small: it cannot outgrow the small constants that it is made from."""
    fact = analysis.fact(value)
    if fact.shape is None or fact.dtype in (None, "object") or fact.container:
        return False
    made_small = value.producer is not None and value.producer.op in ("NonZero", "Compress", "Unique")
    sizes = [size for size in fact.shape if isinstance(size, int)]
    bits = dtypes.bits(fact.dtype or "") * np.prod(sizes, dtype=object)
    return (made_small or len(sizes) == len(fact.shape)) and bits <= 8 * MAX_FOLDED_BYTES


def run_node(node: Node, opset: int, inputs: dict[str, np.ndarray | None]) -> list[np.ndarray]:
    """Empty where the node cannot be run."""
    from onnx.reference import ReferenceEvaluator

    try:
        with np.errstate(all="ignore"):
            return list(map(np.asarray, ReferenceEvaluator(node_proto(node), {"": opset}).run(None, inputs)))
    except Exception:  # It raises anything on a malformed node, which then stays as it is.
        return []
