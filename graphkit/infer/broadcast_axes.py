"""Which axes of its operands a node stretched."""

from graphkit.infer.analysis import Analysis
from graphkit.infer.broadcasting import padded_shapes
from graphkit.infer.rules.elementwise import legacy_axis
from graphkit.ir import Node
from graphkit.ops.traits import BROADCASTING

# How many operands each foreign operator broadcasts.
_FOREIGN = {
    **{
        ("caffe2", op): 2 for op in ("Add", "Sub", "Mul", "Div", "Pow", "EQ", "NE", "LT", "LE", "GT", "GE", "And", "Or")
    },
    **{("aten", op): 2 for op in ("add", "sub", "rsub", "mul", "div", "pow", "maximum", "minimum", "masked_fill")},
    **{("aten", op): 2 for op in ("eq", "ne", "lt", "le", "gt", "ge")},
    ("aten", "where"): 3,
    ("aten", "expand"): 1,
    ("aten", "expand_as"): 1,
}


def _broadcast_operands(node: Node) -> range:
    if node.domain:
        return range(_FOREIGN.get((node.domain, node.op.rstrip("_")), 0))
    special = {"Expand": range(1), "Gemm": range(2, 3), "MatMul": range(2)}
    return range(len(node.inputs)) if node.op in BROADCASTING else special.get(node.op, range(0))


def stretched_axes(analysis: Analysis, node: Node) -> dict[int, tuple[int, ...]]:
    """For each operand of a broadcasting node, by position, the result's axes along which it is repeated."""
    result, operands = analysis.outputs(node)[0].shape if node.outputs else None, analysis.inputs(node)
    if result is None or (node.op == "MatMul" and any((fact.rank or 0) < 2 for fact in operands)):
        return {}
    found = {}
    for position in _broadcast_operands(node):
        shape = operands[position].shape if position < len(operands) and not operands[position].container else None
        axis = legacy_axis(node) if position == 1 else None
        if shape is not None and len(shape) <= len(result) and (padded := padded_shapes([result, shape], axis)):
            pairs = list(zip(*padded, strict=True))[: -2 if node.op == "MatMul" else None]
            if axes := tuple(place for place, (full, own) in enumerate(pairs) if own == 1 and full != 1):
                found[position] = axes
    return found
