"""Converts between opsets of the default domain, without changing what the model computes."""

from graphkit.rewrite.opsets.conversion import OpsetError, change_opset

__all__ = ["OpsetError", "change_opset"]
