"""What kind of thing each operator of ONNX's default domain does."""

from collections.abc import Sequence

from graphkit.ir import Fact, Node, Value

COMMUTATIVE = frozenset(
    ["Add", "And", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal", "Max", "Mean", "Min", "Mul", "Or", "Sum", "Xor"]
)
BROADCASTING = COMMUTATIVE.union(
    ["Sub", "Div", "Mod", "Pow", "BitShift", "StringConcat", "Where", "PRelu"],
    ["Less", "LessOrEqual", "Greater", "GreaterOrEqual"],
)
# These have one operand, and each number of their result follows from the one in its place.
UNARY = frozenset[str]().union(
    ["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh"],
    ["Abs", "Ceil", "Erf", "Exp", "Floor", "Log", "Neg", "Reciprocal", "Round", "Sign", "Sqrt"],
    ["Celu", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Relu", "Selu", "Shrink", "Sigmoid"],
    ["Softplus", "Softsign", "Swish", "ThresholdedRelu", "BitwiseNot", "Cast", "Identity", "IsInf", "IsNaN", "Not"],
)
RANDOM = frozenset(
    ["Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"]
)
MAY_BE_RANDOM = RANDOM | {"Dropout"}
# These read their operand's shape and none of its numbers.
SHAPE_READERS = frozenset(["Shape", "Size"])
# These give their first operand's numbers in the same order.
RESHAPING = frozenset(["Reshape", "Flatten", "Squeeze", "Unsqueeze"])
# These give each number of their first operand, and no other, unless the result is empty.
REARRANGING = RESHAPING | {"Identity", "Transpose", "Expand", "Tile"}
# These give some of the numbers of their first operand, and no other.
SELECTING = REARRANGING | {"Slice", "Split", "Gather"}

CONVOLUTIONS = ("Conv", "ConvInteger", "ConvTranspose", "QLinearConv")
POOLS = ("AveragePool", "LpPool", "MaxPool")
RECURRENT = ("RNN", "GRU", "LSTM")
REDUCTIONS = tuple(
    f"Reduce{kind}" for kind in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
)
SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")


def is_shape_result(value: Value) -> bool:
    """Whether a Shape or a Size writes it. As a traversal's `stop`, it leaves the paths that numbers take."""
    return value.producer is not None and value.producer.op in SHAPE_READERS


def is_random(node: Node, inputs: Sequence[Fact]) -> bool:
    """Whether two runs may give other results. A Dropout's do unless it provably is not in training mode."""
    if node.op != "Dropout":
        return node.op in RANDOM
    return inputs[2].items != (False,) if len(node.inputs) > 2 and node.inputs[2] else node.attr("is_test") == 0
