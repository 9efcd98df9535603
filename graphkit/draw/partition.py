"""Partitioning a group that holds too much to show: repeats, then loose nodes, then parts between narrow places."""

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from graphkit.draw.families import INCIDENTAL, LAYER, family_of
from graphkit.draw.flow import Flow
from graphkit.draw.scopes import own_module, without_numbers
from graphkit.draw.structure import Repeat, branch_order, clusters, cut_widths, find_repeats, narrow_cuts
from graphkit.draw.units import Group, GroupKind, Leaf, Unit, leaves_of, unit_id
from graphkit.ir import Node

MAX_FLAT = 60  # So many nodes read better as they are than cut into parts.
MAX_CHILDREN = 36
_PART_SIZE = 20
_MAX_PARTS = 12
_MIN_GLUE = 3
_MIN_SHAPES = 2
_DWARFING = 4
_MAX_TURNS = 12
_ALIKE = 1.1
_MIN_REPEATED_LEAVES = 18


# How a group was partitioned: the keys of its units, and each made group, emptied, with what it held.
# It holds nothing of an analysis, which may so be freed.
Plan: TypeAlias = "list[int | str | tuple[Group, Plan]]"


def plan_of(group_id: str, children: Sequence[Unit]) -> Plan:
    return [
        (_emptied(unit), plan_of(group_id, unit.units))
        if isinstance(unit, Group) and unit.maker == group_id
        else _key(unit)
        for unit in children
        if not _is_port(unit)
    ]


def _emptied(group: Group) -> Group:
    return Group(group.id, group.kind, "", [], "", group.count, group.turn, group.maker, group.module)


class Partition:
    """Works out one group's children."""

    def __init__(self, group: Group, flow: Flow, parameters: Callable[[Unit], float]) -> None:
        self.group = group
        self.parameters = parameters
        self.flow = flow
        self.made: list[Group] = []

    def children(self, earlier: "Plan | None") -> list[Unit]:
        """`earlier` is how this group was partitioned before an edit; it is followed if it still fits."""
        group = self.group
        if group.kind in ("repeat", "run"):
            return self._turns(group.units)
        if group.kind in ("list", "control"):
            return self._pages(group.units)
        inputs = list(itertools.takewhile(_is_port, group.units))
        outputs = list(itertools.takewhile(_is_port, reversed(group.units[len(inputs) :])))[::-1]
        units = group.units[len(inputs) : len(group.units) - len(outputs)]
        inner = self._as_before(units, earlier) if earlier else None
        return inputs + (inner or self._by_structure(units)) + outputs

    def _make(self, kind: GroupKind, units: list[Unit], count: int = 1, turn: int = 1) -> Group:
        maker = self.group
        made = Group(f"{maker.id}-{len(self.made)}", kind, "", units, "", count, turn, maker.id, maker.module)
        self.made.append(made)
        return made

    def _in_order(self, units: Sequence[Unit]) -> tuple[list[Unit], list[list[int]]]:
        """The units with every branch in one piece, and the places of those that each one reads."""
        place: dict[Leaf, int] = {}
        for position, unit in enumerate(units):
            if isinstance(unit, Group):
                place.update(dict.fromkeys(unit.leaves, position))
            else:
                place[unit] = position
        origin, entering = self.flow.origin, self.flow.entering
        needs = [
            [other for _, value in entering(unit) if (other := place.get(origin[value], position)) != position]
            for position, unit in enumerate(units)
        ]
        order = branch_order(needs)
        moved = {old: new for new, old in enumerate(order)}
        return [units[old] for old in order], [[moved[source] for source in needs[old]] for old in order]

    def _by_structure(self, units: list[Unit]) -> list[Unit]:
        is_flat = len(units) <= MAX_FLAT and sum(isinstance(unit, Group) for unit in units) < 3
        children, needs = self._in_order(units)
        if not is_flat and len(folded := self._fold_repeats(children, cut_widths(needs))) < len(children):
            children, needs = self._in_order(folded)
        if len(gathered := self._gather(children, needs)) < len(children):
            children, needs = self._in_order(gathered)
        if len(children) <= (MAX_FLAT if is_flat else MAX_CHILDREN):
            return children
        cuts = narrow_cuts(cut_widths(needs), min(_MAX_PARTS, -(-len(children) // _PART_SIZE)))
        return [self._make("part", children[start:end]) for start, end in itertools.pairwise(cuts)]

    def _gather(self, units: list[Unit], needs: list[list[int]]) -> list[Unit]:
        """Folds the loose nodes where they would distract from the modules, and else only the shape arithmetic."""
        loose = [self._is_loose(unit) for unit in units]
        sizes = self.flow.shape_arithmetic_among(unit for unit in units if isinstance(unit, Node))
        is_size = [is_loose and unit in sizes for unit, is_loose in zip(units, loose, strict=True)]
        sets = [found for found in clusters(needs, is_size, connected=False) if len(found) >= _MIN_SHAPES]
        is_crowded = _left_after(sets, len(units)) > MAX_CHILDREN
        if not all(loose) and (is_crowded or _DWARFING * sum(loose) <= len(self.group.leaves)):
            glue = [found for found in clusters(needs, loose, connected=True) if _is_worth_a_box(found, is_size)]
            sets = glue if _left_after(glue, len(units)) <= MAX_CHILDREN else sets
        if self.group.kind == "shapes" or _left_after(sets, len(units)) == 1:
            return units
        gathered: list[Unit | None] = list(units)
        for found in sets:
            members = [units[item] for item in found]
            kind: GroupKind = "part" if any(map(self._has_weights, members)) else "glue"
            for item in found:
                gathered[item] = None
            gathered[found[-1]] = self._make("shapes" if all(is_size[item] for item in found) else kind, members)
        return [unit for unit in gathered if unit is not None]

    def _is_loose(self, unit: Unit) -> bool:
        """Whether it has no name to keep in sight. A mere pair of nameless blocks is often chance."""
        if isinstance(unit, Node):
            return not own_module(unit, self.group.module)
        if not isinstance(unit, Group) or unit.kind not in ("repeat", "block") or unit.count > 2:
            return False
        return all(map(self._is_loose, unit.units)) and not self._has_weights(unit)

    def _has_weights(self, unit: Unit) -> bool:
        return any(_is_layer(leaf) and self.parameters(leaf) for leaf in leaves_of(unit))

    def _fold_repeats(self, units: list[Unit], widths: NDArray[np.int64]) -> list[Unit]:
        """The units with a group for each repeat."""
        numbers: dict[Hashable, int] = {}
        tokens = [numbers.setdefault(_signature(unit), len(numbers)) for unit in units]
        sizes = [len(unit.leaves) if isinstance(unit, Group) else 1 for unit in units]
        children: list[Unit] = []
        done = 0
        for repeat in find_repeats(tokens, sizes, widths, _MIN_REPEATED_LEAVES):
            if len(units) > MAX_CHILDREN or _has_group(units[repeat.start : repeat.end]):
                children += [*units[done : repeat.start], self._repeat(units, repeat)]
                done = repeat.end
        return children + units[done:]

    def _repeat(self, units: list[Unit], repeat: Repeat) -> Group:
        blocks = units[repeat.start : repeat.end]
        if repeat.period > 1:
            starts = range(0, len(blocks), repeat.period)
            blocks = [
                self._make("block", blocks[at : at + repeat.period], turn=turn) for turn, at in enumerate(starts, 1)
            ]
        return self._make("repeat", blocks, count=repeat.turns)

    def _turns(self, blocks: list[Unit]) -> list[Unit]:
        if self.group.kind == "repeat" and self._first_stands_for_all(blocks):
            return [blocks[0], self._make("run", blocks[1:], count=len(blocks) - 1, turn=2)]
        if len(blocks) <= _MAX_TURNS:
            return blocks
        runs = _in_round_numbers(blocks, _MAX_TURNS)
        turns = itertools.count(self.group.turn, len(runs[0]))
        return [
            self._make("run", run, len(run), turn) if run[1:] else run[0]
            for turn, run in zip(turns, runs, strict=False)
        ]

    def _first_stands_for_all(self, blocks: list[Unit]) -> bool:
        """The first is not weighed, since it is charged with what all of them share."""
        if not 2 < len(blocks) <= _MAX_TURNS:
            return len(blocks) > 2
        weights = list(map(self.parameters, blocks[1:]))
        return max(weights) <= _ALIKE * min(weights)

    def _pages(self, units: list[Unit]) -> list[Unit]:
        if len(units) <= _PART_SIZE:
            return units
        return [self._make("list", page) for page in _in_round_numbers(units, _PART_SIZE)]

    def _as_before(self, units: list[Unit], earlier: Plan) -> list[Unit] | None:
        """The earlier groups filled with today's units; a new unit joins a neighbour. None after a large edit."""
        children: list[Unit] = []
        homes: dict[int | str, list[Unit]] = {}
        copies: list[Group] = []
        layout: list[tuple[list[Unit], Plan]] = [(children, earlier)]
        slots: list[tuple[list[Unit], int | str | Group]] = []
        for home, members in layout:
            for member in members:
                if isinstance(member, tuple):
                    copies.append(_emptied(member[0]))
                    layout.append((copies[-1].units, member[1]))
                    slots.append((home, copies[-1]))
                else:
                    homes[member] = home
                    slots.append((home, member))
        current = {_key(unit): unit for unit in units}
        new = [unit for key, unit in current.items() if key not in homes]
        if not copies or len(new) + abs(len(homes) - len(current)) > len(units) // 2:
            return None
        joined = self._neighbours(new, units) if new else {}
        for home, slot in slots:
            if isinstance(slot, Group):
                home.append(slot)
            elif (kept := current.get(slot)) is not None:
                home.append(kept)
                home += joined.pop(kept, ())
        children += itertools.chain.from_iterable(joined.values())
        for holder in reversed([children, *(copy.units for copy in copies)]):
            holder[:] = [unit for unit in holder if not isinstance(unit, Group) or unit.units]
        if len(children) > MAX_CHILDREN + _PART_SIZE:
            return None
        self.made += copies
        return children

    def _neighbours(self, new: list[Unit], units: list[Unit]) -> dict[Unit | None, list[Unit]]:
        """The new units by the old one that each joins: one that reads it, else one that it reads, else None."""
        anchor: dict[Leaf, Unit] = {leaf: unit for unit in units if isinstance(unit, Group) for leaf in unit.leaves}
        anchor.update({unit: unit for unit in units if isinstance(unit, Node)})
        for unit in new:
            for leaf in leaves_of(unit):
                del anchor[leaf]
        homes: dict[Unit, Unit] = {}
        for beside, pending in ((self.flow.targets, new[::-1]), (self.flow.sources, new)):
            for unit in pending:
                near = (anchor[other] for leaf in leaves_of(unit) for other in beside(leaf) if other in anchor)
                if unit not in homes and (home := next(near, None)) is not None:
                    homes[unit] = home
                    anchor.update(dict.fromkeys(leaves_of(unit), home))
        joined: dict[Unit | None, list[Unit]] = {}
        for unit in new:
            joined.setdefault(homes.get(unit), []).append(unit)
        return joined


def _is_port(unit: Unit) -> bool:
    return unit.kind == "list" if isinstance(unit, Group) else not isinstance(unit, Node)


def _has_group(units: list[Unit]) -> bool:
    return any(isinstance(unit, Group) for unit in units)


def _is_layer(leaf: Leaf) -> bool:
    return isinstance(leaf, Node) and family_of(leaf.op) is LAYER


def _left_after(sets: list[list[int]], items: int) -> int:
    return items - sum(len(found) - 1 for found in sets)


def _is_worth_a_box(found: list[int], is_size: list[bool]) -> bool:
    return len(found) >= (_MIN_SHAPES if all(is_size[item] for item in found) else _MIN_GLUE)


def _key(unit: Unit) -> int | str:
    return unit.uid if isinstance(unit, Node) else unit_id(unit)


def _signature(unit: Unit) -> Hashable:
    """Numbered modules are alike if their layers are: exporters leave what all of them share in the first."""
    if not isinstance(unit, Group):
        return unit.op if isinstance(unit, Node) else None
    ops = Counter(leaf.op for leaf in unit.leaves if type(leaf) is Node)
    name = without_numbers(unit.title)
    layers = [op for op in ops if family_of(op) is LAYER] if name != unit.title else []
    return name, frozenset((op, ops[op]) for op in layers or ops.keys() - INCIDENTAL)


def _in_round_numbers(units: list[Unit], most: int) -> list[list[Unit]]:
    step = 10
    while len(units) > step * most:
        step *= 10
    return [units[start : start + step] for start in range(0, len(units), step)]
