"""The shapes and numbers that kernels take for their lesser operands: bounds, scales, zero points and indices."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from graphkit.infer.call import show
from graphkit.ir import Node, Shape
from graphkit.ir.dims import may_stretch, product, provably_differ, sub
from graphkit.repairs.kernel_limits.checking import ONE, OPERAND_SHAPE, OPERAND_VALUE, OUT_OF_RANGE, Fault, Use, limit
from graphkit.repairs.kernel_limits.releases import computes
from graphkit.rewrite.opsets.operands import clip_by_max_and_min
from graphkit.rewrite.rewriter import Rewriter

# The positions of the operands that must be one number, and of those that may not even be a list of one.
_SINGLE = {
    "ConvInteger": (2,),
    "CumProd": (1,),
    "CumSum": (1,),
    "MatMulInteger": (2,),
    "QLinearConv": (1, 2, 6, 7),
    "QLinearMatMul": (1, 2, 6, 7),
    "Trilu": (1,),
    "ms.GroupQueryAttention": (6,),
    "ms.QGemm": (1, 2, 7, 8),
    "ms.QLinearConv": (1, 2, 6, 7),
    "ms.QLinearLeakyRelu": (1, 2, 3, 4),
    "ms.QLinearSigmoid": (1, 2, 3, 4),
}
_SCALAR = {
    "BlackmanWindow": (0,),
    "DFT": (1, 2),
    "Dropout": (1, 2),
    "HammingWindow": (0,),
    "HannWindow": (0,),
    "MelWeightMatrix": (0, 1),
    "STFT": (3,),
    "ms.QLinearAdd": (1, 2, 4, 5, 6, 7),
    "ms.QLinearAveragePool": (1, 2, 3, 4),
    "ms.QLinearMul": (1, 2, 4, 5, 6, 7),
}
# The positions of those that must hold one number, at any rank.
_ONE_ELEMENT = {"MelWeightMatrix": (2, 3, 4), "OneHot": (1,), "Pad": (2,), "STFT": (1,), "TopK": (1,)}
# The first operand's least and greatest rank.
_RANKS = {
    **dict.fromkeys(("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "InstanceNormalization"), (3, None)),
    **dict.fromkeys(("ReverseSequence", "Trilu"), (2, None)),
    **dict.fromkeys(("ml.LinearClassifier", "ml.LinearRegressor", "ml.Normalizer", "ml.ZipMap"), (1, 2)),
    **dict.fromkeys(("ml.SVMClassifier", "ml.SVMRegressor", "StringNormalizer", "TfIdfVectorizer"), (1, 2)),
    **dict.fromkeys(("ms.SkipLayerNormalization", "ms.SkipSimplifiedLayerNormalization"), (2, 3)),
    **dict.fromkeys(("ml.ArrayFeatureExtractor", "ml.Imputer", "ml.Scaler", "ms.BiasGelu", "ms.FastGelu"), (1, None)),
    "EyeLike": (2, 2),
    "STFT": (2, 3),
    "ms.RotaryEmbedding": (3, 4),
}
# An operand's position, and the least and greatest number that it may hold.
_BOUNDS = {
    **dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow"), ((0, 1, None),)),
    "AffineGrid": ((1, 0, None),),
    "Col2Im": ((1, 1, None), (2, 1, None)),
    "DFT": ((1, 1, None),),
    "NonMaxSuppression": ((3, 0, 1),),
    "OneHot": ((1, 1, None),),
    "STFT": ((1, 1, None),),
    "TensorScatter": ((2, 0, None),),
    "ms.GroupQueryAttention": ((5, 0, None), (6, 1, None)),
}
# The position of the indices, and the axis of the first operand that they address.
_INDICES = {"RoiAlign": (2, 0), "ml.ArrayFeatureExtractor": (1, -1)}


@limit(*{*_SINGLE, *_SCALAR, *_ONE_ELEMENT}, stage=1)
def single_numbers(use: Use) -> Iterator[Fault]:
    for position in _SINGLE.get(use.key, ()):
        yield from use.expect(position, *ONE)
    for position in _SCALAR.get(use.key, ()):
        yield from use.expect(position, ())
    for position in _ONE_ELEMENT.get(use.key, ()):
        if provably_differ(product(use.fact(position).shape or ()), 1):
            yield from use.expect(position, *ONE)


@limit(*_RANKS, stage=1)
def input_rank(use: Use) -> Iterator[Fault]:
    (least, most), rank = _RANKS[use.key], use.fact(0).rank
    if rank is not None and not least <= rank <= (most or rank):
        needed = f"{least} or more" if most is None else f"{least}" if least == most else f"{least} or {most}"
        yield Fault(OPERAND_SHAPE, f"has {use.role(0)}, of rank {rank}, where onnxruntime needs rank {needed}", (0,))


@limit(*_BOUNDS)
def bounded_numbers(use: Use) -> Iterator[Fault]:
    for position, least, most in _BOUNDS[use.key]:
        yield from use.within(position, least, most)


@limit("BatchNormalization", "InstanceNormalization", stage=1)
def channel_parameters(use: Use) -> Iterator[Fault]:
    shape = use.fact(0).shape
    channels = None if not shape else shape[1] if len(shape) > 1 else 1
    for position in range(1, 5) if use.node.attr("spatial", 1) else ():
        yield from use.expect(position, (channels,))


@limit("LayerNormalization", stage=1)
def normalized_parameters(use: Use) -> Iterator[Fault]:
    """Older releases do not broadcast a scale or a bias along the normalized axes."""
    normalized = (use.fact(0).shape or ())[use.node.attr("axis", -1) :]
    for position in (1, 2) if normalized else ():
        shape = use.fact(position).shape
        is_short = shape is not None and provably_differ(product(shape[-len(normalized) :]), product(normalized))
        if is_short and _stretches(shape, use.fact(0).shape) and not computes(_SCALAR_SCALE):
            text = f"has {use.role(position)}, of shape {show(shape or ())}, where onnxruntime needs {show(normalized)}"
            repair = partial(_spread_parameter, position)
            yield Fault(OPERAND_SHAPE, text, (position,), repair, "broadcast an operand of {}", was_tried=True)


_SCALAR_SCALE = "<float[2] x = {1, 2}, float s = {1}> { y = LayerNormalization(x, s) }"


def _spread_parameter(position: int, node: Node, rewriter: Rewriter) -> Node:
    sizes = rewriter.op("Shape", node.inputs[0], start=node.attr("axis", -1))
    return node.with_input(position, rewriter.op("Expand", node.inputs[position], sizes))


# The position of a product's quantized weights, and those of their scale and zero point.
_QUANTIZED_WEIGHTS = {
    "MatMulInteger": (1, (3,)),
    "QLinearMatMul": (3, (4, 5)),
    "ms.DynamicQuantizeMatMul": (1, (3,)),
    "ms.MatMulIntegerToFloat": (1, (5,)),
}


@limit(*_QUANTIZED_WEIGHTS, stage=1)
def weight_parameters(use: Use) -> Iterator[Fault]:
    weights, positions = _QUANTIZED_WEIGHTS[use.key]
    shape = use.fact(weights).shape or ()
    for position in positions if len(shape) > 1 else ():
        columns = [(shape[-1],)] if len(shape) == 2 else []
        yield from use.expect(position, *ONE, *columns, (*shape[:-2], 1, shape[-1]))


@limit("Clip", stage=1)
def clip_bounds(use: Use) -> Iterator[Fault]:
    """PyTorch's clamp takes tensors for bounds."""
    bounds = [use.fact(position).shape for position in (1, 2) if use.has(position)]
    for fault in (*use.expect(1, *ONE), *use.expect(2, *ONE)):
        if fault.repair is None and all(_stretches(bound, use.fact(0).shape) for bound in bounds):
            fault = replace(fault, repair=clip_by_max_and_min, remedy="computed {} with Max and Min")
        yield fault


def _stretches(shape: Shape | None, target: Shape | None) -> bool:
    return shape == () if shape is None or target is None else may_stretch(shape, target)


@limit("Pad")
def reflected_pads(use: Use) -> Iterator[Fault]:
    shape = use.fact(0).shape
    if use.node.attr("mode") != "reflect" or not shape:
        return
    pads, axes = use.node.attr("pads") or use.numbers(1), use.numbers(3) if use.has(3) else range(len(shape))
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False) if len(pads) == 2 * len(axes) else ():
        if None in (axis, before, after) or not isinstance(size := use.size(0, axis % len(shape)), int):
            continue
        kept, widest = size + min(before, 0) + min(after, 0), max(before, after)
        if 0 < kept <= widest:
            text = f"reflects {widest} elements of axis {axis}, which has {kept}; onnxruntime reflects at most"
            yield Fault(OPERAND_VALUE, f"{text} {kept - 1}", (0, 1)[: len(use.node.inputs)])
            return


@limit("Dropout")
def dropout_ratio(use: Use) -> Iterator[Fault]:
    """Outside training the runtime may remove the node unread."""
    if use.numbers(2) == (True,) and any(not 0 <= ratio < 1 for ratio in use.extremes(1)):
        yield Fault(OPERAND_VALUE, f"has {use.role(1)}, where onnxruntime needs at least 0 and less than 1", (1,))


@limit("Div", "Mod")
def integer_divisor(use: Use) -> Iterator[Fault]:
    if "int" in (use.fact(1).dtype or "") and 0 in use.numbers(1):
        yield Fault(OPERAND_VALUE, f"divides integers by {use.node.inputs[1]!r}, which holds 0", (1,))


EMPTY_PART = "<float[1] x = {1}> { y, z = Split<num_outputs = 2>(x) }"


@limit("Split")
def empty_last_part(use: Use) -> Iterator[Fault]:
    """Older releases refuse it."""
    size, count = use.size(0, use.node.attr("axis", 0)), len(use.node.outputs)
    if use.node.attr("num_outputs") != count or use.has(1) or not isinstance(size, int):
        return
    each = -(-size // count)
    if size and each * (count - 1) == size and not computes(EMPTY_PART):
        repair = partial(_state_parts, [each] * (count - 1) + [0])
        fault = use.refuses("num_outputs", "the lengths if the last part is empty", repair, "listed the parts of {}")
        yield replace(fault, was_tried=True)


def _state_parts(lengths: list[int], node: Node, rewriter: Rewriter) -> Node:
    return node.with_input(1, rewriter.add_ints(lengths)).with_attrs(num_outputs=None)


@limit("SplitToSequence")
def split_lengths(use: Use) -> Iterator[Fault]:
    lengths, size = use.numbers(1), use.size(0, use.node.attr("axis", 0))
    if use.fact(1).rank == 1 and lengths and {*map(type, lengths)} == {int} and provably_differ(sum(lengths), size):
        yield Fault(OPERAND_VALUE, f"has the parts {show(lengths)}, which do not add up to {size}", (1, 0))
    yield from use.within(1, 1 if use.fact(1).rank == 0 else 0, None)


@limit("OneHot", stage=1)
def off_and_on(use: Use) -> Iterator[Fault]:
    return use.expect(2, (2,))


@limit("Pad", stage=1)
def pad_axes(use: Use) -> Iterator[Fault]:
    return use.expect(3, (product(use.fact(3).shape or ()),))


@limit("Gather", "GatherElements", "Scatter", "ScatterElements")
def indices_along_axis(use: Use) -> Iterator[Fault]:
    return use.indexes(1, use.size(0, use.node.attr("axis", 0)), from_back=True)


@limit(*_INDICES)
def indices_from_zero(use: Use) -> Iterator[Fault]:
    position, axis = _INDICES[use.key]
    return use.indexes(position, use.size(0, axis))


@limit("GatherND", "ScatterND")
def index_tuples(use: Use) -> Iterator[Fault]:
    depth, first = use.size(1, -1), use.node.attr("batch_dims", 0)
    if depth == 1:
        yield from use.indexes(1, use.size(0, first), from_back=True)
    elif isinstance(depth, int):
        for place, index in enumerate(use.numbers(1)):
            size = use.size(0, axis := first + place % depth)
            if index is not None and isinstance(size, int) and not -size <= index < size:
                yield Fault(OUT_OF_RANGE, f"has the index {index} for axis {axis}, whose size is {size}", (1, 0))
                return


@limit("ReverseSequence")
def reversed_lengths(use: Use) -> Iterator[Fault]:
    yield from use.expect(1, (use.size(0, use.node.attr("batch_axis", 1)),))
    yield from use.within(1, 0, use.size(0, use.node.attr("time_axis", 0)))


@limit("TensorScatter")
def write_positions(use: Use) -> Iterator[Fault]:
    cache, update, axis = use.fact(0).shape, use.fact(1).shape, use.node.attr("axis", -2)
    if cache and update and len(cache) == len(update) and use.node.attr("mode", "linear") == "linear":
        yield from use.within(2, None, sub(use.size(0, axis), use.size(1, axis)), OUT_OF_RANGE)


@limit("StringNormalizer")
def one_row_of_words(use: Use) -> Iterator[Fault]:
    shape = use.fact(0).shape
    if shape and len(shape) == 2 and provably_differ(shape[0], 1):
        yield Fault(OPERAND_SHAPE, f"reads {show(shape)}, where onnxruntime needs one row", (0,))
