"""The rows and sections that the details panel is made of, as JSON."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from graphkit.draw.text import clip, printable

Json: TypeAlias = dict[str, Any]

MAX_ROWS = 60
MAX_TEXT = 2000


def row(label: str, text: str, note: str = "", link: str = "") -> Json:
    """`link` is the id of what a click on the text leads to."""
    return {"label": clip(label, 80), "text": lines(text), "note": clip(note, MAX_TEXT), "link": link}


def lines(text: str, limit: int = MAX_TEXT) -> str:
    kept = "\n".join(printable(line.expandtabs(4)) for line in text[:limit].split("\n"))
    return kept + ("…" if len(text) > limit else "")


def section(title: str, rows: Iterable[Json], total: int | None = None) -> Json:
    listed = list(rows)
    left_out = (len(listed) if total is None else total) - MAX_ROWS
    return {"title": title, "rows": listed[:MAX_ROWS] + ([row("", f"and {left_out:,} more")] if left_out > 0 else [])}
