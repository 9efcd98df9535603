"""Edits that a user asks for by name. Each takes an analysis and returns a new document."""

from graphkit.edits.attributes import set_attribute
from graphkit.edits.exposure import expose
from graphkit.edits.extraction import extract
from graphkit.edits.lookup import node_reference
from graphkit.edits.rewiring import bypass, rename

__all__ = ["bypass", "expose", "extract", "node_reference", "rename", "set_attribute"]
