"""Converts between opsets of the default domain, without changing what the model computes."""
