"""Finding a small failing subset with few tests. It knows nothing of graphs but an order and a distance."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import TypeAlias, TypeVar

T = TypeVar("T", bound=Hashable)
Fails: TypeAlias = Callable[[Collection[T]], bool]

# Faults mostly need neighbours, so this many of the nearest are tried before the rest is halved.
_NEAR = (4, 16)


def smallest(
    items: Sequence[T], fails: Fails[T], nearest_first: Callable[[list[T], list[T]], list[T]], alone: Fails[T]
) -> list[T]:
    """Of `items`, which fail, some that do and of which none can go, in about log2(n) tests for each.

    The shortest failing prefix ends in an item that is needed. That is kept, and the search goes on among those before
    it. So the first to be found is the earliest, such as the node that makes a NaN and not one that is fed it.
    `alone` stands in for `fails` when that one is tried by itself.
    """
    needed: list[T] = []
    others, is_dense = list(items), False
    while others:
        near = _NEAR if needed else ()
        count = _shortest_prefix(needed, others, fails, (len(others) - 1,) if is_dense else near)
        # Where one item after another is needed, asking about the last alone is quicker than halving.
        is_dense = count == len(others) and bool(needed)
        needed.append(others[count - 1])
        others = others[: count - 1]
        if others and not is_dense and (alone if len(needed) == 1 else fails)(needed):
            break
        others = nearest_first(needed, others)
    return needed


def _shortest_prefix(needed: list[T], others: list[T], fails: Fails[T], guesses: Sequence[int]) -> int:
    """How many of the others, at least one, it takes for the needed ones to fail."""
    passing, failing, pending = 0, len(others), list(guesses)
    while failing - passing > 1:
        count = next((guess for guess in pending if passing < guess < failing), (passing + failing) // 2)
        if fails([*needed, *others[:count]]):
            failing = count
        else:
            passing = count
    return failing


def without_spare(items: Sequence[T], fails: Fails[T]) -> list[T]:
    """Drops one item at a time until none can go. Halving assumes that more fails if less does; this does not."""
    kept, place, tried = list(items), 0, 0
    while tried < len(kept):
        place %= len(kept)
        if fails(rest := kept[:place] + kept[place + 1 :]):
            kept, tried = rest, 0
        else:
            place, tried = place + 1, tried + 1
    return kept
