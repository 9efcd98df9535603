"""NetDef messages to nodes and graphs, exactly as the file has them."""

from typing import Any

import numpy as np

from graphkit.errors import LimitError
from graphkit.formats.netdef import numbers
from graphkit.formats.netdef.schema import DEVICES, dtype_of
from graphkit.formats.onnx.reader import text
from graphkit.ir import Attribute, Graph, Node, Tensor, ValueInfo
from graphkit.limits import MAX_NESTING, MAX_NODES

DOMAIN = "caffe2"
_LONGEST_LIST = 256  # A fill's values past this many stay in the message, behind a Tensor.
_KINDS = {"f": "float", "i": "int", "s": "string", "t": "tensor", "n": "graph", "nets": "graphs", "qtensors": "tensors"}


def read_net(net: Any) -> Graph:
    """The graph's ports are the net's external inputs and outputs."""
    return _NetReader().net(net, "", 0)


class _NetReader:
    def __init__(self) -> None:
        self._node_count = 0

    def net(self, net: Any, device: str, depth: int) -> Graph:
        self._node_count += len(net.op)
        if self._node_count > MAX_NODES:
            raise LimitError(f"the net has more than {MAX_NODES:,} operators")
        if depth > MAX_NESTING:
            raise LimitError(f"nets are nested more than {MAX_NESTING} deep")
        device = _device(net) or device
        return Graph(
            tuple([self._node(op, device, depth) for op in net.op]),
            tuple(map(ValueInfo, dict.fromkeys(text(name) for name in net.external_input if name))),
            tuple(ValueInfo(text(name)) for name in net.external_output if name),
            name=text(net.name),
        )

    def _node(self, op: Any, device: str, depth: int) -> Node:
        device = _device(op) or device
        details = (
            ("engine", text(op.engine)),
            ("device", device),
            ("source", text(op.debug_info)),
            ("control inputs", ", ".join(map(text, op.control_input))),
            ("gradient", "yes" if op.is_gradient_op else ""),
        )
        return Node(
            text(op.type),
            tuple(map(text, op.input)),
            tuple(map(text, op.output)),
            tuple([self._argument(argument, device, depth) for argument in op.arg]),
            text(op.name),
            DOMAIN,
            tuple(detail for detail in details if detail[1]),
        )

    def _argument(self, argument: Any, device: str, depth: int) -> Attribute:
        name = text(argument.name)
        # An empty list leaves no field behind.
        field, stored = next(((f.name, v) for f, v in argument.ListFields() if f.name != "name"), ("ints", ()))
        kind = _KINDS.get(field, field)
        if kind in ("ints", "floats") and name == "values" and len(stored) > _LONGEST_LIST:
            dtype = "int64" if kind == "ints" else "float32"
            return Attribute(name, "tensor", numbers.listed("", dtype, (len(stored),), stored))
        if kind.endswith("s"):
            return Attribute(name, kind, tuple([self._item(kind[:-1], item, device, depth) for item in stored]))
        return Attribute(name, kind, self._item(kind, stored, device, depth))

    def _item(self, kind: str, item: Any, device: str, depth: int) -> Any:
        match kind:
            case "string":
                return item.decode("utf-8", "surrogateescape")
            case "graph":
                return self.net(item, device, depth + 1)
            case "tensor":
                return _tensor(item)
        return item


def _tensor(proto: Any) -> Tensor:
    name, shape = text(proto.name), tuple(proto.dims)
    if proto.DESCRIPTOR.name == "QTensorProto":
        return numbers.listed(name, "int32", shape, proto.data)
    dtype = dtype_of(proto.data_type)
    if dtype is None:
        return Tensor(name, None, shape)
    if dtype == "object":
        return numbers.strings(name, shape, list(proto.string_data))
    if raw := proto.raw_data or proto.byte_data:
        element = np.dtype(dtype).newbyteorder("<")
        return numbers.listed(name, dtype, shape, np.frombuffer(raw, element, len(raw) // element.itemsize))
    if dtype == "float16":  # Each int32 holds the bits of one number.
        return numbers.listed(name, dtype, shape, np.asarray(proto.int32_data).astype(np.uint16).view(np.float16))
    field = {"float32": "float_data", "float64": "double_data", "int64": "int64_data"}.get(dtype, "int32_data")
    return numbers.listed(name, dtype, shape, getattr(proto, field))


def _device(holder: Any) -> str:
    if not holder.HasField("device_option"):
        return ""
    option = holder.device_option
    kind = DEVICES[option.device_type] if 0 <= option.device_type < len(DEVICES) else f"device {option.device_type}"
    words = [kind]
    for field, value in option.ListFields():
        if field.name in ("device_id", "cuda_gpu_id", "hip_gpu_id"):
            words[0] = f"{kind}:{value}"
        elif field.name == "extra_info":
            words += map(text, value)
        elif field.name != "device_type":
            words.append(f"{field.name}={value if isinstance(value, int) else text(value)}")
    return " ".join(words)
