"""A document being simplified: its wiring and facts are edited in place, so a rule sees each earlier rewrite."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from onnx import SparseTensorProto

from graphkit.infer.analysis import Analysis
from graphkit.infer.symbols import Symbols
from graphkit.ir import (
    UNKNOWN,
    Document,
    Fact,
    Graph,
    Namespace,
    Node,
    Scope,
    Tensor,
    Value,
    ValueInfo,
    Wiring,
    map_subgraphs,
)
from graphkit.ir.graph import FIRST_IR_WITH_PLAIN_WEIGHTS
from graphkit.repairs.queries import numbers_differ
from graphkit.repairs.simplify.proof import Prover
from graphkit.repairs.simplify.readers import ManyReaders
from graphkit.repairs.simplify.screening import Screening
from graphkit.repairs.simplify.weighing import node_bytes, tensor_bytes, text_bytes

_MAX_LISTED_READERS = 64


class Draft:
    """It uses up the wiring that it is given, in which no name may be defined twice along a chain of nested graphs.

    Each node that a graph had when it was last inferred has a slot, which holds the nodes that now stand in its place.
    `spare_bytes` is how much smaller the file has become, at the least.
    """

    def __init__(self, wiring: Wiring, names: Namespace) -> None:
        self.wiring, self.names, self.screening = wiring, names, Screening(wiring)
        self.analysis, self.symbols = Analysis(wiring.document, wiring), Symbols()
        self.values = {scope: {value.name: value for value in scope.values} for scope in wiring.scopes}
        self.faulty: set[int] = set()
        self.spare_bytes = 0
        self.stores_constants = self.merges_constants = True
        self.constants: dict[Scope, dict[Hashable, Value]] = {scope: {} for scope in wiring.scopes}
        self.memory: dict[Scope, dict[Hashable, Any]] = {}
        self._lay_out()

    def _lay_out(self) -> None:
        scopes = self.wiring.scopes
        self.slots = {scope: [[node] for node in scope.order] for scope in scopes}
        self.position = {node: at for scope in scopes for at, node in enumerate(scope.order)}

    def infer(self) -> None:
        """Works out the facts again, and makes the rules forget what they have seen."""
        for scope in self.wiring.scopes:
            scope.order = list(self.nodes(scope))
            scope.values = sorted(self.values[scope].values(), key=lambda value: value.producer is not None)
        self._lay_out()
        prover = Prover(self.wiring, self.analysis)
        self.analysis, self.symbols = prover.proven(), prover.symbols
        self.faulty = {conflict.node.uid for conflict in self.analysis.conflicts if conflict.node}
        self.memory = {scope: {} for scope in self.wiring.scopes}

    def find(self, scope: Scope | None, name: str) -> Value | None:
        while scope is not None:
            if (value := self.values[scope].get(name)) is not None:
                return value
            scope = scope.parent
        return None

    def has(self, value: Value) -> bool:
        return self.values[value.scope].get(value.name) is value

    def is_plain(self, node: Node) -> bool:
        """Whether the node is a well-formed call of a standard operator, so that rules may reason about it."""
        return node.uid not in self.screening.odd and node.uid not in self.faulty

    def is_weight(self, value: Value) -> bool:
        """Before IR version 4, a weight is an input only because it has to be."""
        if value.tensor is None or value.origin == "initializer":
            return value.tensor is not None
        return self.wiring.document.ir_version < FIRST_IR_WITH_PLAIN_WEIGHTS and value.scope is self.wiring.main

    def holds_initializers(self, scope: Scope) -> bool:
        is_new_enough = self.wiring.document.ir_version >= FIRST_IR_WITH_PLAIN_WEIGHTS
        return self.stores_constants and is_new_enough and scope.function is None

    def equal_constant(self, scope: Scope, key: Hashable) -> Value | None:
        """Only in the same graph: ONNX's inference does not see the numbers of an outer constant."""
        value = self.constants[scope].get(key)
        return value if value is not None and self.has(value) else None

    def store(self, scope: Scope, name: str, tensor: Tensor, fact: Fact | None = None) -> Value:
        """Adds an initializer. If the graph has a value of that name, it becomes the initializer."""
        if (value := self.values[scope].get(name)) is None:
            value = self.values[scope][name] = Value(name, scope, "initializer")
        value.origin, value.producer = "initializer", None
        value.tensor = Tensor(name, tensor.dtype, tensor.shape, tensor.proto, tensor.store)
        self.spare_bytes -= tensor_bytes(tensor, name)
        if fact is not None:
            self.analysis.facts[value] = self.analysis.reuse.tensors[value.tensor] = fact
        return value

    def can_store(self, value: Value, tensor: Tensor) -> bool:
        """Runtimes want a node behind each result."""
        is_sparse = isinstance(tensor.proto, SparseTensorProto)
        return not value.returned and not is_sparse and self.holds_initializers(value.scope)

    def insert(self, scope: Scope, at: int, offset: int, nodes: Sequence[Node], facts: Mapping[str, Fact]) -> None:
        """Puts nodes into a slot. One that writes a name which the graph has takes that value over."""
        wiring, values = self.wiring, self.values[scope]
        self.slots[scope][at][offset:offset] = nodes
        for node in nodes:
            wiring.scope_of[node], self.position[node] = scope, at
            reads = wiring.reads[node] = tuple([self._existing(scope, name) if name else None for name in node.inputs])
            _add_reader(node, reads)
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

    def remove(self, node: Node, saved_bytes: int | None = None) -> list[Value]:
        """Takes a node out, and gives the values that it read, in its subgraphs too."""
        wiring = self.wiring
        scope = wiring.scope_of.pop(node)
        self.slots[scope][self.position.pop(node)].remove(node)
        self.spare_bytes += node_bytes(node) if saved_bytes is None else saved_bytes
        for value in wiring.writes.pop(node):
            if value is not None and value.producer is node:
                del self.values[scope][value.name]
                value.producer = None
        read = [value for value in wiring.reads.pop(node) if value is not None]
        for value in read:
            value.consumers.remove(node)
        for child in wiring.children.pop(node, ()):
            read += [value for inner in list(self.nodes(child)) for value in self.remove(inner)]
            wiring.scopes.remove(child)
        return read

    def release(self, values: Iterable[Value]) -> tuple[int, int]:
        """Removes the unused ones of these values, and what only they needed. Counts nodes and weights."""
        pending, nodes, weights = list(values), 0, 0
        while pending:
            value = pending.pop()
            if value.consumers or value.returned:
                continue
            if (node := value.producer) is not None:
                if self.is_dead(node):
                    pending += self.remove(node)
                    nodes += 1
            elif value.tensor is not None and self.is_weight(value) and self.has(value):
                del self.values[value.scope][value.name]
                self.spare_bytes += tensor_bytes(value.tensor, value.name)
                weights += 1
        return nodes, weights

    def is_dead(self, node: Node) -> bool:
        for value in self.wiring.writes[node]:
            if value is not None and (value.consumers or value.returned):
                return False
        return node.uid not in self.screening.pinned

    def can_forward(self, old: Value, new: Value) -> bool:
        """A graph's result keeps its name, so the other value must be free to take that."""
        return not old.returned or (new.producer is not None and new.scope is old.scope and not new.returned)

    def forwarding_bytes(self, old: Value, new: Value) -> int:
        longer = text_bytes(new.name) - text_bytes(old.name)
        return -longer * (len(new.consumers) + 1) if old.returned else longer * len(old.consumers)

    def forward(self, old: Value, new: Value) -> None:
        """Has all that uses `old` use `new`. What wrote `old` is for the caller to remove."""
        self.spare_bytes -= self.forwarding_bytes(old, new)
        if not old.returned:
            self._redirect(old, new)
            return
        self._redirect(new, old)
        producer = new.producer
        assert producer is not None
        del self.values[new.scope][new.name]
        self.values[old.scope][old.name] = old
        writes = tuple(old if value is new else value for value in self.wiring.writes[producer])
        new.producer, old.position = None, new.position
        self._rewire(producer, self.wiring.reads[producer], writes)

    def _redirect(self, old: Value, new: Value) -> None:
        for node in dict.fromkeys(old.consumers):
            reads = tuple([new if value is old else value for value in self.wiring.reads[node]])
            self._rewire(node, reads, self.wiring.writes[node])

    def forward_all(self, equals: Mapping[Value, Value]) -> None:
        """As `forward` for values that no graph returns, but it rewrites each reader once."""
        wiring = self.wiring
        self.spare_bytes -= sum(self.forwarding_bytes(old, new) for old, new in equals.items())
        for node in dict.fromkeys(node for old in equals for node in old.consumers):
            reads = tuple([value and equals.get(value, value) for value in wiring.reads[node]])
            self._rewire(node, reads, wiring.writes[node])

    def _rewire(self, node: Node, reads: tuple[Value | None, ...], writes: tuple[Value | None, ...]) -> None:
        wiring = self.wiring
        inputs = tuple([value.name if value else "" for value in reads])
        outputs = (
            node.outputs if wiring.writes.pop(node) is writes else tuple(one.name if one else "" for one in writes)
        )
        new = Node(
            node.op, inputs, outputs, node.attributes, node.name, node.domain, node.details, node.proto, node.uid
        )
        scope = wiring.scope_of[new] = wiring.scope_of.pop(node)
        at = self.position[new] = self.position.pop(node)
        slot = self.slots[scope][at]
        slot[slot.index(node)] = new
        for value in wiring.reads.pop(node):
            if value is not None:
                value.consumers.remove(node)
        wiring.reads[new], wiring.writes[new] = reads, writes
        _add_reader(new, reads)
        for value in writes:
            if value is not None:
                value.producer = new
        if step := self.analysis.reuse.steps.pop(node, None):
            self.analysis.reuse.steps[new] = step
        if node in wiring.children:
            wiring.children[new] = wiring.children.pop(node)
            for child in wiring.children[new]:
                child.owner = new

    def nodes(self, scope: Scope) -> Iterator[Node]:
        return (node for slot in self.slots[scope] for node in slot)

    def document(self) -> Document:
        document, bodies = self.wiring.document, self.wiring.bodies
        functions = tuple(replace(function, body=self._graph(body)) for function, body in bodies.items())
        return replace(document, graph=self._graph(self.wiring.main), functions=functions)

    def _still_holds(self, info: ValueInfo, value: Value | None) -> bool:
        """A runtime that could not see that a declaration is false may see it once sizes are constants."""
        claimed, proven = info.type.shape, self.analysis.fact(value).shape
        return value is not None and (claimed is None or proven is None or not numbers_differ(claimed, proven))

    def close(self) -> None:
        """Values and scopes refer to each other. Parting them spares the cycle collector a long walk."""
        for scope in self.values:
            scope.values, scope.inputs, scope.results, scope.captures = [], [], [], {}

    def _graph(self, scope: Scope) -> Graph:
        graph, values, children = scope.graph, self.values[scope], self.wiring.children

        def finished(node: Node) -> Node:
            inner = {child.graph: self._graph(child) for child in children[node]}
            return map_subgraphs(node, inner.__getitem__)

        # In their old order, the new ones last.
        tensors = dict.fromkeys(tensor for tensor in graph.initializers if tensor.name in values)
        tensors.update((value.tensor, None) for value in values.values() if value.tensor is not None)
        return replace(
            graph,
            nodes=tuple([finished(node) if node in children else node for node in self.nodes(scope)]),
            inputs=tuple(port for port in graph.inputs if port.name in values),
            initializers=tuple(tensors),
            value_info=tuple(info for info in graph.value_info if self._still_holds(info, values.get(info.name))),
        )


def _add_reader(node: Node, values: Iterable[Value | None]) -> None:
    for value in values:
        if value is not None:
            readers = value.consumers
            readers.append(node)
            if type(readers) is list and len(readers) > _MAX_LISTED_READERS:
                value.consumers = ManyReaders(readers)  # type: ignore[assignment]
