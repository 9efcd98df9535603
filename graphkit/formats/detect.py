"""Decides from the content what a source is, and parses it."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import onnx
from google.protobuf.message import Message

from graphkit.errors import LimitError, LoadError
from graphkit.formats import pasted, wire, wrong_file
from graphkit.formats.onnx import textual
from graphkit.formats.onnx.binary import read_binary
from graphkit.formats.stores import Source, SourceBytes
from graphkit.ir import Document, Remark
from graphkit.limits import MAX_TEXT_BYTES

_GLIMPSE = 4096
_PROTOBUF_LIMIT = 2**31
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_FORMATS = "an ONNX model, a TorchScript print or a Caffe2 NetDef"
_IR_VERSION, _OP, _GRAPH = (1, wire.VARINT), (2, wire.BYTES), (7, wire.BYTES)
REMARKS = {
    "text-encoding": "A text is not UTF-8, so some characters were lost.",
    "several-models": "A text holds more than one ONNX model; the first was opened.",
}


def parse_source(source: Source, path: Path | None, opset: int | None, graph: int) -> Document | Message:
    """A document, or a NetDef message, which still needs its init net."""
    if source.size == 0:
        raise LoadError("it is empty (0 bytes)")
    head = source.read(0, _GLIMPSE)
    outline, damage = _outline(source)
    if _IR_VERSION in outline and _GRAPH in outline and _CONTROL.match(head[:1].decode("latin-1")):
        return read_binary(source, path)
    if name := wrong_file.name_binary(head, source.read(max(source.size - 16 * _GLIMPSE, 0), 16 * _GLIMPSE)):
        raise LoadError(f"this is {name}")
    if _OP in outline and _IR_VERSION not in outline and damage is None and source.size < _PROTOBUF_LIMIT:
        from graphkit.formats import netdef

        if (net := netdef.parse_binary(source.read(0, source.size))) is not None:
            return net
    if _GRAPH in outline and damage is None and (document := _onnx_without_header(source, path)):
        return document
    if _CONTROL.search(_decode(head)) or (b"\x12" in head[:256] and _OP in outline):
        raise LoadError(_why_not_binary(outline, damage))
    _check_text_size(source.size)
    return parse_text(_decode(source.read(0, source.size)), path, opset, graph)


def _decode(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def _check_text_size(size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise LimitError(f"the text has {size:,} bytes, over the limit of {MAX_TEXT_BYTES:,}; save the model as binary")


def _outline(source: Source) -> tuple[list[tuple[int, int]], wire.WireError | None]:
    """The first top-level fields, if the source is read as a protobuf message, and where that fails."""
    outline: list[tuple[int, int]] = []
    try:
        for number, wire_type, *_ in islice(wire.fields(source, 0, source.size), 100_000):
            outline.append((number, wire_type))
    except wire.CutShortError as error:
        return [*outline, (error.number, wire.BYTES)], error
    except wire.WireError as error:
        return outline, error
    return outline, None


def _onnx_without_header(source: Source, path: Path | None) -> Document | None:
    try:
        document = read_binary(source, path)
    except LoadError:
        return None
    return document if document.graph.nodes and all(node.op for node in document.graph.nodes) else None


def _why_not_binary(outline: list[tuple[int, int]], damage: wire.WireError | None) -> str:
    numbers = {number for number, _ in outline}
    if damage is None and (2, wire.VARINT) in outline and numbers <= {1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12}:
        return "this is a single ONNX tensor, such as a test input, not a model"
    if damage is None and {1, 12} <= numbers and _IR_VERSION not in outline:
        return "this is a bare ONNX GraphProto; wrap it with onnx.helper.make_model, which states the opset"
    if outline[:1] == [_IR_VERSION] and numbers <= {1, 2, 3, 4, 5, 6, 8}:
        return f"this starts like an ONNX file but is truncated: {damage or 'it has no graph'}"
    if damage is not None and _OP in outline[:2]:
        return f"this starts like a Caffe2 NetDef but is truncated or damaged: {damage}"
    return f"this is binary data, but not {_FORMATS}"


def parse_text(text: str, path: Path | None, opset: int | None, graph: int) -> Document | Message:
    _check_text_size(len(text))
    text = pasted.without_repr(pasted.without_colours(text.removeprefix("\ufeff")))
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise LoadError("it is empty, apart from white space")
    if name := wrong_file.name_wrapper(text):
        raise LoadError(f"this is {name}")
    parsed = _parse_known_text(text, path, opset, graph)
    if isinstance(parsed, Document) and "\ufffd" in text:
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        remark = Remark(
            "text-encoding", f"The text is not UTF-8: from line {line} on, unreadable characters show as \ufffd."
        )
        return replace(parsed, remarks=(*parsed.remarks, remark))
    return parsed


def _parse_known_text(text: str, path: Path | None, opset: int | None, graph: int) -> Document | Message:
    """Sure signs of any format go before mere traces, which prose around a model of another format may hold."""

    def read_onnx(parse: Callable[[str], onnx.ModelProto], models: int = 1) -> Document:
        document = read_binary(SourceBytes(parse(text).SerializeToString()), path)
        remark = Remark("several-models", f"The text holds {models:,} models. Only the first was opened.")
        return replace(document, remarks=(remark,)) if models > 1 else document

    if models := len(textual.JSON_LANDMARK.findall(text)):
        return read_onnx(textual.parse_json, models)
    unquoted = pasted.without_strings(text)
    if textual.OWN_LANDMARK.search(unquoted) and textual.OWN_TRACE.search(unquoted):
        return read_onnx(textual.parse_own_syntax, len(textual.OWN_MODEL_START.findall(unquoted)))
    if models := len(textual.PROTOBUF_LANDMARK.findall(unquoted)):
        return read_onnx(textual.parse_protobuf_text, models)

    from graphkit.formats import jit, netdef
    from graphkit.formats.jit.pasted import graph_starts

    if "graph" in unquoted and graph_starts(unquoted):
        return jit.read_jit(text, opset=opset, graph=graph)
    if netdef.looks_like_netdef(unquoted):
        return netdef.parse_text(text)
    if textual.is_bare_graph(unquoted):
        return read_onnx(textual.parse_bare_graph)
    for sign, parse in (
        (textual.JSON_TRACE, textual.parse_json),
        (textual.PROTOBUF_TRACE, textual.parse_protobuf_text),
        (textual.OWN_TRACE, textual.parse_own_syntax),
        (textual.OWN_LANDMARK, textual.parse_own_syntax),
    ):
        if sign.search(text):
            return read_onnx(parse)
    if jit.looks_like_jit(text):
        return jit.read_jit(text, opset=opset, graph=graph)
    if name := wrong_file.name_other_text(text):
        raise LoadError(f"this is {name}")
    opening = text.lstrip()
    cause = f"this text is not {_FORMATS}; it starts with {opening[:40].splitlines()[0]!r}"
    raise pasted.error_at(text, len(text) - len(opening), cause)
