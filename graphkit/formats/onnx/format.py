"""How ONNX is recognised: as a binary file, in its three text encodings, in two prints, and as an object."""

import re
from collections.abc import Callable
from dataclasses import replace

import onnx

from graphkit.errors import LoadError
from graphkit.formats import wire
from graphkit.formats.format import CONTROL, Binary, Format, ReadOptions, Text
from graphkit.formats.onnx import textual
from graphkit.formats.onnx.binary import read_binary
from graphkit.formats.onnx.objects import read_object
from graphkit.formats.onnx.prints import ir_print, printable
from graphkit.formats.onnx.saving import save_document
from graphkit.formats.pasted import error_at
from graphkit.formats.stores import SourceBytes
from graphkit.ir import ONNX, Document, Remark

_IR_VERSION, _GRAPH = (1, wire.VARINT), (7, wire.BYTES)
_FLATTENED_PRINT = re.compile(
    r"\bgraph(?:\( ++name=[^\s,]{1,300}+, ++\w++=\(| \S{1,300}+ \( ++%[^\s\[]{1,300}+\[[A-Z])"
)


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
    if models := len(textual.JSON_LANDMARK.findall(text.content)):
        return _parse(textual.parse_json, text, options, models)
    if textual.OWN_LANDMARK.search(text.unquoted) and textual.OWN_TRACE.search(text.unquoted):
        return _parse(textual.parse_own_syntax, text, options, len(textual.OWN_MODEL_START.findall(text.unquoted)))
    if models := len(textual.PROTOBUF_LANDMARK.findall(text.unquoted)):
        return _parse(textual.parse_protobuf_text, text, options, models)
    if ir_print.LANDMARK.search(text.content):
        return ir_print.read_ir_print(text.content, options.opset)
    if printable.LANDMARK.search(text.content):
        return printable.read_printable(text.content, options.opset)
    return None


def _guess_text(text: Text, options: ReadOptions) -> Document | None:
    if flattened := _FLATTENED_PRINT.search(text.content):
        raise error_at(
            text.content, flattened.start(), "the print has lost its line breaks; paste it as it was printed"
        )
    if ir_print.TRACE.search(text.content):
        return ir_print.read_ir_print(text.content, options.opset)
    if printable.TRACE.search(text.content):
        return printable.read_printable(text.content, options.opset)
    if textual.is_bare_graph(text.unquoted):
        return _parse(textual.parse_bare_graph, text, options)
    for trace, parse in (
        (textual.JSON_TRACE, textual.parse_json),
        (textual.PROTOBUF_TRACE, textual.parse_protobuf_text),
        (textual.OWN_TRACE, textual.parse_own_syntax),
        (textual.OWN_LANDMARK, textual.parse_own_syntax),
    ):
        if trace.search(text.content):
            return _parse(parse, text, options)
    return None


def _parse(parse: Callable[[str], onnx.ModelProto], text: Text, options: ReadOptions, models: int = 1) -> Document:
    document = read_binary(SourceBytes(parse(text.content).SerializeToString()), options.path)
    remark = Remark("several-models", f"The text holds {models:,} models. Only the first was opened.")
    return replace(document, remarks=(remark,)) if models > 1 else document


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
