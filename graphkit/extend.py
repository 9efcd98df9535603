"""What it takes to teach graphkit a pass, an operator's shapes, or a lowering."""

from graphkit import repairs  # noqa: F401  A pass of the user's may not take a built-in one's name.
from graphkit.infer import ShapeConflict, shape_rule
from graphkit.ir import Fact, Node, Patch, Tensor
from graphkit.lower import Builder, CannotLower, Wire, lowering
from graphkit.rewrite import GraphView, graph_pass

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
