"""Work that an earlier node has done already."""

from collections.abc import Hashable

from graphkit.ir import Attribute, Node
from graphkit.ops.traits import COMMUTATIVE, MAY_BE_RANDOM
from graphkit.repairs.simplify.constants import small_key
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Result, Site

_ANY_ORDER = COMMUTATIVE - {"Max", "Min"}  # Those two may pass on the NaN of one operand only.


@rule(order=-1)
def reuse_result(node: Node, site: Site) -> Result | None:
    """Replaces a node by an earlier one of the same operator, operands and attributes, unless it is random."""
    wiring = site.draft.wiring
    if node.op in MAY_BE_RANDOM or node.op == "Identity" or node in wiring.children:
        return None
    operands, results = wiring.reads[node], wiring.writes[node]
    is_unordered = len(operands) == 2 and node.op in _ANY_ORDER
    attributes = frozenset(map(_content, node.attributes)) if node.attributes else None
    key = node.op, frozenset(operands) if is_unordered else operands, attributes, tuple(map(bool, results))
    earlier = site.recall(key)
    if earlier is None or earlier == results or not all(site.draft.has(value) for value in earlier if value):
        site.remember(key, results)
        return None
    if node.op == "Constant" and any(value.returned for value in (*earlier, *results) if value):
        return None
    names = [value.name if value else "" for value in earlier]
    return names[0] if len(names) == 1 else names


def _content(attribute: Attribute) -> Hashable:
    """A text tells 0.0 from -0.0."""
    if attribute.kind == "tensor" and attribute.value is not None:
        return attribute.name, small_key(attribute.value) or attribute.value
    return attribute.name, repr(attribute.value) if "float" in attribute.kind else attribute.value
