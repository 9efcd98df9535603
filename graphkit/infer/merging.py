"""Combining facts: what holds on either of two paths, and what is left once some symbols go out of scope."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from graphkit.infer.call import size_of
from graphkit.ir import UNKNOWN, Dim, Expr, Fact


@dataclass(frozen=True, slots=True)
class _Length:
    """The one item of a sequence whose members can be counted but not listed."""

    size: int | Expr


def length_of(sequence: Fact) -> Dim:
    if sequence.members is not None:
        return len(sequence.members)
    return sequence.items[0].size if sequence.items and isinstance(sequence.items[0], _Length) else None


def with_length(sequence: Fact, length: Dim) -> Fact:
    """For a sequence whose members are not listed."""
    return replace(sequence, items=None if length is None else (_Length(length),))


def join(left: Fact, right: Fact) -> Fact:
    """What is true of a value that is one or the other."""
    if left == right:
        return left
    if left.container != right.container:
        # ONNX lets a branch or a body give a plain value where an optional one is expected.
        plain, wrapped = sorted((left, right), key=lambda fact: len(fact.container))
        if wrapped.container != ("optional", *plain.container):
            return UNKNOWN
        left, right = Fact(plain.dtype, plain.shape, container=wrapped.container), wrapped
    dtype = left.dtype if left.dtype == right.dtype else None
    if left.members == () or right.members == ():
        return Fact(dtype, (right if left.members == () else left).shape, container=left.container)
    shape = items = members = None
    if left.shape is not None and right.shape is not None and len(left.shape) == len(right.shape):
        shape = _common(left.shape, right.shape)
    if dtype and left.shape == right.shape and left.items is not None and right.items is not None:
        items = _common(left.items, right.items)
        items = items if any(item is not None for item in items) else None
    if left.members is not None and right.members is not None and len(left.members) == len(right.members):
        members = tuple(map(join, left.members, right.members))
    return Fact(dtype, shape, items, left.container, members)


def _common(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(a if a == b else None for a, b in zip(left, right, strict=False))


def map_sizes(fact: Fact, change: Callable[[Expr], Dim]) -> Fact:
    """Changes each symbolic size, in the contents and members too."""
    shape = fact.shape and tuple(change(size) if isinstance(size, Expr) else size for size in fact.shape)
    items = fact.items and tuple(
        item if isinstance(item, int | float) else (size := size_of(item)) and change(size)  # type: ignore[arg-type]
        for item in fact.items
    )
    members = fact.members and tuple(map_sizes(member, change) for member in fact.members)
    changed = Fact(fact.dtype, shape, items, fact.container, members)
    if fact.container and fact.items:
        length = length_of(fact)
        return with_length(changed, change(length) if isinstance(length, Expr) else length)
    return changed


def symbols_in(fact: Fact) -> Iterator[str]:
    for size in (*(fact.shape or ()), *(fact.items or ()), length_of(fact)):
        if isinstance(size, Expr):
            yield from sorted(size.names)
    for member in fact.members or ():
        yield from symbols_in(member)
