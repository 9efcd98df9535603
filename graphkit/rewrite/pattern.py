"""Finding a small subgraph by the node that ends it."""

import math
from collections.abc import Iterator, Sequence
from itertools import permutations
from types import EllipsisType
from typing import Any, TypeAlias

from graphkit.errors import GraphkitError
from graphkit.infer import constant_of
from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Value
from graphkit.ops.schema import onnx_signature
from graphkit.ops.traits import COMMUTATIVE
from graphkit.ops.versions import default_of

Operand: TypeAlias = "Pattern | str | float | EllipsisType"
# Each Pattern's node, and each variable's value.
Bindings: TypeAlias = dict[Any, Any]

_MAX_PERMUTED = 5
_FLOAT32_ROUNDING = 1e-6


class Pattern:
    """A node of this operator with these operands, and with these attributes, given or by default.

    An operand is another Pattern (the node whose first output it is), a variable's name (any value), a number (a
    constant of one element) or, last, `...` (any further operands). A Pattern or a variable that stands in several
    places means the same in each. The operands of Add, Mul and their like match in any order.
    """

    def __init__(self, op: str, /, *operands: Operand, domain: str = "", **attributes: Any) -> None:
        self._takes_more = bool(operands) and operands[-1] is ...
        self._operands = operands[:-1] if self._takes_more else operands
        self._op, self._domain, self._attributes = op, "" if domain == "ai.onnx" else domain, attributes
        if not isinstance(op, str) or not all(isinstance(one, Pattern | str | int | float) for one in self._operands):
            raise GraphkitError(
                "a Pattern takes an operator's name and then its operands: Patterns, variables' names, numbers "
                "and a last `...`"
            )

    def __repr__(self) -> str:
        return f"{self._op}({', '.join([*map(repr, self._operands), *['...'] * self._takes_more])})"


def match(analysis: Analysis, pattern: Pattern, root: Node) -> Bindings | None:
    """The first match within the root's graph whose inner values nothing outside it uses."""
    matcher = _Matcher(analysis, root)
    return next(filter(matcher.is_self_contained, matcher.node(pattern, root, {})), None)


class _Matcher:
    """Each method yields every way to extend the bindings, so a choice of operand order can be taken back."""

    def __init__(self, analysis: Analysis, root: Node) -> None:
        self._analysis, self._wiring, self._root = analysis, analysis.wiring, root

    def node(self, pattern: Pattern, node: Node, bound: Bindings) -> Iterator[Bindings]:
        if pattern in bound:
            yield from [bound] if bound[pattern] is node else []
            return
        if (node.domain, node.op) != (pattern._domain, pattern._op) or not self._has_attributes(pattern, node):
            return
        values, count = self._wiring.reads[node], len(pattern._operands)
        if len(values) < count or (any(values[count:]) and not pattern._takes_more):
            return
        commutes = not node.domain and node.op in COMMUTATIVE and len(values) <= _MAX_PERMUTED
        for order in permutations(values, count) if commutes else [values[:count]]:
            yield from self._operands(pattern._operands, order, {**bound, pattern: node})

    def _operands(self, wanted: Sequence[Any], values: Sequence[Value | None], bound: Bindings) -> Iterator[Bindings]:
        if not wanted:
            yield bound
        elif values[0] is not None:
            for extended in self._value(wanted[0], values[0], bound):
                yield from self._operands(wanted[1:], values[1:], extended)

    def _value(self, wanted: Any, value: Value, bound: Bindings) -> Iterator[Bindings]:
        if isinstance(wanted, Pattern):
            if value.producer and value.position == 0 and value.scope is self._wiring.scope_of[self._root]:
                yield from self.node(wanted, value.producer, bound)
        elif isinstance(wanted, str):
            if bound.get(wanted, value) is value:
                yield {**bound, wanted: value}
        else:
            array = constant_of(self._analysis, value)
            if array is not None and array.size == 1 and _equal(array.item(), wanted):
                yield bound

    def _has_attributes(self, pattern: Pattern, node: Node) -> bool:
        signature = onnx_signature(node.domain, node.op, self._wiring.opset(node)) if pattern._attributes else None
        for name, wanted in pattern._attributes.items():
            if (attribute := node.attribute(name)) is not None:
                given = attribute.value  # None where a function's caller supplies it.
            else:
                given = default_of(signature, name) if signature and name in signature.attributes else None
            if not _equal(given, wanted):
                return False
        return True

    def is_self_contained(self, bound: Bindings) -> bool:
        nodes = {found for found in bound.values() if isinstance(found, Node)}
        inner = {value for node in nodes - {self._root} for value in self._wiring.writes[node] if value}
        is_private = all(not value.returned and nodes.issuperset(value.consumers) for value in inner)
        return is_private and inner.isdisjoint(bound.values())


def _equal(given: Any, wanted: Any) -> bool:
    if isinstance(given, list | tuple) and isinstance(wanted, list | tuple):
        return len(given) == len(wanted) and all(map(_equal, given, wanted))
    if isinstance(given, float) and isinstance(wanted, int | float):
        return math.isclose(given, wanted, rel_tol=_FLOAT32_ROUNDING)
    return bool(given == wanted)
