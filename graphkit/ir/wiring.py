"""Which write each read means, in graphs that may be unsorted, cyclic or write a name twice."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Literal

from graphkit.ir.collector import collector_paused
from graphkit.ir.graph import CONSTANT_DTYPES, FIRST_IR_WITH_PLAIN_WEIGHTS, Document, Function, Graph, Node, ValueInfo
from graphkit.ir.ordering import sort_with_cycles
from graphkit.ir.tensors import Tensor


@dataclass(slots=True, eq=False)
class Value:
    """One definition of a name. `version` counts the earlier definitions of that name in the same graph.

    An input that has an initializer too is one value, of origin "input", with a `tensor`.
    `consumers` holds a node once for each of its operands that is this value, nodes in nested graphs included.
    `returned` tells whether some graph lists the value as an output.
    """

    name: str
    scope: "Scope" = field(repr=False)
    origin: Literal["input", "initializer", "node", "undefined"]
    producer: Node | None = None
    position: int = 0
    version: int = 0
    tensor: Tensor | None = None
    consumers: list[Node] = field(default_factory=list, repr=False)
    returned: bool = False

    @property
    def is_used(self) -> bool:
        return self.returned or bool(self.consumers)

    @property
    def only_consumer(self) -> Node | None:
        """The node that reads the value, if nothing else uses it."""
        return self.consumers[0] if len(self.consumers) == 1 and not self.returned else None

    @property
    def constant(self) -> Tensor | None:
        """The tensor of an initializer or of a Constant node. That of an input may be only its default."""
        return self.tensor if self.producer is None else self.producer.constant


@dataclass(slots=True, eq=False)
class Scope:
    """One graph in its place. `path` is unique: "" for the main graph, else like "Loop_1/body" or "local::Gelu".

    `order` has each node after those that it reads from, as far as `cycles` allow; it is `graph.nodes` itself when
    the graph is sorted. `captures` are the outer values that this graph, or one nested in it, reads.
    """

    graph: Graph = field(repr=False)
    path: str
    opsets: Mapping[str, int]
    parent: "Scope | None" = None
    owner: Node | None = None
    attribute: str = ""
    function: Function | None = None
    values: list[Value] = field(default_factory=list, repr=False)
    inputs: list[Value] = field(default_factory=list, repr=False)
    results: list[Value] = field(default_factory=list, repr=False)
    captures: dict[Value, None] = field(default_factory=dict, repr=False)
    order: Sequence[Node] = field(default=(), repr=False)
    cycles: list[list[Node]] = field(default_factory=list, repr=False)
    declared: dict[str, ValueInfo] = field(default_factory=dict, repr=False)

    def outwards(self) -> Iterator["Scope"]:
        """This scope and those around it, innermost first."""
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent


@dataclass
class _Frame:
    """What names mean at the current point of a walk through one scope."""

    scope: Scope
    outer: "_Frame | None"
    latest: dict[str, Value] = field(default_factory=dict)
    reads_ahead: bool = False

    @cached_property
    def first(self) -> dict[str, Value]:
        """Each name's first write by a node."""
        return {value.name: value for value in reversed(self.scope.values) if value.producer is not None}

    def chain(self) -> Iterator["_Frame"]:
        frame: _Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.outer


def _constant_type(value: Value) -> tuple[str | None, tuple[int, ...]] | None:
    """The dtype and shape of a value that a Constant writes."""
    node = value.producer
    if node is None or (node.domain, node.op) != ("", "Constant") or not node.attributes:
        return None
    held, kind = node.attributes[0].value, node.attributes[0].kind
    if isinstance(held, Tensor):
        return held.dtype, held.shape
    dtype = CONSTANT_DTYPES.get(kind.removesuffix("s"))
    return None if dtype is None or held is None else (dtype, (len(held),) if kind.endswith("s") else ())


def _admits(first: Value, constant: Value) -> bool:
    stored = _constant_type(constant)
    if first.origin != "input" or stored is None:
        return stored == ((first.tensor.dtype, first.tensor.shape) if first.tensor else _constant_type(first))
    declared, (dtype, shape) = first.scope.graph.inputs[first.position].type, stored
    return declared.dtype == dtype and declared.admits(shape)


class Wiring:
    """A read means the latest earlier write, here or in an enclosing graph; failing that, the first later one.

    The exception is onnxruntime's: it makes weights of the main graph's Constants, and the last weight of a name serves
    every read. `overridden` has such names, each with all its definitions in order.

    In `reads` and `writes`, None stands for an omitted operand. A name that nothing defines is an "undefined" value.
    `bodies` holds each local function's outermost scope, and `callers` the nodes that call it.
    """

    @collector_paused()
    def __init__(self, document: Document) -> None:
        self.document = document
        self.scopes: list[Scope] = []
        self.reads: dict[Node, tuple[Value | None, ...]] = {}
        self.writes: dict[Node, tuple[Value | None, ...]] = {}
        self.scope_of: dict[Node, Scope] = {}
        self.children: dict[Node, list[Scope]] = {}
        self.overridden: dict[str, list[Value]] = {}
        self.undefined: list[Value] = []
        self.bodies: dict[Function, Scope] = {}
        self.callers: dict[Function, list[Node]] = {function: [] for function in document.functions}
        self._functions = {function.identifier: function for function in document.functions}
        self._paths: dict[str, int] = {}
        self.main = self._wire(Scope(document.graph, "", document.opsets), None)
        for function in document.functions:
            path = self._unique_path(f"{function.domain}::{function.name}")
            self.bodies[function] = self._wire(Scope(function.body, path, function.opsets, function=function), None)
        for node in self.nodes() if document.functions else ():
            if callee := self.callee(node):
                self.callers[callee].append(node)

    def nodes(self) -> Iterator[Node]:
        return chain.from_iterable(scope.graph.nodes for scope in self.scopes)

    def values(self) -> Iterator[Value]:
        return chain.from_iterable(scope.values for scope in self.scopes)

    def needs(self, node: Node) -> list[Value]:
        """The node's operands, then what its subgraphs capture."""
        needed = [value for value in self.reads[node] if value is not None]
        for child in self.children.get(node, ()):
            needed += child.captures
        return needed

    def opset(self, node: Node) -> int | None:
        return self.scope_of[node].opsets.get(node.domain)

    def operand(self, node: Node, position: int) -> Value | None:
        """None if it is omitted, or the node has fewer."""
        operands = self.reads[node]
        return operands[position] if position < len(operands) else None

    def first_output(self, node: Node) -> Value | None:
        return next(iter(self.writes[node]), None)

    def is_visible(self, value: Value, node: Node) -> bool:
        """Whether the value's name can mean nothing else at the node. Only reused names make it false."""
        return sum(self.definitions[scope, value.name] for scope in self.scope_of[node].outwards()) == 1

    @cached_property
    def definitions(self) -> Counter[tuple[Scope, str]]:
        """How often each graph defines each name."""
        return Counter((value.scope, value.name) for value in self.values())

    def callee(self, node: Node) -> Function | None:
        """The local function that the node calls. Of two that are defined alike, the later."""
        return self._functions.get((node.domain, node.op, node.detail("overload"))) if self._functions else None

    def called_functions(self, nodes: Iterable[Node] | None = None) -> set[Function]:
        """The functions that running these nodes can enter, at any depth; by default, running the model."""
        reached: set[Function] = set()
        pending = list(self.main.graph.nodes if nodes is None else nodes) if self._functions else []
        for node in pending:
            entered = self.children.get(node, [])
            if (callee := self.callee(node)) and callee not in reached:
                reached.add(callee)
                entered = [*entered, self.bodies[callee]]
            pending += [inner for scope in entered for inner in scope.graph.nodes]
        return reached

    def _unique_path(self, path: str) -> str:
        count = self._paths[path] = self._paths.get(path, 0) + 1
        return path if count == 1 else self._unique_path(f"{path}#{count}")

    def _wire(self, scope: Scope, outer: _Frame | None) -> Scope:
        self.scopes.append(scope)
        graph, frame = scope.graph, _Frame(scope, outer)
        scope.declared = {info.name: info for info in (*graph.value_info, *graph.outputs, *graph.inputs)}
        self._define_sources(frame)
        self._define_writes(frame)
        pinned = self._pin_constants(frame) if len(self.scopes) == 1 and self.document.is_onnx else {}
        latest, reads, writes = frame.latest, self.reads, self.writes
        for node in graph.nodes:
            operands: list[Value | None] = []
            for name in node.inputs:
                value = (latest.get(name) or self._resolve(frame, name)) if name else None
                operands.append(value)
                if value is not None:
                    value.consumers.append(node)
            reads[node] = tuple(operands)
            if node.attributes:
                for attribute, inner in node.subgraphs():
                    path = self._unique_path(f"{scope.path}/{node.handle}/{attribute}".lstrip("/"))
                    child = Scope(inner, path, scope.opsets, scope, node, attribute, scope.function)
                    self.children.setdefault(node, []).append(self._wire(child, frame))
            for value in writes[node]:
                if value is not None and value.name not in pinned:
                    latest[value.name] = value
        scope.results = [latest.get(port.name) or self._resolve(frame, port.name) for port in graph.outputs]
        for value in scope.results:
            value.returned = True
        scope.order = graph.nodes
        if frame.reads_ahead:
            scope.order, scope.cycles = sort_with_cycles(graph.nodes, self._local_producers)
        return scope

    def _pin_constants(self, frame: _Frame) -> dict[str, Value]:
        """Makes each overridden name mean one value from the start."""
        values = frame.scope.values
        versions: dict[str, list[Value]] = {value.name: [] for value in values if value.version and value.producer}
        for value in values if versions else ():
            if value.name in versions:
                versions[value.name].append(value)
        pinned = {}
        for name, (first, *later) in versions.items():
            # With another type or shape than the first, the runtime refuses the model and so settles nothing.
            if all(value.tensor or _constant_type(value) for value in later) and _admits(first, later[-1]):
                self.overridden[name] = [first, *later]
                can_be_fed = first.origin == "input" and self.document.ir_version >= FIRST_IR_WITH_PLAIN_WEIGHTS
                pinned[name] = frame.latest[name] = first if can_be_fed else later[-1]
                frame.reads_ahead = True
        return pinned

    def _local_producers(self, node: Node) -> list[Node]:
        scope = self.scope_of[node]
        return [value.producer for value in self.needs(node) if value.producer is not None and value.scope is scope]

    def _define_sources(self, frame: _Frame) -> None:
        scope, latest = frame.scope, frame.latest

        def define(value: Value) -> Value:
            if earlier := latest.get(value.name):
                value.version = earlier.version + 1
            latest[value.name] = value
            scope.values.append(value)
            return value

        for position, port in enumerate(scope.graph.inputs):
            scope.inputs.append(define(Value(port.name, scope, "input", position=position)))
        for tensor in scope.graph.initializers:
            listed = latest.get(tensor.name)
            if listed is not None and listed.tensor is None:
                listed.tensor = tensor
            else:
                define(Value(tensor.name, scope, "initializer", tensor=tensor))

    def _define_writes(self, frame: _Frame) -> None:
        scope, values, writes, last = frame.scope, frame.scope.values, self.writes, dict(frame.latest)
        for node in scope.graph.nodes:
            written: list[Value | None] = []
            for name in node.outputs:
                value = None
                if name:
                    version = last[name].version + 1 if name in last else 0
                    value = last[name] = Value(name, scope, "node", node, len(written), version, None, [])
                    values.append(value)
                written.append(value)
            writes[node] = tuple(written)
        self.scope_of.update(dict.fromkeys(scope.graph.nodes, scope))

    def _resolve(self, frame: _Frame, name: str) -> Value:
        value = next((outer.latest[name] for outer in frame.chain() if name in outer.latest), None)
        if value is None and not self.document.dialect.runs_in_order:
            holder = next((outer for outer in frame.chain() if name in outer.first), None)
            if holder is not None:
                holder.reads_ahead = True
                value = holder.first[name]
        if value is None:
            value = frame.latest[name] = Value(name, frame.scope, "undefined")
            frame.scope.values.append(value)
            self.undefined.append(value)
        for outer in frame.chain():
            if outer.scope is value.scope:
                break
            outer.scope.captures[value] = None
        return value
