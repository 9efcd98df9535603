"""Caffe2's operators, a family to a file."""
