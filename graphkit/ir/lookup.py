"""From a name that a user typed to the values meant."""

from collections.abc import Iterable, Iterator
from functools import cache

from graphkit.errors import GraphkitError
from graphkit.ir.ordering import grouped
from graphkit.ir.wiring import Value, Wiring
from graphkit.messages import did_you_mean


def not_found(kind: str, name: object, known: Iterable[str]) -> GraphkitError:
    return GraphkitError(f"there is no {kind} {name!r}{did_you_mean(str(name), known)}")


def find_values(wiring: Wiring, names: Iterable[str]) -> Iterator[list[Value]]:
    """For each name, its definitions in one graph, in order; the main graph's if it has any.

    "graph/name" chooses another, with the `graph` that the table of values shows.
    """
    named = grouped(wiring.values(), lambda value: value.name)
    by_path = cache(lambda: grouped(wiring.values(), lambda value: f"{value.scope.path}/{value.name}"))
    for name in names:
        if not isinstance(name, str):
            raise GraphkitError(f"a value's name is a text, not {name!r}")
        if not (found := named.get(name) or by_path().get(name)):
            raise not_found("value", name, named)
        found = [value for value in found if value.scope is wiring.main] or found
        paths = list(dict.fromkeys(f"{value.scope.path}/{value.name}" for value in found))
        if len(paths) > 1:
            raise GraphkitError(f"{len(paths):,} graphs have a value {name!r}; choose one, such as {paths[0]!r}")
        yield found
