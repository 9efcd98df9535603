"""Deviations and suspects as DataFrames."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from graphkit.blame.inquiry import Deviation, Suspect
from graphkit.frames import from_rows

if TYPE_CHECKING:
    import pandas as pd


def values_table(deviations: Iterable[Deviation]) -> "pd.DataFrame":
    rows = (
        (old.name, new.name, *errors, old.producer and old.producer.handle, old.scope.path)
        for old, new, *errors in deviations
    )
    table = from_rows(rows, ("name", "name_after", "max_error", "sqnr_db", "cosine", "node", "graph"))
    return table.astype(dict.fromkeys(("max_error", "sqnr_db", "cosine"), float))


def blame_table(suspects: Iterable[Suspect]) -> "pd.DataFrame":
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
    return from_rows(rows, columns).astype({"harm": float, "own_sqnr_db": float, "measured": bool})


def _parts(suspect: Suspect) -> list[tuple[str, ...]]:
    return [tuple(node.handle for node in nodes) for nodes in (suspect.nodes, suspect.nodes_after)]
