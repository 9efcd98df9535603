"""What a Reshape's target was made for, and which of its axes should follow the batch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from graphkit.infer.analysis import Analysis
from graphkit.ir import Dim, Expr, Fact, Node, Shape
from graphkit.ir.dims import floordiv, mul, product, substitute
from graphkit.repairs.queries import follows_inputs
from graphkit.rewrite.rewriter import Rewriter


@dataclass(frozen=True, slots=True)
class Baked:
    """`assumed` are the inputs' sizes that the target was made for; `edits` are new entries for some of its axes.

    A target that `absorbs` other sizes in a -1 does not fail itself, so only what follows it can prove it wrong.
    """

    assumed: Mapping[str, int]
    edits: Mapping[int, int]
    absorbs: bool = False

    def preview(self, node: Node, facts: list[Fact]) -> tuple[Node, list[Fact]]:
        """The node and its operands as inference will see them after the repair."""
        items = tuple(self.edits.get(axis, item) for axis, item in enumerate(facts[1].items or ()))
        return node.with_attrs(allowzero=None), [facts[0], replace(facts[1], items=items)]

    def rewrite(self, node: Node, rewriter: Rewriter) -> Node:
        target, known = node.inputs[1], rewriter.small_constant(node.inputs[1])
        if known is not None:
            sizes = [self.edits.get(axis, size) for axis, size in enumerate(known.ravel().tolist())]
            freed = rewriter.add_ints(sizes, role="shape")
        else:
            axes = range(len(rewriter[target].items or ()))
            kept = rewriter.op("Mul", target, rewriter.add_ints([axis not in self.edits for axis in axes], role="kept"))
            freed = rewriter.op("Add", kept, rewriter.add_ints([self.edits.get(axis, 0) for axis in axes], "freed"))
        return node.with_input(1, freed).with_attrs(allowzero=None)


def at(size: Dim, sizes: Mapping[str, int | Expr]) -> Dim:
    try:
        return None if size is None else substitute(size, sizes)
    except ZeroDivisionError:
        return None


def names_in(sizes: Shape | None) -> set[str]:
    return {name for size in sizes or () if isinstance(size, Expr) for name in size.names}


def quotient(whole: Dim, part: Dim) -> Dim:
    """None unless the division provably leaves nothing."""
    result = floordiv(whole, part)
    return result if result is not None and mul(result, part) == whole else None


def is_reshape(node: Node) -> bool:
    return node.op == "Reshape" and not node.domain and len(node.inputs) == 2 and len(node.outputs) == 1


def _target(node: Node, data: Fact, target: Fact) -> Shape | None:
    """The target with each 0 spelled out."""
    before, items = data.shape, target.items
    if not before or not items or None in before or not all(isinstance(item, int | Expr) for item in items):
        return None
    if 0 in items and (node.attr("allowzero") or 0 in items[len(before) :]):
        return None
    return tuple(before[axis] if item == 0 else item for axis, item in enumerate(items))


def guess(analysis: Analysis, node: Node, data: Fact, target: Fact) -> Baked | None:
    """From the two shapes alone. A size of 1 fits in many places, so the axes that this picks may be wrong."""
    before, after = data.shape, _target(node, data, target)
    if before is None or after is None:
        return None
    lost = names_in(before) - names_in(after)
    if not lost or not all(follows_inputs(analysis, size) for size in before if names_in((size,)) & lost):
        return None
    if -1 not in after:
        return _in_place(before, after, lost) or _in_one_axis(before, after, lost)
    first = after[0]
    if str(before[0]) in lost and isinstance(first, int) and first > 0 and after.count(-1) == 1:
        return Baked({str(before[0]): first}, {0: 0}, absorbs=True)
    return None


def _in_place(before: Shape, after: Shape, lost: set[str]) -> Baked | None:
    """The open sizes stand at the same leading axes of the target, as numbers."""
    assumed: dict[str, int] = {}
    edits = {}
    for axis, (old, new) in enumerate(zip(before, after, strict=False)):
        if str(old) in lost and isinstance(new, int) and new > 0 and assumed.setdefault(str(old), new) == new:
            edits[axis] = 0
        elif old != new:
            break
    fits = assumed.keys() == lost and at(product(before), assumed) == product(after)
    return Baked(assumed, edits) if fits else None


def _in_one_axis(before: Shape, after: Shape, lost: set[str]) -> Baked | None:
    """One open size is a factor of one axis of the target: the one with the same elements after it, or before it."""
    places = [axis for axis, size in enumerate(before) if names_in((size,)) & lost]
    if len(lost) != 1 or len(places) != 1:
        return None
    ones = dict.fromkeys(names_in(before) | names_in(after), 1)
    each, whole = at(product(before), ones), at(product(after), ones)
    if not isinstance(each, int) or not isinstance(whole, int) or not 0 < each <= whole:
        return None
    assumed, place = dict.fromkeys(lost, whole // each), places[0]
    if at(product(before), assumed) != product(after):
        return None
    matches = [
        (product(after[axis + 1 :]) == product(before[place + 1 :]), product(after[:axis]) == product(before[:place]))
        for axis in range(len(after))
    ]
    return Baked(assumed, {matches.index(max(matches)): -1}) if any(max(matches)) else None


def placed(node: Node, data: Fact, target: Fact, stride: Dim, batch: str, size: int) -> Baked | None:
    """The target, made for a batch of `size`, with the batch where the samples are: `stride` elements apart.

    None if it needs no change, or no axis can hold the batch.
    """
    before, after = data.shape, _target(node, data, target)
    if before is None or after is None or batch in names_in(after) or after.count(-1) > 1:
        return None
    count = at(product(before), {batch: size})
    rest = quotient(count, product(dim for dim in after if dim != -1))
    sizes = tuple(rest if dim == -1 else dim for dim in after)
    if product(sizes) != count:
        return None
    absorbing = after.index(-1) if -1 in after else None
    copied = [axis for axis, pair in enumerate(zip(before, sizes, strict=False)) if _is_same_axis(*pair, batch, size)]
    axis = _batch_axis(sizes, stride, size, absorbing, copied)
    if axis is None or axis == absorbing:
        return None
    if absorbing is None or axis in copied:
        return Baked({batch: size}, {axis: 0 if axis in copied else -1}, absorbing is not None)
    return Baked({batch: size}, {axis: -1, absorbing: rest}, absorbs=True) if isinstance(rest, int) else None


def _batch_axis(sizes: Shape, stride: Dim, size: int, absorbing: int | None, copied: list[int]) -> int | None:
    """An axis of its own is best. Between two neighbours, the batch leads the second, unless that has the features."""
    holders = [axis for axis in range(len(sizes)) if _holds(sizes, axis, stride, size)]
    if own := [axis for axis in holders if sizes[axis] == size]:
        return next((axis for axis in (absorbing, *copied) if axis in own), own[0])
    if absorbing in holders:
        return absorbing
    leading = [axis for axis in holders if axis < len(sizes) - 1]
    return max(leading or holders, default=None)


def _holds(sizes: Shape, axis: int, stride: Dim, size: int) -> bool:
    inner = quotient(stride, product(sizes[axis + 1 :]))
    return quotient(sizes[axis], mul(inner, size)) is not None


def _is_same_axis(old: Dim, new: Dim, batch: str, size: int) -> bool:
    return batch in names_in((old,)) and at(old, {batch: size}) == new
