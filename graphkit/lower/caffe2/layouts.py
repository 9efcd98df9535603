"""The storage orders NCHW and NHWC."""

from graphkit.ir import Node
from graphkit.lower import Builder, Malformed, Wire
from graphkit.lower.caffe2.common import rule, string


def is_nhwc(node: Node) -> bool:
    order = string(node, "order", "NCHW").upper()
    if order not in ("NCHW", "NHWC"):
        raise Malformed(f"its order is {order!r}, which is neither NCHW nor NHWC")
    return order == "NHWC"


def to_nchw(b: Builder, x: Wire) -> Wire:
    return x if x.rank < 3 else b.op("Transpose", x, perm=[0, x.rank - 1, *range(1, x.rank - 1)])


def to_nhwc(b: Builder, x: Wire) -> Wire:
    return x if x.rank < 3 else b.op("Transpose", x, perm=[0, *range(2, x.rank), 1])


def channels_first(b: Builder, node: Node, x: Wire) -> Wire:
    return to_nchw(b, x) if is_nhwc(node) else x


def in_order(b: Builder, node: Node, x: Wire) -> Wire:
    """Undoes `channels_first`."""
    return to_nhwc(b, x) if is_nhwc(node) else x


def channels(node: Node, x: Wire) -> int | None:
    return x.known(-1 if is_nhwc(node) else 1)


def per_channel(b: Builder, node: Node, x: Wire, vector: Wire) -> Wire:
    """A vector shaped to broadcast along the channels of `x`."""
    return b.op("Reshape", vector, [-1] if is_nhwc(node) else [-1, *[1] * (x.rank - 2)])


@rule("NCHW2NHWC", "NHWC2NCHW")
def change_order(b: Builder, node: Node, x: Wire) -> Wire:
    return to_nhwc(b, x) if node.op == "NCHW2NHWC" else to_nchw(b, x)
