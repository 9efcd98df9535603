"""The tensors and numbers inside a module's arguments or results, in the order in which exporters list them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np

from graphkit.ir import Fact, dtypes

_DEEPEST = 12


class Leaf(NamedTuple):
    """`keys` lead to the item. It `is_state` inside an object that is no plain container, such as a cache.

    It `is_default` if it is a parameter's, which the legacy exporter also makes an input.
    """

    keys: tuple[str, ...]
    item: Any
    is_state: bool = False
    is_default: bool = False

    @property
    def name(self) -> str:
        return ".".join(self.keys)

    @property
    def is_tensor(self) -> bool:
        return is_tensor(self.item)

    def is_called(self, port: str, *, in_full: bool) -> bool:
        """As exporters spell it: `batch_image` or `x.1` in full, or else `image`."""
        own = _spelling(self.name if in_full else "".join(self.keys[-1:]))
        return any(map(str.isalpha, own)) and own in (_spelling(port), _spelling(without_number(port)))

    def fits(self, fact: Fact) -> bool:
        """In shape, and in holding fractions or not."""
        shape = tuple(getattr(self.item, "shape", ()))
        is_float = isinstance(self.item, float) or "float" in str(getattr(self.item, "dtype", ""))
        return (fact.dtype is None or is_float == dtypes.is_float(fact.dtype)) and fact.admits(shape)


def is_tensor(item: Any) -> bool:
    return isinstance(item, np.ndarray) or (hasattr(item, "detach") and hasattr(item, "shape"))


def without_number(port: str) -> str:
    """The legacy exporter calls an argument `x.1` when a later value is `x` too."""
    return re.sub(r"\.\d+$", "", port)


def leaves(item: Any, keys: tuple[str, ...] = (), is_state: bool = False) -> Iterator[Leaf]:
    """None and texts have none."""
    if is_tensor(item) or (isinstance(item, int | float | np.number | np.bool_) and not is_state):
        yield Leaf(keys, item, is_state)
    elif len(keys) < _DEEPEST:
        is_plain = isinstance(item, Mapping | list | tuple) or is_dataclass(item)
        for key, member in _members(item, is_deep=len(keys) > _DEEPEST // 2):
            yield from leaves(member, (*keys, str(key)), is_state or not is_plain)


def _members(item: Any, *, is_deep: bool) -> list[tuple[Any, Any]]:
    """Objects may refer to each other in circles, so they are not followed far."""
    if isinstance(item, Mapping):
        return list(item.items())
    if isinstance(item, list | tuple):
        return list(zip(getattr(item, "_fields", range(len(item))), item, strict=True))
    if callable(item) or is_deep:
        return []
    if is_dataclass(item):
        return [(field.name, getattr(item, field.name, None)) for field in fields(item)]
    return [(key, member) for key, member in getattr(item, "__dict__", {}).items() if not key.startswith("_")]


def _spelling(name: str) -> str:
    return re.sub(r"\W+", "_", name).lower()
