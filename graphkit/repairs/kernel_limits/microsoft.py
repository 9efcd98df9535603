"""The fused and quantized operators of com.microsoft, whose schemas state no shapes."""

from collections.abc import Iterator

from graphkit.ir import Dim
from graphkit.ir.dims import add, ceildiv, floordiv, mul, product, provably_differ
from graphkit.repairs.kernel_limits.checking import ONE, OPERAND_SHAPE, OUT_OF_RANGE, Fault, Use, limit

# The operand whose last axis has a size, and the operands that are lists of that size.
_PER_FEATURE = {
    "ms.Attention": (1, (2,)),
    "ms.BiasGelu": (0, (1,)),
    "ms.EmbedLayerNormalization": (2, (5, 6)),
    "ms.FastGelu": (0, (1,)),
    "ms.QAttention": (1, (2,)),
    "ms.SkipLayerNormalization": (0, (2, 3, 4)),
    "ms.SkipSimplifiedLayerNormalization": (0, (2, 3)),
}


def _unsupported(what: str, *operands: int) -> Fault:
    return Fault(OPERAND_SHAPE, f"has {what}, which onnxruntime's CPU kernel does not take", operands)


def _divides(use: Use, name: str, size: Dim, what: str) -> Iterator[Fault]:
    if isinstance(size, int) and size % use.node.attr(name, 1):
        yield use.refuses(name, f"a divisor of {what}, {size}")


@limit(*_PER_FEATURE, stage=1)
def per_feature_operands(use: Use) -> Iterator[Fault]:
    source, positions = _PER_FEATURE[use.key]
    for position in positions:
        yield from use.expect(position, (use.size(source, -1),))


@limit("ms.SkipLayerNormalization", "ms.SkipSimplifiedLayerNormalization")
def skipped_input(use: Use) -> Iterator[Fault]:
    if shape := use.fact(0).shape:
        yield from use.expect(1, shape[-2:], *[(None, *shape[-2:])] * (len(shape) == 3))


@limit("ms.EmbedLayerNormalization")
def embedding_tables(use: Use) -> Iterator[Fault]:
    for position in (3, 4):
        yield from use.expect(position, (None, use.size(2, -1)))
    length, rows = use.dims(0, 2)[1], use.dims(3, 2)[0]
    if isinstance(length, int) and isinstance(rows, int) and length > rows and not use.has(8):
        yield Fault(OUT_OF_RANGE, f"looks up {length} positions in a table of {rows} rows", (3, 0))


@limit("ms.DynamicQuantizeMatMul", "ms.MatMulIntegerToFloat")
def product_bias(use: Use) -> Iterator[Fault]:
    position = 4 if use.node.op == "DynamicQuantizeMatMul" else 6
    shape = use.fact(position).shape
    if shape is not None and provably_differ(product(shape), use.size(1, -1)):
        yield from use.expect(position, (use.size(1, -1),))


@limit("ms.QGemm")
def gemm_weight_parameters(use: Use) -> Iterator[Fault]:
    for position in (4, 5):
        yield from use.expect(position, *ONE, (use.result_dims(2)[1],))


@limit("ms.MatMulNBits")
def packed_weights(use: Use) -> Iterator[Fault]:
    attr = use.node.attr
    columns, bits, block = attr("N"), attr("bits", 4), attr("block_size")
    blocks = ceildiv(attr("K"), block)
    zeros = {None: None, "uint8": ceildiv(mul(blocks, bits), 8)}.get(use.fact(3).dtype, blocks)
    if not attr("weight_prepacked"):
        yield from use.expect(1, (columns, blocks, block * bits // 8))
    for position, count in ((2, blocks), (3, zeros)):
        yield from use.expect(position, (columns, count), (mul(columns, count),))
    yield from use.expect(5, (columns,))


@limit("ms.Attention")
def packed_attention(use: Use) -> Iterator[Fault]:
    (batch, length, _), packed = use.dims(0, 3), use.size(1, -1)
    widths = use.node.attr("qkv_hidden_sizes", ())
    if widths and (len(widths) != 3 or widths[0] != widths[1] or provably_differ(sum(widths), packed)):
        yield use.refuses("qkv_hidden_sizes", "three sizes that add up to the weights' columns, the first two equal")
    elif not widths and isinstance(packed, int) and packed % 3:
        yield _unsupported(f"weights of {packed} columns, for three equal parts", 1)
    else:
        yield from _divides(use, "num_heads", widths[0] if widths else floordiv(packed, 3), "the hidden size")
    seen = None if use.has(4) else length
    lists = ((batch,), (mul(batch, 2),), (add(mul(batch, 3), 2),))
    yield from use.expect(3, *lists, (batch, seen), (batch, 1), (1, 1), (batch, length, seen))


@limit("ms.MultiHeadAttention")
def separate_attention(use: Use) -> Iterator[Fault]:
    heads, (batch, length, width) = use.node.attr("num_heads"), use.dims(0, 3)
    if packed := [position for position in (0, 1) if use.fact(position).rank == 5]:
        yield _unsupported("keys and values packed into one operand", *packed)
        return
    if use.has(6) != use.has(7):
        yield _unsupported("only one of past_key and past_value")
    size = floordiv(width, heads) if use.has(1) else None
    yield from _divides(use, "num_heads", width, "the query's width")
    yield from use.expect(0, (None,) * 3)
    yield from use.expect(1, (batch, None, width), (batch, heads, None, size))
    seen = use.dims(1, 4)[2] if use.fact(1).rank == 4 else use.dims(1, 3)[1]
    yield from use.expect(2, (batch, seen, None), (batch, heads, seen, None))
    yield from use.expect(3, (add(mul(width, 2), use.dims(2, 3)[2]),))
    yield from use.expect(6, (batch, heads, None, size))
    yield from use.expect(7, (batch, heads, use.dims(6, 4)[2], None))
    if use.has(6):
        seen = None if use.has(8) else add(use.dims(6, 4)[2], seen)
    yield from use.expect(4, (batch,), (add(mul(batch, 3), 2),), (batch, seen), (batch, length, seen))
    yield from use.expect(5, *((first, second, length, seen) for first in (batch, 1) for second in (heads, 1)))


@limit("ms.GroupQueryAttention")
def grouped_attention(use: Use) -> Iterator[Fault]:
    heads, shared, (batch, _, width) = use.node.attr("num_heads"), use.node.attr("kv_num_heads"), use.dims(0, 3)
    if heads % shared:
        yield use.refuses("kv_num_heads", f"a divisor of num_heads, {heads}")
        return
    if use.node.attr("do_rotary") == 1 and not (use.has(7) and use.has(8)):
        yield use.refuses("do_rotary", "cos_cache and sin_cache with it")
    yield from use.expect(1, (batch, None, mul(floordiv(width, heads), shared)))
    yield from use.expect(2, (batch, *use.dims(1, 3)[1:]))
    for position in (3, 4):
        yield from use.expect(position, (batch, shared, None, None))


@limit("ms.RotaryEmbedding")
def rotary_operands(use: Use) -> Iterator[Fault]:
    if use.node.attr("rotary_embedding_dim") and not use.node.attr("num_heads"):
        yield use.refuses("num_heads", "it beside rotary_embedding_dim")
    shape = use.fact(0).shape or (None, None)
    yield from use.expect(1, *ONE, (shape[0], shape[-2]))
    yield from use.expect(2, (None, None))
    yield from use.expect(3, use.dims(2, 2))
    yield from use.indexes(1, use.dims(2, 2)[0])
