"""Recurrent layers and their cells."""

from typing import Any

from graphkit.ir import Node
from graphkit.lower import Builder, CannotLower, Malformed, Wire
from graphkit.lower.aten.operands import Tensors, constant, integer, members, tensor
from graphkit.lower.aten.products import affine
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.views import permuted, sliced, swapped

# Where each of ONNX's gates stands among PyTorch's: input, output, forget, cell; and update, reset, new.
_GATE_ORDERS = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2), "RNN": (0,)}


def _gates(b: Builder, x: Wire, count: int, axis: int = -1) -> list[Wire]:
    return b.ops("Split", count, x, axis=axis, num_outputs=count) if count > 1 else [x]


def _states(b: Builder, node: Node, hx: Any) -> Tensors:
    if node.op.startswith("lstm") and len(members(b, hx)) != 2:
        raise Malformed("it needs a hidden state and a cell state")
    return [tensor(b, start) for start in (members(b, hx) if node.op.startswith("lstm") else [hx])]


@aten("lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell")
def cell(
    b: Builder, node: Node, x: Wire, hx: Any, w_ih: Wire, w_hh: Wire, b_ih: Wire | None = None, b_hh: Wire | None = None
) -> Any:
    hidden, *memory = _states(b, node, hx)
    from_input, from_hidden = affine(b, x, w_ih, b_ih), affine(b, hidden, w_hh, b_hh)
    if node.op == "gru_cell":
        inputs, hiddens = _gates(b, from_input, 3), _gates(b, from_hidden, 3)
        reset, update = (b.op("Sigmoid", b.op("Add", inputs[gate], hiddens[gate])) for gate in (0, 1))
        new = b.op("Tanh", b.op("Add", inputs[2], b.op("Mul", reset, hiddens[2])))
        return b.op("Add", new, b.op("Mul", update, b.op("Sub", hidden, new)))
    total = b.op("Add", from_input, from_hidden)
    if not memory:
        return b.op("Relu" if "relu" in node.op else "Tanh", total)
    admit, forget, new, emit = _gates(b, total, 4)
    kept = b.op("Mul", b.op("Sigmoid", forget), memory[0])
    content = b.op("Add", kept, b.op("Mul", b.op("Sigmoid", admit), b.op("Tanh", new)))
    return b.op("Mul", b.op("Sigmoid", emit), b.op("Tanh", content)), content


@aten("lstm", "gru", "rnn_tanh", "rnn_relu")
def layers(b: Builder, node: Node, x: Wire, hx: Any, params: Any, *options: Any) -> tuple[Wire, ...]:
    if len(options) != 6:
        raise Malformed(f"it has {len(options) + 3} operands, and takes 9")
    if not isinstance(options[0], int):
        raise CannotLower("it takes a packed sequence")
    options = tuple(map(constant, options))
    initial = _states(b, node, hx)
    if initial[0].rank != 3 or integer(options[1], "its number of layers") < 1:
        raise Malformed("it needs at least one layer, and a state of rank 3")
    return _layers(b, node, x, initial, [tensor(b, param) for param in members(b, params)], *options)


def _layers(
    b: Builder,
    node: Node,
    x: Wire,
    initial: Tensors,
    params: Tensors,
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Wire, ...]:
    op, directions, each = node.op.partition("_")[0].upper(), 2 if bidirectional else 1, 4 if has_biases else 2
    if len(params) != num_layers * directions * each:
        raise CannotLower(f"it has {len(params)} weights for {num_layers} layers; ONNX has no LSTM with projections")
    hidden_size = initial[0].shape[2]
    if not isinstance(hidden_size, int):
        hidden_size = constant(b.size(params[1], 1), "the hidden size")
    for place, param in enumerate(params):
        b.assume(param, x.dtype, [None, None] if place % each < 2 else [None])
    attributes: dict[str, Any] = {"hidden_size": hidden_size, "direction": "bidirectional" if bidirectional else None}
    if op == "GRU":
        attributes["linear_before_reset"] = 1
    elif op == "RNN":
        attributes["activations"] = [node.op.removeprefix("rnn_").capitalize()] * directions
    x = swapped(b, x, 0, 1) if batch_first else x
    finals = []
    for layer in range(num_layers):
        if layer and train and dropout:
            x = b.op("Dropout", x, b.const(dropout), b.const(True))
        own = params[layer * directions * each :][: directions * each]
        w_ih, w_hh, *biases = (_stacked(b, own[place::each], _GATE_ORDERS[op]) for place in range(each))
        bias = b.op("Concat", *biases, axis=1) if biases else None
        starts = [sliced(b, start, 0, layer * directions, (layer + 1) * directions) for start in initial]
        steps, *ends = b.ops(op, 1 + len(starts), x, w_ih, w_hh, bias, None, *starts, **attributes)
        x = b.op("Reshape", permuted(b, steps, [0, 2, 1, 3]), [0, 0, directions * hidden_size])
        finals.append(ends)
    states = [b.op("Concat", *parts, axis=0) for parts in zip(*finals, strict=True)]
    return swapped(b, x, 0, 1) if batch_first else x, *states


def _stacked(b: Builder, per_direction: list[Wire], order: tuple[int, ...]) -> Wire:
    reordered = []
    for weight in per_direction:
        gates = _gates(b, weight, len(order), axis=0)
        reordered.append(b.op("Unsqueeze", b.op("Concat", *[gates[gate] for gate in order], axis=0), [0]))
    return b.op("Concat", *reordered, axis=0)
