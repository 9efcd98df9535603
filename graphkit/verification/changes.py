"""Which nodes of a model compute otherwise than in the other model, or may. Names are no change."""

from collections.abc import Container, Mapping
from functools import cached_property
from itertools import zip_longest

from graphkit.diff.contents import Contents, constant_tensor
from graphkit.ir import Node, Value
from graphkit.ops.versions import REDEFINED_AT
from graphkit.verification.dataflow import Gate, Paths, Upstream

# A Resize changed its form too, and with it the defaults that decide what it computes.
_REDEFINED = REDEFINED_AT | {"Resize": 11}


class Changes:
    """One model's side of a matching: `nodes` and `values` lead to their partners among the `other` model's."""

    def __init__(
        self,
        paths: Paths,
        other: Paths,
        outputs: list[Value],
        nodes: Mapping[Node, Node],
        values: Mapping[Value, Value],
        contents: Contents,
        cuts: frozenset[Value] = frozenset(),
    ) -> None:
        self.paths, self.other, self.nodes, self.values, self.contents = paths, other, nodes, values, contents
        self.analysis, self.wiring = paths.analysis, paths.analysis.wiring
        self._outputs, self._cuts = outputs, cuts

    def reaching_outputs(self, open_gates: Container[Gate] | None = None) -> Upstream:
        """What a compared output comes from; by any gate, unless the open ones are given."""
        if open_gates is None:
            return self.paths.upstream(self._outputs, stops_at=self._cuts.__contains__)
        return self.paths.upstream(self._outputs, open_gates.__contains__, self._cuts.__contains__)

    @cached_property
    def live(self) -> Upstream:
        return self.reaching_outputs()

    @cached_property
    def live_nodes(self) -> list[Node]:
        producers = (value.producer for value in self.live.values if value not in self._cuts)
        return [node for node in dict.fromkeys(producers) if node is not None]

    def behind_gates(self) -> list[Node | Gate]:
        """The changes that bear on an output in some runs only."""
        if not self.live.gates:
            return []
        always = self.reaching_outputs(set()).sites()
        nodes = [node for node in self.live_nodes if node not in always and self.is_changed(node)]
        return [*nodes, *filter(self._passes_another_value, self.live.gates)]

    def is_changed(self, node: Node) -> bool:
        """A Constant is a change of the node that reads it."""
        if node.op == "Constant" and constant_tensor(next(iter(self.wiring.writes[node]), None)):
            return False
        partner = self.nodes.get(node)
        if partner is None or (node.domain, node.op) != (partner.domain, partner.op):
            return True
        other = self.other.analysis.wiring
        since = _REDEFINED.get(node.op, 0)
        if ((self.wiring.opset(node) or 0) < since) != ((other.opset(partner) or 0) < since):
            return True
        operands = zip_longest(self.wiring.reads[node], other.reads[partner])
        return not (self._same_attributes(node, partner) and all(self.same_value(*pair) for pair in operands))

    def same_value(self, own: Value | None, other: Value | None) -> bool:
        first, second = constant_tensor(own), constant_tensor(other)
        if first and second:
            return self.contents.same_tensor(first, second)
        return other is None if own is None else other is not None and self.values.get(own) is other

    def partner_operand(self, node: Node, place: int) -> Value | None:
        partner = self.nodes.get(node)
        return next(iter(self.other.analysis.wiring.reads[partner][place:]), None) if partner else None

    def _same_attributes(self, node: Node, partner: Node) -> bool:
        if node.attributes is partner.attributes:
            return True
        return len(node.attributes) == len(partner.attributes) and all(
            (other := partner.attribute(own.name)) is not None and self.contents.same_attribute(own, other)
            for own in node.attributes
        )

    def _passes_another_value(self, gate: Gate) -> bool:
        node, partner = gate.node, self.nodes.get(gate.node)
        if partner is None or partner.op != node.op:
            return True
        if node.op == "Where":
            place = 1 if gate.way == "second" else 2
            return not self.same_value(self.wiring.reads[node][place], self.partner_operand(node, place))
        own, other = (
            [
                value
                for scope in wiring.children.get(owner, ())
                if scope.attribute == gate.way
                for value in scope.results
            ]
            for wiring, owner in ((self.wiring, node), (self.other.analysis.wiring, partner))
        )
        return not all(self.same_value(*pair) for pair in zip(own, other, strict=False))
