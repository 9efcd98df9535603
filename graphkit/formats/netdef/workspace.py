"""Makes explicit what nested nets read and write through the workspace.

The nets of If and While share their operator's workspace, and Do forwards blobs under other names, so an operator's
own lists need not be complete. Here each gains the blobs that it leaves out, and each nested net gets true ports.
"""

from collections import ChainMap
from collections.abc import Collection, Iterable, MutableMapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from graphkit.ir import Graph, Node, ValueInfo, map_subgraphs

Names: TypeAlias = dict[str, None]  # An ordered set.
_Defined: TypeAlias = MutableMapping[str, None]

_SHARING = ("If", "While")


@dataclass(slots=True)
class BlobFlow:
    """The blobs read before they are written, those that may be written, and those that always are."""

    reads: Names = field(default_factory=dict)
    writes: Names = field(default_factory=dict)
    always: set[str] = field(default_factory=set)


def forwarded_blobs(node: Node) -> dict[str, str]:
    """A Do's outer blob for each inner one. Its last output is the workspace, which also ends the file's inputs."""
    inner, places = node.attr("inner_blobs", ()), node.attr("outer_blobs_idx", ())
    if not (
        isinstance(inner, tuple) and isinstance(places, tuple) and node.outputs and node.outputs[-1] in node.inputs
    ):
        return {}
    outer = node.inputs[: node.inputs.index(node.outputs[-1])] + node.outputs[:-1]
    return {
        name: outer[place]
        for name, place in zip(inner, places, strict=False)
        if isinstance(name, str) and isinstance(place, int) and 0 <= place < len(outer)
    }


def _ports(names: Iterable[str]) -> tuple[ValueInfo, ...]:
    return tuple(map(ValueInfo, names))


class Workspace:
    def __init__(self) -> None:
        self._flows: dict[Graph, BlobFlow] = {}

    def flow(self, graph: Graph) -> BlobFlow:
        if graph not in self._flows:
            total = self._flows[graph] = BlobFlow()
            for node in graph.nodes:
                step = self.node_flow(node)
                total.reads.update((name, None) for name in step.reads if name not in total.writes)
                total.writes.update(step.writes)
                total.always.update(step.always)
        return self._flows[graph]

    def node_flow(self, node: Node) -> BlobFlow:
        outputs = dict.fromkeys(filter(None, node.outputs))
        own = BlobFlow(dict.fromkeys(filter(None, node.inputs)), outputs, set(outputs))
        if node.op == "Do" and isinstance(net := node.attr("net"), Graph):
            always = self.flow(net).always
            own.always -= {outer for inner, outer in forwarded_blobs(node).items() if inner not in always}
        if node.op not in _SHARING:
            return own
        nets = {name: self.flow(net) for name, net in node.subgraphs()}
        test, then, otherwise = (nets.get(name, BlobFlow()) for name in ("cond_net", "then_net", "else_net"))
        for net in nets.values():
            own.reads.update((name, None) for name in net.reads if net is test or name not in test.always)
            own.writes.update(net.writes)
        own.always = test.always | (then.always & otherwise.always)
        return own

    def complete(self, graph: Graph, inputs: Collection[str], outputs: list[str], outer: _Defined) -> Graph:
        """The graph with these ports. `outer` are the other blobs that exist before it."""
        results, defined = self._results(graph, set(outputs)), ChainMap(dict.fromkeys(inputs), outer)
        nodes = []
        for node in graph.nodes:
            if node.op in _SHARING:
                node = self._share(node, results[node], defined)
            elif any(node.subgraphs()):
                node = self._forward(node, defined) if node.op == "Do" else map_subgraphs(node, self._isolate)
            defined.update(dict.fromkeys(node.outputs))
            nodes.append(node)
        return replace(graph, nodes=tuple(nodes), inputs=_ports(inputs), outputs=_ports(outputs))

    def _results(self, graph: Graph, live: set[str]) -> dict[Node, Names]:
        """For each If and While, the blobs written inside whose values matter afterwards or in the next round."""
        results: dict[Node, Names] = {}
        if not any(node.op in _SHARING for node in graph.nodes):
            return results
        for node in reversed(graph.nodes):
            step = self.node_flow(node)
            if node.op in _SHARING:
                kept = set(node.outputs)
                if node.op == "While":
                    kept.update(node.inputs[:1], *(self.flow(net).reads for _, net in node.subgraphs()))
                results[node] = {name: None for name in step.writes if name in live or name in kept}
                live.update(results[node])
            live.difference_update(step.always)
            live.update(step.reads)
        return results

    def _share(self, node: Node, results: Names, defined: _Defined) -> Node:
        def nested(net: Graph) -> Graph:
            flow = self.flow(net)
            carried = [name for name in flow.reads if name in results]
            carried += [name for name in flow.writes if name in results and name not in flow.always]
            inputs = dict.fromkeys(carried if node.op == "While" else ())
            outputs = [name for name in flow.writes if name in results]
            return self.complete(net, inputs, outputs, defined)

        flow, given, listed = self.node_flow(node), set(node.inputs), set(node.outputs)
        kept = [
            name
            for name in results
            if name in defined and name not in given and (name not in flow.always or name in flow.reads)
        ]
        added = [name for name in results if name not in listed]
        return replace(map_subgraphs(node, nested), inputs=(*node.inputs, *kept), outputs=(*node.outputs, *added))

    def _forward(self, node: Node, defined: _Defined) -> Node:
        blobs, written = forwarded_blobs(node), set(node.outputs)
        given, always = dict.fromkeys(node.inputs), self.node_flow(node).always
        kept = [name for name in node.outputs if name in defined and name not in given and name not in always]
        given.update(dict.fromkeys(kept))

        def nested(net: Graph) -> Graph:
            inputs = [inner for inner, outer in blobs.items() if outer in given]
            outputs = [inner for inner, outer in blobs.items() if outer in written and inner in self.flow(net).writes]
            return self.complete(net, inputs, outputs, {})

        return replace(map_subgraphs(node, nested), inputs=(*node.inputs, *kept))

    def _isolate(self, net: Graph) -> Graph:
        """A net with a workspace of its own, such as a RecurrentNetwork's step."""
        flow = self.flow(net)
        inputs = dict.fromkeys(port.name for port in net.inputs) | flow.reads
        outputs = [port.name for port in net.outputs if port.name in flow.writes or port.name in inputs]
        return self.complete(net, inputs, outputs, {})
