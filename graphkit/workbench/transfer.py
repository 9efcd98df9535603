"""Files to and from the browser, in pieces: a Jupyter server drops websocket messages over 10 MB."""

import atexit
import secrets
import shutil
import tempfile
from pathlib import Path, PureWindowsPath

from graphkit.errors import GraphkitError

CHUNK_BYTES = 4 * 2**20


class Transfers:
    """Temporary folders, each known to the browser by a random ticket.

    An upload stays until Python exits, because a model reads its weights from the file only when it needs them.
    """

    def __init__(self) -> None:
        self._folders: dict[str, Path] = {}

    def create(self) -> str:
        ticket, folder = secrets.token_hex(8), Path(tempfile.mkdtemp(prefix="graphkit-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        self._folders[ticket] = folder
        return ticket

    def file(self, ticket: str, name: str) -> Path:
        """Whatever folders `name` mentions, the file lies in the transfer's own."""
        plain = PureWindowsPath(name).name  # It splits at either kind of slash.
        if plain in ("", "..") or "\0" in plain:
            raise GraphkitError(f"{name!r} is not a file name")
        return self._folders[ticket] / plain

    def files(self, ticket: str) -> list[Path]:
        return sorted(self._folders[ticket].iterdir())

    def append(self, ticket: str, name: str, data: bytes | memoryview) -> None:
        with self.file(ticket, name).open("ab") as file:
            file.write(data)

    def read(self, ticket: str, name: str, offset: int) -> bytes:
        with self.file(ticket, name).open("rb") as file:
            file.seek(offset)
            return file.read(CHUNK_BYTES)

    def discard(self, ticket: str) -> None:
        shutil.rmtree(self._folders.pop(ticket), ignore_errors=True)
