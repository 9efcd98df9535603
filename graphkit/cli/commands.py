"""The commands that look at a model, in calls to the library."""

import inspect
import os
import re
import sys
from argparse import Namespace
from typing import Any

import graphkit as gk
from graphkit.cli.options import FOUND, UNUSABLE, WELL, given_flags, load, run_options, status_of
from graphkit.cli.tables import records, show_json, show_table
from graphkit.cli.terminal import complain, say, show_findings

_RUNTIME_NAME = re.compile(r"\w[\w-]*(:[\w.,:]+)?")


def check(arguments: Namespace) -> int:
    reports, worst = [], WELL
    files, runtime = _files_and_runtime(arguments)
    options = run_options(Namespace(**vars(arguments) | {"runtime": runtime}), bool(runtime), "add --runtime")
    for file in files:
        report: dict[str, Any] = {"file": file, "format": None, "problem": None, "findings": [], "requirements": []}
        reports.append(report)
        try:
            model = load(file, arguments)
            findings = model.diagnose(**options)
            requirements = model.requirements()
        except gk.GraphkitError as error:
            report["problem"], worst = str(error), UNUSABLE
            complain(error)
            continue
        worst = max(worst, status_of(findings))
        if arguments.json:
            fields = ("code", "severity", "message", "nodes", "values", "fix")
            report["format"] = model.format
            report["findings"] = [{field: getattr(finding, field) for field in fields} for finding in findings]
            report["requirements"] = records(requirements)
        else:
            say(f"{file}: {findings.summary().lower()}")
            show_findings(findings)
            # Each condition is among the findings. An error explains well enough why some are not known.
            if not requirements.attrs["complete"] and status_of(findings) == WELL:
                say(
                    f"other sizes of the inputs may fail too. {requirements['message'].iloc[-1]}",
                    label="note",
                    indent=2,
                )
    if arguments.json:
        show_json(reports)
    return worst


def _files_and_runtime(arguments: Namespace) -> tuple[list[str], bool | str | None]:
    """--runtime needs no name, so the word after it may be the first file."""
    files, runtime = arguments.files, arguments.runtime
    if isinstance(runtime, str) and (not files or os.path.isfile(runtime) or not _RUNTIME_NAME.fullmatch(runtime)):
        files, runtime = [runtime, *files], True
    if not files:
        raise gk.GraphkitError("name a model to check")
    return files, runtime or None


def passes(arguments: Namespace) -> int:
    from graphkit.repairs import list_passes

    table = gk.passes().table()
    table["options"] = [", ".join(map(_option, entry.options.items())) for entry in list_passes()]
    if arguments.json or arguments.csv:
        show_table(table, as_json=arguments.json, as_csv=arguments.csv)
        return WELL
    for safe, heading in ((True, "fix runs these where they are needed:"), (False, "these run only with --pass:")):
        say(heading)
        for row in records(table[table["safe"] == safe]):
            options = f" ({row['options']})" if row["options"] else ""
            say(row["summary"], label=row["name"] + options, tone="note", indent=2)
    return WELL


def _option(option: tuple[str, Any]) -> str:
    name, default = option
    return name if default is inspect.Parameter.empty else f"{name}={default!r}"


def shapes(arguments: Namespace) -> int:
    table = load(arguments.file, arguments).values(dict(arguments.size) or None)
    show_table(table, as_json=arguments.json, as_csv=arguments.csv)
    return WELL


def draw(arguments: Namespace) -> int:
    view = given_flags(arguments, "unfold", "focus", "trace", "hide_shapes", "color_by")
    load(arguments.file, arguments).draw(**view, sizes=dict(arguments.size) or None).save(arguments.output)
    say(f"wrote {arguments.output}")
    return WELL


def survey(arguments: Namespace) -> int:
    table = gk.survey(arguments.paths, progress=sys.stderr.isatty(), **given_flags(arguments, "timeout"))
    if table.empty:
        raise gk.GraphkitError(f"there is no model file in {', '.join(arguments.paths)}")
    for_people = not (arguments.json or arguments.csv)
    show_table(table.drop(columns="operators") if for_people else table, as_json=arguments.json, as_csv=arguments.csv)
    return UNUSABLE if table["problem"].notna().any() else FOUND if table["errors"].any() else WELL
