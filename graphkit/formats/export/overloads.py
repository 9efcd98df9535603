"""Gives a call's arguments the names of its schema, and finds the overload where the call states none.

A kind is the type of a value as a schema spells it: "Tensor", "int", "int[]", "ScalarType", "tuple"; "" if unknown.
"""

from collections.abc import Mapping
from typing import NamedTuple

from graphkit.formats.export.program import Argument, Call, Named, Ref
from graphkit.ops.aten import REQUIRED, Parameter, Schema, find_schema, schemas

_NUMBERS = ("int", "float", "bool", "Scalar")
_ACCEPTED = {
    **dict.fromkeys(("float", "Scalar"), _NUMBERS),
    "int": ("int", "Scalar"),
    "Device": ("Device", "str"),
}
_NAMED_KINDS = {"dtype": "ScalarType", "device": "Device", "layout": "Layout", "memory_format": "MemoryFormat"}
# What PyTorch's Python functions take for a schema's names.
_SYNONYMS = {"input": "self", "axis": "dim", "keepdims": "keepdim", "split_size_or_sections": "split_size"}


class Bound(NamedTuple):
    """Without a schema, the arguments that came by position are called arg0, arg1 and so on."""

    schema: Schema | None
    arguments: dict[str, Argument]


def kind_of(argument: Argument, kinds: Mapping[str, str]) -> str:
    if isinstance(argument, Ref):
        return kinds.get(argument.name, "")
    if isinstance(argument, Named):
        return _NAMED_KINDS.get(argument.kind, "object")
    return type(argument).__name__


def bind(call: Call, kinds: Mapping[str, str]) -> Bound:
    target = call.target
    if target.kind == "operator" and (target.overload or target.namespace != "aten"):
        schema = find_schema(target.namespace, target.name, target.overload)
        if schema is not None and (named := _named(schema, call.args, call.kwargs)) is not None:
            return Bound(schema, _without_omitted(schema, named))
    elif target.kind == "operator" and (found := matching(target.name, call.args, call.kwargs, kinds)):
        return found
    return Bound(None, {**{f"arg{position}": item for position, item in enumerate(call.args)}, **call.kwargs})


def matching(
    op: str, args: tuple[Argument, ...], kwargs: Mapping[str, Argument], kinds: Mapping[str, str]
) -> Bound | None:
    """The first overload that takes these arguments; failing that, one that takes a number as a tensor."""
    for lenient in (False, True):
        for schema in schemas("aten", op):
            for positional in (args, _gathered(schema, args)):
                named = _named(schema, positional, kwargs)
                if named is not None and all(
                    _fits(item.type, named[item.name], kinds, lenient, item.length)
                    if item.name in named
                    else item.default is not REQUIRED
                    for item in schema.parameters
                ):
                    return Bound(schema, _without_omitted(schema, named))
    return None


def _gathered(schema: Schema, args: tuple[Argument, ...]) -> tuple[Argument, ...]:
    """As in `x.view(2, -1)`: the only list may come as separate arguments."""
    types = [item.type for item in schema.parameters if not item.is_keyword]
    start = len(types) - 1
    return (*args[:start], args[start:]) if types in (["int[]"], ["Tensor", "int[]"]) and args[start:] else args


def _named(schema: Schema, args: tuple[Argument, ...], kwargs: Mapping[str, Argument]) -> dict[str, Argument] | None:
    names = [item.name for item in schema.parameters]
    positional = [item for item in schema.parameters if not item.is_keyword]
    if positional and positional[-1].type.endswith("...") and len(args) >= len(positional) - 1:
        args = (*args[: len(positional) - 1], args[len(positional) - 1 :])
    if len(args) > len(positional):
        return None
    named = dict(zip(names, args, strict=False))
    for key, argument in kwargs.items():
        name = key if key in names else _SYNONYMS.get(key)
        if name not in names or name in named:
            return None
        named[name] = argument
    return {name: named[name] for name in names if name in named}


def _without_omitted(schema: Schema, named: dict[str, Argument]) -> dict[str, Argument]:
    def is_omitted(parameter: Parameter) -> bool:
        is_optional = parameter.type.endswith("?") and parameter.default in (None, REQUIRED)
        return parameter.name not in named or (named[parameter.name] is None and is_optional)

    return {item.name: named[item.name] for item in schema.parameters if not is_omitted(item)}


def _fits(wanted: str, argument: Argument, kinds: Mapping[str, str], lenient: bool, length: int = 0) -> bool:
    if argument is None:
        return wanted.endswith("?")
    wanted, kind = wanted.removesuffix("?"), kind_of(argument, kinds)
    if wanted.endswith("]"):
        member = wanted.rpartition("[")[0]
        if isinstance(argument, tuple):
            return all(_fits(member, part, kinds, lenient) for part in argument)
        is_list = kind in (f"{member.rstrip('?')}[]", "tuple") or (lenient and not kind)
        return is_list or (length > 0 and _fits(member, argument, kinds, lenient))
    if lenient and (not kind or (wanted == "Tensor" and kind in _NUMBERS) or (wanted in _NUMBERS and kind == "Tensor")):
        return True
    return wanted == "t" or (kind or "Tensor") in _ACCEPTED.get(wanted, (wanted,))
