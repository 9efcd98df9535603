"""The input sizes that a Reshape's target was made for."""

from typing import NamedTuple

from graphkit.infer.analysis import Analysis
from graphkit.ir import Expr, Fact, Node, Shape
from graphkit.ir.dims import mul, product
from graphkit.repairs.batch.layouts import at, names_in


class Assumption(NamedTuple):
    """A target that `absorbs` other sizes in a -1 does not fail itself, so only what follows it can prove it wrong."""

    sizes: dict[str, int]
    absorbs: bool = False


def _target(node: Node, data: Fact, target: Fact) -> Shape | None:
    """The target with each 0 spelled out."""
    before, items = data.shape, target.items
    if not before or not items or None in before or not all(isinstance(item, int | Expr) for item in items):
        return None
    if 0 in items and (node.attr("allowzero") or 0 in items[len(before) :]):
        return None
    return tuple(before[axis] if item == 0 else item for axis, item in enumerate(items))


def assumed_by(analysis: Analysis, node: Node, declared: set[str]) -> Assumption | None:
    """`declared` are the names of the inputs' sizes."""
    data, target = analysis.inputs(node)
    before, after = data.shape, _target(node, data, target)
    if before is None or after is None:
        return None
    lost = names_in(before) - names_in(after)
    if not lost or not lost <= declared:
        return None
    if -1 not in after:
        sizes = _in_place(before, after, lost) or _by_count(before, after, lost)
        return Assumption(sizes) if sizes else None
    sizes = _in_place(before, after, lost) if after.count(-1) == 1 else {}
    return Assumption(sizes, absorbs=True) if sizes else None


def _in_place(before: Shape, after: Shape, lost: set[str]) -> dict[str, int]:
    """The open sizes stand at the same leading axes of the target, as numbers."""
    assumed: dict[str, int] = {}
    for old, new in zip(before, after, strict=False):
        is_assumed = str(old) in lost and isinstance(new, int) and new > 0 and assumed.setdefault(str(old), new) == new
        if not is_assumed and old != new:
            break
    fits = -1 in after or (assumed.keys() == lost and at(product(before), assumed) == product(after))
    return assumed if fits else {}


def _by_count(before: Shape, after: Shape, lost: set[str]) -> dict[str, int]:
    """One open size is what makes the counts of elements agree, or a sum of several that are all 1."""
    ones = dict.fromkeys(names_in(before) | names_in(after), 1)
    each, whole = at(product(before), ones), at(product(after), ones)
    if not isinstance(each, int) or not isinstance(whole, int) or not 0 < each <= whole:
        return {}
    assumed = dict.fromkeys(lost, whole // each)
    is_sure = len(lost) == 1 or at(product(before), dict.fromkeys(lost, 2)) == mul(2, product(after))
    return assumed if is_sure and at(product(before), assumed) == product(after) else {}
