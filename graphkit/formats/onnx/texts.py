"""Telling which of ONNX's three text encodings and two prints a text is in."""

import re
from collections.abc import Callable
from dataclasses import replace

import onnx

from graphkit.formats.format import ReadOptions, Text
from graphkit.formats.onnx import textual
from graphkit.formats.onnx.binary import read_binary
from graphkit.formats.onnx.prints import ir_print, printable
from graphkit.formats.pasted import error_at
from graphkit.formats.stores import SourceBytes
from graphkit.ir import Document, Remark

_FLATTENED_PRINT = re.compile(
    r"\bgraph(?:\( ++name=[^\s,]{1,300}+, ++\w++=\(| \S{1,300}+ \( ++%[^\s\[]{1,300}+\[[A-Z])"
)


def read_text(text: Text, options: ReadOptions) -> Document | None:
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


def guess_text(text: Text, options: ReadOptions) -> Document | None:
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
