"""Which tensors share storage, so that an in-place write reaches every later read or is refused.

The builder already treats one Wire object as one storage. A view is computed again from its base once the base has
changed, and a write to a view is scattered into the base. Where sharing depends on strides or on a run-time choice, a
write spoils whatever may share, and reading a spoilt value is an error.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from graphkit.ir import Node
from graphkit.lower import Builder, CannotLower, Wire

_LONGEST_VIEW_CHAIN = 32


@dataclass(frozen=True, slots=True)
class _TensorView:
    """`steps` lead from the base to the view. `seen` is the name that the base had when the view was computed."""

    base: Wire
    steps: tuple[Callable[[Wire], Wire], ...]
    seen: str

    def of(self, base: Wire) -> Wire:
        for step in self.steps:
            base = step(base)
        return base


def positions(b: Builder, x: Wire) -> Wire:
    """A tensor shaped like `x` that holds each element's place in the flattened `x`."""
    return b.reshape(b.op("Range", 0, b.op("Size", x), 1), b.op("Shape", x))


def scatter_at(b: Builder, x: Wire, places: Wire, values: Wire, reduction: str | None = None) -> Wire:
    """`x` with `values`, broadcast to the shape of `places`, written at those places of the flattened `x`."""
    values = b.op("Expand", b.cast(values, x.dtype), b.op("Shape", places))
    flat = [b.op("Reshape", wire, [-1]) for wire in (x, places, values)]
    return b.reshape(b.op("ScatterElements", *flat, reduction=reduction), b.op("Shape", x))


def tensors_in(operand: Any) -> Iterator[Wire]:
    if isinstance(operand, Wire):
        if not operand.scalar:
            yield operand
    elif isinstance(operand, list | tuple):
        for member in operand:
            yield from tensors_in(member)


class Aliases:
    def __init__(self) -> None:
        self.writers: dict[int, Node | None] = {}  # The first to write to each storage, by its id.
        self._views: dict[Wire, _TensorView] = {}
        self._viewed: set[int] = set()
        self._kept: list[Any] = []  # Keeps the ids below in use.
        self._holds: dict[int, list[int]] = defaultdict(list)
        self._held_by: dict[int, list[int]] = defaultdict(list)
        self._spoilt: dict[int, str] = {}

    def add_view(self, b: Builder, view: Wire, parent: Wire, step: Callable[[Wire], Wire]) -> None:
        above = self._views.get(parent) or _TensorView(b.mutations.origin(parent), (), parent.name)
        if len(above.steps) >= _LONGEST_VIEW_CHAIN:
            self.may_share(b, view, [parent])
            return
        self._views[view] = replace(above, steps=(*above.steps, step))
        self._viewed.add(id(above.base))

    def may_share(self, b: Builder, holder: Any, others: Iterable[Any]) -> None:
        """`holder` may be, or may contain, any of the `others`."""
        outer = self._storage(b, holder)
        for other in others:
            if (inner := self._storage(b, other)) is not outer:
                self._kept += (outer, inner)
                self._holds[id(outer)].append(id(inner))
                self._held_by[id(inner)].append(id(outer))

    def perhaps_copy(self, b: Builder, result: Wire, source: Wire) -> Wire:
        """`result`, as a tensor that may be a view of `source` and may be a copy."""
        self.may_share(b, result := replace(result), [source])
        return result

    def are_linked(self, b: Builder, first: Wire, second: Wire) -> bool:
        one, other = id(self._storage(b, first)), id(self._storage(b, second))
        return one in self._holds.get(other, ()) or other in self._holds.get(one, ())

    def has_views(self, b: Builder, x: Wire) -> bool:
        return x in self._views or id(b.mutations.origin(x)) in self._viewed

    def read(self, b: Builder, operand: Any) -> Any:
        """The operand as the writes so far have left it."""
        if not self.writers:
            return operand
        if type(operand) in (list, tuple):
            fresh = [self.read(b, member) for member in operand]
            if all(new is old for new, old in zip(fresh, operand, strict=True)):
                return operand
            return b.mutations.alias(type(operand)(fresh), b.mutations.origin(operand))
        if not isinstance(operand, Wire):
            return operand
        if writer := self._spoilt.get(id(self._storage(b, operand))):
            cure = ".clone(), or run_decompositions()" if b.wiring.document.format == "export" else ".clone()"
            raise CannotLower(f"it reads a tensor that {writer} may have changed through an alias; use {cure}")
        view = self._views.get(operand)
        if view is None or (base := b.mutations.current(view.base)).name == view.seen:
            return operand
        return self._as_view(view.of(base), view, base)

    def write(self, b: Builder, target: Wire, value: Wire) -> Wire:
        """Stores `value` in `target`, and gives the target as it now is."""
        self.writers.setdefault(id(self._storage(b, target)), b.node)
        self._spoil_sharers(id(self._storage(b, target)), b.node.label if b.node else "a write")
        view = self._views.get(target)
        if view is None:
            return b.rebind(target, value)  # type: ignore[no-any-return]
        base = b.mutations.current(view.base)
        return self._as_view(value, view, b.rebind(base, scatter_at(b, base, view.of(positions(b, base)), value)))

    def is_spoilt(self, b: Builder, x: Wire) -> bool:
        return id(self._storage(b, x)) in self._spoilt

    def mark(self) -> int:
        return len(self._spoilt)

    def take_back(self, mark: int) -> dict[int, str]:
        """Forgets what was spoilt since the mark; `restore` takes the result."""
        return dict(self._spoilt.popitem() for _ in range(len(self._spoilt) - mark))

    def restore(self, spoilt: dict[int, str]) -> None:
        self._spoilt.update(spoilt)

    def _as_view(self, value: Wire, view: _TensorView, base: Wire) -> Wire:
        value = replace(value)
        self._views[value] = replace(view, seen=base.name)
        return value

    def _storage(self, b: Builder, operand: Any) -> Any:
        view = self._views.get(operand) if isinstance(operand, Wire) else None
        return view.base if view else b.mutations.origin(operand)

    def _spoil_sharers(self, written: int, writer: str) -> None:
        reached = [written]
        for links in (self._holds, self._held_by):  # All that it may be, then all that may be one of those.
            for storage in reached:
                for other in links.get(storage, ()):
                    if other != written and other not in self._spoilt:
                        self._spoilt[other] = writer
                        reached.append(other)
