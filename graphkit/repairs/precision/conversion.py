"""`to_float16`: run the model, choose what stays float32, convert the rest, and check the result."""

from collections.abc import Generator, Iterator, Mapping
from typing import Any, NamedTuple

from graphkit import infer
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document
from graphkit.repairs.precision import report
from graphkit.repairs.precision.calls import SeparateCalls
from graphkit.repairs.precision.checking import Checker, Measurement
from graphkit.repairs.precision.hazards import hazards
from graphkit.repairs.precision.keeping import kept_nodes
from graphkit.repairs.precision.layout import HALF, Layout
from graphkit.repairs.precision.planning import Planner
from graphkit.repairs.precision.ranges import Ranges
from graphkit.repairs.precision.reasons import Reason, Reasons
from graphkit.repairs.precision.search import Search
from graphkit.repairs.precision.widening import widened
from graphkit.runtime.rounding import narrow_dtypes


class Options(NamedTuple):
    inputs: Any
    seed: int
    sizes: Mapping[str, int] | None
    keep: Any
    float16_ports: bool
    tolerance: float | None


class _Source:
    """A model to convert, with its ranges and its outputs on the inputs."""

    def __init__(self, analysis: Analysis, options: Options) -> None:
        self.calls = SeparateCalls(analysis.wiring)
        self.analysis = analysis if self.calls.document is analysis.document else infer.analyze(self.calls.document)
        self.kept = kept_nodes(self.analysis.wiring, options.keep)
        self.ranges = Ranges(self.analysis, options.inputs, options.seed, options.sizes)
        self.checker = Checker(self.analysis, self.ranges.sets, options.tolerance)


def convert(analysis: Analysis, options: Options) -> Iterator[Document | str]:
    """The converted model, unless nothing can be converted, and what there is to say of it."""
    kept_nodes(analysis.wiring, options.keep)  # A misspelt name is refused before anything is run.
    source, is_widened = yield from _starting_point(analysis, options)
    layout = Layout(source.analysis)
    reasons: Reasons = {node: Reason("keep", f"you chose to keep {name!r}") for node, name in source.kept.items()}
    reasons |= {place: reason for place, reason in hazards(layout, source.ranges).items() if place not in reasons}
    plan = Search(Planner(layout, reasons, options.float16_ports), source.checker).plan()
    reasons |= dict.fromkeys(plan.proven, Reason("check", "the check showed the need"))

    kept = [*report.kept_regions(layout, plan.wide, reasons)]
    kept += report.kept_ports(layout, plan.wide, reasons, options.float16_ports)
    if not is_widened and plan.wide.issuperset((*layout.nodes, *layout.model_ports)):
        yield report.nothing(layout, plan, source.ranges)
        yield from () if plan.proven else kept
        return
    yield (document := source.calls.merged(plan.result.document))
    yield report.summary(layout, plan.wide, analysis.document, document)
    yield from kept
    yield from report.search(plan)
    yield from report.decisions(layout, plan.wide)
    yield from report.verdict(plan, source.checker, source.ranges)


def _starting_point(analysis: Analysis, options: Options) -> Generator[str, None, tuple[_Source, bool]]:
    """The model; or the model in float32, where the parts that are narrow already have to be chosen anew."""
    if not narrow_dtypes(analysis):
        return _Source(analysis, options), False
    try:
        wide = _Source(widened(analysis), options)
    except GraphkitError as error:
        source = _Source(analysis, options)
        yield f"left its float16 parts as they are, unchecked, since it does not run in float32: {error}"
        return source, False
    yield from report.damaged_weights(analysis, wide.ranges)
    found = wide.checker.measure(analysis)
    if cause := _why_start_over(analysis, found, options):
        yield f"{cause}; so it was widened to float32, converted anew, and checked against that float32 form"
        return wide, True
    yield report.left_alone(wide.checker, wide.ranges, found)
    return _Source(analysis, options), False


def _why_start_over(analysis: Analysis, found: Measurement, options: Options) -> str:
    if narrow_dtypes(analysis) != {HALF}:
        return "the model has bfloat16 values"
    for node, name in kept_nodes(analysis.wiring, options.keep).items():
        if any(fact.dtype == HALF for fact in analysis.outputs(node)):
            return f"you chose to keep {name!r}, which is float16 already"
    return "" if found.holds or not found.is_made else f"the model's own float16 does not hold: {found}"
