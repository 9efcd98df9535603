"""Shapes, dtypes and small constant values."""

from graphkit.infer import rules
from graphkit.infer.analysis import CONFLICT_CODES, Analysis, Conflict, Origin
from graphkit.infer.call import ShapeConflict
from graphkit.infer.constants import array_of, constant_of, fact_of_tensor
from graphkit.infer.declarations import parse_type, with_input_types
from graphkit.infer.driver import analyze, infer_node
from graphkit.infer.registry import shape_rule
from graphkit.infer.symbols import Symbols

__all__ = [
    "CONFLICT_CODES",
    "Analysis",
    "Conflict",
    "Origin",
    "ShapeConflict",
    "Symbols",
    "analyze",
    "array_of",
    "constant_of",
    "fact_of_tensor",
    "infer_node",
    "parse_type",
    "rules",
    "shape_rule",
    "with_input_types",
]
