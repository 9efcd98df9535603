"""The bytes that the parts of a graph take in a file: exactly for new parts, and at the least for those that go."""

from onnx import TensorProto

from graphkit.ir import Attribute, Node, Tensor

_ORIGIN_LABELS = 48


def _field(length: int) -> int:
    """With its tag and its length."""
    return length + 2 if length < 128 else length + _number(length)


def _number(number: int) -> int:
    """With its tag."""
    return 11 if number < 0 else 2 + max(number.bit_length() - 1, 0) // 7


def text_bytes(text: str) -> int:
    return _field(len(text) if text.isascii() else len(text.encode(errors="replace")))


def tensor_bytes(tensor: Tensor, name: str) -> int:
    """Numbers that are not stored raw take as many bytes as their values need."""
    proto, named = tensor.proto, text_bytes(name) if name else 0
    if tensor.store is not None or proto is None or (isinstance(proto, TensorProto) and proto.HasField("raw_data")):
        return _field(named + 2 + sum(map(_number, tensor.shape)) + _field(tensor.nbytes))
    held = proto.name if isinstance(proto, TensorProto) else ""
    return _field(named + int(proto.ByteSize()) - (len(held) + 2 if held else 0))


def node_bytes(node: Node) -> int:
    texts = (node.op, *node.inputs, *node.outputs, node.name) if node.name else (node.op, *node.inputs, *node.outputs)
    joined = "  ".join(texts)
    size = len(joined) + 2 if len(joined) < 128 and joined.isascii() else sum(map(text_bytes, texts))
    if node.attributes:
        size += sum(map(_attribute_bytes, node.attributes))
    if node.details:
        size += sum([len(text) for _, text in node.details])
    return _field(size)


def origin_bytes(node: Node) -> int:
    """At most what it takes for another node to state this one's module and source line."""
    name = node.name or node.outputs[0]
    if not node.details and "/" not in name and "." not in name:
        return 0
    return _ORIGIN_LABELS + text_bytes(name) + sum(text_bytes(text) for _, text in node.details)


def _attribute_bytes(attribute: Attribute) -> int:
    """A subgraph's nodes are counted one by one as they go."""
    value, kind = attribute.value, attribute.kind.removesuffix("s")
    items = () if value is None else value if isinstance(value, tuple) else (value,)
    if kind == "int":
        held = sum(map(_number, items))
    elif kind == "tensor":
        held = sum(tensor_bytes(tensor, tensor.name) for tensor in items)
    else:
        held = sum(map(text_bytes, items)) if kind == "string" else 5 * len(items)
    return _field(len(attribute.name) + 5 + held)
