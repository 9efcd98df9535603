"""What ATen rules hand each other, and how a node's operands and attributes become a rule's arguments.

A parameter's annotation says what the rule needs: `dim: int` has to be known while lowering, `Size` may be computed
at run time, and `Any` is passed as it is. An argument that has no parameter is refused, so one that cannot change the
result has a parameter too, marked `Ignored`.
"""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from typing import Annotated, Any, TypeAlias

from graphkit.ir import Node
from graphkit.lower import Builder, CannotLower, Malformed, NotKnown, Size, Wire, is_sequence, is_tensor
from graphkit.ops.aten import SCALAR_TYPES

Sizes: TypeAlias = list[Size]
Ints: TypeAlias = list[int]
Tensors: TypeAlias = list[Wire]
Ignored: TypeAlias = Annotated[Any, "cannot change the result"]

MAX_LIST_LENGTH = 10_000

# Until mid-2018, where the result is stored.
_PLACEMENT = ("device", "inplace", "is_cuda", "layout")


@dataclass(frozen=True, slots=True, eq=False)
class Opaque:
    """A module, a function, or another object whose content the IR does not hold."""

    name: str
    spelling: str = ""


def dtype_of(code: Any) -> str | None:
    if code is None:
        return None
    if constant(code) not in SCALAR_TYPES:
        raise CannotLower(f"ONNX has no dtype for PyTorch's number {constant(code)}")
    return SCALAR_TYPES[constant(code)]


def constant(operand: Any, what: str = "an argument") -> Any:
    """The Python number that the operand is."""
    if isinstance(operand, Wire):
        if operand.numbers is None or len(operand.numbers) != 1:
            raise NotKnown(f"{what} is known only at run time, and ONNX needs it to be a constant")
        return operand.numbers[0]
    if not isinstance(operand, int | float):
        raise Malformed(f"{what} is {kind_of(operand)}, not a number")
    return operand


def integer(operand: Any, what: str = "an argument") -> int:
    if not -(2**63) <= (number := constant(operand, what)) < 2**63:
        raise Malformed(f"{what} is {number}, which is no int64")
    return int(number)


def tensor(b: Builder, operand: Any, dtype: str | None = None) -> Wire:
    """A tensor or a number as a Wire, cast to `dtype` if one is given."""
    if isinstance(operand, Wire):
        return b.cast(operand, dtype) if dtype else operand
    if not isinstance(operand, int | float):
        raise Malformed(f"it was given {kind_of(operand)} where it needs a tensor")
    if dtype is None and isinstance(operand, int) and not -(2**63) <= operand < 2**64:
        raise Malformed("it was given an integer of more than 64 bits")
    return b.const(operand, dtype or ("float64" if isinstance(operand, float) else None))


def size(b: Builder, operand: Any) -> Size:
    if not isinstance(operand, Wire) or operand.numbers is not None:
        return integer(operand)
    whole = b.cast(operand, "int64")
    return replace(whole if whole.fact.rank == 0 else b.op("Reshape", whole, []), scalar=True)


def members(b: Builder, operand: Any) -> list[Any]:
    """The items of a list whose length is known."""
    if isinstance(operand, list | tuple):
        return list(operand)
    if not isinstance(operand, Wire):
        raise Malformed(f"it was given {kind_of(operand)} where it needs a list")
    if operand.numbers is not None:
        return list(operand.numbers)
    if is_sequence(operand) or operand.rank != 1 or not isinstance(length := operand.shape[0], int):
        raise NotKnown("the length of a list is known only at run time")
    return [replace(b.op("Gather", operand, index), scalar=True) for index in range(bounded(length))]


def sizes(b: Builder, operand: Any) -> Sizes:
    single = isinstance(operand, int) or (isinstance(operand, Wire) and operand.fact.shape == ())
    return [size(b, item) for item in ([operand] if single else members(b, operand))]


def bounded(length: int) -> int:
    if length > MAX_LIST_LENGTH:
        raise CannotLower(f"it makes {length:,} parts, and the limit is {MAX_LIST_LENGTH:,}")
    return length


def per_axis(values: list[Any], count: int) -> list[Any]:
    """`int[2]` in a schema takes one number for both axes."""
    if len(values) not in (1, count):
        raise Malformed(f"it has {len(values)} numbers for {count} axes")
    return values * count if len(values) == 1 else values


def one_of(value: Any, choices: Collection[Any], what: str) -> None:
    if value not in choices:
        raise Malformed(f"graphkit knows no {what} {value!r}")


def ignore(*operands: Any) -> None:
    """For options that cannot change the result. A tensor among them is an `out=`, which does."""
    if any(is_tensor(operand) and not operand.numbers for operand in operands):
        raise Malformed("it is given a tensor in place of an option; `out=` cannot be converted")


def kind_of(operand: Any) -> str:
    if isinstance(operand, Opaque):
        return f"a {operand.spelling or 'value'} that the graph does not hold"
    return "None" if operand is None else f"a {type(operand).__name__}"


def _text(operand: Any, name: str) -> str:
    if not isinstance(operand, str):
        raise Malformed(f"{name} is {kind_of(operand)}, not a string")
    return operand


_Coercion: TypeAlias = Callable[[Builder, Any, str], Any]
_REQUIRED: dict[Any, _Coercion] = {
    Ignored: lambda b, operand, name: ignore(operand),
    Wire: lambda b, operand, name: tensor(b, operand),
    int: lambda b, operand, name: integer(operand, name),
    float: lambda b, operand, name: float(constant(operand, name)),
    bool: lambda b, operand, name: bool(constant(operand, name)),
    str: lambda b, operand, name: _text(operand, name),
    Size: lambda b, operand, name: size(b, operand),
    Sizes: lambda b, operand, name: sizes(b, operand),
    Ints: lambda b, operand, name: [constant(item, name) for item in sizes(b, operand)],
    Tensors: lambda b, operand, name: [tensor(b, item) for item in members(b, operand)],
}
_OPTIONAL = {annotation | None: coercion for annotation, coercion in _REQUIRED.items()}


@cache
def _signature(function: Callable[..., Any]) -> tuple[dict[str, inspect.Parameter], list[str], str | None]:
    """The rule's named parameters after the builder and the node, those of them with a position, and its `*rest`."""
    parameters = list(inspect.signature(function).parameters.values())[2:]
    named = {item.name: item for item in parameters if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)}
    positional = [name for name, item in named.items() if item.kind != item.KEYWORD_ONLY]
    return named, positional, next((item.name for item in parameters if item.kind == item.VAR_POSITIONAL), None)


def bind(
    b: Builder, function: Callable[..., Any], node: Node, operands: list[Any], attributes: tuple[str, ...]
) -> tuple[list[Any], dict[str, Any]]:
    """Until mid-2018 constant arguments were attributes. They go by name, and the operands fill the other places.

    An attribute is refused unless the rule has a parameter for it or it matches one of `attributes`.
    """
    named, positional, rest = _signature(function)
    given: dict[str, Any] = {}
    for attribute in node.attributes:
        if attribute.name in named:
            given[attribute.name] = list(attribute.value) if isinstance(attribute.value, tuple) else attribute.value
        elif not any(fnmatchcase(attribute.name, pattern) for pattern in (*attributes, *_PLACEMENT)):
            raise CannotLower(f"its attribute {attribute.name!r} is not understood")
    free = [name for name in positional if name not in given]
    given.update(zip(free, operands, strict=False))
    surplus = operands[len(free) :]
    if surplus and rest is None:
        raise Malformed(f"it has {len(operands)} operands, and graphkit knows no such form of it")
    arguments = {}
    for name, parameter in named.items():
        if name not in given and parameter.default is parameter.empty:
            raise Malformed(f"its argument {name!r} is missing")
        operand = given.get(name, parameter.default)
        coercion = _REQUIRED.get(parameter.annotation) or (operand is not None and _OPTIONAL.get(parameter.annotation))
        arguments[name] = coercion(b, operand, f"its argument {name!r}") if coercion else operand
    return [*(arguments.pop(name) for name in positional), *surplus], arguments
