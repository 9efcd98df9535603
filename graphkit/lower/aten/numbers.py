"""Arithmetic on Python numbers that are known while lowering, which is most of a graph's size arithmetic."""

import math
import operator
from collections.abc import Callable
from typing import Any

from graphkit.ir import Node
from graphkit.lower import Malformed

_UNARY: dict[str, Callable[..., Any]] = {
    "neg": operator.neg,
    "abs": abs,
    "__not__": operator.not_,
    **{name: getattr(math, name) for name in ("ceil", "cos", "exp", "floor", "log", "log2", "sin", "sqrt", "tanh")},
}
_BINARY: dict[str, Callable[..., Any]] = {
    "div": operator.truediv,
    "remainder": operator.mod,
    "pow": math.pow,
    "log": math.log,
    "min": min,
    "max": max,
    "__round_to_zero_floordiv": lambda left, right: math.trunc(left / right),
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "__and__", "__or__", "__xor__")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}


def fold(node: Node, operands: list[Any]) -> Any:
    """The node's result, or None if it is not plain arithmetic on known numbers."""
    function = (_UNARY if len(operands) == 1 else _BINARY if len(operands) == 2 else {}).get(node.op)
    if function is None or node.attributes or not all(isinstance(operand, int | float) for operand in operands):
        return None
    try:
        result = function(*operands)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise Malformed(f"it fails on {' and '.join(map(str, operands))}: {error}") from error
    return None if isinstance(result, int) and result.bit_length() > 63 else result
