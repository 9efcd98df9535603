"""The values of a node's attributes: numbers, strings, lists and small tensors."""

import math
import re
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from graphkit.formats.jit.printed_types import TORCH_DTYPES
from graphkit.formats.scanner import STRING, Scanner, token
from graphkit.ir import dtypes
from graphkit.limits import MAX_RANK

OMITTED = ("<Tensor>", "[<Tensors>]")


@dataclass(frozen=True, slots=True)
class Boxed:
    """`{3}`: a Scalar, or a tensor of one element whose type and rank are not shown."""

    number: int | float
    rounded: bool


@dataclass(frozen=True, slots=True, eq=False)
class Inline:
    array: np.ndarray
    rounded: bool = False


# What has no other form, such as a type or a tuple, stays the text that was printed.
Literal: TypeAlias = int | float | str | tuple[int | float, ...] | tuple[str, ...] | Boxed | Inline

_NUMBER = r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?|inf|nan)"
_END = r"(?=\s*+[,\]])"
_PLAIN_NUMBER = token(rf"({_NUMBER}){_END}")
_QUOTED = token(rf"(?s:({STRING})){_END}")
_BOXED = token(rf"\{{\s*+({_NUMBER})\s*+\}}{_END}")
_NUMBERS = token(rf"\[((?:\s*+(?:{_NUMBER}|True|False)(?:\s*+,|{_END}))*+)\s*+\]{_END}")
_STRINGS = token(rf"\[((?:\s*+{STRING}\s*+,?)++)\s*+\]{_END}")
_MATRIX_LABEL = r"\(((?:\d{1,3},)++)\.,\.\)\s*+="
_COLUMNS = r"Columns\s\d++\sto\s(?:10|\d)"
_INLINE = token(
    rf"(?P<body>(?:(?:{_MATRIX_LABEL}|{_COLUMNS}|{_NUMBER}|\*)\s*+)*+)"
    r"\[\s*+(?P<type>[\w.\[\]]++)\s*+\{(?P<shape>[\d,\s]*+)\}\s*+\]"
)
_TENSOR_TYPE = re.compile(r"(?:Variable\[|torch\.(?:cuda\.)?)?(?:CPU|CUDA|MPS|XPU)?(\w+?)(?:Type|Tensor)\]?")
_WORDS = re.compile(rf'(?:{STRING}|[^,()\[\]{{}}%"])*+', re.DOTALL)
_NUMERIC = re.compile(r"[-+\d.\s]+")
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


def read_literal(scanner: Scanner) -> Literal:
    start = scanner.position
    try:
        return _read(scanner)
    except ValueError as error:
        raise scanner.error(str(error), start) from error


def _read(scanner: Scanner) -> Literal:
    if found := scanner.take(_PLAIN_NUMBER):
        return _number(found[1])
    if found := scanner.take(_QUOTED):
        return _unquote(found[1])
    if found := scanner.take(_BOXED):
        number = _number(found[1])
        digits = re.sub(r"[eE].*|\D", "", found[1]).lstrip("0")
        return Boxed(number, rounded=isinstance(number, float) and len(digits) == 6)
    if found := scanner.take(_NUMBERS):
        return tuple(map(_number, found[1].replace("True", "1").replace("False", "0").replace(",", " ").split()))
    if found := scanner.take(_STRINGS):
        return tuple(map(_unquote, re.findall(STRING, found[1])))
    if found := scanner.take(_INLINE):
        return _inline(found["body"], found["type"], found["shape"])
    start = scanner.position
    while scanner.take(_WORDS) and scanner.at_bracket("([{"):
        scanner.bracketed()
    text = " ".join(scanner.text[start : scanner.position].split())
    if text.startswith("annotate(") and text.endswith(", [])"):
        return ()
    if _NUMERIC.fullmatch(text.strip("[]{}").replace(",", " ")) and not text.startswith("[["):
        raise ValueError(f"{text[:30]!r} is neither a number nor a list of numbers")
    return OMITTED[0] if "qscheme" in text or "Tensor (undefined)" in text else text


def _number(text: str) -> int | float:
    whole = len(text) <= 20 and text.lstrip("+-").isdigit() and -(2**63) <= int(text) < 2**63
    return int(text) if whole else float(text)


def _unquote(quoted: str) -> str:
    def unescape(found: re.Match[str]) -> str:
        escape = found[1]
        return chr(int(escape, 8)) if len(escape) == 3 else _ESCAPES.get(escape, escape)

    # The printer escapes line breaks, so a bare one was added by wrapping.
    return re.sub(r"\\([01][0-7]{2}|.)", unescape, re.sub(r"\n\s*", " ", quoted[1:-1]))


def _inline(body: str, type_name: str, sizes: str) -> Literal:
    named = _TENSOR_TYPE.fullmatch(type_name)
    dtype = TORCH_DTYPES.get(named[1]) if named else None
    if dtype is None or dtype.startswith("complex"):  # Only the real parts are printed.
        return OMITTED[0]
    shape = tuple(int(size[:19]) for size in sizes.replace(",", " ").split())
    if len(shape) > MAX_RANK:
        raise ValueError(f"a tensor has {len(shape)} dimensions")
    _, *labelled = parts = re.split(_MATRIX_LABEL, re.sub(_COLUMNS, " ", body))
    # The printer steps the first index fastest; sorting by label gives row-major order.
    matrices = sorted(zip(labelled[::2], labelled[1::2], strict=True), key=lambda pair: _indices(pair[0]))
    numbers = [number for text in (parts[0], *(text for _, text in matrices)) for number in _scaled(text)]
    if len(numbers) != math.prod(shape):
        raise ValueError(f"a tensor of shape {list(shape)} is printed with {len(numbers)} numbers")
    rounded = re.search(r"\d[.eE]", body) is not None
    return Inline(as_array(numbers, dtype).reshape(shape), rounded)


def _indices(label: str) -> list[int]:
    return [int(index) for index in label.split(",") if index]


def _scaled(text: str) -> list[float]:
    """The numbers of one matrix; a common factor stands before them, as in `0.01 * 1.5 2.5`."""
    numbers, scale = [], 1.0
    for number, star in re.findall(rf"({_NUMBER})\s*+(\*?)", text):
        if star:
            scale = float(number)
        else:
            numbers.append(float(number) * scale)
    return numbers


def as_array(numbers: list[int | float], dtype: str) -> np.ndarray:
    """Rounding can push the largest integer past its type's range; it is brought back."""
    element = dtypes.to_numpy(dtype)
    if element.kind in "iu":
        bounds = np.iinfo(element)
        numbers = [int(max(bounds.min, min(number, bounds.max))) for number in numbers]
    with np.errstate(over="ignore"):
        return np.array(numbers).astype(element) if element.kind not in "iu" else np.array(numbers, element)


def as_float(value: Literal) -> Literal:
    """A whole float is printed without its point."""
    if isinstance(value, tuple) and not any(isinstance(item, str) for item in value):
        return tuple(map(float, value))
    return float(value) if isinstance(value, int) else value
