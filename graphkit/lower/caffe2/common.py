"""Arguments, operands and weights, as all of Caffe2's operators treat them."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from graphkit.formats.netdef.reader import DOMAIN
from graphkit.ir import Dim, Node, dtypes
from graphkit.lower import Builder, Malformed, ShapeFault, Wire, lowering

rule = partial(lowering, DOMAIN)


def _argument(node: Node, name: str, default: Any, kinds: Any, needed: str) -> Any:
    value = node.attr(name, default)
    if value is None:
        raise Malformed(f"it needs the argument {name!r}")
    if not isinstance(value, kinds):
        raise Malformed(f"its argument {name!r} must be {needed}")
    return value


def integer(node: Node, name: str, default: int | None = None) -> int:
    value = int(_argument(node, name, default, int, "an integer"))
    if abs(value) >= 2**31:
        raise Malformed(f"its argument {name!r} does not fit 32 bits")
    return value


def number(node: Node, name: str, default: float | None = None) -> float:
    return float(_argument(node, name, default, int | float, "a number"))


def string(node: Node, name: str, default: str) -> str:
    return str(_argument(node, name, default, str, "a string"))


def integers(node: Node, name: str) -> list[int]:
    values = _argument(node, name, (), tuple, "a list of integers")
    if not all(isinstance(value, int) for value in values):
        raise Malformed(f"its argument {name!r} must be a list of integers")
    return list(values)


def weights(b: Builder, x: Wire, shape: Iterable[Dim], *parameters: Wire | None) -> None:
    """Types those of the parameters that no init net has filled. Rules call this before anything that may fail."""
    for parameter in parameters:
        b.assume(parameter, x.fact.dtype or "float32", shape)


def require_one_dtype(*operands: Wire | None) -> None:
    found = dict.fromkeys(wire.fact.dtype for wire in operands if wire is not None and wire.fact.dtype)
    if len(found) > 1:
        raise ShapeFault(f"its operands must have one dtype, not {' and '.join(map(str, found))}")


def as_matrix(b: Builder, x: Wire, axis: int) -> Wire:
    """The axes before `axis` become the rows, the rest the columns."""
    if x.fact.rank is not None and x.rank == 2 and axis in (1, -1):
        return x
    return b.op("Flatten", x, axis=axis if x.fact.rank in (None, axis) else b.axis(x, axis))


def reshape_like(b: Builder, x: Wire, model: Wire) -> Wire:
    return b.op("Reshape", x, b.op("Shape", model), allowzero=1)


def lowest(dtype: str) -> np.ndarray:
    element = dtypes.to_numpy(dtype)
    return np.array(np.finfo(element).min if dtypes.is_float(dtype) else np.iinfo(element).min, element)
