"""Arguments as Python spells them, read from the syntax tree. Nothing is evaluated."""

import ast
import math

from graphkit.errors import LimitError
from graphkit.formats.export.nodes import ListArgument
from graphkit.formats.export.program import Argument, Named, Ref
from graphkit.ir import dtypes
from graphkit.limits import MAX_NESTING

_WORDS = {"inf": math.inf, "nan": math.nan, "Ellipsis": ...}
_LAYOUTS = ("strided", "jagged", "_mkldnn", "sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc")
_MEMORY_FORMATS = ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d")
_DTYPE_ALIASES = {"float": "float32", "double": "float64", "half": "float16", "long": "int64", "int": "int32"}
_LONGEST_OPAQUE = 200


class UnreadableError(Exception):
    """Python that torch.fx does not write. The reader adds where it stands."""


def dotted(tree: ast.expr) -> list[str]:
    """The parts of `a.b.c`, in which fx writes `getattr(b, "0")` for a part that is no identifier. Else none."""
    parts: list[str] = []
    while True:
        match tree:
            case ast.Name(id=name):
                return [name, *reversed(parts)]
            case (
                ast.Attribute(value=inner, attr=name)
                | ast.Call(func=ast.Name(id="getattr"), args=[inner, ast.Constant(value=str(name))])
            ):
                tree = inner
                parts.append(name)
            case _:
                return []


def named(text: str) -> Named:
    """What torch prints as `torch.float32`, `torch.strided` or `torch.ops.aten.add.Tensor`."""
    name = text.removeprefix("torch.")
    if text.startswith(("torch.ops.", "aten.")):
        return Named("operator", name.removeprefix("ops."))
    if name != text and (dtype := _DTYPE_ALIASES.get(name, name)) in dtypes.ALL:
        return Named("dtype", dtype)
    if name in _LAYOUTS:
        return Named("layout", name)
    return Named("memory_format", name) if name in _MEMORY_FORMATS else Named("opaque", text[:_LONGEST_OPAQUE])


def argument(tree: ast.expr, depth: int = 0) -> Argument:
    if depth > MAX_NESTING:
        raise LimitError(f"an argument is nested more than {MAX_NESTING} deep")
    match tree:
        case ast.Name(id=name):
            return _WORDS[name] if name in _WORDS else Ref(name)
        case ast.Constant(value=str(text)):
            return text.encode("utf-8", "replace").decode()
        case ast.Constant(value=value) if not isinstance(value, bytes):
            return value
        case ast.Tuple(elts=items) | ast.List(elts=items):
            members = [argument(item, depth + 1) for item in items]
            return ListArgument(members) if isinstance(tree, ast.List) else tuple(members)
        case ast.Dict(keys=keys, values=values) if all(isinstance(key, ast.Constant) for key in keys):
            pairs = zip(keys, values, strict=True)
            return {str(argument(key)): argument(value, depth + 1) for key, value in pairs if key}
        case ast.Slice(lower=start, upper=stop, step=step):
            return slice(*(part and argument(part, depth + 1) for part in (start, stop, step)))
        case ast.Call(func=function, args=args, keywords=keywords) if parts := dotted(function):
            options = {word.arg: argument(word.value, depth + 1) for word in keywords}
            return _constructed(".".join(parts), [argument(item, depth + 1) for item in args], options)
        case ast.Attribute() if parts := dotted(tree):
            return named(".".join(parts))
    return _number(tree, depth)


def _number(tree: ast.expr, depth: int) -> Argument:
    match tree:
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            if isinstance(number := argument(operand, depth + 1), int | float | complex):
                return -number
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() as sign, right=ast.Constant(value=complex() as imaginary)):
            if isinstance(real := argument(left, depth + 1), int | float) and not 1e308 < abs(real) < math.inf:
                return real + imaginary if isinstance(sign, ast.Add) else real - imaginary
    raise UnreadableError("an argument is computed in place, which torch.fx never writes")


def _constructed(name: str, args: list[Argument], options: dict[str | None, Argument]) -> Argument:
    match name, args:
        case "slice", [start, stop, step]:
            return slice(start, stop, step)
        case "device" | "torch.device", [] | [_]:
            kind, index = options.get("type", *args[:1]), options.get("index")
            return Named("device", f"{kind}" if index is None else f"{kind}:{index}")
        case "torch.Size", [tuple(sizes)]:
            return sizes
    if any(isinstance(item, Ref) for item in (*args, *options.values())):
        if name.startswith("torch.") or name.islower():
            raise UnreadableError("one call stands inside another, which torch.fx never writes")
        return (*args, *options.values())  # A named tuple.
    return Named("opaque", f"{name[:_LONGEST_OPAQUE]}(...)")
