"""Indices that address the axis which holds the batch: each sample's must point into its own entries."""

from dataclasses import replace

import numpy as np

from graphkit.infer.call import with_dim
from graphkit.ir import Fact
from graphkit.repairs.batch.layouts import BatchAxis, Obstacle, quotient
from graphkit.repairs.batch.operators import all_but, axis_of, rank_of
from graphkit.repairs.batch.step import Labels, Operand, Step


def gather(step: Step) -> None:
    (data, indices), axis = step.operands, axis_of(step, 0)
    is_flattened = data.layout and data.layout.axis == axis and data.shape[axis] != step.batch.size
    has_batch_axis = indices.shape[:1] == (step.batch.size,)
    if data.layout and (indices.layout or (is_flattened and has_batch_axis)):
        _pick_own_entries(step, axis, None)
    else:
        step.align([all_but(len(data.shape), [axis]), range(len(indices.shape))])


def by_coordinates(step: Step) -> None:
    """GatherND and ScatterND address the leading axes of their data, after any that they share with the indices."""
    data, indices = step.operands[:2]
    shared, depth = step.node.attr("batch_dims", 0), (indices.shape or (None,))[-1]
    if not isinstance(depth, int) or not isinstance(shared, int):
        raise Obstacle("has indices whose shape is unknown", proven=False)
    lists, rest = range(len(indices.shape) - 1), range(shared + depth - len(data.shape), 0)
    labels: list[Labels] = [[*lists[:shared], *[None] * depth, *rest], [*lists, None], [*lists, *rest]]
    places = [labels[position][layout.axis] for position, layout in step.held.items()]
    is_lookup = step.node.op == "GatherND" and not data.layout
    if shared or is_lookup or all(place in rest for place in places):
        step.align(labels[: len(step.operands)])
    else:
        _pick_own_entries(step, data.layout.axis if data.layout and data.layout.axis < depth else 0, depth)


def _pick_own_entries(step: Step, axis: int, depth: int | None) -> None:
    """Lays the samples end to end along the data's axis. With a `depth`, each index is a list of coordinates."""
    data, indices, batch = *step.operands[:2], step.batch
    if len(indices.shape) <= (depth is not None):
        raise Obstacle(f"works along axis {axis} of {data.name!r}, which holds the batch")
    layout = indices.layout
    if layout is None or (depth and layout.axis == len(indices.shape) - 1):
        layout = batch.outermost(indices.shape, 0)
    for position in range(1, len(step.operands)):
        step.move(position, layout)
    step.layout = replace(layout, run=layout.run or batch.outermost(indices.shape, layout.axis).run, numbered=False)
    is_numbered = step.held[1].numbered
    if not (is_numbered and data.layout):
        step.move(0, batch.outermost(data.shape, axis))
    if is_numbered:
        step.doubt = "reads indices that count the samples"
    else:
        step.doubt = "reads indices that may point into other samples" if batch.size > 1 else ""
        step.set_operand(1, _shifted(step, step.layout, axis, depth))
        step.faults = [f"reads the indices {indices.name!r}, which point into one sample"]
    if step.node.op == "ScatterND":
        step.layout = step.held[0]


def _shifted(step: Step, layout: BatchAxis, axis: int, depth: int | None) -> str:
    data, indices = step.operands[:2]
    name, own = (
        step.cast(indices.name, "int64"),
        with_dim(data.shape, axis, quotient(data.shape[axis], step.batch.size)),
    )
    known = step.numbers(step.origin.inputs[1])
    if known is None or (known < 0).any():  # A negative index counts from the end of its own sample.
        limits = step.vector(own[:depth] if depth else own[axis : axis + 1])
        name = step.modern("Mod", name, limits)
    shape = with_dim((1,) * rank_of(step, 1), layout.axis, indices.shape[layout.axis])
    samples = Operand(step.count_to(step.batch.symbol), Fact("int64", (step.batch.size,)), BatchAxis(0))
    numbers = step.reshaped(step.arranged(samples, layout, shape).name, step.batch.freed(shape, layout.axis))
    strides = [own[axis] if is_batch else 0 for is_batch in np.arange(depth) == axis] if depth else [own[axis]]
    return step.modern("Add", name, step.modern("Mul", numbers, step.vector(strides)))
