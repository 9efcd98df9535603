"""What each command does, in calls to the library."""

import sys
import zlib
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from zipfile import BadZipFile

import graphkit as gk
from graphkit.cli.terminal import complain, say, show_findings, show_json, show_table
from graphkit.messages import counted

if TYPE_CHECKING:
    from graphkit.display import VerificationView

Command: TypeAlias = Callable[[Namespace], int]
WELL, FOUND, UNUSABLE = 0, 1, 2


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


def _load(file: str, arguments: Namespace) -> "gk.Model":
    return gk.load(source_of(file), **load_options(arguments))


def _run_options(arguments: Namespace, runs: bool, advice: str) -> dict[str, Any]:
    """The keyword arguments of `verify` and `diagnose` that the user gave."""
    if not runs and (arguments.feed or arguments.size):
        raise gk.GraphkitError(f"--feed and --size are for running the model; {advice}")
    given = {"inputs": [_arrays(file) for file in arguments.feed], "sizes": dict(arguments.size)}
    return {name: value for name, value in given.items() if value}


def _arrays(file: str) -> dict[str, Any]:
    from numpy.lib.npyio import NpzFile

    try:
        with open(file, "rb") as stream, NpzFile(stream) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise gk.GraphkitError(f"cannot read {file} as an .npz file of arrays: {error}") from error


def _status(findings: "Sequence[gk.Finding]") -> int:
    return FOUND if any(finding.severity == "error" for finding in findings) else WELL


def check(arguments: Namespace) -> int:
    reports, worst = [], WELL
    options = _run_options(arguments, arguments.runtime, "add --runtime")
    for file in arguments.files:
        report: dict[str, Any] = {"file": file, "format": None, "problem": None, "findings": []}
        reports.append(report)
        try:
            model = _load(file, arguments)
            findings = model.diagnose(runtime=arguments.runtime, **options)
        except gk.GraphkitError as error:
            report["problem"], worst = str(error), UNUSABLE
            complain(error)
            continue
        worst = max(worst, _status(findings))
        if arguments.json:
            fields = ("code", "severity", "message", "nodes", "values", "fix")
            report["format"] = model.format
            report["findings"] = [{field: getattr(finding, field) for field in fields} for finding in findings]
        else:
            say(f"{file}: {findings.summary().lower()}")
            show_findings(findings)
    if arguments.json:
        show_json(reports)
    return worst


def fix(arguments: Namespace) -> int:
    options = _run_options(arguments, not arguments.no_verify, "leave out --no-verify")
    model = fixed = _load(arguments.file, arguments)
    for name in arguments.passes:
        fixed = fixed.apply(name)
    fixed = fixed.lower().fix()
    if model.format != fixed.format:
        say("converted to an ONNX model", label="changed", tone="note")
    elif not fixed.changes:
        say("nothing was changed")
    for change in fixed.changes:
        say(f"{change.message} [{change.pass_name}]", label="changed", tone="note")
    left = fixed.diagnose()
    say(f"left: {left.summary().lower()}")
    show_findings(left)
    result = None if arguments.no_verify else gk.verify(model, fixed, **options)
    if result is None:
        say("--no-verify was given", label="not compared", tone="warning")
    # A pass that the user names may be meant to change results.
    elif _show_verification(result) == FOUND and not arguments.passes:
        say(f"{arguments.output} was not written; --no-verify writes it all the same")
        return FOUND
    fixed.save(arguments.output)
    say(f"wrote {arguments.output}")
    return FOUND if result is not None and result.warning else _status(left)


def _show_verification(result: "VerificationView") -> int:
    tone = {"same": "good", "different": "error"}.get(result.status, "warning")
    if result.warning:
        say(result.warning, label="error")
    say(result.evidence.replace("give inputs=", "give --feed files"), label=f"outputs {result.status}", tone=tone)
    return FOUND if result.status == "different" else WELL


def shapes(arguments: Namespace) -> int:
    show_table(_load(arguments.file, arguments).values(), as_json=arguments.json, as_csv=arguments.csv)
    return WELL


def draw(arguments: Namespace) -> int:
    _load(arguments.file, arguments).draw(unfold=arguments.unfold, focus=arguments.focus).save(arguments.output)
    say(f"wrote {arguments.output}")
    return WELL


def diff(arguments: Namespace) -> int:
    if arguments.before == arguments.after == "-":
        raise gk.GraphkitError("only one of the two models can come from standard input")
    options = _run_options(arguments, arguments.verify, "add --verify")
    before, after = _load(arguments.before, arguments), _load(arguments.after, arguments)
    comparison = gk.compare(before, after)
    status = WELL
    for change in comparison.model_changes():
        say(change)
        status = FOUND
    for noun, table in (("node", comparison.nodes()), ("value", comparison.table())):
        differing = table[table["status"] != "unchanged"]
        say(f"{counted(len(differing), noun)} changed")
        if len(differing):
            show_table(differing)
            status = FOUND
    return max(status, _show_verification(gk.verify(before, after, **options))) if arguments.verify else status


def survey(arguments: Namespace) -> int:
    table = gk.survey(arguments.paths, progress=sys.stderr.isatty())
    if table.empty:
        raise gk.GraphkitError(f"there is no model file in {', '.join(arguments.paths)}")
    for_people = not (arguments.json or arguments.csv)
    show_table(table.drop(columns="operators") if for_people else table, as_json=arguments.json, as_csv=arguments.csv)
    return UNUSABLE if table["problem"].notna().any() else FOUND if table["errors"].any() else WELL
