"""A run as a cell shows it."""

from typing import TYPE_CHECKING, Any

from graphkit.display.diagram import Diagram
from graphkit.display.explorer import Explorer
from graphkit.display.live import show_live
from graphkit.display.progress import progress_bar
from graphkit.display.readings import Readings, harmful
from graphkit.display.static_html import paragraph_html, picture_html, places_html, rows_html
from graphkit.draw import node_id, printable, value_id
from graphkit.draw.text import clip
from graphkit.ir import Fact
from graphkit.tables import costs_table

if TYPE_CHECKING:
    import pandas as pd

    from graphkit.runs.activations import Activations
    from graphkit.runs.births import Birth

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

    def __getitem__(self, name: str) -> Any:
        with progress_bar("Computing") as progress:
            return self._activations.array(name, progress=progress)

    def __contains__(self, name: object) -> bool:
        return name in self._activations

    __iter__ = None  # Python would otherwise ask for the values 0, 1, 2 and so on.

    def _ipython_key_completions_(self) -> list[str]:
        return [value.name for value in self._activations.statistics]

    def costs(self, by: str = "node") -> "pd.DataFrame":
        """As `Model.costs`, with the shapes of this run."""
        return costs_table(Readings(self._activations).sized or self._activations.analysis, by)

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
        if item := first_fault(run):
            explorer.act({"type": "reveal", "id": item})
        return explorer

    def _html(self, explorer: Explorer) -> str:
        return run_html(self._activations) + picture_html(explorer.drawing.svg)

    def _repr_mimebundle_(self, **_options: Any) -> dict[str, str]:
        return {"text/html": self._html(self._explorer()), "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        from graphkit.display.widget import Viewer

        explorer = self._explorer()
        viewer = Viewer(explorer, header=run_html(self._activations), inspecting=True, static=self._html)
        show_live(viewer, self._html(explorer), repr(self))


def first_fault(run: "Activations") -> str | None:
    """The id of the node that fails, or else of the first place to hold a NaN or an infinity that does harm."""
    return node_id(run.failure.node) if run.failure else next(map(birth_item, harmful(run)), None)


def birth_item(birth: "Birth") -> str:
    return node_id(birth.node) if birth.node else value_id(birth.value)


def later_births(run: "Activations") -> "list[Birth]":
    """The harmful ones that the summary does not tell."""
    summary = run.summary
    return [birth for birth in harmful(run) if birth.message not in summary]


def opening_metric(run: "Activations") -> str:
    return "nan" if harmful(run) else "range"


def run_html(run: "Activations") -> str:
    later = [(clip(birth.name, 60), birth_item(birth)) for birth in later_births(run)]
    parts = [
        paragraph_html(run.summary, item=first_fault(run)),
        places_html("More is born at", later[:_SHOWN_BIRTHS], len(later)) if later else "",
        *map(paragraph_html, run.caveats),
    ]
    results = [value for value in dict.fromkeys(run.analysis.wiring.main.results) if value in run.statistics]
    shown = {value: run.statistics[value] for value in results[:_SHOWN_OUTPUTS]}
    rows = [
        (value.name, str(Fact(one.dtype, one.shape)), one.min, one.max, one.mean, one.std, one.nan, one.inf)
        for value, one in shown.items()
    ]
    header = ("output", "type", "min", "max", "mean", "std", "NaN", "inf")
    table = rows_html(header, rows, len(results) - len(rows), list(map(value_id, shown)))
    return "".join(parts) + (table if rows else "")
