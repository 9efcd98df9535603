"""From what a user typed to the node meant."""

from numbers import Integral

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Node
from graphkit.ir.lookup import not_found


def require_text(text: object, role: str) -> str:
    """A name that a file can hold."""
    if not isinstance(text, str) or not text:
        raise GraphkitError(f"{role} must be a text that is not empty, not {text!r}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise GraphkitError(f"{role} is not valid Unicode: {text!r}") from None
    return text


def find_node(analysis: Analysis, reference: str | int) -> Node:
    """By its name, by one of its outputs, or by its row in the table of nodes."""
    nodes = list(analysis.wiring.nodes())
    if isinstance(reference, Integral):
        if not 0 <= int(reference) < len(nodes):
            raise GraphkitError(f"there is no node in row {reference}: the model has {len(nodes):,} nodes")
        return nodes[int(reference)]
    if not isinstance(reference, str):
        raise GraphkitError(f"name a node by its name, an output or its row in nodes(), not by {reference!r}")
    rows = _rows_called(nodes, reference)
    if not rows:
        raise not_found("node", reference, (name for node in nodes for name in (node.handle, *node.outputs)))
    if len(rows) > 1:
        choices = ", ".join(f"{row} ({nodes[row].op} → {', '.join(nodes[row].outputs)})" for row in rows[:5])
        raise GraphkitError(
            f"{reference!r} names {len(rows):,} nodes; give an output of the one you mean, "
            f"or its row in nodes(): {choices}{', …' * (len(rows) > 5)}"
        )
    return nodes[rows[0]]


def node_reference(analysis: Analysis, node: Node) -> str | int:
    """The most readable argument that names this node and no other."""
    nodes = list(analysis.wiring.nodes())
    row = nodes.index(node)
    return next((name for name in (node.handle, *node.outputs[:3]) if _rows_called(nodes, name) == [row]), row)


def _rows_called(nodes: list[Node], name: str) -> list[int]:
    if not name:
        return []
    named = [row for row, node in enumerate(nodes) if node.name == name]
    return named or [row for row, node in enumerate(nodes) if name in node.outputs or node.handle == name]
