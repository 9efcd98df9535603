"""Each node's parameters, multiply-adds and bytes of results."""

from collections.abc import Callable
from dataclasses import replace

from graphkit import infer
from graphkit.draw.metric import Metric
from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import Dim, Node
from graphkit.messages import compact_bytes

costs_of = per_analysis(infer.costs)


def _column(analysis: Analysis, field: str) -> dict[Node, Dim]:
    """Without the zeros, which most nodes have."""
    return {node: amount for node, cost in costs_of(analysis).items() if (amount := getattr(cost, field)) != 0}


PARAMETERS = Metric("parameters", "Parameters", lambda analysis: _column(analysis, "parameters"))
MACS = Metric("macs", "Multiply-adds", lambda analysis: _column(analysis, "macs"))
MEMORY = Metric("memory", "Memory", lambda analysis: _column(analysis, "bytes"), compact_bytes)


def at_sizes(cost: Metric, sized: Callable[[], Analysis | None]) -> Metric:
    """Measured on the same nodes with the shapes that a run saw."""
    return replace(cost, measure=lambda analysis: cost.measure(sized() or analysis), notes=("at the run's sizes",))
