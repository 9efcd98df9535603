"""How a user has chosen to look at a model."""

from dataclasses import dataclass, replace
from typing import Literal

from graphkit.errors import GraphkitError

_COLORING_LABELS = {
    "family": "Operator",
    "parameters": "Parameters",
    "macs": "Multiply-adds",
    "memory": "Memory",
    "dtype": "dtype",
    "difference": "Difference",
}
COLORINGS = tuple(_COLORING_LABELS)


def colorings(difference: bool) -> list[dict[str, str]]:
    """What a toolbar offers. A difference needs another model to differ from."""
    return [{"name": name, "label": _COLORING_LABELS[name]} for name in COLORINGS if difference or name != "difference"]


@dataclass(frozen=True, slots=True)
class View:
    """`unfolded` (oldest first) and `folded` are the user's departures from how the view opens.

    `root` shows one group alone, `focus` only what lies within `radius` edges of an item, and `trace` highlights what
    feeds an item ("up"), what it feeds ("down") or both. Ids that a model lacks are ignored.
    """

    unfolded: tuple[str, ...] = ()
    folded: frozenset[str] = frozenset()
    opening: Literal["readable", "unfolded", "folded"] = "readable"
    root: str | None = None
    focus: str | None = None
    radius: int = 2
    trace: str | None = None
    direction: Literal["up", "down", "both"] = "both"
    hide_shapes: bool = False
    color_by: str = "family"

    def __post_init__(self) -> None:
        if self.color_by not in COLORINGS:
            raise GraphkitError(f"cannot colour by {self.color_by!r}: choose one of {', '.join(COLORINGS)}")
        if self.direction not in ("up", "down", "both"):
            raise GraphkitError(f"cannot trace {self.direction!r}: choose up, down or both")
        if not isinstance(self.radius, int) or self.radius < 1:
            raise GraphkitError(f"the radius must be a whole number from 1, not {self.radius!r}")

    def unfold(self, *groups: str) -> "View":
        older = tuple(group for group in self.unfolded if group not in groups)
        return replace(self, unfolded=older + groups, folded=self.folded.difference(groups))

    def fold(self, group: str) -> "View":
        others = tuple(other for other in self.unfolded if other != group)
        return replace(self, unfolded=others, folded=self.folded | {group})
