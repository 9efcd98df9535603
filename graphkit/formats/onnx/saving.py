"""An ONNX document to a file, atomically."""

import itertools
import os
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import onnx
import onnx.parser
from google.protobuf.message import EncodeError

from graphkit.errors import GraphkitError
from graphkit.formats.atomic import replacing, target_of, write_atomically
from graphkit.formats.onnx.binary import LARGE_BYTES
from graphkit.formats.onnx.external import entries_of, path_in
from graphkit.formats.onnx.reader import from_proto
from graphkit.formats.onnx.streaming import Streamer
from graphkit.formats.onnx.writer import embed_data, to_proto
from graphkit.formats.stores import Unavailable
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
    if path.suffix.lower() == ".pt2" and zipfile.is_zipfile(path):
        raise GraphkitError(f"{path.name} is a torch.export archive, which ONNX would replace; choose an .onnx name")
    encoding = onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"
    dense = (tensor for tensor in document.tensors() if not isinstance(tensor.proto, onnx.SparseTensorProto))
    too_large = sum(tensor.nbytes for tensor in dense if not tensor.problem()) > _MAX_EMBEDDED_BYTES
    if too_large and external_data is False:
        raise GraphkitError("the weights do not fit in one protobuf file of 2 GB; leave external_data unset")
    target = target_of(path)
    folders = {target.parent, Path(os.path.realpath(path.parent))}
    reserved = _referenced_files(document, target, folders)
    if external_data or too_large:
        _save_with_data(document, path, encoding, _unused_data_name(target.name, folders, reserved))
    elif encoding == "protobuf":
        streamer = Streamer(document)
        message = _serialize(to_proto(document, streamer.place_data), encoding)
        with replacing(path) as file:
            streamer.write(message, file)
    else:
        write_atomically(path, _serialize(to_proto(document), encoding))


def _save_with_data(document: Document, path: Path, encoding: str, data_name: str) -> None:
    """The data lies beside the real file. A link to the model from another folder gets a link to the data beside it."""
    target = target_of(path)
    data_path, data_link = target.parent / data_name, path.parent / data_name
    with ExitStack() as undo:
        with replacing(path) as model_file:
            with replacing(data_path, companion_of=target) as data_file:
                proto = to_proto(document, lambda tensor, into: _place_outside(tensor, into, data_file, data_name))
                model_file.write(_serialize(proto, encoding))
                model_file.flush()
            undo.callback(data_path.unlink)
            if not data_link.exists():
                data_link.symlink_to(os.path.relpath(data_path, os.path.realpath(path.parent)))
                undo.callback(data_link.unlink)
        undo.pop_all()


def _unread_references(document: Document) -> Iterator[tuple[str, str, Path | None]]:
    """The external data that is saved as a reference: each tensor's name, its location, and its first folder."""
    defaults = (tensor for function in document.functions for one in function.attributes for tensor in one.tensors)
    training = (
        from_proto(onnx.ModelProto(graph=graph)).tensors()
        for info in getattr(document.proto, "training_info", ())
        for graph in (info.initialization, info.algorithm)
    )
    for tensor in itertools.chain(document.tensors(), defaults, *training):
        proto, store = tensor.proto, tensor.store
        if isinstance(proto, onnx.SparseTensorProto):
            parts = (part for part in (proto.values, proto.indices) if part.data_location == onnx.TensorProto.EXTERNAL)
            yield from ((tensor.name, entries_of(part).get("location", ""), None) for part in parts)
        elif proto is not None and isinstance(store, Unavailable):
            yield tensor.name, entries_of(proto).get("location", ""), store.folder


def _referenced_files(document: Document, target: Path, folders: set[Path]) -> set[str]:
    """The files that those references will mean, in lower case. Raises if one would come to mean another's bytes."""
    files = set()
    references = {(location, origin): name for name, location, origin in _unread_references(document)}
    for ((location, origin), name), folder in itertools.product(references.items(), folders):
        file = path_in(folder, location)
        if file == target or (origin is not None and os.path.isfile(file) and file != path_in(origin, location)):
            raise GraphkitError(
                f"cannot save to {target}: the data of tensor {name!r} is missing, and there its location {location!r} "
                "would mean another file. Save to another folder, or put the data beside the model and load it again"
            )
        files.add(str(file).casefold())
    return files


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


def _unused_data_name(model_name: str, folders: set[Path], reserved: set[str]) -> str:
    """An existing data file is never overwritten: the old model needs it until the last moment, and others may."""

    def is_free(name: str) -> bool:
        return not any(os.path.lexists(one / name) or str(one / name).casefold() in reserved for one in folders)

    numbered = (f"{model_name}.{number}.data" for number in itertools.count(1))
    return next(filter(is_free, itertools.chain([f"{model_name}.data"], numbered)))


def _raw_bytes(tensor: Tensor, proto: onnx.TensorProto) -> bytes:
    if tensor.store is not None:
        return tensor.store.read()
    return (proto if proto.HasField("raw_data") else onnx.numpy_helper.from_array(tensor.numpy())).raw_data


def _place_outside(tensor: Tensor, into: onnx.TensorProto, data_file: IO[bytes], location: str) -> None:
    if tensor.nbytes <= LARGE_BYTES or tensor.dtype == "object" or tensor.problem():
        embed_data(tensor, into)
        return
    data = _raw_bytes(tensor, into)
    data_file.write(bytes(-data_file.tell() % _ALIGNMENT))
    for field in ("raw_data", "external_data", onnx.helper.tensor_dtype_to_field(into.data_type)):
        into.ClearField(field)
    into.data_location = onnx.TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", data_file.tell()), ("length", len(data))):
        into.external_data.add(key=key, value=str(value))
    data_file.write(data)
