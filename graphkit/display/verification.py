"""A verification as a cell shows it."""

from contextlib import suppress
from typing import Any

from graphkit.display.blame import blame_html, blamed, is_cheap, show_blame
from graphkit.display.diagram import Diagram
from graphkit.display.explorer import Explorer
from graphkit.display.live import show_live
from graphkit.display.static_html import paragraph_html, picture_html, table_html
from graphkit.draw import node_id, printable
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.verification import Verification

_BLAME_BUTTON = '<p><button class="gk-button" data-blame>Find the worst layers</button></p>'


def evidence_html(result: Verification) -> str:
    """Each caveat has a paragraph of its own, so that a long reason cannot crowd it out."""
    parts = [
        paragraph_html("", lead=result.warning) if result.warning else "",
        paragraph_html(result.explanation, lead=f"{result.status.capitalize()}."),
        *map(paragraph_html, result.caveats),
    ]
    return "".join(parts) + (table_html(result.table()) if result.outputs else "")


class VerificationView:
    """Has the result's own attributes: `status`, `judge`, `reason`, `caveats`, `first_divergence`, `table()`."""

    def __init__(self, verification: Verification, after: Analysis | None = None) -> None:
        self._verification = verification
        self._after = after or verification.after

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._verification, name)

    def __dir__(self) -> list[str]:
        return ["draw", *(name for name in dir(self._verification) if not name.startswith("_"))]

    def __repr__(self) -> str:
        """Without the errors' sizes, whose last digits differ between machines."""
        result = self._verification
        lines = [f"Verification({result.status}{f', judged by {result.judge}' if result.judge else ''})"]
        lines += [f"  {output.name}: {output.status}" for output in result.outputs[:20]]
        if result.first_divergence is not None:
            lines.append(f"first divergence: {result.first_divergence}")
        if result.status == "not compared" or (result.status == "different" and result.first_divergence is None):
            lines.append(result.finding)
        return "\n".join(map(printable, filter(None, [result.warning, *lines, *result.caveats])))

    def draw(self, *, color_by: Any = "error", **options: Any) -> Diagram:
        """The second model, as `Model.draw` shows it. `color_by` also takes "error" and "blame"."""
        return Diagram(self._after, readings=blamed(self._verification), color_by=color_by, **options)

    def _explorer(self) -> Explorer | None:
        """The second model, opened at the worst layer, or else at the first divergence."""
        result = self._verification
        divergent = set(result.divergent_uids)
        uids = [node.uid for node in self._after.wiring.nodes() if node.uid in divergent] if divergent else []
        if not uids and not (result.status == "different" and result.judge != "expected"):
            return None
        explorer = Explorer(self._after, marks=dict.fromkeys(uids, "divergent"))
        if hasattr(Verification, "suspects") and is_cheap(result):
            with suppress(GraphkitError):  # The button is then offered, and a click shows the reason.
                show_blame(explorer, blamed(result))
        if uids and explorer.selected is None:
            explorer.act({"type": "reveal", "id": node_id(uids[0])})
        return explorer

    def _header(self, explorer: Explorer) -> str:
        result = self._verification
        if explorer.readings.errors:
            return evidence_html(result) + blame_html(result, live=True)
        return evidence_html(result) + _BLAME_BUTTON

    def _html(self, explorer: Explorer | None) -> str:
        result = self._verification
        layers = blame_html(result) if explorer and explorer.readings.errors else ""
        return evidence_html(result) + layers + (picture_html(explorer.drawing.svg) if explorer else "")

    def _repr_mimebundle_(self, **_options: Any) -> dict[str, str]:
        return {"text/html": self._html(self._explorer()), "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        explorer = self._explorer()
        if explorer is None:
            from IPython.display import display

            display(self._repr_mimebundle_(), raw=True)
            return
        from graphkit.display.widget import Viewer

        def blame(viewer: Viewer) -> None:
            show_blame(explorer, blamed(self._verification))
            viewer.header = self._header(explorer)
            if update:
                update(self._html(explorer), repr(self))

        viewer = Viewer(explorer, header=self._header(explorer), on_button=blame)
        update = show_live(viewer, self._html(explorer), repr(self))
