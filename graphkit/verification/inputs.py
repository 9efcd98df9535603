"""Which input of one model is which of the other, and the arrays that each is fed."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from graphkit.diff.matching import Matching
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Fact, Value, dtypes
from graphkit.ir.lookup import not_found
from graphkit.messages import listed
from graphkit.runtime.base import Feeds
from graphkit.runtime.user_arrays import as_input, by_name, read_sets
from graphkit.verification.ports import PortPairs, inner_values


class InputPairs:
    """Feeds are keyed by the names of the `lead` model; `translated` gives them to the other.

    `cuts` are the other model's inputs that are inner values of the lead, as `extract` leaves them.
    """

    def __init__(self, lead: Analysis, other: Analysis, matching: Matching | None = None) -> None:
        self._lead, self._other = lead, other
        self._leading = {value.name: value for value in lead.wiring.main.inputs}
        self._following = {value.name: value for value in other.wiring.main.inputs}
        olds, news = _without_defaults(self._leading), _without_defaults(self._following)
        self._required = [value.name for value in olds]
        self._pairs = PortPairs(*([v.scope.graph.inputs[v.position] for v in ports] for ports in (olds, news)))
        inner = inner_values(matching, news, self._pairs.right()) if matching else {}
        self._pairs.finish([matching.values.get(old) if matching else None for old in olds], news, inner)
        self.cuts = {news[place].name: value for place, value in inner.items()}
        self.sources = {name: name for name, value in self._following.items() if value.tensor and name in self._leading}
        self.sources |= self._pairs.names()

    def partners(self) -> dict[Value, Value]:
        """The lead's values, to the other model's inputs that they feed."""
        fed = {name: self._leading[source] for name, source in self.sources.items()} | self.cuts
        return {value: self._following[name] for name, value in fed.items()}

    def hints(self) -> dict[str, Fact]:
        """What the other model declares for each of the lead's inputs."""
        return {source: self._other.fact(self._following[name]) for name, source in self.sources.items()}

    def unmatched(self, given: Feeds) -> list[str]:
        """The other model's inputs that nothing feeds."""
        needed = (value.name for value in _without_defaults(self._following))
        return [name for name in needed if not (name in self.sources or name in self.cuts or name in given)]

    def leaves_out(self, given: Feeds) -> bool:
        return any(name not in given for name in self._required)

    def caveats(self) -> Iterator[str]:
        yield from self._pairs.caveats("input", self._leading.keys() & self._following.keys())
        if self.cuts:
            yield f"the second model starts at {listed(map(repr, self.cuts))}, for which the first gave the numbers"
        elif lost := [self._required[old] for old in self._pairs.left()]:
            yield f"the second model has no input {listed(map(repr, lost), 'or')}"
        hints = self.hints()
        facts = ((name, self._lead.fact(self._leading[name]), hints[name]) for name in self._required if name in hints)
        if narrowed := [f"{name!r} as {new}, not {old}" for name, old, new in facts if _refuses_some(old, new)]:
            yield f"the second model takes {listed(narrowed, limit=3)}"

    def read_sets(self, inputs: Any) -> list[dict[str, Any]]:
        return read_sets(inputs, self._lead, self.read)

    def read(self, inputs: Any) -> dict[str, Any]:
        """The user's inputs: a mapping by name, a list in order, or the one array."""
        given = {}
        for name, item in by_name(inputs, self._required, "inputs").items():
            name = name if name in self._leading else self.sources.get(name, name)
            model, ports = (self._lead, self._leading) if name in self._leading else (self._other, self._following)
            port = ports.get(name)
            if port is None:
                raise not_found("input", name, self._leading, self._required)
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


def _without_defaults(inputs: Mapping[str, Value]) -> list[Value]:
    return [value for value in inputs.values() if value.tensor is None]


def _refuses_some(old: Fact, new: Fact) -> bool:
    """Whether an input has another dtype now, or a fixed size that was free: the trials adapt to both."""
    sizes = zip(old.shape or (), new.shape or (), strict=False)
    is_fixed = any(isinstance(second, int) and not isinstance(first, int) for first, second in sizes)
    return is_fixed or len({old.dtype, new.dtype} - {None}) > 1
