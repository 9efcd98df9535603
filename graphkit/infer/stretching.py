"""Which axes of its operands a node stretched."""

from graphkit.infer.analysis import Analysis
from graphkit.infer.broadcasting import padded_shapes
from graphkit.infer.rules.elementwise import BROADCASTING, legacy_axis
from graphkit.ir import Node

_FOREIGN_BROADCASTING = {
    "caffe2": frozenset(["Add", "Sub", "Mul", "Div", "Pow", "EQ", "NE", "LT", "LE", "GT", "GE", "And", "Or", "Xor"]),
    "aten": frozenset(
        [
            "add",
            "sub",
            "rsub",
            "mul",
            "div",
            "pow",
            "eq",
            "ne",
            "lt",
            "le",
            "gt",
            "ge",
            "where",
            "masked_fill",
            "maximum",
            "minimum",
            "expand",
        ]
    ),
}


def stretched_axes(analysis: Analysis, node: Node) -> dict[int, tuple[int, ...]]:
    """For each operand of a broadcasting node, by position, the result's axes along which it is repeated."""
    if node.domain:
        broadcasts = node.op.rstrip("_") in _FOREIGN_BROADCASTING.get(node.domain, ())
    else:
        broadcasts = node.op in BROADCASTING or node.op in ("Expand", "Gemm", "MatMul")
    result = analysis.outputs(node)[0].shape if broadcasts and node.outputs else None
    if result is None:
        return {}
    operands = dict(enumerate(analysis.inputs(node)))
    positions = {"Expand": [0], "expand": [0], "Gemm": [2]}.get(
        node.op, range(3 if "where" in node.op else len(operands))
    )
    if node.domain == "aten" and node.op.rstrip("_") in ("add", "sub", "rsub", "div"):
        positions = range(2)
    if node.op == "MatMul" and any((fact.rank or 0) < 2 for fact in operands.values()):
        return {}
    found = {}
    for position in positions:
        shape = operands[position].shape if position in operands and not operands[position].container else None
        axis = legacy_axis(node) if position == 1 else None
        if shape is not None and len(shape) <= len(result) and (padded := padded_shapes([result, shape], axis)):
            pairs = list(zip(*padded, strict=True))[: -2 if node.op == "MatMul" else None]
            if axes := tuple(axis for axis, (full, own) in enumerate(pairs) if own == 1 and full != 1):
                found[position] = axes
    return found
