"""The commands and their flags."""

import argparse
from collections.abc import Callable
from typing import Any, TypeAlias

from graphkit import __version__
from graphkit.cli import commands, comparing, lab, reducing, repairing, running
from graphkit.cli.flag_values import amount, assignment, count, output_file, pass_call, seconds, size

_FILE_HELP = "an ONNX model, a torch.export archive or print, TorchScript IR or a Caffe2 net; - reads standard input"
_EXIT_CODES = "exit codes: 0 all is well; 1 errors, NaN or differences were found; 2 the input is unusable"
_RUNTIMES = "as in openvino, cuda or onnxruntime:all (default: onnxruntime)"
_OUTPUT: dict[str, Any] = {"required": True, "type": output_file, "metavar": "OUT"}

_AddCommand: TypeAlias = Callable[[Callable[[argparse.Namespace], int], str], argparse.ArgumentParser]


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="graphkit",
        description="Inspect, run and repair ONNX models, torch.export programs, TorchScript IR and Caffe2 nets.",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("--version", action="version", version=f"graphkit {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(run: Callable[[argparse.Namespace], int], summary: str) -> argparse.ArgumentParser:
        added = subparsers.add_parser(run.__name__, help=summary, description=summary, epilog=_EXIT_CODES)
        added.set_defaults(run=run)
        if run not in (commands.survey, commands.passes):
            _load_options(added, has_weights=run is not lab.lab)
        if run not in (commands.survey, lab.lab):
            _repeatable(added, "--extend", "FILE", "first run this Python file of your own passes, rules or runtimes")
        return added

    for add in _COMMANDS:
        add(command)
    return parser


def _check(command: _AddCommand) -> None:
    parser = command(commands.check, "say every reason that a model fails, and which input sizes it needs")
    parser.add_argument("files", nargs="*", metavar="FILE", help=_FILE_HELP)
    parser.add_argument("--json", action="store_true", help="print a JSON list, an entry a file")
    summary = f"also try each model in a runtime, {_RUNTIMES}"
    _input_options(parser).add_argument("--runtime", nargs="?", const=True, default=False, metavar="NAME", help=summary)


def _fix(command: _AddCommand) -> None:
    parser = command(repairing.fix, "repair a model or convert it to ONNX, and verify the result")
    _writing_options(parser)
    summary = "also apply this pass, which `graphkit passes` lists; options follow it, as in set_opset:version=17"
    _repeatable(parser, "--pass", "NAME", summary, dest="passes", type=pass_call)
    half = parser.add_argument_group("converting with --pass to_float16")
    _repeatable(half, "--keep", "NAME", "keep this node, scope or operator type in float32")
    half.add_argument("--float16-ports", action="store_true", default=None, help="convert inputs and outputs too")
    half.add_argument("--tolerance", type=amount, metavar="SHARE", help="how far outputs may move (default: 0.02)")


def _simplify(command: _AddCommand) -> None:
    parser = command(repairing.simplify, "fold constants, drop no-ops and fuse nodes, and verify the result")
    _writing_options(parser)
    _repeatable(parser, "--skip", "RULE", "leave out this rule")


def _passes(command: _AddCommand) -> None:
    _table_formats(command(commands.passes, "list what fix --pass takes, with each pass's options"))


def _run(command: _AddCommand) -> None:
    parser = command(running.run, "run a model, and say where NaN or infinity is born")
    parser.add_argument("file", metavar="FILE", help=_FILE_HELP)
    parser.add_argument("--all", action="store_true", help="list every value's statistics, not only the ports'")
    _repeatable(parser, "--value", "NAME", "print this value's array, or add it to OUT")
    parser.add_argument("-o", "--output", type=output_file, metavar="OUT", help="write the outputs to this .npz file")
    _table_formats(parser, "print the verdict and every value's statistics as JSON")
    _run_options(parser).add_argument("--runtime", metavar="NAME", help=f"where to run it, {_RUNTIMES}")


def _profile(command: _AddCommand) -> None:
    parser = command(running.profile, "measure each node's time and the memory in use")
    parser.add_argument("file", metavar="FILE", help=_FILE_HELP)
    parser.add_argument("--by", choices=("node", "scope"), default="node", help="what a row is (default: node)")
    parser.add_argument("--optimize", action="store_true", help="let onnxruntime fuse nodes, as it does by default")
    parser.add_argument("--top", type=count, metavar="N", help="the slowest N rows; 0 for all (default: 20 as text)")
    _table_formats(parser, "print the totals and the rows as JSON")
    _run_options(parser).add_argument("--runtime", metavar="NAME", help=f"where to run it, {_RUNTIMES}")


def _shapes(command: _AddCommand) -> None:
    parser = command(commands.shapes, "list each value's dtype and shape")
    parser.add_argument("file", metavar="FILE", help=_FILE_HELP)
    _repeatable(parser, "--size", "NAME=N", "show a named size as this number", type=size)
    _table_formats(parser)


def _draw(command: _AddCommand) -> None:
    parser = command(commands.draw, "write the diagram")
    parser.add_argument("file", metavar="FILE", help=_FILE_HELP)
    parser.add_argument("-o", "--output", help="an .svg, .dot or .html file", **_OUTPUT)
    _repeatable(parser, "--unfold", "NAME", "open this scope, or 'all'", default=None)
    parser.add_argument("--focus", metavar="NAME", help="show only this node's neighbourhood")
    parser.add_argument("--trace", metavar="NAME", help="mark what leads to this node or value, and what follows")
    parser.add_argument("--hide-shapes", action="store_true", help="leave out the nodes that only compute sizes")
    parser.add_argument("--color-by", default="family", metavar="METRIC", help="as in macs (default: family)")
    _repeatable(parser, "--size", "NAME=N", "show a named size as this number", type=size)


def _diff(command: _AddCommand) -> None:
    parser = command(comparing.diff, "list what differs between two models")
    parser.add_argument("before", metavar="A", help=_FILE_HELP)
    parser.add_argument("after", metavar="B", help="the model to compare it with")
    parser.add_argument("--verify", action="store_true", help="run both; lead with the verdict and the worst layers")
    _verdict_options(parser, "print the verdict and the changes as JSON")


def _verify(command: _AddCommand) -> None:
    parser = command(comparing.verify, "say whether two models, or two runtimes, give the same outputs")
    parser.add_argument("before", metavar="A", help=_FILE_HELP)
    parser.add_argument("after", nargs="?", metavar="B", help="the model to compare it with (default: A)")
    _verdict_options(parser, "print the verdict as JSON")


def _reduce(command: _AddCommand) -> None:
    parser = command(reducing.reduce, "shrink a failing model to the smallest part that still fails")
    parser.add_argument("file", metavar="FILE", help=_FILE_HELP)
    parser.add_argument("-o", "--output", help="the ONNX file to write; its inputs go beside it", **_OUTPUT)
    parser.add_argument("--max-runs", type=count, metavar="N", help="the most parts to try (default: 1000)")
    test = parser.add_argument_group("what fails, if not the runtime").add_mutually_exclusive_group()
    test.add_argument("--nan", action="store_true", help="the NaN or infinity that spoils an output is born")
    test.add_argument("--command", metavar="TEXT", help="this command, on the files {model} and {inputs}")
    _comparison_options(parser, f"the runtime that fails, {_RUNTIMES}; give it twice for two that disagree")


def _survey(command: _AddCommand) -> None:
    parser = command(commands.survey, "diagnose many files, a row each")
    parser.add_argument("paths", nargs="+", metavar="PATH", help="files, or folders to search")
    parser.add_argument("--timeout", type=seconds, metavar="SECONDS", help="the limit for one file (default: 600)")
    _table_formats(parser)


def _lab(command: _AddCommand) -> None:
    parser = command(lab.lab, "open JupyterLab with the workbench on a model")
    parser.add_argument("file", nargs="?", metavar="FILE", help=f"a notebook, {_FILE_HELP}")
    parser.add_argument("--port", type=int, help="the loopback port (default: the first free one from 8888)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


_COMMANDS = (_check, _fix, _simplify, _passes, _run, _profile, _shapes, _draw, _diff, _verify, _reduce, _survey, _lab)


def _repeatable(parser: Any, flag: str, metavar: str, summary: str, **options: Any) -> None:
    options = {"action": "append", "default": [], "help": f"{summary}; may be repeated", **options}
    parser.add_argument(flag, metavar=metavar, **options)


def _load_options(parser: argparse.ArgumentParser, *, has_weights: bool) -> None:
    group = parser.add_argument_group("reading the model")
    _repeatable(group, "--input", "NAME=TYPE", "set an input's type, as in 'x=float32[batch,3]'", type=assignment)
    if has_weights:
        group.add_argument("--weights", metavar="FILE", help="an .npz file of arrays for inputs, or to replace weights")
    group.add_argument("--init-net", metavar="FILE", help="a Caffe2 net's weights")
    group.add_argument("--opset", type=int, metavar="N", help="the opset of an ONNX graph that states none")
    group.add_argument("--graph", type=int, default=0, metavar="N", help="which of several printed graphs, from 0")


def _writing_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=_FILE_HELP)
    parser.add_argument("-o", "--output", help="the ONNX file to write; may be FILE", **_OUTPUT)
    parser.add_argument("--external-data", action="store_true", default=None, help="put the weights in a second file")
    parser.add_argument("--no-verify", action="store_true", help="write without running the two models")
    _verify_options(parser)


def _input_options(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("running the model")
    _repeatable(group, "--feed", "FILE", "an .npz file of inputs by name, or an .npy file")
    _repeatable(group, "--size", "NAME=N", "a named dim's size in seeded inputs", type=size)
    return group


def _run_options(parser: argparse.ArgumentParser) -> Any:
    group = _input_options(parser)
    group.add_argument("--seed", type=count, metavar="N", help="for the seeded inputs (default: 0)")
    group.add_argument("--timeout", type=seconds, metavar="SECONDS", help="give up on a run that takes longer")
    return group


def _comparison_options(parser: argparse.ArgumentParser, runtime_help: str) -> Any:
    group = _run_options(parser)
    group.add_argument("--runtime", action="append", default=[], metavar="NAME", help=runtime_help)
    group.add_argument("--rtol", type=amount, metavar="X", help="the relative tolerance (default: by the dtypes)")
    group.add_argument("--atol", type=amount, metavar="X", help="the absolute tolerance (default: by the outputs)")
    return group


def _verify_options(parser: argparse.ArgumentParser) -> None:
    group = _comparison_options(parser, f"where to run, {_RUNTIMES}; give it twice for one runtime on each side")
    group.add_argument("--expected", metavar="FILE", help="an .npz or .npy file of the right outputs for --feed")


def _verdict_options(parser: argparse.ArgumentParser, json_help: str) -> None:
    parser.add_argument("--top", type=count, metavar="N", help="the worst N layers; 0 for all (default: 5 as text)")
    parser.add_argument("--json", action="store_true", help=json_help)
    _verify_options(parser)


def _table_formats(parser: argparse.ArgumentParser, json_help: str = "print a JSON list, an entry a row") -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--json", action="store_true", help=json_help)
    group.add_argument("--csv", action="store_true", help="print CSV")
