"""`graphkit reduce`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import graphkit as gk
from graphkit.cli.options import WELL, given_flags, load, refuse_to_replace_a_source, run_options
from graphkit.cli.terminal import say, with_flags

_TIMEOUT = 120


def reduce(arguments: Namespace) -> int:
    inputs = _check_output(arguments)
    options = run_options(arguments) | given_flags(arguments, "max_runs")
    fails = _test(arguments, options.pop("runtime", None))
    part = gk.reduce(load(arguments.file, arguments), fails, **options)
    say(part.summary)
    say(with_flags(part.failure), label="fails", tone="error")
    for caveat in part.caveats:
        say(with_flags(caveat), label="note")
    part.save(arguments.output)
    say(f"wrote {arguments.output} and {inputs}")
    return WELL


def _check_output(arguments: Namespace) -> Path:
    """Now, and not after a long search. It gives the file for the inputs."""
    from graphkit.formats.atomic import target_of
    from graphkit.reducing.result import inputs_path

    output = Path(arguments.output).expanduser()
    if not target_of(output).parent.is_dir():
        raise gk.GraphkitError(f"cannot write {output}: there is no such folder")
    refuse_to_replace_a_source(arguments, output)
    refuse_to_replace_a_source(arguments, inputs := inputs_path(output))
    return inputs


def _test(arguments: Namespace, runtime: str | tuple[str, str] | None) -> Any:
    from graphkit.reducing.command import Command
    from graphkit.reducing.non_finite import NonFinite

    if not isinstance(runtime, tuple):
        given_flags(arguments, "rtol", "atol", refusal="comparing two runtimes; give --runtime twice")
    if arguments.command is not None:
        given_flags(arguments, "runtime", refusal="graphkit's own runs, and --command makes its own")
        return Command(arguments.command, arguments.timeout or _TIMEOUT)
    if not arguments.nan:
        return runtime or "onnxruntime"
    if isinstance(runtime, tuple):
        raise gk.GraphkitError("--nan runs the model in one runtime, not two")
    return NonFinite(runtime or "onnxruntime", arguments.timeout or _TIMEOUT)
