"""Shrinking a failing model to the smallest part that still fails. `reduction.reduce` is the way in."""
