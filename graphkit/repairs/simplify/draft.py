"""A document being simplified: its wiring and facts are edited in place, so a rule sees each earlier rewrite."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from graphkit.infer.analysis import Analysis
from graphkit.infer.symbols import Symbols
from graphkit.ir import UNKNOWN, Document, Fact, Graph, Namespace, Node, Scope, Value, map_subgraphs
from graphkit.ir.graph import FIRST_IR_WITH_PLAIN_WEIGHTS


class Draft:
    """It uses up the analysis that it is given. No name may be defined twice along a chain of nested graphs.

    Each node that a graph had at the start has a slot, which holds the nodes that now stand in its place.
    """

    def __init__(self, analysis: Analysis, symbols: Symbols, names: Namespace, untouchable: set[Node]) -> None:
        self.analysis, self.wiring, self.symbols, self.names = analysis, analysis.wiring, symbols, names
        self.slots = {scope: [[node] for node in scope.order] for scope in self.wiring.scopes}
        self.position = {node: at for scope in self.wiring.scopes for at, node in enumerate(scope.order)}
        self._values = {scope: {value.name: value for value in scope.values} for scope in self.wiring.scopes}
        self._untouchable = {node.uid for node in untouchable}

    def find(self, scope: Scope | None, name: str) -> Value | None:
        while scope is not None:
            if (value := self._values[scope].get(name)) is not None:
                return value
            scope = scope.parent
        return None

    def is_plain(self, node: Node) -> bool:
        """Whether the node is a well-formed call of a standard operator, so that rules may reason about it."""
        return node.uid not in self._untouchable

    def holds_initializers(self, scope: Scope) -> bool:
        return scope.function is None and self.analysis.document.ir_version >= FIRST_IR_WITH_PLAIN_WEIGHTS

    def insert(self, scope: Scope, at: int, offset: int, nodes: Sequence[Node], facts: Mapping[str, Fact]) -> None:
        """Puts nodes into a slot. One that writes a name which the graph has takes that value over."""
        wiring, values = self.wiring, self._values[scope]
        self.slots[scope][at][offset:offset] = nodes
        for node in nodes:
            wiring.scope_of[node], self.position[node] = scope, at
            reads = wiring.reads[node] = tuple([self._existing(scope, name) if name else None for name in node.inputs])
            for value in filter(None, reads):
                value.consumers.append(node)
            for position, name in enumerate(node.outputs):
                if name in values:
                    values[name].producer, values[name].position = node, position
                elif name:
                    values[name] = Value(name, scope, "node", node, position)
                    self.analysis.facts[values[name]] = facts.get(name, UNKNOWN)
            wiring.writes[node] = tuple([values[name] if name else None for name in node.outputs])

    def _existing(self, scope: Scope, name: str) -> Value:
        if (value := self.find(scope, name)) is None:
            raise LookupError(f"a new node reads {name!r}, which nothing defines")
        return value

    def remove(self, node: Node) -> list[Value]:
        """Takes a node out, and gives the values that it read, in its subgraphs too."""
        wiring = self.wiring
        scope = wiring.scope_of.pop(node)
        self.slots[scope][self.position.pop(node)].remove(node)
        for value in wiring.writes.pop(node):
            if value is not None and value.producer is node:
                del self._values[scope][value.name]
                value.producer = None
        read = [value for value in wiring.reads.pop(node) if value is not None]
        for value in read:
            value.consumers.remove(node)
        for child in wiring.children.pop(node, ()):
            read += [value for inner in list(self.nodes(child)) for value in self.remove(inner)]
        return read

    def release(self, values: Iterable[Value]) -> None:
        """Removes those of the values that nothing uses any more, and in turn what only they needed."""
        pending = list(values)
        while pending:
            value = pending.pop()
            if value.consumers or value.returned:
                continue
            if (node := value.producer) is None:
                if self._is_weight(value):
                    self._values[value.scope].pop(value.name, None)
            elif self.is_plain(node) and not any(one and one.is_used for one in self.wiring.writes[node]):
                pending += self.remove(node)

    def _is_weight(self, value: Value) -> bool:
        """Before IR version 4, a weight is an input only because it has to be."""
        is_listed_by_rule = self.analysis.document.ir_version < FIRST_IR_WITH_PLAIN_WEIGHTS and not value.scope.parent
        return value.tensor is not None and (value.origin == "initializer" or is_listed_by_rule)

    def can_forward(self, old: Value, new: Value) -> bool:
        """A graph's result keeps its name, so the other value must be free to take that."""
        return not old.returned or (new.producer is not None and new.scope is old.scope and not new.returned)

    def forward(self, old: Value, new: Value) -> None:
        """Has all that uses `old` use `new`. What wrote `old` is for the caller to remove."""
        if old.returned:
            producer = new.producer
            assert producer is not None
            self.forward(new, old)
            del self._values[new.scope][new.name]
            writes = tuple(old if value is new else value for value in self.wiring.writes[producer])
            new.producer, old.position = None, new.position
            self._rewire(producer, self.wiring.reads[producer], writes)
            return
        readers, old.consumers = old.consumers, []
        new.consumers += readers
        for node in dict.fromkeys(readers):
            reads = tuple([new if value is old else value for value in self.wiring.reads[node]])
            self._rewire(node, reads, self.wiring.writes[node])

    def _rewire(self, node: Node, reads: tuple[Value | None, ...], writes: tuple[Value | None, ...]) -> None:
        inputs, outputs = (tuple([value.name if value else "" for value in values]) for values in (reads, writes))
        new = Node(
            node.op, inputs, outputs, node.attributes, node.name, node.domain, node.details, node.proto, node.uid
        )
        wiring = self.wiring
        scope = wiring.scope_of[new] = wiring.scope_of.pop(node)
        at = self.position[new] = self.position.pop(node)
        slot = self.slots[scope][at]
        slot[slot.index(node)] = new
        del wiring.reads[node], wiring.writes[node]
        wiring.reads[new], wiring.writes[new] = reads, writes
        for value in filter(None, reads):
            value.consumers[value.consumers.index(node)] = new
        for value in filter(None, writes):
            value.producer = new
        if node in wiring.children:
            wiring.children[new] = wiring.children.pop(node)

    def nodes(self, scope: Scope) -> Iterator[Node]:
        return (node for slot in self.slots[scope] for node in slot)

    def document(self) -> Document:
        document, bodies = self.analysis.document, self.wiring.bodies
        functions = tuple(replace(function, body=self._graph(bodies[function])) for function in document.functions)
        return replace(document, graph=self._graph(self.wiring.main), functions=functions)

    def _graph(self, scope: Scope) -> Graph:
        graph, values, children = scope.graph, self._values[scope], self.wiring.children

        def finished(node: Node) -> Node:
            inner = {child.graph: self._graph(child) for child in children[node]}
            return map_subgraphs(node, inner.__getitem__)

        return replace(
            graph,
            nodes=tuple([finished(node) if node in children else node for node in self.nodes(scope)]),
            inputs=tuple(port for port in graph.inputs if port.name in values),
            initializers=tuple(tensor for tensor in graph.initializers if tensor.name in values),
            value_info=tuple(info for info in graph.value_info if info.name in values),
        )
