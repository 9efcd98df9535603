"""Recurrent layers and attention, in ONNX's own operators."""

from collections.abc import Iterator, Mapping
from functools import partial

from graphkit.infer.call import show
from graphkit.ir import Node, Shape
from graphkit.ir.dims import add, provably_differ
from graphkit.repairs.kernel_limits.checking import OPERAND_SHAPE, Fault, Use, limit
from graphkit.rewrite.rewriter import Rewriter, setting

_ACTIVATIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}


@limit(*_ACTIVATIONS, stage=0)
def hidden_size(use: Use) -> Iterator[Fault]:
    if use.node.attribute("hidden_size") is None:
        size = use.dims(2, 3)[2]
        repair = setting(hidden_size=size) if isinstance(size, int) else None
        yield use.refuses("hidden_size", "it stated", repair, f"gave {{}} hidden_size={size}, as its weights have it")


@limit(*_ACTIVATIONS)
def activations(use: Use) -> Iterator[Fault]:
    """An RNN with one for two directions is among the exporters' mistakes."""
    op, given = use.node.op, use.node.attr("activations", ())
    needed = _ACTIVATIONS[op] * (2 if use.node.attr("direction") == "bidirectional" else 1)
    if given and len(given) not in ((1, 2) if op == "RNN" else (needed,)):
        are_plain = {*map(str.lower, given)} <= {"relu", "sigmoid", "tanh"}
        is_once = 2 * len(given) == needed == 2 * _ACTIVATIONS[op] and are_plain
        repair = setting(activations=given * 2) if is_once else None
        yield use.refuses("activations", f"{needed} of them", repair, "gave {} its activations for each direction")


@limit(*_ACTIVATIONS)
def sequence_lengths(use: Use) -> Iterator[Fault]:
    return use.within(4, 0, use.dims(0, 3)[1 if use.node.attr("layout") else 0])


def _unstretched(use: Use, targets: Mapping[int, Shape], axes: list[int], trailing: int) -> Iterator[Fault]:
    """Operands that ONNX broadcasts to `targets`, and the kernel does not.

    A target ends with the sizes of the first operand's `axes`, and then `trailing` sizes that stay as they are.
    """
    short = {}
    for position, target in targets.items():
        shape = use.fact(position).shape or ()
        differing = [size for size, needed in zip(shape, target, strict=False) if provably_differ(size, needed)]
        if len(shape) != len(target) or any(size != 1 for size in differing):
            return
        if differing:
            short[position] = f"{use.role(position)}, of shape {show(shape)}, for {show(target)}"
    if short:
        repair = partial(_expand, list(short), axes, trailing)
        text = f"has {next(iter(short.values()))}, and onnxruntime does not broadcast it"
        yield Fault(OPERAND_SHAPE, text, tuple(short), repair, "expanded the operands of {}")


def _expand(positions: list[int], axes: list[int], trailing: int, node: Node, rewriter: Rewriter) -> Node:
    target = rewriter.op("Gather", rewriter.op("Shape", node.inputs[0]), rewriter.add_ints(axes, role="axes"))
    if trailing:
        target = rewriter.op("Concat", target, rewriter.add_ints([1] * trailing), axis=0)
    for position in positions:
        node = node.with_input(position, rewriter.op("Expand", node.inputs[position], target))
    return node


@limit("RotaryEmbedding")
def rotary_tables(use: Use) -> Iterator[Fault]:
    """PyTorch exports tables for one sample, whatever the batch."""
    shape = use.fact(0).shape or ()
    if len(shape) not in (3, 4):
        return
    leading, axes = (shape[0], shape[-2]), [0, len(shape) - 2]
    if use.has(3):
        yield from _unstretched(use, {3: leading}, axes, 0)
        yield from use.indexes(3, use.dims(1, 2)[0])
    else:
        yield from _unstretched(use, dict.fromkeys((1, 2), (*leading, None)), axes, 1)


@limit("Attention")
def attention_mask(use: Use) -> Iterator[Fault]:
    query, mask = use.fact(0).shape or (), use.fact(3).shape or ()
    if len(query) in (3, 4) and 2 <= len(mask) <= 4:
        yield from _unstretched(use, {3: (*mask[:-2], query[-2], mask[-1])}, [len(query) - 2], 1)
        if use.fact(1).rank == len(query):
            seen = add(use.dims(1, len(query))[-2], use.dims(4, 4)[2] if use.has(4) else 0)
            may_be_short = use.defined.since >= 24
            yield from (fault.as_gap() if may_be_short else fault for fault in use.expect(3, (*mask[:-1], seen)))
    elif use.fact(3).rank in (0, 1):
        yield Fault(OPERAND_SHAPE, f"has {use.role(3)}, of rank {len(mask)}, where onnxruntime needs rank 2 to 4", (3,))
