"""Operators that make a tensor from a shape."""

import numpy as np

from graphkit.ir import Node, dtypes
from graphkit.lower import Builder, Malformed, Wire, lowering


def _stated_dtype(node: Node) -> str | None:
    code = node.attr("dtype")
    dtype = None if code is None else dtypes.from_onnx(code)
    if code is not None and dtype in (None, "object"):
        raise Malformed(f"its dtype {code} is not a type of numbers")
    return dtype


def _shape(b: Builder, node: Node, source: Wire | None) -> Wire:
    if source is None:
        return b.ints([*node.attr("shape", ()), *node.attr("extra_shape", ())])
    leading = source if node.attr("input_as_shape") else b.op("Shape", source)
    return b.ints([leading, *node.attr("extra_shape", ())])


@lowering("", "ConstantFill")
def constant_fill(b: Builder, node: Node, source: Wire | None = None) -> Wire:
    return b.full(_shape(b, node, source), node.attr("value", 0.0), _stated_dtype(node) or "float32")


@lowering("", "ConstantLike")
def constant_like(b: Builder, node: Node, like: Wire | None = None) -> Wire:
    dtype = _stated_dtype(node) or ("float32" if like is None else like.fact.dtype)
    filled = b.full(_shape(b, node, like), node.attr("value", 0.0), dtype or "float32")
    return filled if dtype else b.op("CastLike", filled, like)


@lowering("", "GivenTensorFill")
def given_tensor_fill(b: Builder, node: Node, source: Wire | None = None) -> Wire:
    return b.reshape(b.const(np.array(node.attr("values", ()), np.float32)), _shape(b, node, source))
