"""A model's diagram as a cell shows it and as files."""

import copy
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphkit.display.explorer import Explorer
from graphkit.display.frozen import freeze
from graphkit.display.live import show_live
from graphkit.display.page import page, viewer_html
from graphkit.display.readings import Readings
from graphkit.display.static_html import picture_html
from graphkit.draw import Group, Metric, Outline, View, printable
from graphkit.draw.metrics import as_metric
from graphkit.draw.metrics.given import given_metric
from graphkit.draw.titles import title_of
from graphkit.errors import GraphkitError
from graphkit.formats.atomic import write_atomically
from graphkit.infer.analysis import Analysis
from graphkit.messages import counted
from graphkit.rewrite.finding import Finding

if TYPE_CHECKING:
    import pandas as pd


class Diagram:
    """Interactive as a cell's last line.

    `unfold` is "all", or names of scopes to open and of nodes to open the way to. `focus` and `trace` name a node or
    a value. `color_by` is a Metric, the name of one, such as "parameters", or numbers by the names of nodes,
    which a folded group shows after `combine`. `sizes` gives numbers to named sizes.
    """

    def __init__(
        self,
        analysis: Analysis | Outline,
        findings: Iterable[Finding] = (),
        *,
        title: str = "",
        unfold: str | Iterable[str] | None = None,
        focus: str | None = None,
        trace: str | None = None,
        hide_shapes: bool = False,
        color_by: "Metric | str | Mapping[Any, float] | pd.Series | pd.DataFrame" = "family",
        combine: str = "sum",
        sizes: Mapping[str, int] | None = None,
        readings: Readings | None = None,
    ) -> None:
        self._explorer = explorer = Explorer(analysis, findings, readings=readings)
        if sizes is not None:
            explorer.suppose(sizes)
        explorer.offer(metric := self._metric(color_by, combine))
        explorer.view = View(hide_shapes=hide_shapes, color_by=metric)
        unfold = () if unfold is None else unfold
        self._title = title or f"Diagram({counted(len(explorer.analysis.wiring.reads), 'node')})"
        for name in unfold if isinstance(unfold, Iterable) and not isinstance(unfold, str) else [unfold]:
            if name == "all":
                explorer.view = replace(explorer.view, opening="unfolded")
            else:
                for item in self._find(name):
                    explorer.view = explorer.unfolded_to(item)
                    if isinstance(explorer.outline.resolve(item), Group):
                        explorer.view = explorer.view.unfold(item)
        for kind, target in (("trace", trace), ("focus", focus)):
            if target is not None:
                item = self._find(target)[0]
                is_scope = kind == "focus" and isinstance(explorer.outline.resolve(item), Group)
                explorer.act({"type": "enter" if is_scope else kind, "id": item})

    def _metric(self, color_by: Any, combine: str) -> Metric:
        if hasattr(color_by, "items"):
            return given_metric(self._explorer.analysis, color_by, combine)
        if combine != "sum":
            raise GraphkitError("combine= is for your own numbers in color_by=")
        return self._explorer.metric_named(color_by) if isinstance(color_by, str) else as_metric(color_by)

    def _find(self, name: str) -> list[str]:
        items = self._explorer.outline.find_all(str(name))
        if not items:
            hits = self._explorer.search(str(name), limit=3)["hits"]
            advice = f"; similar: {', '.join(repr(hit['title']) for hit in hits)}" if hits else ""
            raise GraphkitError(f"no node, value or scope is called {name!r}{advice}")
        return items

    @property
    def svg(self) -> str:
        return self._explorer.drawing.svg

    @property
    def dot(self) -> str:
        return self._explorer.drawing.dot

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes .svg, .dot, or a self-contained .html page."""
        if not isinstance(path, str | os.PathLike):
            raise GraphkitError(f"a diagram is saved to a path, not to a {type(path).__name__}")
        match Path(path).suffix.lower():
            case ".svg":
                text = self.svg
            case ".dot" | ".gv":
                text = self.dot
            case ".html" | ".htm":
                viewer = viewer_html(freeze(self._explorer), self.svg, tall=True)
                text = page(title_of(self._explorer.outline.root), viewer)
            case _:
                raise GraphkitError(f"cannot tell the format of {os.fspath(path)!r}: use .svg, .dot or .html")
        write_atomically(Path(path).expanduser(), text.encode())

    def __repr__(self) -> str:
        return printable(self._title)

    def _repr_mimebundle_(self, **_options: Any) -> dict[str, str]:
        return {"image/svg+xml": self.svg, "text/html": picture_html(self.svg), "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        from graphkit.display.widget import Viewer

        show_live(Viewer(copy.copy(self._explorer)), picture_html(self.svg), repr(self))
