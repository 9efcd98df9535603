"""Whether two constants, attributes or nodes hold the same, reading each weight at most once and only if need be."""

import hashlib
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.ir import Attribute, Graph, Node, Tensor, Value, Wiring
from graphkit.ir.lists import list_array


def constant_tensor(value: Value | None) -> Tensor | None:
    return value.constant if value else None


class Contents:
    """Remembers digests for the length of one comparison."""

    def __init__(self) -> None:
        self._digests: dict[Tensor, Hashable] = {}
        self._signatures: dict[Node, Hashable] = {}

    def same_tensor(self, first: Tensor, second: Tensor) -> bool:
        if (first.dtype, first.shape) != (second.dtype, second.shape):
            return False
        if first.store == second.store and (first.store is not None or first.proto is second.proto):
            return True
        return self._digest(first) == self._digest(second)

    def changed_attributes(
        self, firsts: Sequence[Attribute], seconds: Sequence[Attribute]
    ) -> Iterator[tuple[str, Attribute | None, Attribute | None]]:
        olds, news = ({attribute.name: attribute for attribute in side} for side in (firsts, seconds))
        for name in olds | news:
            old, new = olds.get(name), news.get(name)
            if not (old and new and self._same_attribute(old, new)):
                yield name, old, new

    def signature(self, node: Node, wiring: Wiring) -> Hashable:
        """Equal for nodes with the same operator, attributes and weights, whatever the names."""
        known = self._signatures.get(node)
        if known is None:
            attributes = frozenset(map(self._attribute_key, node.attributes))
            weights = tuple([self._key(constant_tensor(value)) for value in wiring.reads[node]])
            known = self._signatures[node] = (node.domain, node.op, attributes, weights)
        return known

    def _same_attribute(self, first: Attribute, second: Attribute) -> bool:
        """Subgraphs count as the same: their nodes are matched one by one."""
        if first.kind == "tensor" and isinstance(first.value, Tensor) and isinstance(second.value, Tensor):
            return self.same_tensor(first.value, second.value)
        return first is second or self._attribute_key(first) == self._attribute_key(second)

    def _attribute_key(self, attribute: Attribute) -> Hashable:
        if attribute.kind in ("ints", "floats") and not attribute.ref:  # A tree ensemble's lists stay packed.
            return attribute.name, attribute.kind, list_array(attribute).tobytes()
        return attribute.name, attribute.kind, attribute.ref, self._key(attribute.value)

    def _key(self, item: Any) -> Hashable:
        if isinstance(item, Tensor):
            return item.dtype, item.shape, self._digest(item)
        if isinstance(item, tuple):
            return tuple(map(self._key, item))
        if isinstance(item, float):
            with np.errstate(over="ignore"):
                return np.float32(item).tobytes()  # As a file stores it; NaN then equals itself.
        key: Hashable = None if isinstance(item, Graph) else item
        return key

    def _digest(self, tensor: Tensor) -> Hashable:
        if tensor not in self._digests:
            try:
                array = tensor.numpy()
            except GraphkitError:
                self._digests[tensor] = "unreadable"
            else:
                raw = repr(array.tolist()).encode() if array.dtype == object else array.reshape(-1).view(np.uint8).data
                self._digests[tensor] = hashlib.sha256(raw).digest()
        return self._digests[tensor]
