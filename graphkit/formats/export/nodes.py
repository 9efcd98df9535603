"""torch.fx's own six kinds of node, which prints and live graphs list, made into a Program."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Literal

from graphkit.errors import LimitError
from graphkit.formats.export.owners import module_stack, owners_of, placed_by_weights
from graphkit.formats.export.program import Argument, Body, Call, Named, Program, Ref, Role, Target, mapped
from graphkit.ir import Remark, ValueInfo
from graphkit.limits import MAX_NESTING
from graphkit.messages import listed

# What torch calls the graphs that it passes to higher-order operators.
SUBGRAPH_NAME = re.compile(r"(?:\w*graph|submod|submodule|\w*_body|cond_true|cond_false|\w*_fn)(?:_?\d++)++")
_GETATTR = Target("function", "builtins", "getattr")
_GUARDS = Target("module", "", "_guards_fn")  # It checks the inputs of `ExportedProgram.module()`, and gives nothing.
_PREFIXES = {"p_": "parameter", "b_": "buffer", "c_": "constant_tensor"}
_DYNAMO_WEIGHT = re.compile(r"[Ll]_self_((?:modules_\w{1,999}?_)?)(parameter|buffer)s_(\w{1,200})_")


class ListArgument(tuple[Argument, ...]):
    """A list differs from a tuple only as an index: `x[[0, 1]]` is not `x[0, 1]`."""


@dataclass(slots=True)
class FxGraph:
    """A graph as torch.fx lists it. `attributes` gives the path that each get_attr node reads.

    `children` are the graphs of the modules at some of those paths.
    """

    inputs: list[str] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    result: Argument = None
    types: dict[str, ValueInfo] = field(default_factory=dict)
    children: dict[str, "FxGraph"] = field(default_factory=dict)
    # Other names of its inputs, in the graph's own nodes.
    aliases: dict[str, str] = field(default_factory=dict)

    def state(self, info: ValueInfo | None) -> None:
        if info is not None:
            self.types[info.name] = info

    def add(self, kind: Literal["placeholder", "get_attr"], name: str, target: str) -> str:
        """Returns the value's name: for an input, the one that `forward` gives it."""
        if kind == "get_attr":
            self.attributes[name] = target
            return name
        given = target.lstrip("*")
        is_free = given.isidentifier() and given not in self.aliases and name.lower().startswith(given.lower())
        self.inputs.append(given if is_free else name)
        self.aliases[name] = self.aliases[self.inputs[-1]] = self.inputs[-1]
        return self.inputs[-1]


def to_program(
    graph: FxGraph, input_roles: Mapping[str, Role] | None = None, module_classes: Mapping[str, str] | None = None
) -> Program:
    """Without a signature's `input_roles`, weights are told by the names that torch gives them."""
    builder = _Builder(module_classes or {})
    body = builder.body("graph", graph, 0)
    roles = {**(input_roles or _roles_by_name(graph)), **builder.attribute_roles}
    remarks = []
    if builder.omitted:
        message = (
            f"the source names the subgraph {listed(map(repr, builder.omitted))} but leaves it out; "
            "print(exported_program) and module.print_readable() show subgraphs"
        )
        remarks.append(Remark("omitted-subgraph", message, "warning"))
    if not any(call.modules and call.target.kind != "module" for call in body.calls):
        body = placed_by_weights(body, owners_of(roles), builder.classes)
    return Program(body, roles, module_classes=builder.classes, remarks=tuple(remarks))


def _roles_by_name(graph: FxGraph) -> dict[str, Role]:
    roles = {}
    for name in graph.inputs:
        if found := _DYNAMO_WEIGHT.fullmatch(name):
            path = f"_{found[1]}"[:-1].split("_modules_")[1:]
            roles[name] = Role(found[2], ".".join([*path, found[3]]))
    if any(call.target.kind == "operator" for call in graph.calls):
        # An export lists its weights first, and spells `fc.weight` as `p_fc_weight`.
        for name in takewhile(lambda name: name[:2] in _PREFIXES, graph.inputs[:-1]):
            roles[name] = Role(_PREFIXES[name[:2]], name[2:])
    return roles


class _Builder:
    def __init__(self, classes: Mapping[str, str]) -> None:
        self.classes = classes
        self.attribute_roles: dict[str, Role] = {}
        self.omitted: dict[str, None] = {}

    def body(self, name: str, graph: FxGraph, depth: int) -> Body:
        if depth > MAX_NESTING:
            raise LimitError(f"subgraphs are nested more than {MAX_NESTING} deep")
        meanings: dict[str, Argument] = {alias: Ref(name) for alias, name in graph.aliases.items()}
        inputs, calls = list(graph.inputs), []
        passed = {read for call in graph.calls if call.target.namespace == "higher_order" for read in call.reads}
        by_path: dict[str, Argument] = {}
        for node, path in graph.attributes.items():
            if path in by_path:
                pass
            elif path in graph.children:
                by_path[path] = self.body(path, graph.children[path], depth + 1)
            elif node in passed and node not in graph.types and SUBGRAPH_NAME.fullmatch(path):
                by_path[path], self.omitted[path] = Named("opaque", path), None
            elif depth:
                by_path[path] = Ref(node)
                calls.append(Call(node, _GETATTR, (Named("opaque", "self"), path)))
            else:
                by_path[path], self.attribute_roles[node] = Ref(node), Role("attribute", path)
                inputs.append(node)
            meanings[node] = by_path[path]

        def resolved(argument: Argument) -> Argument:
            return mapped(argument, lambda ref: meanings.get(ref.name, ref))

        for call in graph.calls:
            if call.target != _GUARDS:
                kwargs = {key: resolved(value) for key, value in call.kwargs.items()}
                calls.append(self._in_module(replace(call, args=tuple(map(resolved, _args(call))), kwargs=kwargs)))
        return Body(name, tuple(inputs), tuple(calls), _flat(resolved(graph.result)), graph.types)

    def _in_module(self, call: Call) -> Call:
        if call.target.kind != "module" or call.modules:
            return call
        return replace(call, modules=module_stack(call.target.name, self.classes))


def _args(call: Call) -> tuple[Argument, ...]:
    match call.args:
        case [whole, ListArgument() as index, *rest] if call.target.name in ("getitem", "setitem"):
            return whole, (index,), *rest
    return call.args


def _flat(result: Argument) -> tuple[Argument, ...]:
    if isinstance(result, tuple | dict):
        return tuple(leaf for item in (result.values() if isinstance(result, dict) else result) for leaf in _flat(item))
    return (result,)
