"""Writing a file whole or not at all."""

import errno
import os
import re
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from graphkit.errors import GraphkitError
from graphkit.formats.stores import keep_readable

if sys.platform != "win32":
    import fcntl

_DRAFT_NAME = re.compile(r"\.graphkit-[0-9a-f]{16}\.tmp")
_DESCRIPTORS = "/proc/self/fd"


def target_of(path: Path) -> Path:
    """The file that writing to `path` changes: a link's target, which need not exist yet."""
    try:
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(path.stat().st_mode):
                raise GraphkitError(f"cannot write {path}: it is a folder or a device, not a file")
        return Path(os.path.realpath(path))
    except ValueError as error:
        raise GraphkitError(f"cannot write {str(path)!r}: it is no valid path") from error
    except OSError as error:
        raise GraphkitError(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def replacing(path: Path, *, companion_of: Path | None = None) -> Iterator[IO[bytes]]:
    """What is written appears at `path` when the block ends well; until then the old file stands.

    The file keeps its permissions. A companion takes those of the other file, and replaces nothing.
    """
    target = target_of(path)
    like = companion_of or target
    draft = target.parent / f".graphkit-{secrets.token_hex(8)}.tmp"
    _remove_abandoned_drafts(target.parent)
    try:
        with _open_draft(draft, 0o600 if like.exists() else 0o666) as handle:
            yield handle
            handle.flush()
            os.fsync(handle.fileno())
            _name_draft(handle, draft)
            with suppress(FileNotFoundError):
                _copy_permissions(like.stat(), draft)
            if companion_of is not None and target.exists():
                raise FileExistsError(errno.EEXIST, "another program has just created it")
            keep_readable(target)
            draft.replace(target)
    except OSError as error:
        raise GraphkitError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as handle:
        handle.write(data)


def _open_draft(draft: Path, mode: int) -> IO[bytes]:
    """Where it can, Linux gives a file without a name, which goes with a killed process. A lock marks it as in use."""
    descriptor = None
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_DESCRIPTORS):
        with suppress(OSError):
            descriptor = os.open(draft.parent, os.O_TMPFILE | os.O_WRONLY, mode)
    if descriptor is None:
        descriptor = os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY | getattr(os, "O_BINARY", 0), mode)
    with suppress(OSError):
        _lock(descriptor)
    return os.fdopen(descriptor, "wb")


def _name_draft(handle: IO[bytes], draft: Path) -> None:
    if sys.platform == "win32":
        handle.close()  # It cannot be renamed while open.
    elif not draft.exists():
        # Only with a folder's descriptor, unused here, does Python call linkat, which follows the link in /proc.
        os.link(f"{_DESCRIPTORS}/{handle.fileno()}", draft, src_dir_fd=handle.fileno())


def _copy_permissions(old: os.stat_result, draft: Path) -> None:
    mode = stat.S_IMODE(old.st_mode)
    if sys.platform != "win32":
        for owner in (-1, old.st_uid):  # Any member may give a file to a group; only root to another user.
            with suppress(OSError):
                os.chown(draft, owner, old.st_gid)
        if draft.stat().st_gid != old.st_gid:
            mode &= ~0o070 | (mode & 0o007) << 3  # Our own group gets no more than everyone.
    draft.chmod(mode)


def _lock(descriptor: int) -> None:
    """Windows needs none: it refuses to delete an open file."""
    if sys.platform != "win32":
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_abandoned_drafts(folder: Path) -> None:
    """Those of killed processes. An empty one may be so new that it is not locked yet."""
    with suppress(OSError):
        for name in filter(_DRAFT_NAME.fullmatch, os.listdir(folder)):
            with suppress(OSError):
                found = (folder / name).lstat()
                if stat.S_ISREG(found.st_mode) and found.st_size:
                    with (folder / name).open("r+b") as draft:
                        _lock(draft.fileno())
                    (folder / name).unlink()
