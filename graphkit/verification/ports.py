"""Pairing the ports of two models after renames, exposed values and cuts: what inputs and outputs have in common."""

from collections.abc import Container, Iterator, Sequence

from graphkit.diff.matching import Matching
from graphkit.ir import Value, ValueInfo
from graphkit.ir.ordering import grouped
from graphkit.messages import listed


class PortPairs(dict[int, int]):
    """Positions on one side to those on the other, one to one; what is paired first stays."""

    def __init__(self, olds: Sequence[ValueInfo], news: Sequence[ValueInfo]) -> None:
        super().__init__()
        self._olds, self._news = old_names, new_names = [port.name for port in olds], [port.name for port in news]
        # An edit keeps the message that a port was read from, whatever it does to the name.
        self._by(*([None if port.proto is None else id(port.proto) for port in ports] for ports in (olds, news)))
        renumbered = len(olds) == len(news) and set(old_names) != set(new_names)
        self._by([None if renumbered and name.isdigit() else name for name in old_names], new_names)

    def finish(self, old_partners: Sequence[Value | None], news: Sequence[Value], inner: Container[int]) -> None:
        """Pairs the rest as the matching does, then in order if they are as many; but not the `inner` values' ports."""
        self._by(old_partners, [None if place in inner else value for place, value in enumerate(news)])
        olds, free = self.left(), [new for new in self.right() if new not in inner]
        if len(olds) == len(free):
            self.update(zip(olds, free, strict=True))

    def left(self) -> list[int]:
        return [place for place in range(len(self._olds)) if place not in self]

    def right(self) -> list[int]:
        return sorted(set(range(len(self._news))).difference(self.values()))

    def names(self) -> dict[str, str]:
        """The second side's names, to those of their partners."""
        return {self._news[new]: self._olds[old] for old, new in self.items()}

    def caveats(self, port: str, shared: Container[str], *, is_shifted: bool = False) -> Iterator[str]:
        """What breaks callers. `shared` are the names that both models take."""
        news = [self[old] for old in sorted(self)]
        if is_shifted or news != sorted(news):
            order = listed(map(repr, self._news))
            yield f"the order of the {port}s changed to {order}, which breaks callers that go by position"
        for new, old in self.names().items():
            if new != old and not new.isdigit() and (new in shared or old in shared):
                yield f"the {port} {old!r} is now {new!r}, and callers that go by name get another {port} than before"

    def _by(self, old_keys: Sequence[object], new_keys: Sequence[object]) -> None:
        free = grouped(reversed(self.right()), new_keys.__getitem__)
        for old in self.left():
            if old_keys[old] is not None and free.get(old_keys[old]):
                self[old] = free[old_keys[old]].pop()


def inner_values(matching: Matching, ports: Sequence[Value], places: list[int]) -> dict[int, Value]:
    """For the second model's ports at these places, the values inside the first's main graph that they stand for."""
    named = {value.name: value for value in matching.before.main.values if value.producer} if places else {}

    def find(port: Value) -> Value | None:
        if not matching.one_is_an_edit:
            return None if port.name.isdigit() else named.get(port.name)
        found = _read_in_its_place(matching, port) if port.origin == "input" else matching.old_values.get(port)
        return found if found and found.producer else named.get(port.name)

    return {place: old for place in places if (old := find(ports[place])) and old.scope is matching.before.main}


def _read_in_its_place(matching: Matching, port: Value) -> Value | None:
    operands = {
        old
        for node in port.consumers
        if node in matching.old_nodes
        for old, new in zip(matching.before.reads[matching.old_nodes[node]], matching.after.reads[node], strict=False)
        if new is port
    }
    return operands.pop() if len(operands) == 1 else None
