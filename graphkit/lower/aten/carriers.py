"""The dtype in which to compute an ONNX operator, where onnxruntime has no kernel for the one that PyTorch used."""

from collections.abc import Mapping
from typing import Any

from graphkit.libraries import onnxruntime_is_before
from graphkit.lower import Builder, CannotLower
from graphkit.lower.aten.state import report_once

# They only move or convert elements, of any type.
_MOVING = {
    *("Cast", "CastLike", "Compress", "Concat", "Flatten", "Gather", "GatherElements", "GatherND", "Identity"),
    *("Reshape", "ScatterElements", "ScatterND", "SequenceConstruct", "SequenceInsert", "Shape", "Slice", "Split"),
    *("Squeeze", "Transpose", "Unsqueeze"),
}
_NO_FLOAT64 = {
    *("Acos", "Acosh", "AffineGrid", "Asin", "Asinh", "Atan", "Atanh", "AveragePool", "Col2Im", "Conv"),
    *("ConvTranspose", "Cosh", "Det", "Elu", "Erf", "GRU", "Gelu", "GlobalAveragePool", "GlobalMaxPool", "HardSigmoid"),
    *("HardSwish", "InstanceNormalization", "LSTM", "LeakyRelu", "MaxRoiPool", "Mish", "PRelu", "RNN", "Resize"),
    *("Selu", "Sinh", "Softplus", "Softsign", "Tan"),
}
_NO_SMALL_INTEGERS = {
    *("Add", "ArgMax", "ArgMin", "Clip", "CumSum", "Einsum", "MatMul", "Max", "Min", "Mul", "Neg", "Pad"),
    *("ReduceMax", "ReduceMin", "ReduceSum", "Relu", "TopK", "Trilu", "Where"),
}
_SMALL_INTEGERS = ("bool", "int8", "int16", "uint8")
_ONLY = {
    "Col2Im": ("float16", "bfloat16", "float32", "float64"),
    "SplitToSequence": ("bool", "float16", "float32", "float64", "int32", "int64"),
}
_COMPARING = {"Max", "Min", "ReduceMax", "ReduceMin", "Sign"}
# PyTorch's operators that apply those to their data. The others use them on sizes and indices, which are small.
_COMPARING_DATA = {
    *("amax", "amin", "aminmax", "clamp", "clamp_max", "clamp_min", "clip", "cummax", "cummin", "max", "maximum"),
    *("min", "minimum", "relu", "sgn", "sign"),
}


def carrier(b: Builder, op: str, dtype: str, attributes: Mapping[str, Any]) -> str:
    if dtype not in _ONLY.get(op, (dtype,)):
        raise CannotLower(f"onnxruntime's {op} does not take {dtype}")
    if attributes.get("reduction"):  # Of a scatter.
        return {"float16": "float32", "bfloat16": "float32", "bool": "int32"}.get(dtype, dtype)
    if dtype == "bfloat16" and op not in _MOVING:
        return "float32"
    if op == "Trilu" and dtype in (*_SMALL_INTEGERS, "int32") and onnxruntime_is_before("1.29"):
        return "int64"
    if dtype == "int64" and op in _COMPARING and _compares_data(b) and onnxruntime_is_before("1.32"):
        reason = f"onnxruntime before 1.32 may compute the {op} of int64 numbers wrongly if they exceed 31 bits"
        report_once(b, "inexact-conversion", reason, "note")
    if dtype in _SMALL_INTEGERS and op in _NO_SMALL_INTEGERS:
        return "int32"
    if dtype == "float64" and (op in _NO_FLOAT64 or (op == "Cos" and onnxruntime_is_before("1.29"))):
        report_once(b, "inexact-conversion", f"onnxruntime has no float64 {op}, so float32 is used", "warning")
        return "float32"
    return dtype


def _compares_data(b: Builder) -> bool:
    return b.node is not None and b.node.domain != "prim" and b.node.op.removesuffix("_") in _COMPARING_DATA
