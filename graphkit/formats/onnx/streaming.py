"""Writes binary ONNX with the weights copied straight from where they lie, a block at a time.

The message is built with a short marker for each, which its bytes then take the place of.
"""

import os
import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, TypeAlias

import onnx

from graphkit.formats import wire
from graphkit.formats.onnx.writer import embed_data
from graphkit.formats.stores import Slice, SourceBytes
from graphkit.ir import Document, Tensor

_Piece: TypeAlias = bytes | Slice
_BLOCK_BYTES, _CACHED_BYTES = 2**20, 2**22
# From the model down to a weight of its main graph.
_PATH = (onnx.ModelProto.GRAPH_FIELD_NUMBER, onnx.GraphProto.INITIALIZER_FIELD_NUMBER)
_DATA_FIELDS = (onnx.TensorProto.RAW_DATA_FIELD_NUMBER, onnx.TensorProto.FLOAT_DATA_FIELD_NUMBER)


class Streamer:
    """Give `place_data` to `to_proto`, and that message's bytes to `write`."""

    def __init__(self, document: Document) -> None:
        uses = Counter(document.tensors())
        self._weights = {tensor for tensor in document.graph.initializers if uses[tensor] == 1}
        self._nonce = secrets.token_hex(8).encode()  # As floats, these bytes are no NaN, which protobuf might alter.
        self._slices: dict[bytes, Slice] = {}

    def place_data(self, tensor: Tensor, into: onnx.TensorProto) -> None:
        store = tensor.store
        if not isinstance(store, Slice) or tensor not in self._weights or store.problem():
            embed_data(tensor, into)
            return
        marker = self._nonce + b"%08x" % len(self._slices)
        self._slices[marker] = store
        held = Slice(SourceBytes(marker), 0, len(marker), store.packed_floats)
        embed_data(Tensor(tensor.name, tensor.dtype, tensor.shape, store=held), into)

    def write(self, message: bytes, file: IO[bytes]) -> None:
        pending = 0
        for block in self._blocks(message):
            if (pending := pending + file.write(block)) >= _CACHED_BYTES:
                _start_writing_back(file)
                pending = 0

    def _blocks(self, message: bytes) -> Iterator[bytes]:
        for piece in self._pieces(SourceBytes(message), 0, len(message), 0) if self._slices else [message]:
            if isinstance(piece, bytes):
                yield piece
                continue
            for start in range(0, piece.size, _BLOCK_BYTES):
                yield piece.source.read(piece.offset + start, min(_BLOCK_BYTES, piece.size - start))

    def _pieces(self, message: SourceBytes, start: int, end: int, depth: int) -> list[_Piece]:
        pieces: list[_Piece] = []
        for number, wire_type, first, payload, last in wire.fields(message, start, end):
            if wire_type != wire.BYTES or number not in (_PATH[depth : depth + 1] or _DATA_FIELDS):
                continue
            inner: list[_Piece]
            if depth < len(_PATH):
                inner = self._pieces(message, payload, last, depth + 1)
            else:
                data = message.read(payload, last - payload)
                inner = [self._slices.get(data, data)]
            size = sum(len(piece) if isinstance(piece, bytes) else piece.size for piece in inner)
            pieces += [message.read(start, first - start), wire.bytes_header(number, size), *inner]
            start = last
        return [*pieces, message.read(start, end - start)]


def _start_writing_back(file: IO[bytes]) -> None:
    """The disk then works while we copy, and the system reuses a few pages of its cache in place of taking new ones."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
