"""A whole PyTorch or Caffe2 graph as an ONNX one."""

from graphkit.convert.conversion import Converted, convert

__all__ = ["Converted", "convert"]
