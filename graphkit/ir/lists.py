"""List attributes, read without making a Python object of each item: a tree ensemble has tens of millions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphkit.ir.graph import Attribute

LIST_DTYPES = {"ints": "int64", "floats": "float32", "strings": "object"}


class _Texts(Sequence[str]):
    def __init__(self, encoded: Sequence[bytes]) -> None:
        self._encoded = encoded

    def __len__(self) -> int:
        return len(self._encoded)

    def __getitem__(self, index: Any) -> Any:
        found = self._encoded[index]
        return found.decode("utf-8", "surrogateescape") if isinstance(found, bytes) else list(_Texts(found))


class PackedList(Attribute):
    """A long list that stays in its ONNX message. Asking for `value` unpacks it, once; the functions below never do."""

    __slots__ = ()

    def __new__(cls, *arguments: Any, **fields: Any) -> Any:
        """`dataclasses.replace` gives a plain attribute, whose value may differ from its message's."""
        return Attribute(*arguments, **fields)

    @classmethod
    def read(cls, name: str, kind: str, proto: Any) -> "PackedList":
        packed = object.__new__(cls)
        for field, content in (("name", name), ("kind", kind), ("ref", ""), ("proto", proto)):
            object.__setattr__(packed, field, content)
        return packed

    def __getattr__(self, field: str) -> Any:
        if field != "value":
            raise AttributeError(field)
        object.__setattr__(self, "value", tuple(list_items(self)[:]))
        return self.value

    def __eq__(self, other: object) -> bool:
        if isinstance(other, PackedList):
            return bool(self.proto == other.proto)
        return isinstance(other, Attribute) and Attribute(self.name, self.kind, self.value) == other

    def __hash__(self) -> int:
        """As a cache's key, it matches only another packed list."""
        return hash((self.name, self.kind, len(list_items(self))))

    def __reduce__(self) -> Any:
        return PackedList.read, (self.name, self.kind, self.proto)

    @property
    def tensors(self) -> tuple[()]:
        return ()

    @property
    def graphs(self) -> tuple[()]:
        return ()


def list_items(attribute: Attribute | None) -> Sequence[Any]:
    """The items, to count, index or slice. Empty for what is no list."""
    if isinstance(attribute, PackedList):
        stored = getattr(attribute.proto, attribute.kind)
        return _Texts(stored) if attribute.kind == "strings" else stored
    return attribute.value if attribute is not None and isinstance(attribute.value, tuple) else ()


def list_array(attribute: Attribute | None) -> np.ndarray:
    """A list of numbers as int64 or float32, or of texts as objects. Empty for any other attribute."""
    if attribute is None or attribute.kind not in LIST_DTYPES:
        return np.zeros(0, np.int64)
    with np.errstate(over="ignore"):
        return np.asarray(list_items(attribute), dtype=LIST_DTYPES[attribute.kind])


def distinct_items(attribute: Attribute | None) -> set[Any]:
    if isinstance(attribute, PackedList) and attribute.kind == "strings":
        return set(_Texts(list(set(attribute.proto.strings))))
    return set(list_items(attribute))
