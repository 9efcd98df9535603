"""Turns graph inputs into weights."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.ir import dtypes
from graphkit.ir.facts import Fact
from graphkit.ir.graph import FIRST_IR_WITH_PLAIN_WEIGHTS, Document, ValueInfo
from graphkit.ir.tensors import Tensor


def bind_weights(document: Document, arrays: Mapping[str, Any]) -> Document:
    """`arrays` are keyed by the inputs' own names; `input_keys` finds those."""
    graph = document.graph
    bound = {port.name: _weight(port, arrays[port.name]) for port in graph.inputs if port.name in arrays}
    graph = replace(
        graph,
        inputs=tuple(port for port in graph.inputs if port.name not in bound),
        initializers=(*(tensor for tensor in graph.initializers if tensor.name not in bound), *bound.values()),
    )
    ir_version = max(document.ir_version, FIRST_IR_WITH_PLAIN_WEIGHTS) if document.is_onnx else document.ir_version
    remarks = tuple(remark for remark in document.remarks if not remark.values or set(remark.values) - bound.keys())
    return replace(document, graph=graph, ir_version=ir_version, remarks=remarks)


def input_keys(ports: Sequence[ValueInfo], arrays: Mapping[str, Any]) -> Iterator[tuple[ValueInfo, str]]:
    """Each input's key. One weight's key may be another input's name, as with `self.mask` and `forward(mask)`."""
    weight_keys = {port.weight_name for port in ports}
    spellings = defaultdict(list)
    for key in arrays:
        spellings[as_identifier(str(key))].append(key)
    claimed = {}
    for port in ports:
        if port.weight_name and (port.name not in arrays or port.name in weight_keys):
            # Without a signature, `p_a_b` may be `a.b`, `a_b` or `A.b`.
            alike = spellings.get(port.weight_name) or [port.weight_name]
            keys = [key for key in alike if key in arrays and (key == port.weight_name or key not in weight_keys)]
            if len(keys) == 1:
                claimed[port.name] = keys[0]
    taken = set(claimed.values())
    for port in ports:
        if port.name in claimed:
            yield port, claimed[port.name]
        elif port.name in arrays and port.name not in taken:
            yield port, port.name


def as_identifier(key: str) -> str:
    return re.sub(r"[^a-zA-Z0-9]", "_", key).lower()


def as_array(item: Any) -> np.ndarray:
    """Also of a PyTorch tensor that requires a gradient, lies on another device, or has a type that NumPy lacks."""
    if not hasattr(item, "detach"):
        return np.asarray(item)
    tensor = item.detach().cpu()
    name = str(getattr(tensor, "dtype", "")).removeprefix("torch.")
    if name in dtypes.ALL and dtypes.is_float(name) and dtypes.to_numpy(name).isbuiltin != 1:
        return np.asarray(tensor.float().numpy()).astype(dtypes.to_numpy(name))  # Float32 holds each value exactly.
    return np.asarray(tensor)


def _weight(port: ValueInfo, array: Any) -> Tensor:
    try:
        tensor = Tensor.of(as_array(array), name=port.name)
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise GraphkitError(f"the weight {port.name!r} is not an array: {error}") from error
    declared = port.type
    shape_fits = declared.shape is None or (
        len(declared.shape) == len(tensor.shape)
        and all(
            not isinstance(size, int) or size == given for size, given in zip(declared.shape, tensor.shape, strict=True)
        )
    )
    if not shape_fits or declared.dtype not in (None, tensor.dtype):
        given_type = Fact(tensor.dtype, tensor.shape)
        raise GraphkitError(f"the weight {port.name!r} is {given_type}, but the graph declares {declared}")
    return tensor
