"""The formats that graphkit reads and writes, in the order in which they are tried."""

import importlib
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from graphkit.errors import GraphkitError
from graphkit.formats.format import Format
from graphkit.ir import ONNX, Dialect, Document

# Folders here whose `format.py` defines FORMAT. Each is imported only once those before it have been passed over.
_BUILT_IN = ("onnx", "export", "jit", "netdef")

USER_FORMATS: dict[str, Format] = {}


def register_format(format: Format) -> Format:
    """Adds a format, in place of an earlier one of its name. It is tried after the built-in ones."""
    if format.name in _BUILT_IN:
        raise GraphkitError(f"{format.name!r} is a built-in format; choose another name")
    USER_FORMATS[format.name] = format
    return format


@cache
def _built_in(name: str) -> Format:
    found: Format = importlib.import_module(f"{__package__}.{name}.format").FORMAT
    return found


def formats() -> Iterator[Format]:
    yield from map(_built_in, _BUILT_IN)
    yield from USER_FORMATS.values()


def format_of(document: Document) -> Format:
    return USER_FORMATS.get(document.format) or _built_in(document.format)


def dialect_of(domain: str) -> Dialect | None:
    """The dialect whose nodes have this domain."""
    return next((format.dialect for format in formats() if domain in format.dialect.domains), None)


def writer_for(path: object, dialect: Dialect) -> Format:
    """The first format that writes the path's suffix, in this dialect or in ONNX's. Failing that, ONNX."""
    suffix = Path(os.fsdecode(path)).suffix.lower() if isinstance(path, str | os.PathLike) else ""
    able = (format for format in formats() if format.write and format.dialect in (dialect, ONNX))
    return next((format for format in able if suffix in format.suffixes), _built_in("onnx"))
