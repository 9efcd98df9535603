"""Operators that ONNX has withdrawn get their facts from their lowering."""

from graphkit.infer.call import Call
from graphkit.ir import Fact


def infer_by_lowering(call: Call) -> list[Fact] | None:
    """None if there is no lowering for the operator."""
    return None
