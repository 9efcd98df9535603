"""Sets of items that can fold into one, in a graph given as numbers: `needs[i]` lists the items that item i reads."""

from collections.abc import Sequence

from graphkit.ir.ordering import grouped


class _Sets:
    """Union-find."""

    def __init__(self, size: int) -> None:
        self._above = list(range(size))

    def leader(self, item: int) -> int:
        above = self._above
        while above[item] != item:
            above[item] = above[above[item]]
            item = above[item]
        return item

    def join(self, item: int, home: int) -> None:
        self._above[self.leader(item)] = self.leader(home)


def clusters(needs: Sequence[Sequence[int]], loose: Sequence[bool], fed: Sequence[bool]) -> list[list[int]]:
    """Sets of `loose` items that can each become one item without making a cycle. The items must be in order.

    Items belong together if they wait for the same last firm item. Of those that wait for none, the ones that are `fed`
    from outside stay apart unless they are connected. A set that serves only one other set joins it.
    """
    waits_for: list[int] = []
    sets = _Sets(len(needs))
    for item, sources in enumerate(needs):
        earlier = [source for source in sources if source < item]
        waits_for.append(max((waits_for[source] for source in earlier), default=-1) if loose[item] else item)
        for source in earlier if waits_for[item] < 0 else ():
            sets.join(source, item)
    items = [item for item in range(len(needs)) if loose[item]]
    apart = {sets.leader(item) for item in items if waits_for[item] < 0 and fed[item]}
    for waited, members in grouped(items, waits_for.__getitem__).items():
        home = max(apart) if waited < 0 and apart else members[0]
        for item in members:
            if sets.leader(item) not in apart:
                sets.join(item, home)
    _join_servants(sets, needs, loose, waits_for)
    return list(grouped(items, sets.leader).values())


def _join_servants(sets: _Sets, needs: Sequence[Sequence[int]], loose: Sequence[bool], waits_for: list[int]) -> None:
    reads = [(source, item) for item, sources in enumerate(needs) for source in sources if loose[source]]
    readers = grouped(reads, lambda read: sets.leader(read[0]))
    for served in sorted(readers, key=waits_for.__getitem__, reverse=True):
        others = {sets.leader(item) for _, item in readers[served]} - {served}
        if len(others) == 1 and loose[only := others.pop()]:
            sets.join(served, only)
