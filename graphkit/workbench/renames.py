"""What the values of one step are called after later ones."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise

from graphkit.ir import Document, Graph


def later_names(documents: Iterable[Document], names: Iterable[str]) -> dict[str, str]:
    """What the last document calls the values that have `names` in the first. Those that are gone are left out."""
    current = {name: name for name in names}
    for before, after in pairwise(dict(_places(document)) for document in documents):
        old, new = set(before.values()), set(after.values())
        renamed = {name: after[place] for place, name in before.items() if place in after and after[place] not in old}
        followed = {first: name if name in new else renamed.get(name) for first, name in current.items()}
        current = {first: name for first, name in followed.items() if name}
    return current


def _places(document: Document) -> Iterator[tuple[Hashable, str]]:
    """Each name, by what a rename leaves as it was: the node that writes it, its numbers, or its input's position."""
    graphs: list[tuple[Hashable, Graph]] = [(None, document.graph)]
    for owner, graph in graphs:
        yield from (((owner, len(graph.inputs), at), port.name) for at, port in enumerate(graph.inputs))
        yield from (
            ((owner, at, id(one.store or one.proto), "weight"), one.name) for at, one in enumerate(graph.initializers)
        )
        for node in graph.nodes:
            yield from (((node.uid, node.op, at), name) for at, name in enumerate(node.outputs))
            graphs += [((node.uid, at), inner) for at, (_, inner) in enumerate(node.subgraphs())]
