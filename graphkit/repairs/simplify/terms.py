"""Reads a value as a constant, a product or a polynomial, however an exporter ordered and bracketed it."""

import math
from collections import defaultdict
from typing import TypeAlias

import numpy as np

from graphkit.infer.constants import is_overridable
from graphkit.ir import Node
from graphkit.repairs.simplify.site import Site
from graphkit.rewrite.rewriter import Refusal

# Each power's coefficient.
Polynomial: TypeAlias = dict[int, float]

# How far a stored constant, or a product of a few, may lie from the number that it stands for.
_ROUNDING = {"float16": 2e-3, "float32": 2e-6}
_MAX_DEPTH = 6


def is_weight(site: Site, name: str) -> bool:
    """Whether the value is stored, and no caller can override it. Reads no numbers."""
    if not name:
        return False
    value = site.value(name)
    return value.constant is not None and not is_overridable(value, site.analysis.document.ir_version)


def is_own_weight(site: Site, name: str) -> bool:
    """Whether it is a weight with one use, so that a changed copy takes its place in the file."""
    return is_weight(site, name) and site.value(name).only_consumer is not None


def weight(site: Site, name: str) -> np.ndarray:
    if not is_weight(site, name) or (array := site.constant(name)) is None:
        raise Refusal(f"the numbers of {name!r} are not to be had")
    return array


def scalar(site: Site, name: str, beside: str) -> float | None:
    """The number in a constant of one element, if broadcasting it adds no axis to the value `beside` it."""
    fact = site[name]
    if fact.items is None or len(fact.items) != 1 or not isinstance(number := fact.items[0], int | float):
        return None
    return number if fact.rank is not None and fact.rank <= (site[beside].rank or 0) else None


def with_scalar(site: Site, node: Node | None) -> tuple[str, float] | None:
    """The operands of an Add or a Mul of a value and a number, in that order."""
    for x, other in (node.inputs, node.inputs[::-1]) if node else ():
        if (number := scalar(site, other, x)) is not None:
            return x, number
    return None


def factors(site: Site, node: Node, depth: int = _MAX_DEPTH) -> tuple[float, list[str]]:
    """A Mul or a Div as a number times some values, looking through the products that nothing else uses."""
    if node.op == "Div":
        divisor = scalar(site, node.inputs[1], node.inputs[0])
        if not divisor:
            return 1.0, [node.outputs[0]]
        coefficient, names = 1 / divisor, [node.inputs[0]]
    elif scaled := with_scalar(site, node):
        coefficient, names = scaled[1], [scaled[0]]
    else:
        coefficient, names = 1.0, list(node.inputs)
    found: list[str] = []
    for name in names:
        inner = site.private_source(name, "Mul", "Div") if depth else None
        number, more = factors(site, inner, depth - 1) if inner else (1.0, [name])
        coefficient *= number
        found += more
    return coefficient, found


def polynomial(site: Site, name: str, x: str, depth: int = _MAX_DEPTH) -> Polynomial:
    """The value in powers of `x`. Raises Refusal if it is no such thing."""
    if name == x:
        return {1: 1.0}
    if (number := scalar(site, name, x)) is not None:
        return {0: number}
    if not depth or (node := site.source(name, "Add", "Mul", "Div", "Pow")) is None:
        raise Refusal(f"{name!r} is no polynomial")
    left, right = (polynomial(site, one, x, depth - 1) for one in node.inputs)
    if node.op == "Add":
        return {power: left.get(power, 0) + right.get(power, 0) for power in left | right}
    if node.op == "Mul":
        return _times(left, right)
    if node.op == "Div" and right.keys() == {0} and right[0]:
        return _times(left, {0: 1 / right[0]})
    if node.op == "Pow" and right in ({0: 2}, {0: 3}):
        return _times(left, left if right[0] == 2 else _times(left, left))
    raise Refusal(f"{name!r} is no polynomial")


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    result: Polynomial = defaultdict(float)
    for power, coefficient in left.items():
        for other, factor in right.items():
            result[power + other] += coefficient * factor
    return dict(result)


def is_near(given: float | Polynomial, wanted: float | Polynomial, dtype: str | None) -> bool:
    """Whether the two differ only by rounding to the dtype."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        return given.keys() == wanted.keys() and all(is_near(given[power], wanted[power], dtype) for power in given)
    assert not isinstance(given, dict) and not isinstance(wanted, dict)
    return math.isclose(given, wanted, rel_tol=_ROUNDING.get(dtype or "", 0))
