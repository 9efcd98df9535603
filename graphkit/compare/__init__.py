"""Matching two graphs, the before/after table, and numeric verification."""

from graphkit.compare.comparison import Comparison, compare
from graphkit.compare.verdict import Verification
from graphkit.compare.verification import verify

__all__ = ["Comparison", "Verification", "compare", "verify"]
