"""Faults of shape: declarations, shape operands and sizes that an export built in."""
