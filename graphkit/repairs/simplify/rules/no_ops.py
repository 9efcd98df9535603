"""Nodes that give what they were given."""

from dataclasses import replace
from typing import Any

from graphkit.infer import constant_of
from graphkit.infer.broadcasting import broadcast_shapes
from graphkit.ir import Node, Shape, dtypes
from graphkit.ops.traits import BROADCASTING, POOLS, RECURRENT, RESHAPING, SELECTING, is_random
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Site
from graphkit.rewrite.rewriter import operand

_MAX_READ_BYTES = 2**16  # A larger operand is a weight, and not read in the faint hope that it is all ones.
_FILLING = ("ConstantOfShape", *SELECTING)
# The operand that changes nothing, and where it may stand.
_NEUTRAL = {
    **dict.fromkeys(("Add", "Or", "Xor"), (0, (1, 0))),
    **dict.fromkeys(("Mul", "And"), (1, (1, 0))),
    **dict.fromkeys(("Div", "Pow"), (1, (1,))),
    "Sub": (0, (1,)),
}


def _is_known(shape: Shape | None) -> bool:
    return shape is not None and None not in shape


def _keeps_shape(node: Node, site: Site, position: int = 0) -> bool:
    shape = site[node.inputs[position]].shape
    return _is_known(shape) and shape == site[node.outputs[0]].shape


def _uniform(name: str, site: Site) -> Any:
    """The number that fills a value on every run, or None."""
    while (source := site.source(name, *_FILLING)) and source.op != "ConstantOfShape":
        name = source.inputs[0]
    if source:
        fill = source.attr("value")
        return 0 if fill is None else None if fill.problem() or fill.size != 1 else fill.numpy().item()
    if numbers := site[name].numbers:
        return numbers[0] if len(set(numbers)) == 1 else None
    value = site.value(name)
    array = constant_of(site.analysis, value, _MAX_READ_BYTES) if value.constant else None
    return array.flat[0] if array is not None and array.size and (array == array.flat[0]).all() else None


def _stretches_nothing(node: Node, site: Site, position: int) -> bool:
    """Whether the result of a broadcast has the shape of this operand."""
    rank = site[node.inputs[position]].rank or 0
    others = (site[name].shape for place, name in enumerate(node.inputs) if place != position)
    are_single = all(shape is not None and len(shape) <= rank and set(shape) <= {1} for shape in others)
    return are_single or _keeps_shape(node, site, position)


@rule("Identity", order=-4)
def drop_identity(node: Node, site: Site) -> str:
    """Removes an Identity, unless a result needs it for its name."""
    return node.inputs[0]


@rule("Dropout", order=-4)
def drop_dropout(node: Node, site: Site) -> str | None:
    """Removes a Dropout that is not in training mode, if its mask is unused."""
    return None if is_random(node, site.analysis.inputs(node)) else node.inputs[0]


@rule("Cast", "CastLike", order=-4)
def drop_cast(node: Node, site: Site) -> Node | str | None:
    """Removes a Cast to the type that its operand has. A CastLike of a known type becomes a Cast."""
    dtype = site[node.outputs[0]].dtype
    if dtype is None:
        return None
    if dtype == site[node.inputs[0]].dtype and not dtype.startswith("float8"):  # Those saturate.
        return node.inputs[0]
    if node.op == "Cast":
        return None
    return replace(node, op="Cast", inputs=node.inputs[:1]).with_attrs(to=dtypes.to_onnx(dtype))


@rule(*_NEUTRAL, order=-2)
def drop_neutral_operand(node: Node, site: Site) -> str | None:
    """Removes x + 0, x - 0, x * 1, x / 1, x ** 1 and their like in logic, where they do not broadcast x."""
    neutral, positions = _NEUTRAL[node.op]
    for position in positions:
        if _uniform(node.inputs[position], site) == neutral and _stretches_nothing(node, site, 1 - position):
            return node.inputs[1 - position]
    return None


@rule("Where", order=-2)
def drop_decided_where(node: Node, site: Site) -> str | None:
    """Replaces a Where by the operand that it always picks."""
    condition = True if node.inputs[1] == node.inputs[2] else _uniform(node.inputs[0], site)
    position = 1 if condition else 2
    return node.inputs[position] if condition is not None and _stretches_nothing(node, site, position) else None


@rule(*RESHAPING, "Expand", "Tile", order=-2)
def drop_idle_reshape(node: Node, site: Site) -> str | None:
    """Removes a Reshape, Flatten, Squeeze, Expand or Tile whose result has the shape of its operand."""
    return node.inputs[0] if _keeps_shape(node, site) else None


@rule("Transpose", order=-2)
def drop_idle_transpose(node: Node, site: Site) -> str | None:
    """Removes a Transpose that leaves every axis in place."""
    order = node.attr("perm")
    is_idle = list(order) == list(range(len(order))) if order else site[node.inputs[0]].rank in (0, 1)
    return node.inputs[0] if is_idle else None


@rule("Slice", "Gather", order=-2)
def drop_whole_slice(node: Node, site: Site) -> str | None:
    """Removes a Slice or a Gather that takes everything, in order."""
    if node.op == "Gather":
        indices = site.ints(node.inputs[1]) if _keeps_shape(node, site) and site[node.inputs[1]].rank == 1 else None
        return node.inputs[0] if indices and indices == list(range(len(indices))) else None
    steps = site.ints(node.inputs[4]) if operand(node, 4) else [1]
    if not steps or min(steps) < 1:
        return None
    if len(node.inputs) == 1:
        starts, ends = node.attr("starts"), node.attr("ends")
    else:
        starts, ends = site.ints(node.inputs[1]), site.ints(node.inputs[2])
    is_unbounded = starts and ends and set(starts) == {0} and min(ends) >= 2**63 - 1 and set(steps) == {1}
    return node.inputs[0] if is_unbounded or _keeps_shape(node, site) else None


@rule("Pad", order=-2)
def drop_idle_pad(node: Node, site: Site) -> str | None:
    """Removes a Pad of no width."""
    pads = site.ints(node.inputs[1]) if operand(node, 1) else node.attr("pads")
    return node.inputs[0] if pads is not None and not any(pads) else None


@rule("Concat", "Sum", "Mean", "Min", "Max", "Split", order=-2)
def drop_single_operand(node: Node, site: Site) -> Node | str | None:
    """Removes a Concat, Sum, Mean, Min or Max of one operand, a Split into one part, and a Concat's empty operands."""
    if node.op == "Split":
        return node.inputs[0] if len(node.outputs) == 1 else None
    if len(node.inputs) == 1:
        return node.inputs[0]
    filled = [name for name in node.inputs if site[name].size(node.attr("axis")) != 0] if node.op == "Concat" else []
    return replace(node, inputs=tuple(filled)) if 0 < len(filled) < len(node.inputs) else None


@rule("ReduceSum", "ReduceMean", "ReduceMin", "ReduceMax", "ReduceProd", *POOLS, order=-2)
def drop_idle_reduction(node: Node, site: Site) -> str | None:
    """Removes a sum, mean, product, minimum or maximum of one element each, and a pooling with such a window."""
    if node.op in POOLS:
        is_single = set(node.attr("kernel_shape")) | set(node.attr("strides", ())) == {1}
        return node.inputs[0] if is_single and not any(node.attr("pads", ())) and node.op != "LpPool" else None
    return node.inputs[0] if _keeps_shape(node, site) else None


@rule(*RECURRENT, order=-2)
def drop_zero_state(node: Node, site: Site) -> Node | None:
    """Leaves out a recurrent layer's initial state where it is all zeros, which is the default."""
    inputs = [*node.inputs]
    inputs[5:7] = ["" if name and _uniform(name, site) == 0 else name for name in inputs[5:7]]
    if tuple(inputs) == node.inputs:
        return None
    while not inputs[-1]:
        inputs.pop()
    return replace(node, inputs=tuple(inputs))


@rule(*(BROADCASTING - {"PRelu", "Sum", "Mean"}), order=1)
def drop_idle_expand(node: Node, site: Site) -> Node | None:
    """Leaves it to an elementwise operator to broadcast, where an Expand or a ConstantOfShape did that for it."""
    for position, name in enumerate(node.inputs):
        source = site.source(name, "Expand", "ConstantOfShape")
        if source is None or not _is_known(result := site[node.outputs[0]].shape):
            continue
        shapes = [site[other].shape for other in node.inputs]
        shapes[position] = site[source.inputs[0]].shape if source.op == "Expand" else ()
        if not all(map(_is_known, shapes)) or broadcast_shapes([shape or () for shape in shapes]) != result:
            continue
        if source.op == "Expand":
            return node.with_input(position, source.inputs[0])
        if (fill := _uniform(name, site)) is not None:
            return node.with_input(position, site.add_constant(fill, site[name].dtype, "fill"))
    return None
