"""A comparison as a cell shows it: both diagrams over the table of values."""

from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from graphkit.diff import Comparison
from graphkit.display.comparison_state import ComparisonExplorer
from graphkit.display.explorer import Explorer
from graphkit.display.live import show_live
from graphkit.display.static_html import cell_text, paragraph_html, picture_html, rows_html, rows_text
from graphkit.draw import printable
from graphkit.infer.size_labels import with_labels
from graphkit.rewrite.finding import Finding

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("name", "status", "dtype_before", "dtype_after", "shape_before", "shape_after")
_SHOWN = 30


class ComparisonView:
    """Nothing is matched or drawn until it is asked for."""

    def __init__(
        self, comparison: Comparison, findings_before: Iterable[Finding] = (), findings_after: Iterable[Finding] = ()
    ) -> None:
        self._comparison = comparison
        self._explorer = partial(ComparisonExplorer, comparison, tuple(findings_before), tuple(findings_after))

    def table(self) -> "pd.DataFrame":
        """Each value's dtype and shape before and after, changed rows first."""
        return self._comparison.table()

    def nodes(self) -> "pd.DataFrame":
        """Each added, removed or changed node, with what changed."""
        return self._comparison.nodes()

    def renamed(self) -> dict[str, str]:
        """The matched values whose names differ: the earlier name to the later."""
        return self._comparison.renamed()

    def model_changes(self) -> list[str]:
        """What differs outside the nodes: versions, inputs and outputs."""
        return self._comparison.model_changes()

    def summary(self) -> str:
        return self._comparison.summary()

    def __repr__(self) -> str:
        differing = sum(status != "unchanged" for status in self._comparison.value_rows.statuses)
        rows = _value_rows(self._comparison, min(differing, _SHOWN))
        table = f"\n{rows_text(_COLUMNS, rows, differing - _SHOWN)}" if rows else ""
        return f"Comparison({printable(self.summary())}){table}"

    def _html(self, explorer: ComparisonExplorer) -> str:
        return stage_html(explorer) + values_html(self._comparison, _SHOWN)

    def _repr_mimebundle_(self, **_options: Any) -> dict[str, str]:
        return {"text/html": self._html(self._explorer()), "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        from graphkit.display.widget import Viewer

        explorer = self._explorer()
        viewer = Viewer(explorer, footer=values_html(self._comparison, _SHOWN), static=self._html)
        show_live(viewer, self._html(explorer), repr(self))


def stage_html(stage: Explorer | ComparisonExplorer) -> str:
    """The picture or pictures that a canvas now shows."""
    if isinstance(stage, Explorer) or stage.mode == "overlay":
        return picture_html((stage if isinstance(stage, Explorer) else stage.overlaid).drawing.svg)
    cell = 'style="width:50%;text-align:center;vertical-align:top;background:none"'
    sides = {"Before": stage.before, "After": stage.after}
    cells = [f"<td {cell}><b>{name}</b><br>{picture_html(side.drawing.svg)}</td>" for name, side in sides.items()]
    return f"<table><tr>{''.join(cells)}</tr></table>"


def _value_rows(comparison: Comparison, limit: int) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for row in islice(comparison.value_rows, limit):
        old, new = comparison.before.fact(row.before), comparison.after.fact(row.after)
        shapes = (
            with_labels(*side)
            for side in ((comparison.before, cell_text(old.shape)), (comparison.after, cell_text(new.shape)))
        )
        rows.append((row.name, row.status, old.dtype, new.dtype, *shapes))
    return rows


def values_html(comparison: Comparison, limit: int) -> str:
    table = rows_html(_COLUMNS, _value_rows(comparison, limit), len(comparison.value_rows) - limit)
    return paragraph_html(comparison.summary()) + table
