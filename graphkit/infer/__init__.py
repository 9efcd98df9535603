"""Shapes, dtypes and small constant values."""
