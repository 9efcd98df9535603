"""A torch.fx program as plain data. Archives, prints and live objects are all read into this one form."""

import builtins
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from graphkit.ir import Remark, Tensor, ValueInfo

_HOMES = {"_operator": "operator", "torch._VariableFunctionsClass": "torch"}


@dataclass(frozen=True, slots=True)
class Ref:
    """The value of a placeholder or of an earlier call in the same body."""

    name: str


@dataclass(frozen=True, slots=True)
class Named:
    """One of torch's named things, spelled as torch prints it, less the `torch.`.

    A "dtype" is "float32" (never "float"), a "device" "cuda:0", a "layout" "strided", a "memory_format"
    "channels_last", an "operator" "aten.add.Tensor". What is "opaque" is only text to show.
    """

    kind: Literal["dtype", "device", "layout", "memory_format", "operator", "opaque"]
    text: str


# Also `...` and a slice of arguments, which only graphs above ATen hold. Lists and tuples are both tuples.
Argument: TypeAlias = (
    "Ref | Named | Body | bool | int | float | complex | str | tuple[Argument, ...] | dict[str, Argument] | object"
)


@dataclass(frozen=True, slots=True)
class Target:
    """What a call calls.

    | kind | namespace | name | overload |
    |---|---|---|---|
    | "operator" | "aten", "higher_order", "prims", a user's | "add", "cond" | "Tensor", "default"; "" if unstated |
    | "function" | "operator", "math", "builtins", "torch", "torch.nn.functional", ... | "getitem", "relu" | |
    | "method" | | "view"; the receiver is the first argument | |
    | "module" | | the submodule's path, "layer1.0.conv" | |
    """

    kind: Literal["operator", "function", "method", "module"]
    namespace: str
    name: str
    overload: str = ""


GETITEM = Target("function", "operator", "getitem")


def target_of(qualified_name: str) -> Target:
    """From a name such as "torch.ops.aten.add.Tensor", "_operator.mul" or "len"."""
    parts = qualified_name.split(".")
    match parts[2:] if parts[:2] in (["torch", "ops"], ["torch", "_ops"]) else parts if parts[0] == "aten" else []:
        case [namespace, name, *overload]:
            return Target("operator", namespace, name, ".".join(overload))
    home, _, name = qualified_name.rpartition(".")
    if home == "torch.Tensor":
        return Target("method", "", name)
    return Target("function", _HOMES.get(home, home) or ("builtins" if hasattr(builtins, name) else ""), name)


@dataclass(frozen=True, slots=True)
class Call:
    """It has one value, `name`. As in torch.fx, several results are one tuple, which calls of GETITEM take apart.

    Arguments that keep their defaults may be missing. Any argument of an operator may come by its name in the schema.
    `modules` are the path and class of each module that the call lies in, outermost first; a class may be "".
    `stack_trace` is Python's traceback text, outermost frame first.
    """

    name: str
    target: Target
    args: tuple[Argument, ...] = ()
    kwargs: Mapping[str, Argument] = field(default_factory=dict)
    modules: tuple[tuple[str, str], ...] = ()
    stack_trace: str = ""

    @property
    def reads(self) -> Iterator[str]:
        return names_read((*self.args, *self.kwargs.values()))


def names_read(argument: Argument) -> Iterator[str]:
    match argument:
        case Ref(name):
            yield name
        case tuple():
            for item in argument:
                yield from names_read(item)
        case dict():
            yield from names_read(tuple(argument.values()))
        case slice():
            yield from names_read((argument.start, argument.stop, argument.step))


def mapped(argument: Argument, change: Callable[[Ref], Argument]) -> Argument:
    """With each Ref in it changed."""
    match argument:
        case Ref():
            return change(argument)
        case tuple():
            return tuple([mapped(item, change) for item in argument])
        case dict():
            return {key: mapped(item, change) for key, item in argument.items()}
        case slice():
            return slice(*(mapped(part, change) for part in (argument.start, argument.stop, argument.step)))
    return argument


@dataclass(frozen=True, slots=True, eq=False)
class Body:
    """One graph. A nested one reads nothing from outside, and its names may repeat those of other bodies.

    `outputs` is flat.
    `types` holds what the source states. A `spelling` is "Tensor", "int", "float" or "bool"; a number's fact has the
    shape (), and a symbolic int's expression is its one item. A tuple has the spelling "tuple" and `members`.
    """

    name: str
    inputs: tuple[str, ...]
    calls: tuple[Call, ...]
    outputs: tuple[Argument, ...]
    types: Mapping[str, ValueInfo] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Role:
    """What the signature says of an input or an output.

    `kind` is the name of torch's InputKind or OutputKind in lower case: "user_input", "parameter", "buffer",
    "constant_tensor", "custom_obj", "token"; "user_output", "buffer_mutation", "user_input_mutation" and so on.
    An "attribute" is what a graph without a signature reads from its module. `target` is the name in the module.
    """

    kind: str
    target: str = ""

    @property
    def is_weight(self) -> bool:
        return self.kind in ("parameter", "buffer", "constant_tensor", "attribute")


@dataclass(frozen=True, slots=True, eq=False)
class Program:
    """`input_roles` is by name and `output_roles` by position; without one, an input or output is the user's.

    `weights` holds, by input name, the tensors whose numbers the source has; each is named as its input. `constants`
    holds the inputs that export fixed to a Python value. `ranges` bounds symbols; None is no bound.
    `guards` are torch's conditions on the inputs, in Python. `module_classes` names the class of each submodule
    that is known, by its path.
    """

    body: Body
    input_roles: Mapping[str, Role] = field(default_factory=dict)
    output_roles: tuple[Role, ...] = ()
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    constants: Mapping[str, Argument] = field(default_factory=dict)
    ranges: Mapping[str, tuple[int | None, int | None]] = field(default_factory=dict)
    module_classes: Mapping[str, str] = field(default_factory=dict)
    remarks: tuple[Remark, ...] = ()
    guards: tuple[str, ...] = ()
