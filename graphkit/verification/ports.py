"""Which input and output of one model is which of another, after renames, exposed values and cuts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphkit.diff.matching import Matching
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Fact, Value, ValueInfo, dtypes
from graphkit.messages import did_you_mean, listed
from graphkit.runtime.base import Feeds
from graphkit.verification.dataflow import Paths
from graphkit.verification.user_arrays import as_input, by_name, looks_like_sets


class _Pairs(dict[int, int]):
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

    def left(self) -> list[int]:
        return [place for place in range(self._counts[0]) if place not in self]

    def right(self) -> list[int]:
        return [place for place in range(self._counts[1]) if place not in self._taken]

    def in_order(self, news: list[int]) -> None:
        """Pairs what is left with `news`, if they are as many."""
        if len(olds := self.left()) == len(news):
            self.update(zip(olds, news, strict=True))
            self._taken.update(news)

    def is_reordered(self) -> bool:
        news = [self[old] for old in sorted(self)]
        return news != sorted(news)


class _InnerValues:
    """Finds the value inside the first model's main graph that a port of the second stands for."""

    def __init__(self, matching: Matching) -> None:
        self._matching = matching
        self._named = {value.name: value for value in matching.before.main.values if value.producer}
        self._old_nodes = {new: old for old, new in matching.nodes.items()}
        self._old_values = {new: old for old, new in matching.values.items()}

    def behind(self, port: Value) -> Value | None:
        if not self._matching.one_is_an_edit:
            return None if port.name.isdigit() else self._named.get(port.name)
        found = self._read_in_its_place(port) if port.origin == "input" else self._old_values.get(port)
        if found is None or found.producer is None:
            found = self._named.get(port.name)
        return found if found and found.scope is self._matching.before.main else None

    def _read_in_its_place(self, port: Value) -> Value | None:
        before, after = self._matching.before, self._matching.after
        operands = {
            old
            for reader in port.consumers
            if reader in self._old_nodes
            for old, new in zip(before.reads[self._old_nodes[reader]], after.reads[reader], strict=False)
            if new is port
        }
        return operands.pop() if len(operands) == 1 else None


class Inputs:
    """Feeds are keyed by the names of the `lead` model; `translated` gives them to the other.

    `cuts` are the other model's inputs that are inner values of the lead, as `extract` leaves them.
    """

    def __init__(self, lead: Analysis, other: Analysis, matching: Matching | None = None) -> None:
        self._lead, self._other = lead, other
        self._leading = {value.name: value for value in lead.wiring.main.inputs}
        self._following = {value.name: value for value in other.wiring.main.inputs}
        olds, news = (
            [value for value in ports.values() if value.tensor is None] for ports in (self._leading, self._following)
        )
        self._required = [value.name for value in olds]
        self._pairs = pairs = _Pairs(
            *([side.document.graph.inputs[v.position] for v in ports] for side, ports in ((lead, olds), (other, news)))
        )
        self.cuts: dict[str, Value] = {}
        if matching is not None and pairs.right():
            inner = _InnerValues(matching)
            self.cuts = {news[new].name: value for new in pairs.right() if (value := inner.behind(news[new]))}
            pairs.by([matching.values.get(old) for old in olds], [None if v.name in self.cuts else v for v in news])
        pairs.in_order([new for new in pairs.right() if news[new].name not in self.cuts])
        weights = (name for name, value in self._following.items() if value.tensor is not None)
        self.sources = {name: name for name in weights if name in self._leading}
        self.sources |= {news[new].name: olds[old].name for old, new in pairs.items()}

    def partners(self) -> dict[Value, Value]:
        """The lead's values, to the other model's inputs that they feed."""
        fed = {name: self._leading[source] for name, source in self.sources.items()} | self.cuts
        return {value: self._following[name] for name, value in fed.items()}

    def hints(self) -> dict[str, Fact]:
        """What the other model declares for each of the lead's inputs."""
        return {source: self._other.fact(self._following[name]) for name, source in self.sources.items()}

    def unmatched(self, given: Feeds) -> list[str]:
        """The other model's inputs that nothing feeds."""
        needed = (name for name, value in self._following.items() if value.tensor is None)
        return [name for name in needed if not (name in self.sources or name in self.cuts or name in given)]

    def leaves_out(self, given: Feeds) -> bool:
        return any(name not in given for name in self._required)

    def caveats(self) -> Iterator[str]:
        if self._pairs.is_reordered():
            yield _reordered("inputs", [name for name, value in self._following.items() if value.tensor is None])
        yield from _reused_names("input", self.sources, self._leading.keys() & self._following.keys())
        if self.cuts:
            yield f"the second model starts at {listed(map(repr, self.cuts))}, for which the first gave the numbers"

    def read_sets(self, inputs: Any) -> list[dict[str, Any]]:
        """One set of the user's inputs, or a list of sets. A list that can be one set, in order, is that."""
        if not looks_like_sets(inputs, len(self._required)):
            return [self.read(inputs)]
        takes_maps = any("map" in str(self._lead.fact(value).container) for value in self._leading.values())
        if not any(
            isinstance(item, Mapping) and (not takes_maps or item.keys() <= self._leading.keys()) for item in inputs
        ):
            try:
                return [self.read(inputs)]
            except GraphkitError:
                pass
        return [self.read(item) for item in inputs]

    def read(self, inputs: Any) -> dict[str, Any]:
        """The user's inputs: a mapping by name, a list in order, or the one array."""
        given = {}
        for name, item in by_name(inputs, self._required, "inputs").items():
            name = name if name in self._leading else self.sources.get(name, name)
            model, port = (
                (self._lead, self._leading.get(name))
                if name in self._leading
                else (self._other, self._following.get(name))
            )
            if port is None:
                raise GraphkitError(f"there is no input {name!r}{did_you_mean(str(name), self._leading)}")
            if name in self.cuts and name not in self._leading:
                raise GraphkitError(f"the first model computes {name!r} itself; give its inputs instead")
            if port.tensor is not None and name in self._leading and name not in self.sources.values():
                raise GraphkitError(f"{name!r} is a weight, which only one of the models takes as an input")
            given[name] = as_input(item, model.fact(port), name)
        return given

    def own(self, feeds: Feeds) -> Feeds:
        return {name: item for name, item in feeds.items() if name in self._leading}

    def translated(self, feeds: Feeds) -> Feeds:
        sources = ((value, self.sources.get(name, name)) for name, value in self._following.items())
        return {value.name: self._retyped(value, feeds[source]) for value, source in sources if source in feeds}

    def _retyped(self, port: Value, item: Any) -> Any:
        dtype = self._other.fact(port).dtype
        if dtype in (None, "object") or not isinstance(item, np.ndarray) or item.dtype == object:
            return item
        with np.errstate(all="ignore"):
            return item.astype(dtypes.to_numpy(dtype or ""), copy=False)


class Outputs:
    """`pairs` holds each value of the first model that is compared, with the second's output in its place.

    If the second model is a part of the first, those values include inner ones, and the outputs that it is `missing`
    are not lost but left out. `unmatched` are its outputs that stand for nothing in the first.
    """

    def __init__(self, matching: Matching, after: Analysis, is_cut: bool = False) -> None:
        olds, news = matching.before.main.results, matching.after.main.results
        self._places = places = _Pairs(matching.before.document.graph.outputs, after.document.graph.outputs)
        inner = _InnerValues(matching) if places.left() else None
        behind = {new: value for new in places.right() if inner and (value := inner.behind(news[new]))}
        behind = {new: value for new, value in behind.items() if value not in olds}
        places.by([matching.values.get(old) for old in olds], [None if n in behind else v for n, v in enumerate(news)])
        places.in_order([new for new in places.right() if new not in behind])
        self.missing = [olds[old] for old in places.left()]
        self.is_edit = matching.one_is_an_edit
        self.is_part = bool(self.missing and (self.is_edit or is_cut or behind))
        if self.is_part:
            # Cutting a part out leaves nothing dead behind; losing an output does.
            live = Paths(after).upstream(news).values
            kept = (matching.values.get(value) for value in self.missing)
            self.is_part = not any(value and value.producer and value not in live for value in kept)
        self.pairs = [(olds[old], news[places[old]]) for old in sorted(places)]
        self.pairs += [(value, news[new]) for new, value in behind.items() if self.is_part]
        self.unmatched = [news[new] for new in places.right() if not (self.is_part and new in behind)]
        self._old_names, self._new_names = [value.name for value in olds], [value.name for value in news]

    def caveats(self) -> Iterator[str]:
        is_shifted = not self.missing and any(old != new for old, new in self._places.items())
        if self._places.is_reordered() or is_shifted:
            yield _reordered("outputs", self._new_names)
        sources = {self._new_names[new]: self._old_names[old] for old, new in self._places.items()}
        yield from _reused_names("output", sources, set(self._old_names).intersection(self._new_names))
        if self.is_part and self.is_edit:
            yield f"the second model is a part of the first, without {_names(self.missing)}"
        if self.unmatched and not self.is_part:
            yield f"only the second model has the output {_names(self.unmatched)}, so nothing checked it"


def _names(values: list[Value]) -> str:
    return listed(repr(value.name) for value in values)


def _reordered(ports: str, names: list[str]) -> str:
    return f"the order of the {ports} changed to {listed(map(repr, names))}, which breaks callers that go by position"


def _reused_names(port: str, sources: Mapping[str, str], shared: set[str]) -> Iterator[str]:
    for name, source in sources.items():
        if name != source and not name.isdigit() and (name in shared or source in shared):
            yield f"the {port} {source!r} is now {name!r}, and callers that go by name get another {port} than before"
