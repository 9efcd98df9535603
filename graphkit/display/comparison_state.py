"""The state of a before-and-after view: two canvases that fold together, or one overlay."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from graphkit.diff import Comparison
from graphkit.display.explorer import Explorer
from graphkit.display.sections import Json
from graphkit.draw import Outline, View, node_id
from graphkit.draw.folding import towards
from graphkit.draw.overlay import overlay
from graphkit.draw.paint import Marks, marked_leaves
from graphkit.draw.text import clip
from graphkit.draw.units import unit_id
from graphkit.errors import GraphkitError
from graphkit.ir import Node
from graphkit.rewrite.finding import Finding


class ComparisonExplorer:
    def __init__(
        self, comparison: Comparison, findings_before: Iterable[Finding] = (), findings_after: Iterable[Finding] = ()
    ) -> None:
        self.comparison = comparison
        self.mode = "side"
        self._side = "after"
        earlier = Outline(comparison.before)
        opened = _groups_towards(earlier, comparison.status_before)
        earlier.children(earlier.root)  # Partitioned now, so that the later outline can follow it.
        later = Outline(comparison.after, previous=earlier)
        opened += _groups_towards(later, comparison.status_after)
        # The later a group is listed, the longer it stays open: the first changes go last.
        self._opening = View(unfolded=tuple(dict.fromkeys(reversed(opened))), opening="folded") if opened else View()
        self.before = Explorer(earlier, findings_before, comparison.status_before, self._opening)
        self.after = Explorer(later, findings_after, comparison.status_after, self._opening)
        retyped = list(takewhile(lambda row: row.status == "changed", comparison.value_rows))
        self.before.retyped = {row.before for row in retyped if row.before}
        self.after.retyped = {row.after for row in retyped if row.after}

    @cached_property
    def overlaid(self) -> Explorer:
        union, marks = overlay(self.comparison)
        return Explorer(Outline(union, previous=self.after.outline), self.after.findings, marks, self.after.view)

    @property
    def _active(self) -> Explorer:
        if self.mode == "overlay":
            return self.overlaid
        return self.before if self._side == "before" else self.after

    @property
    def selected(self) -> str | None:
        return self._active.selected

    def act(self, action: Mapping[str, Any]) -> None:
        """An action on one side is repeated on the other, for the counterpart of its item."""
        if action.get("type") == "mode":
            if action.get("value") not in ("side", "overlay"):
                raise GraphkitError(f"a comparison has no mode {action.get('value')!r}: choose side or overlay")
            self.mode = action["value"]
            return
        item = action.get("id")
        self._side = action.get("side") or self._side
        if self.mode == "side" and isinstance(item, str) and self._active.outline.resolve(item) is None:
            self._side = "before" if self._side == "after" else "after"
        active = self._active
        others = [] if self.mode == "overlay" else [self.after if active is self.before else self.before]
        active.act(action)
        for other in others:
            counterpart = self._counterpart(active, other, item)
            if item is None or counterpart is not None:
                other.act({**action, "id": counterpart})
            elif action["type"] in ("select", "reveal"):
                other.selected = None
        if action["type"] == "reset":
            for explorer in (active, *others):
                explorer.view = replace(
                    self._opening, color_by=active.view.color_by, hide_shapes=active.view.hide_shapes
                )

    @cached_property
    def _earlier_uids(self) -> dict[int, int]:
        return {new: old for old, new in self.comparison.pairs.items()}

    def _counterpart(self, side: Explorer, other: Explorer, item: str | None) -> str | None:
        unit = side.outline.resolve(item)
        if isinstance(unit, Node):
            uid = (self.comparison.pairs if side is self.before else self._earlier_uids).get(unit.uid)
            return None if uid is None else node_id(uid)
        return item if other.outline.resolve(item) is not None else None

    def scene(self) -> Json:
        if self.mode == "overlay":
            return {"mode": "overlay", "overlay": self.overlaid.scene()}
        shown = {box.id for box in self.after.drawing.picture.boxes}
        boxes = self.before.drawing.picture.boxes
        pairs = {box.id: self._counterpart(self.before, self.after, unit_id(box.unit)) for box in boxes}
        twins = {old: new for old, new in pairs.items() if new in shown}
        return {"mode": "side", "before": self.before.scene(), "after": self.after.scene(), "twins": twins}

    def details(self) -> Json | None:
        return self.with_changes(self._active.details())

    @cached_property
    def _changes(self) -> dict[str, list[str]]:
        rows = self.comparison.node_rows
        return {
            node_id(node): list(row.changes or [row.status]) for row in rows for node in (row.before, row.after) if node
        }

    def with_changes(self, details: Json | None) -> Json | None:
        if details is None:
            return None
        rows = [{"label": "", "text": clip(change, 500)} for change in self._changes.get(details["id"], ())]
        # Two models have two sets of sizes, so neither takes a number here.
        sections = [one | {"editable": False} if "sizes" in one else one for one in details["sections"]]
        return details | {"sections": [{"title": "Changes", "rows": rows}, *sections] if rows else sections}

    def tensor(self, item: str, index: str | None = None, visit: int | None = None) -> Json:
        return self._active.tensor(item, index, visit)

    def search(self, query: str, limit: int = 50) -> Json:
        return self._active.search(query, limit)


def _groups_towards(outline: Outline, marks: Marks) -> list[str]:
    leaves = {leaf for leaf, _ in marked_leaves(outline, marks)}
    return [group.id for group in towards(outline, outline.root, leaves)]
