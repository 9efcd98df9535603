"""Values that TorchScript IR names but does not hold, a module's attributes and large constants, become inputs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from graphkit.formats.jit.literals import OMITTED, Inline
from graphkit.formats.jit.parser import Block, Statement
from graphkit.formats.jit.printed_types import OPAQUE, tuple_members
from graphkit.formats.remarks import about_values
from graphkit.ir import Namespace, Remark, Tensor, ValueInfo
from graphkit.limits import MAX_TRACKED_ELEMENTS

MISSING = object()
# A name is a chain of attributes; without a bound, a long chain's names would take quadratic room.
_LONGEST_PATH = 1000


@dataclass(frozen=True, slots=True)
class Held:
    """What a live object has and its IR lacks. A tensor is a Tensor, named if the module has a name for it.

    `constants` is keyed by value name. `attribute` takes a dotted path and gives MISSING for what it does not know.
    """

    constants: Mapping[str, Any] = field(default_factory=dict)
    attribute: Callable[[str], Any] = lambda path: MISSING


class Supplier:
    """Rewrites `graph` in place so that every such value has a source."""

    def __init__(self, graph: Block, held: Held) -> None:
        self.initializers: dict[str, Tensor] = {}
        self._graph = graph
        self._held = held
        self._inputs = {info.name for info in graph.inputs}
        self._omitted: list[str] = []
        self._training_flags: list[str] = []
        self._names = Namespace(graph.declarations(subgraphs=True))
        self._sources: dict[str, str] = {}
        self._dropped: set[Statement] = set()

    def supply(self) -> list[Remark]:
        declared, self._graph.inputs = self._graph.inputs, []
        self._graph.statements[:0] = [statement for info in declared for statement in self._spread(info)]
        paths = self._attribute_paths()
        self._free_names(paths)
        for statement, path in paths.items():
            self._supply_attribute(statement, path)
        in_main_graph = set(self._graph.all_statements())
        for statement in self._graph.all_statements(subgraphs=True):
            if statement.op == "Constant" and len(statement.outputs) == 1 and statement not in paths:
                self._supply_constant(statement, statement in in_main_graph)
        for block in self._graph.walk():
            block.statements = [statement for statement in block.statements if statement not in self._dropped]
        omitted = "the TorchScript IR leaves out the numbers of {}; each is now an input, which `weights=` can bind"
        flags = "TorchScript IR does not say whether a module is training; {} taken to be False, as after .eval()"
        return [
            *about_values("omitted-constant", omitted, self._omitted, "warning"),
            *about_values("assumed-eval", flags, self._training_flags),
        ]

    def _spread(self, info: ValueInfo) -> Iterator[Statement]:
        """A tuple input becomes an input for each member, `pair.0` and `pair.1`, so that each can be given a type."""
        if not info.type.members:
            self._graph.inputs.append(info)
            return
        optional = "?" if info.spelling.endswith("?") else ""
        parts = [
            ValueInfo(self._names.fresh(f"{info.name}.{place}"), fact, spelling + optional)
            for place, (spelling, fact) in enumerate(zip(tuple_members(info.spelling), info.type.members, strict=False))
        ]
        for part in parts:
            yield from self._spread(part)
        yield Statement([info], "prim", "TupleConstruct", inputs=[part.name for part in parts])

    def _attribute_paths(self) -> dict[Statement, str]:
        """Each read of something other than a submodule, with its name in the state_dict."""
        prefixes = {
            info.name: f"{info.name}." if position else ""
            for position, info in enumerate(self._graph.inputs)
            if info.type == OPAQUE
        }
        paths = {}
        for statement in self._graph.all_statements():
            name = statement.attributes.get("name")
            if statement.op != "GetAttr" or len(statement.inputs) != 1 or len(statement.outputs) != 1:
                continue
            prefix, output = prefixes.get(statement.inputs[0]), statement.outputs[0]
            if prefix is None or not isinstance(name, str) or not name or len(prefix) > _LONGEST_PATH:
                continue
            paths[statement] = prefix + name
            if output.type == OPAQUE:
                prefixes[output.name] = f"{prefix}{name}."
        return paths

    def _free_names(self, paths: Mapping[Statement, str]) -> None:
        """`%weight` may be fc.weight while the module also has a `weight`; the value then gives up its name."""
        own = {path for statement, path in paths.items() if statement.outputs[0].name == path}
        wanted = {path for statement, path in paths.items() if statement.outputs[0].type != OPAQUE}
        renamed = {path: self._names.fresh(path) for path in sorted(wanted - own - self._inputs) if path in self._names}
        for block in self._graph.walk() if renamed else ():
            block.inputs = [replace(info, name=renamed.get(info.name, info.name)) for info in block.inputs]
            block.results = [renamed.get(name, name) for name in block.results]
            for statement in block.statements:
                statement.inputs = [renamed.get(name, name) for name in statement.inputs]
                statement.outputs = [replace(i, name=renamed.get(i.name, i.name)) for i in statement.outputs]

    def _supply_attribute(self, statement: Statement, path: str) -> None:
        output, value = statement.outputs[0], self._held.attribute(path)
        if value is MISSING and output.spelling == "bool" and path.rpartition(".")[2] == "training":
            self._training_flags.append(output.name)
            value = False
        if isinstance(value, Tensor) or (value is MISSING and "opaque" not in output.type.container):
            source = self._source(path, output, value)
            statement.inputs.append(source)
            if source == output.name:
                self._dropped.add(statement)
        elif value is not MISSING:
            self._become(statement, value, path)

    def _source(self, path: str, declared: ValueInfo, tensor: Any) -> str:
        if path not in self._sources:
            name = self._sources[path] = self._names.fresh(f"self.{path}") if path in self._inputs else path
            if isinstance(tensor, Tensor):
                self.initializers[name] = replace(tensor, name=name)
            else:
                self._graph.inputs.append(replace(declared, name=name))
        return self._sources[path]

    def _become(self, statement: Statement, value: Any, path: str) -> None:
        """Turns the statement into the constant, or the list of tensors, that the live object holds."""
        statement.inputs, statement.attributes = [], {}
        if isinstance(value, list | tuple) and any(isinstance(item, Tensor) for item in value):
            statement.op = "ListConstruct"
            statement.inputs = [
                self._source(item.name or self._names.fresh(f"{path}.{position}"), statement.outputs[0], item)
                for position, item in enumerate(value)
            ]
            return
        statement.op = "Constant"
        if statement.outputs[0].type.members:
            statement.attributes["value"] = repr(value)
        elif value is not None:
            statement.attributes["value"] = tuple(value) if isinstance(value, list | tuple) else value

    def _supply_constant(self, statement: Statement, in_main_graph: bool) -> None:
        output = statement.outputs[0]
        exact = self._held.constants.get(output.name) if in_main_graph else None
        if isinstance(exact, list):
            self._become(statement, exact, output.name)
        elif exact is not None and exact.size <= MAX_TRACKED_ELEMENTS:
            statement.attributes["value"] = Inline(np.asarray(exact.numpy()))
        elif exact is not None:
            self.initializers[output.name] = replace(exact, name=output.name)
            self._dropped.add(statement)
        elif statement.attributes.get("value") in OMITTED and output.type != OPAQUE:
            name = output.name if in_main_graph else self._names.fresh(output.name)
            self._graph.inputs.append(ValueInfo(name, output.type, output.spelling))
            self._omitted.append(name)
            if in_main_graph:
                self._dropped.add(statement)
            else:
                statement.inputs = [name]
