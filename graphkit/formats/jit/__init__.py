"""TorchScript graphs as PyTorch prints them, from 0.3 to today."""

from graphkit.formats.jit.live import read_live
from graphkit.formats.jit.pasted import looks_like_jit
from graphkit.formats.jit.reader import read_jit
from graphkit.formats.jit.remarks import REMARKS

__all__ = ["REMARKS", "looks_like_jit", "read_jit", "read_live"]
