"""Which nodes of a model compute otherwise than in the other model, or may. Names are no change."""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any

from graphkit.ir import Function, Node, Tensor, Value
from graphkit.ir.traversal import call_order, producers
from graphkit.ops.traits import SELECTING
from graphkit.ops.versions import REDEFINED_AT
from graphkit.runtime.rounding import NARROW
from graphkit.runtime.tolerance import change_in_roundings, is_conversion
from graphkit.verification.dataflow import Dataflow, Upstream
from graphkit.verification.gates import Gate
from graphkit.verification.model_pair import ModelPair
from graphkit.verification.probing import Visits

# A Resize changed its form too, and with it the defaults that decide what it computes.
_REDEFINED = REDEFINED_AT | {"Resize": 11}
_CASTS = ("Cast", "CastLike")
_CANNOT_OVERFLOW = SELECTING | {"Concat", "Where", "Clip", "Min", "Max", "Relu", "Neg", "Abs"}
_MAX_ROUNDED = 2**16


class Target(ABC):
    """A change that only some operands show.

    `missing` is what no run has reached yet. Unless it is `required`, it is only worth a try.
    """

    required: bool
    is_by_size = False
    missing: set[Any]
    # The operands to watch, by node; and numbers near which inputs or sizes may reach the target.
    watched: dict[Node, Sequence[int]]
    numbers: Sequence[float]

    @abstractmethod
    def reached(self, visits: Visits) -> set[Any]: ...


class Changes:
    """One model's side of a matching: `nodes` and `values` lead to their partners among the `other` model's."""

    def __init__(self, pair: ModelPair, *, is_first: bool) -> None:
        self.is_first, self.contents = is_first, pair.matching.contents
        self.runner, other = (pair.old, pair.new) if is_first else (pair.new, pair.old)
        self.flow, self.other, self.wiring = self.runner.flow, other.flow, self.runner.flow.wiring
        self.nodes = pair.matching.nodes if is_first else pair.matching.old_nodes
        ports = pair.inputs.partners()
        fed = set(ports.values())
        values = {old: new for old, new in pair.matching.values.items() if new not in fed} | ports
        self.values = values if is_first else {new: old for old, new in values.items()}
        self._cuts = set(pair.inputs.cuts.values())

    def reaching_outputs(self, open_gates: Container[Gate] | None = None) -> Upstream:
        """What a compared output comes from; by any gate, unless the open ones are given."""
        return self.flow.upstream(self.runner.compared, open_gates, self._cuts.__contains__)

    @cached_property
    def live(self) -> Upstream:
        return self.reaching_outputs()

    @cached_property
    def live_nodes(self) -> dict[Node, None]:
        return producers(value for value in self.live.values if value not in self._cuts)

    def behind_gates(self) -> list[Node | Gate]:
        """The changes that bear on an output in some runs only."""
        if not self.live.gates:
            return []
        always = self.reaching_outputs(set()).sites()
        nodes = [node for node in self.live_nodes if node not in always and self.is_changed(node)]
        return [*nodes, *filter(self._passes_another_value, self.live.gates)]

    def lead_to(self, values: list[Value], limit: int | None = None) -> bool:
        """Whether a changed node is among those that the values come from, or the nearest `limit` of them."""
        sources = producers(self.flow.upstream(values, limit=limit).values)
        return any(node in self.live_nodes and self.is_changed(node) for node in sources)

    def is_changed(self, node: Node) -> bool:
        """A Constant is a change of the node that reads it. To compute in a narrower type is a change too."""
        if node.constant or (node.op in _CASTS and _stored(self.flow, self.wiring.first_output(node))):
            return False
        partner, other = self.nodes.get(node), self.other.wiring
        if partner is None or not self._same_operator(node, partner):
            return True
        if not self._same_attributes(node, partner, self._rebound):
            return True
        facts = zip(self.flow.analysis.outputs(node), self.other.analysis.outputs(partner), strict=False)
        if node.op not in _CANNOT_OVERFLOW and any(is_conversion(old.dtype, new.dtype) for old, new in facts):
            return True
        operands = zip_longest(self.wiring.reads[node], other.reads[partner])
        results = zip_longest(self.wiring.writes[node], other.writes[partner])
        used = (pair for pair in results if pair[0] in self.live.values)
        return not all(self.same_value(*pair) for pair in (*operands, *used))

    def same_value(self, own: Value | None, other: Value | None) -> bool:
        if own is None or other is None:
            return own is other
        first, second = _stored(self.flow, own), _stored(self.other, other)
        if not (first and second):
            return self.values.get(own) is other
        return self.contents.same_tensor(first, second) or _is_rounding(first, second)

    def partner_operand(self, node: Node, place: int) -> Value | None:
        partner = self.nodes.get(node)
        return self.other.wiring.operand(partner, place) if partner else None

    def _same_operator(self, node: Node, partner: Node) -> bool:
        since = _REDEFINED.get(node.op, 0)
        own, other = (
            (one.domain, one.op, one.detail("overload"), (wiring.opset(one) or 0) < since)
            for one, wiring in ((node, self.wiring), (partner, self.other.wiring))
        )
        return own == other

    def _same_attributes(self, node: Node, partner: Node, rebound: Container[Function | None]) -> bool:
        if self.wiring.scope_of[node].function in rebound and any(attribute.ref for attribute in node.attributes):
            return False
        own, other = node.attributes, partner.attributes
        return own is other or not any(self.contents.changed_attributes(own, other))

    @cached_property
    def _rebound(self) -> set[Function | None]:
        """The functions whose attributes take other values: from a call, or from a default."""
        others = {function.identifier: function.attributes for function in self.other.wiring.bodies}
        found: set[Function | None] = set()
        for function in reversed(call_order(self.wiring)[0]):
            calls = ((call, self.nodes.get(call)) for call in self.wiring.callers[function])
            same_calls = all(partner and self._same_attributes(call, partner, found) for call, partner in calls)
            defaults = function.attributes, others.get(function.identifier, ())
            if not same_calls or any(self.contents.changed_attributes(*defaults)):
                found.add(function)
        return found

    def _passes_another_value(self, gate: Gate) -> bool:
        node, partner = gate.node, self.nodes.get(gate.node)
        if partner is None or partner.op != node.op:
            return True
        if isinstance(gate.way, int):
            return not self.same_value(self.wiring.operand(node, gate.way), self.partner_operand(node, gate.way))
        own, other = (
            [value for scope in scopes if scope.attribute == gate.way for value in scope.results]
            for scopes in (self.wiring.children[node], self.other.wiring.children.get(partner, ()))
        )
        return not all(map(self.same_value, own, other))


def _stored(flow: Dataflow, value: Value | None) -> Tensor | None:
    """The value's constant, also one that is cast up from a narrow float."""
    node = value and value.producer
    source = flow.wiring.operand(node, 0) if node and node.op in _CASTS else None
    if source and source.constant and source.constant.dtype in NARROW and flow.analysis.fact(value).dtype == "float32":
        return source.constant
    return value.constant if value else None


def _is_rounding(first: Tensor, second: Tensor) -> bool:
    """Whether one is the other in a narrow float. Large weights are left to the checks of tables and of weights."""
    if not is_conversion(first.dtype, second.dtype) or first.shape != second.shape or first.size > _MAX_ROUNDED:
        return False
    if first.problem() or second.problem():
        return False
    return bool((change_in_roundings(first.numpy().reshape(-1), second.numpy().reshape(-1), [0]) <= 1).all())
