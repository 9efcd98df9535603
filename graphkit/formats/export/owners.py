"""The modules of calls that state none, as in a print, by the weights that they read and by their order."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from graphkit.formats.export.program import Body, Call


def module_stack(path: str, classes: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return (("", classes.get("", "")), (path, classes.get(path, "")))


def placed_by_weights(body: Body, owners: Mapping[str, str], classes: Mapping[str, str]) -> Body:
    """A call that reads one module's weights is that module's work.

    A weight that several calls read may be tied between modules, and tells nothing.
    """
    readers = Counter(name for call in body.calls for name in set(call.reads))
    uses = Counter(arg for call in body.calls for arg in call.args if isinstance(arg, Body))

    def placed(call: Call) -> Call:
        own = {name: owners[name] for name in call.reads if name in owners and readers[name] == 1}
        if call.target.namespace == "higher_order":
            # A subgraph's inputs keep the names of what is passed to it.
            args = (
                placed_by_weights(arg, own, classes) if isinstance(arg, Body) and uses[arg] == 1 else arg
                for arg in call.args
            )
            return replace(call, args=tuple(args))
        modules = set(own.values())
        if call.modules or len(modules) != 1:
            return call
        return replace(call, modules=module_stack(modules.pop(), classes))

    calls = list(map(placed, body.calls))
    if not any(call.target.kind == "module" for call in calls):
        _place_between(calls, classes)
    return replace(body, calls=tuple(calls))


def _place_between(calls: list[Call], classes: Mapping[str, str]) -> None:
    """Calls are listed as they ran, so what runs between two parts of a module lies in that module."""
    placed = [position for position, call in enumerate(calls) if call.modules]
    for start, end in pairwise(placed):
        if around := _around(calls[start].modules[-1][0], calls[end].modules[-1][0]):
            modules = module_stack(around, classes)
            calls[start + 1 : end] = [replace(call, modules=modules) for call in calls[start + 1 : end]]


def _around(first: str, second: str) -> str:
    """The innermost module that holds both. A numbered module's list may be one that is never called."""
    shared: list[str] = []
    for one, other in zip(first.split("."), second.split("."), strict=False):
        if one != other:
            return ".".join(shared[:-1] if one.isdecimal() else shared)
        shared.append(one)
    return ".".join(shared)
