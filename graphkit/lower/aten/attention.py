"""Scaled dot-product attention, and the fused operators that nn's transformer layers use in inference."""

import math
from typing import Any

from graphkit.ir import Node
from graphkit.lower import Builder, Wire
from graphkit.lower.aten.joining import repeat_each
from graphkit.lower.aten.operands import one_of, size, tensor
from graphkit.lower.aten.products import affine
from graphkit.lower.aten.reductions import reduced
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.views import swapped


def _scores(b: Builder, query: Wire, key: Wire, scale: Any = None) -> Wire:
    if scale is None:
        width = b.size(query, -1)
        scale = width**-0.5 if isinstance(width, int) else b.op("Reciprocal", b.op("Sqrt", b.cast(width, "float32")))
    return b.op("MatMul", b.op("Mul", query, tensor(b, scale, query.dtype)), swapped(b, key))


@aten("scaled_dot_product_attention")
def scaled_dot_product_attention(
    b: Builder,
    node: Node,
    query: Wire,
    key: Wire,
    value: Wire,
    attn_mask: Wire | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: Any = None,
    enable_gqa: bool = False,
) -> Wire:
    if enable_gqa:
        key, value = (
            repeat_each(b, x, -3, size(b, b.op("Div", b.size(query, -3), b.size(x, -3)))) for x in (key, value)
        )
    scores = _scores(b, query, key, scale)
    if is_causal:
        earlier = b.op("Trilu", b.full([b.size(query, -2), b.size(key, -2)], 1, "bool"), upper=0)
        scores = b.op("Where", earlier, scores, -math.inf)
    if attn_mask is not None and attn_mask.dtype == "bool":
        scores = b.op("Where", attn_mask, scores, -math.inf)
    elif attn_mask is not None:
        scores = b.op("Add", scores, b.cast(attn_mask, scores.dtype))
    weights = b.op("Softmax", scores, axis=-1)
    if attn_mask is not None:  # A query that may see nothing gives zeros, not NaN.
        weights = b.op("Where", b.op("Equal", reduced(b, "ReduceMax", scores, [-1], True), -math.inf), 0, weights)
    if dropout_p:
        weights = b.op("Dropout", weights, b.const(dropout_p), b.const(True))
    return b.op("MatMul", weights, value)


@aten("_native_multi_head_attention")
def multi_head_attention(
    b: Builder,
    node: Node,
    query: Wire,
    key: Wire,
    value: Wire,
    embed_dim: int,
    num_head: int,
    qkv_weight: Wire,
    qkv_bias: Wire,
    proj_weight: Wire,
    proj_bias: Wire,
    mask: Wire | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Wire, Wire | None]:
    """Any value of the mask but 0 hides a key. `mask_type` 1 is a mask of padding, with a row for each sample."""
    one_of(mask_type, (None, 0, 1, 2), "mask type")
    b.assume(qkv_weight, query.dtype, [3 * embed_dim, embed_dim])
    b.assume(qkv_bias, query.dtype, [3 * embed_dim])
    weights, biases = (b.ops("Split", 3, packed, num_outputs=3) for packed in (qkv_weight, qkv_bias))
    query, key, value = (
        swapped(b, b.op("Reshape", affine(b, *parts), [0, 0, num_head, embed_dim // num_head]), 1, 2)
        for parts in zip((query, key, value), weights, biases, strict=True)
    )
    scores = _scores(b, query, key)
    if mask is not None:
        hidden = b.op("Unsqueeze", mask, [1, 2]) if mask.rank == 2 and mask_type != 0 else mask
        scores = b.op("Where", b.cast(hidden, "bool"), -math.inf, scores)
    attention = b.op("Softmax", scores, axis=-1)
    joined = b.op("Reshape", swapped(b, b.op("MatMul", attention, value), 1, 2), [0, 0, embed_dim])
    shown = reduced(b, "ReduceMean", attention, [1]) if average_attn_weights else attention
    return affine(b, joined, proj_weight, proj_bias), shown if need_weights else None


@aten("_transformer_encoder_layer_fwd")
def encoder_layer(
    b: Builder,
    node: Node,
    x: Wire,
    embed_dim: int,
    num_heads: int,
    qkv_weight: Wire,
    qkv_bias: Wire,
    proj_weight: Wire,
    proj_bias: Wire,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: Wire,
    norm_bias_1: Wire,
    norm_weight_2: Wire,
    norm_bias_2: Wire,
    ffn_weight_1: Wire,
    ffn_bias_1: Wire,
    ffn_weight_2: Wire,
    ffn_bias_2: Wire,
    mask: Wire | None = None,
    mask_type: int | None = None,
) -> Wire:
    def attend(x: Wire) -> Wire:
        projections = qkv_weight, qkv_bias, proj_weight, proj_bias
        return multi_head_attention(b, node, x, x, x, embed_dim, num_heads, *projections, mask, mask_type=mask_type)[0]

    def feed_forward(x: Wire) -> Wire:
        inner = b.op("Gelu" if use_gelu else "Relu", affine(b, x, ffn_weight_1, ffn_bias_1))
        return affine(b, inner, ffn_weight_2, ffn_bias_2)

    for layer, norm in ((attend, (norm_weight_1, norm_bias_1)), (feed_forward, (norm_weight_2, norm_bias_2))):
        for vector in norm:
            b.assume(vector, x.dtype, [embed_dim])
        if norm_first:
            x = b.op("Add", x, layer(b.op("LayerNormalization", x, *norm, epsilon=eps)))
        else:
            x = b.op("LayerNormalization", b.op("Add", x, layer(x)), *norm, epsilon=eps)
    return x
