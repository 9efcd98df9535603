"""The input sizes that a conversion or a pass has built into a graph.

They are noted in each input's doc string, so that they outlast renaming, saving and opening again.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import onnx

from graphkit.ir.dims import Dim, Shape, fresh_symbol, may_be_empty
from graphkit.ir.facts import Fact
from graphkit.ir.graph import ValueInfo

Axes: TypeAlias = frozenset[tuple[int, int]]  # Pairs of an input's position and one of its axes.

_NOTE = re.compile(r"^Built in by graphkit's (\w+): \[((?:(?:\d{1,19}|\?),?)*)\]$", re.MULTILINE)
# Each trial costs about as much as the work itself, so a large graph gets few, and more of its sizes count as built in.
_TRIAL_NODES = 2_000


def built_in_shapes(port: ValueInfo) -> Iterator[tuple[str, Shape]]:
    """What built each shape in. None stands for a size that may change."""
    text = getattr(port.proto, "doc_string", "")
    for maker, sizes in _NOTE.findall(text) if isinstance(text, str) else ():
        yield maker, tuple(int(size) if size.isdigit() else None for size in sizes.split(",") if size)


def with_built_in(port: ValueInfo, maker: str, shape: Shape) -> ValueInfo:
    if (maker, shape) in built_in_shapes(port):
        return port
    proto = onnx.ValueInfoProto()
    if port.proto is not None:
        proto.CopyFrom(port.proto)
    sizes = ",".join("?" if size is None else str(size) for size in shape)
    earlier = proto.doc_string if isinstance(proto.doc_string, str) else proto.doc_string.decode(errors="replace")
    proto.doc_string = f"{earlier}\nBuilt in by graphkit's {maker}: [{sizes}]".lstrip("\n")
    return replace(port, proto=proto)


def opened(inputs: Sequence[Fact], axes: Axes = frozenset()) -> list[Fact]:
    """The inputs' types with these axes open too, and with every open size allowed to be 0."""

    def shape(position: int, sizes: Shape) -> Shape:
        return tuple(
            fresh_symbol(f"opened_{position}_{axis}") if (position, axis) in axes else may_be_empty(size)
            for axis, size in enumerate(sizes)
        )

    return [replace(fact, shape=fact.shape and shape(position, fact.shape)) for position, fact in enumerate(inputs)]


def needed_shapes(inputs: Sequence[Fact], node_count: int, holds: Callable[[list[Fact]], bool]) -> list[Shape | None]:
    """For each input, the sizes without which some work, on a graph of so many nodes, may come out differently.

    `holds` tells whether it comes out the same for other input types.
    """
    sizes = {(place, axis): size for place, fact in enumerate(inputs) for axis, size in enumerate(fact.shape or ())}
    fixed = frozenset(key for key, size in sizes.items() if isinstance(size, int))
    free: Axes = frozenset()
    for group in _groups_to_try(sizes, fixed, _TRIAL_NODES // (node_count + 200)):
        if not group <= free and holds(opened(inputs, free | group)):
            free |= group
    needed = fixed - free
    return [
        fact.shape and tuple(size if (place, axis) in needed else None for axis, size in enumerate(fact.shape))
        for place, fact in enumerate(inputs)
    ]


def _groups_to_try(sizes: Mapping[tuple[int, int], Dim], fixed: Axes, trials: int) -> list[Axes]:
    """The fixed axes that users open together: all, the batch, an image's sides, then a few alone."""
    first = min(fixed, default=(0, 0))[0]
    batch = frozenset(key for key in fixed if key[1] == 0 and sizes[key] == sizes.get((first, 0)))
    image = frozenset(key for key in fixed if key[0] == first and key[1] > 1)
    groups = [fixed, batch, image, *(frozenset([key]) for key in sorted(fixed - batch)[:4])]
    return list(dict.fromkeys(groups))[:trials] if trials > 1 else [batch]
