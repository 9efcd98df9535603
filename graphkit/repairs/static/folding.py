"""Turns shape computations whose results are known into constants."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from graphkit.infer import array_of
from graphkit.infer.analysis import Analysis
from graphkit.ir import Dim, Expr, Node, Shape, Value
from graphkit.ir.dims import lowest
from graphkit.ir.traversal import descendants
from graphkit.limits import MAX_FOLDED_BYTES
from graphkit.ops.traits import REDUCTIONS, SHAPE_READERS
from graphkit.repairs.static.evaluation import evaluate_constants
from graphkit.rewrite.opsets.conversion import rewritten
from graphkit.rewrite.rewriter import Refusal, Rewriter, RewriteRule

# The operands that decide the shape of an operator's result, or that compilers otherwise need as constants.
STATIC_OPERANDS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow", "Loop"), (0,)),
    **dict.fromkeys(("AffineGrid", "CenterCropPad", "CumSum", "Expand", "Reshape", "Split", "SplitToSequence"), (1,)),
    **dict.fromkeys(("Squeeze", "Tile", "TopK", "Trilu", "Unsqueeze", "Upsample", *REDUCTIONS), (1,)),
    **dict.fromkeys(("Col2Im", "DFT", "OneHot"), (1, 2)),
    **dict.fromkeys(("Pad", "Resize"), (1, 2, 3)),
    "If": (0,),
    "MaxUnpool": (2,),
    "Range": (0, 1, 2),
    "Slice": (1, 2, 3, 4),
    "STFT": (1, 3),
}
# These make data out of sizes: storing their results would only make the file larger.
_FILLERS = frozenset({"ConstantOfShape", "Expand", "EyeLike", "OneHot", "Range", "Tile"})


def fold_shapes(analysis: Analysis, unproven: set[Value]) -> dict[Node, Sequence[Node]]:
    wiring = analysis.wiring
    operands = _static_operands(analysis)
    evaluated = evaluate_constants(analysis, operands, unproven)
    arrays = {
        value: array
        for value in operands | _derived_from_shapes(analysis)
        if (array := evaluated.get(value, array_of(analysis.fact(value)))) is not None
        and array.nbytes <= MAX_FOLDED_BYTES
    }
    replacements = {}
    for node in wiring.nodes():
        if rule := _rule(analysis, node, arrays, unproven):
            with suppress(Refusal):
                replacements[node] = rewritten(analysis, node, rule)
    # Before opset 9 an integer constant is a Cast of a float one, which must not be folded again and again.
    return {node: new for node, new in replacements.items() if not (node.op == "Cast" and new[-1].op == "Cast")}


def _rule(analysis: Analysis, node: Node, arrays: dict[Value, np.ndarray], unproven: set[Value]) -> RewriteRule | None:
    if node.domain or node.op == "Constant" or node in analysis.wiring.children:
        return None
    used = [value for value in analysis.wiring.writes[node] if value and value.is_used]
    if not used or not unproven.isdisjoint(used):
        return None
    if all(value in arrays for value in used):
        return partial(_constants, {value.name: arrays[value] for value in used})
    target = constant_target(analysis, node) if node.op == "Reshape" else None
    return None if target is None else partial(_reshape_to, target)


def _static_operands(analysis: Analysis) -> set[Value]:
    return {
        value
        for node, reads in analysis.wiring.reads.items()
        if node.op in STATIC_OPERANDS and not node.domain
        for position, value in enumerate(reads)
        if value is not None and position in STATIC_OPERANDS[node.op]
    }


def _derived_from_shapes(analysis: Analysis) -> set[Value]:
    def ends(value: Value) -> bool:
        return value.producer is None or value.producer.op in _FILLERS or analysis.fact(value).items is None

    wiring = analysis.wiring
    shapes = [wiring.first_output(node) for node in wiring.nodes() if node.op in SHAPE_READERS]
    return {value for value in descendants(wiring, shapes, stop=ends, deep=True) if not ends(value)}


def constant_target(analysis: Analysis, node: Node) -> list[int] | None:
    """A better target for a Reshape: its result's sizes, with 0 or -1 for those that are open."""
    if len(node.inputs) != 2 or len(node.outputs) != 1:
        return None
    (data, target), (result,) = analysis.inputs(node), analysis.outputs(node)
    sizes, before = result.shape, data.shape or ()
    if sizes is None or target.items is None or 0 in sizes or len(sizes) != len(target.items):
        return None
    if not all(isinstance(item, int | Expr) for item in target.items):
        return None
    copied = [_target_size(size, before[axis : axis + 1]) for axis, size in enumerate(sizes)]
    if min(copied, default=1) > 0:
        return copied if tuple(copied) != target.items else None
    # Beside a copied size that turns out to be 0, a -1 has no solution.
    risky = [axis for axis, size in enumerate(sizes) if copied[axis] == 0 and lowest(size or 0) < 1]
    had_none = -1 in target.items and target.items.index(-1) not in risky
    solvable = -1 not in copied or (copied.count(-1) == 1 and (not risky or had_none))
    return copied if solvable and array_of(target) is None else None


def _target_size(size: Dim, same_axis: Shape) -> int:
    """0 copies the size that the input has on the same axis."""
    if isinstance(size, int):
        return size
    return 0 if size is not None and (size,) == same_axis else -1


def _constants(arrays: dict[str, np.ndarray], node: Node, rewriter: Rewriter) -> None:
    for name, array in arrays.items():
        rewriter.add(Node.of("Constant", [], [name], value=array), max(rewriter.target, 9))


def _reshape_to(sizes: list[int], node: Node, rewriter: Rewriter) -> Node:
    return replace(node, inputs=(node.inputs[0], rewriter.add_ints(sizes, role="shape"))).with_attrs(allowzero=None)
