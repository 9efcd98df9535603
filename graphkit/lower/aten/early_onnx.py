"""In late 2017 the tracer recorded ONNX's first operators, and the fuser grouped them."""

from typing import Any

from graphkit.ir import Node
from graphkit.lower import Builder, Wire
from graphkit.lower.aten.operands import Ints
from graphkit.lower.aten.products import affine
from graphkit.lower.aten.rules import aten


@aten(
    *[f"onnx::{op}" for op in ("Add", "Sub", "Mul", "Div", "Neg", "Relu", "Sigmoid", "Tanh")], attributes=("broadcast",)
)
def elementwise(b: Builder, node: Node, x: Wire, other: Wire | None = None, *, axis: int | None = None) -> Wire:
    if other is not None and axis is not None:
        other = b.reshape(other, [*b.sizes(other), *[1] * (x.rank - b.axis(x, axis) - other.rank)])
    return b.op(node.op, x, other)


@aten("onnx::Transpose")
def transpose(b: Builder, node: Node, x: Wire, *, perm: Ints | None = None) -> Wire:
    return b.op("Transpose", x, perm=perm)


@aten("onnx::Split")
def split(b: Builder, node: Node, x: Wire, *, split: Ints, axis: int = 0) -> tuple[Wire, ...]:
    return tuple(b.ops("Split", len(split), x, split, axis=axis))


@aten("onnx::Concat")
def concat(b: Builder, node: Node, *parts: Any, axis: int = 1) -> Wire:
    return b.op("Concat", *parts, axis=axis)


@aten("onnx::FC")
def fully_connected(b: Builder, node: Node, x: Wire, weight: Wire, bias: Wire) -> Wire:
    return affine(b, x, weight, bias)


@aten("onnx::Gemm", attributes=("alpha", "beta", "broadcast", "transA", "transB"))
def gemm(b: Builder, node: Node, left: Wire, right: Wire, bias: Wire) -> Wire:
    factors = {name: float(node.attr(name, 1)) for name in ("alpha", "beta")}
    return b.op("Gemm", left, right, bias, transA=node.attr("transA"), transB=node.attr("transB"), **factors)
