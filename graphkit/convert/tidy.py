"""Removes dead nodes from freshly lowered graphs, and renames their values. Every name in them is unique."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from graphkit.ir import Graph, Node, ValueInfo, map_subgraphs


def prune(nodes: Sequence[Node], needed: set[str]) -> tuple[Node, ...]:
    """The nodes that the `needed` names depend on. Adds each name that they read to `needed`."""

    def prune_subgraph(graph: Graph) -> Graph:
        needed.update(port.name for port in graph.outputs)
        return replace(graph, nodes=prune(graph.nodes, needed))

    kept = []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(map_subgraphs(node, prune_subgraph))
    return tuple(reversed(kept))


def rename(nodes: Iterable[Node], names: Mapping[str, str]) -> tuple[Node, ...]:
    def each(old: Iterable[str]) -> tuple[str, ...]:
        return tuple([names.get(name, name) for name in old])

    def ports(old: Iterable[ValueInfo]) -> tuple[ValueInfo, ...]:
        return tuple(replace(port, name=names.get(port.name, port.name)) for port in old)

    def subgraph(graph: Graph) -> Graph:
        return replace(
            graph, nodes=rename(graph.nodes, names), inputs=ports(graph.inputs), outputs=ports(graph.outputs)
        )

    return tuple(
        replace(map_subgraphs(node, subgraph), inputs=each(node.inputs), outputs=each(node.outputs)) for node in nodes
    )
