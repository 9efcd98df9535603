"""How results show in a cell: the canvas, the side-by-side view, and static forms for a notebook without a kernel."""

from graphkit.display import assets
from graphkit.display.comparison import ComparisonView
from graphkit.display.comparison_state import ComparisonExplorer
from graphkit.display.diagram import Diagram
from graphkit.display.explorer import Explorer
from graphkit.display.findings import FindingList
from graphkit.display.live import show_live
from graphkit.display.report import report_html
from graphkit.display.static_html import picture_html, table_html
from graphkit.display.verification import VerificationView

__all__ = [
    "ComparisonExplorer",
    "ComparisonView",
    "Diagram",
    "Explorer",
    "FindingList",
    "VerificationView",
    "assets",
    "picture_html",
    "report_html",
    "show_live",
    "table_html",
]
