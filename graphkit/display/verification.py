"""A verification as a cell shows it."""

from typing import Any

from graphkit.display.explorer import Explorer
from graphkit.display.live import show_live
from graphkit.display.static_html import paragraph_html, picture_html, table_html
from graphkit.draw import node_id, printable
from graphkit.infer.analysis import Analysis
from graphkit.verification import Verification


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
        return [name for name in dir(self._verification) if not name.startswith("_")]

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

    def _explorer(self) -> Explorer | None:
        """The later model, opened at the first divergence."""
        divergent = set(self._verification.divergent_uids)
        uids = [node.uid for node in self._after.wiring.nodes() if node.uid in divergent] if divergent else []
        if not uids:
            return None
        explorer = Explorer(self._after, marks=dict.fromkeys(uids, "divergent"))
        explorer.act({"type": "reveal", "id": node_id(uids[0])})
        return explorer

    def _html(self, explorer: Explorer | None) -> str:
        return evidence_html(self._verification) + (picture_html(explorer.drawing.svg) if explorer else "")

    def _repr_mimebundle_(self, **_options: Any) -> dict[str, str]:
        return {"text/html": self._html(self._explorer()), "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        if explorer := self._explorer():
            from graphkit.display.widget import Viewer

            show_live(Viewer(explorer, header=evidence_html(self._verification)), self._html(explorer), repr(self))
        else:
            from IPython.display import display

            display(self._repr_mimebundle_(), raw=True)
