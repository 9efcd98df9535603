"""One node by its intended meaning: read leniently, restated in a recent opset, and handed to onnx.reference."""

from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from graphkit.formats.onnx import node_proto
from graphkit.ir import Attribute, Node, Tensor, dtypes
from graphkit.runtime import kernels
from graphkit.runtime.reference.borrowed import borrowed_meaning
from graphkit.runtime.reference.legacy import refuse_unknown_choices, restate
from graphkit.runtime.reference.retired import retired_meaning

# onnx.reference has no versions, or faulty ones, of many operators before this opset.
_OLDEST_EVALUATED_OPSET = 19
# onnx.reference ignores the recurrent operators' activations, clipping and lengths, and takes minutes over the others.
_TRUSTED_TO_THE_RUNTIME = frozenset({"RNN", "GRU", "LSTM", "MaxPool", "AveragePool", "LpPool", "ConvTranspose"})
_RENAMED_AS_INPUT = {("Pad", "value"): "constant_value", ("Pad", "paddings"): "pads", ("TopK", "k"): "K"}
# A seed would give other numbers here than in the runtime; without it, the output shows as random.
_IGNORED = frozenset({"consumed_inputs", "output_sequence", "seed"})
_CACHED = 256
_DTYPES_BY_TYPE = {f"tensor({dtypes.schema_name(name)})": name for name in dtypes.ALL}


def evaluate(node: Node, opset: int, operands: list[Any]) -> list[Any]:
    op, attributes, operands = node.op, _attributes_of(node, opset), list(operands)
    while operands and operands[-1] is None:
        operands.pop()
    if not node.domain:
        if op == "Constant" and isinstance(attributes.get("value"), np.ndarray):
            return [attributes["value"]]
        if meaning := retired_meaning(op, opset, operands, attributes) or borrowed_meaning(op):
            results = meaning(*operands, **attributes)
            return list(results) if isinstance(results, tuple) else [results]
        op = restate(op, opset, operands, attributes, len(node.outputs))
        refuse_unknown_choices(op, attributes)
    opset, schema = _definition(node.domain, op, opset, frozenset(attributes))
    if schema is not None:
        attributes = _conformed_attributes(schema, operands, attributes)
        if op in ("RNN", "GRU", "LSTM") and attributes.get("layout"):
            return _batch_first(node, opset, operands)
        operands = _conformed_operands(schema, operands)
    inputs = tuple("" if operand is None else f"in{place}" for place, operand in enumerate(operands))
    outputs = tuple(f"out{place}" for place in range(len(node.outputs)))
    stated = tuple(Attribute.of(name, value) for name, value in attributes.items())
    return _computed(Node(op, inputs, outputs, stated, domain=node.domain), opset, operands, schema is not None)


def _attributes_of(node: Node, opset: int) -> dict[str, Any]:
    attributes = {
        item.name: item.value.numpy() if isinstance(item.value, Tensor) else item.value
        for item in node.attributes
        if item.value is not None and item.name not in _IGNORED and not item.name.startswith("__")
    }
    if (node.domain, node.op) == ("", "BatchNormalization") and opset < 14 and any(node.outputs[1:]):
        attributes["training_mode"] = 1  # It was implied by asking for the statistics.
    return attributes


def _conformed_attributes(schema: onnx.defs.OpSchema, operands: list[Any], given: dict[str, Any]) -> dict[str, Any]:
    """Those that the schema has as inputs move into `operands`."""
    formals = schema.attributes if given else {}
    _move_attributes_to_inputs(schema, operands, given, given.keys() - formals.keys())
    if unknown := given.keys() - formals.keys():
        raise ValueError(f"the meaning of its attribute {min(unknown)!r} is unknown")
    return {name: _of_kind(formals[name], value) for name, value in given.items()}


def _conformed_operands(schema: onnx.defs.OpSchema, operands: list[Any]) -> list[Any]:
    op = schema.name
    if op in ("Reshape", "ConstantOfShape", "Slice", "Squeeze", "TopK", "Tile") or op.startswith("Reduce"):
        start = op != "ConstantOfShape"  # A scalar stands for a list of one.
        operands[start:] = [item if item is None else item.reshape(-1) for item in operands[start:]]
    if op == "ReduceMean" and operands[0].dtype == bool:
        operands[0] = operands[0].astype(np.float32)  # The share of a mask is no whole number.
    return _harmonized(schema, operands)


def _computed(node: Node, opset: int, operands: list[Any], is_standard: bool) -> list[Any]:
    """By onnx.reference if that has the operator and can be trusted with it, else by onnxruntime."""
    message = node_proto(node).SerializeToString()
    if node.op in _TRUSTED_TO_THE_RUNTIME:
        return _in_float32(message, opset, operands)
    if is_standard:
        with suppress(NotImplementedError, ImportError):
            found: Any = _evaluator(message, opset).run(None, _feeds(operands), intermediate=True)
            return [found[name] for name in node.outputs if name in found]
    return _in_runtime(message, opset, operands)


def _batch_first(node: Node, opset: int, operands: list[Any]) -> list[Any]:
    """The runtime takes sequences and states only with the batch as their second axis."""
    swapped = [
        item.swapaxes(0, 1) if place in (0, 5, 6) and item is not None else item for place, item in enumerate(operands)
    ]
    return [np.moveaxis(result, -2, 0) for result in evaluate(node.with_attrs(layout=None), opset, swapped)]


@lru_cache(_CACHED)
def _definition(domain: str, op: str, opset: int, attributes: frozenset[str]) -> tuple[int, onnx.defs.OpSchema | None]:
    """The first from the model's opset on that knows all the attributes; no schema if only the runtime has one."""
    newest = onnx.defs.onnx_opset_version()
    candidates = [opset] if domain else range(min(max(opset, _OLDEST_EVALUATED_OPSET), newest), newest + 1)
    found = [
        (number, onnx.defs.get_schema(op, number, domain)) for number in candidates if onnx.defs.has(op, number, domain)
    ]
    for number, schema in found:
        if all(name in schema.attributes or _input_place(schema, name) is not None for name in attributes):
            return number, schema
    if not found and op not in kernels.operators(domain):
        raise ValueError(f"no opset defines {domain}{'::' * bool(domain)}{op}")
    return found[0] if found else (opset, None)


@lru_cache(_CACHED)
def _evaluator(message: bytes, opset: int) -> ReferenceEvaluator:
    node = onnx.NodeProto.FromString(message)
    inputs, outputs = (
        [onnx.ValueInfoProto(name=name) for name in names if name] for names in (node.input, node.output)
    )
    graph = onnx.helper.make_graph([node], "node", inputs, outputs)
    return ReferenceEvaluator(graph, opsets={"": _OLDEST_EVALUATED_OPSET, node.domain: opset})


@lru_cache(_CACHED)
def _session(message: bytes, opset: int, types: tuple[tuple[str, np.dtype], ...]) -> Any:
    """A model of this node alone has none of the faults for which the whole was refused."""
    node = onnx.NodeProto.FromString(message)
    inputs = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(dtype), None)
        for name, dtype in types
    ]
    graph = onnx.helper.make_graph([node], "node", inputs, [onnx.ValueInfoProto(name=name) for name in node.output])
    opsets = {"": _OLDEST_EVALUATED_OPSET, node.domain: min(opset, kernels.max_opset(node.domain) or opset)}
    imports = [onnx.helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    return kernels.open_session(onnx.helper.make_model(graph, opset_imports=imports, ir_version=9).SerializeToString())


def _in_runtime(message: bytes, opset: int, operands: list[Any]) -> list[Any]:
    feeds = _feeds(operands)
    types = tuple((name, array.dtype) for name, array in feeds.items())
    return list(_session(message, opset, types).run(None, feeds))


def _in_float32(message: bytes, opset: int, operands: list[Any]) -> list[Any]:
    """The runtime has no kernels for other floats."""
    dtype = operands[0].dtype
    narrowed = [item.astype(np.float32) if item is not None and item.dtype == dtype else item for item in operands]
    results = _in_runtime(message, opset, narrowed)
    return [result.astype(dtype) if result.dtype == np.float32 else result for result in results]


def _feeds(operands: list[Any]) -> dict[str, Any]:
    return {f"in{place}": operand for place, operand in enumerate(operands) if operand is not None}


def _input_place(schema: onnx.defs.OpSchema, attribute: str) -> int | None:
    name = _RENAMED_AS_INPUT.get((schema.name, attribute), attribute)
    return next((place for place, formal in enumerate(schema.inputs) if formal.name == name), None)


def _move_attributes_to_inputs(
    schema: onnx.defs.OpSchema, operands: list[Any], attributes: dict[str, Any], names: set[str]
) -> None:
    """An input that is given as well wins over the attribute."""
    for name in names:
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


def _of_kind(formal: Any, value: Any) -> Any:
    """Exporters write 1 for 1.0, and a number for a list of one."""
    kind = formal.type.name.lower()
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
    formals = _formal_types(schema)
    groups: dict[tuple[object, frozenset[str]], list[int]] = defaultdict(list)
    for place, operand in enumerate(operands if formals else ()):
        if isinstance(operand, np.ndarray) and (formal := formals[min(place, len(formals) - 1)]):
            groups[formal].append(place)
    result = list(operands)
    for (_, permitted), places in groups.items():
        dtype = _permitted(_widest([operands[place].dtype for place in places]), permitted)
        for place in places:
            result[place] = operands[place].astype(dtype, copy=False)
    return result


@lru_cache(_CACHED)
def _formal_types(schema: onnx.defs.OpSchema) -> list[tuple[str, frozenset[str]] | None]:
    """For each input, its type variable or type, and the dtypes that it permits; None if its members may differ."""
    allowed = {constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints}

    def permitted(type_name: str) -> frozenset[str]:
        return frozenset(
            _DTYPES_BY_TYPE[name] for name in allowed.get(type_name, [type_name]) if name in _DTYPES_BY_TYPE
        )

    return [
        (formal.type_str, permitted(formal.type_str)) if formal.is_homogeneous else None for formal in schema.inputs
    ]


def _widest(found: list[np.dtype]) -> np.dtype:
    if len(set(found)) == 1:
        return found[0]
    if floats := {dtype for dtype in found if dtypes.is_float(dtype.name)}:
        widest = max(floats, key=lambda dtype: dtype.itemsize)
        return widest if len(floats) == 1 or widest.itemsize >= 4 else np.dtype(np.float32)
    with suppress(TypeError):
        return np.result_type(*found)
    return np.dtype(np.int64)


@lru_cache(_CACHED)
def _permitted(dtype: np.dtype, permitted: frozenset[str]) -> np.dtype:
    if dtype.name in permitted or not permitted or dtype.kind in "OUS":
        return dtype
    floats, integers = ("float64", "float32"), ("int64", "int32")
    preferred = (*floats, *integers) if dtypes.is_float(dtype.name) else (*integers, *floats)
    return next((np.dtype(name) for name in (*preferred, "bool") if name in permitted), dtype)
