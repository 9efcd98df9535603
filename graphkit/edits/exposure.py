"""Making a value an output of the model, from however deep."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from graphkit import infer
from graphkit.edits.declarations import port_type
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Fact, GraphEdit, Node, Patch, Scope, Shape, Value, ValueInfo, apply_patches, dtypes
from graphkit.ir.lookup import find_values, value_reference
from graphkit.ir.ordering import grouped


def expose(analysis: Analysis, *values: str) -> Document:
    """Appends outputs. A value `v` of a subgraph comes out as `v_exposed`.

    From a Loop or Scan it is stacked over the trips; from an If it is empty when the other branch runs. A value
    that is overwritten later comes out as a copy: `v_1` for the first write of `v`.
    """
    if not values:
        raise GraphkitError("name at least one value to expose")
    chosen = list(dict.fromkeys(versions[-1] for versions in find_values(analysis.wiring, values)))
    if overwritten := [value for value in chosen if _is_overwritten(value)]:
        copied, copies = _with_copies(analysis, overwritten)
        references = [copies.get(value) or value_reference(analysis.wiring, value) for value in chosen]
        return expose(infer.analyze(copied, analysis), *references)
    returned = set(analysis.wiring.main.results)
    gained: dict[Node, list[str]] = defaultdict(list)
    patches: list[Patch] = []
    with analysis.naming():
        for value in chosen:
            patches += () if value in returned else _exposed(analysis, value, gained)
    for owner, names in gained.items():
        lists = {key: owner.attr(key) for key in ("scan_output_axes", "scan_output_directions")}
        longer = {key: [*items, *[0] * len(names)] for key, items in lists.items() if isinstance(items, tuple)}
        patches.append(Patch.replace(owner, replace(owner.with_attrs(**longer), outputs=(*owner.outputs, *names))))
    return apply_patches(analysis.document, patches)


def _is_overwritten(value: Value) -> bool:
    return any(other.name == value.name and other.version > value.version for other in value.scope.values)


def _with_copies(analysis: Analysis, values: list[Value]) -> tuple[Document, dict[Value, str]]:
    """Copies each value as soon as it is there. An output's name would mean the last write."""
    dialect, patches = analysis.document.dialect, []
    with analysis.naming():
        names = {value: analysis.names.fresh(f"{value.name}_{value.version + 1}") for value in values}
    for (scope, producer), group in grouped(values, lambda value: (value.scope, value.producer)).items():
        copies = [Node(dialect.identity, (one.name,), (names[one],), (), "", dialect.domains[0]) for one in group]
        patches.append(
            Patch.replace(producer, producer, *copies) if producer else GraphEdit(first=copies).on(scope.graph)
        )
    return apply_patches(analysis.document, patches), names


def _exposed(analysis: Analysis, value: Value, gained: dict[Node, list[str]]) -> Iterator[Patch]:
    """Returns the value from each graph around it. The nodes that hold those get their new outputs in `gained`."""
    if value.origin == "undefined":
        raise GraphkitError(f"cannot expose {value.name!r}: nothing defines it")
    if value.scope.function is not None:
        raise GraphkitError(f"cannot expose {value.name!r}: it lies in a function, which may be called many times")
    name, fact, fresh = value.name, port_type(analysis, value), analysis.names.fresh
    for scope, outer in pairwise(value.scope.outwards()):
        owner = scope.owner
        assert owner is not None
        if owner.domain or owner.op not in ("If", "Loop", "Scan"):
            reason = "only ONNX's If, Loop and Scan pass values out"
            raise GraphkitError(f"cannot expose {value.name!r} from inside {owner.label}: {reason}")
        if fact.dtype is None or fact.container:
            raise GraphkitError(f"cannot expose {value.name!r} from a subgraph: it is not a tensor of a known dtype")
        # Runtimes refuse a subgraph that returns an input, or one value twice.
        yield _returning(scope, Node.of("Identity", [name], [fresh(f"{value.name}_copy")]), fact)
        name = fresh(value.name + ("_passed" if outer.parent else "_exposed"))
        gained[owner].append(name)
        for branch in (one for one in analysis.wiring.children[owner] if owner.op == "If" and one is not scope):
            empty = np.zeros((0,) * (fact.rank or 1), dtypes.to_numpy(fact.dtype))
            constant = Node.of("Constant", [], [fresh(f"{value.name}_absent")], value=empty)
            yield _returning(branch, constant, Fact(fact.dtype, (None,) * empty.ndim))
        fact = replace(fact, shape=_outer_shape(analysis, owner, fact.shape))
    yield GraphEdit(new_outputs=[ValueInfo(name, fact)]).on(analysis.document.graph)


def _returning(scope: Scope, node: Node, fact: Fact) -> Patch:
    return GraphEdit(last=[node], new_outputs=[ValueInfo(node.outputs[0], fact)]).on(scope.graph)


def _outer_shape(analysis: Analysis, owner: Node, shape: Shape | None) -> Shape | None:
    if owner.op == "If":
        return (None,) * len(shape) if shape else None
    trip_axes = 2 if owner.op == "Scan" and analysis.wiring.opset(owner) == 8 else 1
    return None if shape is None else (None,) * trip_axes + shape
