"""Type promotion: the common dtype of mixed operands. An integer is never truncated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeAlias

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.ir import Fact, Tensor, Value, dtypes

Choice: TypeAlias = tuple[str, str]  # The type to compute in, and that of the result.

HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32", "float64")
INTEGERS = ("uint8", "int8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
NUMERIC = frozenset(("bool", *INTEGERS, *FLOATS))

_MAX_EXAMINED_ELEMENTS = 2**16
# These only move their first operand's numbers about, so the others follow it where they can.
_FOLLOW_DATA = frozenset({"Pad", "Clip", "Scatter", "ScatterElements", "ScatterND"})


@cache
def holds(wide: str, narrow: str) -> bool:
    """Whether every number of `narrow` is one of `wide`."""
    if narrow in (wide, "bool"):
        return True
    if "bfloat16" in (wide, narrow):
        return wide in ("float32", "float64") or narrow in ("int8", "uint8")
    return not (narrow in ("int64", "uint64") and wide in FLOATS) and np.can_cast(narrow, wide)


def converted(numbers: np.ndarray, dtype: str) -> np.ndarray:
    with np.errstate(all="ignore"):
        return numbers.astype(dtypes.to_numpy(dtype))


@dataclass
class TypedOperand:
    value: Value
    dtype: str
    fact: Fact

    @cached_property
    def tensor(self) -> Tensor | None:
        return self.value.constant

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """A constant's numbers, unless they are too many to look at."""
        if self.tensor is None or self.tensor.size > _MAX_EXAMINED_ELEMENTS or self.tensor.dtype not in NUMERIC:
            return None
        try:
            return self.tensor.numpy()
        except GraphkitError:
            return None

    @property
    def priority(self) -> int:
        """In choosing the common type a scalar yields to a tensor, and a constant to what is computed."""
        if self.tensor is not None:
            return 0 if self.tensor.size == 1 else 1
        return 1 if self.fact.shape == () else 2

    def fits_exactly(self, dtype: str) -> bool:
        if holds(dtype, self.dtype):
            return True
        if self.numbers is None:
            return False
        there = converted(self.numbers, dtype)
        return np.array_equal(converted(there, self.dtype), self.numbers) and bool(np.all(there == self.numbers))

    def survives(self, dtype: str) -> bool:
        """Whether the float type `dtype` has the range for it: -1e9 and 1e-12 are lost in float16."""
        if self.numbers is None:
            return dtype not in HALVES or self.dtype not in INTEGERS or holds(dtype, self.dtype)
        before, after = converted(self.numbers, "float64"), converted(converted(self.numbers, dtype), "float64")
        vanishes = before.any() and not after.any()
        return not vanishes and np.array_equal(np.isfinite(before), np.isfinite(after))


def promote(op: str, operands: Sequence[TypedOperand], wanted: str | None, compared: bool) -> Choice | None:
    """None if no common type keeps the numbers.

    `wanted` is what the graph after the node expects. `compared` operands do not give the result its type.
    """
    present = list(dict.fromkeys(operand.dtype for operand in operands))
    if not NUMERIC.issuperset(present):
        return None
    exact = [one for one in present if one != "bool" and all(operand.fits_exactly(one) for operand in operands)]
    has_floats = any(dtype in FLOATS for dtype in present)
    leader = max(operands, key=lambda operand: operand.priority).dtype
    if leader in exact and (compared or (op in _FOLLOW_DATA and wanted not in present)):
        return leader, leader
    if wanted in exact and wanted in INTEGERS and not (has_floats and op == "Div"):
        return wanted, wanted
    if has_floats:
        return _promote_to_float(operands, wanted, compared)
    promoted = np.result_type(*present).name
    common = promoted if promoted in INTEGERS else next(iter(exact), None)
    return None if common is None else (common, common)


def _promote_to_float(operands: Sequence[TypedOperand], wanted: str | None, compared: bool) -> Choice:
    floats = [operand for operand in operands if operand.dtype in FLOATS]
    highest = max(operand.priority for operand in floats)
    leading = {operand.dtype for operand in floats if operand.priority == highest}
    result = "float32" if leading == set(HALVES) else max(leading, key=FLOATS.index)
    if wanted in FLOATS and (any(one.dtype == wanted for one in floats) or all(one.tensor for one in floats)):
        result = wanted

    def suits(dtype: str) -> bool:
        integers = [operand for operand in operands if compared and operand.dtype in INTEGERS]
        return all(one.survives(dtype) for one in operands) and all(one.fits_exactly(dtype) for one in integers)

    return next((one for one in (result, "float32") if holds(one, result) and suits(one)), "float64"), result


def wider_types(dtype: str) -> list[str]:
    """The types that hold every number of `dtype`, the most widely supported first."""
    order = ("int32", "int64", "uint32", "uint64", "uint8", "int16", "float32", "float64")
    return [one for one in order if one != dtype and holds(one, dtype)]
