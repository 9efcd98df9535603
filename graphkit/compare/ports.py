"""The inputs and outputs of two models side by side, and the arrays that a user gives for them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Fact, Value, dtypes
from graphkit.runtime.runs import Feeds
from graphkit.wording import did_you_mean


def paired_names(olds: Sequence[str], news: Sequence[str]) -> dict[int, int]:
    """Positions, paired by name; the rest in order, if as many are left on each side."""
    places = {name: place for place, name in reversed(list(enumerate(news)))}
    renumbered = len(olds) == len(news) and set(olds) != set(news)
    pairs = {
        place: places[name] for place, name in enumerate(olds) if name in places and not (renumbered and name.isdigit())
    }
    taken = {news[place] for place in pairs.values()}
    left = [place for place in range(len(olds)) if place not in pairs]
    right = [place for place, name in enumerate(news) if name not in taken]
    return pairs | (dict(zip(left, right, strict=True)) if len(left) == len(right) else {})


class Inputs:
    """Feeds are keyed by the names of the `lead` model; `translated` gives them to the other."""

    def __init__(self, lead: Analysis, other: Analysis) -> None:
        self._lead, self._other = lead, other
        self._leading = {value.name: value for value in lead.wiring.main.inputs}
        self._following = {value.name: value for value in other.wiring.main.inputs}
        olds = [name for name, value in self._leading.items() if value.tensor is None]
        news = [name for name, value in self._following.items() if value.tensor is None]
        self._sources = {name: name for name in self._following if name in self._leading and name not in news}
        self._sources |= {news[new]: olds[old] for old, new in paired_names(olds, news).items()}

    def hints(self) -> dict[str, Fact]:
        """What the other model declares for each of the lead's inputs."""
        return {source: self._other.fact(self._following[name]) for name, source in self._sources.items()}

    def unmatched(self, given: Feeds) -> list[str]:
        """The other model's inputs that nothing feeds."""
        needed = (name for name, value in self._following.items() if value.tensor is None)
        return [name for name in needed if name not in self._sources and name not in given]

    def read(self, inputs: Any) -> dict[str, Any]:
        """The user's inputs: a mapping by name, a list in order, or the one array."""
        required = [name for name, value in self._leading.items() if value.tensor is None]
        given = {}
        for name, item in by_name(inputs, required, "inputs").items():
            name = name if name in self._leading else self._sources.get(name, name)
            model, port = (
                (self._lead, self._leading.get(name))
                if name in self._leading
                else (self._other, self._following.get(name))
            )
            if port is None:
                raise GraphkitError(f"there is no input {name!r}{did_you_mean(str(name), self._leading)}")
            if port.tensor is not None and name in self._leading and name not in self._sources.values():
                raise GraphkitError(f"{name!r} is a weight, which only one of the models takes as an input")
            given[name] = _as_input(item, model.fact(port), name)
        return given

    def own(self, feeds: Feeds) -> Feeds:
        return {name: item for name, item in feeds.items() if name in self._leading}

    def translated(self, feeds: Feeds) -> Feeds:
        sources = ((value, self._sources.get(name, name)) for name, value in self._following.items())
        return {value.name: self._retyped(value, feeds[source]) for value, source in sources if source in feeds}

    def _retyped(self, port: Value, item: Any) -> Any:
        dtype = self._other.fact(port).dtype
        if dtype in (None, "object") or not isinstance(item, np.ndarray) or item.dtype == object:
            return item
        with np.errstate(all="ignore"):
            return item.astype(dtypes.to_numpy(dtype or ""), copy=False)


def by_name(items: Any, names: Sequence[str], role: str) -> dict[Any, Any]:
    if items is None:
        return {}
    if isinstance(items, Mapping):
        return dict(items)
    listed = items if isinstance(items, list | tuple) else [items]
    if isinstance(items, str) or len(listed) != len(names):
        raise GraphkitError(f"{role}= takes a dict of arrays, or a list with one for each of: {', '.join(names)}")
    return dict(zip(names, listed, strict=True))


def read_expected(expected: Any, analysis: Analysis, aliases: Mapping[str, int]) -> dict[int, Any]:
    """The user's outputs by position. A key is a name or a position, as a number or as text."""
    ports = analysis.wiring.main.results
    names = [value.name for value in ports]
    given = by_name(expected, names, "expected")
    positions = {str(place): place for place in range(len(names))}
    places = {**aliases, **{name: place for place, name in enumerate(names)}}
    # Old exporters' outputs have numbers for names, so "0", "1", ... are positions unless all are names.
    if not all(key in places for key in given):
        places |= positions if all(str(key) in positions for key in given) else {**positions, **places}
    found = {}
    for key, item in given.items():
        if str(key) not in places:
            raise GraphkitError(f"there is no output {key!r}{did_you_mean(str(key), names)}")
        place = places[str(key)]
        found[place] = _as_result(item, analysis.fact(ports[place]).container, f"the expected {names[place]!r}")
    if not found:
        raise GraphkitError("expected= holds no output")
    return found


def _as_result(item: Any, container: tuple[str, ...], role: str) -> Any:
    if isinstance(item, dict) or (item is None and "optional" in container):
        return item
    if "sequence" in container and isinstance(item, list | tuple):
        return [_as_result(member, (), role) for member in item]
    try:
        array = np.asarray(item.detach().cpu() if hasattr(item, "detach") else item)
    except (TypeError, ValueError, RuntimeError) as error:
        raise GraphkitError(f"{role} is not an array: {error}") from error
    if array.dtype == object and not all(isinstance(element, str | bytes) for element in array.flat):
        raise GraphkitError(f"{role} is not an array of numbers or of texts")
    return array.astype(str).astype(object) if array.dtype.kind in "OUST" else array


def _as_input(item: Any, fact: Fact, name: str) -> Any:
    array = _as_result(item, fact.container, f"input {name!r}")
    if isinstance(array, list):
        return [_as_input(member, Fact(fact.dtype), name) for member in array]
    if not isinstance(array, np.ndarray):
        return array
    found = Fact(array.dtype.name, array.shape)
    if fact.shape is not None and (
        len(fact.shape) != array.ndim
        or any(isinstance(size, int) and 0 <= size != n for size, n in zip(fact.shape, array.shape, strict=True))
    ):
        raise GraphkitError(f"input {name!r} is {fact}, but the array given is {found}")
    if fact.dtype in (None, found.dtype):
        return array
    if "object" not in (fact.dtype, found.dtype) and array.dtype.kind != "c":
        with np.errstate(all="ignore"):
            converted = array.astype(dtypes.to_numpy(fact.dtype or ""))
        if dtypes.is_float(fact.dtype) or np.array_equal(converted, array):
            return converted
    raise GraphkitError(f"input {name!r} is {fact}, which cannot hold the {found} given")
