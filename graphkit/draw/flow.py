"""Which things a diagram draws, and which of them feeds which."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

from graphkit.draw.families import LAYER, family_of, multiplies_activations
from graphkit.draw.inlining import absorbed_nodes, parameter_inputs
from graphkit.draw.units import Group, Leaf, Port, Unit, hashed_id
from graphkit.infer.analysis import Analysis
from graphkit.ir import Fact, Node, Scope, Value, dtypes

_SIZE_QUERIES = frozenset({"Shape", "Size", "size", "dim", "numel", "sym_size", "sym_numel", "_assert_tensor_metadata"})
_USUAL_SIZE = 32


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
        self._entering: dict[Group, list[tuple[Leaf, Value]]] = {}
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

    def entering(self, unit: Unit) -> list[tuple[Leaf, Value]]:
        """What a unit reads along edges, each value with its reader. A group's own values are left out."""
        origin, reads = self.origin, self.wiring.reads
        if not isinstance(unit, Group):
            return [(unit, value) for value in self.reads(unit) if value in origin]
        if unit not in self._entering:
            inside = set(unit.leaves)
            self._entering[unit] = [
                (leaf, value)
                for leaf in unit.leaves
                for value in (reads[leaf] if type(leaf) is Node else self.reads(leaf))
                if value in origin and origin[value] not in inside
            ]
        return self._entering[unit]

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

    def largest_first(self, values: Iterable[Value]) -> list[Value]:
        return sorted(values, key=self.bulk, reverse=True)

    def bulk(self, value: Value) -> int:
        """About how many numbers it holds, for comparing only."""
        shape = self.analysis.fact(value).shape
        return math.prod(
            size if isinstance(size, int) else _USUAL_SIZE for size in ((None,) if shape is None else shape)
        )

    def has_weights(self, leaf: Leaf) -> bool:
        """Whether it is a layer, which a product of two activations is not."""
        if not isinstance(leaf, Node) or family_of(leaf.op) is not LAYER:
            return False
        return not multiplies_activations(leaf.op) or any(
            one and one not in self.origin for one in self.reads(leaf)[:2]
        )

    @staticmethod
    def asks_size(leaf: Leaf) -> bool:
        return isinstance(leaf, Node) and leaf.op in _SIZE_QUERIES

    def reads_data(self, unit: Unit) -> bool:
        """Whether it reads more than sizes and constants."""
        return any(not self.is_read_for_sizes(value, unit) for _, value in self.entering(unit))

    def is_read_for_sizes(self, value: Value, unit: Unit) -> bool:
        """Whether a unit takes from it no more than sizes or a constant."""
        fact = self.analysis.fact(value)
        is_counter = value.producer is not None and fact.dtype == "int64" and fact.shape == ()
        source = value.producer
        if fact.items is not None or is_counter or (source and (self.asks_size(source) or not self.entering(source))):
            return True
        return all(self.asks_size(leaf) for leaf, read in self.entering(unit) if read is value)

    @cached_property
    def shape_arithmetic(self) -> set[Node]:
        return self.shape_arithmetic_among(node for scope in self.wiring.scopes for node in scope.order)

    def shape_arithmetic_among(self, nodes: Iterable[Node]) -> set[Node]:
        """Those of the sorted nodes that compute small results from nothing but sizes and small constants."""
        found: set[Node] = set()
        fact = self.analysis.fact

        def is_size(value: Value) -> bool:
            if value.producer in found:
                return True
            known = value.tensor is not None or value.producer in self.absorbed or fact(value).items is not None
            return known and not (dtypes.is_float(fact(value).dtype) and fact(value).shape)

        for node in nodes:
            operands = [value for value in self.wiring.reads[node] if value]
            if node.op in _SIZE_QUERIES or (operands and all(map(is_size, operands))):
                results = [value for value in self.wiring.writes[node] if value]
                if node in self.exits or node in self.absorbed or any(value.returned for value in results):
                    continue
                if node.op in _SIZE_QUERIES or all(_is_small(fact(value)) for value in results):
                    found.add(node)
        return found


def _is_small(fact: Fact) -> bool:
    return fact.shape is None or all(isinstance(size, int) and size <= 16 for size in fact.shape)
