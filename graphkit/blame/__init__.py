"""Where two models part: the error of each value, and the harm that each node causes by itself."""

from graphkit.blame.inquiry import Deviation, Inquiry, Side, Suspect
from graphkit.blame.tables import blame_table, values_table

__all__ = ["Deviation", "Inquiry", "Side", "Suspect", "blame_table", "values_table"]
