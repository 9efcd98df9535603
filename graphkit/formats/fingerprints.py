"""Telling whether a file is still the one that a model was opened from."""

import hashlib
import os
from typing import TypeAlias

Stamp: TypeAlias = tuple[int, ...] | None

_WHOLE_BYTES, _CHUNK_BYTES = 2**25, 2**20
_HEAD_BYTES, _TAIL_BYTES, _BLOCK_BYTES, _BLOCKS = 2**24, 2**22, 2**12, 2**10


def stamp_of(path: str | os.PathLike[str]) -> Stamp:
    """Differs once the file is written, replaced or even touched. None if it is gone."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def digest_of(path: str | os.PathLike[str]) -> str | None:
    """Of a large file: its size, its ends, where formats keep the graph, and blocks spread over the weights."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            digest = hashlib.sha256(b"%d:" % size)
            for start, length in _spans(size):
                file.seek(start)
                for left in range(length, 0, -_CHUNK_BYTES):
                    digest.update(file.read(min(left, _CHUNK_BYTES)))
    except OSError:
        return None
    return digest.hexdigest()


def is_sampled(path: str | os.PathLike[str]) -> bool:
    """Whether a small change could leave the digest as it is."""
    return os.path.getsize(path) > _WHOLE_BYTES


def _spans(size: int) -> list[tuple[int, int]]:
    if size <= _WHOLE_BYTES:
        return [(0, size)]
    blocks = [(size * number // _BLOCKS, _BLOCK_BYTES) for number in range(_BLOCKS)]
    return [(0, _HEAD_BYTES), *blocks, (size - _TAIL_BYTES, _TAIL_BYTES)]
