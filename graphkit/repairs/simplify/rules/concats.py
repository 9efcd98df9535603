"""Concats of Concats, and of all the parts of a Split."""

from dataclasses import replace

from graphkit.ir import Node
from graphkit.repairs.simplify.forms import from_front
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Site


def _shares_axis(site: Site, concat: Node, other: Node) -> bool:
    axes = [concat.attr("axis", 1), other.attr("axis", 1 if other.op == "Concat" else 0)]
    return len(set(from_front(axes, site[concat.outputs[0]].rank) or axes)) == 1


@rule("Concat")
def merge_concats(node: Node, site: Site) -> Node | None:
    """Makes one Concat of those that are nested along one axis."""
    inputs: list[str] = []
    for name in node.inputs:
        inner = site.private_source(name, "Concat")
        is_nested = inner is not None and node.inputs.count(name) == 1 and _shares_axis(site, node, inner)
        inputs += inner.inputs if inner and is_nested else [name]
    return None if tuple(inputs) == node.inputs else replace(node, inputs=tuple(inputs))


@rule("Concat")
def rejoin_split(node: Node, site: Site) -> Node | str | None:
    """Has a Concat read the operand of a Split in place of all its parts."""
    for start, name in enumerate(node.inputs):
        if (split := site.source(name, "Split")) is None:
            continue
        end = start + len(split.outputs)
        if node.inputs[start:end] == split.outputs and _shares_axis(site, node, split):
            inputs = (*node.inputs[:start], split.inputs[0], *node.inputs[end:])
            return inputs[0] if len(inputs) == 1 else replace(node, inputs=inputs)
    return None
