"""One node by its intended meaning: read leniently, restated in a recent opset, and handed to onnx.reference."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from graphkit.errors import GraphkitError
from graphkit.formats.onnx import node_proto
from graphkit.ir import Attribute, Node, Tensor, dtypes
from graphkit.runtime import kernels
from graphkit.runtime.reference.legacy import restate
from graphkit.runtime.reference.retired import retired_meaning
from graphkit.runtime.session import open_session, plain_message

# onnx.reference has no versions, or faulty ones, of many operators before this opset.
_OLDEST_EVALUATED_OPSET = 19
# onnx.reference ignores the recurrent operators' activations, clipping and lengths, and takes minutes over the others.
_TRUSTED_TO_THE_RUNTIME = frozenset({"RNN", "GRU", "LSTM", "MaxPool", "AveragePool", "LpPool", "ConvTranspose"})
_RENAMED_AS_INPUT = {("Pad", "value"): "constant_value", ("Pad", "paddings"): "pads", ("TopK", "k"): "K"}
# A seed would give other numbers here than in the runtime; without it, the output shows as random.
_IGNORED = frozenset({"consumed_inputs", "output_sequence", "seed"})
_DTYPES_BY_TYPE = {f"tensor({dtypes.schema_name(name)})": name for name in dtypes.ALL}


class Operator:
    """Keeps what it built for one call, because a loop makes many."""

    def __init__(self, node: Node, opset: int) -> None:
        self._node, self._opset = node, opset
        self._evaluators: dict[bytes, Any] = {}
        self._sessions: dict[bytes, Any] = {}

    def __call__(self, operands: list[Any]) -> list[Any]:
        node = self._node
        attributes = {
            item.name: item.value.numpy() if isinstance(item.value, Tensor) else item.value
            for item in node.attributes
            if item.value is not None and item.name not in _IGNORED and not item.name.startswith("__")
        }
        op, domain = node.op, node.domain
        if domain and domain not in kernels.domains() and not onnx.defs.has(op, domain):
            raise GraphkitError(f"nothing defines {domain}::{op}")
        if not domain:
            if meaning := retired_meaning(op, self._opset, operands, attributes):
                results = meaning(*operands, **attributes)
                return list(results) if isinstance(results, tuple) else [results]
            op, operands, attributes = restate(op, self._opset, list(operands), attributes, len(node.outputs))
        opset, schema = self._schema(op, attributes)
        if schema is None:
            return self._in_runtime(self._message(op, operands, attributes), opset, operands)
        _move_attributes_to_inputs(schema, operands, attributes)
        if unknown := attributes.keys() - schema.attributes.keys():
            raise GraphkitError(f"{node.label} has the attribute {min(unknown)!r}, whose meaning is unknown")
        attributes = {name: _of_kind(schema.attributes[name], attributes[name]) for name in attributes}
        operands = _harmonized(schema, operands)
        message = self._message(op, operands, attributes)
        if op in _TRUSTED_TO_THE_RUNTIME:
            return self._in_float32(message, opset, operands)
        try:
            return self._in_reference(message, opset, operands)
        except (NotImplementedError, ImportError):
            return self._in_runtime(message, opset, operands)

    def _schema(self, op: str, attributes: dict[str, Any]) -> tuple[int, onnx.defs.OpSchema | None]:
        """The first definition, from the model's opset on, that knows all the attributes."""
        domain, newest = self._node.domain, onnx.defs.onnx_opset_version()
        if domain:
            has_schema = onnx.defs.has(op, self._opset, domain)
            return self._opset, onnx.defs.get_schema(op, self._opset, domain) if has_schema else None
        first = None
        for opset in range(min(max(self._opset, _OLDEST_EVALUATED_OPSET), newest), newest + 1):
            if onnx.defs.has(op, opset):
                schema = onnx.defs.get_schema(op, opset)
                first = first or (opset, schema)
                if all(name in schema.attributes or _input_place(schema, name) is not None for name in attributes):
                    return opset, schema
        if first is None and op not in kernels.operators():
            raise GraphkitError(f"no opset defines {op}")
        return first or (min(self._opset, kernels.max_opset() or newest), None)

    def _message(self, op: str, operands: list[Any], attributes: dict[str, Any]) -> onnx.NodeProto:
        inputs = tuple("" if operand is None else f"in{place}" for place, operand in enumerate(operands))
        outputs = tuple(f"out{place}" for place in range(len(self._node.outputs)))
        stated = tuple(Attribute.of(name, value) for name, value in attributes.items())
        return node_proto(Node(op, inputs, outputs, stated, domain=self._node.domain))

    def _in_reference(self, message: onnx.NodeProto, opset: int, operands: list[Any]) -> list[Any]:
        key, feeds = message.SerializeToString(), _feeds(operands)
        if key not in self._evaluators:
            inputs, outputs = ([onnx.ValueInfoProto(name=name) for name in names] for names in (feeds, message.output))
            graph = onnx.helper.make_graph([message], "node", inputs, outputs)
            self._evaluators[key] = ReferenceEvaluator(
                graph, opsets={"": _OLDEST_EVALUATED_OPSET, message.domain: opset}
            )
        found = self._evaluators[key].run(None, feeds, intermediate=True)
        return [found[name] for name in message.output if name in found]

    def _in_float32(self, message: onnx.NodeProto, opset: int, operands: list[Any]) -> list[Any]:
        dtype = operands[0].dtype
        narrowed = [item.astype(np.float32) if item is not None and item.dtype == dtype else item for item in operands]
        results = self._in_runtime(message, opset, narrowed)
        return [result.astype(dtype) if result.dtype == np.float32 else result for result in results]

    def _in_runtime(self, message: onnx.NodeProto, opset: int, operands: list[Any]) -> list[Any]:
        """A model of this node alone has none of the faults for which the whole was refused."""
        feeds = _feeds(operands)
        inputs = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), None)
            for name, array in feeds.items()
        ]
        graph = onnx.helper.make_graph([message], "node", inputs, [onnx.ValueInfoProto(name=n) for n in message.output])
        opsets = {"": _OLDEST_EVALUATED_OPSET, message.domain: min(opset, kernels.max_opset(message.domain) or opset)}
        imports = [onnx.helper.make_opsetid(domain, version) for domain, version in opsets.items()]
        model = onnx.helper.make_model(graph, opset_imports=imports, ir_version=9).SerializeToString()
        try:
            if model not in self._sessions:
                self._sessions[model] = open_session(model)
            return list(self._sessions[model].run(None, feeds))
        except Exception as error:
            raise GraphkitError(f"{self._node.label} cannot be evaluated: {plain_message(error)}") from error


def _feeds(operands: list[Any]) -> dict[str, Any]:
    return {f"in{place}": operand for place, operand in enumerate(operands) if operand is not None}


def _input_place(schema: onnx.defs.OpSchema, attribute: str) -> int | None:
    name = _RENAMED_AS_INPUT.get((schema.name, attribute), attribute)
    return next((place for place, formal in enumerate(schema.inputs) if formal.name == name), None)


def _move_attributes_to_inputs(schema: onnx.defs.OpSchema, operands: list[Any], attributes: dict[str, Any]) -> None:
    """An input that is given as well wins over the attribute."""
    for name in attributes.keys() - schema.attributes.keys():
        if (place := _input_place(schema, name)) is None:
            continue
        value = np.asarray(attributes.pop(name))
        operands += [None] * (place + 1 - len(operands))
        if schema.inputs[place].type_str == schema.inputs[0].type_str:
            value = _saturated(value, operands[0].dtype)
        elif value.dtype.kind == "f" and value.size:
            value = value.astype(np.float32)
        else:
            value = value.astype(np.int64).reshape(-1 if schema.name != "DFT" else ())
        if operands[place] is None:
            operands[place] = value


def _saturated(value: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind in "iu" and value.dtype.kind == "f":
        bounds = np.iinfo(dtype)
        return np.array(int(min(max(value.item(), bounds.min), bounds.max)), dtype)
    return value.astype(dtype)


def _of_kind(formal: onnx.defs.OpSchema.Attribute, value: Any) -> Any:
    """Exporters write 1 for 1.0, and a number for a list of one."""
    kind = onnx.AttributeProto.AttributeType.Name(int(formal.type)).lower()
    convert = {"int": int, "float": float}.get(kind.removesuffix("s"))
    if convert is None:
        return (value,) if kind == "strings" and isinstance(value, str) else value
    items = tuple(map(convert, np.asarray(value).reshape(-1).tolist()))
    if kind.endswith("s"):
        return Attribute(formal.name, kind, items)
    (item,) = items
    return item


def _harmonized(schema: onnx.defs.OpSchema, operands: list[Any]) -> list[Any]:
    """Gives operands that must share a dtype the widest among them, and each a dtype of the kind that is asked for."""
    allowed = {constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints}
    groups: dict[str, list[int]] = defaultdict(list)
    for place, operand in enumerate(operands if schema.inputs else ()):
        formal = schema.inputs[min(place, len(schema.inputs) - 1)]
        if isinstance(operand, np.ndarray) and formal.is_homogeneous:
            groups[formal.type_str if formal.type_str in allowed else f"{formal.type_str} {place}"].append(place)
    result = list(operands)
    for key, places in groups.items():
        types = allowed.get(key, key.split()[:1])
        permitted = {_DTYPES_BY_TYPE[name] for name in types if name in _DTYPES_BY_TYPE}
        dtype = _permitted(_widest([operands[place].dtype for place in places]), permitted)
        for place in places:
            result[place] = operands[place].astype(dtype, copy=False)
    return result


def _widest(found: list[np.dtype]) -> np.dtype:
    if len(set(found)) == 1:
        return found[0]
    if floats := {dtype for dtype in found if dtypes.is_float(dtype.name)}:
        widest = max(floats, key=lambda dtype: dtype.itemsize)
        return widest if len(floats) == 1 or widest.itemsize >= 4 else np.dtype(np.float32)
    with suppress(TypeError):
        return np.result_type(*found)
    return np.dtype(np.int64)


def _permitted(dtype: np.dtype, permitted: set[str]) -> np.dtype:
    if dtype.name in permitted or not permitted or dtype.kind in "OUS":
        return dtype
    floats, integers = ("float64", "float32"), ("int64", "int32")
    preferred = (*floats, *integers) if dtypes.is_float(dtype.name) else (*integers, *floats)
    return next((np.dtype(name) for name in (*preferred, "bool") if name in permitted), dtype)
