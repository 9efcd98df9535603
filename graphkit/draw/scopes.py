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
    top = Group("", "scope", "")
    groups = {"": top}
    for node, scope in scopes.items():
        group = groups.get(scope or "") or _make_groups(groups, scope or "")
        group.units.append(boxed.get(node, node))
    made = list(dict.fromkeys(groups.values()))
    for group in reversed(made):
        group.units = [kept for unit in group.units for kept in _without_trivial(unit)]
    kept_groups = [group for group in made if group is not top and group.units]
    for group in kept_groups:
        group.id = hashed_id("g", owner.id, group.path)
    return top.units, kept_groups


def _make_groups(groups: dict[str, Group], scope: str) -> Group:
    group, path = groups[""], ""
    for level in [level for level in scope.split("/") if level][:_MAX_DEPTH]:
        path = f"{path}/{level}" if path else level
        if path not in groups:
            groups[path] = Group("", "scope", level, path=path)
            group.units.append(groups[path])
        group = groups[path]
    groups[scope] = group
    return group


def _without_trivial(unit: Unit) -> list[Unit]:
    """What stands for `unit` in its parent. A group that is dropped is left empty."""
    if not isinstance(unit, Group) or unit.kind != "scope":
        return [unit]
    inner = [member for member in unit.units if isinstance(member, Group) and member.kind == "scope"]
    if len(unit.units) == 1 and inner:
        inner[0].title = f"{unit.title}/{inner[0].title}"
    elif inner or len(unit.units) >= _MIN_MEMBERS:
        return [unit]
    units, unit.units = unit.units, []
    return units


def _adopt_unnamed(scopes: dict[Node, str | None], wiring: Wiring) -> None:
    """Exporters leave helper nodes without a scope; each joins the scope that all its neighbours share."""
    known = set(scopes.values())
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
