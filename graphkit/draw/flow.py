"""Which things a diagram draws, and which of them feeds which."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from graphkit.draw.inlining import absorbed_nodes, parameter_inputs
from graphkit.draw.units import Leaf, Port, hashed_id
from graphkit.infer.analysis import Analysis
from graphkit.ir import Fact, Node, Scope, Value, dtypes

_SIZE_QUERIES = frozenset({"Shape", "Size", "size", "dim", "numel"})


class Flow:
    """Weights and constants sit inside their consumers; every other value leaves the leaf in `origin`.

    `links` tie a Loop or an If to its bodies, and the bodies' outputs to its exit.
    """

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.wiring = wiring = analysis.wiring
        self.exits = {node: Port(f"x{node.uid}", node=node) for node in wiring.children}
        self.origin: dict[Value, Leaf] = {}
        self.absorbed = absorbed_nodes(wiring)
        self.outputs: dict[Scope, list[Port]] = {}
        self.links: dict[Leaf, list[Leaf]] = {}
        parameters = parameter_inputs(wiring)
        for scope in wiring.scopes:
            self._place_values(scope, parameters)
            self.outputs[scope] = [
                Port(hashed_id("o", scope.path, position), value) for position, value in enumerate(scope.results)
            ]
        for node, bodies in wiring.children.items():
            self.links[self.exits[node]] = [port for body in bodies for port in self.outputs[body]] or [node]
            self.links.update({value: [node] for body in bodies for value in body.inputs})

    def _place_values(self, scope: Scope, parameters: set[Value]) -> None:
        origin, exits, absorbed = self.origin, self.exits, self.absorbed
        for value in scope.values:
            node = value.producer
            if node is None:
                if value.returned or (value.tensor is None and value not in parameters):
                    origin[value] = value
            elif node not in absorbed:
                origin[value] = exits.get(node, node)

    def reads(self, leaf: Leaf) -> Sequence[Value | None]:
        if isinstance(leaf, Node):
            return self.wiring.reads[leaf]
        return (leaf.value,) if isinstance(leaf, Port) else ()

    def writes(self, leaf: Leaf) -> Sequence[Value | None]:
        if isinstance(leaf, Node):
            return () if leaf in self.exits else self.wiring.writes[leaf]
        if isinstance(leaf, Value):
            return (leaf,)
        return self.wiring.writes[leaf.node] if leaf.node else ()

    def sources(self, leaf: Leaf) -> list[Leaf]:
        origin = self.origin
        found = [origin[value] for value in self.reads(leaf) if value in origin]
        return found + self.links[leaf] if leaf in self.links else found

    def targets(self, leaf: Leaf) -> list[Leaf]:
        consumers: list[Leaf] = [consumer for value in self.writes(leaf) if value for consumer in value.consumers]
        return [consumer for consumer in consumers if consumer not in self.absorbed] + self._other_targets.get(leaf, [])

    @cached_property
    def _other_targets(self) -> dict[Leaf, list[Leaf]]:
        targets: dict[Leaf, list[Leaf]] = {}
        for leaf in (*self.links, *(port for ports in self.outputs.values() for port in ports)):
            for source in self.sources(leaf):
                targets.setdefault(source, []).append(leaf)
        return targets

    def ports_of(self, value: Value) -> list[Port]:
        """The graph outputs that this value is."""
        targets = self._other_targets.get(self.origin[value], []) if value.returned else []
        return [port for port in targets if isinstance(port, Port) and port.value is value]

    def home(self, thing: Leaf) -> Leaf | None:
        """The leaf that shows a node or a value; None for a weight that nothing reads."""
        if isinstance(thing, Value):
            if thing in self.origin:
                return self.origin[thing]
            if not thing.consumers:
                return None
            thing = thing.consumers[0]
        return self.absorbed.get(thing, thing) if isinstance(thing, Node) else thing

    def reach(self, starts: Iterable[Leaf], upstream: bool) -> set[Leaf]:
        """The leaves that feed `starts`, or that they feed, themselves included."""
        reached = set(starts)
        pending = list(reached)
        for leaf in pending:
            neighbours = self.sources(leaf) if upstream else self.targets(leaf)
            # A condition or a trip count decides the results, though no value of a body depends on it.
            if upstream and isinstance(leaf, Port) and leaf.node:
                neighbours.append(leaf.node)
            elif not upstream and isinstance(leaf, Node) and leaf in self.exits:
                neighbours.append(self.exits[leaf])
            fresh = set(neighbours) - reached
            reached |= fresh
            pending += fresh
        return reached

    @cached_property
    def shape_arithmetic(self) -> set[Node]:
        """Nodes that compute small results from nothing but sizes and small constants."""
        found: set[Node] = set()
        fact = self.analysis.fact

        def is_size(value: Value) -> bool:
            if value.producer in found:
                return True
            constant = value.tensor is not None or value.producer in self.absorbed
            return constant and not (dtypes.is_float(fact(value).dtype) and fact(value).shape)

        for scope in self.wiring.scopes:
            for node in scope.order:
                results = [value for value in self.wiring.writes[node] if value]
                if node in self.exits or node in self.absorbed or any(value.returned for value in results):
                    continue
                operands = [value for value in self.wiring.reads[node] if value]
                if node.op in _SIZE_QUERIES or (
                    operands and all(map(is_size, operands)) and all(_is_small(fact(value)) for value in results)
                ):
                    found.add(node)
        return found


def _is_small(fact: Fact) -> bool:
    return fact.shape is None or all(isinstance(size, int) and size <= 16 for size in fact.shape)
