"""From a command's flags to the library's arguments, and the exit codes."""

import os
import runpy
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import graphkit as gk
from graphkit.messages import listed

WELL, FOUND, UNUSABLE = 0, 1, 2

_RUN_FLAGS = ("feed", "size", "seed", "timeout", "rtol", "atol", "runtime", "expected")
_ARGUMENT_NAMES = {"feed": "inputs", "size": "sizes"}


def status_of(findings: "Sequence[gk.Finding]") -> int:
    return FOUND if any(finding.severity == "error" for finding in findings) else WELL


def run_extensions(arguments: Namespace) -> None:
    """Runs the user's own files, whose decorators register what they define."""
    for file in getattr(arguments, "extend", ()):
        if not Path(file).is_file():
            raise gk.GraphkitError(f"{file}: there is no such file")
        runpy.run_path(file)


def load_options(arguments: Namespace) -> dict[str, Any]:
    """The keyword arguments of `gk.load` that the user gave."""
    given = {
        "init_net": arguments.init_net,
        "inputs": dict(arguments.input),
        "opset": arguments.opset,
        "graph": arguments.graph,
    }
    return {name: value for name, value in given.items() if value or (name == "opset" and value == 0)}


def source_of(file: str) -> bytes | Path:
    if file != "-":
        return Path(file)
    if sys.stdin is None:
        raise gk.GraphkitError("- reads standard input, which is closed")
    return sys.stdin.buffer.read()


def load(file: str, arguments: Namespace) -> "gk.Model":
    return gk.load(source_of(file), **load_options(arguments), weights=given_weights(arguments))


def load_without_weights(file: str, arguments: Namespace) -> "gk.Model":
    return gk.load(source_of(file), **load_options(arguments))


def given_weights(arguments: Namespace) -> dict[str, Any] | None:
    if (file := arguments.weights) is None:
        return None
    from graphkit.runtime.user_arrays import opened

    if not isinstance(arrays := opened(file), dict) or not arrays:
        raise gk.GraphkitError(f"--weights takes an .npz file of arrays by name, and {file} has no names")
    return arrays


def refuse_to_replace_a_source(arguments: Namespace, output: str | Path, *, may_be_the_model: bool = False) -> None:
    models = () if may_be_the_model else (arguments.file, arguments.init_net)
    for source in filter(None, (*models, arguments.weights, getattr(arguments, "expected", None), *arguments.feed)):
        with suppress(OSError):
            if os.path.samefile(source, output):
                raise gk.GraphkitError(f"{output} is read by this run; name another file to write")


def given_flags(arguments: Namespace, *flags: str, refusal: str = "") -> dict[str, Any]:
    """Those of these flags that the user gave. With a `refusal`, which says what they are for, there must be none."""
    given = {flag: value for flag in flags if (value := getattr(arguments, flag, None)) not in (None, [])}
    if given and refusal:
        names = listed(f"--{flag.replace('_', '-')}" for flag in given)
        raise gk.GraphkitError(f"{names} {'is' if len(given) == 1 else 'are'} for {refusal}")
    return given


def run_options(arguments: Namespace, runs: bool = True, advice: str = "") -> dict[str, Any]:
    """The keyword arguments of `run`, `verify` and their like that the user gave."""
    given = given_flags(arguments, *_RUN_FLAGS, refusal="" if runs else f"running the model; {advice}")
    if "feed" in given:
        from graphkit.runtime.user_arrays import opened

        given["feed"] = opened(list(map(Path, given["feed"])))
    if "size" in given:
        given["size"] = dict(given["size"])
    if isinstance(runtimes := given.get("runtime"), list):
        if len(runtimes) > 2:
            raise gk.GraphkitError(f"--runtime is given once, or twice for a comparison, not {len(runtimes)} times")
        given["runtime"] = runtimes[0] if len(runtimes) == 1 else tuple(runtimes)
    return {_ARGUMENT_NAMES.get(flag, flag): value for flag, value in given.items()}
