"""A Cast of a Cast."""

from graphkit.ir import Node, dtypes
from graphkit.repairs.dtypes.promotion import holds
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Site

# Casts of the narrower types and of strings have rules of their own for rounding and for what is out of range.
_PLAIN = frozenset(
    ["bool", "float16", "float32", "float64", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
)


@rule("Cast")
def merge_casts(node: Node, site: Site) -> Node | str | None:
    """Makes one Cast of two, or none, where the dtype between them holds every number of the first one's operand."""
    if (inner := site.source(node.inputs[0], "Cast")) is None:
        return None
    x = inner.inputs[0]
    first, middle, last = (site[name].dtype or "" for name in (x, node.inputs[0], node.outputs[0]))
    is_round_trip = first == last == "bfloat16" and middle in _PLAIN
    if not (is_round_trip or _PLAIN.issuperset([first, middle, last])) or not holds(middle, first):
        return None
    if first == last:
        return x
    # An integer that is out of range wraps around, which a float need not do.
    if dtypes.is_integer(first) and dtypes.is_float(middle) and dtypes.is_integer(last) and not holds(last, first):
        return None
    return node.with_input(0, x)
