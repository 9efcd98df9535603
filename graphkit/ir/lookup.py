"""From a name that a user typed to the values meant."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

from graphkit.errors import GraphkitError
from graphkit.ir.ordering import grouped
from graphkit.ir.wiring import Value, Wiring
from graphkit.messages import counted, did_you_mean, listed


def not_found(kind: str, name: object, known: Iterable[str], needed: Iterable[str] = ()) -> GraphkitError:
    """`needed` are listed if no known name is near."""
    names = listed(map(repr, needed))
    advice = did_you_mean(str(name), known) or (names and f"; the model takes {names}")
    return GraphkitError(f"there is no {kind} {name!r}{advice}")


def find_values(wiring: Wiring, names: Iterable[str]) -> Iterator[list[Value]]:
    return map(value_finder(wiring), names)


def value_finder(wiring: Wiring) -> Callable[[str], list[Value]]:
    """For a name, its definitions in one graph, in order; the main graph's if it has any.

    "graph/name" chooses another, with the `graph` that the table of values shows. "name#2" is only the second
    definition, for a graph that writes in place.
    """
    named = grouped(wiring.values(), lambda value: value.name)
    by_path = cache(lambda: grouped(wiring.values(), lambda value: f"{value.scope.path}/{value.name}"))

    def find(name: str) -> list[Value]:
        if not isinstance(name, str):
            raise GraphkitError(f"a value's name is a text, not {name!r}")
        if not (found := named.get(name) or by_path().get(name)):
            stem, _, number = name.rpartition("#")
            if number.isdecimal() and (stem in named or stem in by_path()):
                return [_definition(find(stem), stem, number)]
            node = next((node for node in wiring.nodes() if node.name == name and any(node.outputs)), None)
            if name and node:
                raise GraphkitError(f"{name!r} is a node, which writes {listed(map(repr, filter(None, node.outputs)))}")
            raise not_found("value", name, named)
        found = [value for value in found if value.scope is wiring.main] or found
        paths = list(dict.fromkeys(f"{value.scope.path}/{value.name}" for value in found))
        if len(paths) > 1:
            raise GraphkitError(f"{len(paths):,} graphs have a value {name!r}; choose one, such as {paths[0]!r}")
        return found

    return find


def _definition(versions: list[Value], name: str, number: str) -> Value:
    for count, value in enumerate(versions, 1):
        if str(count) == number:
            return value
    raise GraphkitError(f"{name!r} has {counted(len(versions), 'definition')}, counted from 1, and no number {number}")


def value_reference(wiring: Wiring, value: Value) -> str:
    """The plainest text that means this value and no namesake."""
    namesakes = [other for other in wiring.values() if other.name == value.name]
    if len(namesakes) == 1:
        return value.name
    versions = [other for other in namesakes if other.scope is value.scope]
    name = value.name if value.scope is wiring.main else f"{value.scope.path}/{value.name}"
    reference = name if len(versions) == 1 and name != value.name else f"{name}#{versions.index(value) + 1}"
    if value_finder(wiring)(reference) != [value]:
        raise GraphkitError(f"another value is called {reference!r}, which hides {value.name!r}; rename that first")
    return reference
