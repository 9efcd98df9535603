"""A zip file whose members are read late, checked, and never unpacked past their stated size."""

import io
import json
import struct
import zipfile
import zlib
from dataclasses import dataclass
from typing import Any

from graphkit.errors import LimitError, LoadError, WeightsError
from graphkit.formats.stores import Source
from graphkit.limits import MAX_ARCHIVE_GROWTH, MAX_ARCHIVE_MEMBERS, MAX_TEXT_BYTES

SIGNATURE = b"PK\x03\x04"
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_DIRECTORY_BYTES_PER_MEMBER = 160
_SMALL_JSON_BYTES = 2**22


class _Stream(io.RawIOBase):
    """What `zipfile` reads the list of members from. It takes the whole list at once, so its size is checked here."""

    def __init__(self, source: Source) -> None:
        self._source, self._position = source, 0

    def seek(self, offset: int, whence: int = 0, /) -> int:
        position = (0, self._position, self._source.size)[whence] + offset
        if not 0 <= position <= self._source.size:
            raise OSError("outside the file")
        self._position = position
        return position

    def read(self, size: int = -1, /) -> bytes:
        left = self._source.size - self._position
        size = left if size < 0 else min(size, left)
        _check_members(size // _DIRECTORY_BYTES_PER_MEMBER)
        self._position += size
        return self._source.read(self._position - size, size)


def _check_members(count: int) -> None:
    if count > MAX_ARCHIVE_MEMBERS:
        raise LimitError(f"the archive lists more than {MAX_ARCHIVE_MEMBERS:,} members, which is the limit")


def first_name(head: bytes) -> bytes:
    """The first member's, which a truncated file still has."""
    length = _LOCAL_HEADER.unpack_from(head)[1] if len(head) >= _LOCAL_HEADER.size else 0
    return head[_LOCAL_HEADER.size :][:length]


def list_members(source: Source) -> dict[str, zipfile.ZipInfo] | None:
    """None if the list, which ends the file, is missing or damaged."""
    try:
        with zipfile.ZipFile(_Stream(source)) as archive:
            entries = archive.infolist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError, struct.error):
        return None
    _check_members(len(entries))
    return {entry.filename.replace("\\", "/"): entry for entry in entries}


@dataclass(frozen=True, slots=True)
class Member:
    """`size` is what it holds once unpacked."""

    source: Source
    name: str
    offset: int
    packed_size: int
    size: int
    is_deflated: bool
    checksum: int

    @classmethod
    def of(cls, source: Source, entry: zipfile.ZipInfo) -> "Member":
        name = entry.filename
        if entry.flag_bits & 1:
            raise LoadError("the archive is encrypted; unpack it, and zip it again without a password")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise LoadError(f"{name!r} is compressed by a method that PyTorch does not read; zip it again with Deflate")
        damaged = LoadError(f"the archive is damaged: {name!r} is not where its list of members says")
        if not 0 <= entry.header_offset <= source.size - _LOCAL_HEADER.size:
            raise damaged
        signature, *lengths = _LOCAL_HEADER.unpack(source.read(entry.header_offset, _LOCAL_HEADER.size))
        offset = entry.header_offset + _LOCAL_HEADER.size + sum(lengths)
        is_deflated = entry.compress_type == zipfile.ZIP_DEFLATED
        fits = offset + entry.compress_size <= source.size and (is_deflated or entry.compress_size == entry.file_size)
        if signature != SIGNATURE or not fits:
            raise damaged
        return cls(source, name, offset, entry.compress_size, entry.file_size, is_deflated, entry.CRC)

    def read(self, start: int, size: int) -> bytes:
        """Raises WeightsError. Only a read of the whole member can be held against its checksum."""
        is_whole = size == self.size
        data = self._inflate(start + size)[start:] if self.is_deflated else self.source.read(self.offset + start, size)
        # PyTorch can be told to write no checksums.
        if len(data) != size or (is_whole and self.checksum and zlib.crc32(data) != self.checksum):
            raise WeightsError(f"the archive is damaged: {self.name!r} does not match its checksum")
        return data

    def _inflate(self, size: int) -> bytes:
        try:
            packed = self.source.read(self.offset, self.packed_size)
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, size) if size else b""
        except zlib.error as error:
            raise WeightsError(f"the archive is damaged: {self.name!r} cannot be unpacked") from error

    def json(self) -> Any:
        limit = min(MAX_TEXT_BYTES, _SMALL_JSON_BYTES + MAX_ARCHIVE_GROWTH * self.packed_size)
        if self.size > limit:
            raise LimitError(f"{self.name!r} unpacks to {self.size:,} bytes, over the limit of {limit:,}")
        try:
            return parse_json(self.read(0, self.size), repr(self.name))
        except WeightsError as error:
            raise LoadError(str(error)) from error


def parse_json(content: bytes | str, subject: str) -> Any:
    try:
        return json.loads(content)
    except RecursionError as error:
        raise LimitError(f"{subject} is nested too deeply") from error
    except ValueError as error:
        raise LoadError(f"{subject} is not valid JSON: {error}") from error
