"""Running the model on each set of inputs, for the numbers that its values hold."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Value
from graphkit.messages import listed
from graphkit.rewrite.diagnosis import diagnose
from graphkit.runs.activations import Activations, run
from graphkit.runs.births import verdict
from graphkit.runs.feeding import candidate_feeds, given_sets
from graphkit.runs.statistics import Statistics
from graphkit.runtime.base import Feeds

_SEEDED_SETS = 3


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
    """`computed` has each value that a run reached, even without a finite number. `source` names the `sets`.

    `fault` tells of a NaN or an infinity that harms the outputs even before the conversion.
    """

    def __init__(self, analysis: Analysis, inputs: Any, seed: int, sizes: Mapping[str, int] | None) -> None:
        self.computed: dict[Value, Statistics] = {}
        self.sets: list[Feeds] = []
        self.fault = ""
        self._ranges: dict[Value, Range] = {}
        seeded: dict[str, None] = {}
        givens = given_sets(analysis, inputs)
        for given in givens:
            for activations in _runs(analysis, given, seed, sizes):
                self._add(activations)
                seeded |= {repr(name): None for name in activations.inputs if name not in given}
        self.is_seeded = bool(seeded) and not any(givens)
        self.source = "the inputs given" if len(givens) == 1 else f"the {len(givens)} sets of inputs given"
        if self.is_seeded:
            self.source = "seeded inputs (real ones may have other ranges, so give your own)"
        elif seeded:
            self.source += f" (with {listed(seeded)} seeded)"

    def _add(self, activations: Activations) -> None:
        self.sets.append(activations.inputs)
        self.computed |= activations.statistics
        if not all(birth.harmless for birth in activations.births):
            self.fault = self.fault or verdict(activations.births)
        for value, seen in activations.statistics.items():
            if found := Range.of(seen):
                self._ranges[value] = found.join(self._ranges.get(value, found))

    def get(self, value: Value | None) -> Range | None:
        return self._ranges.get(value) if value else None


def _runs(analysis: Analysis, given: Feeds, seed: int, sizes: Mapping[str, int] | None) -> list[Activations]:
    """Inputs that are left out are seeded several times, as `verify` does."""
    tried = [
        run(analysis, feeds, seed, partial=True)
        for feeds in islice(candidate_feeds(analysis, given, seed, sizes), _SEEDED_SETS)
    ]
    if sound := [one for one in tried if not one.failure]:
        return sound
    last = run(analysis, given, seed, sizes, partial=True)
    if last.failure:
        advice = " fix() may mend it." * any(one.severity == "error" and bool(one.fix) for one in diagnose(analysis))
        raise GraphkitError(f"to_float16 has to run the model, but {last.failure.message}{advice}")
    return [last]
