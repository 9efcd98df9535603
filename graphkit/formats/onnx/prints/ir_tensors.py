"""The numbers that onnx_ir shows of a small tensor: a Python list, or the `repr` of a NumPy array or a torch tensor."""

import math
import re
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

import numpy as np

from graphkit.formats.onnx.prints.scanning import NUMBER, QUOTED, number_of, unquote
from graphkit.ir import Tensor, dtypes
from graphkit.limits import MAX_RANK

_ITEM = re.compile(rf"({QUOTED})|(True|False)|({NUMBER})(?: *+({NUMBER}))?+(j)?+|[\s,()\[\]]++|(.)")
# What follows the numbers are keywords such as `dtype=`.
_REPR = re.compile(
    rf"(?:Parameter containing:\s*+)?(?:(array|tensor)\(|(?=\[))((?:{QUOTED}|(?!,\s*+\w++=)[^'\"])*+)(.*)", re.DOTALL
)
_STORED_AS = re.compile(r"dtype=(?:torch\.)?(u?int\d+)")


class Shown(NamedTuple):
    """A tensor whose print may have no numbers, or rounded ones."""

    tensor: Tensor
    rounded: bool = False


def from_repr(text: str, bare: Tensor) -> Shown:
    """`text` is what stands in the brackets of `Tensor<FLOAT,[2]>(...)`."""
    found = _REPR.match(text)
    if found is None or (dtypes.is_float(bare.dtype) and _STORED_AS.search(found[3])):
        return Shown(bare)
    tensor = from_list(found[2], bare)
    is_inexact = dtypes.is_float(bare.dtype) or str(bare.dtype).startswith("complex")
    if tensor is bare or not is_inexact:
        return Shown(tensor)
    numbers = [number for number in re.findall(NUMBER, found[2]) if number[-1] not in "fn"]
    if found[1] == "tensor":  # It shows four decimals, or none if all its numbers are whole.
        return Shown(tensor, not all(number.endswith(".") for number in numbers))
    return Shown(tensor, not all(_is_exact(number, str(bare.dtype)) for number in numbers))


def _is_exact(number: str, dtype: str) -> bool:
    """NumPy shows eight decimals and drops the zeros at their end, so that 0.5 may be a float64 near it."""
    if dtype in ("float64", "complex128"):
        return float(number) == 0
    try:
        with np.errstate(over="ignore"):
            return Decimal(number) == Decimal(float(np.float32(number)))
    except InvalidOperation:
        return False


def from_list(text: str, bare: Tensor) -> Tensor:
    """`bare` with the numbers in `text`; as it is unless those are all there and fit."""
    items: list[object] = []
    for string, truth, real, imaginary, is_complex, other in _ITEM.findall(text):
        if other:  # Such as the dots of an abridged array.
            return bare
        if string:
            items.append(unquote(string).encode("utf-8", "surrogateescape"))
        elif is_complex:
            items.append(complex(float(real), float(imaginary)) if imaginary else complex(0, float(real)))
        elif truth or real:
            items.append(truth == "True" if truth else number_of(real))
    if bare.dtype is None or len(bare.shape) > MAX_RANK or len(items) != math.prod(bare.shape):
        return bare
    allowed = bytes if bare.dtype == "object" else int if dtypes.is_integer(bare.dtype) else int | float | complex
    if not all(isinstance(item, allowed) for item in items):
        return bare
    try:
        with np.errstate(all="ignore"):
            return Tensor.of(np.array(items, dtypes.to_numpy(bare.dtype)).reshape(bare.shape), name=bare.name)
    except (TypeError, ValueError, OverflowError):
        return bare
