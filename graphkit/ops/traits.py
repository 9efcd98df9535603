"""What kind of thing each operator of ONNX's default domain does."""

from collections.abc import Sequence

from graphkit.ir import Fact, Node

COMMUTATIVE = frozenset(
    ["Add", "And", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal", "Max", "Mean", "Min", "Mul", "Or", "Sum", "Xor"]
)
RANDOM = frozenset(
    ["Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"]
)
# These read their operand's shape and none of its numbers.
SHAPE_READERS = frozenset(["Shape", "Size"])


def is_random(node: Node, inputs: Sequence[Fact]) -> bool:
    """Whether two runs may give other results. A Dropout's do unless it provably is not in training mode."""
    if node.op != "Dropout":
        return node.op in RANDOM
    return inputs[2].items != (False,) if len(node.inputs) > 2 and node.inputs[2] else node.attr("is_test") == 0
