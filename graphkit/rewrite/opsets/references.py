"""Attributes that a function's body takes from its callers."""

from dataclasses import replace

from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import Attribute, Function, Node
from graphkit.rewrite.rewriter import Refusal


@per_analysis
def _supplied(analysis: Analysis) -> dict[tuple[Function, str], set[Attribute | None]]:
    """For each attribute of each function, what its calls give it; None where one leaves it out."""
    supplied: dict[tuple[Function, str], set[Attribute | None]] = {}
    for function, calls in analysis.wiring.callers.items():
        for formal in function.attributes:
            default = None if formal.value is None else formal
            supplied[function, formal.name] = {call.attribute(formal.name) or default for call in calls} or {default}
    return supplied


def resolved(node: Node, analysis: Analysis) -> Node:
    """The node with each attribute that all calls agree on written out. The rest are given by every call."""
    function = analysis.wiring.scope_of[node].function
    if function is None or not any(attribute.ref for attribute in node.attributes):
        return node
    attributes = []
    for attribute in node.attributes:
        given = _supplied(analysis).get((function, attribute.ref), {None}) if attribute.ref else {attribute}
        if None in given and len(given) > 1:
            raise Refusal(f"only some calls of its function give it a {attribute.name}")
        only = next(iter(given)) if len(given) == 1 else attribute
        if only is not None:
            attributes.append(attribute if only.ref or only is attribute else replace(only, name=attribute.name))
    return replace(node, attributes=tuple(attributes))
