"""The result of inference: all that is known about one document."""

from dataclasses import dataclass, field
from functools import cached_property

from graphkit.ir import UNKNOWN, Document, Fact, Namespace, Node, Severity, Value, Wiring


@dataclass(frozen=True, slots=True)
class Conflict:
    """Something provably wrong, or not lowerable, at a node. `passes/` turns each into a finding."""

    code: str
    message: str
    node: Node | None
    values: tuple[str, ...] = ()
    severity: Severity = "error"


@dataclass(eq=False)
class Analysis:
    document: Document
    wiring: Wiring
    facts: dict[Value, Fact] = field(default_factory=dict)
    conflicts: list[Conflict] = field(default_factory=list)

    def fact(self, value: Value | None) -> Fact:
        return UNKNOWN if value is None else self.facts.get(value, UNKNOWN)

    def inputs(self, node: Node) -> list[Fact]:
        return [self.fact(value) for value in self.wiring.reads[node]]

    def outputs(self, node: Node) -> list[Fact]:
        return [self.fact(value) for value in self.wiring.writes[node]]

    @cached_property
    def names(self) -> Namespace:
        """Where patches get fresh names. The pass runner resets it before each batch, so that names repeat."""
        return Namespace.of(self.document)
