"""How much a run would take, as far as inference knows the sizes."""

from collections import Counter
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

    def fits(self, limit: "Load") -> bool:
        return self.operations <= limit.operations and self.largest <= limit.largest


class Workload:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self.shapes = {value.name: analysis.fact(value).shape or () for value in analysis.wiring.main.inputs}

    @cached_property
    def _costs(self) -> Counter[tuple[Dim, Dim]]:
        return Counter((cost.macs, cost.bytes) for cost in costs(self._analysis).values())

    def of(self, feeds: Feeds) -> Load:
        sizes = {
            str(size): number or 1
            for name, shape in self.shapes.items()
            for size, number in zip(shape, getattr(feeds.get(name), "shape", ()), strict=False)
            if isinstance(size, Expr)
        }

        def least(size: Dim) -> float:
            return max(lowest(substitute(size, sizes)), 0) if size else 0

        known = [(least(macs), least(written), count) for (macs, written), count in self._costs.items()]
        operations = sum((macs + _OPERATIONS_PER_BYTE * written) * count for macs, written, count in known)
        return Load(operations, max((written for _, written, _ in known), default=0))


def refuse_huge_results(analysis: Analysis) -> None:
    for node, cost in costs(analysis).items():
        if cost.bytes is not None and (least := lowest(cost.bytes)) > MAX_VERIFY_VALUE_BYTES:
            raise NotCompared(f"{node.label} gives {int(least):,} bytes, and the limit is {MAX_VERIFY_VALUE_BYTES:,}")
