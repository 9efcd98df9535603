"""Normalisation, recurrent layers, attention and quantisation."""

from graphkit.infer.call import ABSENT, Call, Undecided, with_dim
from graphkit.infer.demands import Case
from graphkit.infer.registry import rule
from graphkit.ir import Dim, Fact, Shape
from graphkit.ir.dims import add, floordiv, mul
from graphkit.ops.traits import RECURRENT

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}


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
    for position in (1, 2) if call.opset >= 21 else ():
        count = call.operand(position).size(0)
        call.require_equal(x.size(1), count, "the sizes of the channel axis and of its parameters", (count, "==", 1))
    if (groups := call.integer("num_groups", 0)) > 1:
        call.require("puts {0} channels into {1} groups", (x.size(1), "multiple of", groups))
    return Fact(x.dtype, x.shape)


@rule("ReverseSequence")
def reverse_sequence(call: Call, x: Fact, lengths: Fact) -> Fact:
    call.require_equal(x.size(call.integer("batch_axis", 1)), lengths.size(0), "the batch and the number of lengths")
    return Fact(x.dtype, x.shape)


@rule("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_normalization(call: Call, x: Fact, scale: Fact) -> list[Fact]:
    statistics = None
    if x.shape is not None:
        axis = call.axis(call.integer("axis", -1), len(x.shape))
        statistics = x.shape[:axis] + (1,) * (len(x.shape) - axis)
        for position in (1, 2):
            if axis == len(x.shape) - 1 or call.operand(position).rank != 1:  # Runtimes also take them flattened.
                call.require_broadcast(position, x.shape, 0)
            elif not all(isinstance(size, int) for size in x.shape[axis:]):
                call.leave_open()
    dtype = x.dtype if call.node.op == "LayerNormalization" else scale.dtype or x.dtype
    return [Fact(dtype, x.shape), *[Fact(call.dtype("stash_type", "float32"), statistics)] * 2]


@rule(*RECURRENT)
def recurrent(call: Call, x: Fact) -> list[Fact]:
    steps, batch, features = call.dims(0, 3)
    weights, recurrence = call.dims(1, 3), call.dims(2, 3)
    call.same(features, weights[2], "the sizes of the input's features and of the weights' rows", 0, 1)
    stated = None if call.node.attr("hidden_size") is None else call.integer("hidden_size")
    hidden = call.same(stated, recurrence[2], "hidden_size and the recurrence weights' size", 2)
    directions, rows = _DIRECTIONS.get(call.text("direction", "forward")), mul(hidden, _GATES[call.node.op])
    every: tuple[Dim, ...]
    last: tuple[Dim, ...]
    if call.integer("layout", 0):
        batch, steps = steps, batch
        every, last = (batch, steps, directions, hidden), (batch, directions, hidden)
    else:
        every, last = (steps, directions, batch, hidden), (directions, batch, hidden)
    per_gate, peepholes = (directions, rows, None), (directions, mul(hidden, 3))
    needed = per_gate, per_gate, (directions, mul(rows, 2)), (batch,), last, last, peepholes
    for position, shape in enumerate(needed, 1):
        call.require_shape(position, shape)
    return [Fact(x.dtype, every), *[Fact(x.dtype, last)] * 2]


def _by_head(call: Call, position: int, attribute: str) -> tuple[Dim, ...]:
    """(batch, heads, length, head size), from an operand of that shape or with its heads side by side."""
    shape = call.operand(position).shape
    if shape is None or len(shape) != 3:
        return call.dims(position, 4)
    heads = call.integer(attribute, 0)
    if heads < 1 or (isinstance(shape[2], int) and shape[2] % heads):
        message = f"{attribute} must divide the {shape[2]} features, and is {heads}"
        raise call.refuse("shape-mismatch", message, position)
    call.require("divides {0} features among {1} heads", (shape[2], "multiple of", heads))
    return shape[0], heads, shape[1], floordiv(shape[2], heads)


def _require_attention_operands(call: Call, query: Shape, key: Shape, value: Shape) -> None:
    """Each is given by head."""
    if len({call.operand(position).rank for position in range(3)} - {None}) > 1:
        call.report("rank-mismatch", "its query, key and value differ in rank", 0, 1, 2)
    call.same(query[0], key[0], "the batch sizes of the query and the key", 0, 1)
    for axis, what in enumerate(("batch sizes", "heads", "lengths")):
        call.same(key[axis], value[axis], f"the {what} of the key and the value", 1, 2)
    heads, shared_heads = query[1], key[1]
    for name, count in (("q_num_heads", heads), ("kv_num_heads", shared_heads)):
        if (stated := call.integer(name, 0)) > 0:
            call.same(stated, count, f"{name} and the operand's heads", 0, 1)
    if isinstance(heads, int) and isinstance(shared_heads, int) and shared_heads and heads % shared_heads:
        call.report("shape-mismatch", f"its {heads} query heads cannot share {shared_heads} key heads", 0, 1)
    call.require("cannot share {1} key heads among {0} query heads", (heads, "multiple of", shared_heads))
    cached = 0 if call.operand(4) is ABSENT else call.dims(4, 4)[2]
    call.require_shape(4, with_dim(key, 2, cached), 1)
    call.require_shape(5, with_dim(value, 2, cached), 2)
    # From opset 24 on, a mask may be shorter than the keys.
    call.require_broadcast(3, (*query[:3], add(cached, key[2]) if call.opset < 24 else None), 0, 1)
    if call.opset >= 24 and call.operand(3).shape:
        call.require("has a mask of {1} for {0} keys", (add(cached, key[2]), ">=", call.operand(3).size(-1)))


@rule("Attention")
def attention(call: Call, query: Fact, key: Fact, value: Fact, mask: Fact, past_key: Fact) -> list[Fact]:
    by_head = [_by_head(call, position, "kv_num_heads" if position else "q_num_heads") for position in range(3)]
    (batch, heads, length, query_size), (_, shared_heads, seen, key_size), (*_, value_size) = by_head
    broadcast: list[Case] = [(query_size, "==", 1), (key_size, "==", 1)] if call.opset >= 25 else []
    call.same(query_size, key_size, "the head sizes of the query and the key", 0, 1, unless=broadcast)
    if call.opset < 25:  # Later the runtime runs the operator's function, which broadcasts them all.
        _require_attention_operands(call, *by_head)
    else:
        call.leave_open()
    if past_key is not ABSENT:
        seen = add(call.dims(4, 4)[2], seen)
    shape = (batch, length, mul(heads, value_size)) if query.rank == 3 else (batch, heads, length, value_size)
    return [
        Fact(query.dtype, None if query.shape is None else shape),
        Fact(key.dtype, (batch, shared_heads, seen, key_size)),
        Fact(value.dtype, (batch, shared_heads, seen, value_size)),
        Fact(query.dtype, (batch, heads, length, seen)),
    ]


@rule("RotaryEmbedding")
def rotary_embedding(call: Call, x: Fact, cosines: Fact, sines: Fact, positions: Fact) -> Fact:
    try:
        batch, _, length, size = _by_head(call, 0, "num_heads")
    except Undecided:
        return Fact(x.dtype, x.shape)
    turned = call.integer("rotary_embedding_dim", 0) or size
    if isinstance(turned, int) and isinstance(size, int) and turned > size:
        call.report("shape-mismatch", f"it turns {turned} features of a head that has {size}", 0)
    if turned != size:
        call.require("turns {1} features of a head that has {0}", (size, ">=", turned))
    table = (batch, length) if positions is ABSENT else (call.dims(1, 2)[0],)
    for position in (1, 2):
        call.require_shape(position, (*table, floordiv(turned, 2)), 0)
    call.require_shape(3, (batch, length), 0)
    if positions is not ABSENT:
        call.require_indices(3, table[0])
        call.require("has {1} positions for a table of {0}", (table[0], ">=", length))
    return Fact(x.dtype, x.shape)


@rule("FlexAttention", domain="ai.onnx.preview")
def flex_attention(call: Call, query: Fact) -> Fact:
    call.leave_open()
    return Fact(query.dtype, (*call.dims(0, 4)[:3], call.dims(2, 4)[3]))


def _require_scales(call: Call, x: Fact, scale: Fact) -> None:
    if scale.rank == 1 and not call.integer("block_size", 0) and (count := scale.size(0)) != 1:
        call.require_equal(x.size(call.integer("axis", 1)), count, "its axis and its scales", (count, "==", 1))
    elif (scale.rank or 0) > 1:
        call.leave_open()


@rule("QuantizeLinear")
@rule("QuantizeLinear", domain="com.microsoft")
def quantize(call: Call, x: Fact, scale: Fact, zero: Fact) -> Fact:
    _require_scales(call, x, scale)
    return Fact(call.dtype("output_dtype", "uint8") if zero is ABSENT else zero.dtype, x.shape)


@rule("DequantizeLinear")
@rule("DequantizeLinear", domain="com.microsoft")
def dequantize(call: Call, x: Fact, scale: Fact) -> Fact:
    _require_scales(call, x, scale)
    by_scale = "float32" if call.opset < 19 and not call.node.domain else scale.dtype
    return Fact(call.dtype("output_dtype", by_scale), x.shape)


@rule("DynamicQuantizeLinear")
def dynamic_quantize(call: Call, x: Fact) -> list[Fact]:
    return [Fact("uint8", x.shape), Fact("float32", ()), Fact("uint8", ())]
