"""From a command's flags to the library's arguments, and the exit codes."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import graphkit as gk
from graphkit.messages import listed

WELL, FOUND, UNUSABLE = 0, 1, 2

_RUN_FLAGS = {"feed": "inputs", "size": "sizes", "seed": "seed", "timeout": "timeout", "rtol": "rtol", "atol": "atol"}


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
    return gk.load(source_of(file), **load_options(arguments))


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
    return {_RUN_FLAGS[flag]: value for flag, value in given.items()}
