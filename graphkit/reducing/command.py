"""Another program as the test of a part, for `graphkit reduce --command`."""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from graphkit.errors import GraphkitError
from graphkit.formats.npz import write_arrays
from graphkit.reducing.failures import Verdict
from graphkit.reducing.result import Part

_MODEL, _INPUTS = "{model}", "{inputs}"
_TAIL_BYTES = 4096


class Command:
    """A part fails if the command ends as it first failed: with that exit code, or by running out of time."""

    def __init__(self, text: str, timeout: float) -> None:
        try:
            self._words = shlex.split(text, posix=sys.platform != "win32")
        except ValueError as error:
            raise GraphkitError(f"cannot read --command: {error}") from error
        if not any(_MODEL in word for word in self._words):
            raise GraphkitError(f"--command needs {_MODEL} for the file to try, as in 'trtexec --onnx={_MODEL}'")
        self._timeout = timeout
        self._first: tuple[str, str] | None = None

    def __call__(self, part: Part) -> Verdict:
        """By the last line printed, the user can tell the model's failure from another with the same exit code."""
        ending, line = self._run(part)
        if not ending:
            return Verdict(False, "the command exits with 0")
        self._first = first_ending, first_line = self._first or (ending, line)
        words = f"the command {ending}" + f": {line}" * bool(line)
        if re.sub(r"\d+", "", line) != re.sub(r"\d+", "", first_line):
            words += f" (on the whole model, its last line was: {first_line})"
        return Verdict(ending == first_ending, words)

    def _run(self, part: Part) -> tuple[str, str]:
        """How it failed, if it did, and the last line that it printed."""
        with tempfile.TemporaryDirectory(prefix="graphkit-") as folder:
            model, inputs, log = (Path(folder, name) for name in ("part.onnx", "inputs.npz", "log"))
            part.save(model)
            with inputs.open("wb") as file:
                write_arrays(file, part.inputs)
            words = [word.replace(_MODEL, str(model)).replace(_INPUTS, str(inputs)) for word in self._words]
            with log.open("w+b") as file:
                ending = self._ending(words, file)
                file.seek(max(log.stat().st_size - _TAIL_BYTES, 0))
                printed = file.read().decode(errors="replace").replace(folder + os.sep, "")
        return ending, printed.strip().rpartition("\n")[2]

    def _ending(self, words: list[str], log: IO[bytes]) -> str:
        try:
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        except OSError as error:
            raise GraphkitError(f"cannot start {words[0]}: {error.strerror}") from error
        try:
            code = process.wait(self._timeout)
        except subprocess.TimeoutExpired:
            return f"takes more than {self._timeout:g} seconds"
        finally:
            if process.returncode is None:  # Also after Ctrl-C, which does not reach a session of its own.
                _end_with_children(process)
        return f"exits with {code}" if code else ""


def _end_with_children(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
