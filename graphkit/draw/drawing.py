"""One view of one model, from what is visible to its SVG."""

from collections.abc import Collection, Iterable
from functools import cached_property

from graphkit.draw import svg
from graphkit.draw.blocks import in_columns, lay_out_blocks
from graphkit.draw.boxes import label_boxes
from graphkit.draw.dot import readable_dot
from graphkit.draw.folding import MAX_BOXES, fold
from graphkit.draw.layout import Layout, has_graphviz, lay_out
from graphkit.draw.outline import Outline
from graphkit.draw.paint import Marks, locate, marked_leaves, paint
from graphkit.draw.picture import Picture
from graphkit.draw.units import Group, Leaf, Unit
from graphkit.draw.view import View
from graphkit.draw.visible import neighbourhood, unfolded
from graphkit.infer.analysis import Analysis
from graphkit.ir import Value
from graphkit.ir.collector import collector_paused
from graphkit.rewrite.finding import Finding


class Drawing:
    """The picture is laid out when the first thing that needs places is asked for.

    `marks` maps a node's uid to "added", "removed", "changed", "divergent", "failed", or the "nan" or "inf" that is
    born there; the view opens towards them. The edges and ports of `retyped` values are marked as changed.
    """

    @collector_paused()
    def __init__(
        self,
        model: Analysis | Outline,
        findings: Iterable[Finding] = (),
        view: View | None = None,
        marks: Marks | None = None,
        retyped: Collection[Value] = (),
        note: str = "",
    ) -> None:
        self.outline = outline = model if isinstance(model, Outline) else Outline(model)
        self._faults = faults = [(finding, locate(outline, finding)) for finding in findings]
        view, marked = view or View(), marked_leaves(outline, marks or {})
        self._notes = [*view.metric.notes, *filter(None, [note])]
        self._room = view.room if view.opening == "readable" and not view.focus else None
        changed = [leaf for leaf, _ in marked]
        faulty = [leaf for finding, leaves in faults if finding.severity != "note" for leaf in leaves]
        self.picture = _visible(outline, view, changed, kept=changed + faulty)
        label_boxes(self.picture, outline)
        self.paint = paint(self.picture, outline, view, faults, marked, retyped)

    @cached_property
    def layout(self) -> Layout:
        if not self.picture.is_blocks and (has_graphviz() or not self.picture.boxes):
            return lay_out(self.picture)
        layout = lay_out_blocks(self.picture)
        return in_columns(self.picture, layout, self._room) if self._room else layout

    @property
    def notes(self) -> list[str]:
        return [*self._notes, *self.picture.notes, *filter(None, [self.layout.problem])]

    @cached_property
    def markup(self) -> str:
        return svg.markup(self.picture, self.layout, self.paint)

    @cached_property
    def svg(self) -> str:
        return svg.document(self.markup, self.layout, self.paint, self.notes)

    @cached_property
    def dot(self) -> str:
        return readable_dot(self.picture, self.paint)

    def shown_as(self, item: str | None) -> str | None:
        """The id of the box or frame that stands for an item in this drawing."""
        unit = self.outline.resolve(item)
        if isinstance(unit, Group):
            if any(frame.group is unit for frame in self.picture.frames):
                return item
            return next((self.picture.box_of[leaf].id for leaf in unit.leaves if leaf in self.picture.box_of), None)
        leaf = None if unit is None else self.outline.flow.home(unit)
        return self.picture.box_of[leaf].id if leaf in self.picture.box_of else None

    @cached_property
    def _faults_by_leaf(self) -> dict[Leaf, list[int]]:
        numbers: dict[Leaf, list[int]] = {}
        for number, (_, leaves) in enumerate(self._faults):
            for leaf in leaves:
                numbers.setdefault(leaf, []).append(number)
        return numbers

    def findings_at(self, unit: Unit) -> list[Finding]:
        """Those that lie at or within a unit, or that name a value."""
        if isinstance(unit, Value):
            return [finding for finding, _ in self._faults if unit.name in finding.values]
        leaves = unit.leaves if isinstance(unit, Group) else [self.outline.flow.home(unit) or unit]
        numbers = {number for leaf in self._faults_by_leaf.keys() & leaves for number in self._faults_by_leaf[leaf]}
        return [self._faults[number][0] for number in sorted(numbers)]


def _visible(outline: Outline, view: View, marked: Collection[Leaf], kept: Collection[Leaf]) -> Picture:
    """The view opens towards `marked` leaves; `kept` ones show even where shape arithmetic is hidden."""
    flow = outline.flow
    hidden = flow.shape_arithmetic.difference(kept) if view.hide_shapes else set()
    centre = outline.resolve(view.focus)
    if centre is not None and not isinstance(centre, Group) and (leaf := flow.home(centre)):
        hidden.difference_update([leaf])
        return neighbourhood(outline, leaf, hidden)
    folding = fold(outline, view, marked)
    picture = unfolded(outline, folding.root, folding.unfolded, hidden)
    if folding.refolded:
        picture.notes.insert(0, f"Some groups are folded to stay within {MAX_BOXES} boxes")
    return picture
