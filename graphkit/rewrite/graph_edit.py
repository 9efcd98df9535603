"""Edits to a graph's ports, declarations and weights that merge, so that thousands cost one pass over the graph."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from graphkit.ir import Graph, Node, Patch, Tensor, ValueInfo


@dataclass(slots=True)
class GraphEdit:
    """`dtypes` corrects every declaration of a name; `inputs` and `outputs` then replace ports by position."""

    dtypes: dict[str, str] = field(default_factory=dict)
    inputs: dict[int, ValueInfo] = field(default_factory=dict)
    outputs: dict[int, ValueInfo] = field(default_factory=dict)
    tensors: dict[Tensor, Tensor] = field(default_factory=dict)
    undeclared: set[str] = field(default_factory=set)
    first: list[Node] = field(default_factory=list)
    last: list[Node] = field(default_factory=list)

    def on(self, graph: Graph) -> Patch:
        return Patch.edit_graph(graph, self)

    def absorb(self, other: "GraphEdit") -> None:
        self.dtypes |= other.dtypes
        self.inputs |= other.inputs
        self.outputs |= other.outputs
        self.tensors |= other.tensors
        self.undeclared |= other.undeclared
        self.first += other.first
        self.last += other.last

    def __call__(self, graph: Graph) -> Graph:
        return replace(
            graph,
            nodes=(*self.first, *graph.nodes, *self.last),
            inputs=self._ports(graph.inputs, self.inputs),
            outputs=self._ports(graph.outputs, self.outputs),
            initializers=tuple(self.tensors.get(tensor, tensor) for tensor in graph.initializers),
            value_info=tuple(self._corrected(info) for info in graph.value_info if info.name not in self.undeclared),
        )

    def _ports(self, ports: tuple[ValueInfo, ...], new: dict[int, ValueInfo]) -> tuple[ValueInfo, ...]:
        return tuple(new.get(position) or self._corrected(port) for position, port in enumerate(ports))

    def _corrected(self, info: ValueInfo) -> ValueInfo:
        if info.name in self.dtypes and info.type.dtype is not None:
            return with_dtype(info, self.dtypes[info.name])
        return info


def with_dtype(info: ValueInfo, dtype: str) -> ValueInfo:
    return replace(info, type=replace(info.type, dtype=dtype))


def merged(patches: Iterable[Patch]) -> list[Patch]:
    """The same patches with one GraphEdit for each graph. None of them may be one that will be skipped."""
    edits: dict[Graph, GraphEdit] = {}
    rest = []
    for patch in patches:
        others = []
        for graph, edit in patch.graph_edits:
            if isinstance(edit, GraphEdit):
                edits.setdefault(graph, GraphEdit()).absorb(edit)
            else:
                others.append((graph, edit))
        rest.append(replace(patch, graph_edits=tuple(others)) if patch.graph_edits else patch)
    return [*rest, *(edit.on(graph) for graph, edit in edits.items())]
