"""Pairing the ports of two models after renames, exposed values and cuts: what inputs and outputs have in common."""

from collections.abc import Container, Iterator, Mapping, Sequence

from graphkit.diff.matching import Matching
from graphkit.ir import Value, ValueInfo
from graphkit.messages import listed


class PortPairs(dict[int, int]):
    """Positions on one side to those on the other, one to one; what is paired first stays."""

    def __init__(self, olds: Sequence[ValueInfo], news: Sequence[ValueInfo]) -> None:
        super().__init__()
        self._counts, self._taken = (len(olds), len(news)), set[int]()
        # An edit keeps the message that a port was read from, whatever it does to the name.
        self.by(*([None if port.proto is None else id(port.proto) for port in ports] for ports in (olds, news)))
        old_names, new_names = [port.name for port in olds], [port.name for port in news]
        renumbered = len(olds) == len(news) and set(old_names) != set(new_names)
        self.by([None if renumbered and name.isdigit() else name for name in old_names], new_names)

    def by(self, old_keys: Sequence[object], new_keys: Sequence[object]) -> None:
        free: dict[object, list[int]] = {}
        for new in reversed(self.right()):
            free.setdefault(new_keys[new], []).append(new)
        for old in self.left():
            if old_keys[old] is not None and free.get(old_keys[old]):
                self[old] = free[old_keys[old]].pop()
                self._taken.add(self[old])

    def finish(self, old_partners: Sequence[Value | None], news: Sequence[Value], inner: Container[int]) -> None:
        """Pairs the rest as the matching does, then in order if they are as many; but not the `inner` values' ports."""
        self.by(old_partners, [None if place in inner else value for place, value in enumerate(news)])
        olds, free = self.left(), [new for new in self.right() if new not in inner]
        if len(olds) == len(free):
            self.update(zip(olds, free, strict=True))
            self._taken.update(free)

    def left(self) -> list[int]:
        return [place for place in range(self._counts[0]) if place not in self]

    def right(self) -> list[int]:
        return [place for place in range(self._counts[1]) if place not in self._taken]

    def is_reordered(self) -> bool:
        news = [self[old] for old in sorted(self)]
        return news != sorted(news)


class InnerValues:
    """Finds the value inside the first model's main graph that a port of the second stands for."""

    def __init__(self, matching: Matching) -> None:
        self._matching = matching
        self._named = {value.name: value for value in matching.before.main.values if value.producer}

    def behind(self, ports: Sequence[Value], places: list[int]) -> dict[int, Value]:
        return {place: value for place in places if (value := self._find(ports[place]))}

    def _find(self, port: Value) -> Value | None:
        if not self._matching.one_is_an_edit:
            return None if port.name.isdigit() else self._named.get(port.name)
        found = self._read_in_its_place(port) if port.origin == "input" else self._matching.old_values.get(port)
        if found is None or found.producer is None:
            found = self._named.get(port.name)
        return found if found and found.scope is self._matching.before.main else None

    def _read_in_its_place(self, port: Value) -> Value | None:
        before, after, old_nodes = self._matching.before, self._matching.after, self._matching.old_nodes
        operands = {
            old
            for consumer in port.consumers
            if consumer in old_nodes
            for old, new in zip(before.reads[old_nodes[consumer]], after.reads[consumer], strict=False)
            if new is port
        }
        return operands.pop() if len(operands) == 1 else None


def order_caveat(ports: str, names: list[str]) -> str:
    return f"the order of the {ports} changed to {listed(map(repr, names))}, which breaks callers that go by position"


def name_caveats(port: str, sources: Mapping[str, str], shared: set[str]) -> Iterator[str]:
    for name, source in sources.items():
        if name != source and not name.isdigit() and (name in shared or source in shared):
            yield f"the {port} {source!r} is now {name!r}, and callers that go by name get another {port} than before"
