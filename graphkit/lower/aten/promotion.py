"""PyTorch's type promotion, then and now."""

from functools import reduce, wraps
from typing import Any, cast

import numpy as np

from graphkit.ir import dtypes
from graphkit.lower import Builder, Wire, is_number, is_tensor
from graphkit.lower.aten.operands import tensor
from graphkit.lower.aten.state import state
from graphkit.lower.registry import RuleT

HALVES = ("float16", "bfloat16")
_WITH_AXES, _RANK_0, _NUMBER = range(3)


def _category(dtype: str) -> int:
    return 0 if dtype == "bool" else 1 if dtypes.is_integer(dtype) else 2 if dtypes.is_float(dtype) else 3


def promote_types(first: str, second: str) -> str:
    if _category(first) != _category(second):
        return max(first, second, key=_category)
    if first != second and dtypes.is_float(first):
        return max("float32", first, second, key=dtypes.bits)
    return first if first == second else np.promote_types(first, second).name


def _common(ranked: list[tuple[int, str]], by_category: bool) -> str:
    """A tensor with axes outranks one without, which outranks a number. Since 1.3, only within its category."""
    result = None
    for tier in (_WITH_AXES, _RANK_0, _NUMBER):
        if found := [dtype for place, dtype in ranked if place == tier]:
            dtype = reduce(promote_types, found)
            if result is None:
                result = dtype
            elif by_category and _category(dtype) > _category(result):
                result = "float32" if tier == _NUMBER and dtype == "float64" else dtype
    assert result is not None
    return result


def result_dtype(b: Builder, *operands: Any) -> str:
    """Where the IR leaves the era, or a constant's origin, open, the printed result settles it."""
    written, traced = [], []
    for operand in operands:
        if isinstance(operand, int | float):
            dtype = {bool: "bool", int: "int64"}.get(type(operand), "float64")
        else:
            dtype = tensor(b, operand).dtype
        tier = _NUMBER if is_number(operand) else _RANK_0 if operand.fact.rank == 0 else _WITH_AXES
        written.append((tier, dtype))
        traced.append((_NUMBER if tier == _RANK_0 and operand.name in state(b).traced_numbers else tier, dtype))
    if len({dtype for _, dtype in written}) == 1:
        return written[0][1]
    modern = not state(b).before_1_2
    readings = [_common(traced, modern), _common(written, modern), _common(traced, False)]
    printed = b.declared_output().type.dtype
    return printed if printed in readings and printed not in ("bool", "uint8") else readings[0]


def promoted(b: Builder, *operands: Any) -> list[Wire]:
    dtype = result_dtype(b, *operands)
    return [tensor(b, operand, dtype) for operand in operands]


def as_floats(b: Builder, *operands: Any) -> list[Wire]:
    """For operators whose result is always a float."""
    dtype = result_dtype(b, *operands)
    if not dtypes.is_float(dtype):
        dtype = "float64" if all(map(is_number, operands)) else default_float(b)
    return [tensor(b, operand, dtype) for operand in operands]


def default_float(b: Builder) -> str:
    """float32, unless the IR shows that the program had set another default."""
    return "float64" if b.declared_output().type.dtype == "float64" else "float32"


def truth(b: Builder, flags: Wire, *operands: Any) -> Wire:
    """The result of a comparison of `operands`."""
    printed = b.declared_output().type.dtype
    as_bytes = printed == "uint8" or (printed is None and state(b).before_1_2)
    return b.cast(flags, "uint8") if as_bytes and not (operands and all(map(is_number, operands))) else flags


def countable(b: Builder, x: Wire) -> Wire:
    """`x` in a type that ONNX's arithmetic and reductions all take. It holds every value exactly."""
    return b.cast(x, "int32") if x.fact.dtype in ("bool", "uint8", "int8", "int16") else x


def in_float32(function: RuleT) -> RuleT:
    """For what PyTorch does in one kernel, which computes 16-bit floats in float32 and rounds only the result.

    Step by step, an epsilon would round to 0 and a square or a count would overflow.
    """

    @wraps(function)
    def widened(b: Builder, *arguments: Any, **keywords: Any) -> Any:
        floats = [item.fact for item in arguments if is_tensor(item) and dtypes.is_float(item.fact.dtype)]
        found = {fact.dtype for fact in floats if fact.rank != 0} or {fact.dtype for fact in floats}
        if len(found) != 1 or (half := found.pop()) not in HALVES:
            return function(b, *arguments, **keywords)

        def recast(item: Any, old: str, new: str) -> Any:
            return b.cast(item, new) if is_tensor(item) and item.fact.dtype == old else item

        result = function(b, *[recast(item, half, "float32") for item in arguments], **keywords)
        if isinstance(result, tuple):
            return tuple(recast(item, "float32", half) for item in result)
        return recast(result, "float32", half)

    return cast(RuleT, widened)
