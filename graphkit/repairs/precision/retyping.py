"""The model with chosen places in float16: retyped weights, constants and declarations, and Casts in between."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from graphkit.ir import Document, Function, GraphEdit, Namespace, Node, Patch, Scope, Tensor, Value, dtypes
from graphkit.ir.modules import path_in_name
from graphkit.repairs.precision.layout import CASTS, HALF, WIDE, Layout, Place, Port
from graphkit.repairs.precision.weights import converted
from graphkit.rewrite.cleanup import batched

# A constant of up to this many elements is stored in both dtypes rather than cast.
_MAX_COPIED = 64


def retyped(layout: Layout, wide: Collection[Place]) -> Document:
    """Every place but the `wide` ones becomes float16. Values keep their names; a cast one has its dtype appended."""
    return _Retyping(layout, wide).document()


class _Retyping:
    def __init__(self, layout: Layout, wide: Collection[Place]) -> None:
        self._layout, self._wiring, self._wide = layout, layout.wiring, wide
        self._edits: dict[Scope, GraphEdit] = defaultdict(GraphEdit)
        self._after: dict[Node, list[Node]] = defaultdict(list)
        self._namespaces: dict[Function | None, Namespace] = {}
        self._outputs = {value: self._dtype(Port(None, value.name)) for value in self._wiring.main.results}
        self._stored = {value: self._stored_dtype(value) for value in layout.values}
        self._names: dict[tuple[Value, str], str] = {}
        for value, dtype in self._stored.items():
            is_displaced = self._outputs.get(value, dtype) != dtype
            self._names[value, dtype] = self._fresh(value, f"{value.name}_{dtype}") if is_displaced else value.name

    def document(self) -> Document:
        for scope in self._wiring.scopes:
            self._declare(scope)
        nodes = {node: new for node in self._wiring.nodes() if (new := self._rewritten(node)) != [node]}
        patch = Patch.replace_all(nodes) + Patch(
            insertions=tuple((node, tuple(new)) for node, new in self._after.items()),
            graph_edits=tuple((scope.graph, edit) for scope, edit in self._edits.items()),
        )
        return batched(self._wiring, [patch]).applied_to(self._layout.analysis.document)

    def _dtype(self, place: Place) -> str:
        return WIDE if place in self._wide else HALF

    def _stored_dtype(self, value: Value) -> str:
        """What can be had in either dtype stays exact if any reader is float32."""
        layout = self._layout
        if value in layout.writer:
            return self._dtype(layout.writer[value])
        if value.producer and value.producer.op in CASTS and value in self._outputs:
            return self._outputs[value]
        return WIDE if any(place in self._wide for place in (value.producer, *layout.places(value))) else HALF

    def _fresh(self, value: Value, hint: str) -> str:
        """Each function has names of its own, so that two copies which are converted alike stay alike."""
        function = value.scope.function
        if function not in self._namespaces:
            graph = function.body if function else self._wiring.main.graph
            self._namespaces[function] = Namespace.of(Document(graph))
        return self._namespaces[function].fresh(hint)

    def _is_dropped(self, value: Value) -> bool:
        """Whether it only hands on its source, which its readers can read instead."""
        source = self._layout.source(value)
        return (
            source is not value
            and not value.returned
            and all(self._wiring.is_visible(source, node) for node in value.consumers)
        )

    def _name(self, value: Value, dtype: str | None = None) -> str:
        """Of the value in this dtype, which is provided for if need be; by default, as it is written."""
        if value not in self._stored:
            return value.name
        if self._is_dropped(value):
            value = self._layout.source(value)
        dtype = dtype or self._stored[value]
        if (value, dtype) not in self._names:
            is_output = self._outputs.get(value) == dtype
            name = self._names[value, dtype] = value.name if is_output else self._fresh(value, f"{value.name}_{dtype}")
            nodes = self._after[value.producer] if value.producer else self._edits[value.scope].first
            nodes.append(self._conversion(value, dtype, name))
        return self._names[value, dtype]

    def _conversion(self, value: Value, dtype: str, name: str) -> Node:
        producer, tensor = value.producer, value.constant
        if tensor and tensor.size <= _MAX_COPIED and value not in self._layout.writer:
            node = Node.of("Constant", [], [name], value=converted(tensor, HALF))
        else:
            is_cast = producer is not None and producer.op in CASTS and not producer.domain
            source = (self._wiring.operand(producer, 0) if producer and is_cast else None) or value
            node = Node.of("Cast", [self._name(source)], [name], to=dtypes.to_onnx(dtype))
        # Its name puts it into the module of the node that it serves.
        module = next((path_in_name(one) for one in (producer, *value.consumers) if one), None)
        label = f"{node.op}_{dtype}"
        return replace(node, name=self._fresh(value, f"/{module}/{label}" if module else label))

    def _rewritten(self, node: Node) -> list[Node]:
        reads, writes, operands = self._wiring.reads[node], self._wiring.writes[node], self._layout.operands
        result = next(iter(writes), None)
        if result in self._stored and result and self._is_dropped(result):
            return []
        wanted = (self._dtype(operands[node, at]) if (node, at) in operands else None for at in range(len(reads)))
        inputs = tuple(self._name(value, dtype) if value else "" for value, dtype in zip(reads, wanted, strict=True))
        outputs = tuple(self._name(value) if value else "" for value in writes)
        new = (
            node if (inputs, outputs) == (node.inputs, node.outputs) else replace(node, inputs=inputs, outputs=outputs)
        )
        if result and result in self._stored and not node.domain:
            new = _retargeted(new, self._stored[result])
        return [new]

    def _declare(self, scope: Scope) -> None:
        edit, operands = self._edits[scope], self._layout.operands
        for value in (*scope.values, *scope.captures):
            if value not in self._stored:
                continue
            if self._outputs.get(value, self._stored[value]) == HALF:
                edit.dtypes[value.name] = HALF
            if value.tensor and value.scope is scope and self._stored[value] == HALF:
                edit.initializers[value.tensor] = converted(value.tensor, HALF)
        for at, (value, port) in enumerate(zip(scope.results, scope.graph.outputs, strict=True)):
            if (scope, at) in operands:
                dtype = self._dtype(operands[scope, at])
                declared = port.with_dtype(dtype) if port.type.dtype else port
                edit.outputs[at] = replace(declared, name=self._name(value, dtype))


def _retargeted(node: Node, dtype: str) -> Node:
    """For the operators whose attributes say what they write."""
    code = dtypes.to_onnx(dtype)
    if node.op == "CastLike":  # Its second operand may now have either dtype.
        return replace(node, op="Cast", inputs=node.inputs[:1], attributes=()).with_attrs(to=code)
    if dtype == WIDE:
        return node
    if tensor := node.constant:
        return replace(node, attributes=()).with_attrs(value=converted(tensor, HALF))
    if node.op == "ConstantOfShape":
        return node.with_attrs(value=converted(node.attr("value") or Tensor.of(np.zeros(1), WIDE), HALF))
    attribute = {"Cast": "to", "SequenceEmpty": "dtype"}.get(node.op)
    return node.with_attrs(**{attribute: code}) if attribute else node
