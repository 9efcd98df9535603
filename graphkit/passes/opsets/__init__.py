"""Converts between opsets of the default domain, keeping what the model computes."""

from graphkit.passes.opsets.conversion import OpsetError, change_opset

__all__ = ["OpsetError", "change_opset"]
