"""Gives each Constant the kind of value that its printed type calls for: `1` may be an int, a float or a tensor."""

import math

from graphkit.formats.jit.literals import Boxed, Inline, Literal, as_array, as_float
from graphkit.formats.jit.parser import Block
from graphkit.formats.jit.printed_types import is_number
from graphkit.formats.remarks import about_values
from graphkit.ir import Remark, ValueInfo


def settle_constants(graph: Block) -> list[Remark]:
    rounded, untyped = [], []
    for statement in graph.all_statements(subgraphs=True):
        value = statement.attributes.get("value")
        if value is None or len(statement.outputs) != 1:
            continue
        output = statement.outputs[0]
        if isinstance(value, Boxed | Inline) and value.rounded:
            rounded.append(output.name)
        if statement.op == "Constant":
            if isinstance(value, Boxed) and output.type.dtype is None and not is_number(output.spelling):
                untyped.append(output.name)
            statement.attributes["value"] = _as_declared(value, output)
    inexact = "TorchScript IR rounds {} to 4 decimals or 6 digits, so results can differ from PyTorch's"
    guessed = "the TorchScript IR gives no type for {}; a whole number is taken as an int64 scalar, others as float64"
    return [*about_values("rounded-constant", inexact, rounded), *about_values("untyped-constant", guessed, untyped)]


def _as_declared(value: Literal, declared: ValueInfo) -> Literal:
    spelling = declared.spelling.rstrip("?")
    if is_number(spelling.removesuffix("[]")):
        if isinstance(value, Boxed):  # In mid-2018 numbers and their lists were still stored as tensors.
            value = (value.number,) if spelling.endswith("[]") else value.number
        elif isinstance(value, Inline):
            value = tuple(value.array.reshape(-1).tolist())
        return as_float(value) if spelling == ("float[]" if isinstance(value, tuple) else "float") else value
    if not isinstance(value, Boxed):
        return value
    dtype = declared.type.dtype or ("int64" if isinstance(value.number, int) else "float64")
    if math.isnan(value.number) and "float" not in dtype:
        dtype = "float64"
    return Inline(as_array([value.number], dtype).reshape((1,) * (declared.type.rank or 0)))
