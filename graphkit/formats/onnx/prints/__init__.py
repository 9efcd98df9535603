"""Texts that show an ONNX graph to people and were not meant to be read back."""
