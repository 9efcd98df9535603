"""A run as a cell shows it."""

from typing import TYPE_CHECKING, Any

from graphkit.display.diagram import Diagram
from graphkit.display.explorer import Explorer
from graphkit.display.live import show_live
from graphkit.display.readings import Readings
from graphkit.display.static_html import paragraph_html, picture_html, rows_html
from graphkit.draw import node_id, printable, value_id
from graphkit.ir import Fact

if TYPE_CHECKING:
    import numpy as np

    from graphkit.runs.activations import Activations

_SHOWN_BIRTHS = 3
_SHOWN_OUTPUTS = 8


class RunView:
    """Has the run's own attributes: `outputs`, `table()`, `births`, `caveats`, `sizes`; `[name]` gives any value."""

    def __init__(self, activations: "Activations") -> None:
        self._activations = activations

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._activations, name)

    def __dir__(self) -> list[str]:
        return ["costs", "draw", *(name for name in dir(self._activations) if not name.startswith("_"))]

    def __getitem__(self, name: str) -> "np.ndarray":
        return self._activations[name]

    def __contains__(self, name: object) -> bool:
        return any(value.name == name for value in self._activations.statistics)

    __iter__ = None  # Python would otherwise ask for the values 0, 1, 2 and so on.

    def _ipython_key_completions_(self) -> list[str]:
        return [value.name for value in self._activations.statistics]

    def draw(self, *, color_by: Any = None, **options: Any) -> Diagram:
        """As `Model.draw`, with each value's numbers in the inspector. `color_by` also takes "range" and "nan"."""
        run = self._activations
        chosen = opening_metric(run) if color_by is None else color_by
        return Diagram(run.analysis, readings=Readings(run), color_by=chosen, **options)

    def __repr__(self) -> str:
        return "\n".join(map(printable, repr(self._activations).split("\n")))

    def _explorer(self) -> Explorer:
        """Opened where NaN or infinity is first born."""
        run = self._activations
        explorer = Explorer(run.analysis, readings=Readings(run))
        explorer.act({"type": "color_by", "value": opening_metric(run)})
        if item := first_birth(run):
            explorer.act({"type": "reveal", "id": item})
        return explorer

    def _html(self, explorer: Explorer) -> str:
        return run_html(self._activations) + picture_html(explorer.drawing.svg)

    def _repr_mimebundle_(self, **_options: Any) -> dict[str, str]:
        return {"text/html": self._html(self._explorer()), "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        from graphkit.display.widget import Viewer

        explorer = self._explorer()
        viewer = Viewer(explorer, header=run_html(self._activations), inspecting=True)
        show_live(viewer, self._html(explorer), repr(self))


def first_birth(run: "Activations") -> str | None:
    """The id of the first node to make a NaN or an infinity that does harm."""
    return next((node_id(birth.node) for birth in run.births if birth.node and not birth.harmless), None)


def opening_metric(run: "Activations") -> str:
    return "range" if first_birth(run) is None else "nan"


def run_html(run: "Activations") -> str:
    later = [birth for birth in run.births if not birth.harmless][1:]
    parts = [
        paragraph_html(run.summary, item=first_birth(run)),
        *(paragraph_html(birth.message, item=birth.node and node_id(birth.node)) for birth in later[:_SHOWN_BIRTHS]),
        *map(paragraph_html, run.caveats),
    ]
    results = run.analysis.wiring.main.results
    shown = {value: run.statistics[value] for value in results[:_SHOWN_OUTPUTS] if value in run.statistics}
    rows = [
        (value.name, str(Fact(one.dtype, one.shape)), one.min, one.max, one.mean, one.std, one.nan, one.inf)
        for value, one in shown.items()
    ]
    header = ("output", "type", "min", "max", "mean", "std", "NaN", "inf")
    return "".join(parts) + rows_html(header, rows, len(set(results)) - len(rows), list(map(value_id, shown)))
