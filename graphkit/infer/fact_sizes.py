"""The symbolic sizes within a fact: in its shape, its contents and its members, and a sequence's length."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, replace

from graphkit.infer.call import size_of
from graphkit.ir import Dim, Expr, Fact
from graphkit.ir.dims import evaluated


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


def without_symbols(facts: Iterable[Fact], names: Set[str]) -> list[Fact]:
    """Each size that mentions one of these names becomes unknown."""
    return [map_sizes(fact, lambda size: size if names.isdisjoint(size.names) else None) for fact in facts]


def symbols_in(fact: Fact) -> Iterator[str]:
    for size in (*(fact.shape or ()), *(fact.items or ()), length_of(fact)):
        if isinstance(size, Expr):
            yield from sorted(size.names)
    for member in fact.members or ():
        yield from symbols_in(member)


def at_sizes(fact: Fact, sizes: Mapping[str, int]) -> Fact:
    return map_sizes(fact, lambda size: evaluated(size, sizes))
