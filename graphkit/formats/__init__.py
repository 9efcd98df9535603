"""Bytes and text to the common model, and ONNX graphs back to files."""

from graphkit.formats.loading import load_document, path_of
from graphkit.formats.onnx.saving import save_document

__all__ = ["load_document", "path_of", "save_document"]
