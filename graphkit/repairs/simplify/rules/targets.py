"""Operands that are computed from sizes at run time, where a constant says the same."""

from graphkit.infer.items import least
from graphkit.ir import Expr, Node
from graphkit.repairs.simplify.forms import TO_THE_END
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.reshaping import reshaped
from graphkit.repairs.simplify.site import Site
from graphkit.repairs.static.folding import constant_target


@rule("Reshape")
def fix_reshape_target(node: Node, site: Site) -> Node | str | None:
    """Gives a Reshape a constant target, with 0 for a size that it keeps and -1 for the rest.

    Where no target says that at every size, an Unsqueeze, a Squeeze or a Flatten may.
    """
    data, target = node.inputs
    if site.ints(target) is not None:
        return None
    if (sizes := constant_target(site.analysis, node)) is not None:
        return node.with_input(1, site.add_ints(sizes, "shape")).with_attrs(allowzero=None)
    before, after = site[data].shape, site[node.outputs[0]].shape
    return None if before is None or after is None else reshaped(site, data, before, after)


@rule("Expand")
def fix_expand_target(node: Node, site: Site) -> Node | None:
    """Gives an Expand a constant target, with 1 for each open size that its operand has already."""
    shape, wanted = site[node.inputs[0]].shape, site[node.inputs[1]].items
    if shape is None or wanted is None or site.ints(node.inputs[1]) is not None:
        return None
    given = ((1,) * len(wanted) + shape)[len(shape) :]
    sizes = [1 if isinstance(size, Expr) and size == own else size for size, own in zip(wanted, given, strict=True)]
    return node.with_input(1, site.add_ints(sizes, "shape")) if all(isinstance(size, int) for size in sizes) else None


@rule("Slice")
def fix_slice_bounds(node: Node, site: Site) -> Node | None:
    """Counts a Slice's computed bound from the end of the axis, if it lies a fixed distance from there."""
    data, *operands = (*node.inputs, "", "")[:5]
    shape, count = site[data].shape, site[operands[0]].size(0)
    if shape is None or not isinstance(count, int):
        return None
    axes = site.ints(operands[2]) if operands[2] else range(count)
    steps = site.ints(operands[3]) if operands[3] else [1]
    if axes is None or not steps or min(steps) < 1:
        return None
    new = node
    for position, name in enumerate(operands[:2], 1):
        fact = site[name]
        if fact.items is not None and fact.numbers is None and fact.dtype == "int64" and len(fact.items) == len(axes):
            bounds = [_from_the_end(item, shape[axis]) for item, axis in zip(fact.items, axes, strict=True)]
            new = new if None in bounds else new.with_input(position, site.add_ints(bounds, "bounds"))
    return None if new is node else new


def _from_the_end(bound: object, size: object) -> int | None:
    if isinstance(bound, int):
        return bound
    if not isinstance(bound, Expr) or not isinstance(size, int | Expr) or least(bound) < 0:
        return None
    gap = bound - size
    return TO_THE_END if least(gap) >= 0 else gap if isinstance(gap, int) else None
