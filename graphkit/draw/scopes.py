"""Groups from the modules that nodes came from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from graphkit.draw.convexity import CALL, without_cycles
from graphkit.draw.units import Group, Unit, hashed_id
from graphkit.infer.analysis import Analysis, Memo
from graphkit.ir import Node
from graphkit.ir.module_names import scope_name
from graphkit.ir.modules import module_path
from graphkit.ir.placement import module_classes, module_paths

_MAX_DEPTH = 10
_WORTH_CACHING = 12
_GROUPS_BY_DEPTH = [Memo[Node, Any]() for _ in range(_MAX_DEPTH)]
_CALL_NUMBER = re.compile(rf"{CALL}\d+")


# What lies in a scope, in order: nodes, and inner scopes with their paths.
_Tree: TypeAlias = "list[Node | tuple[str, _Tree]]"


def group_by_scope(
    nodes: Sequence[Node], boxed: Mapping[Node, Group], analysis: Analysis, owner: Group, min_members: int
) -> tuple[list[Unit], list[Group]]:
    """The top-level units of one graph's sorted nodes, and every group made. A node in `boxed` stands as its group."""
    placed = module_paths(analysis.wiring)
    paths = {node: placed[node] or "" for node in nodes}
    if not any(paths.values()):
        return [boxed.get(node, node) for node in nodes], []
    trees: dict[str, _Tree] = {"": []}
    for node, path in without_cycles(paths, analysis.wiring, _MAX_DEPTH).items():
        (trees.get(path) or _branch(trees, path)).append(node)
    grouping = _Grouping(boxed, analysis, owner, min_members)
    return grouping.units(trees[""]), grouping.made[::-1]


def own_module(node: Node, around: str) -> str:
    """The path, from the module `around`, of a module that is too small for a group: this node is most of it."""
    if not (path := module_path(node)):
        return ""
    if not around or path.startswith(f"{around}/"):
        return scope_name(path[len(around) :].lstrip("/"))
    return "" if f"{around}/".startswith(f"{path}/") else path.rpartition("/")[2]


def _branch(trees: dict[str, _Tree], path: str) -> _Tree:
    if path not in trees:
        if path.count("/") >= _MAX_DEPTH:
            trees[path] = _branch(trees, "/".join(path.split("/", _MAX_DEPTH)[:-1]))
        else:
            trees[path] = []
            _branch(trees, path.rpartition("/")[0]).append((path, trees[path]))
    return trees[path]


class _Grouping:
    """Makes groups of scopes, last and innermost first. A large scope that an edit left alone keeps its very groups."""

    def __init__(self, boxed: Mapping[Node, Group], analysis: Analysis, owner: Group, min_members: int) -> None:
        self.boxed, self.analysis, self.owner, self.min_members = boxed, analysis, owner, min_members
        self.made: list[Group] = []

    def units(self, tree: _Tree) -> list[Unit]:
        units: list[Unit] = []
        for member in reversed(tree):
            if isinstance(member, Node):
                units.append(self.boxed.get(member, member))
            # A boxed node's group holds values, which belong to one analysis.
            elif len(member[1]) < _WORTH_CACHING or self.boxed:
                units += reversed(self._scope(*member))
            else:
                units += reversed(self._cached_scope(*member))
        return units[::-1]

    def _cached_scope(self, path: str, tree: _Tree) -> list[Unit]:
        first = tree[0]
        while not isinstance(first, Node):
            first = first[1][0]
        kept = _GROUPS_BY_DEPTH[path.count("/")].of(self.analysis)
        scope, units, made = kept.get(first, (None, [], []))
        if scope == (path, tree, self.min_members):
            self.made += made
        else:
            start, units = len(self.made), self._scope(path, tree)
            kept[first] = (path, tree, self.min_members), units, self.made[start:]
        return list(units)

    def _scope(self, call: str, tree: _Tree) -> list[Unit]:
        """A scope that holds only a few nodes, or only another scope, dissolves."""
        path = _CALL_NUMBER.sub("", call) if CALL in call else call
        title, before = path.rpartition("/")[2], len(self.made)
        units = self.units(tree)
        if len(self.made) == before and len(units) < self.min_members:
            return units
        if len(units) == 1:
            self.made[-1] = replace(self.made[-1], title=scope_name(f"{title}/{self.made[-1].title}"))
            return [self.made[-1]]
        group = Group(hashed_id("g", self.owner.id, call), "scope", title, units, path, module=path)
        if namesake := self._namesake(group):
            del self.made[self.made.index(namesake, before)]
            group.units = [inner for unit in units for inner in (namesake.units if unit is namesake else [unit])]
            group.module = namesake.module
        self.made.append(group)
        return [group]

    def _namesake(self, group: Group) -> Group | None:
        """An inner module that nothing tells from this one, as where a wrapper `decoder` holds the real `decoder`."""
        inner = [unit for unit in group.units if isinstance(unit, Group) and unit.kind == "scope"]
        if len(inner) != 1 or inner[0].title != group.title:
            return None
        classes = module_classes(self.analysis.wiring)
        return inner[0] if classes.get(inner[0].path) == classes.get(group.path) else None
