"""Caffe2 NetDefs, binary and text, read without Caffe2."""

from graphkit.formats.netdef.document import REMARKS, read_netdef
from graphkit.formats.netdef.parsing import looks_like_netdef, parse_binary, parse_text

__all__ = ["REMARKS", "looks_like_netdef", "parse_binary", "parse_text", "read_netdef"]
