"""Turns shape computations whose results are known into constants."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from graphkit.formats.onnx import node_proto
from graphkit.infer import array_of, constant_of
from graphkit.infer.analysis import Analysis
from graphkit.ir import Expr, Node, Value, dtypes
from graphkit.limits import MAX_FOLDED_BYTES
from graphkit.ops.traits import MAY_BE_RANDOM, REDUCTIONS, SHAPE_READERS
from graphkit.ops.versions import history
from graphkit.rewrite.opsets.conversion import opset_at, rewritten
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


def fold_shapes(analysis: Analysis, doubtful: set[Value]) -> dict[Node, Sequence[Node]]:
    wiring = analysis.wiring
    operands = _static_operands(analysis)
    arrays = _evaluated(analysis, _feeding(analysis, operands), doubtful)
    wanted = operands | _derived_from_shapes(analysis)
    rules: dict[Node, RewriteRule] = {}
    for node in wiring.nodes():
        if node.domain or node.op == "Constant" or node in wiring.children:
            continue
        used = [value for value in wiring.writes[node] if value is not None and (value.consumers or value.returned)]
        if not used or not doubtful.isdisjoint(used):
            continue
        results = {value.name: arrays.get(value, array_of(analysis.fact(value))) for value in used if value in wanted}
        known = {
            name: array for name, array in results.items() if array is not None and array.nbytes <= MAX_FOLDED_BYTES
        }
        if len(known) == len(used):
            rules[node] = partial(_constants, known)
        elif node.op == "Reshape" and (target := constant_target(analysis, node)) is not None:
            rules[node] = partial(_reshape_to, target)
    replacements = {}
    for node, rule in rules.items():
        with suppress(Refusal):
            replacements[node] = rewritten(analysis, node, rule)
    # Before opset 9 an integer constant is a Cast of a float one, which must not be folded again and again.
    return {node: new for node, new in replacements.items() if not (node.op == "Cast" and new[-1].op == "Cast")}


def _static_operands(analysis: Analysis) -> set[Value]:
    return {
        value
        for node, reads in analysis.wiring.reads.items()
        if node.op in STATIC_OPERANDS and not node.domain
        for position, value in enumerate(reads)
        if value is not None and position in STATIC_OPERANDS[node.op]
    }


def _derived_from_shapes(analysis: Analysis) -> set[Value]:
    wiring = analysis.wiring
    pending = [node for node in wiring.nodes() if node.op in SHAPE_READERS]
    derived: set[Value] = set()
    while pending:
        for value in wiring.writes[pending.pop()]:
            if value is not None and value not in derived and analysis.fact(value).items is not None:
                derived.add(value)
                pending += (reader for reader in value.consumers if reader.op not in _FILLERS)
    return derived


def _feeding(analysis: Analysis, operands: set[Value]) -> set[Node]:
    """The nodes behind those operands whose numbers inference does not follow."""
    nodes: set[Node] = set()
    pending = list(operands)
    while pending:
        value = pending.pop()
        node = value.producer
        if (
            node is not None
            and node not in nodes
            and _is_small(analysis, value)
            and array_of(analysis.fact(value)) is None
        ):
            nodes.add(node)
            pending += filter(None, analysis.wiring.reads[node])
    return nodes


def _is_small(analysis: Analysis, value: Value) -> bool:
    """A size that depends on data counts as small: it cannot outgrow the small constants that it is made from."""
    fact = analysis.fact(value)
    if fact.shape is None or fact.dtype in (None, "object") or fact.container:
        return False
    made_small = value.producer is not None and value.producer.op in ("NonZero", "Compress", "Unique")
    sizes = [size for size in fact.shape if isinstance(size, int)]
    bits = dtypes.bits(fact.dtype or "") * np.prod(sizes, dtype=object)
    return (made_small or len(sizes) == len(fact.shape)) and bits <= 8 * MAX_FOLDED_BYTES


def _evaluated(analysis: Analysis, nodes: set[Node], doubtful: set[Value]) -> dict[Value, np.ndarray]:
    """What those of the nodes write that read only constants, by ONNX's reference implementation."""
    wiring = analysis.wiring
    arrays: dict[Value, np.ndarray] = {}
    for node in (node for scope in wiring.scopes for node in scope.order if node in nodes):
        reads, writes = ([value for value in values if value] for values in (wiring.reads[node], wiring.writes[node]))
        if node.domain or node in wiring.children or node.op in MAY_BE_RANDOM or not reads or not history(node.op):
            continue
        if any(attribute.ref for attribute in node.attributes) or not all(_is_small(analysis, one) for one in writes):
            continue
        given = {value.name: arrays[value] if value in arrays else constant_of(analysis, value) for value in reads}
        if doubtful.isdisjoint(writes) and all(array is not None for array in given.values()):
            results = zip(wiring.writes[node], _run(node, opset_at(analysis, node), given), strict=False)
            arrays.update(
                (value, array) for value, array in results if value and array.dtype == analysis.fact(value).dtype
            )
    return arrays


def _run(node: Node, opset: int, inputs: dict[str, np.ndarray | None]) -> list[np.ndarray]:
    from onnx.reference import ReferenceEvaluator

    try:
        with np.errstate(all="ignore"):
            return [
                np.asarray(result) for result in ReferenceEvaluator(node_proto(node), {"": opset}).run(None, inputs)
            ]
    except Exception:  # It raises anything on a malformed node, which then stays as it is.
        return []


def _constants(arrays: dict[str, np.ndarray], node: Node, rewriter: Rewriter) -> None:
    for name, array in arrays.items():
        rewriter.add(Node.of("Constant", [], [name], value=array), max(rewriter.target, 9))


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
    copied = [
        size if isinstance(size, int) else 0 if size is not None and (size,) == before[axis : axis + 1] else -1
        for axis, size in enumerate(sizes)
    ]
    if min(copied, default=1) > 0:
        return copied if tuple(copied) != target.items else None
    # Beside a copied size that turns out to be 0, a -1 has no solution.
    solvable = -1 not in copied or (copied.count(-1) == 1 and (0 not in copied or -1 in target.items))
    return copied if solvable and array_of(target) is None else None


def _reshape_to(sizes: list[int], node: Node, rewriter: Rewriter) -> Node:
    return replace(node, inputs=(node.inputs[0], rewriter.add_ints(sizes, role="shape"))).with_attrs(allowzero=None)
