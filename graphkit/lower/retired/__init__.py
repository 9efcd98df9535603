"""Operators that ONNX has withdrawn or never had, in the operators that it has."""
