"""Decides from the content which format a source has, by offering it to the readers of each."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from graphkit.errors import LimitError, LoadError
from graphkit.formats import mending, pasted, wire, wrong_file
from graphkit.formats.format import CONTROL, GLIMPSE_BYTES, Binary, Format, ReadOptions, Text
from graphkit.formats.registry import formats
from graphkit.formats.stores import Source
from graphkit.ir import Document, Remark
from graphkit.limits import MAX_TEXT_BYTES
from graphkit.messages import listed

_TAIL_BYTES = 16 * GLIMPSE_BYTES
REMARKS = {
    "text-encoding": "A text is not UTF-8, so some characters were lost.",
    "several-models": "A text holds more than one ONNX model; the first was opened.",
}


class Parsed(NamedTuple):
    """`content` is a Document, unless the format has yet to `assemble` one."""

    format: Format
    content: Any


def first_to_read(read: Callable[[Format], Any]) -> Parsed | None:
    for format in formats():
        if (content := read(format)) is not None:
            return Parsed(format, content)
    return None


def parse_source(source: Source, options: ReadOptions) -> Parsed:
    if source.size == 0:
        raise LoadError("it is empty (0 bytes)")
    binary = Binary(source)
    if parsed := first_to_read(lambda format: format.read_binary(binary, options)):
        return parsed
    if name := wrong_file.name_binary(binary.head, source.read(max(source.size - _TAIL_BYTES, 0), _TAIL_BYTES)):
        raise LoadError(f"this is {name}")
    if parsed := first_to_read(lambda format: format.guess_binary(binary, options)):
        return parsed
    # \x12 is the tag of a message's second field, and may be its only control character.
    if CONTROL.search(_decode(binary.head)) or (b"\x12" in binary.head[:256] and (2, wire.BYTES) in binary.fields):
        cause = wrong_file.explain_protobuf(binary.fields, binary.damage)
        raise LoadError(cause or f"this is binary data, but not {_any_format()}")
    _check_text_size(source.size)
    return parse_text(_decode(source.read(0, source.size)), options)


def parse_text(text: str, options: ReadOptions) -> Parsed:
    _check_text_size(len(text))
    text = pasted.without_repr(pasted.without_colours(text.removeprefix("\ufeff")))
    text = pasted.without_line_prefix(text.replace("\r\n", "\n").replace("\r", "\n"))
    if not text.strip():
        raise LoadError("it is empty, apart from white space")
    if name := wrong_file.name_wrapper(text):
        raise LoadError(f"this is {name}")
    format, content = _read_mended(text, options)
    if isinstance(content, Document) and "\ufffd" in text:
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        message = f"The text is not UTF-8: from line {line} on, unreadable characters show as \ufffd."
        content = replace(content, remarks=(*content.remarks, Remark("text-encoding", message)))
    return Parsed(format, content)


def _read_mended(text: str, options: ReadOptions) -> Parsed:
    if (typed := mending.as_typed(text)) != text:
        with suppress(LoadError):
            return _read_text(Text(text), options)
    try:
        return _read_text(Text(typed), options)
    except LoadError:
        for reading in mending.unwrapped(typed):
            with suppress(LoadError):
                return _read_text(Text(reading), options)
        raise


def _read_text(text: Text, options: ReadOptions) -> Parsed:
    parsed = first_to_read(lambda format: format.read_text(text, options))
    if parsed := parsed or first_to_read(lambda format: format.guess_text(text, options)):
        return parsed
    if name := wrong_file.name_other_text(text.content):
        raise LoadError(f"this is {name}")
    opening = text.content.lstrip()
    cause = f"this text is not {_any_format()}; it starts with {opening[:40].splitlines()[0]!r}"
    raise pasted.error_at(text.content, len(text.content) - len(opening), cause)


def _any_format() -> str:
    return f"an {listed((format.title for format in formats()), 'or')}"


def _decode(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def _check_text_size(size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise LimitError(f"the text has {size:,} bytes, over the limit of {MAX_TEXT_BYTES:,}; save the model as binary")
