"""The worker's side: a model's values, as far as they can be computed. They go by their rows in `Wiring.values()`."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.ir import Fact, Node, Value, Wiring
from graphkit.limits import MAX_VERIFY_LOOP_TRIPS
from graphkit.runtime.base import Feeds, Refused
from graphkit.runtime.node_runner import NodeRunner
from graphkit.runtime.process import report
from graphkit.runtime.sharing import SharedDocument
from graphkit.runtime.stepping import Stepper, needed_nodes

# So much of what was computed last comes back unasked, which saves a small model any further pass.
SPARE_BYTES = 2**26


class Computed(NamedTuple):
    """`types` has all that was computed. It `is_stuck` if a node failed which other inputs might get past."""

    types: dict[int, Fact]
    items: dict[int, Any]
    is_stuck: bool


def compute(
    document: SharedDocument, feeds: Feeds, seed: int, wanted: list[int] | None, skipped: Collection[int]
) -> Computed:
    """The `wanted` values of the main graph, by default a look at all. It goes on beside a node that fails.

    Each node's place in the main graph is reported before it is begun, so that the caller can skip one that crashes.
    """
    wiring = document.wiring()
    main, stepper = wiring.main, _stepper(wiring, seed)
    rows = {value: row for row, value in enumerate(main.values)}
    places = {node: place for place, node in enumerate(main.graph.nodes)}
    asked = {main.values[row] for row in wanted or ()}
    nodes = main.order if wanted is None else needed_nodes(wiring, main, asked)
    last = {value: node for node in nodes for value in (*wiring.needs(node), *wiring.writes[node])}
    held = {value: feeds[value.name] for value in main.inputs if value.name in feeds}
    types, items, spare, is_stuck = {}, {}, _Spare(), False
    for node in nodes:
        needs = wiring.needs(node)
        results: list[Any] = []
        if places[node] not in skipped and all(value in held or value.tensor for value in needs):
            report(places[node], len(places), now=True)
            try:
                results = stepper.results_of(node, {value: held[value] for value in needs if value in held})
            except GraphkitError as error:
                is_stuck |= not isinstance(error.__cause__, Refused)
        for value, item in zip(wiring.writes[node], results, strict=False):
            if value is not None:
                held[value], types[rows[value]] = item, type_of(item)
                if value in asked:
                    items[rows[value]] = item
                else:
                    spare.add(rows[value], item)
        for value in (*needs, *wiring.writes[node]):
            if value is not None and last[value] is node:
                held.pop(value, None)
    return Computed(types, spare.items | items, is_stuck)


def trip_inputs(
    document: SharedDocument, feeds: Feeds, seed: int, place: int, trip: int
) -> tuple[int, list[Any] | None]:
    """How many trips the node at this place of the main graph begins, and what its body is given on one of them."""
    wiring = document.wiring()
    count, found = 0, None
    for count, arguments in enumerate(_trips(wiring, wiring.main.graph.nodes[place], feeds, seed), 1):
        found = arguments if count == trip + 1 else found
    return count, found


def _trips(wiring: Wiring, node: Node, feeds: Feeds, seed: int) -> Iterator[list[Any]]:
    ports: list[Value] = wiring.children[node][0].inputs
    with suppress(GraphkitError):  # The trip that fails is the last.
        for step in _stepper(wiring, seed).steps(feeds, until=filter(None, wiring.writes[node])):
            if step.visit is None and step.values and step.values[0] is ports[0]:
                yield list(step.results)


def _stepper(wiring: Wiring, seed: int) -> Stepper:
    return Stepper(wiring, NodeRunner(wiring, seed), max_trips=MAX_VERIFY_LOOP_TRIPS)


class _Spare:
    def __init__(self) -> None:
        self.items: dict[int, Any] = {}
        self._bytes = 0

    def add(self, row: int, item: Any) -> None:
        if (size := bytes_of(item)) <= SPARE_BYTES:
            self.items[row] = item
            self._bytes += size
            while self._bytes > SPARE_BYTES:
                self._bytes -= bytes_of(self.items.pop(next(iter(self.items))))


def bytes_of(item: Any) -> int:
    return sum(map(bytes_of, item)) if isinstance(item, list) else getattr(item, "nbytes", 0)


def type_of(item: Any) -> Fact:
    if isinstance(item, np.ndarray):
        return Fact(item.dtype.name, item.shape)
    if isinstance(item, list) and all(isinstance(member, np.ndarray) for member in item):
        return Fact(item[0].dtype.name if item else None, container=("sequence",))
    return Fact(container=("opaque",))
