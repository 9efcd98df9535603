"""Running the model on each set of inputs, for the numbers that its values hold."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from graphkit.infer.analysis import Analysis
from graphkit.ir import Value
from graphkit.messages import listed
from graphkit.runs.activations import run
from graphkit.runs.feeding import given_sets
from graphkit.runs.statistics import Statistics
from graphkit.runtime.base import Feeds


@dataclass(frozen=True, slots=True)
class Range:
    """Of the finite elements. `least` and `typical`, a root mean square, leave out zeros; with only those, inf."""

    low: float
    high: float
    least: float
    typical: float
    size: int
    shape: tuple[int | None, ...]

    @classmethod
    def of(cls, seen: Statistics) -> "Range | None":
        if seen.min is None or seen.max is None or seen.mean is None or seen.std is None:
            return None
        finite = seen.size - seen.nan - seen.inf
        typical = (
            math.hypot(seen.mean, seen.std) * math.sqrt(finite / (finite - seen.zeros)) if seen.smallest else math.inf
        )
        return cls(seen.min, seen.max, seen.smallest or math.inf, typical, seen.size // seen.visits, seen.shape or ())

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)

    def join(self, other: "Range") -> "Range":
        """The worse of each."""
        larger = self if self.size >= other.size else other
        small = min(self.least, other.least), min(self.typical, other.typical)
        return Range(min(self.low, other.low), max(self.high, other.high), *small, larger.size, larger.shape)


class Ranges:
    """`computed` has each value that a run reached, even without a finite number. `source` names the `sets`."""

    def __init__(self, analysis: Analysis, inputs: Any, seed: int, sizes: Mapping[str, int] | None) -> None:
        self.computed: set[Value] = set()
        self.sets: list[Feeds] = []
        self._ranges: dict[Value, Range] = {}
        seeded: dict[str, None] = {}
        givens = given_sets(analysis, inputs)
        for given in givens:
            activations = run(analysis, given, seed, sizes)
            self.sets.append(activations.inputs)
            self.computed.update(activations.statistics)
            seeded |= {repr(name): None for name in activations.inputs if name not in given}
            for value, seen in activations.statistics.items():
                if found := Range.of(seen):
                    self._ranges[value] = found.join(self._ranges.get(value, found))
        self.source = "the inputs given" if len(givens) == 1 else f"the {len(givens)} sets of inputs given"
        if seeded and any(givens):
            self.source += f" (with {listed(seeded)} seeded)"
        elif seeded:
            self.source = "seeded inputs (real ones may have other ranges, so pass inputs=)"

    def get(self, value: Value | None) -> Range | None:
        return self._ranges.get(value) if value else None
