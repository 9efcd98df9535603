"""`graphkit diff` and `graphkit verify`, and a verification as text."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any

import graphkit as gk
from graphkit.cli.options import FOUND, WELL, given_flags, given_weights, load, load_without_weights, run_options
from graphkit.cli.tables import records, show_json, show_table
from graphkit.cli.terminal import say, terminal_width, with_flags
from graphkit.messages import counted

if TYPE_CHECKING:
    import pandas as pd

    from graphkit.display import VerificationView

_LAYERS, _CHANGES = 5, 10


def diff(arguments: Namespace) -> int:
    options = run_options(arguments, arguments.verify, "add --verify")
    given_flags(arguments, "top", refusal="" if arguments.verify else "the worst layers; add --verify")
    before, after = _load_both(arguments)
    result = gk.verify(before, after, **options) if arguments.verify else None
    if result is not None and not arguments.json:
        show_verification(result, arguments.top)
    comparison = gk.compare(before, after)
    changes = list(comparison.model_changes())
    tables = {"node": comparison.nodes(), "value": comparison.table()}
    tables = {noun: table[table["status"] != "unchanged"] for noun, table in tables.items()}
    if arguments.json:
        rows = {f"{noun}s": records(table) for noun, table in tables.items()}
        show_json({"verification": result and _report(result, arguments.top), "model_changes": changes, **rows})
    else:
        # Thousands of rows would push the verdict off the screen.
        _show_changes(changes, tables, _CHANGES if result is not None and terminal_width() else None)
    is_different = result is not None and result.status == "different"
    return FOUND if is_different or changes or any(map(len, tables.values())) else WELL


def verify(arguments: Namespace) -> int:
    options = run_options(arguments)
    if arguments.after is None and len(arguments.runtime) < 2 and arguments.expected is None:
        raise gk.GraphkitError("there is nothing to compare with; give a second model, --expected, or --runtime twice")
    result = gk.verify(*_load_both(arguments), **options)
    if arguments.json:
        show_json(_report(result, arguments.top))
    else:
        show_verification(result, arguments.top)
    return WELL if result.status == "same" and not result.warning else FOUND


def _load_both(arguments: Namespace) -> tuple["gk.Model", "gk.Model"]:
    if arguments.before == arguments.after == "-":
        raise gk.GraphkitError("only one of the two models can come from standard input")
    if arguments.after is None:
        return (model := load(arguments.before, arguments)), model
    before, after = (load_without_weights(file, arguments) for file in (arguments.before, arguments.after))
    if (arrays := given_weights(arguments)) is None:
        return before, after
    if (bound := (_completed(before, arrays), _completed(after, arrays))) == (before, after):
        raise gk.GraphkitError(f"with two models, --weights only binds inputs, and {arguments.weights} names none")
    return bound


def _completed(model: "gk.Model", arrays: dict[str, Any]) -> "gk.Model":
    """Stored weights are what is compared, so they stay."""
    from graphkit.ir.binding import input_keys
    from graphkit.model import document_of

    graph = document_of(model).graph
    stored = {tensor.name for tensor in graph.initializers}
    lacking = {key: arrays[key] for port, key in input_keys(graph.inputs, arrays) if port.name not in stored}
    return model.with_weights(lacking) if lacking else model


def _show_changes(changes: list[str], tables: dict[str, "pd.DataFrame"], limit: int | None) -> None:
    for change in changes:
        say(change)
    for noun, table in tables.items():
        say(f"{counted(len(table), noun)} changed")
        if len(table):
            show_table(table[:limit])
        if limit and len(table) > limit:
            say(f"and {len(table) - limit:,} more; diff without --verify lists them")


def show_verification(result: "VerificationView", top: int | None = None) -> None:
    tone = {"same": "good", "different": "error"}.get(result.status, "warning")
    layers, notes = _blamed(result)  # First, as the evidence does not wait long for it.
    if result.warning:
        say(with_flags(result.warning), label="error")
    say(with_flags(result.evidence), label=f"outputs {result.status}", tone=tone)
    shown = layers[: _LAYERS if top is None else top or None]
    if shown:
        say("worst layers:")
    for rank, layer in enumerate(shown, 1):
        say(f"{rank}. {layer['op']} {layer['node']!r}: {layer['evidence']}", indent=2)
    if len(shown) < len(layers):
        say(f"and {len(layers) - len(shown):,} more, which verify --top 0 lists", indent=2)
    for note in notes:
        say(with_flags(note), label="note")


def _blamed(result: "VerificationView") -> tuple[list[dict[str, Any]], list[str]]:
    """The rows of `blame()`, and what they do not cover."""
    if result.status != "different" or not result.outputs:
        return [], []
    try:
        return records(result.blame()), list(result.unmatched)
    except gk.GraphkitError as error:
        return [], [f"no layer can be blamed: {error}"]


def _report(result: "VerificationView", top: int | None) -> dict[str, Any]:
    layers, notes = _blamed(result)
    fields = ("status", "reason", "warning", "caveats", "judge", "first_divergence")
    found = {"outputs": records(result.table()), "blame": layers[: top or None], "unmatched": notes}
    return {field: getattr(result, field) for field in fields} | found
