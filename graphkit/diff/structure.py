"""Pairing nodes by what they compute and what they are wired to, when names are no guide.

Pairs spread along edges from values known to correspond. Each such link is tried with the surest step first, and a less
sure step runs only when no surer one is left anywhere. A value joins few links and look-ahead is bounded, so the work
is linear.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice
from typing import TypeAlias, TypeVar

from graphkit.diff.contents import Contents, constant_tensor
from graphkit.ir import Node, Tensor, Value, Wiring
from graphkit.ir.ordering import grouped
from graphkit.ops.traits import COMMUTATIVE

T = TypeVar("T")
Link: TypeAlias = tuple[Value, Value]
NodeKey: TypeAlias = Callable[["Unmatched", Node], Hashable]

_LINKS_PER_VALUE = 3
_LOOK_AHEAD = 24
_DISTINCTIVE_WEIGHT = 8  # Elements; smaller constants recur by chance.


class Unmatched:
    """The nodes of one graph that have no partner yet."""

    def __init__(self, wiring: Wiring, nodes: Iterable[Node], contents: Contents) -> None:
        self.wiring, self.contents = wiring, contents
        self.free = dict.fromkeys(nodes)
        self._consumers: dict[Value, list[Node]] = defaultdict(list)
        for node in self.free:
            for value in dict.fromkeys(wiring.needs(node)):
                self._consumers[value].append(node)

    def producer(self, value: Value) -> list[Node]:
        return [value.producer] if value.producer is not None and value.producer in self.free else []

    def consumers(self, value: Value) -> list[Node]:
        return [node for node in self._consumers.get(value, ()) if node in self.free]

    def weights(self, node: Node) -> list[Tensor | None]:
        return list(map(constant_tensor, self.wiring.reads[node]))

    def with_distinctive_weights(self) -> list[Node]:
        return [node for node in self.free if any(w and w.size >= _DISTINCTIVE_WEIGHT for w in self.weights(node))]

    def upstream(self, value: Value) -> list[Node]:
        """The nearest free nodes that feed `value`, nearest first."""
        return self._nearby(value, self.producer, self.wiring.reads)

    def downstream(self, value: Value) -> list[Node]:
        def first_consumers(start: Value) -> Iterator[Node]:
            return (node for node in islice(self._consumers.get(start, ()), _LOOK_AHEAD) if node in self.free)

        return self._nearby(value, first_consumers, self.wiring.writes)

    @staticmethod
    def _nearby(
        start: Value, step: Callable[[Value], Iterable[Node]], onward: dict[Node, tuple[Value | None, ...]]
    ) -> list[Node]:
        found = list(step(start))
        for node in found:
            for value in onward[node][:_LOOK_AHEAD]:
                if value is not None and len(found) < _LOOK_AHEAD:
                    found += [other for other in step(value) if other not in found]
        return [node for node in found if node.op != "Constant"]


def _by_content(side: Unmatched, node: Node) -> Hashable:
    return side.contents.signature(node, side.wiring)


def _by_content_and_name(side: Unmatched, node: Node) -> Hashable:
    return _by_content(side, node), node.outputs


def _by_operator(side: Unmatched, node: Node) -> Hashable:
    return node.domain, node.op


def _by_surroundings(side: Unmatched, node: Node) -> Hashable:
    """The operator, its weights' shapes and the operators that read it."""
    shapes = tuple(tensor and tensor.shape for tensor in side.weights(node))
    consumers = frozenset(consumer.op for value in side.wiring.writes[node] if value for consumer in value.consumers)
    return node.domain, node.op, shapes, consumers


class StructureMatcher:
    """Pairs the free nodes of two graphs that have the same operator."""

    def __init__(self, before: Unmatched, after: Unmatched) -> None:
        self._before, self._after = before, after
        self._pairs: dict[Node, Node] = {}
        self._steps = (self._pair_identical, self._pair_same_operator, self._pair_in_order, self._bridge)
        self._queues: list[deque[Link]] = [deque() for _ in self._steps]
        self._linked: set[Link] = set()
        self._link_counts: Counter[Value] = Counter()

    def match(self, values: Iterable[Link], nodes: Iterable[tuple[Node, Node]]) -> dict[Node, Node]:
        """New pairs, grown from the values and nodes that are paired already."""
        for old, new in values:
            self._link(old, new)
        for old_node, new_node in nodes:
            self._link_ports(old_node, new_node)
        self._pair_unique(self._before.with_distinctive_weights(), self._after.with_distinctive_weights(), _by_content)
        self._spread()
        self._pair_unique(list(self._before.free), list(self._after.free), _by_content_and_name)
        self._spread()
        return self._pairs

    def _spread(self) -> None:
        before, after, queues = self._before, self._after, self._queues
        while before.free and after.free:
            level = next((level for level, queue in enumerate(queues) if queue), None)
            if level is None:
                return
            old, new = link = queues[level].popleft()
            self._steps[level](old, new)
            is_open = any(near(before, old) and near(after, new) for near in (Unmatched.producer, Unmatched.consumers))
            if is_open and level + 1 < len(queues):
                queues[level + 1].append(link)

    def _pair_identical(self, old: Value, new: Value) -> None:
        self._pair_unique(self._before.producer(old), self._after.producer(new), _by_content)
        self._pair_unique(self._before.consumers(old), self._after.consumers(new), _by_content)

    def _pair_same_operator(self, old: Value, new: Value) -> None:
        self._pair_unique(self._before.producer(old), self._after.producer(new), _by_operator)
        for key in (_by_operator, _by_surroundings):
            self._pair_unique(self._before.consumers(old), self._after.consumers(new), key)

    def _pair_in_order(self, old: Value, new: Value) -> None:
        for key in (_by_content_and_name, _by_content, _by_surroundings, _by_operator):
            for olds, news in self._shared_groups(self._before.consumers(old), self._after.consumers(new), key):
                for old_node, new_node in zip(olds, news, strict=False):
                    self._pair(old_node, new_node)

    def _bridge(self, old: Value, new: Value) -> None:
        """Steps over inserted, removed or replaced nodes to the nearest two that are alike."""
        for nearby in (Unmatched.downstream, Unmatched.upstream):
            olds, news = nearby(self._before, old), nearby(self._after, new)
            distance = {node: place for nodes in (olds, news) for place, node in enumerate(nodes)}
            candidates = [
                (distance[first[0]] + distance[second[0]] + penalty, first[0], second[0])
                for penalty, key in ((0, _by_content), (2, _by_operator))
                for first, second in self._shared_groups(olds, news, key)
            ]
            if candidates:
                self._pair(*min(candidates, key=lambda candidate: candidate[0])[1:])

    def _shared_groups(self, olds: list[Node], news: list[Node], key: NodeKey) -> list[tuple[list[Node], list[Node]]]:
        if not olds or not news:
            return []
        firsts = grouped(olds, lambda node: key(self._before, node))
        seconds = grouped(news, lambda node: key(self._after, node))
        return [(group, seconds[shared]) for shared, group in firsts.items() if shared in seconds]

    def _pair_unique(self, olds: list[Node], news: list[Node], key: NodeKey) -> None:
        for firsts, seconds in self._shared_groups(olds, news, key):
            if len(firsts) == len(seconds) == 1:
                self._pair(firsts[0], seconds[0])

    def _pair(self, old: Node, new: Node) -> None:
        self._pairs[old] = new
        del self._before.free[old], self._after.free[new]
        self._link_ports(old, new)

    def _link_ports(self, old: Node, new: Node) -> None:
        old_reads, new_reads = self._before.wiring.reads[old], self._after.wiring.reads[new]
        if old.op in COMMUTATIVE and _sources(old_reads) == _sources(new_reads)[::-1] != _sources(new_reads):
            new_reads = new_reads[::-1]
        for olds, news in ((self._before.wiring.writes[old], self._after.wiring.writes[new]), (old_reads, new_reads)):
            for old_value, new_value in zip(olds, news, strict=False):
                if old_value is not None and new_value is not None:
                    self._link(old_value, new_value)

    def _link(self, old: Value, new: Value) -> None:
        if constant_tensor(old) or constant_tensor(new):
            # Consumers that share a constant have nothing else in common.
            self._pair_unique(self._before.producer(old), self._after.producer(new), _by_operator)
            return
        counts = self._link_counts
        if (old, new) not in self._linked and max(counts[old], counts[new]) < _LINKS_PER_VALUE:
            self._linked.add((old, new))
            counts[old] += 1
            counts[new] += 1
            self._queues[0].append((old, new))


def _sources(operands: tuple[Value | None, ...]) -> list[str]:
    return [
        "Constant" if constant_tensor(value) else value.producer.op if value and value.producer else ""
        for value in operands
    ]
