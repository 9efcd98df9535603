"""Groups from the scopes that exporters write into names."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

from graphkit.draw.units import Group, Unit, hashed_id
from graphkit.ir import Node, Wiring

_MAX_DEPTH = 10
_MIN_MEMBERS = 3  # A box around fewer nodes hides less than it costs.
_DOTTED_MODULE = re.compile(r"[A-Za-z_]\w*(\.\w+)*\.[A-Za-z_]\w*")


def scope_of(node: Node) -> str | None:
    """Like "encoder/layer.0"; "" for a node that is named as top-level, and None where the names do not tell."""
    if node.details and (traced := node.detail("scope")):
        return _traced_scope(traced)
    name = node.name or (node.outputs[0] if node.outputs else "")
    scope, slash, _ = name.rpartition("/")
    if slash:
        return scope.strip("/")
    if "." in name and len(name) < 200 and _DOTTED_MODULE.fullmatch(name):
        return re.sub(r"\.(?!\d)", "/", name.rpartition(".")[0])
    return None


def _traced_scope(scope: str) -> str:
    """Recent prints repeat the whole path at each level: __module.a/__module.a.b."""
    levels = scope.split("/")
    outer = ["__module", *levels]
    return "/".join(level.removeprefix(f"{above}.") for level, above in zip(levels, outer, strict=False))


def group_by_scope(
    nodes: Sequence[Node], boxed: Mapping[Node, Group], wiring: Wiring, owner: Group
) -> tuple[list[Unit], list[Group]]:
    """The top-level units of one graph's sorted nodes, and every group made. A node in `boxed` stands as its group."""
    scopes = dict(zip(nodes, map(scope_of, nodes), strict=True))
    if not any(scopes.values()):
        return [boxed.get(node, node) for node in nodes], []
    _adopt_unnamed(scopes, wiring)
    tree = _Tree()
    for node, scope in scopes.items():
        (tree.groups.get(scope or "") or tree.make(scope or "")).units.append(boxed.get(node, node))
    kept = tree.without_trivial_groups()
    for group in kept:
        group.id = hashed_id("g", owner.id, group.path)
    return tree.top.units, kept


class _Tree:
    def __init__(self) -> None:
        self.top = Group("", "scope", "")
        self.groups = {"": self.top}
        self.parents: dict[Group, Group] = {}

    def make(self, scope: str) -> Group:
        outer, _, last = scope.rpartition("/")
        if last and outer in self.groups and scope.count("/") < _MAX_DEPTH and self.groups[outer].path == outer:
            return self._child(self.groups[outer], last)
        group = self.top
        for level in [level for level in scope.split("/") if level][:_MAX_DEPTH]:
            group = self._child(group, level)
        self.groups[scope] = group
        return group

    def _child(self, parent: Group, level: str) -> Group:
        path = f"{parent.path}/{level}" if parent.path else level
        if path not in self.groups:
            self.groups[path] = group = Group("", "scope", level, [], path)
            self.parents[group] = parent
            parent.units.append(group)
        return self.groups[path]

    def without_trivial_groups(self) -> list[Group]:
        """Dissolves the groups that hold only a few nodes or only another group, and gives the rest."""
        dissolved: dict[Unit, list[Unit]] = {}
        touched: set[Group] = set()
        for group in (*reversed(self.parents), self.top):
            if group in touched:
                group.units = [kept for unit in group.units for kept in dissolved.get(unit, (unit,))]
            if group is self.top or len(group.units) >= _MIN_MEMBERS:
                continue
            inner = [unit for unit in group.units if isinstance(unit, Group) and unit.kind == "scope"]
            if not inner or len(group.units) == 1:
                for only in inner:
                    only.title = f"{group.title}/{only.title}"
                dissolved[group] = group.units
                touched.add(self.parents[group])
        return [group for group in self.parents if group not in dissolved]


def _adopt_unnamed(scopes: dict[Node, str | None], wiring: Wiring) -> None:
    """Exporters leave helper nodes without a scope; each joins the scope that all its neighbours share."""
    known = set(scopes.values())
    if None not in known:
        return
    for node in reversed([node for node, scope in scopes.items() if scope is None]):
        if node.handle in known:
            scopes[node] = node.handle
            continue
        around = {scopes.get(reader) or "" for value in wiring.writes[node] if value for reader in value.readers}
        if around and "" not in around:
            writers = (scopes.get(value.producer) for value in wiring.reads[node] if value and value.producer)
            around.update(scope for scope in writers if scope is not None)
            levels = zip(*(scope.split("/") for scope in around), strict=False)
            scopes[node] = "/".join(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))
