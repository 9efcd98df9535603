"""What a saved notebook shows of a workbench once its kernel is gone."""

from html import escape

from graphkit.display import FindingList
from graphkit.display.blame import blame_html
from graphkit.display.run import run_html
from graphkit.display.static_html import paragraph_html, picture_html, rows_html
from graphkit.display.verification import evidence_html
from graphkit.workbench.session import Session
from graphkit.workbench.tables import value_changes, values

_ROWS = 20


def snapshot_html(session: Session) -> str:
    if not session.is_open:
        return "<p>An empty graphkit workbench. Run this cell to open a model in it.</p>"
    title, table = "Values", values
    if session.has_baseline:
        title, table = f"Before and after: compared with {session.baseline_label}", value_changes
    page = table(session).page()
    rows = [row["cells"] for row in page["rows"][:_ROWS]]
    parts = [
        evidence_html(session.verification) if session.verification else "",
        blame_html(session.readings.errors) if session.readings.errors else "",
        run_html(session.readings.run) if session.readings.run else "",
        picture_html(session.explorer.drawing.svg),
        FindingList(session.findings)._repr_html_(),
        paragraph_html("", lead=title),
        rows_html([column["title"] for column in page["columns"]], rows, page["total"] - len(rows)),
    ]
    if len(session.history.since_opening()) > 1 or session.runs:
        parts += [paragraph_html("", lead="Code"), f"<pre>{escape(session.code)}</pre>"]
    return "\n".join(filter(None, parts))
