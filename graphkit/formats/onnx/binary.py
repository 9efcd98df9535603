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
_FLOAT_DATA, _RAW_DATA, _DATA_TYPE, _DATA_LOCATION = 4, 9, 2, 14
_OTHER_DATA = {5, 6, 7, 10, 11}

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
# An attribute's other values, and its reference to a function's attribute.
_OTHER_VALUES = {2, 3, 4, 7, 8, 9, 14, 15, 21, 22, 23}
_MAX_DEPTH = 3 * MAX_NESTING + 5
_MAX_FIELDS = 8 * MAX_NODES


def read_binary(source: Source, folder_of: Path | None = None) -> Document:
    """`folder_of` is the model's path, beside which its external data lies."""
    skeleton = _Skeleton(source)
    try:
        proto = onnx.ModelProto.FromString(b"".join(skeleton.strip("model", 0, source.size, 0)))
    except wire.CutShortError as error:
        raise LoadError(f"this ONNX file is truncated: {error}. Download or copy it again") from error
    except wire.WireError as error:
        raise LoadError(f"this ONNX file is truncated or damaged: {error}") from error
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise _too_deep() from error
        # An older protobuf gives no cause.
        cause = f": {error}" if ": " in str(error) else f", or its subgraphs are nested more than {MAX_NESTING} deep"
        raise LoadError(f"this ONNX file is damaged, perhaps by a transfer in text mode{cause}") from error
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

    def strip(self, kind: str, start: int, end: int, depth: int) -> list[bytes]:
        """The message in pieces. What is at all unusual is copied as it is, for protobuf to read by its own rules."""
        if depth > _MAX_DEPTH:
            raise _too_deep()
        if kind == "tensor":
            return self._strip_tensor(start, end)
        leads_to, read = _LEADS_TO[kind], self._source.read
        if kind == "attribute" and not self._is_plain_holder(start, end):
            return [read(start, end - start)]
        parts, copied = [], start
        for count, (number, wire_type, first, payload, last) in enumerate(wire.fields(self._source, start, end)):
            if last - payload > LARGE_BYTES and wire_type == wire.BYTES and number in leads_to:
                parts.append(read(copied, first - copied) if first > copied else b"")
                inner = self.strip(leads_to[number], payload, last, depth + 1)
                parts += [wire.bytes_header(number, sum(map(len, inner))), *inner]
                copied = last
            elif count > _MAX_FIELDS:
                raise LimitError(f"the model has more than {MAX_NODES:,} nodes")
        return [*parts, read(copied, end - copied)]

    def _is_plain_holder(self, start: int, end: int) -> bool:
        """Whether an attribute holds tensors or graphs, in the one field that its type names."""
        used: set[int | None] = set()
        has_tensor = False
        for number, wire_type, _, payload, last in wire.fields(self._source, start, end):
            # A list has a field for each item, so the walk ends at the first. A tensor's parts would be merged.
            if number in _OTHER_VALUES or (number == onnx.AttributeProto.T_FIELD_NUMBER and has_tensor):
                return False
            has_tensor |= number == onnx.AttributeProto.T_FIELD_NUMBER
            if number in _LEADS_TO["attribute"]:
                used.add(number)
            elif number == _ATTRIBUTE_TYPE and (code := self._small_number(wire_type, payload, last)) != 0:
                used.add(_FIELD_OF_TYPE.get(code))
        return len(used) == 1

    def _small_number(self, wire_type: int, payload: int, last: int) -> int:
        """A varint of one byte, or -1."""
        return self._source.read(payload, 1)[0] if wire_type == wire.VARINT and last - payload == 1 else -1

    def _strip_tensor(self, start: int, end: int) -> list[bytes]:
        read = self._source.read
        if (data := self._raw_field(start, end)) is None:
            return [read(start, end - start)]
        number, _, first, payload, last = data
        marker = self._nonce + payload.to_bytes(8)
        self.slices[marker] = Slice(self._holder, payload, last - payload, number == _FLOAT_DATA)
        rest = read(last, end - last) if end > last else b""
        return [read(start, first - start) + wire.bytes_field(_RAW_DATA, marker) + rest]

    def _raw_field(self, start: int, end: int) -> wire.Field | None:
        """The one field that holds all of a tensor's numbers, if it has the layout of `raw_data`."""
        data, is_float32 = None, False
        for field in wire.fields(self._source, start, end):
            number, wire_type, _, payload, last = field
            if number in (_RAW_DATA, _FLOAT_DATA):
                if data is not None or wire_type != wire.BYTES:
                    return None
                data = field
            elif number == _DATA_TYPE:
                is_float32 = self._small_number(wire_type, payload, last) == onnx.TensorProto.FLOAT
            elif number in _OTHER_DATA or (number == _DATA_LOCATION and self._small_number(wire_type, payload, last)):
                return None
        if data is None or data[0] == _RAW_DATA:
            return data
        return data if is_float32 and (data[4] - data[3]) % 4 == 0 else None
