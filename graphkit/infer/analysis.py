"""The result of inference: all that is known about one document."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Generic, TypeVar

from graphkit.infer.demands import Demand
from graphkit.ir import UNKNOWN, Conflict, Document, Fact, Namespace, Node, Tensor, Value, Wiring

K = TypeVar("K", bound=Node | Tensor)
V = TypeVar("V")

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


@dataclass(frozen=True, eq=False)
class Memo(Generic[K, V]):
    """What a walk found of each node or initializer, kept so that it can skip that after an edit.

    The next analysis inherits the entries of initializers that remain, and of nodes that remain with the same opsets
    and the same facts going in and out. So an entry may hold no `Value`, and whoever writes one that depends on
    anything else must check that on reading it.
    """

    def of(self, analysis: "Analysis") -> dict[K, V]:
        return analysis.reuse.memos.setdefault(self, {})


@dataclass(slots=True)
class Reuse:
    """What lets the analysis of an edited document skip the untouched nodes."""

    rules: Any = None
    tensors: dict[Tensor, Fact] = field(default_factory=dict)
    # The operands' facts, the results' and the demands of each node whose results follow from its operands alone.
    steps: dict[Node, tuple[list[Fact], Sequence[Fact], Sequence[Demand]]] = field(default_factory=dict)
    memos: dict[Memo[Any, Any], dict[Any, Any]] = field(default_factory=dict)


@dataclass(eq=False, slots=True, weakref_slot=True)
class Analysis:
    """`origins` tells where each symbol comes from, by its printed name."""

    document: Document
    wiring: Wiring
    facts: dict[Value, Fact] = field(default_factory=dict)
    conflicts: list[Conflict] = field(default_factory=list)
    origins: dict[str, Origin] = field(default_factory=dict)
    reuse: Reuse = field(default_factory=Reuse, repr=False)
    demands: list[Demand] = field(default_factory=list, repr=False)
    supposed: Mapping[Value, Fact] = field(default_factory=dict, repr=False)  # What stood in for declared inputs.
    cache: dict[Callable[..., Any], Any] = field(default_factory=dict, repr=False)
    _names: Namespace | None = field(default=None, repr=False)

    def fact(self, value: Value | None) -> Fact:
        return UNKNOWN if value is None else self.facts.get(value, UNKNOWN)

    def inputs(self, node: Node) -> list[Fact]:
        return [self.fact(value) for value in self.wiring.reads[node]]

    def outputs(self, node: Node) -> list[Fact]:
        return [self.fact(value) for value in self.wiring.writes[node]]

    @property
    def names(self) -> Namespace:
        """Where patches get fresh names."""
        if self._names is None:
            self._names = Namespace.of(self.document)
        return self._names

    @contextmanager
    def naming(self) -> Iterator[None]:
        """One batch of patches, whose fresh names do not depend on what was previewed or undone before."""
        self._names = None
        try:
            yield
        finally:
            self._names = None


def per_analysis(compute: Callable[[Analysis], V]) -> Callable[[Analysis], V]:
    """Computes once for each analysis. The result refers to the analysis, so a weak table would keep both for ever."""

    @wraps(compute)
    def cached(analysis: Analysis) -> V:
        if compute not in analysis.cache:
            analysis.cache[compute] = compute(analysis)
        result: V = analysis.cache[compute]
        return result

    return cached
