"""Deviations and suspects as DataFrames."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphkit.blame.inquiry import Deviation, Suspect
from graphkit.blame.recording import Place
from graphkit.frames import from_rows

if TYPE_CHECKING:
    import pandas as pd


def values_table(deviations: Sequence[Deviation], *, of_module: bool = False) -> "pd.DataFrame":
    rows = (
        (old.name, new.name, *errors, old.producer and old.producer.handle, old.scope.path)
        for old, new, *errors, _ in deviations
    )
    table = from_rows(rows, ("name", "name_after", "max_error", "sqnr_db", "cosine", "node", "graph"))
    table = table.astype(dict.fromkeys(("max_error", "sqnr_db", "cosine"), float))
    return table.assign(module=[one.module or "" for one in deviations]) if of_module else table


def blame_table(suspects: Sequence[Suspect], *, of_module: bool = False) -> "pd.DataFrame":
    rows = (
        (
            one.node.handle,
            one.module,
            one.node.op,
            one.harm,
            one.own.sqnr_db,
            one.evidence,
            one.is_measured,
            *_parts(one),
        )
        for one in suspects
    )
    columns = ("node", "module", "op", "harm", "own_sqnr_db", "evidence", "measured", "nodes", "nodes_after")
    table = from_rows(rows, columns).astype({"harm": float, "own_sqnr_db": float, "measured": bool})
    if not of_module:
        return table
    sources = (_source(one.place) for one in suspects if one.place)
    return table.join(from_rows(sources, ("module_class", "file", "line", "code")).astype({"line": "Int64"}))


def _source(place: Place) -> tuple[str, str | None, int | None, str | None]:
    frame = place.frame
    return (place.kind, frame.file, frame.line, frame.code) if frame else (place.kind, None, None, None)


def _parts(suspect: Suspect) -> list[tuple[str, ...]]:
    return [tuple(node.handle for node in nodes) for nodes in (suspect.nodes, suspect.nodes_after)]
