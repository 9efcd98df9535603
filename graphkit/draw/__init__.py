"""What is visible of a model, then DOT, then SVG. Knows no widget."""

from graphkit.draw.drawing import Drawing, draw
from graphkit.draw.outline import Outline
from graphkit.draw.search import search
from graphkit.draw.text import printable
from graphkit.draw.units import Group, Port, node_id, value_id
from graphkit.draw.view import COLORINGS, View

__all__ = [
    "COLORINGS",
    "Drawing",
    "Group",
    "Outline",
    "Port",
    "View",
    "draw",
    "node_id",
    "printable",
    "search",
    "value_id",
]
