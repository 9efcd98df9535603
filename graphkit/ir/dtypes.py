"""Element types, spelled as NumPy names: "float32", "bool", "bfloat16", and "object" for strings."""

from functools import cache

import numpy as np
from onnx import TensorProto, __version__, helper

_NUMPY = {code: helper.tensor_dtype_to_np_dtype(code) for code in helper.get_all_tensor_dtypes()}
_NAMES = {code: dtype.name for code, dtype in _NUMPY.items()}
_CODES = {name: code for code, name in _NAMES.items()}
_SUB_BYTE_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4": 4, "float6": 6}

ALL = frozenset(_CODES)


def from_onnx(code: int) -> str | None:
    """None for UNDEFINED and for codes that the installed onnx does not know."""
    return _NAMES.get(code)


def newer_type(code: int) -> str:
    """What to say of a code that a later onnx may have given out, else ""."""
    if not max(_NAMES) < code <= max(_NAMES) + 16:
        return ""
    return f"the element type {code}, which onnx {__version__} does not know; upgrade onnx"


def to_onnx(dtype: str) -> int:
    return _CODES[dtype]


def to_numpy(dtype: str) -> np.dtype:
    return _NUMPY[_CODES[dtype]]


def schema_name(dtype: str) -> str:
    """As ONNX's schemas spell it inside `tensor(...)`: "float", "double", "string"."""
    return TensorProto.DataType.Name(_CODES[dtype]).lower()


@cache
def bits(dtype: str) -> int:
    """The stored width of one element; ONNX packs the narrow types."""
    return _SUB_BYTE_BITS.get(dtype.partition("_")[0]) or to_numpy(dtype).itemsize * 8


def is_float(dtype: str | None) -> bool:
    return dtype is not None and "float" in dtype


def is_integer(dtype: str | None) -> bool:
    return dtype is not None and "int" in dtype
