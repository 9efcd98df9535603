"""Which places stay float32, so that the fewest values need a Cast: a minimum cut in a hypergraph."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from typing import TypeAlias, TypeVar

T = TypeVar("T", bound=Hashable)
_Capacities: TypeAlias = dict[Hashable, dict[Hashable, float]]


def smallest_side(
    nets: Iterable[Collection[T]], ties: Iterable[Collection[T]], inside: Iterable[T], outside: Iterable[T]
) -> set[T]:
    """The smallest of the sets that hold `inside`, none of `outside`, and split the fewest nets.

    A tie is never split. Where one joins both sides, or a vertex is on both, `inside` wins.
    """
    capacities: _Capacities = defaultdict(lambda: defaultdict(float))
    gates = {gate for tie in ties for gate in _add_net(capacities, tie, math.inf)}
    side: dict[Hashable, Hashable] = {}
    sources: list[Hashable] = list(inside)
    for source in sources:
        side |= _search(capacities, source, side, set())[0]
    sources, sinks = list(side), set(outside) - side.keys()
    for net in nets:
        gates.update(_add_net(capacities, net, 1))
    # What a source still reaches once it has no path to a sink can be on no later path, so searches stay local.
    side = {}
    for source in sources:
        while True:
            parents, sink = _search(capacities, source, side, sinks)
            if sink is None:
                break
            while sink != source:
                before = parents[sink]
                capacities[before][sink] -= 1
                capacities[sink][before] += 1
                sink = before
        side |= parents
    return side.keys() - gates  # type: ignore[return-value]


def _add_net(capacities: _Capacities, members: Collection[Hashable], cost: float) -> tuple[Hashable, Hashable]:
    """All that flows between the members passes one edge, which is paid for once however they are split."""
    entry, way_out = object(), object()
    capacities[entry][way_out] = cost
    for member in members:
        capacities[member][entry] = capacities[way_out][member] = math.inf
    return entry, way_out


def _search(
    capacities: _Capacities, source: Hashable, closed: Collection[Hashable], sinks: Collection[Hashable]
) -> tuple[dict[Hashable, Hashable], Hashable | None]:
    """Breadth first: what it reached and from where, and the nearest sink."""
    parents = {source: source}
    pending = [] if source in closed else [source]
    for vertex in pending:
        for other, capacity in capacities[vertex].items():
            if capacity > 0 and other not in parents and other not in closed:
                parents[other] = vertex
                if other in sinks:
                    return parents, other
                pending.append(other)
    return parents, None
