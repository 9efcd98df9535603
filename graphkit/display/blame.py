"""The worst layers of a verification, as a cell, a saved workbench and a report show them."""

from graphkit.display.error_plot import error_plot
from graphkit.display.errors import Errors, harm_text, suspect_item
from graphkit.display.static_html import paragraph_html, picture_html, rows_html
from graphkit.draw.text import clip

_SHOWN = 5


def blame_html(errors: Errors, live: bool = False) -> str:
    """The worst layers beside the plot, which is an image unless it is `live`."""
    worst, plot = errors.suspects[:_SHOWN], error_plot(errors)
    rows = [(rank, clip(one.node.handle, 56), one.node.op, harm_text(one)) for rank, one in enumerate(worst, 1)]
    table = rows_html(("", "worst layers", "operator", "own harm"), rows, items=list(map(suspect_item, worst)))
    picture = plot if live or not plot else picture_html(plot, "Error along the depth")
    evidence = paragraph_html(worst[0].evidence, lead=f"{worst[0].node.handle}:") if worst else ""
    layout = 'class="gk-blame" style="display:flex;flex-wrap:wrap;align-items:center;gap:0 16px"'
    unmatched = "".join(map(paragraph_html, errors.unmatched))
    return f"<div {layout}>{table if worst else ''}{picture}</div>{evidence}{unmatched}"
