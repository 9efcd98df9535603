"""Which axes of each operator's operands run side by side, so that a batch on them stays apart.

An operator that is not listed is never taken to keep samples apart.
"""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from graphkit.ops.traits import BROADCASTING, RECURRENT, REDUCTIONS, SOFTMAXES, UNARY
from graphkit.repairs.batch.layouts import Obstacle
from graphkit.repairs.batch.step import Labels, Step

LabelRule: TypeAlias = Callable[[Step], list[Labels]]

BY_ELEMENT = UNARY.union(
    ["CastLike", "Clip", "Dropout", "Bernoulli", "RandomNormalLike", "RandomUniformLike"],
    ["FastGelu", "QuickGelu", "QLinearSigmoid", "QLinearLeakyRelu", "Binarizer", "LabelEncoder"],
)
_BATCH_FIRST = """Conv ConvTranspose ConvInteger QLinearConv MaxPool AveragePool LpPool GlobalMaxPool
    GlobalAveragePool GlobalLpPool QLinearGlobalAveragePool QLinearAveragePool InstanceNormalization GroupNormalization
    LRN DepthToSpace SpaceToDepth AffineGrid Col2Im STFT Scaler Normalizer Imputer LinearRegressor LinearClassifier
    SVMRegressor SVMClassifier TreeEnsemble TreeEnsembleRegressor TreeEnsembleClassifier"""
# These repeat an operand that has only one entry on an axis.
BROADCASTS = BROADCASTING | {"MatMul", "MatMulInteger", "QLinearMatMul", "Gemm", "FusedGemm", "Einsum"}
BROADCASTS |= {"QLinearAdd", "QLinearMul", "FusedMatMul", "Expand"}


def rank_of(step: Step, position: int = 0) -> int:
    return len(step.operands[position].shape) if position < len(step.operands) else 0


def axis_of(step: Step, default: int) -> int:
    axis = step.node.attr("axis", default)
    if not isinstance(axis, int):
        raise Obstacle("has an axis that is no integer", proven=False)
    return axis % max(rank_of(step), 1)


def numbers_of(step: Step, name: str, position: int, default: Iterable[int]) -> list[int]:
    """An attribute that later opsets take as an operand."""
    if position >= len(step.operands) or not step.operands[position].name:
        items = step.node.attr(name, tuple(default))
    else:
        items = step.operands[position].exported.items
    if not isinstance(items, tuple) or not all(isinstance(item, int) for item in items):
        raise Obstacle(f"has {name} that are not constant", proven=False)
    return list(items)


def all_but(rank: int, axes: Iterable[int] = ()) -> Labels:
    """Axes are labelled from the end, as broadcasting pairs them."""
    mixed = {axis % max(rank, 1) for axis in axes}
    return [None if axis in mixed else axis - rank for axis in range(rank)]


def _along(axes: Callable[[Step], Iterable[int]], operands: int | None = 1) -> LabelRule:
    """The first so many operands have one rank, and the operator works along these axes of them."""
    return lambda step: [all_but(rank_of(step), axes(step))] * len(step.operands[:operands])


def _only(**axes: int) -> LabelRule:
    """Operands are named by position, as `p0`, each with the one axis that counts samples."""
    return lambda step: [
        ["batch" if axis == axes.get(f"p{position}") else None for axis in range(len(operand.shape))]
        for position, operand in enumerate(step.operands)
    ]


def _broadcast(step: Step, positions: Iterable[int] | None = None) -> list[Labels]:
    places = range(len(step.operands)) if positions is None else list(positions)
    rank = max(rank_of(step, position) for position in places)
    return [all_but(rank) if position in places else () for position in range(len(step.operands))]


def _product(step: Step, second: int = 1) -> list[Labels]:
    left, right = rank_of(step), rank_of(step, second)
    stack = range(-max(left, right), -2)
    rows, columns = [*stack, "rows", None] if left > 1 else [None], [*stack, None, "columns"] if right > 1 else [None]
    return [rows, *[()] * (second - 1), columns]


def _fused_product(step: Step) -> list[Labels]:
    """onnxruntime's MatMul, which may swap an operand's last two axes, or take its first for the last but one."""
    labels = [list(own) for own in _product(step)]
    for position, side in enumerate("AB"):
        own = labels[position]
        if step.node.attr(f"trans{side}") and len(own) > 1:
            own[-2:] = own[:-3:-1]
        if step.node.attr(f"transBatch{side}") and len(own) > 2:
            own.insert(0, own.pop(-2))
    return list(labels)


def _gemm(step: Step) -> list[Labels]:
    left, right = (-1 if step.node.attr(name) else 1 for name in ("transA", "transB"))
    labels: list[Labels] = [["rows", None][::left], [None, "columns"][::right], ["rows", "columns"]]
    return labels[: len(step.operands)]


def _einsum(step: Step) -> list[Labels]:
    text, arrow, result = str(step.node.attr("equation", "")).replace(" ", "").partition("->")
    terms = text.split(",")
    if len(terms) != len(step.operands):
        raise Obstacle("has an equation for other operands", proven=False)
    kept = set(result if arrow else [letter for letter in text if letter == "." or text.count(letter) == 1])
    labels: list[Labels] = []
    for position, term in enumerate(terms):
        head, dots, tail = term.partition("...")
        stack = range(len(head) + len(tail) - rank_of(step, position), 0) if dots else ()
        named = [
            [letter if letter in kept and term.count(letter) == 1 else None for letter in part] for part in (head, tail)
        ]
        labels.append([*named[0], *(axis if "." in kept else None for axis in stack), *named[1]])
    return labels


def _recurrent(step: Step) -> list[Labels]:
    axis = int(not step.node.attr("layout"))
    return _only(p0=axis, p4=0, p5=axis, p6=axis)(step)


def _attention(step: Step) -> list[Labels]:
    """ONNX's mask is broadcast, so it has a batch only with four axes and more than one entry, or with samples."""
    if step.node.domain:
        return _only(p0=0, p3=0, p4=1)(step)
    masked = rank_of(step, 3) == 4 and (step.operands[3].shape[0] != 1 or 3 in step.held)
    return _only(p0=0, p1=0, p2=0, p3=0 if masked else -1, p4=0, p5=0, p6=0)(step)


def _rotary(step: Step) -> list[Labels]:
    if step.node.domain:
        return _only(p0=0, p1=0 if rank_of(step, 1) == 2 else -1)(step)
    return (_only(p0=0, p3=0) if rank_of(step, 3) else _only(p0=0, p1=0, p2=0))(step)


def _batch_norm(step: Step) -> Iterable[int]:
    is_training = step.node.attr("training_mode") or (step.target < 14 and any(step.node.outputs[1:]))
    return range(rank_of(step)) if is_training else [1]


def _reduced(step: Step) -> Iterable[int]:
    return numbers_of(step, "axes", 1, ()) or range(0 if step.node.attr("noop_with_empty_axes") else rank_of(step))


def _resized(step: Step) -> list[int]:
    return [
        axis
        for axis, (old, new) in enumerate(zip(step.operands[0].shape, step.result_shape, strict=True))
        if old != new
    ]


def _padded(step: Step) -> Iterable[int]:
    axes = numbers_of(step, "axes", 3, range(rank_of(step)))
    pads = step.operands[1].exported.items if len(step.operands) > 1 else step.node.attr("pads")
    return [axis for axis, pad in zip(axes * 2, pads or [None] * len(axes), strict=False) if pad != 0]


def _sliced(step: Step) -> Iterable[int]:
    """An axis that is taken whole and forwards is left as it is."""
    count = len(step.node.attr("starts", ())) or (step.operands[1].shape or (None,))[0]
    axes = numbers_of(step, "axes", 3, range(count) if isinstance(count, int) else range(rank_of(step)))
    before, after = step.operands[0].shape, step.exported[0].shape or (None,) * rank_of(step)
    strides = numbers_of(step, "steps", 4, [1] * len(axes))
    return [axis for axis, by in zip(axes, strides, strict=False) if by != 1 or before[axis] != after[axis]]


def _quantized(step: Step) -> Iterable[int]:
    return [axis_of(step, 1)] if step.operands[1].shape not in ((), (1,)) else []


def _each(ops: Iterable[str], rule: LabelRule) -> dict[str, LabelRule]:
    return dict.fromkeys(ops.split() if isinstance(ops, str) else ops, rule)


def _from_axis(default: int) -> Callable[[Step], Iterable[int]]:
    return lambda step: range(axis_of(step, default), rank_of(step))


LABELS: dict[str, LabelRule] = {
    **_each([*BY_ELEMENT, "Transpose", "Tile", "OneHot"], _along(lambda step: ())),
    **_each(BROADCASTING, _broadcast),
    **_each("QLinearAdd QLinearMul", lambda step: _broadcast(step, (0, 3))),
    **_each(_BATCH_FIRST, _only(p0=0)),
    **_each(SOFTMAXES, _along(lambda step: [axis_of(step, -1)] if step.target >= 13 else _from_axis(1)(step))),
    **_each(REDUCTIONS, _along(_reduced)),
    **_each(RECURRENT, _recurrent),
    **_each("LpNormalization TopK", _along(lambda step: [axis_of(step, -1)])),
    **_each("ArgMax ArgMin Split", _along(lambda step: [axis_of(step, 0)])),
    **_each("LayerNormalization RMSNormalization SimplifiedLayerNormalization", _along(_from_axis(-1))),
    **_each("SkipLayerNormalization SkipSimplifiedLayerNormalization", _along(lambda step: [-1], 2)),
    **_each("MatMulNBits BiasGelu", _along(lambda step: [-1])),
    **_each("CumSum CumProd", _along(lambda step: numbers_of(step, "axis", 1, ()))),
    **_each("MatMul MatMulInteger", _product),
    **_each("GatherElements ScatterElements", _along(lambda step: [axis_of(step, 0)], None)),
    **_each("Gemm FusedGemm", _gemm),
    **_each("Resize Upsample CenterCropPad", _along(_resized)),
    **_each("QuantizeLinear DequantizeLinear", _along(_quantized)),
    "Attention": _attention,
    "BatchNormalization": _along(_batch_norm),
    "Concat": _along(lambda step: [axis_of(step, 1)], None),
    "DeformConv": _only(p0=0, p2=0, p4=0),
    "DFT": _only(p0=0),
    "DynamicQuantizeLinear": _along(lambda step: range(rank_of(step))),
    "Einsum": _einsum,
    "EmbedLayerNormalization": _only(p0=0, p1=0, p7=0, p8=0),
    "FusedConv": _only(p0=0, p3=0),
    "FusedMatMul": _fused_product,
    "GridSample": _only(p0=0, p1=0),
    "MeanVarianceNormalization": _along(lambda step: step.node.attr("axes", (0, 2, 3))),
    "MultiHeadAttention": _only(p0=0, p1=0, p2=0, p4=0, p5=0, p6=0, p7=0),
    "ReverseSequence": lambda step: _only(p0=step.node.attr("batch_axis", 1), p1=0)(step),
    "Pad": _along(_padded),
    "QLinearMatMul": lambda step: _product(step, 3),
    "RotaryEmbedding": _rotary,
    "Slice": _along(_sliced),
    "Trilu": _along(lambda step: [-2, -1]),
}
