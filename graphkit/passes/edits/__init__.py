"""Edits that a user asks for by name. Each takes an analysis and returns a new document."""

from graphkit.passes.edits.attributes import set_attribute
from graphkit.passes.edits.exposure import expose
from graphkit.passes.edits.extraction import extract
from graphkit.passes.edits.lookup import node_reference
from graphkit.passes.edits.rewiring import bypass, rename

__all__ = ["bypass", "expose", "extract", "node_reference", "rename", "set_attribute"]
