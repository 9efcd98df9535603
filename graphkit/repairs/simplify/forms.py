"""Reads and writes the operands that are attributes at one opset and inputs at another."""

from collections.abc import Sequence

from graphkit.ir import Node
from graphkit.repairs.simplify.site import Site
from graphkit.rewrite.rewriter import operand

TO_THE_END = 2**63 - 1  # As the bound of a Slice.
_AXES_AS_INPUT = 13


def listed(site: Site, node: Node, attribute: str, position: int) -> list[int] | None:
    """Empty if the list is left out, and None if it is not constant."""
    if (stated := node.attr(attribute)) is not None:
        return list(stated)
    name = operand(node, position)
    return site.ints(name) if name else []


def from_front(axes: Sequence[int] | None, rank: int | None) -> list[int] | None:
    """None if that takes a rank which is unknown."""
    if axes is None or (rank is None and any(axis < 0 for axis in axes)):
        return None
    return [axis + (rank or 0) if axis < 0 else axis for axis in axes]


def unit_axes(site: Site, node: Node) -> list[int] | None:
    """The axes, in order, that a Squeeze removes or an Unsqueeze adds."""
    wider = node.inputs[0] if node.op == "Squeeze" else node.outputs[0]
    axes = from_front(listed(site, node, "axes", 1), site[wider].rank)
    return sorted(set(axes)) if axes else None


def permutation(site: Site, transpose: Node) -> list[int] | None:
    if perm := transpose.attr("perm"):
        return list(perm)
    rank = site[transpose.inputs[0]].rank
    return None if rank is None else list(reversed(range(rank)))


def add_with_axes(site: Site, op: str, x: str, axes: Sequence[int]) -> str:
    """Adds a Squeeze or an Unsqueeze."""
    if site.target < _AXES_AS_INPUT:
        return site.op(op, x, axes=list(axes))
    return site.op(op, x, site.add_ints(axes, "axes"))


def add_split(site: Site, x: str, axis: int, sizes: Sequence[int], outputs: Sequence[str]) -> None:
    if site.target < _AXES_AS_INPUT:
        site.add(Node.of("Split", [x], outputs, axis=axis, split=list(sizes)))
    else:
        site.add(Node.of("Split", [x, site.add_ints(sizes, "sizes")], outputs, axis=axis))
