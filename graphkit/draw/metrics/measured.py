"""Metrics from running a model: ranges, NaN, time, memory, and the error against another model."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from graphkit.draw.metric import Metric
from graphkit.draw.scales import ALARM, COLD, HEAT, PLAIN, Band, fixed, quarters
from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Value, dtypes
from graphkit.ir.traversal import descendants
from graphkit.messages import compact_bytes, compact_number, compact_seconds, percentage

if TYPE_CHECKING:
    from graphkit.blame import Deviation, Suspect
    from graphkit.runs.activations import Activations
    from graphkit.runs.profiling import Profile

# Attention masks add float32's lowest number, which says nothing about the range of the scores.
MASK = -1e38

_RANGES = fixed(
    Band(math.inf, "beyond float16", ALARM),
    *map(Band, (65504, 4096, 256, 16, 1), ("to 65504", "to 4096", "to 256", "to 16", "to 1"), HEAT),
)
_FINITE, _MASKED, _HOLDS_INF, _HOLDS_NAN, _BORN = range(5)
_FAULTS = fixed(
    Band(_BORN, "born here", ALARM),
    Band(_HOLDS_NAN, "holds NaN", HEAT[1]),
    Band(_HOLDS_INF, "holds infinity", HEAT[3]),
    Band(_MASKED, "harmless", COLD[2]),
    Band(_FINITE, "finite", "#bfe3d4"),
)
_ERRORS = fixed(
    Band(math.inf, "over 100%, or NaN", ALARM),
    *map(Band, (1, 0.3, 0.1, 0.01, 0.001), ("to 100%", "to 30%", "to 10%", "to 1%", "to 0.1%"), HEAT),
    Band(0, "equal, or not matched", PLAIN),
)


def _measure(
    amounts: Callable[[], Iterable[tuple[Node | None, Any]]],
) -> Callable[[Analysis], dict[Node, Any]]:
    """A node takes the largest of its amounts. It is found by uid, as what ran may be a copy of what is drawn."""

    def measure(analysis: Analysis) -> dict[Node, Any]:
        largest: dict[int, Any] = {}
        for node, amount in amounts():
            if node is not None:
                largest[node.uid] = max(amount, largest.get(node.uid, amount))
        return {node: largest[node.uid] for node in analysis.wiring.nodes() if node.uid in largest}

    return measure


def run_metrics(run: "Activations") -> list[Metric]:
    births = [birth for birth in run.births if not birth.harmless]

    @cache
    def harmed() -> Container[Value]:
        """Elsewhere, NaN and infinity are a mask's."""
        return descendants(run.analysis.wiring, [birth.value for birth in births], deep=True)

    def magnitudes() -> Iterator[tuple[Node | None, float]]:
        for value, numbers in run.statistics.items():
            if dtypes.is_float(numbers.dtype) and value.constant is None:
                ends = [end for end in (numbers.min, numbers.max) if end is not None and end > MASK]
                yield from ((value.producer, abs(end)) for end in ends)
                if numbers.inf and value in harmed():
                    yield value.producer, math.inf

    def faults() -> Iterator[tuple[Node | None, int]]:
        for value, numbers in run.statistics.items():
            fault = _HOLDS_NAN if numbers.nan else _HOLDS_INF if numbers.inf else _FINITE
            yield value.producer, _MASKED if fault and value not in harmed() else fault
        yield from ((birth.node, _BORN) for birth in births)

    brief = partial(compact_number, figures=3)
    return [
        Metric("range", "Range", _measure(magnitudes), brief, max, scale=_RANGES, notes=("largest magnitude",)),
        Metric("nan", "NaN and infinity", _measure(faults), lambda fault: "", max, scale=_FAULTS),
    ]


def profile_metrics(profile: "Profile") -> list[Metric]:
    def times() -> Iterator[tuple[Node, float]]:
        """A function is drawn apart from its calls, so its time shows twice: on each call, and on its own nodes."""
        wiring, seconds = profile.analysis.wiring, defaultdict[Node, float](float)
        for (*around, last), own in profile.paths.items():
            for node in (*filter(wiring.callee, around), last):
                seconds[node] += own
        yield from seconds.items()

    return [
        Metric("time", "Time", _measure(times), compact_seconds),
        Metric("live_memory", "Live memory", _measure(profile.live_bytes.items), compact_bytes, max),
    ]


def relative_error(sqnr_db: float | None) -> float:
    """The error's norm as a share of the value's. Infinite where there is no such number, as with NaN."""
    return 10 ** min(-sqnr_db / 20, 300) if sqnr_db is not None and sqnr_db > -math.inf else math.inf


def error_metrics(deviations: "Sequence[Deviation]", suspects: "Sequence[Suspect]") -> list[Metric]:
    def errors() -> Iterator[tuple[Node | None, float]]:
        return ((one.after.producer, relative_error(one.sqnr_db)) for one in deviations)

    def harms() -> Iterator[tuple[Node, float]]:
        """On the node that does the work: its quantisers may lie in the group before it."""
        return ((node, suspect.harm) for suspect in suspects for node in suspect.nodes_after[:1] if suspect.harm)

    return [
        Metric("error", "Error", _measure(errors), percentage, max, scale=_ERRORS, notes=("inherited error included",)),
        Metric("blame", "Blame", _measure(harms), percentage, max, scale=quarters, notes=("a node's own harm",)),
    ]
