"""Sizes: a number, a symbolic expression, or None where nothing is known.

The functions here take None and pass it on. They also give None for a result that is too large to follow.
"""

import ast
import keyword
import math
import operator
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import TypeAlias

from graphkit.errors import LimitError
from graphkit.ir.expr import Atom, Expr, Size, extreme, highest, lowest, of_atom, substitute
from graphkit.limits import MAX_EXPRESSION_SIZE

__all__ = [
    "Dim",
    "Expr",
    "Shape",
    "add",
    "ceildiv",
    "checksum",
    "dim_param",
    "evaluated",
    "floordiv",
    "fresh_symbol",
    "highest",
    "is_identifier",
    "lowest",
    "maximum",
    "may_be_empty",
    "minimum",
    "mul",
    "parse_size",
    "product",
    "provably_differ",
    "sub",
    "substitute",
    "symbol",
    "total",
]

Dim: TypeAlias = int | Expr | None
Shape: TypeAlias = tuple[Dim, ...]


def is_identifier(name: str) -> bool:
    """Whether the name can stand for itself in a Python expression."""
    reserved = keyword.iskeyword(name) or name in ("min", "max")
    return name.isidentifier() and not reserved and unicodedata.is_normalized("NFKC", name)


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode('utf-8', 'surrogatepass')):08x}"


@lru_cache(4096)
def symbol(name: str) -> Expr:
    """The size, at least 1, that a file or a user calls `name`.

    A name that is no Python identifier prints as one, with a checksum that keeps "a b" apart from "a_b".
    """
    text = name
    if not is_identifier(name):
        words = "_".join(re.findall("[A-Za-z0-9]+", name))
        text = f"{words if words[:1].isalpha() else f'dim{words}'}_{checksum(name)[:6]}"
    return of_atom(Atom("symbol", text, 1, math.inf, name=name))


def fresh_symbol(name: str) -> Expr:
    """A size that depends on data, and so may be 0. `name` is an identifier."""
    return of_atom(Atom("symbol", name, 0, math.inf, name=name))


def may_be_empty(size: Dim) -> Dim:
    """The same size, without the assumption that its symbols are at least 1."""
    if not isinstance(size, Expr):
        return size
    if (atom := size.atom) is not None and atom.kind == "symbol":
        return of_atom(Atom("symbol", atom.text, 0, math.inf, name=atom.name))
    return substitute(size, {name: fresh_symbol(name) for name in size.names})


def dim_param(size: Expr) -> str:
    """How a file spells this size: a symbol's own name, or the expression."""
    atom = size.atom
    return atom.name if atom is not None and atom.kind == "symbol" else str(size)


def _lift(operation: Callable[[Size, Size], Size]) -> Callable[[Dim, Dim], Dim]:
    def lifted(left: Dim, right: Dim) -> Dim:
        if left is None or right is None:
            return None
        try:
            result = operation(left, right)
        except (LimitError, ZeroDivisionError):
            return None
        return None if isinstance(result, Expr) and result.size > MAX_EXPRESSION_SIZE else result

    return lifted


add = _lift(operator.add)
sub = _lift(operator.sub)
mul = _lift(operator.mul)
floordiv = _lift(operator.floordiv)
ceildiv = _lift(lambda dividend, divisor: -(-dividend // divisor))
minimum = _lift(lambda a, b: min(a, b) if isinstance(a, int) and isinstance(b, int) else extreme("min", a, b))
maximum = _lift(lambda a, b: max(a, b) if isinstance(a, int) and isinstance(b, int) else extreme("max", a, b))


def evaluated(size: Dim, sizes: Mapping[str, Size]) -> Dim:
    """With sizes for some symbols; None where that divides by zero."""
    try:
        return size and substitute(size, sizes)
    except ZeroDivisionError:
        return None


def total(sizes: Iterable[Dim]) -> Dim:
    result: Dim = 0
    for size in sizes:
        result = add(result, size)
    return result


def product(sizes: Iterable[Dim]) -> Dim:
    number = 1
    symbolic: Dim = 1
    for size in sizes:
        if isinstance(size, int):
            number *= size
        else:
            symbolic = mul(symbolic, size)
    return mul(symbolic, number) if number else 0


def provably_differ(left: Dim, right: Dim) -> bool:
    """True only if no values of the symbols make the two equal."""
    if left is None or right is None or left == right:
        return False
    gap = left - right
    if isinstance(gap, int):
        return gap != 0
    if gap.constant % math.gcd(*(factor for _, factor in gap.terms)):
        return True
    # An input may have an empty axis, such as a cache on the first step; only a multiple of the same size counts.
    if isinstance(left, Expr) and isinstance(right, Expr) and left.symbols == right.symbols:
        return lowest(gap) > 0 or highest(gap) < 0
    return False


_OPERATORS: dict[type, Callable[[Dim, Dim], Dim]] = {
    ast.Add: add,
    ast.Sub: sub,
    ast.Mult: mul,
    ast.FloorDiv: floordiv,
    ast.Mod: _lift(operator.mod),
}
_EXPRESSION = re.compile(r"[\w\s+\-*/%(),]{1,400}")


def may_stretch(shape: Shape, target: Shape) -> bool:
    """Whether nothing proves that `shape` cannot be broadcast to `target`, which does not stretch."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and not any(provably_differ(a, b) and provably_differ(a, 1) for a, b in pairs)


def parse_size(text: str, known: Mapping[str, Size] | None = None) -> Dim:
    """Reads what `str()` of a size prints. None for any other text, and for a name that `known` leaves out."""
    if not _EXPRESSION.fullmatch(text) or re.search(r"\b\d+[^\W\d]", text):
        return None
    try:
        return _read(ast.parse(text.strip(), mode="eval").body, known)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _read(tree: ast.expr, known: Mapping[str, Size] | None) -> Dim:
    match tree:
        case ast.Constant(value=int(number)) if not isinstance(number, bool):
            return number
        case ast.Name(id=name):
            return symbol(name) if known is None else known.get(name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return sub(0, _read(operand, known))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_read(left, known), _read(right, known))
        case ast.Call(func=ast.Name(id="min" | "max" as name), args=[first, *others], keywords=[]):
            result = _read(first, known)
            for other in others:
                result = (minimum if name == "min" else maximum)(result, _read(other, known))
            return result
    return None
