"""Measured time and activation memory of each node, from onnxruntime's profiler."""

from graphkit.runs.profiling.profiles import Profile, profile

__all__ = ["Profile", "profile"]
