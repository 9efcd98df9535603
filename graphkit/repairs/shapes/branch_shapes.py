"""An If whose branches give different shapes, which ONNX allows only from opset 11."""

from collections.abc import Iterator

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Shape
from graphkit.repairs.versions.operator_forms import RAISE_OPSET
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.offers import offer
from graphkit.rewrite.opsets.conversion import as_written_for, opset_at
from graphkit.rewrite.opsets.features import branch_results
from graphkit.rewrite.registry import code, node_check

BRANCH_SHAPES = code("branch-shapes", "An If's branches give different shapes, which takes opset 11.")
_FIRST_FREE_OPSET = 11


@node_check("If")
def branch_shapes(node: Node, analysis: Analysis) -> Iterator[Finding]:
    opset = opset_at(analysis, node)
    if opset >= _FIRST_FREE_OPSET:
        return
    for first, second in branch_results(analysis, node):
        if first.shape is not None and second.shape is not None and _clash(first.shape, second.shape):
            message = f"the branches of {node.label} give {first} and {second}; at opset {opset} they must agree"
            found, remedy = finding(BRANCH_SHAPES, message, node), f"kept {node.label}"
            yield offer(found, analysis, node, RAISE_OPSET, as_written_for(opset), remedy, _FIRST_FREE_OPSET)
            return


def _clash(first: Shape, second: Shape) -> bool:
    """As a runtime sees it, which compares only numbers."""
    pairs = zip(first, second, strict=False)
    return len(first) != len(second) or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
