"""A copy of a model in which a tag names each node and value, so that the runtime's names can be traced back.

Local functions are inlined, since the runtime would inline them under names that do not tell one call from another.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from graphkit.errors import GraphkitError, LimitError
from graphkit.ir import Attribute, Function, Graph, Node, Scope, Value, ValueInfo, Wiring, map_subgraphs
from graphkit.ir.editor import bind_attributes
from graphkit.limits import MAX_NESTING, MAX_NODES
from graphkit.runtime.kernels import runtime_schemas

NODE_TAG, VALUE_TAG = re.compile(r"gk\d+n"), re.compile(r"gk\d+v")


@dataclass(frozen=True, slots=True)
class _Context:
    """The main graph, or one call of a function. `around` are the calls, Loops and Ifs that lead here."""

    tags: dict[Value, str] = field(default_factory=dict)
    bindings: Mapping[str, Attribute] | None = None
    around: tuple[Node, ...] = ()


class Tagged:
    """`paths` has, for each node's tag, the nodes that enclose the original and then the original itself."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring, source = wiring, wiring.document
        self.paths: dict[str, tuple[Node, ...]] = {}
        self.values: dict[str, Value] = {}
        self._opsets = dict(source.opsets)
        context = _Context()
        graph = self._graph(wiring.main, context)
        self.inputs = {value.name: context.tags[value] for value in wiring.main.inputs}
        functions = source.functions if any(map(_has_own_kernel, source.functions)) else ()
        self.document = replace(source, graph=graph, opsets=self._opsets, functions=functions)

    def untagged(self, message: str) -> str:
        message = NODE_TAG.sub(lambda tag: self.paths[tag[0]][-1].handle if tag[0] in self.paths else tag[0], message)
        return VALUE_TAG.sub(lambda tag: self.values[tag[0]].name if tag[0] in self.values else tag[0], message)

    def _tag(self, value: Value | None, context: _Context) -> str:
        if value is None:
            return ""
        if value not in context.tags:
            context.tags[value] = tag = f"gk{len(self.values)}v"
            self.values[tag] = value
        return context.tags[value]

    def _graph(self, scope: Scope, context: _Context) -> Graph:
        def declared(info: ValueInfo, value: Value) -> ValueInfo:
            return replace(info, name=self._tag(value, context))

        graph, named = scope.graph, {value.name: value for value in scope.values}
        return replace(
            graph,
            inputs=tuple(map(declared, graph.inputs, scope.inputs)),
            initializers=tuple(replace(v.tensor, name=self._tag(v, context)) for v in scope.values if v.tensor),
            nodes=tuple(self._nodes(scope, context)),
            outputs=tuple(map(declared, graph.outputs, scope.results)),
            value_info=tuple(declared(info, named[info.name]) for info in graph.value_info if info.name in named),
        )

    def _nodes(self, scope: Scope, context: _Context) -> list[Node]:
        nodes = []
        for node in scope.order:
            copy, path = self._copy(node, context), (*context.around, node)
            if (callee := self._wiring.callee(node)) and not _has_own_kernel(callee):
                nodes += self._inlined(copy, callee, path)
            else:
                nodes.append(self._named(copy, path))
        return nodes

    def _copy(self, node: Node, context: _Context) -> Node:
        inputs = tuple(self._tag(value, context) for value in self._wiring.reads[node])
        outputs = tuple(self._tag(value, context) for value in self._wiring.writes[node])
        copy = replace(node, inputs=inputs, outputs=outputs)
        if children := self._wiring.children.get(node):
            scopes, inside = iter(children), replace(context, around=(*context.around, node))
            copy = map_subgraphs(copy, lambda _: self._graph(next(scopes), inside))
        return copy if context.bindings is None else bind_attributes(copy, context.bindings)

    def _named(self, node: Node, path: tuple[Node, ...]) -> Node:
        if len(self.paths) >= MAX_NODES:
            raise LimitError(f"with its functions inlined, the model has more than {MAX_NODES:,} nodes")
        self.paths[tag := f"gk{len(self.paths)}n"] = path
        return replace(node, name=tag)

    def _inlined(self, call: Node, callee: Function, path: tuple[Node, ...]) -> list[Node]:
        if path[-1] in path[:-1]:
            raise GraphkitError(f"the function {callee.name!r} calls itself")
        if len(path) > 2 * MAX_NESTING:
            raise LimitError(f"calls and subgraphs are nested more than {2 * MAX_NESTING} deep")
        self._opsets = {**callee.opsets, **self._opsets}
        body, offered = self._wiring.bodies[callee], (*callee.attributes, *call.attributes)
        tags = dict.fromkeys(body.inputs, "") | dict(zip(body.inputs, call.inputs, strict=False))
        # A result that is an operand, or that is returned twice, has a tag already.
        copies = [
            Node.of("Identity", [tags[result]], [name])
            for result, name in zip(body.results, call.outputs, strict=False)
            if name and tags.setdefault(result, name) != name
        ]
        bindings = {attribute.name: attribute for attribute in offered if attribute.value is not None}
        return [*self._nodes(body, _Context(tags, bindings, path)), *(self._named(copy, path) for copy in copies)]


def _has_own_kernel(function: Function) -> bool:
    """The runtime prefers its own definition of an operator to a model's."""
    return bool(runtime_schemas(function.domain, function.name))
