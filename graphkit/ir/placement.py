"""The module of every node of a document, those that do not state one included."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

from graphkit.ir.graph import Node
from graphkit.ir.module_names import common_path
from graphkit.ir.modules import module_path, stated_modules
from graphkit.ir.wiring import Wiring

_PLACED = WeakKeyDictionary[Wiring, dict[Node, str | None]]()


def module_paths(wiring: Wiring) -> Mapping[Node, str | None]:
    """Each node's `module_path`, or else the one that its neighbours give it; None where they do not."""
    if wiring not in _PLACED:
        paths = _PLACED[wiring] = {node: module_path(node) for scope in wiring.scopes for node in scope.order}
        if any(paths.values()):
            _adopt_unnamed(paths, wiring)
    return _PLACED[wiring]


def module_classes(wiring: Wiring) -> dict[str, str]:
    """Each module's full class name by its path, where the file states it."""
    classes: dict[str, str] = {}
    for node in wiring.nodes():
        if node.details and (stated := stated_modules(node)) and stated.path not in classes:
            classes.update(stated.classes)
    return classes


def _adopt_unnamed(paths: dict[Node, str | None], wiring: Wiring) -> None:
    """Exporters leave helper nodes without a scope; each joins the scope that all its neighbours share."""
    known = set(paths.values())
    for node in reversed([node for node, path in paths.items() if path is None]):
        if node.handle in known:
            paths[node] = node.handle
            continue
        around = {paths.get(consumer) or "" for value in wiring.writes[node] if value for consumer in value.consumers}
        if around and "" not in around:
            producers = (paths.get(value.producer) for value in wiring.reads[node] if value and value.producer)
            paths[node] = common_path(around | {path for path in producers if path is not None})
