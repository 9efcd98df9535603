"""Gives the values of a lowered graph the names that they had in the original."""

from dataclasses import replace

from graphkit.ir import Graph, Node, Value, ValueInfo
from graphkit.ir.renaming import renamed
from graphkit.lower import Lowered, declare


def with_original_names(lowered: Lowered, body: Graph) -> tuple[Graph, dict[Value, str]]:
    """`body` with its outputs, and the name that each original value has in it.

    Inputs and weights keep their names. Outputs choose next, then the last write of each name.
    """
    naming = _Naming(lowered, body)
    outputs, copies = naming.name_outputs()
    counterparts = naming.name_values()
    nodes = (renamed(node, lambda name: naming.new.get(name, name)) for node in body.nodes)
    return replace(body, nodes=(*nodes, *copies), outputs=outputs), counterparts


class _Naming:
    def __init__(self, lowered: Lowered, body: Graph) -> None:
        self._lowered = lowered
        sources = [port.name for port in body.inputs] + [tensor.name for tensor in body.initializers]
        self.new = {name: name for name in sources}
        self._taken = set(sources)
        self._live = set(sources)
        for graph in body.walk():
            self._live.update(port.name for port in graph.inputs)
            self._live.update(name for node in graph.nodes for name in node.outputs)

    def name_outputs(self) -> tuple[tuple[ValueInfo, ...], list[Node]]:
        """The output ports, and the Identity nodes of those that repeat another value."""
        ports: dict[str, ValueInfo] = {}
        copies = []
        for wanted, wire in self._lowered.outputs:
            if wire.name == wanted and wanted not in ports:
                name = wanted
            elif wire.name in self.new:
                name = self._take(wanted)
                copies.append(Node.of("Identity", [self.new[wire.name]], [name]))
            else:
                name = self.new[wire.name] = self._take(wanted)
            ports[name] = replace(declare(wire), name=name)
        return tuple(ports.values()), copies

    def name_values(self) -> dict[Value, str]:
        live = {value: wire.name for value, wire in self._lowered.wires.items() if wire.name in self._live}
        last = {(value.scope, value.name): value for value in live}

        def priority(value: Value) -> tuple[bool, bool]:
            return value.scope.parent is not None, last[value.scope, value.name] is not value

        for value in sorted(live, key=priority):
            if live[value] not in self.new:
                self.new[live[value]] = self._take(value.name)
        return {value: self.new[name] for value, name in live.items()}

    def _take(self, name: str) -> str:
        if not name or name in self._taken or name in self._live:
            name = self._lowered.names.fresh(name or "output")
        self._taken.add(name)
        return name
