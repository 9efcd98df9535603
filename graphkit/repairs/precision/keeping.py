"""What the user's `keep=` means: nodes, values, scopes and operator types."""

from collections.abc import Collection, Iterator
from typing import Any

from graphkit.errors import GraphkitError
from graphkit.ir import Node, Wiring
from graphkit.ir.module_names import module_name, paths_named
from graphkit.ir.placement import module_paths
from graphkit.messages import did_you_mean
from graphkit.runtime.schemas import known_operators


def kept_nodes(wiring: Wiring, keep: Any) -> dict[Node, str]:
    """Each node with the name that chose it. A Loop, an If or a call brings along all that is inside it."""
    names = _listed_names(keep)
    called: dict[str, list[Node]] = {}
    for node in wiring.nodes() if names else ():
        for name in _names(wiring, node):
            called.setdefault(name, []).append(node)
    kept: dict[Node, str] = {}
    for name in names:
        pending = [*called.get(name, ()), *_nodes_of_module(wiring, name, in_full=name in called)]
        # A list of operator types may serve many models.
        if not pending and not any(name in operators for operators in known_operators().values()):
            advice = did_you_mean(name, [*called, *map(module_name, filter(None, set(module_paths(wiring).values())))])
            raise GraphkitError(f"there is no node, value, scope or operator type {name!r}{advice}")
        for node in pending:
            if node not in kept:
                kept[node], callee = name, wiring.callee(node)
                bodies = [wiring.bodies[callee]] if callee else wiring.children.get(node, ())
                pending += [inner for body in bodies for inner in body.graph.nodes]
    return kept


def _listed_names(keep: Any) -> list[str]:
    """Any collection will do, such as the `node` column of `blame()`."""
    names = [] if keep is None else list(keep) if isinstance(keep, Collection) and not isinstance(keep, str) else [keep]
    if not all(isinstance(name, str) and name for name in names):
        raise GraphkitError(f"keep= takes names of nodes, values, scopes or operator types, not {keep!r}")
    return sorted(map(str, names))


def _names(wiring: Wiring, node: Node) -> Iterator[str]:
    yield from (node.name, node.op, *node.outputs, wiring.scope_of[node].path)
    yield from (value.name for value in wiring.reads[node] if value and value.producer is None)


def _nodes_of_module(wiring: Wiring, name: str, in_full: bool) -> list[Node]:
    """With `in_full`, the end of a module's name is not enough."""
    paths = {node: path for node, path in module_paths(wiring).items() if path}
    named = paths_named(name, paths.values())
    meant = tuple(f"{path}/" for path in named if not in_full or name in (path, module_name(path)))
    return [node for node, path in paths.items() if f"{path}/".startswith(meant)]
