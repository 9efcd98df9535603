"""The tables of what running the model showed. Each is empty until there is such a result."""

import math
from collections.abc import Callable
from typing import Any

from graphkit.diff.node_changes import operator_name
from graphkit.display.errors import harm_text, suspect_item
from graphkit.draw.metrics.measured import relative_error
from graphkit.ir import Fact
from graphkit.messages import compact_bytes, compact_number, compact_seconds, percentage
from graphkit.tables import profile_table
from graphkit.workbench.paging import Column, Record, Table
from graphkit.workbench.session import Session


def _figures(title: str, number: Callable[[Record], Any], format: Callable[[Any], str] = compact_number) -> Column:
    """Shown in words, and sorted as numbers."""

    def key(row: Record) -> Any:
        return None if (found := number(row)) is None or math.isnan(found) else found

    return Column(title, lambda row: None if (found := key(row)) is None else format(found), "count", key)


def statistics(session: Session) -> Table:
    run = session.readings.run
    found = run.statistics if run else {}

    def figure(field: str) -> Column:
        return _figures(field.capitalize(), lambda value: getattr(found[value], field))

    def count(title: str, kind: str) -> Column:
        return Column(title, lambda value: getattr(found[value], title.lower()) or None, kind)

    columns = [
        Column("Value", lambda value: value.name, "name"),
        Column("Type", lambda value: str(Fact(found[value].dtype, found[value].shape)), "code"),
        *map(figure, ("min", "max", "mean", "std")),
        count("Zeros", "count"),
        count("NaN", "alarm"),
        count("Inf", "alarm"),
    ]
    held = session.explorer.outline.flow.absorbed
    return Table(sorted(found, key=lambda value: value.tensor is not None or value.producer in held), columns)


def node_times(session: Session) -> Table:
    profile = session.readings.profile
    seconds, live = (profile.seconds, profile.live_bytes) if profile else ({}, {})
    total = (profile and profile.whole_seconds) or 1
    notes = {**profile.kernels, **profile.notes} if profile else {}
    columns = [
        Column("Node", lambda node: node.handle, "name"),
        Column("Operator", operator_name),
        _figures("Time", seconds.get, compact_seconds),
        _figures("Share", lambda node: seconds[node] / total, "{:.1%}".format),
        _figures("Live memory", live.get, compact_bytes),
        Column("Kernel", lambda node: notes[node] if notes.get(node, node.op) != node.op else None),
    ]
    rows = sorted(seconds, key=lambda node: seconds[node] if seconds[node] > 0 else 0, reverse=True)
    return Table(rows, columns, caption=_times_caption(session))


def scope_times(session: Session) -> Table:
    profile, outline = session.readings.profile, session.explorer.outline
    rows = list(profile_table(profile, "scope").itertuples()) if profile else []
    columns = [
        Column("Scope", lambda row: row.scope or "(whole model)", "name"),
        _figures("Time", lambda row: row.seconds, compact_seconds),
        _figures("Share", lambda row: row.share, "{:.1%}".format),
    ]
    return Table(
        rows, columns, lambda row: (), _times_caption(session), lambda row: row.scope and outline.find(row.scope)
    )


def _times_caption(session: Session) -> str:
    if (profile := session.readings.profile) is None:
        return ""
    total, peak = compact_seconds(profile.whole_seconds), compact_bytes(profile.peak_bytes)
    return f"{total} in all; activations peak at {peak}"


def suspects(session: Session) -> Table:
    result = session.readings.errors
    columns = [
        Column("Node", lambda suspect: suspect.node.handle, "name"),
        Column("Own harm", harm_text, "count", lambda suspect: suspect.harm),
        # The evidence starts with the harm, which would fill the column.
        Column("Cause", lambda suspect: suspect.evidence.split(": ", 1)[-1], "rest"),
    ]
    rows = result.suspects if result else ()
    return Table(rows, columns, lambda suspect: suspect.nodes_after, _unmatched(session), suspect_item)


def _unmatched(session: Session) -> str:
    return " ".join(errors.unmatched) if (errors := session.readings.errors) else ""


def deviations(session: Session) -> Table:
    result = session.readings.errors
    columns = [
        Column("Value", lambda row: row.after.name, "name"),
        _figures("Error", lambda row: relative_error(row.sqnr_db), percentage),
        _figures("SQNR", lambda row: row.sqnr_db, "{:.1f} dB".format),
        _figures("Largest", lambda row: row.max_error, "{:.3g}".format),
        _figures("Cosine", lambda row: row.cosine, "{:.4f}".format),
    ]
    return Table(result.deviations if result else (), columns, lambda row: (row.after,), _unmatched(session))
