"""Which element type operands should meet in. An integer is never truncated."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.ir import Fact, Tensor, Value, dtypes

HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32", "float64")
INTEGERS = ("uint8", "int8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
NUMERIC = frozenset(("bool", *INTEGERS, *FLOATS))

_MAX_EXAMINED_ELEMENTS = 2**16
_CONSTANT_DTYPES = {"value_int": "int64", "value_ints": "int64", "value_float": "float32", "value_floats": "float32"}
# These only move their first operand's numbers about, so the others follow it where they can.
_FOLLOW_DATA = frozenset({"Pad", "Clip", "Scatter", "ScatterElements", "ScatterND"})


def stored_tensor(value: Value) -> Tensor | None:
    """The tensor of an initializer or a Constant node."""
    node = value.producer
    if node is None or (node.domain, node.op) != ("", "Constant") or len(node.attributes) != 1:
        return value.tensor
    given = node.attributes[0]
    if given.name in _CONSTANT_DTYPES and given.name == f"value_{given.kind}" and given.value is not None:
        return Tensor.of(given.value, _CONSTANT_DTYPES[given.name])
    return given.value if given.name == "value" and isinstance(given.value, Tensor) else None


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
class Operand:
    value: Value
    dtype: str
    fact: Fact

    @cached_property
    def tensor(self) -> Tensor | None:
        return stored_tensor(self.value)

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
    def weight(self) -> int:
        """Its say in the common type: a scalar yields to a tensor, and a constant to what is computed."""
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


def widest(floats: Iterable[str]) -> str:
    present = set(floats)
    return "float32" if present == set(HALVES) else max(present, key=FLOATS.index)


def meet(op: str, operands: Sequence[Operand], wanted: str | None, compared: bool) -> tuple[str, str] | None:
    """The type to compute in and that of the result, or None if there is none that keeps the numbers.

    `wanted` is what the graph after the node expects. `compared` operands do not give the result its type.
    """
    present = list(dict.fromkeys(operand.dtype for operand in operands))
    if not NUMERIC.issuperset(present):
        return None
    exact = [one for one in present if one != "bool" and all(operand.fits_exactly(one) for operand in operands)]
    floats = [operand for operand in operands if operand.dtype in FLOATS]
    leader = max(operands, key=lambda operand: operand.weight).dtype
    if leader in exact and (compared or (op in _FOLLOW_DATA and wanted not in present)):
        return leader, leader
    if wanted is not None and wanted in exact and wanted in INTEGERS and not (floats and op == "Div"):
        return wanted, wanted
    if not floats:
        promoted = np.result_type(*present).name
        common = promoted if promoted in INTEGERS else next(iter(exact), None)
        return None if common is None else (common, common)

    say = max(operand.weight for operand in floats)
    result = widest(operand.dtype for operand in floats if operand.weight == say)
    if wanted is not None and wanted in FLOATS and (wanted in present or all(one.tensor for one in floats)):
        result = wanted

    def suits(dtype: str) -> bool:
        integers = [operand for operand in operands if compared and operand.dtype in INTEGERS]
        return all(one.survives(dtype) for one in operands) and all(one.fits_exactly(dtype) for one in integers)

    return next((one for one in (result, "float32") if holds(one, result) and suits(one)), "float64"), result


def wider_types(dtype: str) -> list[str]:
    """The types that hold every number of `dtype`, the most widely supported first."""
    order = ("int32", "int64", "uint32", "uint64", "uint8", "int16", "float32", "float64")
    return [one for one in order if one != dtype and holds(one, dtype)]
