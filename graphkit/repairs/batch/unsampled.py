"""Nodes that read no sample's numbers: shape arithmetic, fills and noise."""

from graphkit.ir import Expr, Fact, dtypes
from graphkit.repairs.batch.layouts import BatchAxis, Sampling, Unsampled, is_known, names_in, quotient
from graphkit.repairs.batch.step import Step
from graphkit.rewrite.rewriter import become


def without_samples(step: Step) -> list[Sampling]:
    """For a node that reads no sample's numbers, though it may read how many there are."""
    if step.node.op.startswith("Random"):
        return [_noise(step)]
    if step.node.op == "Shape" and any(layout.added for layout in step.held.values()):
        step.faults.append("counts its axes without the batch")
        step.give(step.vector(step.exported[0].items or (None,)))
        return [Unsampled.SHARED]
    if all(one.state is Unsampled.SHARED for one in step.operands):
        return [Unsampled.SHARED] * len(step.exported)
    results, failure = step.results()
    if _shapes_a_constant(step) and (failure or _loses_batch(step, results[0])):
        step.freeze(1)
        return [Unsampled.SHARED]
    return [_size_state(step, result) for result in results]


def _shapes_a_constant(step: Step) -> bool:
    is_shaping = step.node.op in ("Expand", "Reshape") and step.operands[0].state is Unsampled.SHARED
    return is_shaping and is_known(step.exported[0].shape)


def _loses_batch(step: Step, result: Fact) -> bool:
    """Whether the target has the batch where the constant, made for one size, cannot follow."""
    axes, constant = step.batch.axes(result), step.operands[0].exported
    if step.node.op == "Reshape" or len(axes) != 1:
        return step.batch.name in names_in(step[step.node.inputs[1]].items)
    return constant.size(axes[0] - (result.rank or 0)) not in (1, None)


def _size_state(step: Step, result: Fact) -> Sampling:
    batch, op = step.batch, step.node.op
    is_followed = all(isinstance(item, int | float | Expr) for item in result.items or (None,))
    if is_followed and batch.name not in names_in(result.items):
        return Unsampled.SHARED
    fills = op == "ConstantOfShape" or (op in ("Expand", "Tile") and step.operands[0].state is Unsampled.SHARED)
    axes = batch.axes(result)
    if len(axes) == 1:
        # A Tile repeats the whole axis, so the batch is its outermost factor.
        copied = quotient(result.size(axes[0]), batch.symbol)
        if copied is not None:
            step.doubt = "" if fills else "computes with the positions of the samples"
            return BatchAxis(axes[0], 1 if copied == 1 else copied if op == "Tile" else None, numbered=not fills)
    return Unsampled.SHARED if fills and not axes and is_known(result.shape) else Unsampled.SIZED


def _noise(step: Step) -> Sampling:
    """Each sample draws its own."""
    node, exported = step.node, step.exported[0]
    if any(one.state is Unsampled.SIZED for one in step.operands):
        return Unsampled.SIZED
    if exported.size(0) != step.batch.size or (exported.rank or 0) < 2 or not is_known(exported.shape):
        return Unsampled.SHARED
    like = step.modern("ConstantOfShape", step.vector(step.batch.freed(step.result_shape, 0)))
    settings = {one.name: one.value for one in node.attributes if one.name not in ("shape", "dtype")}
    dtype = dtypes.to_onnx(exported.dtype or "float32")
    step.node = become(node, f"{node.op.removesuffix('Like')}Like", like, dtype=dtype, **settings)
    step.faults.append(f"draws {exported}")
    return BatchAxis(0)
