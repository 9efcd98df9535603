"""The one way to rewrite a graph: build patches, then apply them as a batch."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from graphkit.ir.graph import Attribute, Document, Graph, Node


@dataclass(frozen=True, slots=True)
class Patch:
    """Edits that stand or fall together; `+` joins patches. Nodes and graphs are named by identity, at any depth."""

    replacements: tuple[tuple[Node, tuple[Node, ...]], ...] = ()
    insertions: tuple[tuple[Node, tuple[Node, ...]], ...] = ()
    graph_edits: tuple[tuple[Graph, Callable[[Graph], Graph]], ...] = ()
    document_edits: tuple[Callable[[Document], Document], ...] = ()

    @classmethod
    def replace(cls, node: Node, *new: Node) -> "Patch":
        """With no new nodes, removes `node`."""
        return cls(replacements=((node, new),))

    @classmethod
    def insert_after(cls, node: Node, *new: Node) -> "Patch":
        """Does not clash with another patch that replaces `node`."""
        return cls(insertions=((node, new),))

    @classmethod
    def edit_graph(cls, graph: Graph, edit: Callable[[Graph], Graph]) -> "Patch":
        """For ports, initializers and order. `edit` is handed the graph with its node edits already made."""
        return cls(graph_edits=((graph, edit),))

    @classmethod
    def edit_document(cls, edit: Callable[[Document], Document]) -> "Patch":
        """For opsets, the IR version and functions; runs last."""
        return cls(document_edits=(edit,))

    def __add__(self, other: "Patch") -> "Patch":
        return Patch(
            self.replacements + other.replacements,
            self.insertions + other.insertions,
            self.graph_edits + other.graph_edits,
            self.document_edits + other.document_edits,
        )


def apply_patches(document: Document, patches: Iterable[Patch]) -> Document:
    """A new document that shares all that is untouched; the same object if nothing changed.

    A patch that replaces a node which an earlier one replaced is skipped whole: it was built for a graph that is gone.
    """
    batch = _Batch()
    for patch in patches:
        batch.add(patch)
    return batch.rewrite(document)


class _Batch:
    def __init__(self) -> None:
        self.replacements: dict[Node, tuple[Node, ...]] = {}
        self.insertions: dict[Node, list[Node]] = defaultdict(list)
        self.graph_edits: dict[Graph, list[Callable[[Graph], Graph]]] = defaultdict(list)
        self.document_edits: list[Callable[[Document], Document]] = []

    def add(self, patch: Patch) -> None:
        if any(node in self.replacements for node, _ in patch.replacements):
            return
        self.replacements.update(patch.replacements)
        for node, new in patch.insertions:
            self.insertions[node] += new
        for graph, edit in patch.graph_edits:
            self.graph_edits[graph].append(edit)
        self.document_edits += patch.document_edits

    def rewrite(self, document: Document) -> Document:
        graph = self._graph(document.graph)
        functions = tuple(
            function if (body := self._graph(function.body)) is function.body else replace(function, body=body)
            for function in document.functions
        )
        if graph is not document.graph or functions != document.functions:
            document = replace(document, graph=graph, functions=functions)
        for edit in self.document_edits:
            document = edit(document)
        return document

    def _graph(self, graph: Graph) -> Graph:
        listed: list[Node] = []
        for node in graph.nodes:
            if node in self.replacements:
                listed += self.replacements[node]
            else:
                listed.append(node)
            if node in self.insertions:
                listed += self.insertions[node]
        nodes = tuple([self._nested(node) if node.attributes else node for node in listed])
        edited = graph if nodes == graph.nodes else replace(graph, nodes=nodes)
        for edit in self.graph_edits.get(graph, ()):
            edited = edit(edited)
        return edited

    def _nested(self, node: Node) -> Node:
        return map_subgraphs(node, self._graph)


def map_subgraphs(node: Node, rewrite: Callable[[Graph], Graph]) -> Node:
    """The node with each directly nested graph rewritten; the same object if none changed."""
    changed: dict[int, Attribute] = {}
    for position, attribute in enumerate(node.attributes):
        if before := attribute.graphs:
            after = tuple(rewrite(graph) for graph in before)
            if after != before:
                changed[position] = replace(attribute, value=after[0] if attribute.kind == "graph" else after)
    if not changed:
        return node
    return replace(node, attributes=tuple(changed.get(position, old) for position, old in enumerate(node.attributes)))
