"""The state of one canvas: a model, how it is viewed and what is selected. Takes actions and gives scenes."""

import copy
import itertools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from graphkit.display.details import describe
from graphkit.display.readings import Readings
from graphkit.display.sections import Json
from graphkit.display.sizes import accepted_sizes, size_sections, sizes_text, with_number
from graphkit.display.tensors import Slices
from graphkit.draw import METRICS, Drawing, Group, Metric, Outline, View
from graphkit.draw.metrics.difference import DIFFERENCE
from graphkit.draw.paint import Marks
from graphkit.draw.search import search
from graphkit.draw.text import clip
from graphkit.draw.titles import title_of
from graphkit.draw.view import Room
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.given_sizes import read_sizes, with_sizes
from graphkit.infer.size_labels import named_sizes
from graphkit.ir import Value
from graphkit.rewrite.finding import Finding

# A canvas follows a request to move only once, and tells them apart by number.
_next_request = itertools.count(1).__next__
_MEASURED_BY = {
    **dict.fromkeys(("range", "nan"), "that takes a run, as in model.run().draw(color_by=...)"),
    **dict.fromkeys(("error", "blame"), "that takes two models, as in gk.verify(before, after).draw(color_by=...)"),
    "time": "that takes a profile, as in model.draw(color_by=model.profile())",
}


class Explorer:
    def __init__(
        self,
        analysis: Analysis | Outline,
        findings: Iterable[Finding] = (),
        marks: Marks | None = None,
        view: View | None = None,
        readings: Readings | None = None,
    ) -> None:
        """Given a run and no outline, it shows the shapes of that run."""
        self.readings = readings or Readings()
        # The outline's analysis may have numbers for named sizes, from `sizes` or from a run. This one has none.
        self.analysis = analysis.analysis if isinstance(analysis, Outline) else analysis
        self._shaped = None if isinstance(analysis, Outline) else self.readings.sized
        self.outline = analysis if isinstance(analysis, Outline) else Outline(self._shaped or analysis)
        self.sizes: Mapping[str, int] = {}
        self.findings = tuple(findings)
        self.marks = marks
        self.retyped: Collection[Value] = ()
        self.view = view or View()
        # What the menu offers. A difference needs another model to differ from, which `marks` stand for.
        self._own_metrics = {name: one for name, one in METRICS.items() if marks is not None or one is not DIFFERENCE}
        self.offer(self.view.metric)
        self.selected: str | None = None
        self._room = self.view.room
        self._slices = Slices()
        self._centre: Json | None = None
        self._resets = 0
        self._drawn: tuple[View, Drawing] | None = None

    @property
    def metrics(self) -> dict[str, Metric]:
        """Numbers that the user gave to sizes come before the run's."""
        return self._own_metrics | self.readings.metrics | (self._own_metrics if self.sizes else {})

    def offer(self, metric: Metric) -> None:
        if metric.name not in self.readings.metrics:
            self._own_metrics[metric.name] = metric

    @property
    def drawing(self) -> Drawing:
        if self._drawn is None or self._drawn[0] != self.view:
            note = f"at {sizes_text(self.sizes)}" if self.sizes else ""
            marks = {**(self.marks or {}), **self.readings.marks}
            self._drawn = self.view, Drawing(self.outline, self.findings, self.view, marks, self.retyped, note)
        return self._drawn[1]

    def show(self, analysis: Analysis, findings: Iterable[Finding] = (), marks: Marks | None = None) -> None:
        """Goes on to an edited model. The unfolding stays, and so does the selection if it still exists."""
        if analysis is not self.analysis:
            self.analysis, self.outline, self.sizes = analysis, Outline(analysis, previous=self.outline), {}
        self.findings, self.marks, self._drawn = tuple(findings), marks, None
        gone = [name for name in ("root", "focus", "trace") if self.outline.resolve(getattr(self.view, name)) is None]
        self.view = replace(self.view, **dict.fromkeys(gone))  # type: ignore[arg-type]
        if self.outline.resolve(self.selected) is None:
            self.selected = None

    def read(self, readings: Readings) -> None:
        """Goes on to other results. A colouring by the old ones passes to its successor, or ends."""
        self.readings, self._slices = readings, Slices()
        self._recolor()

    def suppose(self, sizes: Mapping[str, int]) -> None:
        """Shows shapes and costs with numbers for these sizes."""
        sized = with_sizes(self.analysis, sizes)
        self.outline = Outline(sized if sizes else self._shaped or sized, previous=self.outline)
        known = named_sizes(self.analysis)
        numbers = read_sizes(self.analysis, sizes).items()
        self.sizes = {known[name].label if name in known else name: number for name, number in numbers}
        self._recolor()

    def _recolor(self) -> None:
        self.view, self._drawn = replace(self.view, color_by=self.metrics.get(self.view.metric.name, "family")), None

    def metric_named(self, name: str) -> Metric:
        if name not in self.metrics and name not in METRICS:
            choice = f"choose one of {', '.join(self.metrics)}"
            raise GraphkitError(f"cannot colour by {name!r}: {_MEASURED_BY.get(name, choice)}")
        return self.metrics.get(name) or METRICS[name]

    def act(self, action: Mapping[str, Any]) -> None:
        """Carries out one action of the canvas or of a toolbar."""
        kind, item, view = action.get("type"), action.get("id"), self.view
        if item is not None and (not isinstance(item, str) or self.outline.resolve(item) is None):
            raise GraphkitError(f"this model has nothing with the id {item!r}")
        match kind:
            case "select":
                self.selected = item
            case "reveal" if item:
                self._reveal(item)
            case "unfold" if item:
                self.view = self.unfolded_to(item).unfold(item)
            case "fold" if item:
                self.view = view.fold(item)
            case "enter":
                self.view = replace(view, root=None if item == self.outline.root.id else item, focus=None)
            case "focus":
                self._focus(item)
            case "trace":
                self.view = replace(view, trace=item, direction=action.get("direction", "both"))
            case "hide_shapes" | "color_by" | "size":
                self._set(kind, action)
            case "room":
                self._fit(action)
            case "unfold_all" | "reset":
                self._start_afresh(unfolded=kind == "unfold_all")
            case _:
                raise GraphkitError(f"a diagram has no action {dict(action)!r}")

    def _set(self, option: str, action: Mapping[str, Any]) -> None:
        value = action.get("value")
        if option == "size":
            self.suppose(with_number(self.analysis, self.sizes, str(action.get("size")), str(value)))
        elif option == "color_by":
            self.view = replace(self.view, color_by=self.metric_named(str(value)))
        else:
            self.view = replace(self.view, hide_shapes=bool(value))

    def _start_afresh(self, unfolded: bool) -> None:
        view = View(hide_shapes=self.view.hide_shapes, color_by=self.view.color_by, room=self._room)
        self.view = replace(view, opening="unfolded", root=self.view.root) if unfolded else view
        if not unfolded:
            self._centre, self._resets = None, self._resets + 1

    def _fit(self, action: Mapping[str, Any]) -> None:
        """The canvas's size decides the opening view, but not once the user has begun to work in it."""
        self._room = Room.near(action.get("width"), action.get("height"))
        view = self.view
        if self.outline.is_blocks and not (view.unfolded or view.folded or self.selected):
            self.view = replace(view, room=self._room)

    def unfolded_to(self, item: str) -> View:
        """The view with every group around the item open."""
        around = [group.id for group in self.outline.ancestors(item)]
        return replace(self.view, root=self.view.root if self.view.root in around else None).unfold(*around[1:])

    def _focus(self, item: str | None) -> None:
        """Leaving a focus keeps its centre in sight."""
        centre = item or self.view.focus
        self.view = replace(self.view, focus=item)
        if centre:
            self._reveal(centre)

    def _reveal(self, item: str) -> None:
        unit = self.outline.resolve(item)
        if self.view.focus and (isinstance(unit, Group) or self.drawing.shown_as(item) is None):
            self.view = replace(self.view, focus=None)
        if not self.view.focus:
            self.view = self.unfolded_to(item)
        if self.view.hide_shapes and unit is not None and not isinstance(unit, Group):
            leaf = self.outline.flow.home(unit)
            if leaf in self.outline.flow.shape_arithmetic and self.drawing.shown_as(item) is None:
                self.view = replace(self.view, hide_shapes=False)
        self.selected = item
        self._centre = {"id": item, "request": _next_request()}

    def scene(self) -> Json:
        drawing, view = self.drawing, self.view
        root = drawing.picture.root
        trail = [*self.outline.ancestors(root.id), root]
        inner = [] if view.focus else self.outline.ancestors(self.selected)[len(trail) :]
        centre = self._centre and self._centre | {"id": drawing.shown_as(self._centre["id"])}
        settings = {name: getattr(view, name) for name in ("hide_shapes", "focus", "trace", "root")}
        return {
            "markup": drawing.markup,
            "width": drawing.layout.width,
            "height": drawing.layout.height,
            "stage": f"{root.id} {view.focus} {self._resets} {tuple(view.room)}",
            "takes_room": self.outline.is_blocks,
            "crumbs": [
                {"id": group.id, "title": clip(title_of(group), 28), "entered": group in trail}
                for group in trail + inner
                if group.kind != "run" or group in (root, *inner[-1:])  # Its repeat and its turn say as much.
            ],
            "legend": [list(entry) for entry in drawing.paint.legend],
            "colorings": [{"name": name, "label": metric.label} for name, metric in self.metrics.items()],
            "notes": drawing.notes,
            "far": [[edge.source.id, edge.target.id] for edge in drawing.picture.far],
            "selected": drawing.shown_as(self.selected),
            "selected_item": self.selected,
            "centre": centre,
            "view": settings | {"color_by": view.metric.name},
        }

    def details(self, item: str | None = None, read_weights: bool = True) -> Json | None:
        unit = self.outline.resolve(item or self.selected)
        if unit is None:
            return None
        measured = self.readings.sections(self.outline, unit) + size_sections(self.analysis, unit, self.sizes)
        measured += [accepted_sizes(self.analysis)] if unit is self.outline.root else []
        details = describe(self.outline, unit, self.drawing.findings_at(unit), read_weights, measured)
        return details | {"unfolded": any(frame.group is unit for frame in self.drawing.picture.frames)}

    def tensor(self, item: str, index: str | None = None, visit: int | None = None) -> Json:
        if not isinstance(value := self.outline.resolve(item), Value):
            raise GraphkitError("that value is no longer in the model")
        return self._slices.describe(self.readings, value, index, visit)

    def search(self, query: str, limit: int = 50) -> Json:
        return search(self.outline, query, limit)

    def inside(self, group: Group, unfolded: bool) -> "Explorer":
        """Another explorer of the same model, which shows one group alone."""
        view = replace(self.view, root=group.id, focus=None, opening="unfolded" if unfolded else "readable")
        inner = copy.copy(self)
        inner.findings, inner.view = tuple(self.drawing.findings_at(group)), view
        inner.selected = inner._centre = inner._drawn = None
        return inner
