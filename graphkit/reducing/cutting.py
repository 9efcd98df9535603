"""From a set of nodes to a model of its own, with the arrays that stand in for the nodes left out."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from graphkit.edits.declarations import port_type
from graphkit.errors import GraphkitError
from graphkit.ir import Document, Fact, Function, Graph, Node, Tensor, Value, ValueInfo, dtypes
from graphkit.ir.graph import FIRST_IR_WITH_PLAIN_WEIGHTS
from graphkit.ir.traversal import ancestors, descendants, producers
from graphkit.limits import MAX_TRACKED_ELEMENTS
from graphkit.ops.traits import is_random
from graphkit.reducing.values import Values

# What is kept or left out: a node of the main graph, or what no node uses: a weight, a port, a function, a domain.
Piece: TypeAlias = Node | Value | Function | str
# What a cut tells a runtime. "inferred" is what the whole model told it: the same open sizes, and the same constants.
# But a runtime may have known more ("fixed": all sizes, and small integers as constants), or less ("open": no size).
# A "bare" cut has not even ranks. ONNX's checker refuses that, so it is only for a test that knows its failure again.
Style: TypeAlias = Literal["inferred", "fixed", "open", "bare"]
STYLES: tuple[Style, ...] = ("inferred", "fixed", "open")


class Cut(NamedTuple):
    """A part before its arrays are fetched. Two that are equal give the same model."""

    pieces: frozenset[Piece]
    fed: tuple[tuple[Value, Fact], ...]
    stored: tuple[Value, ...]
    outputs: tuple[ValueInfo, ...]


@dataclass(frozen=True, slots=True)
class Specimen:
    """`made_up` names the inputs that hold no real values."""

    document: Document
    feeds: dict[str, Any]
    made_up: tuple[str, ...] = ()


class Cutter:
    """Names, order and declarations stay as they are, since any of them may be the fault."""

    def __init__(self, values: Values) -> None:
        self.values, self._analysis = values, values.analysis
        self._wiring, self._document = self._analysis.wiring, self._analysis.document
        self._main = self._wiring.main
        self._rewritten = {value.name for value in self._main.values if value.version}
        self.pieces: list[Piece] = [*self._unused(), *self._main.order]

    def _unused(self) -> list[Piece]:
        main, wiring = self._main, self._wiring
        read = {value for node in main.order for value in wiring.needs(node)}
        called = self._functions(main.order)
        domains = self._domains(main.order, called)
        return [
            *(value for value in main.values if value.producer is None and value not in read),
            *(function for function in self._document.functions if function not in called),
            *(domain for domain in self._document.opsets if domain not in domains),
        ]

    def _functions(self, nodes: Iterable[Node]) -> list[Function]:
        """A function that is defined twice stays so."""
        called = {function.identifier for function in self._wiring.called_functions(nodes)}
        return [function for function in self._document.functions if function.identifier in called]

    def _domains(self, nodes: Iterable[Node], functions: Iterable[Function]) -> set[str]:
        graphs = [Graph(tuple(nodes)), *(function.body for function in functions)]
        return {"", *(node.domain for outer in graphs for graph in outer.walk() for node in graph.nodes)}

    def nearest_first(self, needed: list[Piece], others: list[Piece]) -> list[Piece]:
        """By the number of steps to a needed node, with or against the flow."""
        left = set(others)
        reached = [piece for piece in needed if isinstance(piece, Node)]
        for node in reached:
            for other in self._neighbours[node]:
                if other in left:
                    left.remove(other)
                    reached.append(other)
        near = reached[len(reached) - len(others) + len(left) :]
        return [*near, *(piece for piece in others if piece in left)]

    @cached_property
    def _readers(self) -> dict[Value, list[Node]]:
        """The nodes of the main graph that need each value, themselves or in a subgraph."""
        readers: dict[Value, list[Node]] = {}
        for node in self._main.order:
            for value in self._wiring.needs(node):
                readers.setdefault(value, []).append(node)
        return readers

    @cached_property
    def _neighbours(self) -> dict[Node, list[Node]]:
        neighbours = {node: list(producers(self._wiring.needs(node))) for node in self._main.order}
        for value, readers in self._readers.items():
            if value.producer:
                neighbours[value.producer] += readers
        return neighbours

    @cached_property
    def _varying(self) -> Collection[Value]:
        """The values that a runtime cannot work out as it loads the model."""
        analysis, wiring = self._analysis, self._wiring
        random = (node for node in self._main.order if is_random(node, analysis.inputs(node)))
        is_fed = self._document.ir_version >= FIRST_IR_WITH_PLAIN_WEIGHTS
        sources = [value for value in self._main.inputs if is_fed or value.tensor is None]
        sources += [value for node in random for value in wiring.writes[node] if value]

        def is_known(value: Value) -> bool:
            return analysis.fact(value).numbers is not None

        return {value for value in descendants(wiring, sources, stop=is_known) if not is_known(value)}

    def _can_be_cut(self, value: Value) -> bool:
        """Whether an input or a weight can stand for it. PyTorch's graphs also hold Python's numbers and lists."""
        fact, seen = self._analysis.fact(value), self.values.seen_type(value)
        containers = {fact.container, seen.container if seen else ()}
        if value.name in self._rewritten:
            return False
        if self._document.is_onnx:
            return containers <= {(), ("sequence",)}
        is_data = fact.items is None or (dtypes.is_float(fact.dtype) and bool(fact.rank))
        return containers == {()} and is_data and bool(value.producer and value.producer.inputs)

    def cut(self, pieces: Collection[Piece], style: Style) -> Cut:
        """With these pieces come the nodes whose results cannot be cut off."""
        wiring, chosen = self._wiring, {piece for piece in pieces if isinstance(piece, Node)}
        needs = (value for node in chosen for value in wiring.needs(node) if value.producer not in chosen)
        tied = ancestors(wiring, needs, stop=lambda value: value.producer in chosen or self._can_be_cut(value))
        kept = chosen | producers(value for value in tied if not self._can_be_cut(value)).keys()
        nodes = [node for node in self._main.graph.nodes if node in kept]
        needed = dict.fromkeys(value for node in nodes for value in wiring.needs(node))
        loose = [value for value in needed if value.producer and value.producer not in kept]
        stored = dict.fromkeys(value for value in loose if self._is_stored(value, style))
        fed = tuple((value, self._input_type(value, style)) for value in loose if value not in stored)
        return Cut(frozenset([*pieces, *kept]), fed, tuple(stored), self._outputs(nodes, {*pieces, *kept}, style))

    def _is_stored(self, value: Value, style: Style) -> bool:
        if not self._document.is_onnx or (value.producer and value.producer.constant):
            return self._document.is_onnx
        if (
            style in ("open", "bare")
            or not self.values.is_real(value)
            or (fact := self.values.likely_type(value)).container
        ):
            return False
        is_setting = dtypes.is_integer(fact.dtype) or fact.dtype == "bool"
        length = fact.size(0) if fact.rank == 1 else int(fact.rank == 0) or None
        is_small = isinstance(length, int) and length <= MAX_TRACKED_ELEMENTS
        return value not in self._varying or (style == "fixed" and is_setting and is_small)

    def _input_type(self, value: Value, style: Style) -> Fact:
        """What inference says, as far as the array bears that out."""
        inferred, likely = port_type(self._analysis, value), self.values.likely_type(value)
        if likely.shape is None or likely.container or style == "bare":
            return Fact(likely.dtype, container=likely.container)
        sizes = [size if isinstance(size, int) and size >= 0 else None for size in likely.shape]
        if style == "fixed":
            return Fact(likely.dtype, tuple(sizes))
        if style == "open" or inferred.shape is None or inferred.rank != likely.rank:
            return Fact(likely.dtype, (None,) * len(sizes))
        pairs = zip(inferred.shape, sizes, strict=True)
        return Fact(likely.dtype, tuple(size if isinstance(claim, int) else claim for claim, size in pairs))

    def _outputs(self, nodes: list[Node], kept: set[Piece], style: Style) -> tuple[ValueInfo, ...]:
        """What the nodes left out would read stays in use, or an optimiser would fuse what it could not before."""
        ports = zip(self._main.graph.outputs, self._main.results, strict=True)
        outputs = [port for port, value in ports if (value.producer or value) in kept]
        names = {port.name for port in outputs}
        for node in nodes:
            written = [value for value in self._wiring.writes[node] if value]
            is_dead = not any(value.is_used for value in written)
            for value in written:
                readers = [reader in kept for reader in self._readers.get(value, ())]
                is_left = not all(readers) and (value in self._varying or not any(readers))
                if (is_dead or is_left) and value.name not in names:
                    names.add(value.name)
                    outputs.append(self._output(value, style))
        return tuple(outputs)

    def _output(self, value: Value, style: Style) -> ValueInfo:
        declared = self._main.declared.get(value.name, ValueInfo(value.name))
        if not self._document.is_onnx or None not in (declared.type.dtype, declared.type.shape):
            return declared
        fact = port_type(self._analysis, value)
        if style == "bare":  # Without what is only likely.
            return replace(declared, type=Fact(declared.type.dtype or fact.dtype, container=fact.container))
        fact = fact if fact.container else self._input_type(value, "open" if style == "open" else "inferred")
        return replace(declared, type=replace(fact, dtype=declared.type.dtype or fact.dtype))

    def specimen(self, cut: Cut) -> Specimen:
        values, main = self.values, self._main
        nodes = [node for node in main.graph.nodes if node in cut.pieces]
        used = {*cut.pieces, *(value for node in nodes for value in self._wiring.needs(node))}
        ports = {value.name: value for value in main.inputs if value in used and value.name in values.feeds}
        ports |= {value.name: value for value, _ in cut.fed}
        constants = {value: value.producer.constant for value in cut.stored if value.producer}
        arrays = values.computed([*ports.values(), *(value for value in cut.stored if not constants[value])])
        stored = [replace(constants[one] or Tensor.of(_array(arrays, one)), name=one.name) for one in cut.stored]
        document = self._part(cut, nodes, used, stored)
        feeds = {name: arrays[value] for name, value in ports.items() if value in arrays}
        feeds |= values.invented(document, feeds, {name: value for name, value in ports.items() if name not in feeds})
        made_up = tuple(name for name, value in ports.items() if value not in arrays or not values.is_real(value))
        in_order = {port.name: feeds[port.name] for port in document.graph.inputs if port.name in feeds}
        return Specimen(document, in_order, made_up)

    def _spelling(self, value: Value, fact: Fact) -> str:
        """It alone tells Python's `int` from a tensor without axes."""
        declared = self._main.declared.get(value.name)
        return declared.spelling if declared and fact.shape == () else ""

    def _part(self, cut: Cut, nodes: list[Node], used: set[Piece], stored: list[Tensor]) -> Document:
        document, main, graph = self._document, self._main, self._main.graph
        inputs = [port for port, value in zip(graph.inputs, main.inputs, strict=True) if value in used]
        inputs += [ValueInfo(value.name, fact, self._spelling(value, fact)) for value, fact in cut.fed]
        if document.ir_version < FIRST_IR_WITH_PLAIN_WEIGHTS:
            inputs += [ValueInfo(tensor.name, Fact(tensor.dtype, tensor.shape)) for tensor in stored]
        weights = [value.tensor for value in main.values if value.tensor and value in used]
        inner = {*(name for node in nodes for name in node.outputs), *(tensor.name for tensor in weights)}
        inner -= {port.name for port in cut.outputs} - {port.name for port in graph.outputs}
        value_info = tuple(info for info in graph.value_info if info.name in inner)
        called = self._functions(nodes)
        functions = tuple(function for function in document.functions if function in used or function in called)
        domains = self._domains(nodes, functions)
        names = inner.union(port.name for port in (*inputs, *cut.outputs))
        return replace(
            document,
            graph=Graph(tuple(nodes), tuple(inputs), cut.outputs, (*weights, *stored), value_info, graph.name),
            functions=functions,
            opsets={domain: version for domain, version in document.opsets.items() if domain in domains | used},
            remarks=tuple(one for one in document.remarks if not one.values or names.intersection(one.values)),
        )


def _array(arrays: dict[Value, Any], value: Value) -> np.ndarray:
    if value not in arrays:
        raise GraphkitError(f"the model took another course this time, and did not compute {value.name!r}")
    return np.asarray(arrays[value])
