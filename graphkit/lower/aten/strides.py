"""Operators that see how a tensor lies in memory. They convert where it is certain to lie row by row.

As everywhere, inputs and weights are taken to be contiguous.
"""

from typing import Any

from graphkit.ir import Node, Value
from graphkit.lower import Builder, CannotLower, Malformed, Size, Wire, find_rule, is_number
from graphkit.lower.aten.aliasing import scatter_at
from graphkit.lower.aten.operands import Ignored, Sizes, size
from graphkit.lower.aten.rules import RESULTS, Sharing, aten
from graphkit.lower.aten.state import state
from graphkit.lower.aten.views import sliced
from graphkit.ops.aten import base_name

_KEEP_ORDER = ("view", "_unsafe_view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "alias", "detach")
# Their results are contiguous whatever their operands are.
_MAKE_CONTIGUOUS = ("addmm", "bmm", "mm", "embedding", "native_layer_norm", "layer_norm")
# Their kernels choose another layout by themselves.
_CHOOSE_LAYOUT = {
    *("einsum", "tensordot", "empty_strided", "empty_permuted", "scaled_dot_product_attention", "nonzero"),
    *("lstm", "gru", "rnn_tanh", "rnn_relu", "argwhere", "matmul", "stft"),
}


def _require_contiguous(b: Builder, x: Wire) -> None:
    """Of the node's first operand, by what made it and all that it came from."""
    pending = [b.wiring.operand(b.node, 0) if b.node and state(b).is_export else None]
    seen: set[Value | None] = set()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        sources = None if value is None else _layout_sources(b, value)
        if sources is None:
            raise CannotLower(f"it depends on how a {x.fact} lies in memory, which graphkit cannot tell here")
        pending += sources


def _layout_sources(b: Builder, value: Value) -> list[Value] | None:
    """The values that have to be contiguous for this one to be; None if that would not be enough."""
    node = value.producer
    if node is None:
        return None if value.scope.parent else []
    op = base_name(node.op)
    if (
        is_number(b.operand(value))
        or op in _MAKE_CONTIGUOUS
        or (op == "clone" and node.attr("memory_format") == "contiguous_format")
    ):
        return []
    rule = find_rule(node.domain, op) if node.domain == "aten" else None
    is_new = rule is not None and RESULTS.get(rule.function) is Sharing.NEW and not _chooses_layout(node)
    if not (is_new or op in (*_KEEP_ORDER, "to", "_to_copy", "contiguous", "dropout")):
        return None
    is_plain = node.attr("memory_format") in (None, "contiguous_format", "preserve_format")
    return list(filter(None, b.wiring.reads[node])) if is_plain else None


def _chooses_layout(node: Node) -> bool:
    return node.op in _CHOOSE_LAYOUT or "fft" in node.op or (node.op == "index" and len(node.inputs) > 2)


def _places(b: Builder, lengths: Sizes, strides: Sizes, offset: Size | None) -> Wire:
    if len(lengths) != len(strides):
        raise Malformed(f"it has {len(lengths)} sizes and {len(strides)} strides")
    places = offset if isinstance(offset, Wire) else b.const(offset or 0)
    for length, stride in zip(lengths, strides, strict=True):
        places = b.op("Add", b.op("Unsqueeze", places, [-1]), b.op("Mul", b.op("Range", 0, length, 1), stride))
    return places


def _marks_channels_last(b: Builder, x: Wire, lengths: Sizes, strides: Sizes) -> bool:
    """Global pooling decomposes into a mean, and a change of strides that moves no element."""
    source = b.wiring.operand(b.node, 0) if b.node else None
    if not (source and source.producer and source.producer.op == "mean" and x.rank == 4):
        return False
    channels = x.shape[1]
    return lengths[1:] == [channels, 1, 1] == list(x.shape[1:]) and strides == [channels, 1, channels, channels]


@aten("as_strided", result=Sharing.VIEW)
def as_strided(b: Builder, node: Node, x: Wire, size: Sizes, stride: Sizes, storage_offset: Size | None = None) -> Wire:
    if _marks_channels_last(b, x, size, stride) and not storage_offset:
        return b.reshape(x, size)
    _require_contiguous(b, x)
    return b.op("Gather", b.op("Reshape", x, [-1]), _places(b, size, stride, storage_offset))


@aten("as_strided_scatter")
def as_strided_scatter(
    b: Builder, node: Node, x: Wire, source: Wire, size: Sizes, stride: Sizes, storage_offset: Size | None = None
) -> Wire:
    _require_contiguous(b, x)
    return scatter_at(b, x, _places(b, size, stride, storage_offset), source)


@aten("sym_stride", "stride")
def stride_(b: Builder, node: Node, x: Wire, dim: int | None = None) -> Any:
    _require_contiguous(b, x)
    strides = [size(b, b.product(b.sizes(x)[axis + 1 :])) for axis in range(x.rank)]
    return strides if dim is None else strides[b.axis(x, dim)]


@aten("sym_storage_offset", "storage_offset")
def storage_offset_(b: Builder, node: Node, x: Wire) -> int:
    _require_contiguous(b, x)
    return 0


@aten("sym_is_contiguous", "is_contiguous")
def is_contiguous(b: Builder, node: Node, x: Wire, memory_format: int = 0) -> bool:
    if memory_format:
        raise CannotLower("it asks about a layout other than the plain one")
    _require_contiguous(b, x)
    return True


@aten("resize", result=Sharing.VIEW)
def resize(b: Builder, node: Node, x: Wire, size: Sizes, memory_format: Ignored = None) -> Wire:
    """Elements beyond the old ones are undefined, so zeros will do."""
    _require_contiguous(b, x)
    flat, count = b.op("Reshape", x, [-1]), b.product(size)
    return b.reshape(sliced(b, b.op("Pad", flat, [0, count]), 0, 0, count), size)
