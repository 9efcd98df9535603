"""What it takes to teach graphkit a pass, an operator's shapes, or a lowering."""

from graphkit.infer import ShapeConflict, shape_rule
from graphkit.ir import Fact, Node, Patch, Tensor
from graphkit.lower import Builder, CannotLower, Wire, lowering
from graphkit.passes import GraphView, graph_pass

__all__ = [
    "Builder",
    "CannotLower",
    "Fact",
    "GraphView",
    "Node",
    "Patch",
    "ShapeConflict",
    "Tensor",
    "Wire",
    "graph_pass",
    "lowering",
    "shape_rule",
]
