"""How a user has chosen to look at a model."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from graphkit.draw.metric import Metric
from graphkit.draw.metrics import as_metric
from graphkit.errors import GraphkitError

_LEAST_ROOM = 400


class Room(NamedTuple):
    """A canvas's size in pixels."""

    width: int = 1070
    height: int = 650

    @classmethod
    def near(cls, width: object, height: object) -> "Room":
        """The usual room for any size that is close to it, so that most canvases keep their first picture."""
        if not (isinstance(width, int | float) and isinstance(height, int | float) and 0 < width * height < 1e9):
            raise GraphkitError(f"a canvas cannot be {width!r} by {height!r} pixels")
        usual = cls()
        if 0.92 < width / usual.width < 1.2 and 0.92 < height / usual.height < 1.2:
            return usual
        return cls(*(max(_LEAST_ROOM, round(size / 20) * 20) for size in (width, height)))

    def scale_for(self, width: float, height: float) -> float:
        return min(self.width / width, self.height / height)


@dataclass(frozen=True, slots=True)
class View:
    """`unfolded` (oldest first) and `folded` are the user's departures from how the view opens.

    `root` shows one group alone, `focus` only what lies within two edges of an item, and `trace` highlights what
    feeds an item ("up"), what it feeds ("down") or both. Ids that a model lacks are ignored.
    A "readable" opening shows as much as can be read in `room`.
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
    room: Room = Room()  # noqa: RUF009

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
