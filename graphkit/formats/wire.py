"""Walking protobuf's wire format without reading the payloads."""

from collections.abc import Iterator
from typing import TypeAlias

from graphkit.errors import LoadError
from graphkit.formats.stores import Source

VARINT, FIXED64, BYTES, GROUP, END_GROUP, FIXED32 = range(6)
_FIXED_LENGTHS = {FIXED64: 8, FIXED32: 4, GROUP: 0, END_GROUP: 0}
_WINDOW = 2048
_LONGEST_HEADER = 20

# Its number and wire type, then where it starts, where its payload starts and where it ends.
Field: TypeAlias = tuple[int, int, int, int, int]


class WireError(LoadError):
    """The bytes are not a protobuf message."""


class CutShortError(WireError):
    def __init__(self, number: int, end: int, size: int) -> None:
        super().__init__(f"it ends at byte {size:,}, but its contents run to byte {end:,}")
        self.number = number


class ReadAhead:
    """A walk reads the same few bytes at each level of nesting; this serves them from one read of the source."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.size = source.size
        self._block, self._start = b"", 0

    def problem(self) -> str | None:
        return self._source.problem()

    def read(self, offset: int, size: int) -> bytes:
        if not self._start <= offset <= offset + size <= self._start + len(self._block):
            if size > _WINDOW + _LONGEST_HEADER:
                return self._source.read(offset, size)
            self._block, self._start = self._source.read(offset, 2 * _WINDOW), offset
        return self._block[offset - self._start : offset - self._start + size]


def fields(source: Source, start: int, end: int) -> Iterator[Field]:
    """The fields of the message that lies between two offsets. Groups, which ONNX has none of, are passed over."""
    groups: list[int] = []
    window, base, refill_at = b"", start, start
    position = start
    while position < end:
        if position >= refill_at:
            window, base = source.read(position, _WINDOW + _LONGEST_HEADER), position
            refill_at = position + _WINDOW
        try:
            number, wire_type, cursor, length = _header(window, position - base)
        except IndexError:
            raise WireError(f"it breaks off in the middle of a field at byte {position:,}") from None
        if number == 0 or (wire_type == END_GROUP and groups[-1:] != [number]):
            raise WireError(f"byte {position:,} starts no valid field")
        payload = base + cursor
        if payload + length > end:
            if end == source.size and start == 0 and not groups:
                raise CutShortError(number, payload + length, end)
            raise WireError(f"the field at byte {position:,} is longer than the message around it")
        if wire_type == GROUP:
            groups.append(number)
        elif wire_type == END_GROUP:
            groups.pop()
        elif not groups:
            yield number, wire_type, position, payload, payload + length
        position = payload + length
    if groups:
        raise WireError(f"it breaks off in the middle of a field at byte {position:,}")


def _header(window: bytes, cursor: int) -> tuple[int, int, int, int]:
    """A field's number, 0 if it is none, and its wire type; then where its payload starts, and its length."""
    tag, cursor = (window[cursor], cursor + 1) if window[cursor] < 0x80 else read_varint(window, cursor)
    number, wire_type = tag >> 3, tag & 7
    if wire_type == BYTES:
        length, cursor = (window[cursor], cursor + 1) if window[cursor] < 0x80 else read_varint(window, cursor)
        return number, wire_type, cursor, length
    if wire_type == VARINT:
        return number, wire_type, cursor, read_varint(window, cursor)[1] - cursor
    return number if wire_type in _FIXED_LENGTHS else 0, wire_type, cursor, _FIXED_LENGTHS.get(wire_type, 0)


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The number and the position after it."""
    number = data[position]
    if number < 0x80:
        return number, position + 1
    number &= 0x7F
    for extra in range(1, 10):
        byte = data[position + extra]
        number |= (byte & 0x7F) << (7 * extra)
        if byte < 0x80:
            return number, position + extra + 1
    raise WireError("it holds a number longer than ten bytes")


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def bytes_header(number: int, length: int) -> bytes:
    return _varint(number << 3 | BYTES) + _varint(length)


def bytes_field(number: int, payload: bytes) -> bytes:
    return bytes_header(number, len(payload)) + payload
