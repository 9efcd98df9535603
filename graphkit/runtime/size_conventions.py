"""Sizes that follow from how models are usually called, where the graph itself does not tell."""

import re
from collections import Counter

from graphkit.infer.analysis import Analysis
from graphkit.ir import Dim, Expr, Value, dtypes

_CACHE_NAME = re.compile(r"past|cache", re.IGNORECASE)


def customary_sizes(analysis: Analysis) -> dict[Expr, Expr]:
    """A decoder's mask has a column for each cached token and each new one."""
    shapes = {value: analysis.fact(value).shape or () for value in analysis.wiring.main.inputs if value.tensor is None}
    if not (columns := _mask_columns(analysis, shapes)):
        return {}
    # Those on a first axis are batches.
    lengths = {
        value: [size for size in shape[1:] if isinstance(size, Expr) and size.atom]
        for value, shape in shapes.items()
        if "mask" not in value.name.lower()
    }
    total = _joined_length(analysis, {size for sizes in lengths.values() for size in sizes}) or _named_length(lengths)
    return {size: total for size in columns if size.names.isdisjoint(total.names)} if total else {}


def single_sizes(analysis: Analysis) -> list[str]:
    """Symbols of which one must be 1: GroupQueryAttention extends a cache by one token, or for one sample."""
    for node in analysis.wiring.nodes():
        if node.op == "GroupQueryAttention" and any(node.inputs[3:4]):
            sizes = (analysis.inputs(node)[0].shape or ())[:2]
            return [] if 1 in sizes else [str(size) for size in sizes if isinstance(size, Expr)]
    return []


def _mask_columns(analysis: Analysis, shapes: dict[Value, tuple[Dim, ...]]) -> list[Expr]:
    """The last sizes of possible masks, where no other axis has that size."""
    counts = Counter(size for shape in shapes.values() for size in shape)
    return [
        shape[-1]
        for value, shape in shapes.items()
        if len(shape) > 1 and isinstance(shape[-1], Expr) and counts[shape[-1]] == 1 and _may_be_mask(analysis, value)
    ]


def _may_be_mask(analysis: Analysis, value: Value) -> bool:
    dtype = analysis.fact(value).dtype
    return "mask" in value.name.lower() or dtype == "bool" or dtypes.is_integer(dtype)


def _joined_length(analysis: Analysis, lengths: set[Expr]) -> Expr | None:
    """The first size in the graph that is the sum of two of the inputs' lengths."""
    names = {str(size) for size in lengths}
    for fact in analysis.facts.values():
        for size in fact.shape or ():
            if isinstance(size, Expr) and len(size.terms) == 2 and set(str(size).split(" + ")) <= names:
                return size
    return None


def _named_length(lengths: dict[Value, list[Expr]]) -> Expr | None:
    """For fused attention operators, which join the two out of sight."""
    cached = [size for value, sizes in lengths.items() if _CACHE_NAME.search(value.name) for size in sizes]
    new = [size for value, sizes in lengths.items() if not _CACHE_NAME.search(value.name) for size in sizes]
    total = cached[0] + new[0] if cached and new and cached[0] != new[0] else None
    return total if isinstance(total, Expr) else None
