"""Which sizes a model's inputs may have: what the shape rules demand, solved and merged."""

from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.infer.requirements.conditions import Requirement
from graphkit.infer.requirements.needs import Reason, input_names
from graphkit.infer.requirements.result import Requirements
from graphkit.infer.requirements.solving import Solution
from graphkit.ir import Node
from graphkit.ir.collector import collector_paused

__all__ = ["Requirement", "Requirements", "requirements"]


@per_analysis
@collector_paused()
def requirements(analysis: Analysis) -> Requirements:
    """Of an ONNX graph; one of another dialect has those of its lowering."""
    if not analysis.document.is_onnx:
        return Requirements([], None, {None: "foreign"} if input_names(analysis) else {})
    if names := input_names(analysis):
        solution = Solution(analysis)
        return Requirements(names, solution, solution.gaps)
    facts = (analysis.fact(value) for value in analysis.wiring.main.inputs if value.is_used)
    is_shaped = all(fact.shape is not None and None not in fact.shape for fact in facts)
    gaps: dict[Node | None, Reason] = {} if is_shaped else {None: "shapes"}
    return Requirements(names, None, gaps)
