"""The common model to ONNX messages.

Each element starts as a copy of the message it was read from, and only what differs is set, so that an untouched
model comes back equal, down to fields that are present but empty.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import onnx
from onnx import AttributeProto

from graphkit.errors import WeightsError
from graphkit.formats.onnx.reader import ATTRIBUTE_FIELDS, attribute_kind, domain_name, read_opsets, read_type, text
from graphkit.formats.stores import Slice, Unavailable
from graphkit.formats.wire import bytes_field
from graphkit.ir import Attribute, Document, Expr, Fact, Function, Graph, Node, Tensor, ValueInfo, dtypes
from graphkit.ir.dims import dim_param
from graphkit.ir.lists import PackedList
from graphkit.ir.modules import MODULES
from graphkit.ir.origins import STACK

PRODUCER = "graphkit"
_FIRST_IR_WITH_NODE_METADATA = 10

PlaceData: TypeAlias = Callable[[Tensor, onnx.TensorProto], None]


def embed_data(tensor: Tensor, into: onnx.TensorProto) -> None:
    """Puts a stored tensor's bytes into the message."""
    if isinstance(tensor.store, Unavailable) and into.data_location == onnx.TensorProto.EXTERNAL:
        return
    if tensor.store is not None:
        if problem := tensor.store.problem():
            raise WeightsError(f"cannot read tensor {tensor.name!r}: {problem}")
        if isinstance(tensor.store, Slice) and tensor.store.packed_floats and tensor.dtype == "float32":
            into.ClearField("raw_data")
            into.MergeFromString(bytes_field(onnx.TensorProto.FLOAT_DATA_FIELD_NUMBER, tensor.store.read()))
        else:
            into.raw_data = tensor.store.read()
        if into.data_location == onnx.TensorProto.EXTERNAL:
            into.ClearField("external_data")
            into.data_location = onnx.TensorProto.DEFAULT
    elif tensor.proto is None:
        raise WeightsError(f"cannot write tensor {tensor.name!r}: {tensor.problem()}")


def _start(into: Any, origin: Any, *cleared: str) -> None:
    into.SetInParent()
    if origin is not None:
        into.CopyFrom(origin)
        for field in cleared:
            into.ClearField(field)


def _set_text(into: Any, field: str, value: str) -> None:
    if text(getattr(into, field)) != value:
        setattr(into, field, value)


def _set_names(field: Any, names: Sequence[str]) -> None:
    if tuple(map(text, field[:])) != tuple(names):
        field[:] = names


def _set_opsets(imports: Any, opsets: Mapping[str, int]) -> None:
    if read_opsets(imports) != dict(opsets):
        del imports[:]
        imports.extend(onnx.helper.make_opsetid(domain, version) for domain, version in opsets.items())


def _write_type(fact: Fact, into: Any) -> None:
    kind = "tensor_type"
    for wrapper in fact.container:
        if wrapper == "opaque":
            into.opaque_type.SetInParent()
            return
        if wrapper == "sparse":
            kind = "sparse_tensor_type"
        elif wrapper.startswith("map["):
            into.map_type.key_type = dtypes.to_onnx(wrapper[4:-1]) if wrapper[4:-1] in dtypes.ALL else 0
            into = into.map_type.value_type
        else:
            into = getattr(into, f"{wrapper}_type").elem_type
        into.SetInParent()
    if fact.dtype is not None:
        getattr(into, kind).elem_type = dtypes.to_onnx(fact.dtype)
    if fact.shape is not None:
        shape = getattr(into, kind).shape
        shape.SetInParent()
        for size in fact.shape:
            dim = shape.dim.add()
            if isinstance(size, Expr):
                dim.dim_param = dim_param(size)
            elif size is not None:
                dim.dim_value = size


def _write_value_info(info: ValueInfo, into: onnx.ValueInfoProto) -> None:
    _start(into, info.proto)
    _set_text(into, "name", info.name)
    if info.proto is None or read_type(into.type) != info.type:
        into.ClearField("type")
        _write_type(info.type, into.type)


class _ProtoWriter:
    def __init__(self, place_data: PlaceData = embed_data, has_metadata: bool = False) -> None:
        self._place_data, self._has_metadata = place_data, has_metadata

    def tensor(self, tensor: Tensor, into: Any) -> None:
        _start(into, tensor.proto)
        if isinstance(into, onnx.SparseTensorProto):
            _set_text(into.values, "name", tensor.name)
            return
        _set_text(into, "name", tensor.name)
        if tuple(into.dims) != tensor.shape:
            into.dims[:] = tensor.shape
        if tensor.dtype is not None:
            into.data_type = dtypes.to_onnx(tensor.dtype)
        self._place_data(tensor, into)

    def attribute(self, attribute: Attribute, into: AttributeProto) -> None:
        _start(into, attribute.proto)
        _set_text(into, "name", attribute.name)
        _set_text(into, "ref_attr_name", attribute.ref)
        kind = attribute.kind
        if attribute_kind(into) != kind:
            for other in ATTRIBUTE_FIELDS.values():
                into.ClearField(other)
            into.type = getattr(AttributeProto, kind.upper())
        if isinstance(attribute, PackedList) or attribute.value is None:
            return
        field, item_kind = ATTRIBUTE_FIELDS[kind], kind.removesuffix("s")
        items = (attribute.value,) if kind == item_kind else attribute.value
        if item_kind == "string":
            items = [item.encode("utf-8", "surrogateescape") for item in items]
        if kind in ("int", "float", "string"):
            if attribute.proto is None or getattr(into, field) != items[0]:
                setattr(into, field, items[0])
        elif kind in ("ints", "floats", "strings"):
            getattr(into, field)[:] = items
        else:
            write: Any = {"graph": self.graph, "type_proto": _write_type}.get(item_kind, self.tensor)
            into.ClearField(field)
            for item in items:
                write(item, getattr(into, field) if kind == item_kind else getattr(into, field).add())

    def node(self, node: Node, into: onnx.NodeProto) -> None:
        _start(into, node.proto, "attribute")
        _set_text(into, "op_type", node.op)
        _set_text(into, "name", node.name)
        if domain_name(into.domain) != node.domain:
            into.domain = node.domain
        _set_names(into.input, node.inputs)
        _set_names(into.output, node.outputs)
        for attribute in node.attributes:
            self.attribute(attribute, into.attribute.add())
        if node.details:
            self._details(node, into)

    def _details(self, node: Node, into: onnx.NodeProto) -> None:
        """Those that the node's message lacks. An origin is metadata where the IR version has any."""
        stored = {entry.key for entry in into.metadata_props}
        lines = []
        for label, content in node.details:
            is_origin = label in (MODULES, STACK)
            if label in stored or not (is_origin or node.proto is None):
                continue
            if is_origin and self._has_metadata:
                into.metadata_props.add(key=label, value=content.encode(errors="replace"))
            else:
                lines.append(f"{label}: {content}")
        if lines:
            into.doc_string = "\n".join(filter(None, [text(into.doc_string), *lines])).encode(errors="replace").decode()

    def graph(self, graph: Graph, into: onnx.GraphProto) -> None:
        _start(into, graph.proto, "node", "input", "output", "initializer", "sparse_initializer", "value_info")
        _set_text(into, "name", graph.name if graph.proto is not None else graph.name or "graph")
        for node in graph.nodes:
            self.node(node, into.node.add())
        for infos, field in (
            (graph.inputs, into.input),
            (graph.outputs, into.output),
            (graph.value_info, into.value_info),
        ):
            for info in infos:
                _write_value_info(info, field.add())
        for tensor in graph.initializers:
            is_sparse = isinstance(tensor.proto, onnx.SparseTensorProto)
            self.tensor(tensor, into.sparse_initializer.add() if is_sparse else into.initializer.add())

    def function(self, function: Function, into: onnx.FunctionProto) -> None:
        _start(into, function.proto, "node", "value_info", "attribute", "attribute_proto")
        _set_text(into, "name", function.name)
        _set_text(into, "overload", function.overload)
        if domain_name(into.domain) != function.domain:
            into.domain = function.domain
        _set_opsets(into.opset_import, function.opsets)
        _set_names(into.input, [port.name for port in function.body.inputs])
        _set_names(into.output, [port.name for port in function.body.outputs])
        for attribute in function.attributes:
            if attribute.value is None and attribute.proto is None:
                into.attribute.append(attribute.name)
            else:
                self.attribute(attribute, into.attribute_proto.add())
        for node in function.body.nodes:
            self.node(node, into.node.add())
        for info in function.body.value_info:
            _write_value_info(info, into.value_info.add())


def to_proto(document: Document, place_data: PlaceData = embed_data) -> onnx.ModelProto:
    """`place_data` decides where each dense tensor's numbers go; by default all are read and embedded."""
    proto, writer = onnx.ModelProto(), _ProtoWriter(place_data, document.ir_version >= _FIRST_IR_WITH_NODE_METADATA)
    _start(proto, document.proto, "graph", "functions")
    if document.proto is None:
        proto.producer_name = PRODUCER
    if proto.ir_version != document.ir_version:
        proto.ir_version = document.ir_version
    _set_opsets(proto.opset_import, document.opsets)
    writer.graph(document.graph, proto.graph)
    for function in document.functions:
        writer.function(function, proto.functions.add())
    return proto


def node_proto(node: Node) -> onnx.NodeProto:
    proto = onnx.NodeProto()
    _ProtoWriter().node(node, proto)
    return proto


def value_info_proto(info: ValueInfo) -> onnx.ValueInfoProto:
    proto = onnx.ValueInfoProto()
    _write_value_info(info, proto)
    return proto


def attribute_proto(attribute: Attribute) -> AttributeProto:
    proto = AttributeProto()
    _ProtoWriter().attribute(attribute, proto)
    return proto


def type_proto(fact: Fact) -> onnx.TypeProto:
    proto = onnx.TypeProto()
    _write_type(fact, proto)
    return proto
