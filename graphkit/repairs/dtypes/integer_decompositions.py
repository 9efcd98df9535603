"""Integer nodes that other operators compute exactly, where a detour through floats would round large numbers."""

from functools import reduce

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Patch
from graphkit.repairs.dtypes.constraints import CastPlan
from graphkit.repairs.dtypes.promotion import FLOATS, INTEGERS
from graphkit.rewrite.rewriter import Rewriter, become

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
    rewriter = Rewriter(analysis, node, analysis.names, analysis.wiring.opset(node) or 0)

    def add(left: str, right: str) -> str:
        rewriter.add(Node.of("Add", [left, right], [total := rewriter.fresh("partial")]))
        return total

    if node.op == "Relu":
        final = become(node, "Max", last, rewriter.add_constant(0, plan.found[0], "zero"))
    else:
        final = become(node, "Add", reduce(add, terms), last) if terms else become(node, "Identity", last)
    return Patch.replace(node, *(new for new, _ in rewriter.emitted), final)
