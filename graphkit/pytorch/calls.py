"""What the user's `inputs` mean as calls of `forward`."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from inspect import Parameter, Signature
from typing import Any

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.ir import Fact
from graphkit.messages import listed
from graphkit.pytorch.leaves import Leaf, is_tensor, leaves, without_number
from graphkit.pytorch.matching import forced_inputs, match_inputs
from graphkit.runtime.user_arrays import is_literal, opened

_STARRED = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass(frozen=True, slots=True)
class Call:
    """`ports` names the export's input that each argument was made from, if it was."""

    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    ports: Mapping[str, str] = field(default_factory=dict)


class Interface:
    """Of a module's `forward`, and of its export, whose `ports` are the inputs that have no default."""

    def __init__(self, signature: Signature, ports: Mapping[str, Fact]) -> None:
        self.ports, self._signature = ports, signature
        self._kinds = {name: one.kind for name, one in signature.parameters.items()}
        self._names = [name for name, kind in self._kinds.items() if kind not in _STARRED]
        self._required = [name for name in self._names if signature.parameters[name].default is Parameter.empty]

    def readings(self, inputs: Any) -> list[list[Call]]:
        """Each way to read them as one call or several, likeliest first. Raises GraphkitError if none suits both."""
        inputs = opened(inputs)
        if isinstance(inputs, Iterator) or hasattr(inputs, "batch_sampler"):
            advice = "give a list of some of its batches, without their labels"
            raise GraphkitError(f"inputs= is a {type(inputs).__name__}, which may not end; {advice}")
        found = [calls for form in (inputs, _with_arrays(inputs)) for calls in self._readings(form)]
        found = [calls for calls in found if not any(map(self._refusal, calls))]
        if fed := [calls for calls in found if all(self.feedings(call) or self.left_out(call) for call in calls)]:
            return fed
        if forced := [calls for calls in found if all(self.forced(call) is not None for call in calls)]:
            return forced[:1]
        raise GraphkitError(self._mismatch(inputs, found))

    def _mismatch(self, inputs: Any, found: list[list[Call]]) -> str:
        """`found` are the readings that forward takes."""
        if not found:
            cause = next(filter(None, map(self._refusal, next(self._readings(inputs)))))
            return f"inputs= does not suit forward({', '.join(self._kinds)}): {cause}"
        takes = listed(f"{name!r} ({fact})" for name, fact in self.ports.items())
        holds = listed(
            f"{leaf.name!r} {list(np.shape(leaf.item))}" for leaf in self.leaves(found[0][0]) if not leaf.is_default
        )
        return f"the export takes {takes}, but inputs= holds {holds or 'no tensor'}"

    def from_feeds(self, feeds: Mapping[str, Any]) -> Call | None:
        """The call for arrays that are named as the export's inputs; None if that would be a guess."""
        stems = {port: port if port in self._names else without_number(port) for port in feeds}
        ports = {stem: port for port, stem in stems.items() if stem in self._names}
        left = [port for port in self.ports if port in feeds and port not in ports.values()]
        if Parameter.VAR_POSITIONAL in self._kinds.values() and not self._names:
            return Call(tuple(feeds[port] for port in left))
        if (free := self._takers(left, ports)) is None:
            return None
        ports |= zip(free, left, strict=True)
        ordered = [name for name in self._names if name in ports and self._kinds[name] is Parameter.POSITIONAL_ONLY]
        args = tuple(feeds[ports[name]] for name in ordered)
        return Call(args, {name: feeds[port] for name, port in ports.items() if name not in ordered}, ports)

    def _takers(self, ports: list[str], taken: Container[str]) -> list[str] | None:
        """The parameters for inputs whose names do not tell: the required ones, or else the first for the first."""
        free = [name for name in self._required if name not in taken]
        if not free and ports == list(self.ports)[:1]:
            free = [name for name in self._names[:1] if name not in taken]
        # The legacy exporter may have dropped an argument, and made an input of a default.
        has_numbers = any(isinstance(one.default, int | float) for one in self._signature.parameters.values())
        may_be_shifted = has_numbers and len(ports) > 1 and any(self.ports[port].shape == () for port in ports)
        return free if len(free) == len(ports) and not may_be_shifted else None

    def leaves(self, call: Call) -> list[Leaf]:
        """In the order of forward's parameters."""
        given, found = self._signature.bind_partial(*call.args, **call.kwargs).arguments, list[Leaf]()
        for name, parameter in self._signature.parameters.items():
            if name in given:
                found += leaves(given[name], () if parameter.kind is Parameter.VAR_KEYWORD else (name,))
            elif isinstance(parameter.default, int | float):
                found.append(Leaf((name,), parameter.default, is_default=True))
        return found

    def feedings(self, call: Call) -> list[dict[str, int]]:
        """Each way in which the call's leaves may feed the export."""
        given = self.leaves(call)
        if call.ports:
            found = {call.ports[leaf.name]: place for place, leaf in enumerate(given) if leaf.name in call.ports}
            return [found] if found.keys() >= self.ports.keys() else []
        return match_inputs(self.ports, given, self._names, list(call.kwargs))

    def forced(self, call: Call) -> dict[str, int] | None:
        return forced_inputs(self.ports, self.leaves(call))

    def left_out(self, call: Call) -> list[str]:
        """The export's inputs that a call by keywords lacks, if forward has a parameter for each of them."""
        lacking = [port for port in self.ports if port not in call.kwargs]
        return lacking if not call.args and not call.ports and set(lacking) <= set(self._names) else []

    def _refusal(self, call: Call) -> str:
        try:
            self._signature.bind(*call.args, **call.kwargs, **dict.fromkeys(self.left_out(call)))
        except TypeError as error:
            return str(error)
        return ""

    def _readings(self, inputs: Any) -> Iterator[list[Call]]:
        is_listed = isinstance(inputs, list | tuple) and bool(inputs)
        sets = [list(self._calls(item)) for item in inputs] if is_listed and _are_alike(inputs) else []
        several = [list(calls) for calls in zip(*sets, strict=False)]
        # In a tuple, tensors are one call's arguments, as they are for an exporter.
        is_one_first = not several or (isinstance(inputs, tuple) and not isinstance(inputs[0], Mapping))
        if not is_one_first:
            yield from several
        yield from ([call] for call in self._calls(inputs))
        yield from several if is_one_first else ()

    def _calls(self, item: Any) -> Iterator[Call]:
        if isinstance(item, Mapping):
            yield from self._calls_by_name(dict(item))
        elif isinstance(item, list | tuple):
            if item and isinstance(item[-1], Mapping) and set(item[-1]) <= set(self._names) | set(self.ports):
                if len(item) == 2 and isinstance(item[0], tuple):  # As a program's example_inputs.
                    yield Call(item[0], dict(item[1]))
                yield Call(tuple(item[:-1]), dict(item[-1]))
            yield Call(tuple(item))
            if len(item) == len(self.ports) and all(map(is_tensor, item)):
                yield from filter(None, [self.from_feeds(dict(zip(self.ports, item, strict=True)))])
        yield Call((item,))

    def _calls_by_name(self, items: dict[Any, Any]) -> Iterator[Call]:
        if not all(isinstance(key, str) for key in items):
            return
        # A forward that takes **kwargs would swallow the export's names.
        is_renamed = any(key in self.ports and key not in self._names for key in items)
        if is_renamed and (call := self.from_feeds({key: items[key] for key in items if key in self.ports})):
            others = {key: item for key, item in items.items() if key not in self.ports}
            yield Call(call.args, {**call.kwargs, **others}, call.ports)
        yield Call(kwargs=items)


def _are_alike(items: list[Any] | tuple[Any, ...]) -> bool:
    """Whether each may be a set of inputs."""
    if all(map(is_tensor, items)):
        return len({(len(item.shape), "float" in str(item.dtype)) for item in items}) == 1
    return all(isinstance(item, Mapping) for item in items) or all(isinstance(item, list | tuple) for item in items)


def _with_arrays(item: Any) -> Any:
    """With nested lists of numbers as arrays."""
    if is_literal(item):
        try:
            array = np.asarray(item)
        except (TypeError, ValueError, RuntimeError):
            return item
        return array if array.dtype.kind in "biuf" else item
    if isinstance(item, Mapping):
        return {key: _with_arrays(member) for key, member in item.items()}
    return type(item)(map(_with_arrays, item)) if type(item) in (list, tuple) else item
