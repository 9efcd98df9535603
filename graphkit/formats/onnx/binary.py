"""Opens binary ONNX with the large tensors left in the source.

The message is copied without them, each replaced by a short marker, and only that skeleton is parsed.
"""

import secrets
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from graphkit.errors import LimitError, LoadError
from graphkit.formats import wire
from graphkit.formats.onnx.external import ExternalData
from graphkit.formats.onnx.reader import from_proto
from graphkit.formats.stores import Slice, Source
from graphkit.ir import Document, Store
from graphkit.limits import MAX_NESTING, MAX_NODES

LARGE_BYTES = 2048
_FLOAT_DATA, _RAW_DATA, _DATA_TYPE = 4, 9, 2

# The fields of each message that can lead to a tensor, by their numbers in onnx.proto.
_LEADS_TO = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"},
}
# The field that each AttributeType of these reads. The writer would not put a tensor back into any other.
_ATTRIBUTE_TYPE, _FIELD_OF_TYPE = 20, {4: 5, 5: 6, 9: 10, 10: 11}
_MAX_DEPTH = 3 * MAX_NESTING + 5
_MAX_FIELDS = 8 * MAX_NODES


def read_binary(source: Source, folder_of: Path | None = None) -> Document:
    """`folder_of` is the model's path, beside which its external data lies."""
    skeleton = _Skeleton(source)
    try:
        proto = onnx.ModelProto.FromString(skeleton.strip("model", 0, source.size, 0))
    except wire.CutShortError as error:
        raise LoadError(f"this ONNX file is truncated: {error}. Download or copy it again") from error
    except wire.WireError as error:
        raise LoadError(f"this ONNX file is truncated or damaged: {error}") from error
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise _too_deep() from error
        raise LoadError(f"this ONNX file is damaged, perhaps by a transfer in text mode: {error}") from error
    if not proto.HasField("graph"):
        raise LoadError("this ONNX model has no graph; it is truncated, or was saved empty")
    external = ExternalData(folder_of)

    def find_store(tensor: onnx.TensorProto) -> Store | None:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            return external.find(tensor)
        return skeleton.slices.get(tensor.raw_data)

    return from_proto(proto, find_store)


def _too_deep() -> LimitError:
    return LimitError(f"subgraphs or types are nested more than {MAX_NESTING} deep")


class _Skeleton:
    def __init__(self, source: Source) -> None:
        self._holder, self._source = source, wire.ReadAhead(source)
        self._nonce = secrets.token_bytes(16)
        self.slices: dict[bytes, Slice] = {}

    def strip(self, kind: str, start: int, end: int, depth: int) -> bytes:
        if depth > _MAX_DEPTH:
            raise _too_deep()
        if kind == "tensor":
            return self._strip_tensor(start, end)
        leads_to, read = _LEADS_TO[kind], self._source.read
        if kind == "attribute" and not (leads_to := self._fields_in_use(start, end)):
            return read(start, end - start)
        parts, copied = [], start
        for count, (number, wire_type, first, payload, last) in enumerate(wire.fields(self._source, start, end)):
            if last - payload > LARGE_BYTES and wire_type == wire.BYTES and number in leads_to:
                parts.append(read(copied, first - copied) if first > copied else b"")
                parts.append(wire.bytes_field(number, self.strip(leads_to[number], payload, last, depth + 1)))
                copied = last
            elif count > _MAX_FIELDS:
                raise LimitError(f"the model has more than {MAX_NODES:,} nodes")
        return b"".join([*parts, read(copied, end - copied)])

    def _fields_in_use(self, start: int, end: int) -> dict[int, str]:
        leads_to = _LEADS_TO["attribute"]
        for number, wire_type, _, payload, _ in wire.fields(self._source, start, end):
            if number == _ATTRIBUTE_TYPE and wire_type == wire.VARINT and (code := self._source.read(payload, 1)[0]):
                return {field: kind for field, kind in leads_to.items() if field == _FIELD_OF_TYPE.get(code)}
        return leads_to

    def _strip_tensor(self, start: int, end: int) -> bytes:
        read = self._source.read
        data: list[wire.Field] = []
        is_float32 = False
        for field in wire.fields(self._source, start, end):
            number, _, _, payload, last = field
            if number in (_RAW_DATA, _FLOAT_DATA):
                data.append(field)
                if len(data) > 1:
                    break
            elif number == _DATA_TYPE:
                is_float32 = last - payload == 1 and read(payload, 1)[0] == onnx.TensorProto.FLOAT
        if len(data) == 1:
            number, wire_type, first, payload, last = data[0]
            is_raw_layout = number == _RAW_DATA or (is_float32 and (last - payload) % 4 == 0)
            if wire_type == wire.BYTES and is_raw_layout:
                rest = read(last, end - last) if end > last else b""
                marker = self._nonce + payload.to_bytes(8)
                self.slices[marker] = Slice(self._holder, payload, last - payload, number == _FLOAT_DATA)
                return read(start, first - start) + wire.bytes_field(_RAW_DATA, marker) + rest
        return read(start, end - start)
