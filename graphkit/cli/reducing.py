"""`graphkit reduce`, and another program as its test."""

import shlex
import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import graphkit as gk
from graphkit.cli.options import WELL, given_flags, load, refuse_to_replace_a_source, run_options
from graphkit.cli.terminal import say, with_flags

if TYPE_CHECKING:
    from graphkit.reducing.result import Part

_MODEL, _INPUTS = "{model}", "{inputs}"
_TIMEOUT = 120


def reduce(arguments: Namespace) -> int:
    from graphkit.reducing.result import inputs_path

    # Now, and not after a long search.
    refuse_to_replace_a_source(arguments)
    if not Path(arguments.output).parent.is_dir():
        raise gk.GraphkitError(f"cannot write {arguments.output}: there is no such folder")
    options = run_options(arguments) | given_flags(arguments, "max_runs")
    fails = _test(arguments, options.pop("runtime", None))
    part = gk.reduce(load(arguments.file, arguments), fails, **options)
    say(part.summary)
    if failure := fails.message(part) if isinstance(fails, _Command) else part.failure:
        say(with_flags(failure), label="fails", tone="error")
    for caveat in part.caveats:
        say(with_flags(caveat), label="note")
    part.save(arguments.output)
    say(f"wrote {arguments.output} and {inputs_path(arguments.output)}")
    return WELL


def _test(arguments: Namespace, runtime: str | tuple[str, str] | None) -> Any:
    if not isinstance(runtime, tuple):
        given_flags(arguments, "rtol", "atol", refusal="comparing two runtimes; give --runtime twice")
    if arguments.command is not None:
        given_flags(arguments, "runtime", refusal="graphkit's own runs, and --command makes its own")
        return _Command(arguments.command, arguments.timeout or _TIMEOUT)
    if not arguments.nan:
        return runtime or "onnxruntime"
    if isinstance(runtime, tuple):
        raise gk.GraphkitError("--nan runs the model in one runtime, not two")
    options = {"runtime": runtime or "onnxruntime", "timeout": arguments.timeout or _TIMEOUT}
    return lambda part: part.run(partial=True, **options).culprit is not None


class _Command:
    """A part fails if the command ends as it first failed: with that exit code, or by running out of time."""

    def __init__(self, text: str, timeout: float) -> None:
        try:
            self._words = shlex.split(text, posix=sys.platform != "win32")
        except ValueError as error:
            raise gk.GraphkitError(f"cannot read --command: {error}") from error
        if not any(_MODEL in word for word in self._words):
            raise gk.GraphkitError(f"--command needs {_MODEL} for the file to try, as in 'trtexec --onnx={_MODEL}'")
        self._timeout, self._failure = timeout, ""

    def __call__(self, part: "Part") -> bool:
        ending, _ = self._run(part)
        self._failure = self._failure or ending
        return bool(ending) and ending == self._failure

    def message(self, part: "Part") -> str:
        """With its last line, by which the user can tell the model's failure from one of the command's own."""
        ending, printed = self._run(part)
        return ": ".join([f"the command {ending or 'succeeds this time'}", *printed.strip().splitlines()[-1:]])

    def _run(self, part: "Part") -> tuple[str, str]:
        """How it failed, if it did, and what it printed."""
        from graphkit.formats.npz import write_arrays

        with tempfile.TemporaryDirectory(prefix="graphkit-") as folder:
            model, inputs, log = (Path(folder, name) for name in ("part.onnx", "inputs.npz", "log"))
            gk.Model.save(part, model)
            with inputs.open("wb") as file:
                write_arrays(file, part.inputs)
            words = [word.replace(_MODEL, str(model)).replace(_INPUTS, str(inputs)) for word in self._words]
            with log.open("wb") as file:
                try:
                    code = subprocess.call(
                        words, stdin=subprocess.DEVNULL, stdout=file, stderr=file, timeout=self._timeout
                    )
                    ending = f"exits with {code}" if code else ""
                except subprocess.TimeoutExpired:
                    ending = f"takes more than {self._timeout:g} seconds"
                except OSError as error:
                    raise gk.GraphkitError(f"cannot start {words[0]}: {error.strerror}") from error
            return ending, log.read_text(errors="replace")
