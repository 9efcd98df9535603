"""`to_float16`: run the model, choose what stays float32, convert the rest, and check the result."""

from collections.abc import Iterator, Mapping
from typing import Any

from graphkit import infer
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document
from graphkit.repairs.precision import report
from graphkit.repairs.precision.calls import SeparateCalls
from graphkit.repairs.precision.checking import Checker
from graphkit.repairs.precision.hazards import Reason, Reasons, hazards
from graphkit.repairs.precision.keeping import kept_nodes
from graphkit.repairs.precision.layout import Layout
from graphkit.repairs.precision.planning import Planner, Search
from graphkit.repairs.precision.ranges import Ranges
from graphkit.repairs.precision.retyping import retyped


def convert(
    analysis: Analysis,
    inputs: Any,
    seed: int,
    sizes: Mapping[str, int] | None,
    keep: Any,
    float16_ports: bool,
    tolerance: float,
) -> Iterator[Document | str]:
    """The converted model, unless nothing can be converted, and what there is to say of it."""
    calls = SeparateCalls(analysis.wiring)
    separate = analysis if calls.document is analysis.document else infer.analyze(calls.document)
    layout = Layout(separate)
    kept = kept_nodes(separate.wiring, keep)
    if not layout.nodes:
        yield "converted nothing: no node computes in float32"
        return
    ranges = Ranges(separate, inputs, seed, sizes)
    reasons: Reasons = {node: Reason("keep", f"keep= names {name!r}") for node, name in kept.items()}
    reasons |= {place: reason for place, reason in hazards(layout, ranges).items() if place not in reasons}
    checker = Checker(separate, ranges.sets)
    plan = Search(Planner(layout, reasons, float16_ports), checker, tolerance).plan()
    reasons |= dict.fromkeys(plan.proven, Reason("check", f"the check showed the need, as at first {plan.first}"))

    is_converted = not plan.wide.issuperset((*layout.nodes, *layout.model_ports))
    if is_converted:
        yield (document := calls.merged(retyped(layout, plan.wide)))
        yield report.summary(layout, plan.wide, analysis.document, document)
    else:
        yield f"converted nothing: on {ranges.source}, no part holds in float16"
    yield from report.kept_regions(layout, plan.wide, reasons)
    yield from report.kept_ports(layout, plan.wide, reasons, float16_ports)
    if is_converted:
        yield from report.verdict(plan, checker, ranges.source, tolerance, len(analysis.document.graph.outputs))
