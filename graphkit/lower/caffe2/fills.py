"""Fills that stand in a predict net, or that take their shape from another blob."""

from dataclasses import replace

from graphkit.formats.netdef.fills import GIVEN_FILLS, fill_dtype, fill_tensor
from graphkit.ir import Node, Tensor, dtypes
from graphkit.lower import Builder, CannotLower, Malformed, NotKnown, Wire
from graphkit.lower.caffe2.common import integer, integers, number, rule


def _shape(b: Builder, node: Node, source: Wire | None) -> Wire:
    if source is None:
        if integer(node, "input_as_shape", 0) or integers(node, "extra_shape"):
            raise Malformed("input_as_shape and extra_shape need an input")
        return b.ints(integers(node, "shape"))
    if integers(node, "shape"):
        raise Malformed("it has both an input and the argument 'shape'")
    if integer(node, "input_as_shape", 0):
        b.assume(source, "int64")
    else:
        source = b.op("Shape", source)
    return b.ints([source, *integers(node, "extra_shape")])


def _dtype(node: Node) -> str:
    dtype = fill_dtype(node)
    if dtype is None:
        raise Malformed(f"{node.attr('dtype')!r} names no type")
    return dtype


@rule("ConstantFill")
def constant_fill(b: Builder, node: Node, source: Wire | None = None, value: Wire | None = None) -> Wire:
    dtype, shape = _dtype(node), _shape(b, node, source)
    if dtype == "object":
        return b.op("Expand", Tensor.of(str(node.attr("value", "")), dtype), shape)
    if value is not None:
        return b.op("Expand", b.op("Reshape", b.cast(value, dtype), []), shape)
    given = node.attr("value", 0)
    return b.full(shape, given if isinstance(given, int) else number(node, "value"), dtype)


@rule(*GIVEN_FILLS)
def given_fill(b: Builder, node: Node, source: Wire | None = None) -> Wire:
    shape = _shape(b, node, source).numbers
    if shape is None:
        raise NotKnown("the shape to fill is unknown")
    tensor = fill_tensor(node, _dtype(node), shape)
    if tensor is None:
        raise Malformed("its values are of the wrong kind for its dtype")
    if problem := tensor.problem():
        raise Malformed(f"its values do not fit: {problem}")
    return b.const(replace(tensor, name=""))


@rule("RangeFill")
def range_fill(b: Builder, node: Node, source: Wire | None = None) -> Wire:
    shape = _shape(b, node, source)
    return b.reshape(b.cast(b.op("Range", 0, b.op("ReduceProd", shape, keepdims=0), 1), "float32"), shape)


@rule("Range")
def arange(b: Builder, node: Node, first: Wire, *others: Wire) -> Wire:
    """As Python's range: stop; start and stop; or start, stop and step."""
    given = [b.op("Reshape", bound, []) for bound in (first, *others)]
    return b.op("Range", *([0, *given, 1] if len(given) == 1 else [*given, 1][:3]))


@rule("UniformFill", "UniformIntFill")
def uniform_fill(b: Builder, node: Node, source: Wire | None = None, *bounds: Wire) -> Wire:
    if len(bounds) not in (0, 2):
        raise Malformed("it takes both of its bounds as operands, or neither")
    limits = bounds or [b.const(number(node, "min", 0.0)), b.const(number(node, "max", 1.0))]
    low, high = (b.op("Reshape", b.cast(limit, "float64"), []) for limit in limits)
    unit = b.op("RandomUniformLike", b.full(_shape(b, node, source), 0, "float64"))
    if node.op == "UniformFill":
        return b.cast(b.op("Add", b.op("Mul", unit, b.op("Sub", high, low)), low), "float32")
    steps = b.op("Floor", b.op("Mul", unit, b.op("Add", b.op("Sub", high, low), 1)))
    return b.cast(b.op("Add", steps, low), "int32")


@rule("GaussianFill", "XavierFill", "MSRAFill")
def scaled_fill(b: Builder, node: Node, source: Wire | None = None) -> Wire:
    """Xavier is uniform, scaled by the fan-in; MSRA is normal, scaled by the fan-out."""
    zeros = b.full(_shape(b, node, source), 0, "float32")
    if node.op == "GaussianFill":
        return b.op("RandomNormalLike", zeros, mean=number(node, "mean", 0.0), scale=number(node, "std", 1.0))
    is_xavier = node.op == "XavierFill"
    fan = b.cast(b.op("Div", b.op("Size", zeros), b.size(zeros, 0 if is_xavier else 1)), "float32")
    unit = b.op("RandomUniformLike", zeros, low=-1.0) if is_xavier else b.op("RandomNormalLike", zeros)
    return b.op("Mul", unit, b.op("Sqrt", b.op("Div", 3 if is_xavier else 2, fan)))


@rule("DiagonalFill")
def diagonal_fill(b: Builder, node: Node, source: Wire | None = None) -> Wire:
    dtype, shape = _dtype(replace(node, op="ConstantFill")), _shape(b, node, source)
    zeros = b.full(shape, 0, "float32")
    if zeros.rank != 2:
        raise CannotLower("only a matrix's diagonal can be filled")
    # Caffe2 steps through the flat tensor, so a tall matrix's diagonal wraps round.
    places = b.reshape(b.op("Range", 0, b.op("Size", zeros), 1), shape)
    on_diagonal = b.op("Equal", b.op("Mod", places, b.op("Add", b.ints([b.size(zeros, 1)]), 1)), 0)
    wide = "float64" if dtypes.is_float(dtype) else "int64"
    return b.cast(b.op("Mul", b.cast(on_diagonal, wide), number(node, "value", 0.0)), dtype)
