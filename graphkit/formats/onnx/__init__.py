"""ONNX in all its encodings."""

from graphkit.formats.onnx.reader import from_proto, read_attribute, read_node, read_type
from graphkit.formats.onnx.writer import attribute_proto, node_proto, to_proto, type_proto

__all__ = [
    "attribute_proto",
    "from_proto",
    "node_proto",
    "read_attribute",
    "read_node",
    "read_type",
    "to_proto",
    "type_proto",
]
