"""Where a model leaves a choice between float32 and float16, and which values join those places."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from onnx import SparseTensorProto

from graphkit.infer.analysis import Analysis
from graphkit.infer.constants import is_overridable
from graphkit.ir import Fact, Function, Node, Scope, Value
from graphkit.ops.control_flow import ports
from graphkit.ops.schema import FormalParameter, Signature, type_of
from graphkit.ops.traits import SHAPE_READERS, is_random
from graphkit.repairs.dtypes.kernel_support import has_kernel
from graphkit.runtime.kernels import kernels
from graphkit.runtime.rounding import DTYPE_ATTRIBUTES
from graphkit.runtime.schemas import signature

T = TypeVar("T")

WIDE, HALF = "float32", "float16"
CASTS = frozenset({"Cast", "CastLike"})
# These have an attribute that sets the result's type.
_TYPED_BY_ATTRIBUTE = frozenset({"ConstantOfShape", "SequenceEmpty"})


class Port(NamedTuple):
    """An input or output of the model (no owner), of a function, or of the subgraphs of a node."""

    owner: Node | Function | None
    key: object


# All the float32 values that a place reads and writes get the same dtype.
Place: TypeAlias = Node | Port
FIXED = Port(None, None)


class Layout:
    """`writer` lacks the values that can be had in either dtype: weights, constants and the results of Casts.

    A Cast from float32 to float32 and an Identity of a weight are seen through: `readers` lists their readers under
    their `source`. `operands` lacks the operands that may have any dtype. `refused` says why a node cannot be float16.
    """

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.wiring = analysis, analysis.wiring
        self.values = dict.fromkeys(value for value in self.wiring.values() if analysis.fact(value).dtype == WIDE)
        self.writer: dict[Value, Place] = {}
        self.operands: dict[tuple[Node | Scope, int], Place] = {}
        self.refused: dict[Node, str] = {}
        self.nodes: list[Node] = []
        self.model_ports: dict[Port, Value] = {}
        self._sources: dict[Value, Value] = {}
        for scope in self.wiring.scopes:
            self._add_scope(scope)
        self._add_model_ports()
        for node in self.wiring.nodes():
            self._add_ports(node)
        self.readers: dict[Value, list[Place]] = defaultdict(list)
        for (reader, position), place in self.operands.items():
            value = reader.results[position] if isinstance(reader, Scope) else self.wiring.reads[reader][position]
            if value is not None:
                self.readers[self.source(value)].append(place)

    def source(self, value: Value) -> Value:
        return self._sources.get(value, value)

    def places(self, value: Value) -> list[Place]:
        """Those that write or read it. Unless they agree, it takes a Cast."""
        value = self.source(value)
        return [*([self.writer[value]] if value in self.writer else []), *self.readers.get(value, ())]

    def _add_scope(self, scope: Scope) -> None:
        self._join(FIXED, [(scope, at) for at in range(len(scope.results))], scope.inputs)
        for value in scope.values:
            tensor = value.constant
            if tensor is not None and (isinstance(tensor.proto, SparseTensorProto) or tensor.problem()):
                self._join(FIXED, [], [value])
        for node in scope.order:
            if node in self.wiring.children or self.wiring.callee(node):
                self._join(FIXED, [(node, at) for at in range(len(node.inputs))], self.wiring.writes[node])
            elif _is_plain_cast(node) or self._hands_on_weight(node):
                self._add_cast(node)
            elif node.constant is None and (node.domain or node.op not in SHAPE_READERS):
                self._add_node(node)

    def _hands_on_weight(self, node: Node) -> bool:
        """Exporters share equal weights through Identities, which would tie all their readers to one dtype."""
        operand, result = self._read(node, 0), self.wiring.first_output(node)
        if (node.domain, node.op) != ("", "Identity") or not operand or not result or result.returned:
            return False
        source = self.source(operand)
        is_stored = source.constant is not None and source.origin != "input"
        return is_stored and all(self.wiring.is_visible(source, reader) for reader in result.consumers)

    def _join(self, place: Place, reads: Iterable[tuple[Node | Scope, int]], writes: Iterable[Value | None]) -> None:
        self.operands.update((read, place) for read in reads if self._read(*read) in self.values)
        self.writer.update((value, place) for value in writes if value and value in self.values)

    def _read(self, reader: Node | Scope, position: int | None) -> Value | None:
        return _at(reader.results if isinstance(reader, Scope) else self.wiring.reads[reader], position)

    def _add_cast(self, node: Node) -> None:
        operand, result = self._read(node, 0), self.wiring.first_output(node)
        if node.op == "CastLike" and self.analysis.fact(result).dtype is None:
            self._join(FIXED, [(node, 0)], [])
        elif operand and result and operand in self.values and result in self.values:
            self._sources[result] = self.source(operand)

    def _add_node(self, node: Node) -> None:
        reads, writes = self.wiring.reads[node], self.wiring.writes[node]
        if not any(value in self.values for value in (*reads, *writes)):
            return
        self.nodes.append(node)
        defined = signature(node.domain, node.op, self.wiring.opset(node))
        operands = [at for at, value in enumerate(reads) if value in self.values]
        self._join(node, [(node, at) for at in operands], writes)
        if defined is None:
            self.refused[node] = "has no definition that says which dtypes it takes"
            return
        inputs, outputs = self.analysis.inputs(node), self.analysis.outputs(node)
        given = {at for at in operands if _takes_half(defined.input(at), inputs[at])}
        results = {at for at, fact in enumerate(outputs) if _takes_half(defined.output(at), fact)}
        if refusal := self._refusal(node, defined, given, results):
            self.refused[node] = refusal
        else:
            fixed = (value for at, value in enumerate(writes) if at not in results)
            self._join(FIXED, [(node, at) for at in operands if at not in given], fixed)

    def _refusal(self, node: Node, defined: Signature, given: set[int], results: set[int]) -> str:
        inputs, outputs = self.analysis.inputs(node), self.analysis.outputs(node)
        facts = zip((*node.inputs, *node.outputs), (*inputs, *outputs), strict=True)
        if any(name and fact.dtype is None for name, fact in facts):
            return "has an operand or a result of unknown dtype"
        if is_random(node, inputs):
            return "draws random numbers, which would change with the dtype"
        if node.op == "BitCast" or node.op.startswith("TreeEnsemble"):
            return "depends on every bit of its operand"
        if is_quantizing(node):
            return "quantises with scales that must stay exact"
        if not (given or results) or (outputs[0].dtype == WIDE and 0 not in results):
            return "takes no float16 at this opset"
        if _has_own_type(node, given):
            return "sets its result's dtype by an attribute"
        opset = self.wiring.opset(node) or 0
        runs = has_kernel(defined, opset, _halved(inputs, given), _halved(outputs, results))
        # An operator without any kernel is expanded into others, which the runtime then casts for.
        return "" if runs or not kernels(node.domain, node.op, opset) else "has no float16 kernel in onnxruntime"

    def _add_model_ports(self) -> None:
        main = self.wiring.main
        for value in main.inputs:
            if value.tensor and not is_overridable(value, self.analysis.document.ir_version):
                self.writer.pop(value, None)
            elif value in self.values:
                self.writer[value] = port = Port(None, value.name)
                self.model_ports[port] = value
        for position, value in enumerate(main.results):
            if value in self.values:
                self.operands[main, position] = port = Port(None, value.name)
                self.model_ports[port] = value
                if value.producer is None:
                    self.writer[value] = port

    def _add_ports(self, node: Node) -> None:
        writes = self.wiring.writes[node]
        for body in self.wiring.children.get(node, ()):
            for port in ports(node, body.graph, self.wiring.opset(node)):
                reads: list[tuple[Node | Scope, int | None]] = [(node, port.operand), (body, port.body_output)]
                self._add_port(Port(node, port), reads, [_at(body.inputs, port.body_input), _at(writes, port.output)])
        if callee := self.wiring.callee(node):
            body = self.wiring.bodies[callee]
            for at, value in enumerate(body.inputs):
                self._add_port(Port(callee, ("input", at)), [(node, at)], [value])
            for at in range(len(body.results)):
                self._add_port(Port(callee, ("output", at)), [(body, at)], [_at(writes, at)])

    def _add_port(self, port: Port, reads: list[tuple[Node | Scope, int | None]], writes: list[Value | None]) -> None:
        """It stays fixed unless all that passes it is known to be float32."""
        present = [(reader, at) for reader, at in reads if at is not None and self._read(reader, at)]
        if all(value in self.values for value in (*(self._read(*read) for read in present), *writes) if value):
            self._join(port, present, writes)


def _is_plain_cast(node: Node) -> bool:
    return node.op in CASTS and not node.domain and not any(attribute.ref for attribute in node.attributes)


def is_quantizing(node: Node) -> bool:
    return any(part in node.op for part in ("uantize", "QLinear", "Integer", "QGemm", "QAttention"))


def _at(items: Sequence[T], position: int | None) -> T | None:
    return items[position] if position is not None and position < len(items) else None


def _half_type(fact: Fact) -> str | None:
    return type_of(Fact(HALF, container=fact.container))


def _takes_half(formal: FormalParameter | None, fact: Fact) -> bool:
    return formal is not None and fact.dtype == WIDE and _half_type(fact) in formal.allowed


def _halved(facts: list[Fact], positions: set[int]) -> tuple[str | None, ...]:
    return tuple(_half_type(fact) if at in positions else type_of(fact) for at, fact in enumerate(facts))


def _has_own_type(node: Node, given: set[int]) -> bool:
    """Whether the result would not follow its operands, nor can be told to."""
    if node.op in _TYPED_BY_ATTRIBUTE:
        return any(attribute.ref for attribute in node.attributes)
    return not given or any(map(node.attribute, DTYPE_ATTRIBUTES))
