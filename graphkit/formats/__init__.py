"""Bytes, text and live objects to the common model, and back to files. Each format is a folder with a `Format`."""

from graphkit.formats.format import Format
from graphkit.formats.loading import load_document, path_of
from graphkit.formats.onnx.format import FORMAT as ONNX_FORMAT
from graphkit.formats.onnx.saving import save_document
from graphkit.formats.registry import dialect_of, format_of, formats, register_format, writer_for

__all__ = [
    "ONNX_FORMAT",
    "Format",
    "dialect_of",
    "format_of",
    "formats",
    "load_document",
    "path_of",
    "register_format",
    "save_document",
    "writer_for",
]
