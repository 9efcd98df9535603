"""The worst layers of a verification, as a cell and the workbench show them."""

from typing import TYPE_CHECKING

from graphkit.display.error_plot import error_plot
from graphkit.display.explorer import Explorer
from graphkit.display.readings import Readings
from graphkit.display.static_html import paragraph_html, picture_html, rows_html
from graphkit.draw import node_id
from graphkit.draw.text import clip, percentage
from graphkit.verification import Verification

if TYPE_CHECKING:
    from graphkit.blame import Suspect

_SHOWN = 5
_CHEAP_NODES = 500
_CHEAP_BYTES = 2**24


def is_blamed(result: Verification) -> bool:
    return "suspects" in vars(result)


def is_cheap(result: Verification) -> bool:
    """Whether a display may find the worst layers unasked. Sizes decide, so that a cell always shows the same."""
    wiring = result.before.wiring
    weights = sum(tensor.nbytes for value in wiring.values() if (tensor := value.constant))
    inputs = sum(getattr(feed, "nbytes", 0) for feed in result.inputs.values())
    return is_blamed(result) or (len(wiring.reads) <= _CHEAP_NODES and weights + 16 * inputs <= _CHEAP_BYTES)


def blamed(result: Verification) -> Readings:
    """Runs both models again, the first time."""
    _ = result.suspects, result.deviations
    return Readings(errors=result)


def suspect_item(suspect: "Suspect") -> str | None:
    return node_id(suspect.nodes_after[0]) if suspect.nodes_after else None


def show_blame(explorer: Explorer, readings: Readings) -> None:
    """Colours by blame, and goes to the worst layer."""
    assert readings.errors is not None
    explorer.read(readings)
    explorer.act({"type": "color_by", "value": "blame"})
    item = next(map(suspect_item, readings.errors.suspects), None)
    if explorer.outline.resolve(item) is not None:
        explorer.act({"type": "reveal", "id": item})


def blame_html(result: Verification, live: bool = False) -> str:
    """The worst layers beside the plot, which is an image unless it is `live`."""
    worst, plot = result.suspects[:_SHOWN], error_plot(result)
    rows = [(rank, clip(one.node.handle, 48), one.node.op, percentage(one.harm)) for rank, one in enumerate(worst, 1)]
    table = rows_html(("", "worst layers", "operator", "own harm"), rows, items=list(map(suspect_item, worst)))
    picture = plot if live or not plot else picture_html(plot, "Error along the depth")
    evidence = paragraph_html(worst[0].evidence, lead=f"{worst[0].node.handle}:") if worst else ""
    layout = 'class="gk-blame" style="display:flex;flex-wrap:wrap;align-items:center;gap:0 16px"'
    return f"<div {layout}>{table if worst else ''}{picture}</div>{evidence}"
