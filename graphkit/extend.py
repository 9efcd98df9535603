"""What it takes to teach graphkit a pass, a finding, an operator's shapes, a lowering, or a runtime."""

from graphkit import repairs  # noqa: F401  A pass of the user's may not take a built-in one's name.
from graphkit.infer import ShapeConflict, shape_rule
from graphkit.ir import Fact, Node, Patch, Tensor
from graphkit.lower import Builder, CannotLower, Wire, lowering
from graphkit.rewrite import GraphView, Pattern, graph_check, graph_pass
from graphkit.runtime.backends import runtime

__all__ = [
    "Builder",
    "CannotLower",
    "Fact",
    "GraphView",
    "Node",
    "Patch",
    "Pattern",
    "ShapeConflict",
    "Tensor",
    "Wire",
    "graph_check",
    "graph_pass",
    "lowering",
    "runtime",
    "shape_rule",
]
