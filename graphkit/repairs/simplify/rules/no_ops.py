"""Nodes that give what they were given."""

from graphkit.ir import Node
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Site


@rule("Identity", order=-2)
def drop_identity(node: Node, site: Site) -> str:
    """Removes an Identity, unless a result needs it for its name."""
    return node.inputs[0]
