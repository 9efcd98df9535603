"""The tensors that Caffe2's fill operators make from their arguments alone."""

from typing import Any

import numpy as np

from graphkit.formats.netdef import numbers
from graphkit.formats.netdef.arguments import unaccounted
from graphkit.formats.netdef.schema import dtype_of
from graphkit.ir import Fact, Node, Tensor
from graphkit.limits import MAX_RANK

GIVEN_FILLS = {
    "GivenTensorFill": "float32",
    "GivenTensorDoubleFill": "float64",
    "GivenTensorBoolFill": "bool",
    "GivenTensorInt16Fill": "int16",
    "GivenTensorIntFill": "int32",
    "GivenTensorInt64Fill": "int64",
    "GivenTensorStringFill": "object",
    "GivenTensorByteStringToUInt8Fill": "uint8",
    "Int8GivenTensorFill": "uint8",
    "Int8GivenIntTensorFill": "int32",
}
RANDOM_FILLS = {
    "UniformFill": "float32",
    "GaussianFill": "float32",
    "XavierFill": "float32",
    "MSRAFill": "float32",
    "UniformIntFill": "int32",
    "UniqueUniformFill": "int32",
}


def fill_dtype(node: Node) -> str | None:
    """None if the node is no fill, or names a type that does not exist."""
    if node.op in ("ConstantFill", "GivenTensorFill", "UniqueUniformFill") and node.attribute("dtype"):
        return dtype_of(node.attr("dtype"))
    if node.op == "ConstantFill":
        return "int64" if isinstance(node.attr("value"), int) else "float32"
    return GIVEN_FILLS.get(node.op) or RANDOM_FILLS.get(node.op)


def fill_type(node: Node) -> Fact | None:
    """The type of a well-formed fill that reads no blob."""
    dtype, shape = fill_dtype(node), node.attr("shape", ())
    if dtype is None or node.inputs or len(node.outputs) != 1 or not node.outputs[0]:
        return None
    if node.op not in RANDOM_FILLS and unaccounted(node, ("dtype", "shape", "values")):
        return None  # Its rule reads the argument, or objects to it.
    if not isinstance(shape, tuple) or len(shape) > MAX_RANK or not all(type(n) is int and n >= 0 for n in shape):
        return None
    return Fact(dtype, shape)


def fill_tensor(node: Node, dtype: str, shape: Any) -> Tensor | None:
    """The fill's numbers in the given shape. None if they are random, or its arguments are of the wrong kind."""
    name = node.outputs[0] if node.outputs else ""
    if node.op == "ConstantFill":
        value = node.attr("value", 0)
        is_number = isinstance(value, int | float) and dtype != "object"
        return numbers.repeated(name, dtype, shape, value) if is_number else None
    if node.op not in GIVEN_FILLS:
        return None
    values = node.attr("values", ())
    if isinstance(values, Tensor):
        return numbers.listed(name, dtype, shape, values) if "object" not in (dtype, values.dtype) else None
    values = values if isinstance(values, tuple) else (values,)
    if all(isinstance(value, str) for value in values) and dtype in ("object", "uint8"):
        encoded = [value.encode("utf-8", "surrogateescape") for value in values]
        if dtype == "object":
            return numbers.strings(name, shape, encoded)
        return numbers.listed(name, dtype, shape, np.frombuffer(b"".join(encoded), np.uint8))
    is_numeric = dtype != "object" and all(isinstance(value, int | float) for value in values)
    return numbers.listed(name, dtype, shape, values) if is_numeric else None
