"""What an operator computes on the way to its result, which some runtimes hold in the operands' dtype."""

import math
from collections.abc import Iterable

from graphkit.ir import Node
from graphkit.ops.traits import REDUCTIONS
from graphkit.repairs.precision.layout import Layout
from graphkit.repairs.precision.ranges import Range, Ranges
from graphkit.repairs.precision.reasons import (
    ARITHMETIC,
    COUNTABLE,
    HEADROOM,
    LARGEST,
    SMALLEST_NORMAL,
    Found,
    Reason,
)

# A sum of more terms drifts or stalls where they are added one by one in float16, as across rows. Along a row,
# runtimes add in a tree or in float32.
_MAX_TERMS = 256
_SQUARING = frozenset(["GlobalLpPool", "LpPool", "LRN", "ReduceL2"]).union(
    ["GroupNormalization", "InstanceNormalization", "LpNormalization"]
)
_UNSTABLE = frozenset({"CumProd", "CumSum", "MeanVarianceNormalization", "ReduceProd"})
_SOFTMAXES = ("Softmax", "LogSoftmax")
_LONG_SUMS = frozenset(REDUCTIONS) - {"ReduceMax", "ReduceMin"}


def intermediates(layout: Layout, ranges: Ranges) -> Found:
    for node in layout.nodes:
        operands = [ranges.get(value) for value in layout.wiring.reads[node]]
        result = ranges.get(layout.wiring.first_output(node))
        if not (operands and operands[0] and result):
            continue
        if why := _long_sum(layout, node, operands[0], result) or _other(node, operands[0], operands[1:], result):
            yield node, Reason("inside", f"{node.label} {why}")
        if node.op in _LONG_SUMS and _is_open_ended(layout, node, operands[0], result):
            total = layout.wiring.first_output(node)
            readers = total.consumers if total and node.op != "ReduceMean" else ()
            reason = Reason("inside", f"{node.label} sums along an axis of open size")
            yield from ((one, reason) for one in (node, *readers) if one is node or one.op in ARITHMETIC)


def _is_open_ended(layout: Layout, node: Node, first: Range, result: Range) -> bool:
    """Whether another input may give it any number of terms."""
    operand, (_, axes) = layout.analysis.inputs(node)[0], _terms(layout, node, first, result)
    return bool(operand.shape) and any(isinstance(at, int) and not isinstance(operand.size(at), int) for at in axes)


def _long_sum(layout: Layout, node: Node, first: Range, result: Range) -> str:
    terms, axes = _terms(layout, node, first, result)
    mean = 1.0 if node.op in _SOFTMAXES else result.peak if node.op in ("ReduceMean", "AveragePool") else 0.0
    if terms * mean * HEADROOM > LARGEST:
        return f"sums {terms:,} numbers, up to {terms * mean:.2g}"
    rank = max(len(first.shape), 1)
    summed = {axis % rank for axis in axes if isinstance(axis, int)}
    is_along_rows = bool(summed) and summed == set(range(min(summed), rank))
    return f"sums {terms:,} numbers" if terms > _MAX_TERMS and not is_along_rows else ""


def _terms(layout: Layout, node: Node, first: Range, result: Range) -> tuple[int, Iterable[object]]:
    """How many numbers go into each of its sums, and along which axes, where those are known."""
    rank = len(first.shape)
    if node.op in _SOFTMAXES and rank:
        is_flattening = (layout.wiring.opset(node) or 0) < 13
        axis = node.attr("axis", 1 if is_flattening else -1) % rank
        axes = range(axis, rank if is_flattening else axis + 1)
        return math.prod(first.shape[at] or first.size for at in axes), axes
    if node.op in _LONG_SUMS:
        given = (layout.analysis.inputs(node)[1].items or ()) if any(node.inputs[1:]) else range(rank)
        return first.size // max(result.size, 1), node.attr("axes", given)
    return math.prod(node.attr("kernel_shape", ())) if node.op == "AveragePool" else 0, ()


def _other(node: Node, first: Range, others: list[Range | None], result: Range) -> str:
    if node.op in _UNSTABLE:
        return "adds up its own rounding errors"
    if node.op.endswith("Normalization") and node.attr("stash_type", 1) != 1:
        return "does not take its statistics in float32"
    if node.op in _SQUARING and ((first.peak * HEADROOM) ** 2 > LARGEST or first.typical**2 < SMALLEST_NORMAL):
        return f"squares numbers of about {first.typical:.2g}"
    if node.op == "Gemm" and result.peak * HEADROOM > LARGEST * abs(node.attr("alpha", 1.0)):
        return "overflows before it scales its product"
    if node.op.endswith("Attention") and others and others[0] and first.peak * others[0].peak > COUNTABLE:
        return f"may have scores of {first.peak * others[0].peak:.2g}"
    variance = others[-1] if node.op == "BatchNormalization" else None
    if variance and variance.low + node.attr("epsilon", 1e-5) < SMALLEST_NORMAL / 8:
        return f"divides by a variance of {variance.low:.2g}"
    return ""
