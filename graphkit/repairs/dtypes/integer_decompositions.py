"""Integer nodes that other operators compute exactly, where a detour through floats would round large numbers."""

from functools import partial, reduce

from graphkit.infer.analysis import Analysis
from graphkit.ir import Patch
from graphkit.repairs.dtypes.constraints import CastPlan
from graphkit.repairs.dtypes.promotion import FLOATS, INTEGERS
from graphkit.rewrite.rewriter import become
from graphkit.rewrite.view import GraphView

# The first opset at which each decomposition takes integers and broadcasts.
_SINCE = {"Relu": 12, "Sum": 7, "Floor": 1, "Ceil": 1, "Round": 1}


def can_decompose(analysis: Analysis, plan: CastPlan) -> bool:
    node, types = plan.node, {*plan.found, *(dtype for _, dtype in plan.restores)}
    if node.domain or node.op not in _SINCE or (analysis.wiring.opset(node) or 0) < _SINCE[node.op]:
        return False
    is_detour = bool(plan.restores) and all(dtype in FLOATS for _, dtype in plan.casts)
    return is_detour and len(types) == 1 and plan.found[0] in INTEGERS


def decompose(analysis: Analysis, plan: CastPlan) -> Patch:
    node, (*terms, last) = plan.node, plan.node.inputs
    view = GraphView(analysis, node, None, analysis.wiring.opset(node) or 0)
    if node.op == "Relu":
        final = become(node, "Max", last, view.add_constant(0, plan.found[0], "zero"))
    elif terms:
        final = become(node, "Add", reduce(partial(view.op, "Add"), terms), last)
    else:
        final = become(node, "Identity", last)
    return Patch.replace(node, *(new for new, _ in view.emitted), final)
