"""What a profile found, by node."""

from dataclasses import dataclass, field

from graphkit.infer import Analysis
from graphkit.infer.size_labels import with_labels
from graphkit.ir import Node
from graphkit.messages import compact_bytes, compact_seconds, counted, listed

# What takes all the time, where a runtime tells nothing of its kernels.
WHOLE_RUN = "whole run"


@dataclass(slots=True)
class Profile:
    """Times are those of one run. A node's `seconds` leave out the nodes in its subgraphs or its function, so they and
    the `unattributed` ones, by what took them, add up to the whole. They are NaN where the profiler saw nothing.

    `paths` has the same seconds for each node behind the calls, Loops and Ifs that lead to it. `kernels` names what ran
    for a node, and `notes` says how that was shared, or why nothing ran. `run_seconds` is a run without the profiler.
    """

    analysis: Analysis
    run_seconds: float
    repeats: int
    sizes: dict[str, int] = field(default_factory=dict)
    seconds: dict[Node, float] = field(default_factory=dict)
    paths: dict[tuple[Node, ...], float] = field(default_factory=dict)
    unattributed: dict[str, float] = field(default_factory=dict)
    calls: dict[Node, int] = field(default_factory=dict)
    kernels: dict[Node, str] = field(default_factory=dict)
    notes: dict[Node, str] = field(default_factory=dict)
    live_bytes: dict[Node, int] = field(default_factory=dict)
    peak_bytes: int = 0
    peak_node: Node | None = None
    caveats: tuple[str, ...] = ()
    runtime: str = "onnxruntime"
    average: str = "median"

    @property
    def whole_seconds(self) -> float:
        return sum(self.paths.values()) + sum(self.unattributed.values())

    def total_seconds(self) -> dict[Node, float]:
        """With the nodes in each one's subgraphs or function."""
        totals = dict(self.seconds)
        for (*around, _), seconds in self.paths.items():
            for node in around:
                totals[node] += seconds
        return totals

    @property
    def summary(self) -> str:
        runs = f"the {self.average} of {counted(self.repeats, 'run')}" if self.repeats > 1 else "one run"
        peak = f" at {self.peak_node.label}" if self.peak_node else ""
        memory = f"peak{peak} with {compact_bytes(self.peak_bytes)}" if self.live_bytes else "were not measured"
        sizes = listed(f"{with_labels(self.analysis, name)} = {number}" for name, number in self.sizes.items())
        where = "" if self.runtime == "onnxruntime" else f" in {self.runtime}"
        if WHOLE_RUN in self.unattributed:
            return (
                f"{f'At {sizes}, a' if sizes else 'A'} run{where} takes {compact_seconds(self.run_seconds)} ({runs})."
            )
        return (
            f"{f'At {sizes}, the' if sizes else 'The'} kernels{where} take {compact_seconds(self.whole_seconds)} "
            f"({runs}), and a run without the profiler {compact_seconds(self.run_seconds)}. Activations {memory}."
        )
