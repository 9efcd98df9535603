"""Writing the model, its picture, a report or the code to a file."""

from pathlib import Path

from graphkit.display.report import report_html
from graphkit.formats.atomic import write_atomically
from graphkit.workbench.session import Session


def export(session: Session, path: Path) -> None:
    """The suffix decides what is written; any that is not listed here means the model."""
    match path.suffix.lower():
        case ".svg":
            text = session.explorer.drawing.svg
        case ".dot":
            text = session.explorer.drawing.dot
        case ".html":
            comparison = session.before_after.comparison if session.has_baseline and not session.preview else None
            readings = session.readings
            color_by = readings.metrics.get(session.explorer.view.metric.name, "family")
            text = report_html(session.analysis, session.findings, comparison, session.verification, readings, color_by)
        case ".py":
            text = session.code
        case _:
            session.model.save(path)
            return
    write_atomically(path, text.encode())
