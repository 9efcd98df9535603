"""The commands that look at a model or repair it, in calls to the library."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import graphkit as gk
from graphkit.cli.comparing import show_verification
from graphkit.cli.options import FOUND, UNUSABLE, WELL, given_flags, load, run_options
from graphkit.cli.tables import records, show_json, show_table
from graphkit.cli.terminal import complain, say, show_findings, with_flags

_TO_FLOAT16 = "to_float16"


def _status(findings: "Sequence[gk.Finding]") -> int:
    return FOUND if any(finding.severity == "error" for finding in findings) else WELL


def check(arguments: Namespace) -> int:
    reports, worst = [], WELL
    options = run_options(arguments, arguments.runtime, "add --runtime")
    for file in arguments.files:
        report: dict[str, Any] = {"file": file, "format": None, "problem": None, "findings": [], "requirements": []}
        reports.append(report)
        try:
            model = load(file, arguments)
            findings = model.diagnose(runtime=arguments.runtime, **options)
            requirements = model.requirements()
        except gk.GraphkitError as error:
            report["problem"], worst = str(error), UNUSABLE
            complain(error)
            continue
        worst = max(worst, _status(findings))
        if arguments.json:
            fields = ("code", "severity", "message", "nodes", "values", "fix")
            report["format"] = model.format
            report["findings"] = [{field: getattr(finding, field) for field in fields} for finding in findings]
            report["requirements"] = records(requirements)
        else:
            say(f"{file}: {findings.summary().lower()}")
            show_findings(findings)
            # Each condition is among the findings. An error explains well enough why some are not known.
            if not requirements.attrs["complete"] and _status(findings) == WELL:
                say(
                    f"other sizes of the inputs may fail too. {requirements['message'].iloc[-1]}",
                    label="note",
                    indent=2,
                )
    if arguments.json:
        show_json(reports)
    return worst


def fix(arguments: Namespace) -> int:
    halves = _TO_FLOAT16 in dict(arguments.passes)
    options = run_options(arguments, halves or not arguments.no_verify, "leave out --no-verify")
    refusal = "" if halves else f"a conversion; add --pass {_TO_FLOAT16}"
    conversion = given_flags(arguments, "keep", "float16_ports", "tolerance", refusal=refusal)
    conversion |= dict(arguments.passes).get(_TO_FLOAT16, {})
    passes = [(name, own) for name, own in arguments.passes if name != _TO_FLOAT16]
    model = fixed = load(arguments.file, arguments)
    for name, own in passes:
        fixed = fixed.apply(name, **own)
    fixed = fixed.lower().fix()
    if halves:  # Last, as it has to run the model.
        inputs = {name: options[name] for name in ("inputs", "seed", "sizes") if name in options}
        fixed = fixed.apply(_TO_FLOAT16, **(inputs | conversion))
    _show_changes(model, fixed, arguments.input)
    left = fixed.diagnose()
    say(f"left: {left.summary().lower()}")
    show_findings(left)
    result = None if arguments.no_verify else gk.verify(model, fixed, **options)
    if result is None:
        say("--no-verify was given", label="not compared", tone="warning")
    else:
        show_verification(result)
        # A pass that the user names may be meant to change results, and so may a tolerance of their own.
        if result.status == "different" and not (passes or "tolerance" in conversion):
            say(f"{arguments.output} was not written; --no-verify writes it all the same")
            return FOUND
    fixed.save(arguments.output)
    say(f"wrote {arguments.output}")
    return FOUND if result is not None and result.warning else _status(left)


def _show_changes(model: "gk.Model", fixed: "gk.Model", types: list[tuple[str, str]]) -> None:
    for name, given in types:
        say(f"set {name!r} to {given} [--input]", label="changed", tone="note")
    if model.format != fixed.format:
        say("converted to an ONNX model", label="changed", tone="note")
    elif not (fixed.changes or types):
        say("nothing was changed")
    for change in fixed.changes:
        say(f"{with_flags(change.message)} [{change.pass_name}]", label="changed", tone="note")


def shapes(arguments: Namespace) -> int:
    show_table(load(arguments.file, arguments).values(), as_json=arguments.json, as_csv=arguments.csv)
    return WELL


def draw(arguments: Namespace) -> int:
    load(arguments.file, arguments).draw(unfold=arguments.unfold, focus=arguments.focus).save(arguments.output)
    say(f"wrote {arguments.output}")
    return WELL


def survey(arguments: Namespace) -> int:
    table = gk.survey(arguments.paths, progress=sys.stderr.isatty())
    if table.empty:
        raise gk.GraphkitError(f"there is no model file in {', '.join(arguments.paths)}")
    for_people = not (arguments.json or arguments.csv)
    show_table(table.drop(columns="operators") if for_people else table, as_json=arguments.json, as_csv=arguments.csv)
    return UNUSABLE if table["problem"].notna().any() else FOUND if table["errors"].any() else WELL
