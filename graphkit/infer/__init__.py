"""Shapes, dtypes and small constant values."""

from graphkit.infer import rules
from graphkit.infer.analysis import CONFLICT_CODES, Analysis
from graphkit.infer.broadcasting import broadcast, stretched_axes
from graphkit.infer.call import ShapeConflict
from graphkit.infer.constants import array_of, constant_of
from graphkit.infer.cost_model import Cost, costs, scope_costs
from graphkit.infer.declarations import with_input_types
from graphkit.infer.engine import analyze, infer_node
from graphkit.infer.explanation import explain
from graphkit.infer.registry import shape_rule

__all__ = [
    "CONFLICT_CODES",
    "Analysis",
    "Cost",
    "ShapeConflict",
    "analyze",
    "array_of",
    "broadcast",
    "constant_of",
    "costs",
    "explain",
    "infer_node",
    "rules",
    "scope_costs",
    "shape_rule",
    "stretched_axes",
    "with_input_types",
]
