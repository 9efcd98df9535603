"""One walk through the model as if each built-in size were already freed, since one hides the next."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeVar

from graphkit.infer import infer_node
from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import Fact, Namespace, Node, Scope, Value
from graphkit.repairs.batch.layouts import Obstacle
from graphkit.repairs.batch.shaping import ShapeWriter
from graphkit.repairs.operators.schema import ATTRIBUTE_TYPE, MISSING_ATTRIBUTE, OPERAND_COUNT, schema_faults
from graphkit.rewrite.rewriter import Refusal

Writer = TypeVar("Writer", bound=ShapeWriter)

_MAX_DEPTH = 32
_VISITS_PER_NODE = 50  # A function's body is walked for each call, which nesting could make exponential.


@dataclass(frozen=True, slots=True)
class Rewrite:
    """What takes a node's place. `fault` finishes a sentence on what was built into the node."""

    nodes: Sequence[Node]
    fault: str


class Walk:
    """`exported` has the facts at the sizes that the model was made for, and `inputs` those that free some sizes.

    `guesses` are the readings that neither the graph nor a run can confirm.
    """

    def __init__(self, analysis: Analysis, exported: Analysis, inputs: Mapping[Value, Fact]) -> None:
        self.analysis, self.exported, self.wiring = analysis, exported, analysis.wiring
        self.names = Namespace.of(analysis.document)
        self.rewrites: dict[Node, Rewrite] = {}
        self.obstacles: dict[Node, Obstacle] = {}
        self.guesses: dict[Node, str] = {}
        self.facts = {value: fact for value, fact in inputs.items() if fact != exported.fact(value)}
        self._in_call: dict[Value, Fact] = {}
        self._written: dict[Node, object] = {}
        self._visits = 10_000 + _VISITS_PER_NODE * len(self.wiring.reads)
        self._depth = 0
        self._failing = {conflict.node for conflict in exported.conflicts if conflict.severity == "error"}

    def fact(self, value: Value | None) -> Fact:
        return (value and self.facts.get(value)) or self.exported_fact(value)

    def exported_fact(self, value: Value | None) -> Fact:
        return (value and self._in_call.get(value)) or self.exported.fact(value)

    def step(self, node: Node) -> None:
        """Takes the sizes through a node that has no body."""
        raise NotImplementedError

    def recover(self, node: Node) -> None:
        """Gives the results of a node that is in the way what facts they can still have."""
        if not self.wiring.callee(node):
            self.record(node, self.inferred(node, self.fact))

    def is_touched(self, node: Node) -> bool:
        return any(value in self.facts for value in self.wiring.needs(node))

    def is_nested(self, node: Node) -> bool:
        return node in self.wiring.children or self.wiring.callee(node) is not None

    def walk(self, scope: Scope) -> None:
        for node in scope.order:
            self._visits -= 1
            is_nested = self.is_nested(node)
            if scope.function and not is_nested:
                results = zip(self.wiring.writes[node], self.inferred(node, self.exported_fact), strict=False)
                self._in_call.update((value, fact) for value, fact in results if value)
            if not (scope.function or self.wiring.callee(node) or self.is_touched(node)):
                continue
            try:
                if node.uid in _malformed(self.analysis) or node in self._failing:
                    raise Obstacle("has a fault at the export's sizes too", proven=False)
                self.enter(node) if is_nested else self.step(node)
            except Obstacle as obstacle:
                self.obstacles.setdefault(node, obstacle.with_traceback(None))
                self.recover(node)
            except Refusal as refusal:
                self.obstacles.setdefault(node, Obstacle(f"cannot be rewritten: {refusal}"))
                self.recover(node)

    def inferred(self, node: Node, fact: Callable[[Value | None], Fact]) -> list[Fact]:
        operands = {value.name: fact(value) for value in self.wiring.needs(node)}
        return infer_node(node, operands, self.wiring.scope_of[node].opsets)[0]

    def record(self, node: Node, facts: Sequence[Fact]) -> None:
        for value, fact in zip(self.wiring.writes[node], facts, strict=False):
            if value is not None:
                self.set_fact(value, fact)

    def set_fact(self, value: Value, fact: Fact) -> None:
        if fact == self.exported_fact(value):
            self.facts.pop(value, None)
        else:
            self.facts[value] = fact

    def rewrite(self, writer: Writer, rule: Callable[[Writer], None]) -> None:
        node = writer.origin
        nodes = writer.nodes(rule)
        if self.wiring.scope_of[node].function:
            form = nodes and _form(node, nodes)
            if self._written.setdefault(node, form) != form:
                raise Obstacle("would need another repair for each call of its function")
        if nodes is None:
            self.rewrites.pop(node, None)
        else:
            self.rewrites[node] = Rewrite(nodes, writer.faults[0])

    def bind(self, value: Value | None, source: Value | None) -> None:
        """Hands a value into a body, or out of it."""
        if value is not None:
            if value.scope.function:
                self._in_call[value] = self.exported_fact(source)
            self.set_fact(value, self.fact(source))

    def enter(self, node: Node) -> None:
        """Walks the bodies of an If, a Loop or a function's call."""
        callee, reads, writes = self.wiring.callee(node), self.wiring.reads[node], self.wiring.writes[node]
        if self._depth >= _MAX_DEPTH or self._visits < 0 or not (callee or node.op in ("If", "Loop")):
            raise Obstacle("has a body through which sizes cannot be followed", proven=False)
        bodies = [self.wiring.bodies[callee]] if callee else self.wiring.children[node]
        controls = 2 * (node.op == "Loop" and not callee)
        for body in bodies:
            for inner, outer in zip(body.inputs[controls:], reads[controls:], strict=False):
                self.bind(inner, outer)
        self.walk_bodies(node, bodies)
        for place, (value, *ends) in enumerate(
            zip(writes, *(one.results[controls // 2 :] for one in bodies), strict=False)
        ):
            if value is not None:
                self.bind(value, ends[0])
                fact = reduce(Fact.join, map(self.fact, ends))
                if controls and place >= len(reads) - controls and fact.shape is not None:
                    fact = replace(fact, shape=(self.exported.fact(value).size(0), *fact.shape))
                self.set_fact(value, replace(fact, items=None) if controls else fact)

    def walk_bodies(self, node: Node, bodies: Sequence[Scope]) -> None:
        self._depth += 1
        for body in bodies:
            self.walk(body)
        self._depth -= 1


def _form(old: Node, nodes: Sequence[Node]) -> list[object]:
    """Equal for two rewrites that differ only in their fresh names."""
    places = {name: place for place, node in enumerate(nodes) for name in node.outputs if name not in old.outputs}
    return [
        (node.op, [places.get(name, name) for name in node.inputs], held.numpy().tolist() if held else node.attributes)
        for node in nodes
        for held in [node.constant]
    ]


@per_analysis
def _malformed(analysis: Analysis) -> set[int]:
    codes = OPERAND_COUNT, MISSING_ATTRIBUTE, ATTRIBUTE_TYPE
    return {uid for found in schema_faults(analysis) if found.code in codes for uid in found.uids[:1]}
