"""Caffe2 NetDefs, binary and text, read without Caffe2."""
