"""Matching two graphs, and the before/after table."""

from graphkit.diff.comparison import Comparison, compare

__all__ = ["Comparison", "compare"]
