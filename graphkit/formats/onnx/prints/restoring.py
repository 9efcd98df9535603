"""Puts back what a print leaves out of a model as far as it can be known, and remarks on the rest.

The parsers give a document in which a tensor may lack its numbers, and an attribute's kind is what its spelling says.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphkit.formats.implied import USUAL_OPSET, implied_dtypes, ir_version_for, settle_opset, vector_operands
from graphkit.formats.remarks import about_values
from graphkit.ir import (
    Attribute,
    Document,
    Fact,
    Function,
    Graph,
    Namespace,
    Node,
    Remark,
    Severity,
    Tensor,
    ValueInfo,
    dtypes,
    map_subgraphs,
)
from graphkit.messages import listed
from graphkit.ops.schema import nearest_signature
from graphkit.ops.versions import REDEFINED_AT, history, refused_type

_FIRST_SCAN = 8  # It alone has an optional first operand.
_KEEP_RANK = ("Add", "Cast", "Concat", "Div", "Equal", "Identity", "Mul", "Neg", "Sub", "Where")
_WIDE_FLOATS = ("float32", "float64")
_MESSAGES: dict[str, tuple[str, str, Severity]] = {
    "weight": (
        "omitted-weights",
        "the print leaves out the numbers of {}, now inputs; bind them with weights=",
        "note",
    ),
    "unlisted": (
        "omitted-weights",
        "nothing in the print defines {}; it may leave out such initializers, so they are now inputs",
        "warning",
    ),
    "constant": ("omitted-constant", "the print leaves out the constants {}, now inputs", "warning"),
    "fill": (
        "omitted-constant",
        "the print leaves out what a ConstantOfShape fills with; it became an Expand of a new input: {}",
        "warning",
    ),
    "implied": ("untyped-constant", "the print gives no type for {}; the use implies one", "note"),
    "assumed": (
        "untyped-constant",
        "the print gives no type for {}, and nothing implies one; int64 is taken for whole numbers, else float32",
        "warning",
    ),
}


@dataclass(frozen=True, slots=True)
class Untyped:
    """A tensor attribute that is printed with no dtype: a scalar with or without its `number`, or of any shape."""

    is_scalar: bool = False
    number: int | float | str | None = None


def restore(document: Document, opset: int | None, unlisted: Iterable[str] = ()) -> Document:
    """`opset` is the user's, for a print that states none. `unlisted` are weights of which it shows only the uses."""
    remarks = list(document.remarks)
    nodes = [node for graph in document.graph.walk() for node in graph.nodes]
    stated = _stated_dtypes(document.graph)
    if not document.opsets:
        standard = [node for node in nodes if not node.domain]
        opset, deduced = settle_opset(standard, opset, _usual_opset(standard, stated), "the print")
        remarks += [_with_doubt(remark, standard) for remark in deduced]
        opsets = {"": opset} | dict(sorted({(node.domain, _since(node)) for node in nodes if node.domain}))
        document = replace(document, opsets=opsets, ir_version=document.ir_version or ir_version_for(opset))
    restorer = _Restorer(document, implied_dtypes(nodes, stated, document.opsets.get("", USUAL_OPSET)), nodes)
    graph = restorer.graph(document.graph)
    for name in unlisted:
        restorer.new_input("unlisted", name, Untyped(), name)
    graph = replace(graph, inputs=(*graph.inputs, *restorer.new_inputs))
    functions = tuple(map(_with_kinds, document.functions))
    for kind, (code, message, severity) in _MESSAGES.items():
        remarks += about_values(code, message, restorer.noted[kind], severity)
    document = replace(document, graph=graph, functions=functions)
    return replace(document, remarks=(*remarks, *_lacking_attributes(document)))


def _lacking_attributes(document: Document) -> list[Remark]:
    nodes = (node for graph in document.graphs() for node in graph.nodes)
    names = [node.handle for node in nodes if any(any(map(_is_omitted, one.tensors)) for one in node.attributes)]
    message = "the print leaves out a tensor in the attributes of {}, which no input can stand for, so it cannot run"
    return about_values("omitted-attribute", message, names, "warning")


def _stated_dtypes(main: Graph) -> dict[str, str]:
    stated: dict[str, str | None] = {}
    for graph in main.walk():
        stated |= {info.name: info.type.dtype for info in (*graph.inputs, *graph.value_info) if not info.type.container}
        stated |= {tensor.name: tensor.dtype for tensor in graph.initializers}
    return {name: dtype for name, dtype in stated.items() if dtype}


def _since(node: Node) -> int:
    """The version of its domain that gave an operator its last form."""
    return next((version.since for version in reversed(history(node.op, node.domain)) if not version.deprecated), 1)


def _usual_opset(nodes: list[Node], stated: Mapping[str, str]) -> int:
    """The usual one, unless an operator took the stated dtypes only later."""
    if any(node.op == "Scan" and node.inputs[:1] == ("",) for node in nodes):
        return _FIRST_SCAN
    usual = USUAL_OPSET
    for op, operands, target in {(node.op, tuple(map(stated.get, node.inputs)), _target(node)) for node in nodes}:
        inputs, outputs = [Fact(dtype) for dtype in operands], [Fact(target)]
        usual = max(usual, next((one.since for one in history(op) if not refused_type(one, inputs, outputs)), 0))
    return usual


def _target(node: Node) -> str | None:
    code = node.attr("to") if node.op == "Cast" else None
    return dtypes.from_onnx(code) if isinstance(code, int) else None


def _with_doubt(remark: Remark, nodes: list[Node]) -> Remark:
    """An operator whose meaning changed while its form stayed makes the deduced opset a risk."""
    depending = sorted({node.op for node in nodes if node.op in REDEFINED_AT and node.attr("axis") != -1})
    if not depending:
        return remark
    return replace(remark, message=f"{remark.message}: what {listed(depending)} computes can depend on it")


def _is_omitted(tensor: Any) -> bool:
    if isinstance(tensor, Untyped):
        return tensor.number is None
    return isinstance(tensor, Tensor) and tensor.proto is None


def _at_most_vectors(nodes: list[Node]) -> set[str]:
    """The values that list sizes or axes, and those that they are computed from with no loss of rank."""
    sources = {name: node.inputs for node in nodes if node.op in _KEEP_RANK for name in node.outputs}
    pending = [name for node in nodes for name in vector_operands(node.op, node.inputs)]
    found: set[str] = set()
    while pending:
        found.add(name := pending.pop())
        pending += sources.pop(name, ())
    return found


class _Restorer:
    def __init__(self, document: Document, known: Mapping[str, str], nodes: list[Node]) -> None:
        self._main, self._opsets, self._known = document.graph, document.opsets, known
        self._names = Namespace.of(document)
        self._vectors = _at_most_vectors(nodes)
        self._exponents = {name for node in nodes if node.op == "Pow" for name in node.inputs[1:]}
        self._definitions: dict[str, int] = defaultdict(int)
        for graph in document.graph.walk():
            ports = {port.name for port in graph.inputs} | {tensor.name for tensor in graph.initializers}
            for name in (*ports, *(name for node in graph.nodes for name in node.outputs)):
                self._definitions[name] += 1
        self.new_inputs: list[ValueInfo] = []
        self.noted: dict[str, list[str]] = defaultdict(list)

    def graph(self, graph: Graph) -> Graph:
        """Each weight or constant without numbers becomes an input of the model."""
        stand_ins: list[Node] = []
        ports, results = ({port.name for port in side} for side in (graph.inputs, graph.outputs))

        def take_as_input(kind: str, name: str, tensor: Tensor | Untyped) -> None:
            # A subgraph cannot return an outer value as it is, and its names need not be unique in the model.
            is_inner = graph is not self._main and (name in results or self._definitions[name] > 1)
            given = self.new_input(kind, self._names.fresh(name) if is_inner else name, tensor, name)
            if is_inner:
                stand_ins.append(Node("Identity", (given,), (name,)))

        for tensor in filter(_is_omitted, graph.initializers):
            if tensor.name not in ports:
                take_as_input("weight", tensor.name, tensor)
            elif graph is self._main:
                self.noted["weight"].append(tensor.name)
        nodes = []
        for node in graph.nodes:
            value: Any = node.attr("value", node.attr("sparse_value")) if len(node.outputs) == 1 else None
            if node.op == "Constant" and not node.domain and _is_omitted(value):
                take_as_input("constant", node.outputs[0], value)
            elif node.op == "ConstantOfShape" and not node.domain and _is_omitted(value):
                scalar = replace(value, shape=()) if isinstance(value, Tensor) else Untyped(is_scalar=True)
                fill = self.new_input("fill", self._names.fresh(f"{node.outputs[0]}_value"), scalar, node.outputs[0])
                nodes.append(replace(node, op="Expand", inputs=(fill, *node.inputs), attributes=()))
            else:
                nodes.append(self._node(node))
        kept = tuple(tensor for tensor in graph.initializers if not _is_omitted(tensor))
        return replace(graph, nodes=(*stand_ins, *nodes), initializers=kept)

    def new_input(self, kind: str, name: str, tensor: Tensor | Untyped, typed_as: str) -> str:
        if isinstance(tensor, Untyped):
            fact = Fact(
                self._known.get(typed_as), () if tensor.is_scalar else (None,) if typed_as in self._vectors else None
            )
        else:
            fact = Fact(tensor.dtype, tensor.shape)
        self.new_inputs.append(ValueInfo(name, fact))
        self.noted[kind].append(name)
        return name

    def _node(self, node: Node) -> Node:
        if not node.attributes:
            return node
        attributes = [
            replace(one, value=self._scalar(node, one.value)) if isinstance(one.value, Untyped) else one
            for one in node.attributes
        ]
        node = _with_schema_kinds(replace(node, attributes=tuple(attributes)), self._opsets, {})
        return map_subgraphs(node, self.graph)

    def _scalar(self, node: Node, scalar: Untyped) -> Tensor:
        """The number is that of TensorProto's field for the dtype, which holds the bits of a narrow float."""
        name, number = node.outputs[0] if node.outputs else node.op, scalar.number
        if number is None:
            return Tensor("", None, ())
        if isinstance(number, str):
            return Tensor.of(np.array(number.encode("utf-8", "surrogateescape"), object))
        dtype = None if isinstance(number, int) and name in self._exponents else self._known.get(name)
        if dtype and (array := _stored_as(number, dtype)) is not None:
            self.noted["implied"].append(name)
            return Tensor.of(array)
        self.noted["assumed"].append(name)
        array = _stored_as(number, "int64")
        with np.errstate(over="ignore"):
            return Tensor.of(np.float32(number) if array is None else array)


def _stored_as(number: int | float, dtype: str) -> np.ndarray | None:
    """None if a tensor of that dtype does not store such a number."""
    if dtype == "object" or dtype.startswith("complex") or isinstance(number, float) != (dtype in _WIDE_FLOATS):
        return None
    element, is_bits = dtypes.to_numpy(dtype), dtypes.is_float(dtype) and dtype not in _WIDE_FLOATS
    try:
        with np.errstate(over="ignore"):
            return np.array(number, f"u{element.itemsize}").view(element) if is_bits else np.array(number, element)
    except OverflowError:
        return None


def _with_kinds(function: Function) -> Function:
    """A function's body takes no new inputs, so its tensors stay without numbers."""
    parameters = {one.name: one.kind for one in function.attributes}

    def restored(graph: Graph) -> Graph:
        nodes = (_with_schema_kinds(node, function.opsets, parameters) for node in graph.nodes)
        return replace(graph, nodes=tuple(map_subgraphs(node, restored) for node in nodes))

    return replace(function, body=restored(function.body))


def _with_schema_kinds(node: Node, opsets: Mapping[str, int], parameters: Mapping[str, str]) -> Node:
    """`alpha = 1` is a float, and an empty list or a reference shows no kind at all."""
    signature = nearest_signature(node.domain, node.op, opsets.get(node.domain))
    kinds = signature.attributes if signature else {}

    def restored(one: Attribute) -> Attribute:
        kind = kinds.get(one.name)
        if one.ref:
            return replace(one, kind=kind or parameters.get(one.ref, one.kind))
        return as_kind(one, kind)

    return replace(node, attributes=tuple(map(restored, node.attributes)))


def as_kind(attribute: Attribute, kind: str | None) -> Attribute:
    """The attribute as of `kind`, if that prints just as its own does."""
    if (attribute.kind, kind) == ("int", "float"):
        return replace(attribute, kind="float", value=float(attribute.value))
    if kind and kind.endswith("s") and attribute.kind == "ints" and (kind == "floats" or not attribute.value):
        return replace(attribute, kind=kind, value=tuple(map(float, attribute.value)))
    return attribute
