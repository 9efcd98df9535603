"""Bytes and text to the common model, and ONNX graphs back to files."""
