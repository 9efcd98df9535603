"""The modules of calls that state none, as in a print, by the weights that they read and by their order."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import TypeAlias

from graphkit.formats.export.program import Body, Call, Ref, Role

_Stack: TypeAlias = tuple[tuple[str, str], ...]
_CONTROL_FLOW = ("cond", "while_loop", "scan", "map_impl")


def module_stack(path: str, classes: Mapping[str, str]) -> _Stack:
    return (("", classes.get("", "")), (path, classes.get(path, "")))


def owners_of(roles: Mapping[str, Role]) -> dict[str, str]:
    """The submodule that holds each weight, by the input's name."""
    owners = {name: role.target.rpartition(".")[0] for name, role in roles.items() if role.is_weight}
    return {name: owner for name, owner in owners.items() if owner}


def placed_in_control_flow(body: Body, owners: Mapping[str, str], around: _Stack = ()) -> Body:
    """A non-strict export records no modules inside a branch or a loop."""
    readers = Counter(name for call in body.calls for name in set(call.reads))

    def placed(inner: Body, call: Call) -> Body:
        stack = call.modules or around
        prefix = f"{stack[-1][0]}.".lstrip(".") if stack else ""
        own = {name: owners[name] for name in call.reads if name in owners and readers[name] == 1}
        own = _passed_on(call, inner, {name: owner for name, owner in own.items() if owner.startswith(prefix)})
        if stack and call.target.name in _CONTROL_FLOW and all(one.modules in ((), stack) for one in inner.calls):
            inner = _placed_below(inner, own, stack)
        return placed_in_control_flow(inner, own, stack) if own else inner

    calls = (
        replace(call, args=tuple(placed(arg, call) if isinstance(arg, Body) else arg for arg in call.args))
        if call.target.namespace == "higher_order"
        else call
        for call in body.calls
    )
    return replace(body, calls=tuple(calls))


def _placed_below(body: Body, owners: Mapping[str, str], holder: _Stack) -> Body:
    bare = replace(body, calls=tuple(replace(call, modules=()) for call in body.calls))
    calls = []
    for call, found in zip(body.calls, placed_by_weights(bare, owners, {}).calls, strict=True):
        is_below = found.modules and len(found.modules[-1][0]) > len(holder[-1][0])
        calls.append(replace(call, modules=(*holder, found.modules[-1])) if is_below else call)
    return replace(body, calls=tuple(calls))


def placed_by_weights(body: Body, owners: Mapping[str, str], classes: Mapping[str, str]) -> Body:
    """A call that reads one module's weights is that module's work.

    A weight that several calls read may be tied between modules, and tells nothing.
    """
    readers = Counter(name for call in body.calls for name in set(call.reads))
    uses = Counter(arg for call in body.calls for arg in call.args if isinstance(arg, Body))

    def placed(call: Call) -> Call:
        own = {name: owners[name] for name in call.reads if name in owners and readers[name] == 1}
        if call.target.namespace == "higher_order":
            args = (
                placed_by_weights(arg, _passed_on(call, arg, own), classes)
                if isinstance(arg, Body) and uses[arg] == 1
                else arg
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


def _passed_on(call: Call, inner: Body, owners: Mapping[str, str]) -> dict[str, str]:
    """By the subgraph's own names. Its inputs are the call's last arguments."""
    operands = [item for arg in call.args for item in (arg if isinstance(arg, tuple) else (arg,))]
    pairs = zip(reversed(inner.inputs), reversed(operands), strict=False)
    return {name: owners[item.name] for name, item in pairs if isinstance(item, Ref) and item.name in owners}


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
