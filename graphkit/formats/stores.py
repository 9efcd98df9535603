"""Weights that stay where they are until read: the right bytes, or a clear error."""

import os
import shutil
import tempfile
import threading
import weakref
import zlib
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol

from graphkit.errors import WeightsError
from graphkit.formats import watching

# An open handle keeps a replaced or deleted file readable. Windows would refuse to replace it, and handles are few.
_MAX_HELD_FILES = 64 if os.name == "posix" else 0
_SAMPLE_BYTES, _SAMPLE_SPACING, _MAX_SAMPLES = 256, 2**18, 16
_sources: "weakref.WeakSet[SourceFile]" = weakref.WeakSet()
_holders: "weakref.WeakSet[SourceFile]" = weakref.WeakSet()


class Source(Protocol):
    size: int

    def problem(self) -> str | None: ...

    def read(self, offset: int, size: int) -> bytes: ...


class SourceBytes:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size = len(data)

    def problem(self) -> None:
        return None

    def read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]


class SourceFile:
    """A file as it was when opened. Raises OSError if it cannot be opened."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._lock = threading.Lock()
        self._handle: IO[bytes] | None = None
        with ExitStack() as closing:
            handle = closing.enter_context(self.path.open("rb", buffering=0))
            self._watch = watching.watch(handle.fileno())
            self._opened = os.fstat(handle.fileno())
            # The last state in which the bytes were known to be the original ones.
            self._sound = self._opened, self._activity()
            self.size = self._opened.st_size
            self._samples = self._sample(handle)
            if len(_holders) < _MAX_HELD_FILES:
                closing.pop_all()
                self._hold(handle)
        _sources.add(self)

    def _hold(self, handle: IO[bytes]) -> None:
        self._handle = handle
        weakref.finalize(self, handle.close)
        _holders.add(self)

    def _open(self) -> AbstractContextManager[IO[bytes]]:
        return nullcontext(self._handle) if self._handle else self.path.open("rb", buffering=0)

    def _activity(self) -> watching.Activity:
        return self._watch.activity() if self._watch else watching.Activity()

    def _sample(self, handle: IO[bytes]) -> int:
        """A checksum of a few evenly spread blocks. It tells another model, though not a small edit."""
        count = min(self.size // _SAMPLE_SPACING + 2, _MAX_SAMPLES)
        starts = (max(self.size - _SAMPLE_BYTES, 0) * index // (count - 1) for index in range(count))
        return zlib.crc32(b"".join(self._read_some(handle, start, _SAMPLE_BYTES) for start in starts))

    def problem(self) -> str | None:
        try:
            return self._change(os.fstat(self._handle.fileno()) if self._handle else self.path.stat())
        except OSError as error:
            return self._gone(error)

    def _gone(self, error: OSError) -> str:
        return f"{self.path.name} can no longer be read ({error.strerror})"

    def _change(self, now: os.stat_result) -> str | None:
        return None if self._is_unwritten(now) else f"{self.path.name} has changed since it was opened; load it again"

    def _is_unwritten(self, now: os.stat_result) -> bool:
        (then, seen), activity = self._sound, self._activity()
        if not os.path.samestat(now, then) or now.st_size != then.st_size or activity.writes != seen.writes:
            return False
        # `cp -p` restores the modification time but not the change time, which a change of metadata advances too.
        if (now.st_mtime_ns, now.st_ctime_ns) == (then.st_mtime_ns, then.st_ctime_ns):
            return True
        is_touched = activity.touches != seen.touches and activity.doubts == seen.doubts
        # All that shows without a watch, or when another machine did it.
        is_moved = now.st_mtime_ns == then.st_mtime_ns and (now.st_nlink != then.st_nlink or not self.is_at(self.path))
        if not (is_touched or is_moved):
            return False
        with self._open() as handle:
            if self._sample(handle) != self._samples:
                return False
        self._sound = now, activity
        return True

    def is_at(self, path: Path) -> bool:
        try:
            return os.path.samestat(path.stat(), self._opened)
        except OSError:
            return False

    def read(self, offset: int, size: int) -> bytes:
        try:
            with self._open() as handle:
                return self._read_checked(handle, offset, size)
        except OSError as error:
            raise WeightsError(self._gone(error)) from error

    def _read_checked(self, handle: IO[bytes], offset: int, size: int) -> bytes:
        chunks = []
        while size > 0 and (chunk := self._read_some(handle, offset, size)):
            chunks.append(chunk)
            offset, size = offset + len(chunk), size - len(chunk)
        # Checked after reading, so that a write during the read is caught too.
        if change := self._change(os.fstat(handle.fileno())):
            raise WeightsError(change)
        return b"".join(chunks)

    def _read_some(self, handle: IO[bytes], offset: int, size: int) -> bytes:
        if hasattr(os, "pread"):  # Forked processes share the handle's position.
            return os.pread(handle.fileno(), min(size, 2**30), offset)
        with self._lock:
            handle.seek(offset)
            return handle.read(size)

    def detach(self) -> None:
        """Moves to a private copy, unless a held handle already keeps the bytes alive."""
        if self._handle is not None or self.problem():
            return
        copy = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as this source
        with self.path.open("rb") as original:
            shutil.copyfileobj(original, copy)
        copy.flush()
        self._watch, self._opened = None, os.fstat(copy.fileno())
        self._sound = self._opened, self._activity()
        self._hold(copy)

    def __reduce__(self) -> Any:
        return SourceBytes, (self.read(0, self.size),)


def keep_readable(path: Path) -> None:
    """Call before replacing a file, so that open models keep their weights."""
    for source in list(_sources):
        if source.is_at(path):
            source.detach()


@dataclass(frozen=True, slots=True)
class Slice:
    """One tensor's bytes. `packed_floats` tells that the file had them as `float_data`, which has the same layout."""

    source: Source
    offset: int
    size: int
    packed_floats: bool = False

    def problem(self) -> str | None:
        return self.source.problem()

    def read(self) -> bytes:
        return self.source.read(self.offset, self.size)


@dataclass(frozen=True, slots=True)
class Unavailable:
    """External data that could not be had when the model was opened. Saving keeps the reference as it is.

    `folder` is where it was looked for, if the model came from a file.
    """

    cause: str
    size: int = 0
    folder: Path | None = None

    def problem(self) -> str:
        return self.cause

    def read(self) -> bytes:
        raise WeightsError(self.cause)
