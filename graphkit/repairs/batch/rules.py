"""Takes the batch through one node, and frees what that has built in."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from graphkit.infer.call import with_dim
from graphkit.ir import Dim, Expr, Fact, Shape
from graphkit.ir.dims import mul
from graphkit.ops.traits import RESHAPING
from graphkit.repairs.batch import indexing
from graphkit.repairs.batch.added_axes import fold_added_axes, passes_added_axis, unfold_flat_batch
from graphkit.repairs.batch.layouts import (
    BatchAxis,
    Mixing,
    Obstacle,
    Unsampled,
    names_in,
    quotient,
)
from graphkit.repairs.batch.operators import BROADCASTS, LABELS, all_but, axis_of, numbers_of, rank_of
from graphkit.repairs.batch.shaping import TO_THE_END, slice_bounds
from graphkit.repairs.batch.step import Operand, Step
from graphkit.repairs.queries import KNOWN_DOMAINS

# These may read the batch's size, after their first operand, for the shape of their result.
_SHAPED_BY_OPERAND = frozenset({"Reshape", "Expand", "Tile", "Resize", "Slice", "Split", "Pad", "AffineGrid"})


def follow(step: Step) -> None:
    """For a node with an operand that holds samples."""
    node = step.node
    is_listed = node.op in LABELS or node.op in _RULES
    if node.domain not in KNOWN_DOMAINS or not is_listed or any(one.ref for one in node.attributes):
        raise Obstacle("is an operator through which samples cannot be followed", proven=False)
    if any(one.name and (one.exported.shape is None or one.exported.container) for one in step.operands):
        raise Obstacle("reads a value whose shape is unknown", proven=False)
    if any(one.state is Unsampled.SIZED for one in step.operands[: 1 if node.op in _SHAPED_BY_OPERAND else None]):
        raise Obstacle("computes with the size of the batch")
    unfold_flat_batch(step)
    if any(layout.added for layout in step.held.values()) and node.op not in RESHAPING:
        if passes_added_axis(step):
            return
        fold_added_axes(step)
    _RULES.get(node.op, _by_labels)(step)


def _by_labels(step: Step) -> None:
    step.align(LABELS[step.node.op](step), broadcasts=step.node.op in BROADCASTS)
    if step.node.inputs[0] != step.origin.inputs[0] and step.node.op in ("Slice", "Split", "Pad", "Tile"):
        for position, operand in enumerate(step.operands):
            if operand.state is Unsampled.SIZED:  # They were measured while the batch lay elsewhere.
                step.freeze(position)


def _reshaping(step: Step) -> None:
    data, batch = step.operands[0], step.batch
    if (old := data.layout) is None:
        raise Obstacle("takes its shape from the samples", proven=False)
    (present,), failure = step.results()
    shape = step.result_shape
    if step.node.op == "Squeeze" and (old.added or (batch.size == 1 and _squeezes_batch(step, old))):
        axis = 0 if old.added else sum(size != 1 for size in data.shape[: old.axis])
        step.layout = replace(old, axis=axis, added=True)
        wanted = (*shape[:axis], batch.symbol, *shape[axis:])
    elif not shape and batch.size == 1:
        step.layout, wanted = replace(old, axis=0, added=True), (batch.symbol,)
    else:
        step.layout = _place(step, old, shape, [] if failure else batch.axes(present))
        wanted = batch.freed(shape, step.layout.axis)
    if failure or present.shape != wanted:
        target = step.operands[-1].exported.items if step.node.op == "Reshape" else None
        step.faults.append(f"has the target [{', '.join(map(str, target))}]" if target else f"gives {step.exported[0]}")
        step.become_reshape(wanted)


def _squeezes_batch(step: Step, layout: BatchAxis) -> bool:
    shape = step.operands[0].shape
    axes = numbers_of(step, "axes", 1, ()) or [axis for axis, size in enumerate(shape) if size == 1]
    return layout.axis in [axis % len(shape) for axis in axes] and not (layout.chosen and 1 in step.result_shape)


def _place(step: Step, old: BatchAxis, shape: Shape, present: list[int]) -> BatchAxis:
    """The axis of a reshaped tensor for the batch. Any that fits is right; a good one saves moving it later."""
    before, batch = step.operands[0].shape, step.batch
    places = batch.places(before, old, shape)
    if not places:
        raise Obstacle(f"spreads the batch over several axes of {step.exported[0]}")
    is_stated = step.as_written or step.node.op != "Reshape" or batch.name in names_in(step[step.node.inputs[1]].items)
    present = [axis for axis in present[:1] if axis in places]
    inner = [axis for axis in places if axis < len(shape) - 1]  # The last axis holds the features.
    if is_stated and present:
        axis, is_chosen = present[0], old.chosen
    else:
        own = [axis for axis in (*present, old.axis, *places) if axis in places and shape[axis] == batch.size]
        axis = (*own, *present, max(inner or places))[0]
        is_chosen = old.chosen or (len(inner) > 1 and shape != before and batch.size == 1)
    return replace(old, axis=axis, run=old.run and places[axis], added=False, chosen=is_chosen)


def _expand(step: Step) -> None:
    shape = step.result_shape
    step.align([all_but(len(shape))], broadcasts=True, wanted=shape)
    axis = len(shape) - rank_of(step) + step.held[0].axis
    (present,), failure = step.results()
    target = step[step.node.inputs[1]].items or ()
    is_baked = len(target) >= len(shape) - axis and target[axis - len(shape)] not in (1, (present.shape or shape)[axis])
    if failure or is_baked or present.shape != step.batch.freed(shape, axis):
        step.faults.append(f"expands to {step.exported[0]}")
        step.set_operand(1, step.vector(with_dim(shape, axis, 1)))


def _with_sizes(position: int) -> Callable[[Step], None]:
    """For an operator that is told the shape of its result, of which the batch may be a part."""

    def rule(step: Step) -> None:
        _by_labels(step)
        axis, sizes = step.held[0].axis, step.operands[position].exported.items if rank_of(step, position) else None
        axes = [one % rank_of(step) for one in step.node.attr("axes", range(len(sizes or ())))]
        if sizes and axis in axes:
            wanted = step.batch.freed(sizes, axes.index(axis))
            if step[step.node.inputs[position]].items != wanted:
                step.faults.append(f"has the sizes [{', '.join(map(str, sizes))}]")
                step.set_operand(position, step.vector(wanted))

    return rule


def _whole_batches(step: Step, axis: int, places: Iterable[Dim]) -> bool:
    """Whether cuts at these places of the data's axis leave each part with an entry of every sample."""
    layout = step.held.get(0)
    if layout is None or layout.axis != axis or len(step.held) > 1:
        return False
    return all(quotient(place, mul(layout.run or 1, step.batch.size)) is not None for place in places if place)


def _slice(step: Step) -> None:
    bounds = slice_bounds(step.node, [one.exported for one in step.operands]) or {}
    if kept := _kept_batches(step, bounds):
        step.layout = step.held[0]
    else:
        _by_labels(step)
    axis = step.held[0].axis
    if axis not in bounds:
        if any(one.state is Unsampled.SIZED for one in step.operands):
            step.doubt = "has bounds that follow from the size of the batch"
    elif step.results()[0][0].shape != step.batch.freed(step.result_shape, axis) or bounds[axis][0] != 0:
        start, end = map(step.batch.scaled, (kept.start, kept.stop)) if kept else (0, TO_THE_END)
        if slice_bounds(step.node, [step[name] for name in step.node.inputs]) != bounds | {axis: (start, end, 1)}:
            step.faults.append(f"takes the entries {bounds[axis][0]} to {bounds[axis][1]} of axis {axis}")
            step.give(step.sliced(step.node.inputs[0], bounds | {axis: (start, end, 1)}))


def _kept_batches(step: Step, bounds: Mapping[int, tuple[Dim, Dim, int]]) -> range | None:
    """The entries that a Slice takes of the axis which holds the samples, if they are whole batches."""
    layout = step.held.get(0)
    if layout is None or layout.axis not in bounds:
        return None
    size, (start, end, stride) = step.operands[0].shape[layout.axis], bounds[layout.axis]
    if not (isinstance(size, int) and isinstance(start, int) and isinstance(end, int)) or stride != 1:
        return None
    kept = range(size)[start:end]
    return kept if _whole_batches(step, layout.axis, (kept.start, kept.stop)) else None


def _split(step: Step) -> None:
    axis = axis_of(step, 0)
    sizes = [fact.size(axis) for fact in step.exported]
    if not _whole_batches(step, axis, sizes) or None in sizes:
        _by_labels(step)
        return
    step.layout, wanted = step.held[0], list(map(step.batch.scaled, sizes))
    if [fact.size(axis) for fact in step.results()[0]] != wanted:
        step.faults.append(f"splits into {', '.join(map(str, sizes))}")
        step.node = step.node.with_attrs(split=None)
        if len(set(sizes)) > 1 and step.target < 13:
            raise Obstacle("has sizes that cannot follow the batch before opset 13")
        if step.target >= 13:
            step.node = step.node.with_input(1, step.vector(wanted)).with_attrs(num_outputs=None)


def _max_pool(step: Step) -> None:
    _by_labels(step)
    if any(map(step.is_read, step.node.outputs[1:])):
        step.doubt = "counts its indices through the whole batch"


def _concat(step: Step) -> None:
    """Whole batches that are joined end to end keep their order, as where twin inputs share one network."""
    layouts, axis = list(step.held.values()), axis_of(step, 1)
    if len(layouts) == len(step.operands) and all(
        one == layouts[0] and one.axis == axis and one.run for one in layouts
    ):
        step.layout = layouts[0]
    else:
        _by_labels(step)


_RULES: dict[str, Callable[[Step], None]] = {
    **dict.fromkeys(RESHAPING, _reshaping),
    **dict.fromkeys(("GatherND", "ScatterND"), indexing.by_coordinates),
    "AffineGrid": _with_sizes(1),
    "Concat": _concat,
    "Expand": _expand,
    "Gather": indexing.gather,
    "Resize": _with_sizes(3),
    "MaxPool": _max_pool,
    "Slice": _slice,
    "Split": _split,
}


def result_layout(step: Step, result: Fact, exported: Fact) -> BatchAxis:
    """The result must be the exported one, with an entry for each sample on one axis."""
    axes, layout = step.batch.axes(result), step.layout
    if len(axes) > 1:
        raise Mixing("pairs each sample with every other")
    if layout is None or result.shape is None or exported.shape is None or (not axes and None in result.shape):
        raise Obstacle("gives a result whose shape is unknown", proven=False)
    if axes:
        found = replace(layout, axis=axes[0])
        shape = Operand("", exported, found).shape
        if (
            len(shape) == len(result.shape)
            and step.batch.freed(shape, found.axis)[found.axis] == result.shape[found.axis]
        ):
            return found
    follows_data = any(low == 0 for size in result.shape if isinstance(size, Expr) for _, low in size.symbols)
    raise Obstacle("does not keep an entry for each sample", proven=not follows_data)
