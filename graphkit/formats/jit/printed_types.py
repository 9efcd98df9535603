"""What a printed type says about a value."""

import re
from dataclasses import replace
from functools import lru_cache

from graphkit.ir import UNKNOWN, Dim, Fact
from graphkit.limits import MAX_NESTING, MAX_RANK

OPAQUE = Fact(container=("opaque",))
TORCH_DTYPES = {
    "Byte": "uint8",
    "Char": "int8",
    "Short": "int16",
    "Int": "int32",
    "Long": "int64",
    "Half": "float16",
    "Float": "float32",
    "Double": "float64",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
    "Bool": "bool",
    "BFloat16": "bfloat16",
    "UInt16": "uint16",
    "UInt32": "uint32",
    "UInt64": "uint64",
    "Float8_e4m3fn": "float8_e4m3fn",
    "Float8_e5m2": "float8_e5m2",
}
NUMBER_DTYPES: dict[str, str | None] = {
    "int": "int64",
    "SymInt": "int64",
    "float": "float64",
    "bool": "bool",
    "complex": "complex128",
    "Scalar": None,
    "Number": None,
    "number": None,
}
_OTHER_TENSORS = {"", "Dynamic", "UNKNOWN_TYPE", "ComplexHalf", "QInt8", "QUInt8", "QInt32", "QUInt4x2"}
_NAMED = re.compile(r"(\w*)(?:\((.*)\))?")
_FIELD_NAME = re.compile(r"^\w+ : ")
# "3!" is a size whose stride is not contiguous, and "3:12" a size with its stride.
_SIZE = re.compile(r"(\d{1,18})(?:!|:\d+)?|\*?!?(?::\S+)?|SS\(-?\d+\)")


@lru_cache(maxsize=4096)
def fact_of(spelling: str, depth: int = 0) -> Fact:
    """A list of numbers is a vector, and an optional is its content. Raises ValueError for a damaged type."""
    if depth > MAX_NESTING:
        return OPAQUE
    spelling = spelling.rstrip("?")
    if spelling.endswith("[]"):
        element = fact_of(spelling[:-2], depth + 1)
        if spelling[:-2] in NUMBER_DTYPES:
            return Fact(element.dtype, (None,))
        return replace(element, container=("sequence", *element.container), members=None)
    if spelling.startswith("Future[") and spelling.endswith("]"):
        return fact_of(spelling[7:-1], depth + 1)
    if spelling in NUMBER_DTYPES:
        return Fact(NUMBER_DTYPES[spelling], ())
    named = _NAMED.fullmatch(spelling)
    if named is None:
        return OPAQUE
    if members := tuple_members(spelling):
        return replace(OPAQUE, members=tuple(fact_of(member, depth + 1) for member in members))
    return OPAQUE if spelling == "()" else _tensor_fact(named[1], named[2])


def _tensor_fact(name: str, inside: str | None) -> Fact:
    """`inside` is what stands in the brackets of `Float(2, 3, strides=[3, 1])`."""
    element_name = name.removesuffix("Tensor")
    if element_name not in TORCH_DTYPES and element_name not in _OTHER_TENSORS:
        return OPAQUE
    dtype = TORCH_DTYPES.get(element_name)
    sizes = [item for item in _split(inside or "") if "=" not in item]
    if inside is None or len(sizes) > MAX_RANK or (name.endswith("Tensor") and inside and not sizes):
        return Fact(dtype) if dtype else UNKNOWN
    return Fact(dtype, tuple(map(_size, sizes)))


def tuple_members(spelling: str) -> list[str]:
    """The printed types of a tuple's members; none for any other type."""
    spelling = spelling.removeprefix("NamedTuple").rstrip("?")
    if not (spelling.startswith("(") and spelling.endswith(")")):
        return []
    return [_FIELD_NAME.sub("", member) for member in _split(spelling[1:-1])]


def is_number(spelling: str) -> bool:
    """A Python number, which PyTorch promotes otherwise than a tensor of rank 0."""
    return spelling.rstrip("?") in NUMBER_DTYPES


def _size(item: str) -> Dim:
    found = _SIZE.fullmatch(item)
    if found is None:
        raise ValueError(f"{item[:30]!r} is not a size")
    return int(found[1]) if found[1] else None


def _split(listed: str) -> list[str]:
    items, depth, start = [], 0, 0
    for mark in re.finditer(r"[()\[\],]", listed):
        if mark[0] != ",":
            depth += 1 if mark[0] in "([" else -1
        elif depth == 0:
            items.append(listed[start : mark.start()].strip())
            start = mark.end()
    return [*items, listed[start:].strip()] if listed.strip() else []
