"""Runs one node on constants, where ONNX's reference implementation is known to agree with runtimes."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from graphkit.ir import Fact, Node, dtypes
from graphkit.ops.traits import REDUCTIONS, RESHAPING
from graphkit.repairs.static.evaluation import run_node

_MAX_INTERPOLATED = 2**16
_EXACT_IN_FLOATS = 2**53  # Some releases divide integers as floats.
_PLAIN_COORDINATES = ("half_pixel", "asymmetric", "align_corners")
# Loading the reference takes longer than simplifying most models, whose constants need only these.
_UFUNCS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Sqrt": np.sqrt,
    "Exp": np.exp,
    "Equal": np.equal,
    "Not": np.logical_not,
    "Where": np.where,
    "Sin": np.sin,
    "Cos": np.cos,
}
_DIRECT: dict[str, Any] = {
    "Cast": lambda node, result, x: x.astype(result.dtype),
    "Concat": lambda node, result, *parts: np.concatenate(parts, node.attr("axis")),
    "ConstantOfShape": lambda node, result, _: np.full(result.shape, _fill(node), result.dtype),
    "Expand": lambda node, result, x, _: np.broadcast_to(x, result.shape),
    "Gather": lambda node, result, x, indices: np.take(x, indices, node.attr("axis", 0)),
    "Transpose": lambda node, result, x: x.transpose(node.attr("perm")),
}
_DIRECT.update(dict.fromkeys(RESHAPING, lambda node, result, x, *_: x.reshape(result.shape)))
_BY_REFERENCE = frozenset(
    [
        *("Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cosh", "Erf", "Floor", "Log", "Round"),
        *("Reciprocal", "Relu", "Sigmoid", "Sign", "Sinh", "Tan", "Tanh", "IsInf", "IsNaN", "LeakyRelu", "Gelu"),
        *("Div", "Mod", "Pow", "Max", "Min", "Sum", "Mean", "Clip", "MatMul", "Gemm", "Einsum", "CumSum"),
        *("And", "Or", "Xor", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "ArgMax", "ArgMin"),
        *("BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Softmax", "LayerNormalization", *REDUCTIONS),
        *("Slice", "Split", "Tile", "Pad", "Trilu", "Range", "EyeLike", "NonZero", "Compress", "OneHot"),
        *("GatherElements", "GatherND", "ScatterElements", "ScatterND", "DepthToSpace", "SpaceToDepth", "Resize"),
    ]
)


def can_evaluate(node: Node, opset: int) -> bool:
    """The reference computes an old Softmax as a new one."""
    is_known = node.op in _UFUNCS or node.op in _DIRECT or node.op in _BY_REFERENCE
    return is_known and (node.op != "Softmax" or opset >= 13)


def evaluate(node: Node, opset: int, given: Mapping[str, np.ndarray], facts: Sequence[Fact]) -> list[np.ndarray]:
    """Empty if it fails, if runtimes differ on such numbers, or if the results are not of the inferred types."""
    operands = [given[name] for name in node.inputs if name]
    if not _is_defined(node, operands, facts[0]):
        return []
    try:
        with np.errstate(all="ignore"):
            if node.op == "Resize" and _is_uniform(operands[0]):
                results = [_DIRECT["Expand"](node, facts[0], operands[0].flat[0], None)]
            elif node.op in _UFUNCS:
                results = [np.asarray(_UFUNCS[node.op](*operands))]
            elif node.op in _DIRECT:
                results = [np.asarray(_DIRECT[node.op](node, facts[0], *operands))]
            else:
                results = _by_reference(node, opset, given, facts)
    except (ValueError, IndexError, TypeError):  # Operands that do not fit; the node stays, to fail as it did.
        return []
    pairs = zip(results, facts, strict=False)
    is_as_inferred = all(array.dtype == fact.dtype and fact.admits(array.shape) for array, fact in pairs)
    return results if is_as_inferred and len(results) == len(facts) else []


def _by_reference(node: Node, opset: int, given: Mapping[str, np.ndarray], facts: Sequence[Fact]) -> list[np.ndarray]:
    """Runtimes add float16s up in float32, and the reference would overflow or round at each step."""
    wide = {name: array.astype(np.float32) if array.dtype == np.float16 else array for name, array in given.items()}
    pairs = zip(run_node(node, opset, dict(wide)), facts, strict=False)
    return [array.astype(np.float16) if fact.dtype == "float16" else array for array, fact in pairs]


def _fill(node: Node) -> Any:
    return 0 if (tensor := node.attr("value")) is None else tensor.numpy().item()


def _is_defined(node: Node, operands: list[np.ndarray], result: Fact) -> bool:
    first, is_whole = operands[0], dtypes.is_integer(result.dtype)
    if node.op == "Cast" and is_whole and first.dtype.kind == "f":
        limits = np.iinfo(result.dtype or "")
        return not first.size or limits.min <= float(first.min()) <= float(first.max()) < limits.max + 1
    if node.op in ("Div", "Mod") and is_whole:
        return bool(operands[1].all()) and all((abs(one.astype(float)) < _EXACT_IN_FLOATS).all() for one in operands)
    if _is_disputed(node, operands):
        return False
    if node.op == "Resize":
        return _resizes_alike(node, first, result)
    if node.op in _UFUNCS or node.op in _DIRECT:
        return True
    # What comes of a NaN, or of no numbers at all, depends on the runtime.
    return all(array.size and not (array.dtype.kind == "f" and np.isnan(array).any()) for array in operands)


def _is_disputed(node: Node, operands: list[np.ndarray]) -> bool:
    """Forms that older releases of the reference get wrong, or that releases of onnxruntime differ on."""
    if node.op == "OneHot":
        indices, depth, values = operands
        return values.tolist() != [0, 1] or depth.size != 1 or not ((indices >= 0) & (indices < depth.item())).all()
    if node.op == "ScatterElements":
        return bool(node.attr("reduction") == "mul")
    return bool(node.attr("noop_with_empty_axes")) and len(operands) == 1


def _is_uniform(array: np.ndarray) -> bool:
    return bool(array.size and np.isfinite(array.flat[0]) and (array == array.flat[0]).all())


def _resizes_alike(node: Node, image: np.ndarray, result: Fact) -> bool:
    """A mask of ones, or a table of positions interpolated to given sizes. Elsewhere runtimes round differently."""
    coordinates, mode = node.attr("coordinate_transformation_mode", "half_pixel"), node.attr("mode", "nearest")
    if coordinates == "tf_crop_and_resize" or (mode != "nearest" and image.dtype != np.float32):
        return False
    if _is_uniform(image):
        return True
    is_plain = coordinates in _PLAIN_COORDINATES and not any(map(node.attr, ("axes", "antialias", "exclude_outside")))
    is_plain = is_plain and node.attr("keep_aspect_ratio_policy", "stretch") == "stretch" and any(node.inputs[3:])
    sizes = [size for size in result.shape or () if isinstance(size, int)]
    is_small = image.ndim == 4 and min(sizes[2:]) > 1 and math.prod(sizes) <= _MAX_INTERPOLATED
    return is_plain and mode != "nearest" and is_small and bool(np.isfinite(image).all())
