"""Partitioning a group that holds too much to show: repeats first, then parts between narrow places."""

import itertools
from collections.abc import Hashable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from graphkit.draw.families import INCIDENTAL
from graphkit.draw.flow import Flow
from graphkit.draw.structure import Repeat, branch_order, cut_widths, find_repeats, narrow_cuts
from graphkit.draw.units import Group, GroupKind, Leaf, Unit, leaves_of, unit_id
from graphkit.ir import Node

MAX_FLAT = 60  # So many nodes read better as they are than cut into parts.
MAX_CHILDREN = 36
_PART_SIZE = 20
_MAX_PARTS = 12
_MIN_GLUE = 4
_DWARFING = 30
_MAX_TURNS = 12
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
    return Group(group.id, group.kind, "", [], "", group.count, group.turn, group.maker)


class Partition:
    """Works out one group's children."""

    def __init__(self, group: Group, flow: Flow) -> None:
        self.group = group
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
        if len(units) <= MAX_FLAT and sum(isinstance(unit, Group) for unit in units) < 3 and not self._dwarfs(units):
            return group.units
        inner = self._as_before(units, earlier) if earlier else None
        return inputs + (inner or self._by_structure(units)) + outputs

    def _dwarfs(self, units: list[Unit]) -> bool:
        """Whether the groups hold so much that the loose nodes beside them would only distract."""
        loose = sum(isinstance(unit, Node) for unit in units)
        return loose >= _MIN_GLUE and len(self.group.leaves) > _DWARFING * loose

    def _make(self, kind: GroupKind, units: list[Unit], count: int = 1, turn: int = 1) -> Group:
        made = Group(f"{self.group.id}-{len(self.made)}", kind, "", units, count=count, turn=turn, maker=self.group.id)
        self.made.append(made)
        return made

    def _needs(self, units: Sequence[Unit]) -> list[list[int]]:
        place: dict[Leaf, int] = {}
        for position, unit in enumerate(units):
            if isinstance(unit, Group):
                place.update(dict.fromkeys(unit.leaves, position))
            else:
                place[unit] = position
        needs: list[list[int]] = [[] for _ in units]
        flow, origin, reads = self.flow, self.flow.origin, self.flow.wiring.reads
        for leaf, position in place.items():
            if isinstance(leaf, Node):  # As `flow.sources`, without two calls for each node.
                for value in reads[leaf]:
                    if value in origin and (other := place.get(origin[value], position)) != position:
                        needs[position].append(other)
            else:
                others = (place.get(source, position) for source in flow.sources(leaf))
                needs[position] += [other for other in others if other != position]
        return needs

    def _by_structure(self, units: list[Unit]) -> list[Unit]:
        needs = self._needs(units)
        order = branch_order(needs)
        widths = cut_widths(needs, order)
        children, places = self._fold_repeats([units[position] for position in order], widths)
        if len(children) <= MAX_CHILDREN and not self._dwarfs(children):
            return children
        stretches = [list(run) for _, run in itertools.groupby(children, lambda unit: isinstance(unit, Group))]
        if _has_group(children) and sum(1 if _is_glue(run) else len(run) for run in stretches) <= MAX_CHILDREN:
            return [unit for run in stretches for unit in ([self._make("part", run)] if _is_glue(run) else run)]
        cuts = narrow_cuts(widths[places], min(_MAX_PARTS, -(-len(children) // _PART_SIZE)))
        return [self._make("part", children[start:end]) for start, end in itertools.pairwise(cuts)]

    def _fold_repeats(self, units: list[Unit], widths: NDArray[np.int64]) -> tuple[list[Unit], list[int]]:
        """The units with a group for each repeat, and the bounds of each among `units`."""
        numbers: dict[Hashable, int] = {}
        tokens = [numbers.setdefault(_signature(unit), len(numbers)) for unit in units]
        sizes = [len(unit.leaves) if isinstance(unit, Group) else 1 for unit in units]
        children: list[Unit] = []
        places: list[int] = []
        done = 0
        for repeat in find_repeats(tokens, sizes, widths, _MIN_REPEATED_LEAVES):
            if len(units) > MAX_CHILDREN or _has_group(units[repeat.start : repeat.end]):
                children += [*units[done : repeat.start], self._repeat(units, repeat)]
                places += range(done, repeat.start + 1)
                done = repeat.end
        return children + units[done:], [*places, *range(done, len(units) + 1)]

    def _repeat(self, units: list[Unit], repeat: Repeat) -> Group:
        blocks = units[repeat.start : repeat.end]
        if repeat.period > 1:
            starts = range(0, len(blocks), repeat.period)
            blocks = [
                self._make("block", blocks[at : at + repeat.period], turn=turn) for turn, at in enumerate(starts, 1)
            ]
        return self._make("repeat", blocks, count=repeat.turns)

    def _turns(self, blocks: list[Unit]) -> list[Unit]:
        if len(blocks) <= _MAX_TURNS:
            return blocks
        if self.group.kind == "repeat":
            return [blocks[0], self._make("run", blocks[1:-1], count=len(blocks) - 2, turn=2), blocks[-1]]
        runs = _in_round_numbers(blocks, _MAX_TURNS)
        turns = itertools.count(self.group.turn, len(runs[0]))
        return [
            self._make("run", run, len(run), turn) if run[1:] else run[0]
            for turn, run in zip(turns, runs, strict=False)
        ]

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


def _is_glue(stretch: list[Unit]) -> bool:
    """Loose nodes between groups. Folding them, and not the groups, keeps the names in sight."""
    return len(stretch) >= _MIN_GLUE and not isinstance(stretch[0], Group)


def _key(unit: Unit) -> int | str:
    return unit.uid if isinstance(unit, Node) else unit_id(unit)


def _signature(unit: Unit) -> Hashable:
    if isinstance(unit, Node):
        return unit.op
    return tuple(sorted(leaf.op for leaf in leaves_of(unit) if isinstance(leaf, Node) and leaf.op not in INCIDENTAL))


def _in_round_numbers(units: list[Unit], most: int) -> list[list[Unit]]:
    step = 10
    while len(units) > step * most:
        step *= 10
    return [units[start : start + step] for start in range(0, len(units), step)]
