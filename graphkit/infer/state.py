"""The state of one inference, as rules and local functions see it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from graphkit.infer.demands import Demand
from graphkit.infer.symbols import Symbols
from graphkit.ir import UNKNOWN, Attribute, Conflict, Fact, Node, Scope, Value, Wiring

# Loops and function calls visit nodes again. Past this much work they settle for less, so that time stays linear.
_VISITS_PER_NODE = 12
_SPARE_VISITS = 50_000


class InferenceState(ABC):
    """Inference is recursive: a rule enters its node's subgraphs through `run`."""

    def __init__(self, wiring: Wiring, symbols: Symbols) -> None:
        self.wiring, self.symbols = wiring, symbols
        self.facts: dict[Value, Fact] = {}
        self.conflicts: dict[Node, Conflict] = {}
        self.demands: list[Demand] = []
        # Whether to follow onnxruntime also at sizes so small that the formula for them is hard to read.
        self.is_exact = False
        self.bindings: Mapping[str, Attribute] = {}
        self.spare_visits = _SPARE_VISITS + _VISITS_PER_NODE * len(wiring.reads)
        self.depth = 0

    @abstractmethod
    def run(self, scope: Scope, inputs: Sequence[Fact]) -> list[Fact]:
        """Infers one graph from its inputs' facts, and gives those of its outputs."""

    @property
    def can_refine(self) -> bool:
        """Whether there is work to spare beyond what the remaining loops need for their fixed points."""
        return self.spare_visits > _VISITS_PER_NODE * len(self.wiring.reads) // 2

    def take_demands(self, first: int) -> list[Demand]:
        """Removes those from this place on, and gives each once."""
        taken = list(dict.fromkeys(self.demands[first:]))
        del self.demands[first:]
        return taken

    def fact(self, value: Value | None) -> Fact:
        return UNKNOWN if value is None else self.facts.get(value, UNKNOWN)
