"""Fresh names for values and nodes."""

from collections.abc import Iterable

from graphkit.ir.graph import Document


class Namespace:
    """Hands out names that clash with nothing taken, nor with each other."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._suffixes: dict[str, int] = {}

    @classmethod
    def of(cls, document: Document) -> "Namespace":
        """Avoids every value and node name in the document."""
        taken: set[str] = set()
        for graph in document.graphs():
            taken.update(info.name for info in (*graph.inputs, *graph.outputs, *graph.value_info))
            taken.update(tensor.name for tensor in graph.initializers)
            for node in graph.nodes:
                taken.update(node.inputs, node.outputs, (node.name,))
        return cls(taken)

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def fresh(self, hint: str) -> str:
        name = hint
        while not name or name in self._taken:
            suffix = self._suffixes[hint] = self._suffixes.get(hint, 0) + 1
            name = f"{hint}_{suffix}"
        self._taken.add(name)
        return name
