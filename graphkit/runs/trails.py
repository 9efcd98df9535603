"""Which NaN or infinity of a run came from which, and so what became of each that was born."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal, NamedTuple, TypeAlias

from graphkit.ir import Node, Value
from graphkit.runs.spreading import Kind

# In an "output", or as -inf beside finite numbers in a "masked output"; at a node that it "spoils", or that turns it
# into "nan", or that "drops" it; or "unseen", as the run stopped first.
End: TypeAlias = Literal["output", "masked output", "spoils", "nan", "unseen", "drops"]


@dataclass(slots=True, eq=False)
class Origin:
    """The NaN, or the infinities, born in one value; the visit is the first that did harm, if one did.

    It has its `end` in the value `ends_in`. `callers` are the function calls around the node.
    """

    value: Value
    kinds: set[Kind]
    order: int
    visit: int
    reason: str
    callers: tuple[Node, ...]
    end: End = "drops"
    ends_in: Value | None = None


class _Birth(NamedTuple):
    origin: Origin
    order: int
    visit: int
    reason: str
    callers: tuple[Node, ...]


@dataclass(slots=True, eq=False)
class Trail:
    """The elements of one kind in an array, as first seen in `value`. It points backwards only, so spent ones go.

    An infinity `is_arbitrary` if, like NaN, it may stand for any number and not only for a very large one.
    """

    value: Value
    kind: Kind
    sources: Sequence["Trail"] = ()
    birth: _Birth | None = None
    is_arbitrary: bool = False
    is_harmful: bool = False
    is_dropped: bool = False

    @classmethod
    def of(cls, value: Value, kind: Kind, sources: Iterable["Trail"]) -> "Trail":
        distinct = list(dict.fromkeys(sources))
        if len(distinct) == 1 and distinct[0].kind == kind:
            return distinct[0]
        return cls(value, kind, distinct, is_arbitrary=any(source.is_arbitrary for source in distinct))


class Trails:
    def __init__(self) -> None:
        self._origins: dict[tuple[Value, bool], Origin] = {}
        self._orders = count()

    def born(self, value: Value, kind: Kind, visit: int, reason: str, callers: tuple[Node, ...]) -> Trail:
        when = next(self._orders), visit, reason, callers
        origin = self._origins.setdefault((value, kind == "nan"), Origin(value, set(), *when))
        origin.kinds.add(kind)
        return Trail(value, kind, birth=_Birth(origin, *when))

    def harm(self, trails: Iterable[Trail], end: End, value: Value) -> None:
        """Working back from the end, each keeps the first harm along it: a spoilt number, or a NaN."""
        pending = [(trail, end, value) for trail in trails]
        while pending:
            trail, end, value = pending.pop()
            if trail.is_harmful:
                continue
            trail.is_harmful = True
            if birth := trail.birth:
                origin = birth.origin
                if origin.end == "drops" or (birth.order < origin.order and end != "masked output"):
                    origin.order, origin.visit, origin.reason, origin.callers = birth[1:]
                    origin.end, origin.ends_in = end, value
            for source in trail.sources:
                if source.kind != trail.kind and trail.kind in ("nan", "wrong") and end != "unseen":
                    pending.append((source, "nan" if trail.kind == "nan" else "spoils", trail.value))
                else:
                    pending.append((source, end, value))

    def drop(self, trails: Iterable[Trail], value: Value) -> None:
        pending = list(trails)
        while pending:
            if not (trail := pending.pop()).is_dropped:
                trail.is_dropped = True
                pending += trail.sources
                if trail.birth and trail.birth.origin.ends_in is None:
                    trail.birth.origin.ends_in = value

    def origins(self) -> list[Origin]:
        return sorted(self._origins.values(), key=lambda origin: origin.order)
