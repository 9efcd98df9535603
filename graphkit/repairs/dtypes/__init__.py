"""Faults of dtype. `walk` finds them all in one pass; the other modules choose and make the repairs."""
