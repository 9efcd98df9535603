"""What is visible of a model, then its layout, then SVG. Knows no widget."""

from graphkit.draw.drawing import Drawing
from graphkit.draw.metric import Metric
from graphkit.draw.metrics import METRICS
from graphkit.draw.outline import Outline
from graphkit.draw.text import printable
from graphkit.draw.units import Group, node_id, value_id
from graphkit.draw.view import View

__all__ = ["METRICS", "Drawing", "Group", "Metric", "Outline", "View", "node_id", "printable", "value_id"]
