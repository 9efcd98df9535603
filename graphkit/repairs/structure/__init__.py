"""Faults of structure: order, names, wiring, ports, stored tensors, functions and dead code."""
