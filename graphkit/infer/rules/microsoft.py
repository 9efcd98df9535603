"""onnxruntime's com.microsoft operators, which optimised and quantised models use."""

import functools

from graphkit.infer.call import ABSENT, Call, scalar_of, size_of, sizes_of, unknown_dims, with_dim
from graphkit.infer.registry import rule
from graphkit.infer.rules import indexing, layout, reductions
from graphkit.infer.rules.elementwise import broadcast_operands, like_input
from graphkit.infer.rules.products import gemm_shape, matmul_shape
from graphkit.infer.rules.windows import channels_first, channels_last, conv_shape, global_pool, pool, pool_shape
from graphkit.ir import Dim, Fact, Shape
from graphkit.ir.dims import add, floordiv, maximum, mul

ms_rule = functools.partial(rule, domain="com.microsoft")
fused_rule = functools.partial(ms_rule, unstated_from=0)  # Kernels that accept many layouts, each with its own checks.
_BLOCKED = "com.microsoft.nchwc"  # What a convolutional network is saved in once it is fully optimised.
_LARGEST_BLOCK = 16

ms_rule("GatherND")(indexing.gather_nd)
ms_rule("ExpandDims")(layout.unsqueeze)
ms_rule("Pad")(layout.pad)
rule("MaxPool", "AveragePool", domain=_BLOCKED)(pool)
rule("GlobalMaxPool", "GlobalAveragePool", domain=_BLOCKED)(global_pool)
_POINTWISE = """Gelu FastGelu QuickGelu BiasGelu Trilu ScaledSiLU QLinearLeakyRelu QLinearSigmoid QLinearSoftmax
    QOrderedGelu"""
_LIKE_INPUT = """BiasAdd BiasSoftmax GroupNorm Inverse RotaryEmbedding MRotaryEmbedding MoE QMoE LongformerAttention
    GatedRMSNorm QOrderedLayerNormalization"""
ms_rule(*_POINTWISE.split())(like_input)
fused_rule(*_LIKE_INPUT.split())(like_input)
rule("MemcpyToHost", "MemcpyFromHost")(like_input)


@fused_rule("SkipGroupNorm")
def skip_group_norm(call: Call, x: Fact) -> list[Fact]:
    return [Fact(x.dtype, x.shape)] * 2


@fused_rule("BiasSplitGelu")
def bias_split_gelu(call: Call, x: Fact) -> Fact:
    return Fact(x.dtype, x.shape and (*x.shape[:-1], floordiv(x.shape[-1], 2)))


@ms_rule("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def skip_layer_normalization(call: Call, x: Fact, skip: Fact, gain: Fact) -> list[Fact]:
    if x.shape and gain.shape:
        call.same(x.shape[-1], gain.shape[-1], "the sizes of the last axis and of the gain", 0, 2)
    if skip.shape != x.shape:
        call.leave_open()
    statistics = Fact("float32", x.shape and (*x.shape[:-1], 1))
    return [Fact(x.dtype, x.shape), statistics, statistics, Fact(x.dtype, x.shape)]


@ms_rule("EmbedLayerNormalization", "QEmbedLayerNormalization")
def embed_layer_normalization(call: Call, tokens: Fact, segments: Fact, words: Fact) -> list[Fact]:
    batch, length = call.dims(0, 2)
    is_quantized = call.node.op != "EmbedLayerNormalization"
    if is_quantized or call.operand(8) is ABSENT:
        call.require("has {1} positions for a table of {0}", (call.operand(3).size(0), ">=", length))
    else:
        call.require_indices(8, call.operand(3).size(0))
        call.require_equal(call.operand(8).size(1), length, "the lengths of the positions and of the tokens")
    for other in (segments, call.operand(7)):
        for axis, size in enumerate((batch, length)):
            call.require_equal(other.size(axis), size, "the sizes of the tokens and of their segments or mask")
    dtype = "float32" if is_quantized else words.dtype
    embedded = Fact(dtype, (batch, length, call.dims(2, 2)[1]))
    return [embedded, Fact("int32", (batch,)), embedded]


def _value_width(call: Call, packed: Dim) -> Dim:
    widths = call.integers("qkv_hidden_sizes")
    return floordiv(packed, 3) if not widths else widths[2] if len(widths) == 3 else None


@fused_rule("Attention", "QAttention", "DecoderMaskedSelfAttention")
def attention(call: Call, x: Fact, weights: Fact, bias: Fact) -> list[Fact]:
    """Projects its input to queries, keys and values."""
    (batch, length, features), (rows, packed) = call.dims(0, 3), call.dims(1, 2)
    call.same(features, rows, "the sizes of the input's features and of the weights' rows", 0, 1)
    quantized, heads, width = call.node.op == "QAttention", call.integer("num_heads"), _value_width(call, packed)
    dtype, past = bias.dtype if quantized else x.dtype, 8 if quantized else 4
    seen = 0 if call.operand(past) is ABSENT else call.dims(past, 5)[3]
    seen = seen if call.integer("past_present_share_buffer", 0) else add(seen, length)
    return [Fact(dtype, (batch, length, width)), Fact(dtype, (2, batch, heads, seen, floordiv(width, heads)))]


@fused_rule("PackedAttention")
def packed_attention(call: Call, x: Fact) -> Fact:
    return Fact(x.dtype, (call.dims(0, 2)[0], _value_width(call, call.dims(1, 2)[1])))


@fused_rule("PackedMultiHeadAttention")
def packed_multi_head_attention(call: Call, query: Fact, key: Fact, value: Fact) -> Fact:
    if query.shape is not None and len(query.shape) == 4:
        return Fact(query.dtype, (query.shape[0], mul(query.shape[1], query.shape[3])))
    return Fact(query.dtype, (call.dims(0, 2)[0], call.dims(2, 2)[1]))


@fused_rule("MultiHeadAttention", "DecoderMaskedMultiHeadAttention")
def multi_head_attention(call: Call, query: Fact, key: Fact, value: Fact) -> list[Fact]:
    """Keys and values come side by side (rank 3), by head (rank 4), or packed with the others (rank 5)."""
    heads, dtype = call.integer("num_heads"), query.dtype
    if query.shape is None or len(query.shape) not in (3, 5):
        return [Fact(dtype, unknown_dims(3)), *[Fact(dtype, unknown_dims(4))] * 3]
    call.require_rank(1, 3)
    batch, length = query.shape[:2]
    key_size = floordiv(query.shape[2], heads * (3 if key is ABSENT else 1)) if query.rank == 3 else query.shape[4]
    value_size = key_size if value is ABSENT else None
    if value.shape:
        value_size = floordiv(value.shape[-1], heads) if value.rank == 3 else value.shape[-1]
    seen = length if key is ABSENT else key.shape[2 if key.rank == 4 else 1] if key.shape else None
    is_decoder = call.node.op != "MultiHeadAttention"
    past = 5 if is_decoder else 6
    kept = seen
    if call.operand(past) is not ABSENT:
        shares_buffer = call.integer("past_present_share_buffer", 0) if is_decoder else call.operand(8) is not ABSENT
        kept = call.dims(past, 4)[2] if shares_buffer else add(call.dims(past, 4)[2], seen)
        seen = None if shares_buffer else kept
    return [
        Fact(dtype, (batch, length, mul(heads, value_size))),
        Fact(dtype, (batch, heads, kept, key_size)),
        Fact(dtype, (batch, heads, kept, value_size)),
        Fact(None if is_decoder else dtype, (batch, heads, length, seen)),
    ]


@fused_rule("GroupQueryAttention", "SparseAttention")
def group_query_attention(call: Call, query: Fact, key: Fact, value: Fact, past: Fact) -> list[Fact]:
    """The cache is as long as the old one or as the total length, whichever is more."""
    (batch, length, width), heads, shared = call.dims(0, 3), call.integer("num_heads"), call.integer("kv_num_heads")
    size = floordiv(width, heads + 2 * shared if key is ABSENT else heads)
    total = size_of(scalar_of(call.operand(6 if call.node.op == "GroupQueryAttention" else 7)))
    cached, stored_size = (0, size) if past is ABSENT else call.dims(3, 4)[2:]
    fixed = call.integer("sliding_window_cache", 0) or call.node.op == "SparseAttention"
    kept = cached if fixed else maximum(cached, total)
    if kept is None and len(call.node.outputs) > 1 and query.shape is not None:
        kept = call.fresh(1, 2)
    cache = Fact(query.dtype if past is ABSENT else past.dtype, (batch, shared, kept, stored_size))
    scores = Fact(query.dtype, (batch, heads, length, total))
    return [Fact(query.dtype, (batch, length, mul(heads, size))), cache, cache, scores]


@ms_rule("RelativePositionBias")
def relative_position_bias(call: Call, table: Fact, queries: Fact, keys: Fact) -> Fact:
    return Fact(table.dtype, (1, call.dims(0, 2)[1], size_of(scalar_of(queries)), size_of(scalar_of(keys))))


@fused_rule("GatedRelativePositionBias")
def gated_relative_position_bias(call: Call, query: Fact, bias: Fact, positions: Fact) -> Fact:
    batch = call.dims(0, 3)[0] if call.operand(6) is ABSENT else call.dims(6, 2)[0]
    return Fact(query.dtype, (batch, *call.dims(2, 4)[1:]))


@fused_rule("RemovePadding", data_dependent=True)
def remove_padding(call: Call, x: Fact) -> list[Fact]:
    batch, length, width = call.dims(0, 3)
    counts = Fact("int32", (batch, length)), Fact("int32", (add(batch, 1),)), Fact("int32", (1,))
    return [Fact(x.dtype, (None, width)), *counts]


@fused_rule("RestorePadding")
def restore_padding(call: Call, x: Fact) -> Fact:
    return Fact(x.dtype, (*call.dims(1, 2), call.dims(0, 2)[1]))


@fused_rule("GreedySearch", "Sampling", "BeamSearch", "WhisperBeamSearch")
def search(call: Call, tokens: Fact, longest: Fact) -> list[Fact]:
    batch, length = tokens.shape[0] if tokens.shape else None, size_of(scalar_of(longest))
    if "Beam" not in call.node.op:
        return [Fact("int32", (batch, length))]
    returned = size_of(scalar_of(call.operand(4)))
    return [Fact("int32", (batch, returned, length)), Fact(call.operand(5).dtype, (batch, returned))]


def _transposed(call: Call, shape: Shape | None, side: str) -> Shape | None:
    if shape is None or len(shape) < 2:
        return shape
    if call.integer(f"transBatch{side}", 0):
        shape = (*shape[1:-1], shape[0], shape[-1])
    return (*shape[:-2], shape[-1], shape[-2]) if call.integer(f"trans{side}", 0) else shape


@ms_rule("FusedMatMul", "TransposeMatMul", "FusedMatMulActivation", "GemmFastGelu", "DynamicQuantizeMatMul")
@ms_rule("MatMulIntegerToFloat", "MatMulInteger16")
def matmul(call: Call, a: Fact, b: Fact, scale: Fact) -> Fact:
    wide = "uint32" if a.dtype == b.dtype == "uint16" else "int32"
    dtype = {"MatMulIntegerToFloat": scale.dtype, "MatMulInteger16": wide}.get(call.node.op, a.dtype)
    return Fact(dtype, matmul_shape(call, _transposed(call, a.shape, "A"), _transposed(call, b.shape, "B")))


@ms_rule("MatMulNBits", "MatMulBnb4", "MatMulNBitsQLoRA")
def packed_matmul(call: Call, a: Fact) -> Fact:
    weights = call.integer("K"), call.integer("N")
    return Fact(a.dtype, matmul_shape(call, a.shape, weights if call.integer("transB", 1) else weights[::-1]))


@ms_rule("QGemm")
def quantized_gemm(call: Call) -> Fact:
    return Fact("float32" if call.operand(8) is ABSENT else call.operand(8).dtype, gemm_shape(call, 3))


@ms_rule("GemmFloat8")
def gemm_float8(call: Call) -> Fact:
    return Fact(call.dtype("dtype", "float32"), gemm_shape(call))


@fused_rule("CDist")
def distances(call: Call, a: Fact) -> Fact:
    return Fact(a.dtype, (call.dims(0, 2)[0], call.dims(1, 2)[0]))


@ms_rule("GatherBlockQuantized")
def gather_block_quantized(call: Call, x: Fact, indices: Fact, scales: Fact) -> Fact:
    if not x.shape or indices.shape is None:
        return Fact(scales.dtype)
    per_byte = 8 // call.integer("bits", 4) if x.dtype == "uint8" else 1
    shape, axis = with_dim(x.shape, len(x.shape) - 1, mul(x.shape[-1], per_byte)), call.integer("gather_axis", 0)
    axis = call.axis(axis, len(shape))
    call.require_indices(1, shape[axis])
    return Fact(scales.dtype, shape[:axis] + indices.shape + shape[axis + 1 :])


@ms_rule("QLinearAdd", "QLinearMul", "QLinearWhere")
def quantized_elementwise(call: Call) -> Fact:
    """Each quantised operand is followed by its scale and its zero point."""
    positions = (0, 1, 4) if call.node.op == "QLinearWhere" else (0, 3)
    shape = broadcast_operands(call, [call.operand(position).shape for position in positions], *positions)
    return Fact(call.operand(positions[-2]).dtype, shape)


@ms_rule("QLinearConcat")
def quantized_concat(call: Call, scale: Fact, zero: Fact, *triples: Fact) -> Fact:
    return Fact(zero.dtype, layout.joined_shape(call, range(2, len(triples) + 2, 3)))


@ms_rule("QLinearReduceMean", "ReduceSumInteger")
def quantized_reduce(call: Call, x: Fact) -> Fact:
    summed = {"uint8": "uint32", "int8": "int32"}.get(x.dtype or "")
    reduced = reductions.reduce(call.with_inputs(x), x)
    return Fact(summed if call.node.op == "ReduceSumInteger" else x.dtype, reduced.shape)


@ms_rule("QLinearAveragePool", "QLinearGlobalAveragePool", "NhwcMaxPool", "MaxpoolWithMask")
@ms_rule("NhwcConv", "NhwcFusedConv")
def window(call: Call, x: Fact) -> Fact:
    op = call.node.op
    last = op.startswith("Nhwc") or call.integer("channels_last", 0)
    shape = channels_first(x.shape) if last else x.shape
    if op.endswith("Conv"):
        filters = Fact(shape=channels_first(call.operand(1).shape) if op == "NhwcConv" else call.operand(1).shape)
        shape = conv_shape(call.with_inputs(x, filters), shape)
    else:
        shape = global_pool(call, Fact(shape=shape)).shape if "Global" in op else pool_shape(call, shape)
    return Fact(x.dtype, channels_last(shape) if last else shape)


@rule("ReorderInput", "ReorderOutput", domain=_BLOCKED)
def reorder(call: Call, x: Fact) -> Fact:
    """Channels are padded to a block whose size depends on the processor, and cut back at the end."""
    last = call.integer("channels_last", 0)
    call.require_rank(0, 2)
    if call.node.op == "ReorderInput":
        shape = channels_first(x.shape) if last else x.shape
        channels = shape[1] if shape else None
        is_whole = isinstance(channels, int) and channels % _LARGEST_BLOCK == 0
        return Fact(x.dtype, shape and with_dim(shape, 1, channels if is_whole else None))
    shape = x.shape and with_dim(x.shape, 1, call.integer("channels"))
    return Fact(x.dtype, channels_last(shape) if last else shape)


@rule("Conv", domain=_BLOCKED)
def blocked_conv(call: Call, x: Fact) -> Fact:
    return Fact(x.dtype, conv_shape(call, x.shape and with_dim(x.shape, 1, None)))


@rule("Upsample", domain=_BLOCKED)
def blocked_upsample(call: Call, x: Fact) -> Fact:
    scales = call.integers("scales") or ()
    return Fact(x.dtype, tuple(map(mul, call.dims(0, len(scales)), scales)) or None)


@fused_rule("DynamicQuantizeLSTM")
def quantized_lstm(call: Call, x: Fact) -> list[Fact]:
    (steps, batch, _), hidden = call.dims(0, 3), call.integer("hidden_size")
    directions = 2 if call.text("direction") == "bidirectional" else 1
    return [Fact(x.dtype, (steps, directions, batch, hidden)), *[Fact(x.dtype, (directions, batch, hidden))] * 2]


@fused_rule("CropAndResize")
def crop_and_resize(call: Call, x: Fact, regions: Fact, batches: Fact, size: Fact) -> Fact:
    return Fact(x.dtype, (call.dims(1, 2)[0], call.dims(0, 4)[1], *(sizes_of(size) or (None, None))))


@ms_rule("Unique")
def unique(call: Call, x: Fact) -> list[Fact]:
    count = call.fresh(0, 0)
    return [Fact(x.dtype, (count,)), Fact("int64", x.shape), Fact("int64", (count,))]


@ms_rule("MurmurHash3")
def murmur_hash(call: Call, x: Fact) -> Fact:
    return Fact("uint32" if call.integer("positive", 1) else "int32", x.shape)


@ms_rule("Tokenizer", data_dependent=True)
def tokenizer(call: Call, x: Fact) -> Fact:
    return Fact("object", x.shape and (*x.shape, None))
