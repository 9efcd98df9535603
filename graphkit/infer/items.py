"""Arithmetic on the contents of small tensors, which is how exporters compute sizes.

An item is a Python number, a symbolic size, a Ratio, or None where it is unknown.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphkit.infer.constants import TRACKED_DTYPES, TRACKED_INTEGERS
from graphkit.ir import Dim, Expr, Fact, Shape, dims
from graphkit.ir.dims import highest, lowest
from graphkit.ir.expr import AxisLength
from graphkit.limits import MAX_TRACKED_ELEMENTS

_INTEGER_RANGES = {dtype: (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)) for dtype in TRACKED_INTEGERS}
# Types that hold any size that occurs in practice exactly.
_WIDE = frozenset(["int32", "int64", "uint32", "uint64", "float32", "float64"])
_MAX_EXACT_PART = 1024


@dataclass(frozen=True, slots=True)
class Ratio:
    """A symbolic float: one rounding of `dividend / divisor`, the divisor being positive."""

    dividend: Dim
    divisor: int | Expr

    def __repr__(self) -> str:
        return f"({self.dividend})/({self.divisor})"


def least(item: Any) -> float:
    """A lower bound, which knows that an axis is never shorter than 0."""
    if isinstance(item, int | float):
        return item
    if isinstance(item, Expr):
        return 0 if isinstance(item, AxisLength) else lowest(item)
    return -math.inf


def as_items(shape: Shape) -> tuple[Any, ...]:
    """A shape as the contents of a tensor."""
    return tuple(AxisLength(s.terms, s.constant) if isinstance(s, Expr) and lowest(s) < 0 else s for s in shape)


def small_shape(shape: Shape | None) -> tuple[int, ...] | None:
    """The shape, if it is all numbers and the contents of such a tensor are followed."""
    if shape is None:
        return None
    count = 1
    for size in shape:
        if not isinstance(size, int) or not 0 <= size <= MAX_TRACKED_ELEMENTS:
            return None
        count *= size
    return shape if count <= MAX_TRACKED_ELEMENTS else None  # type: ignore[return-value]


def grid(fact: Fact) -> np.ndarray | None:
    """The items in the tensor's shape, for NumPy to rearrange. A small tensor of unknown contents is all None."""
    shape = small_shape(fact.shape)
    if shape is None:
        return None
    cells = np.empty(math.prod(shape), dtype=object)
    if fact.items is not None and len(fact.items) == cells.size:
        cells[:] = fact.items
    return cells.reshape(shape)


def filled(dtype: str | None, shape: Shape | None, items: Sequence[Any] | None) -> Fact:
    if items is None or dtype not in TRACKED_DTYPES or len(items) > MAX_TRACKED_ELEMENTS:
        return Fact(dtype, shape)
    is_unknown = items and items[0] is None and all(item is None for item in items)
    return Fact(dtype, shape, None if is_unknown else tuple(items))


def rearranged(source: Fact, shape: Shape | None, move: Callable[[np.ndarray], Any]) -> Fact:
    """A result of this shape, whose items are those of `source` as NumPy moves them."""
    if source.items is None or small_shape(shape) is None or (cells := grid(source)) is None:
        return Fact(source.dtype, shape)
    moved = np.asarray(move(cells), dtype=object)
    return filled(source.dtype, shape, moved.ravel().tolist() if moved.shape == shape else None)


def combined(dtype: str | None, shape: Shape | None, operands: Sequence[Fact], apply: Callable[..., Any]) -> Fact:
    """An elementwise result."""
    if dtype not in TRACKED_DTYPES or (small := small_shape(shape)) is None:
        return Fact(dtype, shape)
    count = math.prod(small)
    columns: list[Sequence[Any]] = []
    for fact in operands:
        if fact.items is None:
            columns.append((None,) * count)
        elif len(fact.items) in (1, count):
            columns.append(fact.items if len(fact.items) == count else fact.items * count)
        elif (cells := grid(fact)) is not None:
            columns.append(np.broadcast_to(cells, small).ravel().tolist())
        else:
            return Fact(dtype, shape)
    assert dtype is not None
    return filled(dtype, shape, [stored(apply(*row), dtype) for row in zip(*columns, strict=True)])


def stored(item: Any, dtype: str) -> Any:
    """The item once it is cast to this type; None where that is not certain."""
    if item is None:
        return None
    if dtype == "bool":
        return negation(equal(item, 0))
    if isinstance(item, int | float):
        if dtype in _INTEGER_RANGES:
            low, high = _INTEGER_RANGES[dtype]
            return int(item) if low <= item <= high else None
        with np.errstate(all="ignore"):
            return float(np.dtype(dtype).type(item))
    if dtype not in _WIDE or (dtype[0] == "u" and least(item) < 0):
        return None
    return truncated_division(item.dividend, item.divisor) if isinstance(item, Ratio) and "int" in dtype else item


def _fraction(item: Any) -> tuple[Dim, int] | None:
    """The item as a quotient that floats hold exactly."""
    if isinstance(item, int | Expr):
        return item, 1
    if isinstance(item, float) and math.isfinite(item):
        dividend, divisor = item.as_integer_ratio()
        return (dividend, divisor) if divisor <= _MAX_EXACT_PART and abs(dividend) <= _MAX_EXACT_PART**2 else None
    if isinstance(item, Ratio) and isinstance(item.divisor, int) and item.divisor.bit_count() == 1:
        return (item.dividend, item.divisor) if item.divisor <= _MAX_EXACT_PART else None
    return None


def _ratio(dividend: Dim, divisor: Dim) -> Any:
    if dividend is None or divisor is None or lowest(divisor) <= 0:
        return None
    whole = dims.floordiv(dividend, divisor)
    return whole if dims.mul(whole, divisor) == dividend else Ratio(dividend, divisor)


def _arithmetic(on_numbers: Callable[[Any, Any], Any], on_fractions: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    def apply(left: Any, right: Any) -> Any:
        if isinstance(left, int | float) and isinstance(right, int | float):
            try:
                return on_numbers(left, right)
            except (ZeroDivisionError, OverflowError):
                return None
        first, second = _fraction(left), _fraction(right)
        return None if first is None or second is None else on_fractions(*first, *second)

    return apply


def _over(dividend: Dim, divisor: int) -> Any:
    return dividend if divisor == 1 else _ratio(dividend, divisor)


def _scaled(size: Dim, factor: int) -> Dim:
    return size if factor == 1 else dims.mul(size, factor)


plus = _arithmetic(operator.add, lambda a, p, b, q: _over(dims.add(_scaled(a, q), _scaled(b, p)), p * q))
minus = _arithmetic(operator.sub, lambda a, p, b, q: _over(dims.sub(_scaled(a, q), _scaled(b, p)), p * q))
times = _arithmetic(operator.mul, lambda a, p, b, q: _over(a if b == 1 else b if a == 1 else dims.mul(a, b), p * q))
division = _arithmetic(operator.truediv, lambda a, p, b, q: _ratio(_scaled(a, q), _scaled(b, p)))
smaller = _arithmetic(
    lambda a, b: np.minimum(a, b).item(), lambda a, p, b, q: dims.minimum(a, b) if p == q == 1 else None
)
larger = _arithmetic(
    lambda a, b: np.maximum(a, b).item(), lambda a, p, b, q: dims.maximum(a, b) if p == q == 1 else None
)


def truncated_division(left: Any, right: Any) -> Dim:
    """Integers divide towards zero."""
    if not isinstance(left, int | Expr) or not isinstance(right, int | Expr) or right == 0:
        return None
    if isinstance(right, int) and right < 0:
        return dims.sub(0, truncated_division(left, -right))
    if least(right) < 0:
        return None
    quotient = dims.floordiv(left, right)
    if least(left) >= 0 or dims.mul(quotient, right) == left:
        return quotient
    return dims.sub(dims.floordiv(dims.maximum(left, 0), right), dims.floordiv(dims.maximum(-left, 0), right))


def remainder(left: Any, right: Any, *, truncated: bool) -> Dim:
    if not isinstance(left, int | Expr) or not isinstance(right, int | Expr):
        return None
    return dims.sub(left, dims.mul((truncated_division if truncated else dims.floordiv)(left, right), right))


def power(base: Any, exponent: Any) -> Any:
    if exponent not in (0, 1, 2, 3, 4) or not isinstance(base, int | Expr):
        return None
    return dims.product([base] * int(exponent))


def rounded(item: Any, *, up: bool) -> Any:
    if isinstance(item, Ratio):
        return (dims.ceildiv if up else dims.floordiv)(item.dividend, item.divisor)
    return (math.ceil if up else math.floor)(item) if isinstance(item, float) and math.isfinite(item) else item


def less(left: Any, right: Any) -> bool | None:
    if isinstance(left, int | float) and isinstance(right, int | float):
        return left < right
    gap = minus(right, left)
    gap = gap.dividend if isinstance(gap, Ratio) else gap
    if gap is None:
        return None
    if lowest(gap) > 0 or (isinstance(left, int | float) and left < least(right)):
        return True
    if highest(gap) <= 0 or (isinstance(right, int | float) and least(left) >= right):
        return False
    return None


def at_most(left: Any, right: Any) -> bool | None:
    if isinstance(left, int | float) and isinstance(right, int | float):
        return left <= right
    return negation(less(right, left))


def equal(left: Any, right: Any) -> bool | None:
    if left is None or right is None:
        return None
    if left == right or (isinstance(left, int | float) and isinstance(right, int | float)):
        return bool(left == right)
    if less(left, right) or less(right, left):
        return False
    sizes = isinstance(left, int | Expr) and isinstance(right, int | Expr)
    return False if sizes and dims.provably_differ(left, right) else None


def negation(item: Any) -> bool | None:
    return not item if isinstance(item, int | float) else None


def both(left: Any, right: Any) -> bool | None:
    return False if negation(left) or negation(right) else None if left is None or right is None else True


def either(left: Any, right: Any) -> bool | None:
    return negation(both(negation(left), negation(right)))


def choice(condition: Any, if_true: Any, if_false: Any) -> Any:
    if isinstance(condition, int | float):
        return if_true if condition else if_false
    return if_true if if_true == if_false else None
