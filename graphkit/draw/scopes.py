"""Groups from the scopes that exporters write into names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, TypeAlias

from graphkit.draw.units import Group, Unit, hashed_id
from graphkit.infer.analysis import Analysis, Memo
from graphkit.ir import Node, Wiring
from graphkit.ir.modules import module_path

_MAX_DEPTH = 10
_MIN_MEMBERS = 3  # A box around fewer nodes hides less than it costs.
_WORTH_CACHING = 12
_GROUPS_BY_DEPTH = [Memo[Node, Any]() for _ in range(_MAX_DEPTH)]


# What lies in a scope, in order: nodes, and inner scopes with their paths.
_Tree: TypeAlias = "list[Node | tuple[str, _Tree]]"


def group_by_scope(
    nodes: Sequence[Node], boxed: Mapping[Node, Group], analysis: Analysis, owner: Group
) -> tuple[list[Unit], list[Group]]:
    """The top-level units of one graph's sorted nodes, and every group made. A node in `boxed` stands as its group."""
    scopes = dict(zip(nodes, map(module_path, nodes), strict=True))
    if not any(scopes.values()):
        return [boxed.get(node, node) for node in nodes], []
    _adopt_unnamed(scopes, analysis.wiring)
    trees: dict[str, _Tree] = {"": []}
    for node, scope in scopes.items():
        (trees.get(scope or "") or _branch(trees, scope or "")).append(node)
    grouping = _Grouping(boxed, analysis, owner)
    return grouping.units(trees[""]), grouping.made[::-1]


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

    def __init__(self, boxed: Mapping[Node, Group], analysis: Analysis, owner: Group) -> None:
        self.boxed, self.analysis, self.owner = boxed, analysis, owner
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
        if scope == (path, tree):
            self.made += made
        else:
            start, units = len(self.made), self._scope(path, tree)
            kept[first] = (path, tree), units, self.made[start:]
        return list(units)

    def _scope(self, path: str, tree: _Tree) -> list[Unit]:
        """A scope that holds only a few nodes, or only another scope, dissolves."""
        title, before = path.rpartition("/")[2], len(self.made)
        units = self.units(tree)
        if len(self.made) == before and len(units) < _MIN_MEMBERS:
            return units
        if len(units) == 1:
            self.made[-1] = replace(self.made[-1], title=f"{title}/{self.made[-1].title}")
        else:
            self.made.append(Group(hashed_id("g", self.owner.id, path), "scope", title, units, path))
        return [self.made[-1]]


def _adopt_unnamed(scopes: dict[Node, str | None], wiring: Wiring) -> None:
    """Exporters leave helper nodes without a scope; each joins the scope that all its neighbours share."""
    known = set(scopes.values())
    if None not in known:
        return
    for node in reversed([node for node, scope in scopes.items() if scope is None]):
        if node.handle in known:
            scopes[node] = node.handle
            continue
        around = {scopes.get(consumer) or "" for value in wiring.writes[node] if value for consumer in value.consumers}
        if around and "" not in around:
            producers = (scopes.get(value.producer) for value in wiring.reads[node] if value and value.producer)
            around.update(scope for scope in producers if scope is not None)
            levels = zip(*(scope.split("/") for scope in around), strict=False)
            scopes[node] = "/".join(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))
