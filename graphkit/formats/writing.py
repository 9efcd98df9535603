"""Which format a document is saved in."""

import os
from pathlib import Path

from graphkit.formats.format import Format
from graphkit.formats.onnx.format import FORMAT as ONNX_FORMAT
from graphkit.formats.registry import formats
from graphkit.ir import ONNX, Dialect


def writer_for(path: object, dialect: Dialect) -> Format:
    """The first format that writes the path's suffix, in this dialect or in ONNX's. Failing that, ONNX."""
    suffix = Path(os.fsdecode(path)).suffix.lower() if isinstance(path, str | os.PathLike) else ""
    able = (format for format in formats() if format.write and format.dialect in (dialect, ONNX))
    return next((format for format in able if suffix in format.suffixes), ONNX_FORMAT)
