"""Making a value an output of the model, from however deep."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from graphkit.edits.declarations import port_type
from graphkit.edits.lookup import ValueFinder
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Fact, Graph, GraphEdit, Namespace, Node, Patch, Scope, Value, ValueInfo, dtypes
from graphkit.ir.editor import apply_patches


def expose(analysis: Analysis, *values: str) -> Document:
    """Appends outputs. A value `v` of a subgraph comes out as `v_exposed`.

    From a Loop or Scan it is stacked over the trips; from an If it is empty when the other branch runs.
    """
    if not values:
        raise GraphkitError("name at least one value to expose")
    finder, exposure = ValueFinder(analysis), _Exposure(analysis)
    returned = set(analysis.wiring.main.results)
    for value in dict.fromkeys(finder.versions(name)[-1] for name in values):
        if value.origin == "undefined":
            raise GraphkitError(f"cannot expose {value.name!r}: nothing defines it")
        if value not in returned:
            exposure.add(value)
    return apply_patches(analysis.document, exposure.patches())


class _Exposure:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._names = Namespace.of(analysis.document)
        self._edits: dict[Graph, GraphEdit] = defaultdict(GraphEdit)
        self._outputs: dict[Node, list[str]] = defaultdict(list)

    def add(self, value: Value) -> None:
        if value.scope.function is not None:
            raise GraphkitError(f"cannot expose {value.name!r}: it lies in a function, which may be called many times")
        name, fact, scope = value.name, port_type(self._analysis, value), value.scope
        while scope.parent is not None:
            # Runtimes refuse a subgraph that returns an input, or one value twice.
            inner = self._names.fresh(f"{value.name}_copy")
            self._return(scope.graph, Node.of("Identity", [name], [inner]), fact)
            name = self._names.fresh(value.name + ("_exposed" if scope.parent.parent is None else "_passed"))
            fact = self._pass_through_owner(value, scope, name, fact)
            scope = scope.parent
        self._edits[scope.graph].new_outputs.append(ValueInfo(name, fact))

    def _return(self, graph: Graph, node: Node, fact: Fact) -> None:
        self._edits[graph].last.append(node)
        self._edits[graph].new_outputs.append(ValueInfo(node.outputs[0], fact))

    def _pass_through_owner(self, value: Value, scope: Scope, name: str, fact: Fact) -> Fact:
        """Gives the node that holds `scope` one more output, and returns its type."""
        owner = scope.owner
        assert owner is not None
        if owner.domain or owner.op not in ("If", "Loop", "Scan"):
            raise GraphkitError(
                f"cannot expose {value.name!r} from inside {owner.label}: only ONNX's If, Loop and Scan pass values out"
            )
        if fact.dtype is None or fact.container:
            raise GraphkitError(f"cannot expose {value.name!r} from a subgraph: it is not a tensor of a known dtype")
        self._outputs[owner].append(name)
        if owner.op != "If":
            trip_axes = 2 if owner.op == "Scan" and self._analysis.wiring.opset(owner) == 8 else 1
            return replace(fact, shape=None if fact.shape is None else (None,) * trip_axes + fact.shape)
        empty_shape = (0,) * (fact.rank or 1)
        for branch in self._analysis.wiring.children[owner]:
            if branch is not scope:
                empty = np.zeros(empty_shape, dtypes.to_numpy(fact.dtype))
                constant = Node.of("Constant", [], [self._names.fresh(f"{value.name}_absent")], value=empty)
                self._return(branch.graph, constant, Fact(fact.dtype, (None,) * len(empty_shape)))
        return replace(fact, shape=(None,) * fact.rank if fact.rank else None)

    def patches(self) -> list[Patch]:
        patches = [edit.on(graph) for graph, edit in self._edits.items()]
        for owner, names in self._outputs.items():
            lists = {key: owner.attr(key) for key in ("scan_output_axes", "scan_output_directions")}
            longer = {key: [*items, *[0] * len(names)] for key, items in lists.items() if isinstance(items, tuple)}
            patches.append(Patch.replace(owner, replace(owner.with_attrs(**longer), outputs=(*owner.outputs, *names))))
        return patches
