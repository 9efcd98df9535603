"""Computations of sizes, which exporters spell out in many small nodes."""

from typing import Any

from graphkit.ir import Expr, Fact, Node, Value
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.reshaping import same_sizes
from graphkit.repairs.simplify.site import Site

_FIRST_OPSET_WITH_PARTIAL_SHAPES = 15
_ON_SIZES = (
    *("Shape", "Size", "Gather", "Slice", "Squeeze", "Unsqueeze", "Reshape", "Flatten", "Concat", "Cast", "Expand"),
    *("Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Min", "Max", "Where", "ReduceProd", "Pad", "Transpose"),
)


def _sizes(fact: Fact) -> tuple[Any, ...] | None:
    """The contents of a tensor of whole numbers, if each is known as a number or an expression and one is open."""
    items = fact.items
    if not items or fact.container or fact.dtype not in ("int64", "int32"):
        return None
    is_known = all(isinstance(item, int | Expr) for item in items)
    return items if is_known and any(isinstance(item, Expr) for item in items) else None


@rule(*_ON_SIZES, order=-2)
def reuse_size(node: Node, site: Site) -> str | None:
    """Replaces a computation of sizes by an earlier one that provably gives the same."""
    fact = site[node.outputs[0]]
    if _sizes(fact) is None:
        return None
    result, earlier = site.value(node.outputs[0]), site.recall(fact)
    if earlier is None or earlier is result or not site.draft.has(earlier):
        site.remember(fact, result)
        return None
    return str(earlier.name)


@rule(*_ON_SIZES, order=-1)
def read_size_directly(node: Node, site: Site) -> Node | None:
    """Reads sizes in one step from a tensor that has them, in place of a chain of Shape, Gather and Unsqueeze."""
    fact = site[node.outputs[0]]
    if (sizes := _sizes(fact)) is None or fact.dtype != "int64" or fact.rank not in (0, 1):
        return None
    if node.op == "Shape":
        return _from_earlier_tensor(node, site, sizes)
    if fact.rank == 1 and (direct := _as_shape(node, site, sizes)):
        return direct
    if node.op in ("Gather", "Slice", "Squeeze") and site.source(node.inputs[0], "Shape"):
        return None
    for _, vector in _holders(site, sizes):
        if site.draft.has(vector) and set(sizes) <= set(items := site.draft.analysis.fact(vector).items or ()):
            places = [items.index(size) for size in sizes]
            return Node.of("Gather", [vector.name, site.add_ints(places if fact.rank else places[0])], node.outputs)
    return None


def _holders(site: Site, sizes: tuple[Any, ...]) -> list[tuple[Value, Value]]:
    """The first few tensors whose shapes were read and hold the first open size, each with what was read."""
    return site.recall(("axis", next(size for size in sizes if isinstance(size, Expr)))) or []


def _as_shape(node: Node, site: Site, sizes: tuple[Any, ...], unless: Value | None = None) -> Node | None:
    for tensor, _ in _holders(site, sizes):
        if tensor is unless:
            break
        shape = site.draft.analysis.fact(tensor).shape or ()
        start = next((at for at in range(len(shape)) if shape[at : at + len(sizes)] == sizes), None)
        if start is None or not site.draft.has(tensor):
            continue
        if len(sizes) == len(shape):
            return Node.of("Shape", [tensor.name], node.outputs)
        if site.target >= _FIRST_OPSET_WITH_PARTIAL_SHAPES:
            end = start + len(sizes)
            return Node.of("Shape", [tensor.name], node.outputs, start=start or None, end=end if shape[end:] else None)
    return None


def _from_earlier_tensor(node: Node, site: Site, sizes: tuple[Any, ...]) -> Node | None:
    """Frees a tensor that is computed only for its shape. Any other is noted as a place to read sizes from."""
    tensor, result = site.value(node.inputs[0]), site.value(node.outputs[0])
    if (source := tensor.producer) is not None and not tensor.returned and tensor.only_consumer:
        if direct := _as_shape(node, site, sizes, unless=tensor):
            return direct
        for name in filter(None, source.inputs):
            if not site[name].container and same_sizes(site[name].shape, site[tensor.name].shape):
                return node.with_input(0, name)
    for size in dict.fromkeys(site[tensor.name].shape or ()):
        holders = site.recall(("axis", size)) or []
        if isinstance(size, Expr):
            holders = [holder for holder in holders if site.draft.has(holder[0])]
            site.remember(("axis", size), [*holders[:3], (tensor, result)])
    return None
