"""How much a run would take, as far as inference knows the sizes."""

from functools import cached_property
from typing import NamedTuple

from graphkit.infer import costs
from graphkit.infer.analysis import Analysis
from graphkit.ir import Dim, Expr
from graphkit.ir.dims import lowest, substitute
from graphkit.limits import MAX_VERIFY_VALUE_BYTES
from graphkit.runtime.base import Feeds
from graphkit.verification.result import NotCompared

_OPERATIONS_PER_BYTE = 4


class Load(NamedTuple):
    """Multiply-adds, with memory traffic counted in; and the bytes of the largest result."""

    operations: float
    largest: float


class Workload:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis

    @cached_property
    def _costs(self) -> dict[tuple[Dim, Dim], int]:
        counts: dict[tuple[Dim, Dim], int] = {}
        for cost in costs(self._analysis).values():
            counts[cost.macs, cost.bytes] = counts.get((cost.macs, cost.bytes), 0) + 1
        return counts

    def of(self, feeds: Feeds) -> Load:
        sizes = {
            str(size): number
            for value in self._analysis.wiring.main.inputs
            for size, number in zip(
                self._analysis.fact(value).shape or (), getattr(feeds.get(value.name), "shape", ()), strict=False
            )
            if isinstance(size, Expr)
        }

        def least(size: Dim) -> float:
            return max(lowest(substitute(size, {name: sizes[name] or 1 for name in sizes})), 0) if size else 0

        known = [(least(macs), least(written), count) for (macs, written), count in self._costs.items()]
        operations = sum((macs + _OPERATIONS_PER_BYTE * written) * count for macs, written, count in known)
        return Load(operations, max((written for _, written, _ in known), default=0))


def refuse_huge_results(analysis: Analysis) -> None:
    for node, cost in costs(analysis).items():
        if cost.bytes is not None and (least := lowest(cost.bytes)) > MAX_VERIFY_VALUE_BYTES:
            raise NotCompared(f"{node.label} gives {int(least):,} bytes, and the limit is {MAX_VERIFY_VALUE_BYTES:,}")
