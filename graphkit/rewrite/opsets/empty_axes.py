"""Reshape before opset 14, where a size of 0 means "keep the input's size" and so cannot ask for an empty axis."""

from collections.abc import Sequence

from graphkit.ir import Dim, Expr, Node, Shape, dtypes
from graphkit.ir.expr import exact_quotient
from graphkit.rewrite.rewriter import Site, become, downgrade


def _is_positive(size: Dim) -> bool:
    return isinstance(size, int) and size > 0


def is_multiple(size: Dim, of: Dim) -> bool:
    if size is None or not isinstance(of, Expr):
        return size is not None and size == of
    return exact_quotient(size, of) is not None


def reads_alike(sizes: Sequence[Dim] | None, before: Shape | None) -> bool:
    """Whether allowzero makes no difference: the input is empty along each axis for which the target holds a 0."""
    if sizes is None:
        return False
    if -1 in sizes:  # With allowzero, a 0 beside it is an error.
        return True
    before = (*(before or ()), *[None] * len(sizes))
    return all(_is_positive(size) or is_multiple(old, size) for size, old in zip(sizes, before, strict=False))


@downgrade(14, "Reshape")
def zero_copies_a_size(node: Node, site: Site) -> Node:
    """The first empty axis is asked for as -1. Any others are made 1, and then broadcast to 0."""
    data, target = node.inputs[:2]
    sizes = site[target].items
    if not node.attr("allowzero") or reads_alike(sizes, site[data].shape):
        return node.with_attrs(allowzero=None) if node.attribute("allowzero") else node
    if sizes is not None and sum(not _is_positive(size) for size in sizes) == 1:
        stated = [size if _is_positive(size) else -1 for size in sizes]
        return node.with_input(1, site.constant(stated, role="shape")).with_attrs(allowzero=None)
    zero, one = site.constant(0, role="zero"), site.constant(1, role="one")
    is_empty = site.emit("Equal", target, zero)
    so_far = site.emit("CumSum", site.emit("Cast", is_empty, to=dtypes.to_onnx("int64")), zero)
    instead = site.emit("Where", site.emit("Equal", so_far, one), site.constant(-1, role="rest"), one)
    reshaped = site.emit("Reshape", data, site.emit("Where", is_empty, instead, target))
    may_hold_minus_one = sizes is None or None in sizes
    return become(node, "Expand", reshaped, site.emit("Abs", target) if may_hold_minus_one else target)


def reshape_like(site: Site, data: str, like: str, output: str) -> None:
    """Writes `data` to `output` in the shape of `like`, empty axes included."""
    node = Node.of("Reshape", [data, site.emit("Shape", like)], [output])
    if reads_alike(site[like].shape, site[data].shape):
        site.add(node)
    else:
        site.add(node.with_attrs(allowzero=1), max(site.opset, 14))
