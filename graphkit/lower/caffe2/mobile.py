"""The operators of nets made for phones: Int8 ones and the style nets' Stylizer."""

from dataclasses import replace

from graphkit.formats.netdef.reader import DOMAIN
from graphkit.ir import Fact, Node
from graphkit.lower import Builder, ShapeFault, Wire, find_rule
from graphkit.lower.caffe2.common import integers, rule
from graphkit.lower.caffe2.layouts import to_nchw, to_nhwc

_PLAIN = "ChannelShuffle Concat ConvTranspose FC Flatten LeakyRelu Relu Reshape ResizeNearest RoIAlign Sigmoid Slice"
_FUSING = ("Add", "AveragePool", "Conv", "MaxPool", "Sum")
_FLOAT_OPS = {f"Int8{op}": op for op in (*_PLAIN.split(), "Softmax", "Transpose", *_FUSING)}
_FLOAT_OPS |= {f"Int8{op}Relu": op for op in _FUSING}
_WITH_WEIGHTS = ("Conv", "ConvTranspose", "FC")


@rule(*_FLOAT_OPS, shapes_only=True)
def int8(b: Builder, node: Node, *operands: Wire) -> list[Fact]:
    """Shaped as by the float operator. The tensors' scales and zero points are not followed."""
    op = _FLOAT_OPS[node.op]
    if op in _WITH_WEIGHTS:
        for operand, dtype in zip(operands[1:], ("uint8", "int32"), strict=False):
            b.assume(operand, dtype)
    else:
        node = replace(node, op=op)
    if op in ("ResizeNearest", "RoIAlign"):  # These have no other order.
        node = node.with_attrs(order="NHWC")
    float_rule = find_rule(DOMAIN, op)
    assert float_rule is not None
    first, *others = b.call(replace(float_rule, shapes_only=True), node, list(operands))
    if op == "ResizeNearest" and len(sizes := integers(node, "output_size")) == 2:
        return [Fact("uint8", (first.shape[0], *sizes, first.shape[3]))]
    return [Fact("uint8", first.fact.shape), *[other.fact for other in others]]


@rule("Int8Quantize", "Int8Dequantize", shapes_only=True)
def change_representation(b: Builder, node: Node, x: Wire, *parameters: Wire) -> Fact:
    return Fact("uint8" if node.op == "Int8Quantize" else "float32", x.fact.shape)


def _require_channels(b: Builder, x: Wire, mean: Wire, axis: int, count: int) -> None:
    b.assume(mean, "float32", [3])
    x.require_rank(4)
    if x.known(axis) not in (None, count):
        raise ShapeFault(f"it takes {count} channels on axis {axis}")


@rule("PackedInt8BGRANHWCToNCHWCStylizerPreprocess", shapes_only=True)
def stylizer_preprocess(b: Builder, node: Node, x: Wire, mean: Wire) -> Fact:
    """It adds noise from Caffe2's own generator, which no ONNX operator repeats."""
    _require_channels(b, x, mean, 3, 4)
    batch, _, height, width = to_nchw(b, x).shape if x.fact.shape else (None,) * 4
    return Fact("float32", (batch, 3, height, width))


@rule("BRGNCHWCToPackedInt8BGRAStylizerDeprocess")
def stylizer_deprocess(b: Builder, node: Node, x: Wire, mean: Wire) -> Wire:
    _require_channels(b, x, mean, 1, 3)
    colours = b.op("Clip", b.op("Add", to_nhwc(b, x), b.op("Reshape", mean, [3])), 0, 255)
    return b.cast(b.op("Pad", colours, [0, 0, 0, 0, 0, 0, 0, 1], 255), "uint8")
