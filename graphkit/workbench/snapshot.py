"""What a saved notebook shows of a workbench once its kernel is gone."""

from html import escape

from graphkit.display import FindingList
from graphkit.display.blame import blame_html
from graphkit.display.comparison import stage_html
from graphkit.display.run import run_html
from graphkit.display.static_html import paragraph_html, rows_html
from graphkit.display.verification import evidence_html
from graphkit.workbench.session import Session
from graphkit.workbench.tables import value_changes, values
from graphkit.workbench.wording import reworded, reworded_verdict

_ROWS = 20


def snapshot_html(session: Session) -> str:
    """The picture follows every look. What stands above and below it is worked out once for a revision."""
    if not session.is_open:
        return "<p>An empty graphkit workbench. Run this cell to open a model in it.</p>"
    if session.snapshot_parts is None:
        session.snapshot_parts = _results_html(session), _tables_html(session)
    results, tables = session.snapshot_parts
    return "\n".join(filter(None, [results, stage_html(session.stage), tables, _code_html(session)]))


def _results_html(session: Session) -> str:
    verdict = session.verification and reworded_verdict(session.verification, session.verified_pair)
    parts = [
        paragraph_html("", lead=f"Preview of {session.preview.step.label}, not applied") if session.preview else "",
        evidence_html(verdict) if verdict else "",
        blame_html(session.readings.errors) if session.readings.errors else "",
        run_html(session.readings.run) if session.readings.run else "",
        paragraph_html(reworded(session.trial.message)) if session.trial else "",
    ]
    return "\n".join(filter(None, parts))


def _tables_html(session: Session) -> str:
    title, table = "Values", values
    if session.has_baseline:
        title, table = f"Before and after: compared with {session.labels[0]}", value_changes
    page = table(session).page()
    rows = [row["cells"] for row in page["rows"][:_ROWS]]
    parts = [
        FindingList(session.findings)._repr_html_(),
        paragraph_html("", lead=title),
        rows_html([column["title"] for column in page["columns"]], rows, page["total"] - len(rows)),
    ]
    return "\n".join(parts)


def _code_html(session: Session) -> str:
    if not (session.has_baseline or session.runs):
        return ""
    return f"{paragraph_html('', lead='Code')}\n<pre>{escape(session.code)}</pre>"
