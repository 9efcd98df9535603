"""The `graphkit` command: its arguments and exit codes."""

import argparse
import ast
import io
import math
import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from graphkit import __version__
from graphkit.cli import commands, comparing, lab, running
from graphkit.cli.options import UNUSABLE
from graphkit.cli.terminal import complain
from graphkit.errors import GraphkitError

_FILE_HELP = "an ONNX model, a torch.export archive or print, TorchScript IR or a Caffe2 net; - reads standard input"
_EXIT_CODES = "exit codes: 0 all is well; 1 errors, NaN or differences were found; 2 the input is unusable"


def _assignment(text: str) -> tuple[str, str]:
    name, equals, type_text = text.rpartition("=")
    if not equals:
        advice = "; --feed takes arrays" * text.endswith((".npz", ".npy"))
        raise argparse.ArgumentTypeError(f"{text!r} is not like x=float32[batch,3]{advice}")
    return name, type_text


def _size(text: str) -> tuple[str, int]:
    name, equals, number = text.rpartition("=")
    if not (equals and number.isdecimal()):
        raise argparse.ArgumentTypeError(f"{text!r} is not like batch=8")
    return name, int(number)


def _pass(text: str) -> tuple[str, dict[str, Any]]:
    """An option's value is a Python literal, or else a text."""
    name, _, rest = text.partition(":")
    options: dict[str, Any] = {}
    for option in re.split(r",(?=\w+=)", rest) if rest else ():
        key, equals, value = option.partition("=")
        if not equals:
            raise argparse.ArgumentTypeError(f"{text!r} is not like set_opset:version=17")
        options[key] = value
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            options[key] = ast.literal_eval(value)
    return name, options


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def _amount(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up")


def _seconds(text: str) -> float:
    if not (seconds := _amount(text)):
        raise argparse.ArgumentTypeError("a run needs more than 0 seconds")
    return seconds


def _output(text: str) -> str:
    if text == "-":
        raise argparse.ArgumentTypeError("name a file; the result cannot go to standard output")
    return text


def _repeatable(parser: Any, flag: str, metavar: str, summary: str, **options: Any) -> None:
    options = {"action": "append", "default": [], "help": f"{summary}; may be repeated", **options}
    parser.add_argument(flag, metavar=metavar, **options)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="graphkit",
        description="Inspect, run and repair ONNX models, torch.export programs, TorchScript IR and Caffe2 nets.",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("--version", action="version", version=f"graphkit {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    output: dict[str, Any] = {"required": True, "type": _output, "metavar": "OUT"}

    def command(run: Callable[[argparse.Namespace], int], summary: str) -> argparse.ArgumentParser:
        added = subparsers.add_parser(run.__name__, help=summary, description=summary, epilog=_EXIT_CODES)
        added.set_defaults(run=run)
        if run is not commands.survey:
            _load_options(added)
        return added

    check = command(commands.check, "say every reason that a model fails, and which input sizes it needs")
    check.add_argument("files", nargs="+", metavar="FILE", help=_FILE_HELP)
    check.add_argument("--runtime", action="store_true", help="also try each model in onnxruntime")
    check.add_argument("--json", action="store_true", help="print a JSON list, an entry a file")
    _run_options(check, has_settings=False)

    fix = command(commands.fix, "repair a model or convert it to ONNX, and verify the result")
    fix.add_argument("file", metavar="FILE", help=_FILE_HELP)
    fix.add_argument("-o", "--output", help="the ONNX file to write; may be FILE", **output)
    summary = "apply this pass first, also an opt-in one; options follow it, as in set_opset:version=17"
    _repeatable(fix, "--pass", "NAME", summary, dest="passes", type=_pass)
    fix.add_argument("--no-verify", action="store_true", help="write without running the two models")
    _run_options(fix)
    half = fix.add_argument_group("converting with --pass to_float16")
    _repeatable(half, "--keep", "NAME", "keep this node, scope or operator type in float32")
    half.add_argument("--float16-ports", action="store_true", default=None, help="convert inputs and outputs too")
    half.add_argument("--tolerance", type=_amount, metavar="SHARE", help="how far outputs may move (default: 0.02)")

    run = command(running.run, "run a model, and say where NaN or infinity is born")
    run.add_argument("file", metavar="FILE", help=_FILE_HELP)
    run.add_argument("--all", action="store_true", help="list every value's statistics, not only the ports'")
    _repeatable(run, "--value", "NAME", "print this value's array, or add it to OUT")
    run.add_argument("-o", "--output", type=_output, metavar="OUT", help="write the outputs to this .npz file")
    _table_formats(run, "print the verdict and every value's statistics as JSON")
    _run_options(run)

    profile = command(running.profile, "measure each node's time and the memory in use")
    profile.add_argument("file", metavar="FILE", help=_FILE_HELP)
    profile.add_argument("--by", choices=("node", "scope"), default="node", help="what a row is (default: node)")
    profile.add_argument("--optimize", action="store_true", help="let onnxruntime fuse nodes, as it does by default")
    profile.add_argument("--top", type=_count, metavar="N", help="the slowest N rows; 0 for all (default: 20 as text)")
    _table_formats(profile, "print the totals and the rows as JSON")
    _run_options(profile)

    shapes = command(commands.shapes, "list each value's dtype and shape")
    shapes.add_argument("file", metavar="FILE", help=_FILE_HELP)
    _table_formats(shapes)

    draw = command(commands.draw, "write the diagram")
    draw.add_argument("file", metavar="FILE", help=_FILE_HELP)
    draw.add_argument("-o", "--output", help="an .svg, .dot or .html file", **output)
    _repeatable(draw, "--unfold", "NAME", "open this scope, or 'all'", default=None)
    draw.add_argument("--focus", metavar="NAME", help="show only this node's neighbourhood")

    diff = command(comparing.diff, "list what differs between two models")
    diff.add_argument("before", metavar="A", help=_FILE_HELP)
    diff.add_argument("after", metavar="B", help="the model to compare it with")
    diff.add_argument("--verify", action="store_true", help="run both; lead with the verdict and the worst layers")
    diff.add_argument("--top", type=_count, metavar="N", help="the worst N layers; 0 for all (default: 5 as text)")
    diff.add_argument("--json", action="store_true", help="print the verdict and the changes as JSON")
    group = _run_options(diff)
    group.add_argument("--rtol", type=_amount, metavar="X", help="the relative tolerance (default: by the dtypes)")
    group.add_argument("--atol", type=_amount, metavar="X", help="the absolute tolerance (default: by the outputs)")

    survey = command(commands.survey, "diagnose many files, a row each")
    survey.add_argument("paths", nargs="+", metavar="PATH", help="files, or folders to search")
    _table_formats(survey)

    notebook = command(lab.lab, "open JupyterLab with the workbench on a model")
    notebook.add_argument("file", nargs="?", metavar="FILE", help=f"a notebook, {_FILE_HELP}")
    notebook.add_argument("--port", type=int, help="the loopback port (default: the first free one from 8888)")
    notebook.add_argument("--no-browser", action="store_true", help="only print the address")
    return parser


def _load_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the model")
    _repeatable(group, "--input", "NAME=TYPE", "set an input's type, as in 'x=float32[batch,3]'", type=_assignment)
    group.add_argument("--init-net", metavar="FILE", help="a Caffe2 net's weights")
    group.add_argument("--opset", type=int, metavar="N", help="the opset of an ONNX graph that states none")
    group.add_argument("--graph", type=int, default=0, metavar="N", help="which of several printed graphs, from 0")


def _run_options(parser: argparse.ArgumentParser, *, has_settings: bool = True) -> Any:
    group = parser.add_argument_group("running the model")
    _repeatable(group, "--feed", "FILE", "an .npz file of inputs by name, or an .npy file")
    _repeatable(group, "--size", "NAME=N", "a named dim's size in seeded inputs", type=_size)
    if has_settings:
        group.add_argument("--seed", type=_count, metavar="N", help="for the seeded inputs (default: 0)")
        group.add_argument("--timeout", type=_seconds, metavar="SECONDS", help="give up on a run that takes longer")
    return group


def _table_formats(parser: argparse.ArgumentParser, json_help: str = "print a JSON list, an entry a row") -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--json", action="store_true", help=json_help)
    group.add_argument("--csv", action="store_true", help="print CSV")


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A console's code page may lack a name's characters.
            stream.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except GraphkitError as error:
        complain(error)
        return UNUSABLE
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough; keep the last flush from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
