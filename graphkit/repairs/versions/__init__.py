"""Faults of version: opset imports, the IR version, and operators written for another opset."""
