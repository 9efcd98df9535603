"""How results show in a cell: the canvas, the side-by-side view, and static forms for a notebook without a kernel."""

from graphkit.display.comparison import ComparisonView
from graphkit.display.diagram import Diagram
from graphkit.display.findings import FindingList
from graphkit.display.progress import progress_bar
from graphkit.display.run import RunView
from graphkit.display.static_html import table_html
from graphkit.display.verification import VerificationView

__all__ = ["ComparisonView", "Diagram", "FindingList", "RunView", "VerificationView", "progress_bar", "table_html"]
