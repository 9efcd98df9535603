"""How results show in a cell: the canvas, the side-by-side view, and static forms for a notebook without a kernel."""

from graphkit.display.comparison import ComparisonView
from graphkit.display.diagram import Diagram
from graphkit.display.findings import FindingList
from graphkit.display.static_html import table_html
from graphkit.display.verification import VerificationView

__all__ = ["ComparisonView", "Diagram", "FindingList", "VerificationView", "table_html"]
