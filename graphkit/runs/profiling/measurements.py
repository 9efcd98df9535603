"""One figure for each kernel, out of the runs that the profiler traced."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

from graphkit.ir import Node, Shape
from graphkit.runs.profiling.trace import TracedRun

_WARM_UP_RUNS = 2  # The runtime plans its memory in the first, and allocates by that plan in the second.
_UNSTEADY = 2


@dataclass(frozen=True, slots=True)
class Measurements:
    """`seconds` are medians over `repeats` runs, by kernel; a call that matches no kernel goes by its operator.

    With no `repeats`, they are those of the warm-up. `last` is the last of the runs that they come from. They are
    unsteady if they add up to far more than each kernel's best time does.
    """

    seconds: dict[Node | str, float]
    repeats: int
    last: TracedRun
    is_unsteady: bool

    @classmethod
    def of(cls, runs: Iterable[TracedRun]) -> "Measurements":
        timings: list[dict[Node | str, float]] = []
        last = TracedRun(complete=False)
        for run in runs:
            if run.complete or not timings:
                last = run
                timings.append(defaultdict(float))
                for call in run.walk():
                    timings[-1][call.kernel or call.op] += call.own_seconds
        kept = timings[min(_WARM_UP_RUNS, len(timings) // 2) :]
        kernels = dict.fromkeys(kernel for timing in kept for kernel in timing)
        seconds = {kernel: median(timing.get(kernel, 0.0) for timing in kept) for kernel in kernels}
        best = sum(min(timing[kernel] for timing in timings if kernel in timing) for kernel in kernels)
        return cls(seconds, len(kept) if len(timings) > 1 else 0, last, sum(seconds.values()) > _UNSTEADY * best)

    def calls(self) -> Counter[Node | None]:
        return Counter(call.kernel for call in self.last.walk())

    def shapes(self) -> dict[str, Shape]:
        """Of the kernels' results by name, with None for a size that changes from one call to the next."""
        found: dict[str, Shape] = {}
        for call in self.last.walk():
            names = list(filter(None, call.kernel.outputs)) if call.kernel else []
            for name, result in zip(names, call.results, strict=True) if len(names) == len(call.results) else ():
                (shape,) = map(tuple, result.values())
                before = found.setdefault(name, shape)
                if before != shape:
                    found[name] = tuple(a if a == b else None for a, b in zip(before, shape, strict=False))
        return found

    def unrecorded_seconds(self, run_seconds: float) -> float:
        """For a run that the profiler left off in: the rest of it, less the profiler's own share as in what it saw."""
        calls = list(self.last.walk())
        covered = max(call.start + call.seconds for call in calls) - min(call.start for call in calls) if calls else 0
        return max(run_seconds - covered, 0.0) * (sum(self.seconds.values()) / covered if covered else 1.0)
