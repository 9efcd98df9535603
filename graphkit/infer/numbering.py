"""Value numbering: which nodes provably compute the same, so that their data-dependent sizes share one name."""

from collections.abc import Hashable, Mapping

from graphkit.infer.registry import RULES
from graphkit.ir import Fact, Node, Value, Wiring
from graphkit.ops.traits import MAY_BE_RANDOM

_PASS_THROUGH = frozenset(["Identity", "Expand", "Reshape", "Cast"])


class Numbering:
    """Numbers are worked out only for what feeds a data-dependent node, each once."""

    def __init__(self, wiring: Wiring, facts: Mapping[Value, Fact]) -> None:
        self._wiring, self._facts = wiring, facts
        self._numbers: dict[Value, int] = {}
        self._known: dict[Hashable, int] = {}
        self._first: dict[Hashable, Node] = {}

    def first_equivalent(self, node: Node) -> Node:
        """Of the nodes asked about in this one's scope, the first that computes the same."""
        pending = [value for value in self._wiring.reads[node] if value is not None]
        entered: set[Value] = set()
        while pending:
            value = pending[-1]
            operands = () if value in self._numbers else self._operands(value)
            if operands and value not in entered:
                entered.add(value)
                pending += [operand for operand in operands if operand is not None and operand not in entered]
            elif pending.pop() not in self._numbers:
                self._numbers[value] = self._of_value(value, operands)
        return self._first.setdefault((self._wiring.scope_of[node], self._key(node)), node)

    def _number(self, key: Hashable) -> int:
        return self._known.setdefault(key, len(self._known))

    def _contents(self, value: Value) -> Fact | None:
        # A body's facts change from one visit to the next, so only the main graph's are keys.
        fact = self._facts.get(value) if value.scope is self._wiring.main else None
        return None if fact is None or fact.container or fact.items is None or None in fact.items else fact

    def _operands(self, value: Value) -> tuple[Value | None, ...]:
        return () if value.producer is None or self._contents(value) else self._wiring.reads[value.producer]

    def _of_value(self, value: Value, operands: tuple[Value | None, ...]) -> int:
        if contents := self._contents(value):
            return self._number((contents.dtype, contents.shape, repr(contents.items)))
        if value.producer is None:
            return self._number(value)
        source = operands[0] if operands else None
        if source in self._numbers and not value.producer.domain and value.producer.op in _PASS_THROUGH:
            fact = self._facts.get(value) if value.scope is self._wiring.main else None
            if fact and fact.dtype and fact.shape and None not in fact.shape and fact == self._facts.get(source):
                return self._numbers[source]
        return self._number((self._key(value.producer), value.position))

    def _key(self, node: Node) -> Hashable:
        if ("", node.op) not in RULES or node.domain or node.op in MAY_BE_RANDOM or node in self._wiring.children:
            return node
        operands = tuple(value and self._numbers.get(value, value) for value in self._wiring.reads[node])
        return node.op, operands, node.attributes, tuple(map(bool, node.outputs))
