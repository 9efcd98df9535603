"""Numbers that may have been worked out from a length. The node runs at other lengths, so nothing else would tell."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from graphkit.ir.traversal import producers
from graphkit.repairs.batch.layouts import at, names_in
from graphkit.repairs.batch.shaping import ShapeWriter, slice_bounds
from graphkit.rewrite.rewriter import operand

Lengths = Mapping[int, int]  # The exported size of each axis that varies, in the node's first operand.

_NEAR = 1e-3  # Allows for float16.


def suspicion(writer: ShapeWriter, sizes: Mapping[str, int]) -> str:
    """Finishes a sentence about the node, or is empty."""
    node = writer.origin
    if node.domain or node.op not in _CHECKS:
        return ""
    exported = {
        axis: at(size, sizes)
        for axis, size in enumerate(writer[node.inputs[0]].shape or ())
        if not names_in((size,)).isdisjoint(sizes)
    }
    return _CHECKS[node.op](writer, {axis: size for axis, size in exported.items() if isinstance(size, int)}, sizes)


def scaled_to_length(array: np.ndarray, axes: Sequence[int]) -> str:
    """Finishes a sentence about a constant that is to grow along these axes, or is empty."""
    counts = [array.shape[axis] for axis in axes]
    if array.dtype.kind not in "if" or not array.size or not np.isfinite(array).all():
        return ""
    numbers = array.astype(np.float64)
    if any(np.allclose(numbers * count, 1, _NEAR) for count in (*counts, math.prod(counts))):
        return "is 1 over its length throughout, as in a mean"
    if any(_is_spread(np.moveaxis(numbers, axis, 0)) for axis in axes):
        return "goes in even steps to a fixed end, so its first entries would differ at another length"
    return ""


def _is_spread(rows: np.ndarray) -> bool:
    """Whether the rows end at 0 or 1 or mirror their start, at once or within a step, as a linspace does."""
    line, step = np.linspace(rows[0], rows[-1], len(rows), retstep=True)
    slack = 2 * _NEAR * np.abs(rows).max(axis=0)
    if len(rows) < 3 or not step.any() or (np.abs(rows - line) > slack).any():
        return False
    misses = (np.abs(rows[-1] + share * step - aim) for share in (0, 0.5, 1) for aim in (0, 1, -rows[0]))
    return any(((miss <= slack) | (step == 0)).all() for miss in misses)


def _from_end(place: object, length: int) -> str:
    is_late = isinstance(place, int) and length / 2 <= place < length
    return f"has the position {place} of {length}, which may count from the end" if is_late else ""


def _slice(writer: ShapeWriter, lengths: Lengths, _: Mapping[str, int]) -> str:
    bounds = slice_bounds(writer.origin, [writer[name] for name in writer.origin.inputs]) or {}
    places = [(place, lengths[axis]) for axis in bounds if axis in lengths for place in bounds[axis][:2]]
    return max((_from_end(*one) for one in places), default="")


def _gather(writer: ShapeWriter, lengths: Lengths, _: Mapping[str, int]) -> str:
    data, indices = writer.node.inputs
    axis, places = writer.node.attr("axis", 0) % (writer[data].rank or 1), writer.numbers(indices)
    if axis not in lengths or places is None or not places.size or not writer.is_as_exported(indices):
        return ""
    return _from_end(int(places.max()), lengths[axis])


def _resize(writer: ShapeWriter, lengths: Lengths, sizes: Mapping[str, int]) -> str:
    result = writer.results()[0][0]
    for axis, length in lengths.items() if operand(writer.node, 3) else ():
        size = result.size(axis)
        if (
            isinstance(size, int)
            and size > 1
            and any(not max(size, n) % min(size, n) for n in (length, *sizes.values()))
        ):
            return f"gives {result} at any size"
    return ""


def _pool(writer: ShapeWriter, lengths: Lengths, _: Mapping[str, int]) -> str:
    window = list(writer.node.attr("kernel_shape", ()))
    is_whole = lengths and all(window[axis - 2 : axis - 1] == [size] for axis, size in lengths.items())
    return (
        f"has the window {window}, which covered its whole input"
        if is_whole and not any(writer.node.attr("pads", ()))
        else ""
    )


def _average(writer: ShapeWriter, _: Lengths, sizes: Mapping[str, int]) -> str:
    """A sum and a division, in either order."""
    node, wiring = writer.node, writer.analysis.wiring
    neighbours = [*producers(filter(None, wiring.reads[writer.origin]))]
    neighbours += [reader for value in wiring.writes[writer.origin] if value for reader in value.consumers]
    if not any(neighbour.op == "ReduceSum" for neighbour in neighbours):
        return ""
    for name in node.inputs[1:] if node.op == "Div" else node.inputs:
        if (factor := writer[name].numbers) and len(factor) == 1 and factor[0]:
            count = factor[0] if node.op == "Div" else 1 / factor[0]
            for size in (*sizes.values(), math.prod(sizes.values())):
                if math.isclose(count, size, rel_tol=_NEAR):
                    return f"divides a sum by {size}, which may be the length"
    return ""


_CHECKS: dict[str, Callable[[ShapeWriter, Lengths, Mapping[str, int]], str]] = {
    **dict.fromkeys(("AveragePool", "MaxPool"), _pool),
    **dict.fromkeys(("Div", "Mul"), _average),
    "Gather": _gather,
    "Resize": _resize,
    "Slice": _slice,
}
