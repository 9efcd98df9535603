"""Each kernel's time and memory, handed to the nodes that it stands for."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from graphkit import infer
from graphkit.infer import Analysis
from graphkit.infer.given_sizes import sizes_in, with_shapes
from graphkit.ir import Node, Shape, Value, Wiring
from graphkit.ir.dims import product, total
from graphkit.messages import counted, listed
from graphkit.ops.traits import RESHAPING, SHAPE_READERS
from graphkit.runs.profiling.attribution import LAYOUT_CHANGES, Attribution
from graphkit.runs.profiling.measurements import Measurements
from graphkit.runs.profiling.memory import live_bytes
from graphkit.runs.profiling.profiles import Profile
from graphkit.runtime.base import Feeds

_NO_WORK = RESHAPING | SHAPE_READERS | {"Identity", "Dropout", "Transpose", "If"}  # Once they are fused.
_NOTABLE_GAP = 1.5
_NOTABLE_SHARE = 0.01
_ADDITIONS = (
    ("cast", {"Cast"}, "where it has no float16 kernel"),
    ("layout change", LAYOUT_CHANGES, "to suit its kernels"),
)


class Ledger:
    """Fills a profile in. A "copy" is a node of the tagged model; `paths` leads from its name to the user's node."""

    def __init__(
        self,
        result: Profile,
        paths: Mapping[str, tuple[Node, ...]],
        tagged: Analysis,
        kernels: Wiring,
        measured: Measurements,
        shapes: Mapping[str, Shape],
    ) -> None:
        self._result, self._paths, self._tagged, self._kernels = result, paths, tagged, kernels
        self._measured, self._shapes = measured, shapes
        self._attribution = Attribution(tagged, kernels)
        self._shares = {kernel: self._split(list(copies)) for kernel, copies in self._attribution.nodes.items()}

    @cached_property
    def _work(self) -> dict[Node, int | None]:
        """Each copy's multiply-adds and the elements that it writes."""
        values = self._tagged.wiring.values()
        shapes: dict[Value, Shape] = {value: self._shapes[value.name] for value in values if value.name in self._shapes}
        sized = with_shapes(self._tagged, sizes_in(self._tagged, shapes), shapes)
        work = {}
        for copy, cost in infer.costs(sized).items():
            written = (None if fact.shape is None else product(fact.shape) for fact in sized.outputs(copy)[:1])
            amount = 0 if copy.op in _NO_WORK else total([cost.macs, *written])
            work[copy] = amount if isinstance(amount, int) else None
        return work

    def _split(self, copies: Sequence[Node]) -> dict[tuple[Node, ...], float]:
        """By work, or evenly where that is not known."""
        copies = [copy for copy in copies if self._paths.get(copy.name)]
        work = [self._work[copy] for copy in copies] if len(copies) > 1 else [1] * len(copies)
        if None in work or not any(work):
            work = [int(amount != 0 or not any(work)) for amount in work]
        shares: dict[tuple[Node, ...], float] = defaultdict(float)
        for copy, amount in zip(copies, work, strict=True):
            shares[self._paths[copy.name]] += (amount or 0) / sum(filter(None, work))
        return shares

    def enter_times(self, first_seconds: float) -> None:
        result, measured = self._result, self._measured
        for kernel, seconds in measured.seconds.items():
            if isinstance(kernel, str) or not self._shares[kernel]:
                op = kernel if isinstance(kernel, str) else kernel.op
                result.unattributed[op] = result.unattributed.get(op, 0.0) + seconds
                continue
            for path, share in self._shares[kernel].items():
                result.paths[path] = result.paths.get(path, 0.0) + share * seconds
        if not measured.last.complete:
            result.unattributed["not recorded"] = measured.unrecorded_seconds(first_seconds)
        result.seconds = dict.fromkeys(result.analysis.wiring.nodes(), 0.0)
        for path, seconds in result.paths.items():
            result.seconds[path[-1]] += seconds
        self._enter_kernels()
        self._explain_idle_nodes()

    def _enter_kernels(self) -> None:
        result, calls = self._result, self._measured.calls()
        ran: dict[Node, list[Node]] = defaultdict(list)
        visits: Counter[tuple[Node, ...]] = Counter()
        for kernel, shares in self._shares.items():
            if kernel not in self._measured.seconds:
                continue
            for path, share in shares.items():
                ran[path[-1]].append(kernel)
                visits[path] = max(visits[path], calls[kernel])
                if len(shares) > 1 and kernel not in self._attribution.helpers:
                    others = listed((repr(other[-1].handle) for other in shares if other != path), limit=4)
                    result.notes.setdefault(path[-1], f"{share:.0%} of one {_title(kernel)}, shared with {others}")
        result.kernels = {node: " + ".join(dict.fromkeys(map(_title, kernels))) for node, kernels in ran.items()}
        for path, count in visits.items():
            result.calls[path[-1]] = result.calls.get(path[-1], 0) + count

    def _explain_idle_nodes(self) -> None:
        result = self._result
        loaded = {path[-1] for shares in self._shares.values() for path in shares}
        copies = self._tagged.wiring.nodes()
        is_folded = {
            path[-1]: copy in self._attribution.folded for copy in copies if (path := self._paths.get(copy.name))
        }
        entered = {node for path in result.paths for node in path[:-1]}
        for node in result.seconds.keys() - result.kernels.keys():
            if node in loaded and not self._measured.last.complete:
                result.seconds[node], result.notes[node] = math.nan, "not recorded"
            elif node in entered:
                result.notes[node] = "its time is on the nodes inside it"
            elif node in loaded or node not in is_folded:
                is_lowered = node not in loaded and not result.analysis.document.is_onnx
                result.notes[node] = "needs no kernel" if is_lowered else "not run"
            else:
                result.notes[node] = "constant" if is_folded[node] else "removed by the runtime"

    def enter_memory(self, feeds: Feeds) -> None:
        result, last = self._result, self._measured.last
        if not last.complete:
            return
        inputs = {value: getattr(feeds.get(value.name), "nbytes", 0) for value in self._kernels.main.inputs}
        for kernel, size in live_bytes(self._kernels, last.parts[0], inputs).items():
            shares = self._shares[kernel]
            for node in (node for path in shares for node in path):
                result.live_bytes[node] = max(result.live_bytes.get(node, 0), size)
            if size > result.peak_bytes:
                result.peak_bytes = size
                result.peak_node = max(shares, key=shares.__getitem__)[-1] if shares else None

    def caveats(self) -> Iterator[str]:
        result, measured, whole = self._result, self._measured, self._result.whole_seconds
        if not measured.last.complete:
            yield "the profiler ran out of room for events within one run, so memory and the later calls are not known"
        if not measured.repeats:
            yield "only the first run was measured, and that includes warming up"
        if measured.is_unsteady:
            yield "the times varied widely between runs, as on a busy machine, so a node may seem slower than it is"
        if whole > _NOTABLE_GAP * result.run_seconds:
            yield "profiling adds a few microseconds to each kernel, so the quickest nodes seem slower than they are"
        for noun, ops, why in _ADDITIONS:
            added = [kernel for kernel in self._attribution.helpers if kernel.op in ops]
            if (seconds := sum(measured.seconds.get(kernel, 0.0) for kernel in added)) > _NOTABLE_SHARE * whole:
                yield (
                    f"the runtime adds {counted(len(added), noun)} {why}; that is {seconds / whole:.0%} of the time, "
                    "and counts for the nodes beside them"
                )
        if any(len(shares) > 1 for shares in self._shares.values()):
            yield "a fused kernel's time is shared by each node's multiply-adds and elements, which is an estimate"
        if any(
            call.kernel and len(call.results) < sum(map(bool, call.kernel.outputs)) for call in measured.last.walk()
        ):
            yield "sequences and maps are left out of the memory"


def _title(kernel: Node) -> str:
    return f"NCHWc {kernel.op}" if kernel.domain.endswith("nchwc") else kernel.op
