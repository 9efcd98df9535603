"""Integer nodes that other operators compute exactly, where a detour through floats would round large numbers."""

from dataclasses import replace

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Patch, Tensor
from graphkit.repairs.dtypes.constraints import Mend
from graphkit.repairs.dtypes.promotion import FLOATS, INTEGERS

# The first opset at which each stand-in takes integers and broadcasts.
_SINCE = {"Relu": 12, "Sum": 7, "Floor": 1, "Ceil": 1, "Round": 1}


def has_stand_in(analysis: Analysis, mend: Mend) -> bool:
    node, types = mend.node, {*mend.found, *(dtype for _, dtype in mend.restores)}
    if node.domain or node.op not in _SINCE or (analysis.wiring.opset(node) or 0) < _SINCE[node.op]:
        return False
    is_detour = bool(mend.restores) and all(dtype in FLOATS for _, dtype in mend.casts)
    return is_detour and len(types) == 1 and mend.found[0] in INTEGERS


def stand_in(analysis: Analysis, mend: Mend) -> Patch:
    node = mend.node
    result, *others = node.inputs
    if node.op == "Relu":
        zero = analysis.names.fresh(f"{node.outputs[0]}_zero")
        constant = Node.of("Constant", [], [zero], value=Tensor.of(0, mend.found[0]))
        return Patch.replace(node, constant, replace(node, op="Max", inputs=(result, zero), attributes=()))
    before = []
    for term in others[:-1]:
        partial_sum = analysis.names.fresh(f"{node.outputs[0]}_partial")
        before.append(Node.of("Add", [result, term], [partial_sum]))
        result = partial_sum
    last = replace(node, op="Add" if others else "Identity", inputs=(result, *others[-1:]), attributes=())
    return Patch.replace(node, *before, last)
