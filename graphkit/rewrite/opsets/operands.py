"""Attributes that became inputs, in both directions."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from graphkit.ir import Attribute, Node
from graphkit.ops.traits import REDUCTIONS
from graphkit.rewrite.opsets.steps import downgrade, upgrade
from graphkit.rewrite.rewriter import Refusal, Rewriter, become, operand

LIKE_DATA = "like the first input"


@dataclass(frozen=True, slots=True)
class Move:
    """`kind` is the attribute's; `vector` tells whether the input has one axis or none."""

    attribute: str
    position: int
    kind: str = "ints"
    dtype: str = "int64"
    vector: bool = True


_AXES = (Move("axes", 1),)
MOVES: dict[str, tuple[int, tuple[Move, ...]]] = {
    "Reshape": (5, (Move("shape", 1),)),
    "Upsample": (9, (Move("scales", 1, "floats", "float32"),)),
    "Slice": (10, (Move("starts", 1), Move("ends", 2), Move("axes", 3), Move("steps", 4))),
    "TopK": (10, (Move("k", 1, "int"),)),
    "Clip": (11, (Move("min", 1, "float", LIKE_DATA, False), Move("max", 2, "float", LIKE_DATA, False))),
    "Pad": (11, (Move("pads", 1), Move("value", 2, "float", LIKE_DATA, False))),
    "Dropout": (12, (Move("ratio", 1, "float", "float32", False),)),
    "Split": (13, (Move("split", 1),)),
    "Squeeze": (13, _AXES),
    "Unsqueeze": (13, _AXES),
    **dict.fromkeys(REDUCTIONS, (18, _AXES)),
    "ReduceSum": (13, _AXES),
    "DFT": (20, (Move("axis", 2, "int", vector=False),)),
}
# A value that the input may hold and the attribute may not, and why.
_NOT_AS_ATTRIBUTE: dict[str, tuple[object, str]] = {
    "TopK": (0, "the runtime takes no k of 0 there"),
    "Squeeze": ((), "runtimes disagree on what an empty list of axes squeezes"),
}


def attributes_to_inputs(node: Node, rewriter: Rewriter) -> Node:
    for move in MOVES[node.op][1]:
        attribute = node.attribute(move.attribute)
        if attribute is None:
            continue
        node = node.with_attrs(**{move.attribute: None})
        if given := operand(node, move.position):
            known = rewriter.small_constant(given)
            if known is None or not np.array_equal(known.ravel(), np.ravel(attribute.value)):
                raise Refusal(f"it has {move.attribute} both as an attribute and as the input {given!r}")
        elif attribute.ref:
            node = node.with_input(move.position, _from_caller(attribute, move, node, rewriter))
        elif attribute.value != () or move.attribute not in ("axes", "split"):  # Empty, these two mean "not given".
            node = node.with_input(move.position, _constant(attribute, move, node, rewriter))
    return node


def _constant(attribute: Attribute, move: Move, node: Node, rewriter: Rewriter) -> str:
    if move.dtype == LIKE_DATA:
        return rewriter.constant_like(attribute.value, node.inputs[0], move.attribute)
    values = np.ravel(attribute.value) if move.vector else attribute.value
    return rewriter.add_constant(values, move.dtype, move.attribute)


def _from_caller(attribute: Attribute, move: Move, node: Node, rewriter: Rewriter) -> str:
    name = rewriter.op("Constant", opset=12, **{f"value_{move.kind}": attribute})
    if move.vector and not move.kind.endswith("s"):
        return rewriter.op("Unsqueeze", name, axes=[0], opset=12)
    return rewriter.op("CastLike", name, node.inputs[0], opset=15) if move.dtype == LIKE_DATA else name


def inputs_to_attributes(node: Node, rewriter: Rewriter) -> Node:
    moves = MOVES[node.op][1]
    given = {move: name for move in moves if (name := operand(node, move.position))}
    values = {move.attribute: _attribute_value(name, move, rewriter) for move, name in given.items()}
    node = replace(node, inputs=node.inputs[: moves[0].position]).with_attrs(**values)
    if (refused := _NOT_AS_ATTRIBUTE.get(node.op)) and node.attr(moves[0].attribute) == refused[0]:
        raise Refusal(refused[1])
    return node


def _attribute_value(name: str, move: Move, rewriter: Rewriter) -> object:
    values = rewriter.integers(name, move.attribute) if move.kind.startswith("int") else _floats(name, move, rewriter)
    if move.kind.endswith("s"):
        return values
    if len(values) != 1:
        raise Refusal(f"its {move.attribute} is not one number")
    return values[0]


def _floats(name: str, move: Move, rewriter: Rewriter) -> list[float]:
    array = rewriter.small_constant(name)
    if array is None or array.dtype.kind not in "iuf":
        raise Refusal(f"its {move.attribute} must be constant there, and {name!r} is not")
    with np.errstate(over="ignore"):
        if not np.array_equal(array.astype(np.float32), array, equal_nan=True):
            raise Refusal(f"its {move.attribute} is a float32 there, which cannot hold {array}")
    return [float(item) for item in array.ravel()]


for _op, (_opset, _) in MOVES.items():
    upgrade(_opset, _op, forwards_references=True)(attributes_to_inputs)
    downgrade(_opset, _op)(inputs_to_attributes)


@upgrade(20, "DFT", forwards_references=True)
def default_axis_changed(node: Node, rewriter: Rewriter) -> Node:
    stated = node.attribute("axis") or operand(node, 2)
    return attributes_to_inputs(node if stated else node.with_attrs(axis=1), rewriter)


@downgrade(20, "DFT")
def axis_to_attribute(node: Node, rewriter: Rewriter) -> Node:
    return inputs_to_attributes(node, rewriter) if operand(node, 2) else node.with_attrs(axis=-2)


@downgrade(10, "Slice")
def unit_steps_only(node: Node, rewriter: Rewriter) -> Node:
    node = inputs_to_attributes(node, rewriter)
    if any(step != 1 for step in node.attr("steps", ())):
        raise Refusal("it has no steps there")
    return node.with_attrs(steps=None)


@downgrade(11, "Clip")
def bounds_to_attributes(node: Node, rewriter: Rewriter) -> Node:
    with suppress(Refusal):
        clip = inputs_to_attributes(node, rewriter)
        if not clip.attr("min", -np.inf) > clip.attr("max", np.inf):  # The runtime refuses crossed attributes.
            return clip
    return clip_by_max_and_min(node, rewriter)


def clip_by_max_and_min(node: Node, rewriter: Rewriter) -> Node:
    data, low, high = (operand(node, position) for position in range(3))
    if low and high:
        return become(node, "Min", rewriter.op("Max", data, low), high)
    return become(node, "Max" if low else "Min", data, low or high)


@downgrade(12, "Dropout")
def inference_only(node: Node, rewriter: Rewriter) -> Node:
    if operand(node, 2):
        training = rewriter.small_constant(node.inputs[2])
        if training is None or training.any():
            raise Refusal("it cannot be put in training mode there")
    ratio = rewriter.small_constant(operand(node, 1))  # Outside training the ratio has no effect.
    stated = float(ratio.item()) if ratio is not None and ratio.size == 1 and ratio.dtype.kind == "f" else None
    if any(map(rewriter.is_read, node.outputs[1:])):  # The older versions leave the mask unspecified outside training.
        shape = rewriter.op("Shape", node.inputs[0])
        rewriter.add(Node.of("ConstantOfShape", [shape], node.outputs[1:2], value=np.array([True])))
    return replace(become(node, "Dropout", node.inputs[0], ratio=stated), outputs=node.outputs[:1])


@downgrade(13, "ReduceSum")
@downgrade(18, *(op for op in REDUCTIONS if op != "ReduceSum"))
def reduction_axes_to_attribute(node: Node, rewriter: Rewriter) -> Node:
    node = inputs_to_attributes(node, rewriter)
    if node.attr("axes"):
        return node.with_attrs(noop_with_empty_axes=None)
    if not node.attr("noop_with_empty_axes"):
        return node.with_attrs(axes=None)
    # Reducing no axis still applies the operator's elementwise part.
    data = node.inputs[0]
    if node.op == "ReduceSumSquare":
        return become(node, "Mul", data, data)
    return become(node, {"ReduceL1": "Abs", "ReduceL2": "Abs", "ReduceLogSum": "Log"}.get(node.op, "Identity"), data)
