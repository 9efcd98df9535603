"""Finds a tensor's external data, which may not lie outside the model's folder."""

import os
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath

import onnx

from graphkit.formats.onnx.reader import read_tensor, text
from graphkit.formats.stores import Slice, SourceFile, Unavailable
from graphkit.ir import Store


def entries_of(tensor: onnx.TensorProto) -> dict[str, str]:
    return {text(entry.key): text(entry.value) for entry in tensor.external_data}


def path_in(folder: Path, location: str) -> Path:
    """The file that a location means to a model in this folder, links followed."""
    return Path(os.path.realpath(folder / location.replace("\\", "/").partition("\0")[0]))


class ExternalData:
    def __init__(self, model_path: Path | None) -> None:
        self._model_path = model_path
        self._files: dict[str, SourceFile | Unavailable] = {}

    def find(self, tensor: onnx.TensorProto) -> Store:
        store = self._find(tensor)
        if isinstance(store, Unavailable) and self._model_path is not None:
            return replace(store, folder=self._model_path.parent.absolute())
        return store

    def _find(self, tensor: onnx.TensorProto) -> Store:
        entries = entries_of(tensor)
        location = entries.get("location", "")
        if location not in self._files:
            self._files[location] = self._open(location)
        file = self._files[location]
        if isinstance(file, Unavailable):
            return file
        try:
            offset = int(entries.get("offset") or 0)
            # As in onnxruntime, a length of 0 is one left unstated.
            length = int(entries.get("length") or 0) or _natural_length(tensor, file, offset)
        except ValueError:
            return Unavailable(f"its offset or length in the external file {location!r} is not a number")
        if offset < 0 or length < 0 or offset + length > file.size:
            span = f"bytes {offset:,} to {offset + length:,}"
            return Unavailable(f"it needs {span} of the external file {location!r}, which has only {file.size:,}")
        return Slice(file, offset, length)

    def _open(self, location: str) -> SourceFile | Unavailable:
        if self._model_path is None:
            return Unavailable(f"it lies in the external file {location!r}, and the model was not opened from a path")
        outside = Unavailable(f"its external file {location!r} lies outside the model's folder, so it is not read")
        # Parsed as a Windows path too, which knows both separators, drives and network shares.
        spelled = PureWindowsPath(location)
        if spelled.anchor or ".." in spelled.parts:
            return outside
        try:
            path = (self._model_path.parent / PurePosixPath(*spelled.parts)).resolve()
            # A model hub's cache links the model and its data alike into one folder of blobs.
            beside_target = self._model_path.is_symlink() and path.parent == self._model_path.resolve().parent
            if not (path.is_relative_to(self._model_path.parent.resolve()) or beside_target):
                return outside
            if not path.is_file():
                return Unavailable(f"its external file {location!r} is not beside the model")
            return SourceFile(path)
        except (OSError, ValueError, RuntimeError) as error:
            return Unavailable(f"its external file {location!r} cannot be opened: {error}")


def _natural_length(proto: onnx.TensorProto, file: SourceFile, offset: int) -> int:
    tensor = read_tensor(proto)
    return tensor.nbytes if tensor.dtype else max(file.size - offset, 0)
