"""Which node of a TorchScript or Caffe2 graph each node of its lowering came from."""

from collections.abc import Mapping

from graphkit.ir import Node, Value, Wiring

_UNPACKING = frozenset({"ListUnpack", "TupleUnpack"})


def original_nodes(original: Wiring, counterparts: Mapping[Value, str], lowered: Wiring) -> dict[Node, Node]:
    """A node that writes no counterpart goes with its first reader, or else with the node whose body it is in."""
    writers: dict[str, Node | None] = {}
    for value in original.values():
        # Where several values are one array, the first computes it and the others only hand it on.
        if value in counterparts:
            writers.setdefault(counterparts[value], _computing_node(original, value))
    found: dict[Node, Node] = {}
    for scope in lowered.scopes:
        for node in reversed(scope.order):
            written = list(filter(None, lowered.writes[node]))
            readers = [reader for value in written for reader in value.consumers]
            owners = [writers.get(value.name) for value in written] + [found.get(one) for one in readers]
            if owner := next(filter(None, owners), scope.owner and found.get(scope.owner)):
                found[node] = owner
    return found


def _computing_node(wiring: Wiring, value: Value) -> Node | None:
    node = value.producer
    if node is not None and node.op in _UNPACKING and (packed := wiring.operand(node, 0)) is not None:
        return packed.producer or node
    return node
