"""The worst layers of a verification, as a cell, a saved workbench and a report show them."""

from graphkit.blame import Suspect
from graphkit.display.error_plot import error_plot
from graphkit.display.errors import Errors, harm_text, suspect_item
from graphkit.display.static_html import paragraph_html, picture_html, rows_html, text_html
from graphkit.draw.text import clip

_SHOWN = 5


def blame_html(errors: Errors, live: bool = False) -> str:
    """The worst layers beside the plot, which is an image unless it is `live`."""
    worst, plot = errors.suspects[:_SHOWN], error_plot(errors)
    by_module = any(one.place for one in worst)
    header = ("worst modules", "class", "line") if by_module else ("worst layers", "operator")
    rows = [(rank, *_cells(one), harm_text(one)) for rank, one in enumerate(worst, 1)]
    table = rows_html(("", *header, "own harm"), rows, items=list(map(suspect_item, worst)))
    picture = plot if live or not plot else picture_html(plot, "Error along the depth")
    evidence = paragraph_html(worst[0].evidence, lead=f"{_name(worst[0])}:") if worst else ""
    if worst and worst[0].place and (frame := worst[0].place.frame) and frame.code:
        evidence += f"<pre>{text_html(frame.place)}  {text_html(frame.code)}</pre>"
    layout = 'class="gk-blame" style="display:flex;flex-wrap:wrap;align-items:center;gap:0 16px"'
    unmatched = "".join(map(paragraph_html, errors.unmatched))
    return f"<div {layout}>{table if worst else ''}{picture}</div>{evidence}{unmatched}"


def _name(suspect: Suspect) -> str:
    return (suspect.place.module or "forward") if suspect.place else suspect.node.handle


def _cells(suspect: Suspect) -> tuple[str, ...]:
    name, place = clip(_name(suspect), 56), suspect.place
    return (name, place.kind, place.frame.place if place.frame else "") if place else (name, suspect.node.op)
