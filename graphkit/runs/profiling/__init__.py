"""Measured time and activation memory of each node, from onnxruntime's profiler."""

from graphkit.runs.profiling.profiler import profile
from graphkit.runs.profiling.profiles import Profile

__all__ = ["Profile", "profile"]
