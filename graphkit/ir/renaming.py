"""Renaming values: by name in nodes that are not wired yet, and by identity in a wired graph."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from graphkit.ir.editor import GraphEdit, Patch, map_subgraphs
from graphkit.ir.graph import Graph, Node, ValueInfo
from graphkit.ir.wiring import Scope, Value, Wiring


def renamed(node: Node, rename: Callable[[str], str]) -> Node:
    """The node with every value's name passed through `rename`, in its subgraphs too."""

    def names(old: Iterable[str]) -> tuple[str, ...]:
        return tuple([name and rename(name) for name in old])

    def infos(old: Iterable[ValueInfo]) -> tuple[ValueInfo, ...]:
        return tuple(replace(info, name=rename(info.name)) for info in old)

    def graph(old: Graph) -> Graph:
        return replace(
            old,
            nodes=tuple(renamed(inner, rename) for inner in old.nodes),
            inputs=infos(old.inputs),
            outputs=infos(old.outputs),
            value_info=infos(old.value_info),
            initializers=tuple(replace(tensor, name=rename(tensor.name)) for tensor in old.initializers),
        )

    return map_subgraphs(replace(node, inputs=names(node.inputs), outputs=names(node.outputs)), graph)


def rename_values(wiring: Wiring, names: Mapping[Value, str]) -> Patch:
    """Renames each value where it is defined, read, returned and declared. Its namesakes stay as they are."""

    def spelled(values: Iterable[Value | None]) -> tuple[str, ...]:
        return tuple(names.get(value, value.name) if value else "" for value in values)

    touched = dict.fromkeys(node for value in names for node in (value.producer, *value.consumers) if node)
    replacements = tuple(
        (node, (replace(node, inputs=spelled(wiring.reads[node]), outputs=spelled(wiring.writes[node])),))
        for node in touched
    )
    scopes = [scope for scope in wiring.scopes if any(value in names for value in (*scope.values, *scope.captures))]
    return Patch(replacements, graph_edits=tuple((scope.graph, _declarations(scope, names)) for scope in scopes))


def _declarations(scope: Scope, names: Mapping[Value, str]) -> GraphEdit:
    def ports(infos: tuple[ValueInfo, ...], values: list[Value]) -> dict[int, ValueInfo | None]:
        return {at: replace(infos[at], name=names[value]) for at, value in enumerate(values) if value in names}

    edit = GraphEdit(inputs=ports(scope.graph.inputs, scope.inputs), outputs=ports(scope.graph.outputs, scope.results))
    spellings: dict[str, set[str]] = {}
    for value in (*scope.values, *scope.captures):
        spellings.setdefault(value.name, set()).add(names.get(value, value.name))
        if value.tensor is not None and value.scope is scope and value in names:
            edit.initializers[value.tensor] = replace(value.tensor, name=names[value])
    for info in scope.graph.value_info:
        new, *others = spellings.get(info.name, {info.name})
        if others or new != info.name:
            # Where namesakes part, there is no telling which of them a declaration was about.
            edit.value_info[info.name] = None if others else replace(info, name=new)
    return edit
