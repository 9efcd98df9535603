"""Chains of Reshape, Flatten, Squeeze and Unsqueeze."""

from collections.abc import Hashable

from graphkit.ir import Node
from graphkit.ops.traits import RESHAPING, UNARY
from graphkit.repairs.simplify.forms import unit_axes
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.reshaping import Sizes, added_ones, reshaped, reshapes_alike, same_sizes
from graphkit.repairs.simplify.site import Site


@rule(*RESHAPING)
def merge_reshapes(node: Node, site: Site) -> Node | str | None:
    """Makes one node of two that only change a shape, or none if the second undoes the first."""
    if (inner := site.source(node.inputs[0], *RESHAPING)) is None:
        return None
    middle = site.value(node.inputs[0])
    if not middle.returned and all(reader.op in RESHAPING for reader in middle.consumers):
        return _merged(site, inner, node, inner.inputs[0])
    return inner.inputs[0] if same_sizes(*_shapes(site, inner, node)) else None


@rule(*RESHAPING, order=2)
def move_reshape(node: Node, site: Site) -> Node | str | None:
    """Merges two changes of shape that have only operators of one operand between them."""
    steps = [node]
    while step := site.private_source(steps[-1].inputs[0], *UNARY, "Clip"):
        steps.append(step)
    if len(steps) == 1 or (inner := site.private_source(steps[-1].inputs[0], *RESHAPING)) is None:
        return None
    x = inner.inputs[0]
    for step in reversed(steps[1:]):
        x = site.reroute(step.with_input(0, x))
    return _merged(site, inner, node, x)


def _shapes(site: Site, first: Node, second: Node) -> tuple[Sizes | None, Sizes | None]:
    return _traced_axes(site, first, second) or (site[first.inputs[0]].shape, site[second.outputs[0]].shape)


def _merged(site: Site, first: Node, node: Node, x: str) -> Node | str | None:
    """What the two do to `x`, which has the shape of the first one's operand."""
    old, new = _shapes(site, first, node)
    if same_sizes(old, new):
        return x
    if reshapes_alike(site, node, site[first.inputs[0]].shape):
        return node.with_input(0, x)
    if old is None and new is not None and all(isinstance(size, int) and size > 0 for size in new):
        return site.op("Reshape", x, site.add_ints(new, "shape"))
    return None if old is None or new is None else reshaped(site, x, old, new)


def _traced_axes(site: Site, first: Node, second: Node) -> tuple[list[Hashable], list[Hashable]] | None:
    """The shapes before and after two Squeezes or Unsqueezes, with a token for each size that is unknown."""
    if not {first.op, second.op} <= {"Squeeze", "Unsqueeze"}:
        return None
    steps = [(node.op, axes) for node in (first, second) if (axes := unit_axes(site, node))]
    if len(steps) < 2:
        return None
    shape = site[first.inputs[0]].shape
    # Without a rank, any that has room for the axes shows what becomes of them.
    sizes = (None,) * sum(axes[-1] + 1 for _, axes in steps) if shape is None else shape
    old: list[Hashable] = [f"axis {axis}" if size is None else size for axis, size in enumerate(sizes)]
    origins: list[int | None] = list(range(len(old)))
    for op, axes in steps:
        for axis in axes if op == "Unsqueeze" else reversed(axes):
            if op == "Unsqueeze":
                origins.insert(axis, None)
            elif (origin := origins.pop(axis)) is not None:
                old[origin] = 1
    new = [1 if origin is None else old[origin] for origin in origins]
    return None if shape is None and added_ones(old, new) is None and added_ones(new, old) is None else (old, new)
