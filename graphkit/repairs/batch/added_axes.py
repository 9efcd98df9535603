"""A batch axis that the export squeezed away comes back in front, and the nodes that follow work behind it."""

from dataclasses import replace

from graphkit.ops.traits import BROADCASTING, REDUCTIONS, SOFTMAXES
from graphkit.repairs.batch.layouts import BatchAxis
from graphkit.repairs.batch.operators import BY_ELEMENT, numbers_of
from graphkit.repairs.batch.step import Operand, Step

_DEFAULT_AXES = dict.fromkeys((*SOFTMAXES, "LayerNormalization", "RMSNormalization", "LpNormalization", "TopK"), -1)
_DEFAULT_AXES |= dict.fromkeys(("ArgMax", "ArgMin", "Split", "Gather", "Concat"), 0)


def passes_added_axis(step: Step) -> bool:
    """Lets the node work behind a leading axis that the export did not have, if it is of a kind that can."""
    node, held = step.node, step.held
    if not all(layout.added and not layout.axis for layout in held.values()) or step.exported[0].shape is None:
        return False
    ranks = [len(one.exported.shape or ()) for one in step.operands]
    if node.op in BROADCASTING or (node.op == "MatMul" and min(ranks) > 1):
        for position in held:
            _pad_behind_batch(step, position, max(ranks))
    elif node.op == "MatMul":
        if 1 in held or ranks[1] > 2:
            return False
    elif list(held) != list(range(len(ranks) if node.op == "Concat" else 1)) or not _shift_axes(step, ranks[0]):
        return False
    step.layout = replace(next(iter(held.values())), numbered=any(layout.numbered for layout in held.values()))
    return True


def _pad_behind_batch(step: Step, position: int, rank: int) -> None:
    own = step.operands[position].exported.shape or ()
    if len(own) < rank:
        step.faults.append(f"reads {step.node.inputs[position]!r}, which has lost its batch axis")
        step.set_operand(
            position, step.reshaped(step.node.inputs[position], (step.batch.symbol, *[1] * (rank - len(own)), *own))
        )


def _shift_axes(step: Step, rank: int) -> bool:
    node = step.node
    if node.op == "Transpose":
        step.node = node.with_attrs(perm=[0, *(axis + 1 for axis in node.attr("perm", range(rank)[::-1]))])
    elif node.op in _DEFAULT_AXES and (node.op not in SOFTMAXES or step.target >= 13 or node.attribute("axis")):
        if (axis := node.attr("axis", _DEFAULT_AXES[node.op])) >= 0:
            step.node = node.with_attrs(axis=axis + 1)
    elif node.op in REDUCTIONS and not node.attr("noop_with_empty_axes"):
        axes = numbers_of(step, "axes", 1, ())
        if (shifted := [axis + (axis >= 0) for axis in axes or range(rank)]) != axes:
            is_operand = step.target >= (13 if node.op == "ReduceSum" else 18)
            step.node = (
                node.with_input(1, step.add_ints(shifted, "axes")) if is_operand else node.with_attrs(axes=shifted)
            )
    elif node.op not in BY_ELEMENT:
        return False
    if step.node is not node:
        step.faults.append("counts its axes without the batch")
    return True


def unfold_flat_batch(step: Step) -> None:
    """Samples that lie end to end in a vector have no other axis to move to, while the node works along that one."""
    data, op = step.operands[0], step.node.op
    works_along = op in REDUCTIONS or (op in _DEFAULT_AXES and op not in ("Gather", "Concat", "Split"))
    is_flat = data.layout and data.exported.rank == 1 and data.shape[0] != 1 and not data.layout.added
    if works_along and is_flat and step.batch.size == 1:
        step.move(0, BatchAxis(0), (1, *data.shape))
        step.operands[0] = Operand(step.node.inputs[0], data.exported, BatchAxis(0, added=True))


def fold_added_axes(step: Step) -> None:
    for position, layout in step.held.items():
        if layout.added:
            shape = step.operands[position].exported.shape or (1,)
            step.move(position, step.batch.outermost(shape, 0), shape)
