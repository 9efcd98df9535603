"""Why a node gave NaN or an infinity, in plain words."""

import math
from collections.abc import Sequence

from ml_dtypes import finfo

from graphkit.ir import dtypes

STORED = "it is a constant of the model"
LOG_OF_ZERO = "log of 0"
FULLY_MASKED = "a whole row is -inf, as when every position is masked"
INFINITE_SCORE = "a row holds +inf, and inf / inf is undefined"

_MASK_OVERFLOW = "a mask's lowest number overflows"
_NEGATIVE_OPERAND = {"Sqrt": "square root", "Log": "log"}
_DOMAINS = {"Acos": "[-1, 1]", "Asin": "[-1, 1]", "Atanh": "[-1, 1]", "Acosh": "[1, inf)"}
_SIGNS = {"Add": "+", "Sub": "-", "Mul": "×", "Div": "/", "Pow": "^", "Sum": "+"}
_NORMALIZING = ("Normalization", "LRN")


def largest(dtype: str) -> float:
    return float(finfo(dtypes.to_numpy(dtype)).max) if dtypes.is_float(dtype) else math.inf


def may_be_finite(reason: str) -> bool:
    """Whether an infinity stands for a number whose size matters, and which a wider type may hold."""
    return not reason.startswith((STORED, _MASK_OVERFLOW)) and reason != LOG_OF_ZERO


def of_element(op: str, operands: Sequence[float], result: float, dtype: str) -> str:
    """For an elementwise operator, from the numbers that gave one such result."""
    return _nan(op, operands, dtype) if math.isnan(result) else _infinity(op, operands, result, dtype)


def of_tensor(op: str, is_nan: bool, reads_infinity: bool, dtype: str) -> str:
    """For any other operator, whose working cannot be seen."""
    if not is_nan:
        if op.startswith("ReduceLogSum"):
            return f"log of 0, or {_overflow(dtype)}"
        if op in ("ReduceMax", "ReduceMin"):
            return "it reduces an empty axis"
        return f"{_overflow(dtype)}, or a variance of 0" if op.endswith(_NORMALIZING) else _overflow(dtype)
    if reads_infinity:
        return "it reads an infinity, which leads to inf - inf, inf / inf or 0 × inf"
    if op == "BatchNormalization":
        return "a variance is negative, or it and epsilon are both 0"
    if op.endswith(_NORMALIZING):
        return "0 / 0 where the variance or norm and epsilon are 0, or an overflow inside the operator"
    known = {
        "ReduceLogSum": "log of a negative sum",
        "ReduceMean": "the mean of an empty axis, or an overflow in the sum",
    }
    return known.get(op, "its operands are finite, so an overflow or 0 / 0 lies inside the operator")


def _overflow(dtype: str) -> str:
    return f"overflow of {dtype}, which ends at {largest(dtype):.5g}"


def _written(op: str, operands: Sequence[float]) -> str:
    numbers = [f"{number:.5g}" for number in operands]
    if op in _SIGNS:
        return f" {_SIGNS[op]} ".join(numbers)
    return numbers[0] if op.startswith("Cast") else f"{op.lower()}({', '.join(numbers)})"


def _infinity(op: str, operands: Sequence[float], result: float, dtype: str) -> str:
    first, last = operands[0], operands[-1]
    if op == "Log" and first == 0:
        return LOG_OF_ZERO
    if (op in ("Div", "Reciprocal") and last == 0) or (op == "Pow" and first == 0):
        return f"division by zero ({_written(op, operands)})"
    if op == "Atanh":
        return _written(op, operands)
    is_mask = result < 0 and op in ("Add", "Sub", "Mul", "Sum", "Cast", "CastLike")
    if is_mask and any(_is_lowest(number) for number in operands):
        return f"{_MASK_OVERFLOW} {dtype} ({_written(op, operands)})"
    return f"{_overflow(dtype)} ({_written(op, operands)})"


def _is_lowest(number: float) -> bool:
    return number in [-largest(dtype) for dtype in ("float16", "bfloat16", "float32", "float64")]


def _nan(op: str, operands: Sequence[float], dtype: str) -> str:
    first = operands[0]
    if op in _NEGATIVE_OPERAND and first < 0:
        return f"{_NEGATIVE_OPERAND[op]} of a negative number ({first:.5g})"
    if op in _DOMAINS:
        return f"{first:.5g} lies outside {_DOMAINS[op]}"
    if op == "Pow":
        return f"a negative number to a fractional power ({_written(op, operands)})"
    if op.startswith("Cast"):
        return f"{dtype} cannot hold {first:.5g}"
    if op in ("Add", "Sub", "Sum", "Mean"):
        return "inf - inf"
    if op == "Div":
        return "0 / 0" if first == 0 else "inf / inf"
    return "0 × inf" if op == "Mul" else f"{_written(op, operands)} is undefined"
