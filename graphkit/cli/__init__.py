"""The `graphkit` command: its arguments and exit codes."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

from graphkit import __version__
from graphkit.cli import commands, lab
from graphkit.cli.terminal import complain
from graphkit.errors import GraphkitError

_FILE_HELP = "an ONNX model, TorchScript IR or a Caffe2 net; - reads standard input"
_EXIT_CODES = "exit codes: 0 all is well; 1 errors or differences were found; 2 the input is unusable"


def _assignment(text: str) -> tuple[str, str]:
    name, equals, type_text = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not like x=float32[batch,3]")
    return name, type_text


def _size(text: str) -> tuple[str, int]:
    name, equals, number = text.rpartition("=")
    if not (equals and number.isdecimal()):
        raise argparse.ArgumentTypeError(f"{text!r} is not like batch=8")
    return name, int(number)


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
        description="Inspect and repair ONNX models, TorchScript IR and Caffe2 nets.",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("--version", action="version", version=f"graphkit {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    output: dict[str, Any] = {"required": True, "type": _output, "metavar": "OUT"}

    def command(run: commands.Command, summary: str) -> argparse.ArgumentParser:
        added = subparsers.add_parser(run.__name__, help=summary, description=summary, epilog=_EXIT_CODES)
        added.set_defaults(run=run)
        if run is not commands.survey:
            _load_options(added)
        return added

    check = command(commands.check, "say every reason that a model fails")
    check.add_argument("files", nargs="+", metavar="FILE", help=_FILE_HELP)
    check.add_argument("--runtime", action="store_true", help="also try each model in onnxruntime")
    check.add_argument("--json", action="store_true", help="print a JSON list, an entry a file")
    _run_options(check)

    fix = command(commands.fix, "repair a model or convert it to ONNX, and verify the result")
    fix.add_argument("file", metavar="FILE", help=_FILE_HELP)
    fix.add_argument("-o", "--output", help="the ONNX file to write; may be FILE", **output)
    _repeatable(fix, "--pass", "NAME", "apply this pass first, also an opt-in one", dest="passes")
    fix.add_argument("--no-verify", action="store_true", help="write without running the two models")
    _run_options(fix)

    shapes = command(commands.shapes, "list each value's dtype and shape")
    shapes.add_argument("file", metavar="FILE", help=_FILE_HELP)
    _table_formats(shapes)

    draw = command(commands.draw, "write the diagram")
    draw.add_argument("file", metavar="FILE", help=_FILE_HELP)
    draw.add_argument("-o", "--output", help="an .svg, .dot or .html file", **output)
    _repeatable(draw, "--unfold", "NAME", "open this scope, or 'all'", default=None)
    draw.add_argument("--focus", metavar="NAME", help="show only this node's neighbourhood")

    diff = command(commands.diff, "list what differs between two models")
    diff.add_argument("before", metavar="A", help=_FILE_HELP)
    diff.add_argument("after", metavar="B", help="the model to compare it with")
    diff.add_argument("--verify", action="store_true", help="also run both and compare their outputs")
    _run_options(diff)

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


def _run_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running the model")
    _repeatable(group, "--feed", "FILE", "an .npz file of inputs by name")
    _repeatable(group, "--size", "NAME=N", "a named dim's size in seeded inputs", type=_size)


def _table_formats(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--json", action="store_true", help="print a JSON list, an entry a row")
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
        return commands.UNUSABLE
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough; keep the last flush from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
