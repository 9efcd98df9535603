"""Normalisation, recurrent layers, attention and quantisation."""

from graphkit.infer.call import ABSENT, Call
from graphkit.infer.registry import rule
from graphkit.infer.rules.elementwise import dtype_attribute, require_broadcast
from graphkit.ir import Dim, Fact
from graphkit.ir.dims import add, floordiv, mul


def _require_channels(call: Call, x: Fact, positions: range) -> None:
    for position in positions:
        shape = call.operand(position).shape
        if x.shape is not None and len(x.shape) > 1 and shape is not None and len(shape) == 1:
            call.same(x.shape[1], shape[0], "the sizes of the channel axis and of its parameters", 0, position)


@rule("BatchNormalization")
def batch_normalization(call: Call, x: Fact, scale: Fact, bias: Fact, mean: Fact) -> list[Fact]:
    if call.node.attr("spatial", 1):
        _require_channels(call, x, range(1, 5))
    return [Fact(x.dtype, x.shape), *[Fact(mean.dtype, mean.shape)] * 4]


@rule("InstanceNormalization")
def instance_normalization(call: Call, x: Fact) -> Fact:
    _require_channels(call, x, range(1, 3))
    return Fact(x.dtype, x.shape)


@rule("GroupNormalization")
def group_normalization(call: Call, x: Fact) -> Fact:
    return Fact(x.dtype, x.shape)


@rule("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_normalization(call: Call, x: Fact, scale: Fact) -> list[Fact]:
    statistics = None
    if x.shape is not None:
        axis = call.integer("axis", -1)
        axis = axis if axis == len(x.shape) else call.axis(axis, len(x.shape))
        statistics = x.shape[:axis] + (1,) * (len(x.shape) - axis)
        for position in (1, 2):
            if axis == len(x.shape) - 1 or call.operand(position).rank != 1:  # Runtimes also take them flattened.
                require_broadcast(call, position, x.shape, 0)
    dtype = x.dtype if call.node.op == "LayerNormalization" else scale.dtype or x.dtype
    return [Fact(dtype, x.shape), *[Fact(dtype_attribute(call, "stash_type", "float32"), statistics)] * 2]


@rule("RNN", "GRU", "LSTM")
def recurrent(call: Call, x: Fact) -> list[Fact]:
    steps, batch, features = call.dims(0, 3)
    weights, recurrence = call.dims(1, 3), call.dims(2, 3)
    call.same(features, weights[2], "the sizes of the input's features and of the weights' rows", 0, 1)
    stated = None if call.node.attr("hidden_size") is None else call.integer("hidden_size")
    hidden = call.same(stated, recurrence[2], "hidden_size and the recurrence weights' size", 2)
    directions = 2 if call.text("direction") == "bidirectional" else 1
    if call.integer("layout", 0):
        return [Fact(x.dtype, (steps, batch, directions, hidden)), *[Fact(x.dtype, (steps, directions, hidden))] * 2]
    return [Fact(x.dtype, (steps, directions, batch, hidden)), *[Fact(x.dtype, (directions, batch, hidden))] * 2]


def _by_head(call: Call, position: int, attribute: str) -> tuple[Dim, ...]:
    """(batch, heads, length, head size), from an operand of that shape or with its heads side by side."""
    shape = call.operand(position).shape
    if shape is None or len(shape) != 3:
        return call.dims(position, 4)
    heads = call.integer(attribute)
    return shape[0], heads, shape[1], floordiv(shape[2], heads)


@rule("Attention")
def attention(call: Call, query: Fact, key: Fact, value: Fact, mask: Fact, past_key: Fact) -> list[Fact]:
    batch, heads, length, query_size = _by_head(call, 0, "q_num_heads")
    _, shared_heads, seen, key_size = _by_head(call, 1, "kv_num_heads")
    value_size = _by_head(call, 2, "kv_num_heads")[3]
    call.same(query_size, key_size, "the head sizes of the query and the key", 0, 1)
    if past_key is not ABSENT:
        seen = add(call.dims(4, 4)[2], seen)
    shape = (batch, length, mul(heads, value_size)) if query.rank == 3 else (batch, heads, length, value_size)
    return [
        Fact(query.dtype, None if query.shape is None else shape),
        Fact(key.dtype, (batch, shared_heads, seen, key_size)),
        Fact(value.dtype, (batch, shared_heads, seen, value_size)),
        Fact(query.dtype, (batch, heads, length, seen)),
    ]


@rule("FlexAttention", domain="ai.onnx.preview")
def flex_attention(call: Call, query: Fact) -> Fact:
    return Fact(query.dtype, (*call.dims(0, 4)[:3], call.dims(2, 4)[3]))


@rule("QuantizeLinear")
@rule("QuantizeLinear", domain="com.microsoft")
def quantize(call: Call, x: Fact, scale: Fact, zero: Fact) -> Fact:
    return Fact(dtype_attribute(call, "output_dtype", "uint8") if zero is ABSENT else zero.dtype, x.shape)


@rule("DequantizeLinear")
@rule("DequantizeLinear", domain="com.microsoft")
def dequantize(call: Call, x: Fact, scale: Fact) -> Fact:
    by_scale = "float32" if call.opset < 19 and not call.node.domain else scale.dtype
    return Fact(dtype_attribute(call, "output_dtype", by_scale), x.shape)


@rule("DynamicQuantizeLinear")
def dynamic_quantize(call: Call, x: Fact) -> list[Fact]:
    return [Fact("uint8", x.shape), Fact("float32", ()), Fact("uint8", ())]
