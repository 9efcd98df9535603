"""How a user has chosen to look at a model."""

from dataclasses import dataclass, replace
from typing import Literal

from graphkit.draw.metric import Metric
from graphkit.draw.metrics import as_metric
from graphkit.errors import GraphkitError


@dataclass(frozen=True, slots=True)
class View:
    """`unfolded` (oldest first) and `folded` are the user's departures from how the view opens.

    `root` shows one group alone, `focus` only what lies within two edges of an item, and `trace` highlights what
    feeds an item ("up"), what it feeds ("down") or both. Ids that a model lacks are ignored.
    """

    unfolded: tuple[str, ...] = ()
    folded: frozenset[str] = frozenset()
    opening: Literal["readable", "unfolded", "folded"] = "readable"
    root: str | None = None
    focus: str | None = None
    trace: str | None = None
    direction: Literal["up", "down", "both"] = "both"
    hide_shapes: bool = False
    color_by: Metric | str = "family"

    def __post_init__(self) -> None:
        as_metric(self.color_by)
        if self.direction not in ("up", "down", "both"):
            raise GraphkitError(f"cannot trace {self.direction!r}: choose up, down or both")

    @property
    def metric(self) -> Metric:
        return as_metric(self.color_by)

    def unfold(self, *groups: str) -> "View":
        older = tuple(group for group in self.unfolded if group not in groups)
        return replace(self, unfolded=older + groups, folded=self.folded.difference(groups))

    def fold(self, group: str) -> "View":
        others = tuple(other for other in self.unfolded if other != group)
        return replace(self, unfolded=others, folded=self.folded | {group})
