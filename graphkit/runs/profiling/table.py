"""A profile as a DataFrame."""

import html
import math
from collections import defaultdict

import pandas as pd

from graphkit.frames import from_rows
from graphkit.infer.size_labels import with_labels
from graphkit.ir import Node, Wiring
from graphkit.ir.module_names import enclosing_paths
from graphkit.ir.placement import module_paths
from graphkit.runs.profiling.profiles import Profile

_NODE_COLUMNS = ("node", "op", "seconds", "share", "total_seconds", "calls", "live_bytes", "graph", "kernel", "note")


class ProfileFrame(pd.DataFrame):
    """Shows the summary and the caveats below its rows. What is derived from it is a plain DataFrame."""

    def _footer(self) -> list[str]:
        return [self.attrs["summary"], *(f"Note: {caveat}." for caveat in self.attrs["caveats"])] if self.attrs else []

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self._footer()])

    def _repr_html_(self) -> str | None:
        table: str | None = super()._repr_html_()  # type: ignore[misc]
        return table and table + "".join(f"<p>{html.escape(line)}</p>" for line in self._footer())


def profile_table(profile: Profile, by: str) -> pd.DataFrame:
    """Slowest first. A node's index is its row in `nodes()`."""
    rows = _by_node(profile) if by == "node" else _by_scope(profile)
    table = ProfileFrame(rows.sort_values("seconds", ascending=False, kind="stable"))
    table.attrs = {
        "summary": profile.summary,
        "peak_bytes": profile.peak_bytes,
        "peak_node": profile.peak_node and profile.peak_node.handle,
        "run_seconds": profile.run_seconds,
        "repeats": profile.repeats,
        "sizes": {with_labels(profile.analysis, name): number for name, number in profile.sizes.items()},
        "caveats": profile.caveats,
        "runtime": profile.runtime,
    }
    return table


def _by_node(profile: Profile) -> pd.DataFrame:
    whole, totals, scope_of = (
        profile.whole_seconds or math.inf,
        profile.total_seconds(),
        profile.analysis.wiring.scope_of,
    )
    rows: list[tuple[object, ...]] = []
    for node, seconds in profile.seconds.items():
        times = seconds, seconds / whole, totals[node], profile.calls.get(node, 0) if profile.calls else None
        words = scope_of[node].path, profile.kernels.get(node), profile.notes.get(node, "")
        rows.append((node.handle, node.op, *times, profile.live_bytes.get(node), *words))
    for op, seconds in profile.unattributed.items():
        rows.append((None, op, seconds, seconds / whole, seconds, None, None, None, None, "belongs to no node"))
    numbers = dict.fromkeys(("seconds", "share", "total_seconds"), "float64")
    return from_rows(rows, _NODE_COLUMNS).astype(numbers | dict.fromkeys(("calls", "live_bytes"), "Int64"))


def _by_scope(profile: Profile) -> pd.DataFrame:
    """As for costs, a scope includes those within it, and "" is the whole."""
    seconds: dict[str, float] = defaultdict(float, {"": sum(profile.unattributed.values())})
    peaks: dict[str, int] = {}
    for path, own in profile.paths.items():
        node = _placed_node(profile.analysis.wiring, path)
        for scope in enclosing_paths(module_paths(profile.analysis.wiring)[node] or ""):
            seconds[scope] += own
            if node in profile.live_bytes:
                peaks[scope] = max(peaks.get(scope, 0), profile.live_bytes[node])
    rows = ((scope, own, own / (seconds[""] or math.inf), peaks.get(scope)) for scope, own in seconds.items())
    types = {"seconds": "float64", "share": "float64", "live_bytes": "Int64"}
    return from_rows(rows, ("scope", *types)).astype(types)


def _placed_node(wiring: Wiring, path: tuple[Node, ...]) -> Node:
    """A function's nodes are in their caller's scope, and a body's in its owner's unless their names tell one."""
    modules = module_paths(wiring)
    placed = (node for node in reversed(path) if wiring.scope_of[node].function is None and modules[node])
    return next(placed, path[0])
