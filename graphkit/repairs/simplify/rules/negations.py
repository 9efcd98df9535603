"""A Not or a Neg that the next node makes needless."""

from dataclasses import replace

from graphkit.ir import Node
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Site


@rule("Not", "Neg")
def merge_negations(node: Node, site: Site) -> str | None:
    """Removes a Not of a Not, and a Neg of a Neg."""
    inner = site.source(node.inputs[0], node.op)
    return None if inner is None else inner.inputs[0]


@rule("Where")
def fuse_not_into_where(node: Node, site: Site) -> Node | None:
    """Swaps the choices of a Where in place of a Not of its condition."""
    inner = site.source(node.inputs[0], "Not")
    return None if inner is None else replace(node, inputs=(inner.inputs[0], node.inputs[2], node.inputs[1]))
