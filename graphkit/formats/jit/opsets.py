"""Deduces the opset of TorchScript IR of onnx:: nodes from their attributes and operands."""

from collections import Counter
from collections.abc import Iterable

from graphkit.formats.jit.parser import Statement
from graphkit.ir import Node
from graphkit.ops.schema import onnx_signature
from graphkit.ops.versions import REDEFINED_AT, has_surplus, history, newest_opset, told_by_content

# PyTorch 1.0 wrote opset 9. Later exporters let the user choose, and 17 has every meaning and type that they used.
_USUAL_WITH_BRACES, _USUAL = 9, 17


def deduce_opset(statements: Iterable[Statement], braces: bool) -> tuple[int, str]:
    """Of the opsets that fit the most nodes, the one nearest to what PyTorch wrote at the time; and the reason."""
    forms = Counter(_form(statement) for statement in statements if history(statement.op))
    nodes = {
        Node.of(op, ["x"] * operands, ["y"] * results).with_attrs(**dict(attributes)): count
        for (op, operands, results, attributes), count in forms.items()
    }
    versions = range(1, newest_opset() + 1)
    misfits = {opset: sum(count for node, count in nodes.items() if not _fits(node, opset)) for opset in versions}
    fewest = min(misfits.values())
    best = [opset for opset in versions if misfits[opset] == fewest]
    usual = _USUAL_WITH_BRACES if braces else _USUAL
    chosen = min(best, key=lambda opset: abs(opset - usual))
    span = f"opset {chosen} only" if len(best) == 1 else f"opsets {best[0]} to {best[-1]}"
    return chosen, f"{'most of its' if fewest else 'its'} nodes fit {span}"


def _form(statement: Statement) -> tuple[str, int, int, frozenset[tuple[str, str | int]]]:
    """All of a statement that tells versions apart. An attribute's value is 0 for numbers, and else a text."""
    attributes = frozenset(
        (name, (value if statement.op == "GridSample" else "") if isinstance(value, str) else 0)
        for name, value in statement.attributes.items()
        if name != "onnx_name"
    )
    return statement.op, len(statement.inputs), len(statement.outputs), attributes


def _fits(node: Node, opset: int) -> bool:
    version = onnx_signature("", node.op, opset)
    if version is None or version.deprecated:
        return False
    if has_surplus(node, version) or len(node.inputs) not in version.input_counts:
        return False
    kinds = version.attributes
    if any((one.kind == "string") != (kinds[one.name] == "string") for one in node.attributes):
        return False
    if not all(node.attribute(name) or kinds[name] == "graph" for name in version.required):
        return False
    if node.op == "RoiAlign" and opset >= REDEFINED_AT[node.op]:  # The exporter then states the mode.
        return node.attribute("coordinate_transformation_mode") is not None
    return told_by_content(node, opset) is None
