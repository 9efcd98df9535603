"""Topological order that tolerates cycles, and grouping that keeps the order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def sort_with_cycles(items: Iterable[T], needs: Callable[[T], Iterable[T]]) -> tuple[list[T], list[list[T]]]:
    """Each item after those it needs, moved as little as possible, and the groups that need each other.

    This is Tarjan's algorithm without recursion; graphlib stops at the first cycle.
    """
    place = {item: position for position, item in enumerate(items)}
    order: list[T] = []
    cycles: list[list[T]] = []
    visited: dict[T, int] = {}
    low: dict[T, int] = {}  # Holds an item only until its group is complete.
    open_items: list[T] = []
    for root in place:
        if root in visited:
            continue
        visited[root] = low[root] = len(visited)
        open_items.append(root)
        path = [(root, iter(needs(root)), 0)]
        while path:
            item, pending, start = path[-1]
            for needed in pending:
                if needed not in visited:
                    visited[needed] = low[needed] = len(visited)
                    path.append((needed, iter(needs(needed)), len(open_items)))
                    open_items.append(needed)
                    break
                if needed in low:
                    low[item] = min(low[item], visited[needed])
            else:
                path.pop()
                if low[item] < visited[item]:
                    low[path[-1][0]] = min(low[path[-1][0]], low[item])
                    continue
                group = sorted(open_items[start:], key=place.__getitem__)
                del open_items[start:]
                for member in group:
                    del low[member]
                order += group
                if len(group) > 1 or item in needs(item):
                    cycles.append(group)
    return order, cycles
