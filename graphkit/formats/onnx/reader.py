"""ONNX messages to the common model."""

from collections.abc import Callable, Iterable
from sys import intern
from typing import Any, TypeAlias

import onnx
from onnx import AttributeProto

from graphkit.errors import LimitError
from graphkit.formats.stores import Unavailable
from graphkit.ir import UNKNOWN, Attribute, Document, Fact, Function, Graph, Node, Store, Tensor, ValueInfo, dtypes
from graphkit.ir.dims import Dim, symbol
from graphkit.ir.graph import next_uid
from graphkit.ir.lists import LIST_DTYPES, PackedList
from graphkit.limits import MAX_NESTING, MAX_NODES

FindStore: TypeAlias = Callable[[onnx.TensorProto], Store | None]

# The field of an AttributeProto that holds each kind. A list's field is named as its kind.
_SINGLE_FIELDS = {"float": "f", "int": "i", "string": "s", "tensor": "t", "graph": "g"}
_SINGLE_FIELDS |= {"sparse_tensor": "sparse_tensor", "type_proto": "tp"}
ATTRIBUTE_FIELDS = _SINGLE_FIELDS | {f"{kind}s": f"{kind}s" for kind in _SINGLE_FIELDS}
_LONG_LIST = 256
_SINGLE_TYPES = (AttributeProto.INT, AttributeProto.FLOAT, AttributeProto.STRING)
_KINDS = {code: name.lower() for name, code in AttributeProto.AttributeType.items()}


def text(field: str | bytes) -> str:
    """Protobuf hands over a string field as bytes when it is not UTF-8."""
    return field if isinstance(field, str) else field.decode("utf-8", "backslashreplace")


def domain_name(field: str | bytes) -> str:
    return "" if field == "ai.onnx" else text(field)


def read_opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_name(entry.domain): entry.version for entry in imports}


def read_type(proto: onnx.TypeProto) -> Fact:
    container: list[str] = []
    while True:
        match proto.WhichOneof("value"):
            case "tensor_type":
                return _tensor_type(proto.tensor_type, container)
            case "sparse_tensor_type":
                return _tensor_type(proto.sparse_tensor_type, [*container, "sparse"])
            case "sequence_type":
                container.append("sequence")
                proto = proto.sequence_type.elem_type
            case "optional_type":
                container.append("optional")
                proto = proto.optional_type.elem_type
            case "map_type":
                container.append(f"map[{dtypes.from_onnx(proto.map_type.key_type)}]")
                proto = proto.map_type.value_type
            case "opaque_type":
                return Fact(container=(*container, "opaque"))
            case _:
                return Fact(container=tuple(container)) if container else UNKNOWN


def _tensor_type(proto: Any, container: list[str]) -> Fact:
    shape = tuple(_dim(dim) for dim in proto.shape.dim) if proto.HasField("shape") else None
    return Fact(dtypes.from_onnx(proto.elem_type), shape, container=tuple(container))


def _dim(proto: onnx.TensorShapeProto.Dimension) -> Dim:
    if proto.HasField("dim_value"):
        return proto.dim_value
    return symbol(text(proto.dim_param)) if proto.dim_param else None


class _ProtoReader:
    def __init__(self, find_store: FindStore | None = None) -> None:
        self._find_store = find_store
        self._depth = 0
        self._node_count = 0
        # Large graphs repeat the same few types and attributes.
        self._types: dict[bytes, Fact] = {}
        self._plain_attributes: dict[bytes, Attribute] = {}

    def tensor(self, proto: onnx.TensorProto | onnx.SparseTensorProto) -> Tensor:
        if isinstance(proto, onnx.SparseTensorProto):
            return Tensor(text(proto.values.name), dtypes.from_onnx(proto.values.data_type), tuple(proto.dims), proto)
        store = self._find_store(proto) if self._find_store else None
        if store is None and proto.data_location == onnx.TensorProto.EXTERNAL:
            store = Unavailable("it lies in an external file, and the model was not opened from a path")
        return Tensor(text(proto.name), dtypes.from_onnx(proto.data_type), tuple(proto.dims[:]), proto, store)

    def value_info(self, proto: onnx.ValueInfoProto) -> ValueInfo:
        key = proto.type.SerializeToString()
        fact = self._types.get(key) or self._types.setdefault(key, read_type(proto.type))
        return ValueInfo(text(proto.name), fact, "", proto)

    def attribute(self, proto: AttributeProto) -> Attribute:
        code = proto.type
        if code in _SINGLE_TYPES or (code == AttributeProto.INTS and len(proto.ints) <= _LONG_LIST):
            key = proto.SerializeToString()
            return self._plain_attributes.get(key) or self._plain_attributes.setdefault(key, self._attribute(proto))
        return self._attribute(proto)

    def _attribute(self, proto: AttributeProto) -> Attribute:
        kind = attribute_kind(proto)
        value = None
        if kind != "undefined" and not proto.ref_attr_name:
            stored = getattr(proto, ATTRIBUTE_FIELDS[kind])
            if kind in LIST_DTYPES and len(stored) > _LONG_LIST:
                return PackedList.read(text(proto.name), kind, proto)
            if kind.endswith("s"):
                value = tuple(self._attribute_item(kind[:-1], item) for item in stored)
            else:
                value = self._attribute_item(kind, stored)
        return Attribute(text(proto.name), kind, value, text(proto.ref_attr_name), proto)

    def _attribute_item(self, kind: str, item: Any) -> Any:
        match kind:
            case "string":
                return item.decode("utf-8", "surrogateescape")
            case "tensor" | "sparse_tensor":
                return self.tensor(item)
            case "graph":
                return self.graph(item)
            case "type_proto":
                return read_type(item)
        return item

    def node(self, proto: onnx.NodeProto) -> Node:
        try:
            # Interning shares one string among a value's writer and readers, and refuses bytes.
            op, name = intern(proto.op_type), proto.name + ""
            inputs, outputs = tuple(map(intern, proto.input[:])), tuple(map(intern, proto.output[:]))
        except TypeError:
            op, name = text(proto.op_type), text(proto.name)
            inputs, outputs = tuple(map(text, proto.input)), tuple(map(text, proto.output))
        stored, domain = proto.attribute, proto.domain
        attributes = tuple(map(self.attribute, stored[:])) if stored else ()
        details = _details(proto) if proto.doc_string or proto.overload or proto.metadata_props else ()
        return Node(op, inputs, outputs, attributes, name, domain and domain_name(domain), details, proto, next_uid())

    def _nodes(self, protos: Any) -> tuple[Node, ...]:
        self._node_count += len(protos)
        if self._node_count > MAX_NODES:
            raise LimitError(f"the model has more than {MAX_NODES:,} nodes")
        if self._depth > MAX_NESTING:
            raise LimitError(f"subgraphs are nested more than {MAX_NESTING} deep")
        self._depth += 1
        nodes = tuple(map(self.node, protos[:]))
        self._depth -= 1
        return nodes

    def graph(self, proto: onnx.GraphProto) -> Graph:
        return Graph(
            self._nodes(proto.node),
            tuple(map(self.value_info, proto.input)),
            tuple(map(self.value_info, proto.output)),
            (*map(self.tensor, proto.initializer), *map(self.tensor, proto.sparse_initializer)),
            tuple(map(self.value_info, proto.value_info)),
            text(proto.name),
            proto,
        )

    def function(self, proto: onnx.FunctionProto) -> Function:
        body = Graph(
            self._nodes(proto.node),
            tuple(ValueInfo(text(name)) for name in proto.input),
            tuple(ValueInfo(text(name)) for name in proto.output),
            value_info=tuple(map(self.value_info, proto.value_info)),
            name=text(proto.name),
        )
        required = (Attribute(text(name), "undefined", None) for name in proto.attribute)
        attributes = (*required, *map(self.attribute, proto.attribute_proto))
        opsets = read_opsets(proto.opset_import)
        return Function(body.name, domain_name(proto.domain), body, opsets, attributes, text(proto.overload), proto)


def attribute_kind(proto: AttributeProto) -> str:
    if proto.type:
        return _KINDS[proto.type]
    # IR version 1 had no `type` field.
    filled = {descriptor.name for descriptor, _ in proto.ListFields()}
    return next((kind for kind, field in ATTRIBUTE_FIELDS.items() if field in filled), "undefined")


def _details(proto: onnx.NodeProto) -> tuple[tuple[str, str], ...]:
    own = [("doc", proto.doc_string), ("overload", proto.overload)]
    metadata = [(text(entry.key), entry.value) for entry in proto.metadata_props]
    return tuple((label, text(content)) for label, content in own + metadata if content)


def from_proto(proto: onnx.ModelProto, find_store: FindStore | None = None) -> Document:
    """The document keeps parts of `proto`, which must not change afterwards."""
    reader = _ProtoReader(find_store)
    return Document(
        reader.graph(proto.graph),
        opsets=read_opsets(proto.opset_import),
        ir_version=proto.ir_version,
        functions=tuple(map(reader.function, proto.functions)),
        name=text(proto.graph.name),
        proto=proto,
    )


def read_node(proto: onnx.NodeProto) -> Node:
    return _ProtoReader().node(proto)


def read_attribute(proto: AttributeProto) -> Attribute:
    return _ProtoReader().attribute(proto)


def read_tensor(proto: onnx.TensorProto) -> Tensor:
    return _ProtoReader().tensor(proto)
