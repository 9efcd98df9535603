"""Operators that collapse axes, and losses."""

import functools
import itertools

from graphkit.infer import items
from graphkit.infer.call import Call, if_empty, scalar_of, unknown_dims
from graphkit.infer.registry import rule
from graphkit.ir import Fact, Shape, dtypes
from graphkit.ops.traits import REDUCTIONS

_FOLDS = {"ReduceSum": items.plus, "ReduceProd": items.times, "ReduceMin": items.smaller, "ReduceMax": items.larger}


def _reduced(shape: Shape, axes: set[int], keep: bool) -> Shape:
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape) if keep or axis not in axes])


def _folded(x: Fact, shape: Shape, op: str) -> Fact:
    """With the result's item, if it has only one and the order of the additions cannot change it."""
    is_foldable = op in _FOLDS and all(size == 1 for size in shape)
    if is_foldable and x.items and x.dtype and (dtypes.is_integer(x.dtype) or len(x.items) < 3):
        return items.filled(x.dtype, shape, [items.stored(functools.reduce(_FOLDS[op], x.items), x.dtype)])
    return Fact(x.dtype, shape)


@rule(*REDUCTIONS)
def reduce(call: Call, x: Fact) -> Fact:
    keep, listed = bool(call.integer("keepdims", 1)), call.sizes("axes", 1)
    everything = not listed and (listed is not None or not call.given("axes", 1))
    if everything and call.integer("noop_with_empty_axes", 0):
        return Fact(x.dtype, x.shape)
    if x.shape is None:
        return Fact(x.dtype, () if everything and not keep else None)
    numbers = range(len(x.shape)) if everything else call.numbers("axes", 1)
    if numbers is None:
        if keep:
            return Fact(x.dtype, tuple(1 if size == 1 else None for size in x.shape))
        return Fact(x.dtype, unknown_dims(len(x.shape) - 1) if listed and len(listed) == 1 else None)
    axes = {call.axis(axis, len(x.shape)) for axis in numbers} if x.shape else set()
    return _folded(x, _reduced(x.shape, axes, keep), call.node.op)


@rule("ArgMax", "ArgMin")
def arg_extreme(call: Call, x: Fact) -> Fact:
    if x.shape is None:
        return Fact("int64")
    axis = call.axis(call.integer("axis", 0), len(x.shape))
    call.require_least(x.shape[axis], 1, "cannot choose from an empty axis, and has {0}", *if_empty(x.shape, axis))
    return Fact("int64", _reduced(x.shape, {axis}, bool(call.integer("keepdims", 1))))


@rule("CumSum")
def cumulative_sum(call: Call, x: Fact, axis: Fact) -> Fact:
    along = scalar_of(axis)
    if x.shape is not None and isinstance(along, int) and not -len(x.shape) <= along < len(x.shape):
        call.report("axis-out-of-range", f"axis {along} does not exist at rank {len(x.shape)}", 0)
    forwards = not call.integer("exclusive", 0) and not call.integer("reverse", 0)
    if x.items is not None and x.rank == 1 and x.dtype == "int64" and forwards:
        sums = itertools.accumulate(x.items, items.plus)
        return items.filled(x.dtype, x.shape, [items.stored(item, "int64") for item in sums])
    return Fact(x.dtype, x.shape)


@rule("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(call: Call, scores: Fact, labels: Fact) -> list[Fact]:
    each = scores.shape[:1] + scores.shape[2:] if scores.shape else labels.shape
    for size, count in zip(each or (), labels.shape or (), strict=False):
        if size != count:  # The runtime picks the scores by GatherElements, which leaves any further ones out.
            call.require("has {1} labels for {0} scores", (size, ">=", count), *if_empty(labels.shape or ()))
            call.assume((size, "==", count))
            call.leave_open()
    shape = each if call.text("reduction", "mean") == "none" else ()
    return [Fact(scores.dtype, shape), Fact(scores.dtype, scores.shape)]
