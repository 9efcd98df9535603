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


def model_and_init_net(files: list[Path]) -> tuple[Path, Path | None]:
    """Which of the files chosen together is the model, and which its Caffe2 init net. The rest is external data."""
    by_size = sorted(files, key=lambda path: path.stat().st_size)
    if onnx_files := [path for path in by_size if path.suffix.lower() == ".onnx"]:
        if len(onnx_files) > 1:
            raise GraphkitError("choose one model at a time, with its external data or its init net")
        return onnx_files[0], None
    nets = [path for path in by_size if path.suffix.lower() in (".pb", ".pbtxt", ".prototxt")]
    if len(nets) == 2:
        predict_net, init_net = sorted(nets, key=lambda path: "init" in path.name.lower())
        return predict_net, init_net
    return (nets or by_size)[0], None
