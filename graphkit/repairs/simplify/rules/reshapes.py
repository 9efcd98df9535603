"""Chains of Reshape, Flatten, Squeeze and Unsqueeze."""

from collections.abc import Hashable

from graphkit.ir import Node
from graphkit.ops.traits import RESHAPING
from graphkit.repairs.simplify.forms import unit_axes
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.reshaping import added_ones, reshaped, reshapes_alike, same_sizes
from graphkit.repairs.simplify.site import Site


@rule(*RESHAPING)
def merge_reshapes(node: Node, site: Site) -> Node | str | None:
    """Makes one node of two that only change a shape, or none if the second undoes the first."""
    if (inner := site.source(node.inputs[0], *RESHAPING)) is None:
        return None
    x, middle = inner.inputs[0], site.value(node.inputs[0])
    old, new = _traced_axes(site, inner, node) or (site[x].shape, site[node.outputs[0]].shape)
    if same_sizes(old, new):
        return x
    if middle.returned or any(reader.op not in RESHAPING for reader in middle.consumers):
        return None
    if reshapes_alike(site, node, site[x].shape):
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
