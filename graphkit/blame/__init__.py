"""Where two models part: the error of each value, and the harm that each node causes by itself."""

from graphkit.blame.inquiry import Deviation, Inquiry, Setting, Side, Suspect
from graphkit.blame.module_inquiry import ModuleInquiry
from graphkit.blame.recording import Place
from graphkit.blame.tables import blame_table, values_table

__all__ = [
    "Deviation",
    "Inquiry",
    "ModuleInquiry",
    "Place",
    "Setting",
    "Side",
    "Suspect",
    "blame_table",
    "values_table",
]
