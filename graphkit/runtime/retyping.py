"""A model with float32 wherever it had float16 or bfloat16."""

from collections.abc import Callable
from dataclasses import replace

from graphkit.ir import Attribute, Document, Fact, Graph, Node, Tensor, ValueInfo, dtypes
from graphkit.runtime.rounding import DTYPE_ATTRIBUTES, NARROW, NARROW_CODES


def with_float32(document: Document, widened: Callable[[Tensor], Tensor]) -> Document:
    """Ports change too. Every weight passes through `widened`, which has to convert the narrow ones."""

    def fact(own: Fact) -> Fact:
        return replace(own, dtype="float32") if own.dtype in NARROW else own

    def declared(infos: tuple[ValueInfo, ...]) -> tuple[ValueInfo, ...]:
        return tuple(info.with_dtype("float32") if info.type.dtype in NARROW else info for info in infos)

    def attribute(own: Attribute) -> Attribute:
        if own.kind == "int" and own.name in ("to", *DTYPE_ATTRIBUTES) and own.value in NARROW_CODES:
            return Attribute.of(own.name, dtypes.to_onnx("float32"))
        if own.value is None or own.kind not in ("tensor", "graph", "type_proto"):
            return own
        value = (widened if own.tensors else graph if own.graphs else fact)(own.value)
        return own if value is own.value else replace(own, value=value) if own.graphs else Attribute.of(own.name, value)

    def node(own: Node) -> Node:
        return replace(own, attributes=tuple(map(attribute, own.attributes))) if own.attributes else own

    def graph(own: Graph) -> Graph:
        nodes, weights = tuple(map(node, own.nodes)), tuple(map(widened, own.initializers))
        inputs, outputs, inner = map(declared, (own.inputs, own.outputs, own.value_info))
        return replace(own, nodes=nodes, inputs=inputs, outputs=outputs, initializers=weights, value_info=inner)

    functions = (
        replace(one, body=graph(one.body), attributes=tuple(map(attribute, one.attributes)))
        for one in document.functions
    )
    return replace(document, graph=graph(document.graph), functions=tuple(functions))
