"""Drops a ceil_mode that only misleads: onnxruntime would plan for a last window that it then omits."""

from collections.abc import Sequence

from graphkit.infer import infer_node
from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Value
from graphkit.ops.traits import POOLS

_SETTLED_OPSET = {"": 22}  # From here on, ONNX's inference omits the window too.


def drop_idle_ceil_modes(analysis: Analysis, unproven: set[Value]) -> dict[Node, Sequence[Node]]:
    replacements: dict[Node, Sequence[Node]] = {}
    for node in analysis.wiring.nodes():
        if node.op not in POOLS or node.domain or not node.attr("ceil_mode") or len(node.inputs) != 1:
            continue
        if not any(node.outputs[:1]) or not unproven.isdisjoint(analysis.wiring.writes[node]):
            continue
        floored, facts = node.with_attrs(ceil_mode=None), {node.inputs[0]: analysis.inputs(node)[0]}
        before, after = (infer_node(one, facts, _SETTLED_OPSET)[0][0].shape for one in (node, floored))
        is_static = after is not None and all(isinstance(size, int) for size in after[2:])
        if is_static and before == after != analysis.outputs(node)[0].shape:
            replacements[node] = [floored]
    return replacements
