"""A verification as a cell shows it."""

from contextlib import suppress
from functools import wraps
from typing import TYPE_CHECKING, Any

from graphkit.display.blame import blame_html
from graphkit.display.diagram import Diagram
from graphkit.display.errors import Errors, suspect_item
from graphkit.display.explorer import Explorer
from graphkit.display.live import show_live
from graphkit.display.progress import progress_bar
from graphkit.display.readings import Readings
from graphkit.display.static_html import paragraph_html, picture_html, table_html
from graphkit.draw import node_id, printable
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.rewrite.progress import listening
from graphkit.verification import Verification
from graphkit.verification.result import is_prompt

if TYPE_CHECKING:
    import pandas as pd


def evidence_html(result: Verification) -> str:
    """Each caveat has a paragraph of its own, so that a long reason cannot crowd it out."""
    parts = [
        paragraph_html("", lead=result.warning) if result.warning else "",
        paragraph_html(result.explanation, lead=f"{result.status.capitalize()}."),
        *map(paragraph_html, result.caveats),
    ]
    return "".join(parts) + (table_html(result.table()) if result.outputs else "")


def errors_if_different(result: Verification) -> Errors | None:
    """They cost no further run, as finding the first divergence has measured them."""
    if result.status == "different" and result.inquiry is not None:
        with suppress(GraphkitError):  # The explanation gives the cause, and `blame()` raises it.
            return Errors.of(result)
    return None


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
        if result.wrong.name is not None and not is_prompt(result):
            lines.append(result.explanation)
        elif result.first_divergence is not None:
            inside = result.divergent_place and f", in {result.divergent_place}"
            lines.append(f"first divergence: {result.first_divergence}{inside}")
        elif result.status != "same":
            lines.append(result.finding)
        return "\n".join(map(printable, filter(None, [result.warning, *lines, *result.caveats])))

    @wraps(Verification.values)
    def values(self) -> "pd.DataFrame":
        with progress_bar("Comparing") as progress, listening(progress):
            return self._verification.values()

    @wraps(Verification.blame)
    def blame(self) -> "pd.DataFrame":
        with progress_bar("Comparing") as progress, listening(progress):
            return self._verification.blame()

    def draw(self, *, color_by: Any = "error", **options: Any) -> Diagram:
        """The second model, as `Model.draw` shows it. `color_by` also takes "error" and "blame"."""
        readings = Readings(errors=Errors.of(self._verification))
        return Diagram(self._after, readings=readings, color_by=color_by, **options)

    def _explorer(self) -> Explorer | None:
        """The second model, opened at the first divergence, or else at the worst layer."""
        result = self._verification
        if not is_prompt(result):
            return None
        errors, divergent = errors_if_different(result), set(result.divergent_uids)
        uids = [node.uid for node in self._after.wiring.nodes() if node.uid in divergent] if divergent else []
        if not uids and errors is None:
            return None
        explorer = Explorer(self._after, marks=dict.fromkeys(uids, "divergent"), readings=Readings(errors=errors))
        if errors is not None:
            explorer.act({"type": "color_by", "value": "blame" if errors.suspects else "error"})
        items = [*map(node_id, uids), *map(suspect_item, errors.suspects[:1] if errors else ())]
        if item := next(filter(explorer.outline.resolve, items), None):
            explorer.act({"type": "reveal", "id": item})
        return explorer

    def _header(self, explorer: Explorer | None, live: bool = False) -> str:
        errors = explorer and explorer.readings.errors
        return evidence_html(self._verification) + (blame_html(errors, live) if errors else "")

    def _html(self, explorer: Explorer | None) -> str:
        return self._header(explorer) + (picture_html(explorer.drawing.svg) if explorer else "")

    def _repr_mimebundle_(self, **_options: Any) -> dict[str, str]:
        return {"text/html": self._html(self._explorer()), "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        explorer = self._explorer()
        if explorer is None:
            from IPython.display import display

            display(self._repr_mimebundle_(), raw=True)
            return
        from graphkit.display.widget import Viewer

        viewer = Viewer(explorer, header=self._header(explorer, live=True), static=self._html)
        show_live(viewer, self._html(explorer), repr(self))
