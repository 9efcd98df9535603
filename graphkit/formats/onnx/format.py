"""How ONNX is recognised: as a binary file, in its three text encodings, in two prints, and as an object."""

from graphkit.errors import LoadError
from graphkit.formats import wire
from graphkit.formats.format import CONTROL, Binary, Format, ReadOptions, Text
from graphkit.formats.onnx.binary import read_binary
from graphkit.formats.onnx.objects import read_object
from graphkit.formats.onnx.saving import save_document
from graphkit.ir import ONNX, Document

_IR_VERSION, _GRAPH = (1, wire.VARINT), (7, wire.BYTES)


def _read_binary(binary: Binary, options: ReadOptions) -> Document | None:
    # A text may happen to parse as fields, but does not start with a control character.
    is_model = _IR_VERSION in binary.fields and _GRAPH in binary.fields and CONTROL.match(chr(binary.head[0]))
    return read_binary(binary.source, options.path) if is_model else None


def _guess_binary(binary: Binary, options: ReadOptions) -> Document | None:
    """A model that states no IR version."""
    if _GRAPH not in binary.fields or binary.damage is not None:
        return None
    try:
        document = read_binary(binary.source, options.path)
    except LoadError:
        return None
    return document if document.graph.nodes and all(node.op for node in document.graph.nodes) else None


def _read_text(text: Text, options: ReadOptions) -> Document | None:
    from graphkit.formats.onnx.texts import read_text  # Opening a binary file need not wait for the parsers.

    return read_text(text, options)


def _guess_text(text: Text, options: ReadOptions) -> Document | None:
    from graphkit.formats.onnx.texts import guess_text

    return guess_text(text, options)


FORMAT = Format(
    "onnx",
    "ONNX model",
    ONNX,
    suffixes=(".onnx", ".pb", ".pbtxt", ".prototxt", ".textproto", ".txtpb", ".onnxtxt", ".onnxtext"),
    read_binary=_read_binary,
    read_text=_read_text,
    read_object=lambda source, options: read_object(source),
    guess_binary=_guess_binary,
    guess_text=_guess_text,
    write=save_document,
)
