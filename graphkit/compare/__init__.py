"""Matching two graphs, the before/after table, and numeric verification."""

from graphkit.compare.comparison import Comparison, compare

__all__ = ["Comparison", "compare"]
