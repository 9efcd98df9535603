"""One node by its intended meaning: read leniently, restated in a recent opset, and handed to onnx.reference."""

from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import onnx

from graphkit.formats.onnx import node_proto
from graphkit.ir import Attribute, Node, Tensor, dtypes
from graphkit.ops.schema import Signature, onnx_signature
from graphkit.ops.traits import POOLS, RECURRENT
from graphkit.ops.versions import newest_opset
from graphkit.runtime import kernels
from graphkit.runtime.base import Refused
from graphkit.runtime.reference.borrowed import borrowed_meaning
from graphkit.runtime.reference.legacy import refuse_unknown_choices, restate
from graphkit.runtime.reference.retired import retired_meaning
from graphkit.runtime.schemas import signature

# onnx.reference has no versions, or faulty ones, of many operators before this opset.
_OLDEST_EVALUATED_OPSET = 19
# onnx.reference ignores the recurrent operators' activations, clipping and lengths, and takes minutes over the others.
_TRUSTED_TO_THE_RUNTIME = frozenset({*RECURRENT, *POOLS, "ConvTranspose"})
# Before onnx 1.24, which brought opset 29, it also fails ONNX's own tests of these. The runtime is asked first.
_FAULTY_BEFORE_OPSET_29 = """Attention ConvInteger DFT DynamicQuantizeLinear GlobalMaxPool GroupNormalization
    InstanceNormalization LpNormalization MaxUnpool NonMaxSuppression OneHot Pad QLinearMatMul Resize ReverseSequence
    ScatterElements ScatterND Shape SoftmaxCrossEntropyLoss Unique"""
_RENAMED_AS_INPUT = {("Pad", "value"): "constant_value", ("Pad", "paddings"): "pads", ("TopK", "k"): "K"}
# A seed would give other numbers here than in the runtime; without it, the output shows as random.
_IGNORED = frozenset({"consumed_inputs", "output_sequence", "seed"})
_CACHED = 256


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
        if op in RECURRENT and attributes.get("layout"):
            return _batch_first(node, opset, operands)
        _conform_operands(schema, operands)
    inputs = tuple("" if operand is None else f"in{place}" for place, operand in enumerate(operands))
    outputs = tuple(f"out{place}" for place in range(len(node.outputs)))
    stated = tuple(Attribute.of(name, value) for name, value in attributes.items())
    feeds = {name: operand for name, operand in zip(inputs, operands, strict=True) if name}
    return _computed(Node(op, inputs, outputs, stated, domain=node.domain), opset, feeds, schema is not None)


def _attributes_of(node: Node, opset: int) -> dict[str, Any]:
    attributes = {
        item.name: item.value.numpy() if isinstance(item.value, Tensor) else item.value
        for item in node.attributes
        if item.value is not None and item.name not in _IGNORED and not item.name.startswith("__")
    }
    if (node.domain, node.op) == ("", "BatchNormalization") and opset < 14 and any(node.outputs[1:]):
        attributes["training_mode"] = 1  # It was implied by asking for the statistics.
    return attributes


def _conformed_attributes(schema: Signature, operands: list[Any], given: dict[str, Any]) -> dict[str, Any]:
    """Those that the schema has as inputs move into `operands`."""
    for name in sorted(given.keys() - schema.attributes.keys()):
        if (place := _input_place(schema, name)) is None:
            raise ValueError(f"the meaning of its attribute {name!r} is unknown")
        operands += [None] * (place + 1 - len(operands))
        if operands[place] is None:  # An input that is given as well wins over the attribute.
            operands[place] = _as_operand(schema, place, np.asarray(given[name]), operands[0])
    return {name: _of_kind(name, kind, value) for name, value in given.items() if (kind := schema.attributes.get(name))}


def _conform_operands(schema: Signature, operands: list[Any]) -> None:
    op = schema.op
    if op in ("Reshape", "ConstantOfShape", "Slice", "Squeeze", "TopK", "Tile") or op.startswith("Reduce"):
        start = op != "ConstantOfShape"  # A scalar stands for a list of one.
        operands[start:] = [item if item is None else item.reshape(-1) for item in operands[start:]]
    if op == "ReduceMean" and operands[0].dtype == bool:
        operands[0] = operands[0].astype(np.float32)  # The share of a mask is no whole number.
    _harmonize(schema, operands)


def _computed(node: Node, opset: int, feeds: dict[str, Any], is_standard: bool) -> list[Any]:
    """By onnx.reference if that has the operator and can be trusted with it, else by onnxruntime."""
    message = node_proto(node).SerializeToString()
    if node.op in _TRUSTED_TO_THE_RUNTIME:
        dtype = feeds["in0"].dtype  # The runtime has no kernels for other floats than float32.
        narrowed = {name: item.astype(np.float32) if item.dtype == dtype else item for name, item in feeds.items()}
        results = _in_runtime(message, opset, narrowed)
        return [result.astype(dtype) if result.dtype == np.float32 else result for result in results]
    if newest_opset() < 29 and node.op in _FAULTY_BEFORE_OPSET_29.split():
        with suppress(*kernels.refusals()):
            return _in_runtime(message, opset, feeds)
    if is_standard:
        with suppress(NotImplementedError, ImportError):
            found = _evaluator(message, opset).run(None, feeds, intermediate=True)
            return [found[name] for name in node.outputs if name in found]
    return _in_runtime(message, opset, feeds)


def _batch_first(node: Node, opset: int, operands: list[Any]) -> list[Any]:
    """The runtime takes sequences and states only with the batch as their second axis."""
    swapped = [
        item.swapaxes(0, 1) if place in (0, 5, 6) and item is not None else item for place, item in enumerate(operands)
    ]
    return [np.moveaxis(result, -2, 0) for result in evaluate(node.with_attrs(layout=None), opset, swapped)]


@lru_cache(_CACHED)
def _definition(domain: str, op: str, opset: int, attributes: frozenset[str]) -> tuple[int, Signature | None]:
    """The first from the model's opset on that knows all the attributes; no schema if only the runtime has one."""
    newest = newest_opset()
    if opset > newest and (defined := signature(domain, op, opset)) and defined.since > newest:
        return opset, None
    candidates = [opset] if domain else range(min(max(opset, _OLDEST_EVALUATED_OPSET), newest), newest + 1)
    found = [(number, schema) for number in candidates if (schema := onnx_signature(domain, op, number))]
    for number, schema in found:
        if all(name in schema.attributes or _input_place(schema, name) is not None for name in attributes):
            return number, schema
    if not found and not kernels.runtime_schemas(domain, op):
        raise Refused(f"no opset defines {domain}{'::' * bool(domain)}{op}")
    return found[0] if found else (opset, None)


@lru_cache(_CACHED)
def _evaluator(message: bytes, opset: int) -> Any:
    from onnx.reference import ReferenceEvaluator  # Slow to import, and only the worker process needs it.

    node = onnx.NodeProto.FromString(message)
    graph = _graph_of(node, [onnx.ValueInfoProto(name=name) for name in node.input if name])
    return ReferenceEvaluator(graph, opsets={"": _OLDEST_EVALUATED_OPSET, node.domain: opset})


@lru_cache(_CACHED)
def _session(message: bytes, opset: int, types: tuple[tuple[str, int], ...]) -> Any:
    """A model of this node alone has none of the faults for which the whole was refused."""
    node = onnx.NodeProto.FromString(message)
    graph = _graph_of(node, [onnx.helper.make_tensor_value_info(name, code, None) for name, code in types])
    opsets = {"": _OLDEST_EVALUATED_OPSET, node.domain: min(opset, kernels.max_opset(node.domain) or opset)}
    imports = [onnx.helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    return kernels.open_session(onnx.helper.make_model(graph, opset_imports=imports, ir_version=9).SerializeToString())


def _graph_of(node: onnx.NodeProto, inputs: list[onnx.ValueInfoProto]) -> onnx.GraphProto:
    return onnx.helper.make_graph([node], "node", inputs, [onnx.ValueInfoProto(name=name) for name in node.output])


def _in_runtime(message: bytes, opset: int, feeds: dict[str, Any]) -> list[Any]:
    types = tuple((name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype)) for name, array in feeds.items())
    return list(_session(message, opset, types).run(None, feeds))


def _input_place(schema: Signature, attribute: str) -> int | None:
    name = _RENAMED_AS_INPUT.get((schema.op, attribute), attribute)
    return next((place for place, formal in enumerate(schema.inputs) if formal.name == name), None)


def _as_operand(schema: Signature, place: int, value: np.ndarray, first: Any) -> np.ndarray:
    """An attribute's numbers in the dtype that input `place` takes, which may be that of the `first` operand."""
    if schema.inputs[place].variable != schema.inputs[0].variable:
        if value.dtype.kind == "f" and value.size:
            return value.astype(np.float32)
        return value.astype(np.int64).reshape(-1 if schema.op != "DFT" else ())
    if first.dtype.kind in "iu" and value.dtype.kind == "f":
        bounds = np.iinfo(first.dtype)
        return np.array(int(min(max(value.item(), bounds.min), bounds.max)), first.dtype)
    return value.astype(first.dtype)


def _of_kind(name: str, kind: str, value: Any) -> Any:
    """Exporters write 1 for 1.0, and a number for a list of one."""
    convert = {"int": int, "float": float}.get(kind.removesuffix("s"))
    if convert is None:
        return (value,) if kind == "strings" and isinstance(value, str) else value
    items = tuple(map(convert, np.asarray(value).reshape(-1).tolist()))
    if kind.endswith("s"):
        return Attribute(name, kind, items)
    (item,) = items
    return item


def _harmonize(schema: Signature, operands: list[Any]) -> None:
    """Gives operands that must share a dtype the widest among them, and each a dtype of the kind that is asked for."""
    groups: dict[tuple[object, frozenset[str]], list[int]] = defaultdict(list)
    for place, operand in enumerate(operands):
        if isinstance(operand, np.ndarray) and (formal := schema.input(place)) and not formal.mixed:
            groups[formal.variable, formal.allowed].append(place)
    for (_, permitted), places in groups.items():
        dtype = _permitted(_widest([operands[place].dtype for place in places]), permitted)
        for place in places:
            operands[place] = operands[place].astype(dtype, copy=False)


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
    if dtype.name in permitted or dtype.kind in "OUS":
        return dtype
    floats, integers = ("float64", "float32"), ("int64", "int32")
    preferred = (*floats, *integers) if dtypes.is_float(dtype.name) else (*integers, *floats)
    return next((np.dtype(name) for name in (*preferred, "bool") if name in permitted), dtype)
