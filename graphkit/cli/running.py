"""`graphkit run` and `graphkit profile`."""

from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import graphkit as gk
from graphkit.cli.options import FOUND, WELL, load, refuse_to_replace_a_source, run_options
from graphkit.cli.tables import records, show_json, show_table
from graphkit.cli.terminal import complain, plain, say, terminal_width, with_flags
from graphkit.messages import compact_bytes, counted

if TYPE_CHECKING:
    import pandas as pd

    from graphkit.display import RunView

_STATISTICS = ["name", "dtype", "shape", "min", "max", "mean", "std", "zeros", "nan", "inf"]
_PROFILE_ROWS, _BIRTHS = 20, 5


def run(arguments: Namespace) -> int:
    if arguments.output is not None:
        if not arguments.output.lower().endswith(".npz"):
            raise gk.GraphkitError(f"the arrays go to an .npz file, not to {arguments.output}")
        refuse_to_replace_a_source(arguments, arguments.output)
    if arguments.value and arguments.output is None and (arguments.json or arguments.csv):
        raise gk.GraphkitError("JSON and CSV hold statistics, not arrays; add -o FILE.npz for --value")
    options, model = run_options(arguments), load(arguments.file, arguments)
    result = model.run(partial=True, **options)
    named = result.arrays(arguments.value) if arguments.value else {}
    is_spoiled = _is_spoiled(result)
    is_saved = arguments.output is not None and bool(result.outputs or named)
    if is_saved:
        _save(Path(arguments.output), result.outputs | named)
    if arguments.json:
        show_json(_report(result))
    elif arguments.csv:
        show_table(result.table(), as_csv=True)
        for text in (result.summary, *result.caveats):
            complain(text)
    else:
        _show_run(result, named, arguments, is_spoiled=is_spoiled)
        if is_saved:
            say(f"wrote {arguments.output}")
    if arguments.output is not None and not is_saved:
        complain(f"{arguments.output} was not written, as there are no outputs; --value names an earlier value")
    return FOUND if is_spoiled else WELL


def _is_spoiled(result: "RunView") -> bool:
    """An underflow may spoil the outputs without any NaN or infinity."""
    from graphkit.runtime.rounding import HIDES_A_FAULT

    is_harmed = result.needs_partial or result.culprit is not None
    return is_harmed or any(caveat.startswith(HIDES_A_FAULT) for caveat in result.caveats)


def _report(result: "RunView") -> dict[str, Any]:
    births = (
        {"node": one.node and one.node.handle, "value": one.value.name}
        | {field: getattr(one, field) for field in ("kind", "harmless", "message")}
        for one in result.births
    )
    return {
        "summary": result.summary,
        "failure": result.failure and {"node": result.failure.node.handle, "message": result.failure.message},
        "births": list(births),
        "caveats": result.caveats,
        "outputs": list(result.outputs),
        "values": records(result.table()),
    }


def _show_run(result: "RunView", named: Mapping[str, Any], arguments: Namespace, *, is_spoiled: bool) -> None:
    import numpy as np

    label = "failed" if result.needs_partial else "spoiled" if is_spoiled else "ran"
    say(with_flags(result.summary), label=label, tone="error" if is_spoiled else "good")
    for caveat in result.caveats:
        say(with_flags(caveat), label="note")
    table = result.table()
    computed = table["visits"] > 0
    inputs = table["name"].isin([*result.inputs, *result.outputs]) & (table["graph"] == "")
    harmful = [birth.value.name for birth in result.births if not birth.harmless]
    born = table["name"].isin([*named, *harmful[:_BIRTHS]])
    shown = table[computed & (arguments.all | inputs | born)]
    columns = [*_STATISTICS, *["graph", "visits"] * bool((shown["graph"] != "").any())]
    if len(shown):
        show_table(shown[columns].assign(**{name: shown[name].map(_number) for name in ("min", "max", "mean", "std")}))
    if left := int(computed.sum()) - len(shown):
        say(f"--all lists {counted(left, 'more value')}")
    with np.printoptions(linewidth=terminal_width() or 120):
        for name, item in {} if arguments.output else named.items():
            print(plain(f"{name} ="), *map(plain, str(item).split("\n")), sep="\n")


def _number(number: float) -> str:
    """Ids and counts keep their digits."""
    return "" if number != number else f"{number:.0f}" if number % 1 == 0 and abs(number) < 1e9 else f"{number:.4g}"


def _save(path: Path, items: Mapping[str, Any]) -> None:
    from graphkit.formats.atomic import replacing
    from graphkit.formats.npz import write_arrays

    with replacing(path) as file:
        write_arrays(file, items)


def profile(arguments: Namespace) -> int:
    options, model = run_options(arguments), load(arguments.file, arguments)
    table = model.profile(by=arguments.by, optimize=arguments.optimize, **options)
    for_people = not (arguments.json or arguments.csv)
    top = _PROFILE_ROWS if arguments.top is None and for_people else arguments.top
    shown, notes = table.head(top or len(table)), [f"{caveat}." for caveat in table.attrs["caveats"]]
    if arguments.json:
        show_json({**table.attrs, "rows": records(shown)})
    elif arguments.csv:
        show_table(shown, as_csv=True)
        for text in (table.attrs["summary"], *notes):
            complain(text)
    else:
        say(table.attrs["summary"])
        for note in notes:
            say(with_flags(note), label="note")
        show_table(_readable(shown))
        if len(shown) < len(table):
            say(f"--top 0 lists {counted(len(table) - len(shown), 'more row')}")
    return WELL


def _readable(table: "pd.DataFrame") -> "pd.DataFrame":
    """With units, and without the columns that say nothing here."""
    shown = table.assign(
        seconds=table["seconds"].map(lambda seconds: f"{1000 * seconds:.3f}"),
        share=table["share"].map("{:.1%}".format),
        live_bytes=table["live_bytes"].astype(object).map(compact_bytes, na_action="ignore"),
    ).rename(columns={"seconds": "ms", "live_bytes": "live"})
    if "scope" in shown:
        return shown.assign(scope=shown["scope"].replace("", "(all)"))
    shown = shown.assign(kernel=shown["kernel"].mask(shown["kernel"] == shown["op"]))
    silent = [name for name in ("live", "graph", "kernel", "note") if (shown[name].fillna("") == "").all()]
    return shown.drop(columns=["total_seconds", *silent, *["calls"] * bool((shown["calls"].fillna(1) == 1).all())])
