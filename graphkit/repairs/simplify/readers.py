"""The readers of a value that has many."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from graphkit.ir import Node


class ManyReaders:
    """Stands in for the list in `Value.consumers`. Searching that for each reader that goes is quadratic."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._counts = Counter(nodes)
        self._total = self._counts.total()

    def __len__(self) -> int:
        return self._total

    def __iter__(self) -> Iterator[Node]:
        return self._counts.elements()

    def __getitem__(self, position: int) -> Node:
        return next(islice(self, position, None))

    def append(self, node: Node) -> None:
        self._counts[node] = self._counts.get(node, 0) + 1
        self._total += 1

    def remove(self, node: Node) -> None:
        if (count := self._counts.pop(node)) > 1:
            self._counts[node] = count - 1
        self._total -= 1
