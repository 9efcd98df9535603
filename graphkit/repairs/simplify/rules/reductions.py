"""A reduction whose axes are put back, or taken out, by the next node."""

from dataclasses import replace

from graphkit.ir import Node
from graphkit.ops.traits import REDUCTIONS
from graphkit.repairs.simplify.forms import from_front, listed, unit_axes
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Site

_SEARCHES = ("ArgMax", "ArgMin")


@rule("Unsqueeze", "Squeeze")
def fuse_keepdims(node: Node, site: Site) -> Node | None:
    """Sets a reduction's `keepdims` in place of an Unsqueeze or a Squeeze of the axes that it reduces."""
    inner = site.private_source(node.inputs[0], *REDUCTIONS, *_SEARCHES)
    keeps = node.op == "Unsqueeze"
    if inner is None or bool(inner.attr("keepdims", 1)) == keeps:
        return None
    stated = [inner.attr("axis", 0)] if inner.op in _SEARCHES else listed(site, inner, "axes", 1)
    fact = site[inner.inputs[0]]
    axes = from_front(stated, fact.rank)
    if axes == [] and fact.rank and not inner.attr("noop_with_empty_axes", 0):
        axes = list(range(fact.rank))
    if not axes or sorted(axes) != unit_axes(site, node):
        return None
    return replace(inner, outputs=node.outputs).with_attrs(keepdims=int(keeps))
