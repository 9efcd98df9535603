"""How a call's arguments sit on a node, and how they are read back.

A value is an operand, and the detail "operands" names the parameter of each. A literal is an attribute under its
parameter's name. What no plain attribute can hold is text in Python's spelling, with `_` for each operand in it:
`size="[_, -1]"`, `index="[:, 1:_, None]"`. Text in `<>` stands for an object that is only shown.
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from graphkit.errors import GraphkitError
from graphkit.formats.export.program import Argument, Body, Named, Ref, names_read
from graphkit.ir import Attribute, Graph, Node

OPERANDS = "operands"
_SPELLED = ("[", "(", "'", '"', "<", "None")
_WORDS = {"inf": float("inf"), "nan": float("nan")}


class Shown(NamedTuple):
    """An object of which the node holds only this text."""

    text: str


class Placed(NamedTuple):
    inputs: tuple[str, ...]
    attributes: tuple[Attribute, ...]
    details: tuple[tuple[str, str], ...]


def place(arguments: Mapping[str, Argument], graph_of: Callable[[Body], Graph]) -> Placed:
    operands: list[tuple[str, str]] = []
    attributes = []
    for name, argument in arguments.items():
        if isinstance(argument, Ref):
            operands.append((name, argument.name))
            continue
        operands += [(f"{name}[{count}]", value) for count, value in enumerate(names_read(argument))]
        if isinstance(argument, Body):
            attributes.append(Attribute.of(name, graph_of(argument)))
        elif not (isinstance(argument, tuple) and argument and all(isinstance(part, Ref) for part in argument)):
            attributes.append(literal_attribute(name, argument))
    details = ((OPERANDS, ", ".join(role for role, _ in operands)),) if operands else ()
    return Placed(tuple(value for _, value in operands), tuple(attributes), details)


def literal_attribute(name: str, argument: Argument) -> Attribute:
    """A bool stays one, so that it shows and promotes as one."""
    if isinstance(argument, int | float):
        return Attribute(name, "float" if isinstance(argument, float) else "int", argument)
    if isinstance(argument, tuple) and all(isinstance(part, int) for part in argument):
        return Attribute(name, "ints", argument)
    if isinstance(argument, tuple) and all(isinstance(part, float) for part in argument):
        return Attribute(name, "floats", argument)
    if isinstance(argument, Named) and argument.kind != "opaque":
        argument = argument.text
    if isinstance(argument, str) and not argument.startswith(_SPELLED):
        return Attribute(name, "string", argument)
    text = f"({argument.real!r}+{argument.imag!r}j)" if isinstance(argument, complex) else _spelled(argument)
    return Attribute(name, "string", text if text.startswith(_SPELLED) else f"<{text}>")


def _spelled(argument: Argument) -> str:
    if isinstance(argument, tuple):
        return f"[{', '.join(map(_spelled, argument))}]"
    if isinstance(argument, slice):
        bounds = (argument.start, argument.stop, argument.step)
        return ":".join("" if bound is None else _spelled(bound) for bound in bounds).removesuffix(":")
    if isinstance(argument, dict):
        return f"{{{', '.join(f'{key!r}: {_spelled(part)}' for key, part in argument.items())}}}"
    if isinstance(argument, Named):
        return f"<{argument.text}>" if argument.kind == "opaque" else repr(argument.text)
    if isinstance(argument, Body):
        return f"<{argument.name}>"
    return "_" if isinstance(argument, Ref) else "..." if argument is ... else repr(argument)


def operand_roles(node: Node) -> list[str]:
    """The parameter of each operand; none for a node that an edit made, or of another format."""
    roles = node.detail(OPERANDS).split(", ")
    return roles if roles[0] and len(roles) == len(node.inputs) else []


def arguments_of(node: Node, operands: Sequence[Any]) -> dict[str, Any]:
    """By parameter, with `operands` in the places of the node's inputs. Lists and tuples are lists."""
    roles = operand_roles(node) or [f"arg{position}" for position in range(len(operands))]
    found: dict[str, Any] = {}
    members = defaultdict(list)
    for role, operand in zip(roles, operands, strict=True):
        name, in_list, _ = role.partition("[")
        members[name].append(operand)
        found[name] = members[name] if in_list else operand
    for attribute in node.attributes:
        found[attribute.name] = _read(attribute, iter(members[attribute.name]))
    return found


def _read(attribute: Attribute, operands: Iterator[Any]) -> Any:
    held = attribute.value
    if not isinstance(held, str) or not held.startswith(_SPELLED):
        return list(held) if isinstance(held, tuple) else held
    try:
        if not held.startswith("[") or held == "[]":
            return _value(ast.parse(held, mode="eval").body, operands)
        tree = ast.parse(f"_{held[:-1]},]", mode="eval").body  # Only a subscript may hold slices.
        return _value(tree.slice if isinstance(tree, ast.Subscript) else tree, operands)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return Shown(held)
    except StopIteration:
        raise GraphkitError(f"its argument {attribute.name!r} has more `_` than the node has operands for") from None


def _value(tree: ast.expr | None, operands: Iterator[Any]) -> Any:
    match tree:
        case None:
            return None
        case ast.Constant(value=value) if not isinstance(value, complex | bytes):
            return value
        case ast.Name(id="_"):
            return next(operands)
        case ast.Name(id=word) if word in _WORDS:
            return _WORDS[word]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand, operands)
        case ast.BinOp(left=real, op=ast.Add(), right=imag):
            return complex(ast.literal_eval(real)) + ast.literal_eval(imag)
        case ast.List(elts=parts) | ast.Tuple(elts=parts):
            return [_value(part, operands) for part in parts]
        case ast.Slice(lower=start, upper=stop, step=step):
            return slice(*[_value(bound, operands) for bound in (start, stop, step)])
    raise ValueError
