"""From whatever a user holds (a path, bytes, text, a message, a live module) to a document."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

from graphkit.errors import GraphkitError, LimitError, LoadError
from graphkit.formats.detect import Parsed, first_to_read, parse_source, parse_text
from graphkit.formats.format import Format, ReadOptions
from graphkit.formats.stores import Source, SourceBytes, SourceFile
from graphkit.ir import Document
from graphkit.ir.collector import collector_paused

# Up to this size a file is read at once, so that nothing done to it later matters.
_EAGER_BYTES = 2**20


@collector_paused()
def load_document(source: Any, *, init_net: Any = None, opset: int | None = None, graph: int = 0) -> Document:
    if not isinstance(graph, int) or not isinstance(opset, int | None):
        raise GraphkitError("opset= and graph= take whole numbers")
    if opset is not None and not 0 < opset < 2**31:
        raise GraphkitError("opset= must be a version of ONNX's operators, such as 17")
    path = path_of(source)
    format, content = _parse(source, ReadOptions(path, opset, graph))
    if format.assemble is not None:
        document = format.assemble(content, None if init_net is None else _parse_weights(init_net, format))
    elif init_net is None:
        document = content
    else:
        raise LoadError("init_net= goes with a Caffe2 predict net, and the source is not one")
    if not format.takes_options:
        document = _apply_options(document, opset, graph)
    return replace(document, format=format.name, name=path.name if path else document.name)


def _parse_weights(source: Any, format: Format) -> Any:
    parsed = _parse(source, ReadOptions(path_of(source)))
    if parsed.format is not format:
        raise LoadError(f"init_net= must be a {format.title}")
    return parsed.content


def _apply_options(document: Document, opset: int | None, graph: int) -> Document:
    if graph != 0:
        raise LoadError(
            "graph= chooses among several of PyTorch's graphs in a text or archive; this source holds only one"
        )
    if opset is None or opset == document.opsets.get(""):
        return document
    if not document.is_onnx or "" in document.opsets:
        raise LoadError("opset= is for an ONNX graph that states none; to change a model's opset, apply a pass")
    return replace(document, opsets={"": opset, **document.opsets})


def path_of(source: Any) -> Path | None:
    """The file that a source names, or None if the source is content."""
    if isinstance(source, os.PathLike):
        return Path(os.path.expanduser(os.fsdecode(source)))
    if not isinstance(source, str) or not source.strip():
        return None
    name = os.path.expanduser(source)
    if os.path.exists(name):
        return Path(name)
    return None if re.search(r"[\n\r{\0]|graph\s*\(|def forward\(|put: \"", source.strip()) else Path(name.strip())


def _parse(source: Any, options: ReadOptions) -> Parsed:
    if isinstance(source, str) and re.fullmatch(r"(?:https?|s3|gs|ftp)://\S+", source):
        raise LoadError(f"{source} is an address, and graphkit reaches no network; download the file first")
    if path := options.path:
        try:
            return parse_source(_open(path), options)
        except (LoadError, LimitError) as error:
            raise (LimitError if isinstance(error, LimitError) else LoadError)(f"{path}: {error}") from None
    if isinstance(source, str):
        return parse_text(source.encode("utf-8", "replace").decode(), options)
    if isinstance(source, bytes | bytearray | memoryview):
        return parse_source(SourceBytes(bytes(source)), options)
    if parsed := first_to_read(lambda format: format.read_object(source, options)):
        return parsed
    if isinstance(source, Message):
        return _parse(source.SerializeToString(), options)
    if hasattr(source, "read"):
        return _parse_stream(source, options)
    raise LoadError(
        f"cannot load a {type(source).__name__}; give a path, bytes, text, an onnx.ModelProto, "
        "an ExportedProgram, or a torch.fx or TorchScript module"
    )


def _parse_stream(stream: Any, options: ReadOptions) -> Parsed:
    try:
        content = getattr(stream, "buffer", stream).read()
    except (OSError, ValueError, TypeError) as error:
        raise LoadError(f"cannot read the open file: {error}") from error
    # What a file holds is never a path to follow.
    return _parse(content.encode("utf-8", "replace") if isinstance(content, str) else content, options)


def _open(path: Path) -> Source:
    try:
        if path.is_dir():
            raise LoadError("this is a folder; name a file in it, or use gk.survey")
        if path.is_char_device() or path.is_block_device():
            raise LoadError("this is a device, not a file")
        return SourceFile(path) if path.stat().st_size > _EAGER_BYTES else SourceBytes(path.read_bytes())
    except FileNotFoundError as error:
        raise LoadError("there is no such file") from error
    except OSError as error:
        raise LoadError(f"cannot read it: {error.strerror}") from error
    except ValueError as error:
        raise LoadError(f"this is no valid path: {error}") from error
