"""Along which axes each operator combines or moves elements, where its result's shape does not show that.

Reducing, cutting, joining or multiplying out the batch axis changes its size, which inference sees. So an operator
that does no more than that needs only to be listed. One that is not listed is never taken to keep samples apart.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from graphkit.ir import Fact, Node
from graphkit.ops.traits import BROADCASTING, REARRANGING, RECURRENT, REDUCTIONS, SOFTMAXES

# These may read the batch's size, after their first operand, for the shape of their result.
SHAPED_BY_OPERAND = frozenset({"Reshape", "Expand", "Tile", "Resize", "Slice", "Split", "Pad", "AffineGrid"})

_BY_ELEMENT = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast CastLike Ceil Celu Clip Cos Cosh DequantizeLinear
    Dropout Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Not QuantizeLinear
    Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu
    Bernoulli RandomNormalLike RandomUniformLike BiasGelu FastGelu QuickGelu QLinearAdd QLinearMul QLinearSigmoid
    QLinearLeakyRelu Binarizer LabelEncoder"""
_SEEN_IN_SHAPE = "Concat Split OneHot ArgMax ArgMin Resize Upsample CenterCropPad"
_BATCH_FIRST = """Conv ConvTranspose ConvInteger QLinearConv FusedConv DeformConv MaxPool AveragePool LpPool
    GlobalMaxPool GlobalAveragePool GlobalLpPool QLinearGlobalAveragePool QLinearAveragePool InstanceNormalization
    GroupNormalization LRN DepthToSpace SpaceToDepth GridSample AffineGrid Col2Im STFT DFT Attention MultiHeadAttention
    RotaryEmbedding EmbedLayerNormalization Scaler Normalizer Imputer LinearRegressor LinearClassifier SVMRegressor
    SVMClassifier TreeEnsemble TreeEnsembleRegressor TreeEnsembleClassifier"""


class Obstacle(Exception):
    """The text finishes a sentence about the node. Unless `proven`, the node may be sound."""

    def __init__(self, reason: str, proven: bool = True) -> None:
        super().__init__(reason)
        self.proven = proven


@dataclass(frozen=True, slots=True)
class BatchOperand:
    """The operand at `position` among the `facts` of a node's operands."""

    node: Node
    facts: Sequence[Fact]
    position: int
    opset: int

    @property
    def rank(self) -> int:
        return self.facts[self.position].rank or 0

    @property
    def every_axis(self) -> range:
        return range(self.rank)

    def axis(self, default: int) -> int:
        axis = self.node.attr("axis", default)
        if not isinstance(axis, int):
            raise Obstacle("has an axis that is no integer", proven=False)
        return axis % self.rank

    def numbers(self, name: str, position: int, default: Iterable[int]) -> list[int] | None:
        """An attribute that later opsets take as an operand. None if it is not constant."""
        if position >= len(self.facts) or not self.node.inputs[position]:
            items = self.node.attr(name, tuple(default))
        else:
            items = self.facts[position].items
        return list(items) if isinstance(items, tuple) and all(isinstance(item, int) for item in items) else None


AxesRule: TypeAlias = Callable[[BatchOperand], Container[int]]


def _softmax(x: BatchOperand) -> Container[int]:
    return [x.axis(-1)] if x.opset >= 13 else range(x.axis(1), x.rank)


def _cumulative(x: BatchOperand) -> Container[int]:
    axes = x.numbers("axis", 1, ())
    return [axis % x.rank for axis in axes] if axes else x.every_axis


def _marked(x: BatchOperand, name: str, position: int, moves: Callable[[int], bool]) -> Container[int]:
    """The axes of a Slice or a Pad whose entry in this list `moves` the elements."""
    numbers, axes = x.numbers(name, position, ()), x.numbers("axes", 3, x.every_axis)
    if numbers is None or axes is None:
        return x.every_axis
    return [axis % x.rank for axis, number in zip(axes, numbers, strict=False) if moves(number)]


def _product(second: int) -> AxesRule:
    return lambda x: [max(x.rank - (2 if x.position == second else 1), 0)]


def _gemm(x: BatchOperand) -> Container[int]:
    return [[int(not x.node.attr("transA"))], [int(bool(x.node.attr("transB")))], []][x.position]


def _recurrent(x: BatchOperand) -> Container[int]:
    batch = 0 if x.node.attr("layout") or x.position == 4 else 1
    return [axis for axis in x.every_axis if axis != batch or x.position not in (0, 4, 5, 6)]


def _einsum(x: BatchOperand) -> Container[int]:
    terms, arrow, result = str(x.node.attr("equation", "")).replace(" ", "").partition("->")
    if terms.count(",") + 1 != len(x.facts):
        return x.every_axis
    term = terms.split(",")[x.position]
    letters = term.replace("...", "." * (x.rank - len(term) + 3))
    kept = result if arrow else [letter for letter in terms if letter == "." or terms.count(letter) == 1]
    return [axis for axis, letter in enumerate(letters) if letter not in kept]


def _indexed(x: BatchOperand) -> Container[int]:
    """GatherND and ScatterND address the leading axes of their data."""
    if len(x.facts) not in (2, 3):
        return x.every_axis
    depth, start = (x.facts[1].shape or (None,))[-1], x.node.attr("batch_dims", 0)
    if not isinstance(depth, int) or not isinstance(start, int) or (x.position == 1 and x.node.op == "ScatterND"):
        return x.every_axis
    return [range(start, start + depth), [x.rank - 1], range((x.facts[1].rank or 0) - 1)][x.position]


def _batch_norm(x: BatchOperand) -> Container[int]:
    is_training = x.node.attr("training_mode") or (x.opset < 14 and any(x.node.outputs[1:]))
    return x.every_axis if is_training or x.position else [1]


def _each(ops: Iterable[str], rule: AxesRule) -> dict[str, AxesRule]:
    return dict.fromkeys(ops.split() if isinstance(ops, str) else ops, rule)


MIXED_AXES: dict[str, AxesRule] = {
    **_each([*_BY_ELEMENT.split(), *_SEEN_IN_SHAPE.split(), *BROADCASTING, *REARRANGING, *REDUCTIONS], lambda x: ()),
    **_each(_BATCH_FIRST, lambda x: range(1, x.rank)),
    **_each(SOFTMAXES, _softmax),
    **_each("LpNormalization TopK", lambda x: [x.axis(-1)]),
    **_each("LayerNormalization RMSNormalization SimplifiedLayerNormalization", lambda x: range(x.axis(-1), x.rank)),
    **_each("SkipLayerNormalization SkipSimplifiedLayerNormalization MatMulNBits", lambda x: [x.rank - 1]),
    **_each("CumSum CumProd", _cumulative),
    **_each("MatMul MatMulInteger", _product(1)),
    **_each("GatherElements ScatterElements", lambda x: [x.axis(0)]),
    **_each("GatherND ScatterND", _indexed),
    **_each("Gemm FusedGemm", _gemm),
    **_each(RECURRENT, _recurrent),
    "BatchNormalization": _batch_norm,
    "DynamicQuantizeLinear": lambda x: x.every_axis,
    "Einsum": _einsum,
    "Gather": lambda x: [] if x.position else [x.axis(0)],
    "MeanVarianceNormalization": lambda x: [axis % x.rank for axis in x.node.attr("axes", (0, 2, 3))],
    "Pad": lambda x: _marked(x, "pads", 1, bool),  # Pads that cancel out shift the axis; others change its size.
    "QLinearMatMul": _product(3),
    "Slice": lambda x: _marked(x, "steps", 4, lambda step: step < 0),  # Only running backwards keeps the size.
    "Trilu": lambda x: range(x.rank - 2, x.rank),
}
