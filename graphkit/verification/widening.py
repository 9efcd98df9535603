"""A copy of a model in which nothing is rounded: float32 stands wherever float16 or bfloat16 did."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from onnx import TensorProto

from graphkit.ir import Attribute, Document, Fact, Graph, Node, Tensor, ValueInfo, dtypes
from graphkit.runtime.base import Feeds
from graphkit.runtime.rounding import DTYPE_ATTRIBUTES, NARROW, NARROW_CODES

_STEP = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
# Converters move what float16 cannot hold to one of its smallest numbers, and to 10,000 or its largest.
_SUBNORMAL, _CLAMP, _LARGEST = 2.0**-24, 1e4, 65504.0
_MAX_EXACT_COUNT = 1024
_SAMPLED = 64


@dataclass(frozen=True, slots=True)
class _Widened:
    """A weight that is converted whenever it is read. With a `seed`, it moves by a step of its `narrow` type."""

    source: Tensor
    narrow: str = ""
    seed: tuple[int, int] | None = None

    @property
    def size(self) -> int:
        return 4 * self.source.size

    def problem(self) -> str | None:
        return self.source.problem()

    def read(self) -> bytes:
        with np.errstate(all="ignore"):
            numbers = self.source.numpy().astype("<f4").reshape(-1)
            if self.seed is not None:
                steps = np.maximum(np.abs(numbers) * _STEP[self.narrow], _SUBNORMAL * (self.narrow == "float16"))
                # Whole numbers may be exponents or counts.
                steps[~np.isfinite(numbers) | ((numbers % 1 == 0) & (np.abs(numbers) < _MAX_EXACT_COUNT))] = 0
                numbers += steps * (
                    2 * np.random.default_rng(self.seed).integers(2, size=steps.size, dtype=np.int8) - 1
                )
        return numbers.tobytes()


@dataclass(slots=True)
class _Alike:
    """Weights that are the same once rounded."""

    by_name: dict[str, Tensor] = field(default_factory=dict)
    by_numbers: dict[bytes, Tensor] = field(default_factory=dict)


class Widening:
    """Each weight that is a rounding of one in the `other` model gets that one's numbers back.

    Weights are paired by their numbers, as conversions rename them. What rounding did to the rest is not known.
    """

    def __init__(self, document: Document, other: Document, narrow: frozenset[str]) -> None:
        self._document, self._narrow = document, sorted(narrow)
        self._others: dict[tuple[int, ...], list[tuple[str, Tensor]]] = defaultdict(list)
        for name, tensor in _floats(other):
            self._others[tensor.shape].append((name, tensor))
        self._indexes: dict[tuple[tuple[int, ...], str], dict[bytes, _Alike]] = {}

    @property
    def is_exact(self) -> bool:
        return all(original for _, original in self._rounded.values())

    def document(self, dither: int | None = None) -> Document:
        """With a seed to `dither` by, the unpaired weights move by a little more than rounding can have moved them."""
        wide = {}
        for place, (tensor, (narrow, original)) in enumerate(self._rounded.items()):
            store = _Widened(original or tensor, narrow, None if original or dither is None else (dither, place))
            wide[tensor] = Tensor(tensor.name, "float32", tensor.shape, TensorProto(), store)
        return _retyped(self._document, lambda tensor: wide.get(tensor, tensor))

    @cached_property
    def _rounded(self) -> dict[Tensor, tuple[str, Tensor | None]]:
        """Each weight that went through a narrow type, to that type and what it was before."""
        found = ((name, tensor, self._narrow_type(tensor)) for name, tensor in _floats(self._document))
        return {tensor: (narrow, self._original(name, tensor, narrow)) for name, tensor, narrow in found if narrow}

    def _narrow_type(self, tensor: Tensor) -> str | None:
        """Also of a float32 weight that was cast back up."""
        if tensor.dtype in NARROW:
            return tensor.dtype
        if tensor.dtype != "float32":
            return None
        numbers = tensor.numpy().reshape(-1)
        parts = numbers[:_SAMPLED], numbers
        fitting = (name for name in self._narrow if all((_round(part, name) == part).all() for part in parts))
        return next(fitting, None)

    def _original(self, name: str, tensor: Tensor, narrow: str) -> Tensor | None:
        if (tensor.shape, narrow) not in self._indexes:
            index = self._indexes[tensor.shape, narrow] = defaultdict(_Alike)
            for own, other in self._others.get(tensor.shape, ()):
                numbers = other.numpy()
                alike = index[_fingerprint(numbers, narrow)]
                alike.by_name[own] = alike.by_numbers[_digest(numbers)] = other
        numbers = tensor.numpy()
        alike = self._indexes[tensor.shape, narrow][_fingerprint(numbers, narrow)]
        if _digest(numbers) in alike.by_numbers:
            return tensor
        found = alike.by_name.get(name)
        if found is None and len(alike.by_numbers) == 1:
            (found,) = alike.by_numbers.values()
        return found


def widened_feeds(feeds: Feeds, unrounded: Feeds | None = None) -> Feeds:
    """`unrounded` has what the narrow ones were made of."""

    def wide(item: Any, source: Any = None) -> Any:
        if isinstance(item, list):
            return list(map(wide, item))
        is_narrow = isinstance(item, np.ndarray) and item.dtype.name in NARROW
        return (item if source is None else source).astype(np.float32) if is_narrow else item

    return {name: wide(item, (unrounded or {}).get(name)) for name, item in feeds.items()}


def _floats(document: Document) -> Iterator[tuple[str, Tensor]]:
    """The float weights and constants that can be read, each with the name of its value."""
    named = [("", tensor) for one in document.functions for attribute in one.attributes for tensor in attribute.tensors]
    for graph in document.graphs():
        named += [(tensor.name, tensor) for tensor in graph.initializers]
        for node in (node for node in graph.nodes if node.attributes):
            held = [tensor for attribute in node.attributes for tensor in attribute.tensors] or [node.constant]
            named += [(next(iter(node.outputs), ""), tensor) for tensor in held if tensor]
    return ((name, one) for name, one in named if one.dtype in {*NARROW, "float32", "float64"} and not one.problem())


def _round(numbers: np.ndarray, narrow: str) -> np.ndarray:
    with np.errstate(all="ignore"):
        return numbers.astype(dtypes.to_numpy(narrow), copy=False)


def _fingerprint(numbers: np.ndarray, narrow: str) -> bytes:
    """The same for a weight and for what a converter makes of it."""
    bits = _round(numbers.reshape(-1), narrow).view(np.uint16)
    if narrow == "float16":
        tiny, clamp, largest = np.float16([2 * _SUBNORMAL, _CLAMP, _LARGEST]).view(np.uint16)
        sizes = bits & 0x7FFF
        bits = np.where((sizes == clamp) | (sizes >= largest), bits | 0x7FFF, bits * (sizes > tiny))
    return _digest(bits)


def _digest(numbers: np.ndarray) -> bytes:
    return numbers.dtype.name.encode() + hashlib.sha256(numbers.reshape(-1).view(np.uint8).data).digest()


def _retyped(document: Document, widened: Callable[[Tensor], Tensor]) -> Document:
    def fact(own: Fact) -> Fact:
        return replace(own, dtype="float32") if own.dtype in NARROW else own

    def declared(infos: tuple[ValueInfo, ...]) -> tuple[ValueInfo, ...]:
        return tuple(replace(info, type=fact(info.type)) for info in infos)

    def attribute(own: Attribute) -> Attribute:
        if own.kind == "int" and own.name in ("to", *DTYPE_ATTRIBUTES) and own.value in NARROW_CODES:
            return Attribute.of(own.name, dtypes.to_onnx("float32"))
        if own.value is None or own.kind not in ("tensor", "graph", "type_proto"):
            return own
        value = (widened if own.tensors else graph if own.graphs else fact)(own.value)
        return own if value is own.value else replace(own, value=value)

    def node(own: Node) -> Node:
        return replace(own, attributes=tuple(map(attribute, own.attributes))) if own.attributes else own

    def graph(own: Graph) -> Graph:
        nodes, weights = tuple(map(node, own.nodes)), tuple(map(widened, own.initializers))
        ports = {"inputs": declared(own.inputs), "outputs": declared(own.outputs)}
        return replace(own, nodes=nodes, initializers=weights, value_info=(), **ports)

    functions = (
        replace(one, body=graph(one.body), attributes=tuple(map(attribute, one.attributes)))
        for one in document.functions
    )
    return replace(document, graph=graph(document.graph), functions=tuple(functions))
