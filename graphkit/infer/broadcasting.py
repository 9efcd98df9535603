"""Broadcasting, in each of the ways that frameworks align shapes, and the axes that a node stretched."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, TypeAlias, get_args

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.call import Call, ShapeConflict, show
from graphkit.infer.demands import Case
from graphkit.infer.notation import shape_of
from graphkit.ir import Dim, Expr, Node, Shape
from graphkit.ir.dims import lowest, provably_differ
from graphkit.ir.expr import spread, stretch
from graphkit.limits import MAX_RANK
from graphkit.ops.traits import BROADCASTING

Mode: TypeAlias = Literal["right", "left", "same_rank", "none"]

_MIN_TABLE_LENGTH = 64
_MAX_STRETCHED_NAMES = 12  # Simplifying a maximum compares every pair of its operands.
_HOW = {
    "right": "aligned from the right",
    "left": "aligned from the left",
    "same_rank": "at the same rank",
    "none": "without broadcasting",
}
# How many operands each foreign operator broadcasts.
_FOREIGN = {
    **{("caffe2", op): 2 for op in ("Add", "Sub", "Mul", "Div", "Pow", "And", "Or")},
    **{("caffe2", op): 2 for op in ("EQ", "NE", "LT", "LE", "GT", "GE")},
    **{("aten", op): 2 for op in ("add", "sub", "rsub", "mul", "div", "pow", "maximum", "minimum", "masked_fill")},
    **{("aten", op): 2 for op in ("eq", "ne", "lt", "le", "gt", "ge")},
    ("aten", "where"): 3,
    ("aten", "expand"): 1,
    ("aten", "expand_as"): 1,
}


class _Clash(Exception):
    """Why shapes do not fit, as a clause."""


def broadcast(*shapes: Sequence[Any], mode: Mode = "right", axis: int | None = None) -> Shape:
    """The shape of an elementwise result. A size is a number, a name, or None if unknown.

    `mode` says how shapes may differ: "right" pads the shorter with 1s in front (NumPy, ONNX), "left" pads it behind
    (NNEF), "same_rank" only stretches 1s, and "none" allows no difference. With `axis`, the second of two shapes is
    laid along the first from that axis on, as `broadcast=1, axis=k` did before opset 7 and in Caffe2.

    Raises ShapeConflict, whose message names an alignment that would work, if there is one.
    """
    spelled = str(mode).replace(" ", "_").replace("-", "_")
    if spelled not in get_args(Mode):
        raise GraphkitError(f"mode is one of {', '.join(map(repr, get_args(Mode)))}, not {mode!r}")
    if axis is not None and (len(shapes) != 2 or mode != "right" or not isinstance(axis, int)):
        raise GraphkitError("axis is a whole number, and takes exactly two shapes and no mode")
    return broadcast_shapes([shape_of(shape) for shape in shapes], spelled, axis)


def broadcast_shapes(shapes: Sequence[Shape], mode: str = "right", axis: int | None = None) -> Shape:
    try:
        return _broadcast(shapes, mode, axis)
    except _Clash as clash:
        how = _HOW[mode] if axis is None else f"from axis {axis}"
        listed = " with ".join(map(show, shapes[:4])) + (" and more" if len(shapes) > 4 else "")
        verb = "combine" if mode == "none" else "broadcast"
        raise ShapeConflict(f"cannot {verb} {listed} {how}: {clash}{_advice(shapes)}") from None


def _aligned(shapes: Sequence[Shape], mode: str = "right", axis: int | None = None) -> list[Shape]:
    """The shapes padded with 1s to one rank."""
    rank = max(map(len, shapes), default=0)
    if axis is not None:
        whole, part = shapes
        # Caffe2 wrote -1 for "at the end", whatever the second operand's rank.
        start = len(whole) - len(part) if axis == -1 else axis + len(whole) if axis < 0 else axis
        while part and part[-1] == 1 and start + len(part) > len(whole):
            part = part[:-1]
        if not 0 <= start <= len(whole) - len(part):
            raise _Clash(f"{show(shapes[1])} does not lie within rank {len(whole)} there")
        return [whole, (1,) * start + part + (1,) * (len(whole) - start - len(part))]
    if mode in ("same_rank", "none") and any(len(shape) != rank for shape in shapes):
        raise _Clash("their ranks differ")
    if mode == "left":
        return [shape + (1,) * (rank - len(shape)) for shape in shapes]
    return [(1,) * (rank - len(shape)) + shape for shape in shapes]


def _broadcast(shapes: Sequence[Shape], mode: str, axis: int | None) -> Shape:
    first, *others = _aligned(shapes, mode, axis) or [()]
    result = list(first)
    for shape in others:
        for place, (kept, size) in enumerate(zip(result, shape, strict=True)):
            if kept == size or (size == 1 and mode != "none"):
                continue
            may_stretch = mode != "none" and (_may_be_one(size) or (axis is None and _may_be_one(kept)))
            if not may_stretch and provably_differ(kept, size):
                raise _Clash(f"on axis {place} the sizes are {kept} and {size}")
            if mode == "none" or axis is not None:
                result[place] = size if isinstance(size, int) or (kept is None and mode == "none") else kept
            else:
                result[place] = _stretched(kept, size)
    return tuple(result)


def require_stretching(call: Call, shapes: Sequence[Shape], axis: int | None) -> None:
    """States what shapes that may broadcast need in order to."""
    if len(shapes) == 2 and axis is None and _always_fit(*shapes):
        return
    for column in zip(*_aligned(shapes, axis=axis), strict=True):
        kept = column[0]
        for size in column[1:]:
            if size == 1 or size == kept:
                continue
            if kept != 1:
                either: list[Case] = [(size, "==", 1), (kept, "==", 1)] if axis is None else [(size, "==", 1)]
                call.require("broadcasts the sizes {0} and {1} together", (kept, "==", size), *either)
            if isinstance(kept, Expr) and isinstance(size, Expr):
                for cut in (cut for cut, whole in ((kept, size), (size, kept)) if _is_cut_from(cut, whole)):
                    call.assume((cut, ">=", 1))
            kept = _stretched(kept, size) if len(column) > 2 else kept


def _always_fit(first: Shape, second: Shape) -> bool:
    for left, right in zip(first[::-1], second[::-1], strict=False):
        if left is not right and left != 1 and right != 1 and left != right:
            return False
    return True


def _may_be_one(size: Dim) -> bool:
    return size is None or size == 1 or (isinstance(size, Expr) and lowest(size) <= 1 and not provably_differ(size, 1))


def _stretched(left: Dim, right: Dim) -> Dim:
    if left == 1:
        return right
    for size in sorted((left, right), key=lambda size: not isinstance(size, int)):
        if not _may_be_one(size):
            return size
    if not isinstance(left, Expr) or not isinstance(right, Expr):
        return None
    if len({*left.names, *right.names}) > _MAX_STRETCHED_NAMES:
        return None
    return right if _is_cut_from(left, right) else left if _is_cut_from(right, left) else stretch(left, right)


def _is_cut_from(cut: Expr, whole: Expr) -> bool:
    """Whether `cut` is `whole` but for the end of a long table, as in `positions[past : past + length]`.

    The two then broadcast to `whole`, unless the slice starts past the table's end and is empty.
    """
    clamp = cut.atom
    if clamp is None or clamp.kind != "max" or clamp.operands[1:] != (0,):
        return False
    limits = [size for size in spread("min", clamp.operands[:1]) if size != whole]
    rooms = [size.constant if isinstance(size, Expr) else size for size in limits]
    return min(rooms, default=0) >= _MIN_TABLE_LENGTH and lowest(whole - cut) >= 0


def _advice(shapes: Sequence[Shape]) -> str:
    options: list[tuple[str, int | None]] = [("same_rank", None), ("right", None), ("left", None)]
    if len(shapes) == 2:
        options += [("right", axis) for axis in range(1, min(abs(len(shapes[0]) - len(shapes[1])), MAX_RANK))]
    found = []
    for mode, axis in options:
        ordered = shapes if axis is None else sorted(shapes, key=len, reverse=True)
        try:
            result = _broadcast(ordered, mode, axis)
        except _Clash:
            continue
        how = _HOW[mode] if axis is None else f"aligned at axis {axis}"
        padded = [(old, new) for old, new in zip(ordered, _aligned(ordered, mode, axis), strict=True) if old != new]
        hint = f", as if {show(padded[0][0])} were {show(padded[0][1])}" if padded else ""
        found.append((result not in shapes, f"; {how} they would broadcast to {show(result)}{hint}"))
    # An alignment that keeps one operand's shape is more likely what was meant.
    return min(found, key=lambda option: option[0])[1] if found else ""


def legacy_axis(node: Node) -> int | None:
    """Where the second operand starts, under the `broadcast=1, axis=k` of opset 6 and earlier."""
    axis = node.attr("axis") if node.attributes and len(node.inputs) == 2 else None
    return axis if isinstance(axis, int) and node.attr("broadcast") else None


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
        if shape is not None and len(shape) <= len(result):
            with suppress(_Clash):
                padded = _aligned([result, shape], "right", legacy_axis(node) if position == 1 else None)
                pairs = list(zip(*padded, strict=True))[: -2 if node.op == "MatMul" else None]
                found[position] = tuple(place for place, (full, own) in enumerate(pairs) if own == 1 and full != 1)
    return {position: axes for position, axes in found.items() if axes}
