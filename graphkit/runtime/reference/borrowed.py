"""In NumPy: operators of other libraries that converters write into ONNX models."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

Array = np.ndarray


def _batch_matmul(x: Array, y: Array, *, adj_x: int = 0, adj_y: int = 0) -> Any:
    return (x.swapaxes(-1, -2) if adj_x else x) @ (y.swapaxes(-1, -2) if adj_y else y)


_FORMULAS: dict[str, Callable[..., Any]] = {
    "AddN": lambda *terms: reduce(np.add, terms),
    "BroadcastTo": lambda x, shape: np.broadcast_to(x, shape.tolist()),
    "DivNoNan": lambda x, y: np.where(y == 0, 0, x / np.where(y == 0, 1, y)),
    "Erfc": lambda x: np.vectorize(math.erfc, [x.dtype])(x),
    "Fill": lambda shape, value: np.full(shape.tolist(), value),
    "FloorDiv": lambda x, y: x // y if x.dtype.kind in "iu" else np.floor(x / y),
    "LogSigmoid": lambda x: -np.logaddexp(0, -x),
    "OnesLike": lambda x: np.ones_like(x),
    "RealDiv": lambda x, y: (x / y).astype(x.dtype),
    "Relu6": lambda x: x.clip(0, 6),
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "SelectV2": np.where,
    "SquaredDifference": lambda x, y: (x - y) ** 2,
    "StopGradient": lambda x: x,
    "ZerosLike": lambda x: np.zeros_like(x),
    **dict.fromkeys(("BatchMatMul", "BatchMatMulV2"), _batch_matmul),
    **dict.fromkeys(("SiLU", "Silu"), lambda x: x / (1 + np.exp(-x))),
}
_UFUNCS: dict[str, np.ufunc] = {
    "AddV2": np.add,
    "Atan2": np.arctan2,
    "Exp2": np.exp2,
    "FloorMod": np.mod,
    "GreaterEqual": np.greater_equal,
    "Hypot": np.hypot,
    "IsFinite": np.isfinite,
    "LessEqual": np.less_equal,
    "Log10": np.log10,
    "Log2": np.log2,
    "LogAddExp": np.logaddexp,
    "LogicalAnd": np.logical_and,
    "LogicalNot": np.logical_not,
    "LogicalOr": np.logical_or,
    "LogicalXor": np.logical_xor,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Multiply": np.multiply,
    "Negative": np.negative,
    "NotEqual": np.not_equal,
    "Power": np.power,
    "Rint": np.rint,
    "Square": np.square,
    "Subtract": np.subtract,
    "Trunc": np.trunc,
}
_TYPE_NOTES = frozenset({"N", "T", "Tidx", "index_type"})


def borrowed_meaning(op: str) -> Callable[..., Any] | None:
    formula = partial(_elementwise, _UFUNCS[op]) if op in _UFUNCS else _FORMULAS.get(op)
    return None if formula is None else partial(_call, formula)


def _call(formula: Callable[..., Any], /, *operands: Array, **attributes: Any) -> Array:
    return np.asarray(formula(*operands, **{name: attributes[name] for name in attributes.keys() - _TYPE_NOTES}))


def _elementwise(function: np.ufunc, *operands: Array) -> Any:
    if len(operands) != function.nin:  # NumPy would write the result into a further one.
        raise ValueError(f"it takes {function.nin} operands")
    return function(*operands)
