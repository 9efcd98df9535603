"""Gives the values of a lowered graph the names that they had in the original."""

from collections.abc import Collection
from dataclasses import replace

from graphkit.ir import Graph, Node, Value, ValueInfo
from graphkit.ir.renaming import renamed
from graphkit.lower import Lowered, declare


def with_original_names(lowered: Lowered, body: Graph) -> tuple[Graph, dict[Value, str]]:
    """`body` with its outputs, and the name that each original value has in it.

    Inputs and weights keep their names. Outputs choose next, then the last write of each name.
    """
    sources = [port.name for port in body.inputs] + [tensor.name for tensor in body.initializers]
    new = {name: name for name in sources}
    live = set(sources)
    for graph in body.walk():
        live.update((port.name for port in graph.inputs), *(node.outputs for node in graph.nodes))
    taken = set(live)

    def take(name: str) -> str:
        name = lowered.names.fresh(name or "output") if not name or name in taken else name
        taken.add(name)
        return name

    ports: dict[str, ValueInfo] = {}
    copies = []  # For outputs that repeat another value.
    for wanted, wire in lowered.outputs:
        name = wanted if wire.name == wanted and wanted not in ports else take(wanted)
        if name != wire.name and new.setdefault(wire.name, name) != name:
            copies.append(Node.of("Identity", [new[wire.name]], [name]))
        ports[name] = replace(declare(wire), name=name)
    working = {value: wire.name for value, wire in lowered.wires.items() if wire.name in live}
    for value in _by_priority(working):
        if working[value] not in new:
            new[working[value]] = take(value.name)
    nodes = (renamed(node, lambda name: new.get(name, name)) for node in body.nodes)
    counterparts = {value: new[name] for value, name in working.items()}
    return replace(body, nodes=(*nodes, *copies), outputs=tuple(ports.values())), counterparts


def _by_priority(values: Collection[Value]) -> list[Value]:
    last = {(value.scope, value.name): value for value in values}
    return sorted(values, key=lambda one: (one.scope.parent is not None, last[one.scope, one.name] is not one))
