"""Partitioning a group that holds too much to show: repeats, then loose nodes, then parts between narrow places."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from graphkit.draw.families import INCIDENTAL, LAYER, family_of
from graphkit.draw.flow import Flow
from graphkit.draw.gathering import Gathering
from graphkit.draw.structure import Repeat, branch_order, cut_widths, find_repeats, narrow_cuts
from graphkit.draw.titles import members_of
from graphkit.draw.units import Group, GroupKind, Leaf, Unit, leaves_of, unit_id
from graphkit.ir import Node

MAX_FLAT = 60  # So many nodes read better as they are than cut into parts.
MAX_CHILDREN = 36
_PART_SIZE = 20
_MAX_PARTS = 12
_SEVERAL_MODULES = 8
_MANY_MODULES = 12
_MIN_LIST = 3
_FEW_TURNS = 5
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
        most = MAX_FLAT if is_flat else MAX_CHILDREN
        children, needs = self._in_order(units)
        is_crowded = len(units) > most
        if not is_flat and len(folded := self._fold_repeats(children, cut_widths(needs), is_crowded)) < len(children):
            children, needs = self._in_order(folded)
        if len(gathered := self._gather(children, needs, most)) < len(children):
            children, needs = self._in_order(gathered)
        if len(children) <= most:
            children = self._with_last_turns(children) if len(children) > _SEVERAL_MODULES else children
            return self._fold_lists(children) if len(children) > _MANY_MODULES else children
        cuts = narrow_cuts(cut_widths(needs), min(_MAX_PARTS, -(-len(children) // _PART_SIZE)))
        return [self._make("part", children[start:end]) for start, end in itertools.pairwise(cuts)]

    def _gather(self, units: list[Unit], needs: list[list[int]], most: int) -> list[Unit]:
        gathering = Gathering(self.group, units, needs, self.flow, self.parameters)
        gathered: dict[int, Unit] = dict(enumerate(units))
        for found in gathering.sets(most):
            gathered[found[-1]] = self._make(gathering.kind_of(found), [gathered.pop(item) for item in found])
        return [gathered[item] for item in sorted(gathered)]

    def _with_last_turns(self, units: list[Unit]) -> list[Unit]:
        """A repeat and the unlike module that ends its list become one, with the few nodes between them."""
        result: list[Unit] = []
        for unit in units:
            result.append(unit)
            if not (name := _list_name(unit)):
                continue
            near = range(max(len(result) - _MIN_LIST - 1, 0), len(result) - 1)
            start = next((at for at in reversed(near) if isinstance(result[at], Group)), None)
            if start is not None and _repeats_only(result[start], name):
                result[start:] = [self._make("part", result[start:])]
        return result

    def _fold_lists(self, units: list[Unit]) -> list[Unit]:
        """Numbered modules that follow one another are one list to their author, however they differ."""
        runs = [list(run) for _, run in itertools.groupby(units, lambda unit: _list_name(unit) or unit)]
        if any(2 * len(run) > len(units) for run in runs):
            return units
        return [unit for run in runs for unit in ([self._make("part", run)] if len(run) >= _MIN_LIST else run)]

    def _fold_repeats(self, units: list[Unit], widths: NDArray[np.int64], is_crowded: bool) -> list[Unit]:
        """The units with a group for each repeat."""
        numbers: dict[Hashable, int] = {}
        tokens = [numbers.setdefault(_signature(unit), len(numbers)) for unit in units]
        sizes = [len(unit.leaves) if isinstance(unit, Group) else 1 for unit in units]
        children: list[Unit] = []
        done = 0
        for repeat in find_repeats(tokens, sizes, widths, _MIN_REPEATED_LEAVES):
            if is_crowded or self._is_worth_a_stack(units[repeat.start : repeat.end], repeat.period):
                children += [*units[done : repeat.start], self._repeat(units, repeat)]
                done = repeat.end
        return children + units[done:]

    def _is_worth_a_stack(self, units: list[Unit], period: int) -> bool:
        """A few modules of different sizes, such as the stages of a ResNet, are better seen one by one."""
        return _has_group(units) and (period > 1 or len(units) > _FEW_TURNS or self._first_stands_for_all(units))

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


def _list_name(unit: Unit) -> str:
    """Like "layers." for the module layers.3; empty for all else."""
    name = unit.title if isinstance(unit, Group) and unit.kind == "scope" else ""
    return name.rstrip("0123456789") if name[-1:].isdecimal() else ""


def _repeats_only(unit: Unit, list_name: str) -> bool:
    if not isinstance(unit, Group) or unit.kind != "repeat":
        return False
    return {_list_name(member.unit) for member in members_of(unit)} == {list_name}


def _has_group(units: list[Unit]) -> bool:
    return any(isinstance(unit, Group) for unit in units)


def _key(unit: Unit) -> int | str:
    return unit.uid if isinstance(unit, Node) else unit_id(unit)


def _signature(unit: Unit) -> Hashable:
    """Numbered modules are alike if their layers are: exporters leave what all of them share in the first."""
    if not isinstance(unit, Group):
        return unit.op if isinstance(unit, Node) else None
    ops = Counter(leaf.op for leaf in unit.leaves if type(leaf) is Node)
    name = re.sub(r"\d+", "", unit.title)
    layers = [op for op in ops if family_of(op) is LAYER] if name != unit.title else []
    return name, frozenset((op, ops[op]) for op in layers or ops.keys() - INCIDENTAL)


def _in_round_numbers(units: list[Unit], most: int) -> list[list[Unit]]:
    step = 10
    while len(units) > step * most:
        step *= 10
    return [units[start : start + step] for start in range(0, len(units), step)]
