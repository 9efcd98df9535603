"""A copy of a local function for each call, so that one call's ranges do not decide for the others."""

from collections.abc import Hashable
from dataclasses import replace

from graphkit.ir import Document, Function, Graph, Namespace, Node, Wiring, map_subgraphs
from graphkit.ir.graph import next_uid
from graphkit.ir.traversal import call_order

# Calls of calls multiply. Past this many nodes, all calls of a function share one conversion.
_MAX_COPIED_NODES = 50_000


class SeparateCalls:
    """`document` has the copies. The first call keeps the function itself, with its name and its nodes' uids."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring, self._given = wiring, wiring.document
        self._names = Namespace(function.name for function in self._given.functions)
        self._originals: dict[tuple[str, str, str], Function] = {}
        self._copies: list[Function] = []
        self.document = self._given
        if any(len(calls) > 1 for calls in wiring.callers.values()) and _expanded_size(wiring) <= _MAX_COPIED_NODES:
            graph = self._separated(self._given.graph, is_copy=False)
            uncalled = [function for function in self._given.functions if function.identifier not in self._originals]
            self.document = replace(self._given, graph=graph, functions=(*self._copies, *uncalled))

    def _separated(self, graph: Graph, is_copy: bool) -> Graph:
        nodes = []
        for node in graph.nodes:
            callee = self._wiring.callee(node)
            new = map_subgraphs(node, lambda inner: self._separated(inner, is_copy))
            nodes.append(
                replace(new, op=self._copy(callee) if callee else node.op, uid=next_uid() if is_copy else node.uid)
            )
        return replace(graph, nodes=tuple(nodes))

    def _copy(self, function: Function) -> str:
        is_copy = function.identifier in self._originals
        name = self._names.fresh(function.name) if is_copy else function.name
        self._originals[function.domain, name, function.overload] = function
        copy = replace(function, name=name, body=self._separated(function.body, is_copy))
        self._copies.append(copy)
        return name

    def merged(self, converted: Document) -> Document:
        """With one function again for the copies that came out alike. Callees stand before their callers."""
        if self.document is self._given:
            return converted
        kept: dict[Hashable, Function] = {}
        names: dict[tuple[str, str, str], str] = {}

        def redirected(graph: Graph) -> Graph:
            def call(node: Node) -> Node:
                name = names.get((node.domain, node.op, node.detail("overload")), node.op)
                return node if name == node.op else replace(node, op=name)

            return replace(graph, nodes=tuple(call(map_subgraphs(node, redirected)) for node in graph.nodes))

        for function in converted.functions:
            body = redirected(function.body)
            key = self._originals.get(function.identifier, function), _outline(body)
            names[function.identifier] = kept.setdefault(key, replace(function, body=body)).name
        return replace(converted, graph=redirected(converted.graph), functions=tuple(kept.values()))


def _expanded_size(wiring: Wiring) -> float:
    order, cycles = call_order(wiring)
    sizes: dict[Function | None, int] = {}
    for function in () if cycles else (*order, None):
        nodes = [node for graph in (function.body if function else wiring.main.graph).walk() for node in graph.nodes]
        called = sum(sizes[callee] for callee in map(wiring.callee, nodes) if callee)
        sizes[function] = called + (len(nodes) if function else 0)
    return sizes.get(None, float("inf"))


def _outline(body: Graph) -> Hashable:
    """All that a conversion can change."""
    parts: list[Hashable] = []
    for graph in body.walk():
        parts += [(info.name, info.type.dtype) for info in (*graph.inputs, *graph.outputs, *graph.value_info)]
        parts += [tensor.dtype for tensor in graph.initializers]
        for node in graph.nodes:
            held = tuple(tensor.dtype for attribute in node.attributes for tensor in attribute.tensors)
            parts.append((node.op, node.inputs, node.outputs, node.attr("to"), node.attr("dtype"), held))
    return tuple(parts)
