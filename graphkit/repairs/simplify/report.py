"""What `simplify` tells of its work: a line for each rule."""

from collections import Counter, defaultdict

from graphkit.ir import Document, Node
from graphkit.messages import counted, listed

_SHOWN_OPERATORS = 4


class Report:
    """`left` counts the nodes that no rule was tried on, by what is wrong with them."""

    def __init__(self) -> None:
        self.total, self.latest = 0, ""
        self.left: Counter[str] = Counter()
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._examples: dict[str, Node] = {}

    def add(self, name: str, count: int, kind: str) -> None:
        if count:
            self.total, self.latest = self.total + count, name
            self._counts[name][kind] += count

    def note(self, name: str, node: Node) -> None:
        self.add(name, 1, node.op)
        self._examples.setdefault(name, node)

    def lines(self, before: Document, after: Document) -> list[str]:
        lines = [f"{name}: {self._work(name)}" for name in self._counts]
        if self._examples and (fixed := _fixed_inputs(before)):
            lines.append(f"the sizes of {listed(map(repr, fixed))} may be built in now; change them in the original")
        for fault, count in self.left.items():
            verb = "it is" if count == 1 else "they are"
            lines += [f"left {counted(count, 'node')} alone, as {verb} {fault}; try fix() first"] if count else []
        old, new = (sum(len(graph.nodes) for graph in document.graphs()) for document in (before, after))
        return [*lines, f"{counted(old, 'node')} became {new:,}" if self.total else "found nothing to simplify"]

    def _work(self, name: str) -> str:
        counts = self._counts[name]
        if name not in self._examples:
            return listed(counted(count, noun) for noun, count in counts.items())
        example = self._examples[name]
        if counts.total() == 1:
            return example.label
        ops = listed((f"{count:,} {op}" for op, count in counts.most_common()), limit=_SHOWN_OPERATORS)
        return f"{ops}, first at {example.handle!r}"


def _fixed_inputs(document: Document) -> list[str]:
    weights = {tensor.name for tensor in document.graph.initializers}
    shapes = {port.name: port.type.shape for port in document.graph.inputs if port.name not in weights}
    return [name for name, shape in shapes.items() if shape and all(isinstance(size, int) for size in shape)]
