"""An ONNX document to a file, atomically."""

import itertools
import os
from pathlib import Path
from typing import IO

import onnx
import onnx.parser
from google.protobuf.message import EncodeError

from graphkit.errors import GraphkitError
from graphkit.formats.atomic import replacing, write_atomically
from graphkit.formats.onnx.binary import LARGE_BYTES
from graphkit.formats.onnx.reader import from_proto
from graphkit.formats.onnx.writer import embed_data, to_proto
from graphkit.ir import Document, Tensor

# Protobuf's 2 GiB, less room for the graph itself.
_MAX_EMBEDDED_BYTES = 2**31 - 2**28
# ONNX asks for page-aligned offsets, so that runtimes can map the file.
_ALIGNMENT = 4096


def save_document(document: Document, path: str | os.PathLike[str], *, external_data: bool | None = None) -> None:
    """The suffix picks the encoding, as in `onnx.save`. By default, weights go to a second file only if they must."""
    if not isinstance(path, str | os.PathLike):
        raise GraphkitError(f"save takes a path, not a {type(path).__name__}; to_onnx() gives the model as a message")
    path = Path(os.path.expanduser(os.fsdecode(path)))
    encoding = onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"
    dense = (tensor for tensor in document.tensors() if not isinstance(tensor.proto, onnx.SparseTensorProto))
    too_large = sum(tensor.nbytes for tensor in dense if not tensor.problem()) > _MAX_EMBEDDED_BYTES
    if too_large and external_data is False:
        raise GraphkitError("the weights do not fit in one protobuf file of 2 GB; leave external_data unset")
    if not (external_data or too_large):
        write_atomically(path, _serialize(to_proto(document), encoding))
        return
    data_path = _unused_data_path(path)
    with replacing(data_path) as data_file:
        proto = to_proto(document, lambda tensor, into: _place_outside(tensor, into, data_file, data_path.name))
    try:
        write_atomically(path, _serialize(proto, encoding))
    except BaseException:
        data_path.unlink()
        raise


def _serialize(proto: onnx.ModelProto, encoding: str) -> bytes:
    advice = "" if encoding == "protobuf" else "; save it as .onnx"
    try:
        data: bytes = onnx.serialization.registry.get(encoding).serialize_proto(proto)
        # ONNX's printer passes over what its syntax lacks, and writes some things that its parser refuses.
        if encoding == "onnxtxt" and _held_numbers(onnx.parser.parse_model(data.decode())) != _held_numbers(proto):
            raise GraphkitError(f"ONNX's text syntax cannot hold this model's weights exactly{advice}")
    except (EncodeError, ValueError, TypeError, RuntimeError, onnx.parser.ParseError) as error:
        raise GraphkitError(f"the model cannot be written as {encoding} ({str(error)[:200]}){advice}") from error
    return data


def _held_numbers(proto: onnx.ModelProto) -> list[object]:
    arrays = [None if tensor.problem() else tensor.numpy() for tensor in from_proto(proto).tensors()]
    return [None if array is None else array.tolist() if array.dtype == object else array.tobytes() for array in arrays]


def _unused_data_path(path: Path) -> Path:
    """An existing data file is never overwritten: the old model needs it until the last moment, and others may."""
    names = itertools.chain([f"{path.name}.data"], (f"{path.name}.{number}.data" for number in itertools.count(1)))
    return next(path.parent / name for name in names if not os.path.lexists(path.parent / name))


def _place_outside(tensor: Tensor, into: onnx.TensorProto, data_file: IO[bytes], location: str) -> None:
    if tensor.nbytes <= LARGE_BYTES or tensor.problem() or (tensor.store is None and not into.HasField("raw_data")):
        embed_data(tensor, into)
        return
    data = into.raw_data if tensor.store is None else tensor.store.read()
    data_file.write(bytes(-data_file.tell() % _ALIGNMENT))
    into.ClearField("raw_data")
    into.ClearField("external_data")
    into.data_location = onnx.TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", data_file.tell()), ("length", len(data))):
        into.external_data.add(key=key, value=str(value))
    data_file.write(data)
