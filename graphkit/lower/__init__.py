"""What each Caffe2, ATen and retired ONNX operator means, written once in today's ONNX operators."""

from graphkit.lower.builder import Builder, declaration
from graphkit.lower.control import Unset, branch, condition, declare, loop
from graphkit.lower.emitter import END, Oracle
from graphkit.lower.lowered import Lowered, lower_graph, lower_node
from graphkit.lower.opset import LOWERED_IR_VERSION, LOWERED_OPSET
from graphkit.lower.refusals import CannotLower, Malformed, NotKnown, ShapeFault
from graphkit.lower.registry import LoweringRule, coverage, find_rule, lowering
from graphkit.lower.wires import Size, Wire, is_number, is_sequence, is_tensor, is_untyped

__all__ = [
    "END",
    "LOWERED_IR_VERSION",
    "LOWERED_OPSET",
    "Builder",
    "CannotLower",
    "Lowered",
    "LoweringRule",
    "Malformed",
    "NotKnown",
    "Oracle",
    "ShapeFault",
    "Size",
    "Unset",
    "Wire",
    "branch",
    "condition",
    "coverage",
    "declaration",
    "declare",
    "find_rule",
    "is_number",
    "is_sequence",
    "is_tensor",
    "is_untyped",
    "loop",
    "lower_graph",
    "lower_node",
    "lowering",
]
