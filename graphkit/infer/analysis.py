"""The result of inference: all that is known about one document."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from graphkit.ir import UNKNOWN, Conflict, Document, Fact, Namespace, Node, Tensor, Value, Wiring

CONFLICT_CODES = {
    "broadcast-mismatch": "Two operands' shapes cannot be broadcast together.",
    "shape-mismatch": "Sizes that an operator needs to agree, such as a product's inner sizes, do not.",
    "rank-mismatch": "An operand has a number of axes that the operator does not take.",
    "axis-out-of-range": "An axis is named that the operand does not have, or is named twice.",
    "index-out-of-range": "A constant index lies outside the axis or sequence that it reads.",
    "impossible-reshape": "A Reshape's target cannot hold the elements of its input.",
    "invalid-size": "An operator would give a negative size, or is given a size or step that it cannot use.",
    "expand-minus-one": "Expand is given -1 for 'keep this size', which PyTorch allows and ONNX does not.",
}


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a symbol first stands: an axis of a graph's input, or of a value that `node` writes."""

    node: Node | None
    value: str
    axis: int


@dataclass(slots=True)
class Reuse:
    """What lets the analysis of an edited document skip the untouched nodes."""

    rules: Any = None
    tensors: dict[Tensor, Fact] = field(default_factory=dict)
    # The operands' and results' facts of each node whose results follow from its operands alone.
    steps: dict[Node, tuple[list[Fact], Sequence[Fact]]] = field(default_factory=dict)
    notes: dict[str, dict[Any, Any]] = field(default_factory=dict)


@dataclass(eq=False)
class Analysis:
    """`origins` tells where each symbol comes from, by its printed name."""

    document: Document
    wiring: Wiring
    facts: dict[Value, Fact] = field(default_factory=dict)
    conflicts: list[Conflict] = field(default_factory=list)
    origins: dict[str, Origin] = field(default_factory=dict)
    reuse: Reuse = field(default_factory=Reuse, repr=False)

    def fact(self, value: Value | None) -> Fact:
        return UNKNOWN if value is None else self.facts.get(value, UNKNOWN)

    def inputs(self, node: Node) -> list[Fact]:
        return [self.fact(value) for value in self.wiring.reads[node]]

    def outputs(self, node: Node) -> list[Fact]:
        return [self.fact(value) for value in self.wiring.writes[node]]

    def notes(self, topic: str) -> dict[Any, Any]:
        """Where a walk keeps what it found of each node or initializer, so that it can skip that after an edit.

        The next analysis inherits the notes on initializers that remain, and on nodes that remain with the same
        opsets and the same facts going in and out. So a note may hold no `Value`, and whoever writes one that
        depends on anything else must check that on reading it.
        """
        return self.reuse.notes.setdefault(topic, {})

    @cached_property
    def names(self) -> Namespace:
        """Where patches get fresh names. The pass runner resets it before each batch, so that names repeat."""
        return Namespace.of(self.document)
