"""Which of a group's loose nodes fold together, so that its modules stand out."""

from collections.abc import Callable, Sequence

from graphkit.draw.clusters import clusters
from graphkit.draw.families import CONVERSION, MOVEMENT, family_of
from graphkit.draw.flow import Flow
from graphkit.draw.scopes import own_module
from graphkit.draw.units import Group, GroupKind, Unit, leaves_of
from graphkit.ir import Node

_MIN_GLUE = 3
_MIN_PLUMBING = 2
_DWARFING = 4
_LARGE = 20
# Among groups of so many nodes each, a one-node module with less than this share of the weights counts as loose.
_VAST, _SLIGHT = 30, 0.002


class Gathering:
    """`units` are the group's, in order, and `needs` the places of those that each one reads."""

    def __init__(
        self, group: Group, units: list[Unit], needs: list[list[int]], flow: Flow, parameters: Callable[[Unit], float]
    ) -> None:
        self.group, self.units, self.needs, self.flow = group, units, needs, flow
        slight = _SLIGHT * parameters(group) if len(group.leaves) >= _VAST * len(units) else 0
        self.loose = [
            self._is_nameless(one) or (isinstance(one, Node) and 0 < parameters(one) < slight) for one in units
        ]
        sizes = flow.shape_arithmetic_among(unit for unit in units if isinstance(unit, Node))
        self.is_size = [is_loose and unit in sizes for unit, is_loose in zip(units, self.loose, strict=True)]

    def sets(self, most: int) -> list[list[int]]:
        """All loose nodes if the modules dwarf them or over `most` boxes would show; else only shape arithmetic."""
        sets = [found for found in clusters(self.needs, self.is_size, self.is_size) if len(found) >= _MIN_PLUMBING]
        has_large = any(len(leaves_of(unit)) >= _LARGE for unit in self.units)
        is_dwarfed = has_large or _DWARFING * sum(self.loose) <= len(self.group.leaves)
        if not all(self.loose) and (is_dwarfed or self._left_after(sets) > most):
            glue = list(filter(self._is_worth_a_box, clusters(self.needs, self.loose, self._fed())))
            sets = glue if self._left_after(glue) <= most else sets
        return [] if self.group.kind == "shapes" or self._left_after(sets) == 1 else sets

    def kind_of(self, found: Sequence[int]) -> GroupKind:
        if all(self.is_size[item] for item in found):
            return "shapes"
        members = (self.units[item] for item in found)
        return "glue" if all(self._is_nameless(one) and not self._has_weights(one) for one in members) else "part"

    def _left_after(self, sets: list[list[int]]) -> int:
        return len(self.units) - sum(len(found) - 1 for found in sets)

    def _fed(self) -> list[bool]:
        items = zip(self.units, self.loose, self.needs, strict=True)
        return [is_loose and not needs and self.flow.reads_data(unit) for unit, is_loose, needs in items]

    def _is_worth_a_box(self, found: Sequence[int]) -> bool:
        members = (self.units[item] for item in found)
        is_plumbing = all(isinstance(one, Node) and family_of(one.op) in (MOVEMENT, CONVERSION) for one in members)
        return len(found) >= (_MIN_PLUMBING if is_plumbing else _MIN_GLUE)

    def _is_nameless(self, unit: Unit) -> bool:
        """Whether it has no name to keep in sight. A mere pair of blocks without names or weights is often chance."""
        if isinstance(unit, Node):
            return not own_module(unit, self.group.module)
        if not isinstance(unit, Group) or unit.kind not in ("repeat", "block") or unit.count > 2:
            return False
        return all(map(self._is_nameless, unit.units)) and not self._has_weights(unit)

    def _has_weights(self, unit: Unit) -> bool:
        return any(map(self.flow.has_weights, leaves_of(unit)))
