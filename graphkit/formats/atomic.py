"""Writing a file whole or not at all."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from graphkit.errors import GraphkitError
from graphkit.formats.stores import keep_readable


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """What is written appears at `path` when the block ends well; until then the old file stands."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise GraphkitError(f"cannot write {path}: it is a folder or a device, not a file")
    except ValueError as error:
        raise GraphkitError(f"cannot write {str(path)!r}: it is no valid path") from error
    except OSError:
        pass  # A new file, or a fault that writing will name.
    draft = path.parent / f".graphkit-{secrets.token_hex(8)}.tmp"
    try:
        handle = draft.open("xb")
        try:
            with handle:
                yield handle
                handle.flush()
                os.fsync(handle.fileno())
            if path.exists():
                shutil.copymode(path, draft)
                keep_readable(path)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise GraphkitError(f"cannot write {path}: {error.strerror}") from error


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as handle:
        handle.write(data)
