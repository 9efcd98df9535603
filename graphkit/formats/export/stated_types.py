"""Types as torch states them. Sizes are SymPy's text, printed or as `srepr`, which is parsed and never evaluated."""

import ast
import re
import warnings
from collections.abc import Callable, Iterable
from functools import lru_cache, reduce

from graphkit.errors import LimitError
from graphkit.ir import UNKNOWN, Dim, Expr, Fact, ValueInfo, dims, dtypes
from graphkit.limits import MAX_EXPRESSION_SIZE, MAX_RANK, MAX_STATEMENT_BYTES

_LONGEST_SIZE = 60 * MAX_EXPRESSION_SIZE  # `srepr` takes about this many characters for a symbol.
_HIGHEST_POWER = 8
_UNBACKED = re.compile(r"[ui]\d+")  # Sizes that depend on data; `i0` until PyTorch 2.2.
_ANNOTATION = re.compile(r"(?:\w+\()?([a-z]+\d\w*)\[([^\]]*)\]")
_ABBREVIATION = re.compile(r"(bf|[fiuc])(\d+)(e\w+)?")
_FAMILIES = {"bf": "bfloat", "f": "float", "i": "int", "u": "uint", "c": "complex"}
_NUMBER_DTYPES = {"int": "int64", "float": "float64", "bool": "bool"}
_PYTHON_TYPES = {"int": "int", "float": "float", "bool": "bool", "SymInt": "int", "SymFloat": "float"}
_BOOLEAN = re.compile(r"[<>&|~]|^(?:Eq|Ne|And|Or|Not)\(|^(?:True|False)$")
_FLOATING = re.compile(r"^(?:Float\w+|IntTrueDiv|ToFloat|TruncToFloat|RoundDecimal|OpaqueUnaryFn_\w+)\(|\bzu?f\d|\d\.")
_ROUNDED = re.compile(r"ToInt\(|floor\(|ceiling\(")


def parse_python(text: str) -> list[ast.stmt] | None:
    """None for what is no Python, or is nested too deeply to parse."""
    if len(text) > MAX_STATEMENT_BYTES:
        raise LimitError(f"a statement has {len(text):,} characters, over the limit of {MAX_STATEMENT_BYTES:,}")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def parse_expression(text: str) -> ast.expr | None:
    match parse_python(text.strip()):
        case [ast.Expr(value=tree)]:
            return tree
    return None


def tensor_type(name: str, dtype: str | None, shape: Iterable[Dim] | None) -> ValueInfo:
    """`dtype` is torch's name for it. One that ONNX lacks is unknown."""
    sizes = None if shape is None else tuple(None if isinstance(size, int) and size < 0 else size for size in shape)
    fact = Fact(dtype if dtype in dtypes.ALL else None, sizes if len(sizes or ()) <= MAX_RANK else None)
    return ValueInfo(name, fact, "Tensor")


def number_type(name: str, kind: str, size: Dim = None) -> ValueInfo:
    # A number that comes from data may be negative, which no symbol of ours is.
    is_size = isinstance(size, int) or (isinstance(size, Expr) and not any(map(_UNBACKED.fullmatch, size.names)))
    return ValueInfo(name, Fact(_NUMBER_DTYPES[kind], (), (size,) if is_size else None), kind)


def tuple_type(name: str, members: Iterable[ValueInfo | None]) -> ValueInfo:
    facts = tuple(member.type if member else UNKNOWN for member in members)
    return ValueInfo(name, Fact(container=("opaque",), members=facts), "tuple")


def annotated_type(name: str, annotation: str) -> ValueInfo | None:
    """From `f32[s0, 4]`, with or without strides and device, `Sym(2*s0)`, or a Python type."""
    if annotation.startswith("Sym("):
        text = annotation[4:-1]
        if "Piecewise(" in text:  # It holds comparisons, whatever its own type is.
            return None
        if _BOOLEAN.search(text):
            return number_type(name, "bool")
        if _FLOATING.search(text):
            return None if _ROUNDED.search(text) else number_type(name, "float")
        return number_type(name, "int", parse_size(text))
    if found := _ANNOTATION.match(annotation):
        return tensor_type(name, _unabbreviated(found[1]), _shape(found[2]))
    last = annotation.rpartition(".")[2]
    if last in ("Tensor", "Parameter"):
        return tensor_type(name, None, None)
    return number_type(name, _PYTHON_TYPES[last]) if last in _PYTHON_TYPES else None


def _unabbreviated(dtype: str) -> str | None:
    if found := _ABBREVIATION.fullmatch(dtype):
        return _FAMILIES[found[1]] + found[2] + (f"_{found[3]}" if found[3] else "")
    return "bool" if dtype == "b8" else None


@lru_cache(1024)
def _shape(text: str) -> tuple[Dim, ...] | None:
    tree = parse_expression(f"[{text}]") if len(text) <= _LONGEST_SIZE else None
    return tuple(map(_whole_size, tree.elts)) if isinstance(tree, ast.List) else None


@lru_cache(1024)
def parse_size(text: str) -> Dim:
    """None for a size that integer arithmetic cannot express."""
    tree = parse_expression(text) if len(text) <= _LONGEST_SIZE else None
    return None if tree is None else _whole_size(tree)


def _whole_size(tree: ast.expr) -> Dim:
    try:
        return _size(tree)
    except RecursionError:
        return None


def _modulo(dividend: Dim, divisor: Dim) -> Dim:
    return dims.sub(dividend, dims.mul(divisor, dims.floordiv(dividend, divisor)))


def _power(base: Dim, exponent: Dim) -> Dim:
    return dims.product([base] * exponent) if isinstance(exponent, int) and 0 <= exponent <= _HIGHEST_POWER else None


_FOLDS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "Add": dims.add,
    "Sub": dims.sub,
    **dict.fromkeys(("Mul", "Mult"), dims.mul),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), dims.floordiv),
    "CeilDiv": dims.ceildiv,
    **dict.fromkeys(("Mod", "PythonMod"), _modulo),
    **dict.fromkeys(("Pow", "PowByNatural"), _power),
    **dict.fromkeys(("Max", "max"), dims.maximum),
    **dict.fromkeys(("Min", "min"), dims.minimum),
}
_ROUNDINGS = {"floor": "FloorDiv", "FloorToInt": "FloorDiv", "ceiling": "CeilDiv", "CeilToInt": "CeilDiv"}


def _size(tree: ast.expr) -> Dim:
    match tree:
        case ast.Constant(value=int(number)) if not isinstance(number, bool):
            return _countable(number)
        case ast.Name(id=name) | ast.Call(func=ast.Name(id="Symbol"), args=[ast.Constant(value=str(name))]):
            return dims.fresh_symbol(name) if _UNBACKED.fullmatch(name) else dims.symbol(name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return dims.sub(0, _size(operand))
        case ast.BinOp(left=left, op=op, right=right):
            return _fold(type(op).__name__, [left, right])
        case ast.Call(func=ast.Name(id="Integer" | "Identity"), args=[operand]):
            return _size(operand)
        case ast.Call(func=ast.Name(id=name), args=[operand]) if name in _ROUNDINGS:
            return _fold(_ROUNDINGS[name], _quotient(operand))
        case ast.Call(func=ast.Name(id=name), args=operands):
            return _fold(name, operands)
    return None


def _quotient(tree: ast.expr) -> list[ast.expr]:
    match tree:
        case ast.BinOp(left=a, op=ast.Div(), right=b) | ast.Call(func=ast.Name(id="IntTrueDiv"), args=[a, b]):
            return [a, b]
    return []


def _fold(name: str, operands: list[ast.expr]) -> Dim:
    if name not in _FOLDS or len(operands) < 2:
        return None
    return reduce(lambda left, right: _countable(_FOLDS[name](left, right)), map(_size, operands))


def _countable(size: Dim) -> Dim:
    numbers = [size.constant, *(factor for _, factor in size.terms)] if isinstance(size, Expr) else [size or 0]
    return size if all(abs(number) < 2**63 for number in numbers) else None
