"""Cutting the part between chosen values out as a model of its own. Faults within it are kept."""

from collections.abc import Collection, Container, Iterable
from dataclasses import replace

from graphkit import infer
from graphkit.edits.declarations import port_type
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Graph, Namespace, Node, Scope, Value, ValueInfo, Wiring, apply_patches
from graphkit.ir.built_in import built_in_shapes, with_built_in
from graphkit.ir.lookup import find_values
from graphkit.ir.ordering import grouped
from graphkit.ir.renaming import rename_values
from graphkit.ir.traversal import ancestors, producers


def extract(analysis: Analysis, inputs: Iterable[str], outputs: Iterable[str]) -> Document:
    """Keeps what `outputs` need, back to `inputs`. Other inputs that they need are added after those.

    Values of a subgraph give one trip of its body, or one branch, with what it captures computed in front.
    """
    wiring = analysis.wiring
    results = list(dict.fromkeys(versions[-1] for versions in find_values(analysis.wiring, _names(outputs, "outputs"))))
    if not results:
        raise GraphkitError("name at least one output to extract")
    uncut = ancestors(wiring, results)
    cuts = dict.fromkeys(_cut(versions, uncut) for versions in find_values(analysis.wiring, _names(inputs, "inputs")))
    return _part(analysis, cuts, results)


def _part(analysis: Analysis, cuts: dict[Value, None], results: list[Value]) -> Document:
    wiring, document = analysis.wiring, analysis.document
    scopes = _enclosing([*results, *cuts])
    needed = ancestors(wiring, results, stop=cuts.__contains__).keys() - cuts.keys()
    values = [value for scope in scopes for value in scope.values if value in needed]
    if clashing := _clashing(wiring, cuts, values, results):
        taken = Namespace.of(document)
        fresh = {value: taken.fresh(f"{value.name}_{value.version + 1}") for value in clashing}
        renamed = infer.analyze(apply_patches(document, [rename_values(wiring, fresh)]), analysis)
        same = dict(zip(wiring.values(), renamed.wiring.values(), strict=True))
        return _part(renamed, dict.fromkeys(same[value] for value in cuts), [same[value] for value in results])
    graph = _graph(analysis, scopes, list(cuts), values, results)
    _require_standalone(graph, [*cuts, *values])
    # A function that is defined twice stays so.
    called = {function.identifier for function in wiring.called_functions(producers(values))}
    names = {value.name for value in (*cuts, *values)}
    return replace(
        document,
        graph=graph,
        opsets={**document.opsets, **scopes[0].opsets},
        functions=tuple(function for function in document.functions if function.identifier in called),
        remarks=tuple(remark for remark in document.remarks if not remark.values or names.intersection(remark.values)),
    )


def _clashing(wiring: Wiring, cuts: Collection[Value], values: list[Value], results: list[Value]) -> list[Value]:
    """The values that need another name in the part, as a namesake would be taken for them.

    An input can only be a name's first definition and an output its last, and a subgraph's names join those around it.
    """
    nodes = producers(values)
    written = (value for node in nodes for value in wiring.writes[node] if value is not None)
    kept = dict.fromkeys([*cuts, *values, *written])
    versions = grouped(kept, lambda value: (value.scope, value.name))
    early = [one for one in results if any(other.version > one.version for other in versions[one.scope, one.name])]
    late = [one for one in cuts if any(other.version < one.version for other in versions[one.scope, one.name])]
    inner = [
        one
        for one in kept
        # Where the node that holds the subgraph is kept too, a Caffe2 net's writes there must reach the outer blob.
        if one.scope.parent and one.scope.owner not in nodes
        if any((outer, one.name) in versions for outer in one.scope.parent.outwards())
    ]
    return list(dict.fromkeys(early + late + inner))


def _graph(
    analysis: Analysis, scopes: list[Scope], cuts: list[Value], values: list[Value], results: list[Value]
) -> Graph:
    """`values` are all that the results need after the cuts."""
    kept = producers(values)
    nodes = [node for scope in scopes for node in scope.graph.nodes if node in kept]
    ports = cuts + [value for value in values if value.origin == "input"]
    inner = {value.name for value in values if value.origin != "input"} - {value.name for value in results}
    return Graph(
        _without_writes(analysis, nodes, set(cuts)),
        tuple(_input(analysis, value) for value in ports),
        tuple(_port(analysis, value, value.returned) for value in results),
        tuple(value.tensor for value in values if value.tensor),
        tuple(info for scope in scopes for info in scope.graph.value_info if info.name in inner),
        analysis.document.graph.name,
    )


def _names(names: Iterable[str], role: str) -> list[str]:
    if not isinstance(names, Iterable):
        raise GraphkitError(f"{role} is a list of value names, not {names!r}")
    return [names] if isinstance(names, str) else list(names)


def _cut(versions: list[Value], needed: Container[Value]) -> Value:
    """Of a name that is written several times, the first write that matters."""
    return next((value for value in versions if value in needed), versions[0])


def _enclosing(values: list[Value]) -> list[Scope]:
    """The one chain of nested graphs that holds all the values, outermost first."""
    chain: list[Scope] = []
    for value in {value.scope: value for value in values}.values():
        own = list(value.scope.outwards())[::-1]
        if any(first is not second for first, second in zip(chain, own, strict=False)):
            raise GraphkitError(f"{value.name!r} lies in {value.scope.path or 'the main graph'}, apart from the others")
        chain = max(chain, own, key=len)
    return chain


def _require_standalone(graph: Graph, values: list[Value]) -> None:
    homes: dict[str, Scope] = {}
    for value in values:
        if homes.setdefault(value.name, value.scope) is not value.scope:
            raise GraphkitError(
                f"a subgraph and the graph around it both define {value.name!r}; cut before one of them"
            )
    if any(attribute.ref for part in graph.walk() for node in part.nodes for attribute in node.attributes):
        raise GraphkitError("this part of a function takes attributes from its caller; extract the call instead")


def _without_writes(analysis: Analysis, nodes: list[Node], cut: set[Value]) -> tuple[Node, ...]:
    """A node that is kept for one output must not also write another that has become an input."""
    names, writers = Namespace.of(analysis.document), producers(cut)

    def outputs(node: Node) -> tuple[str, ...]:
        written = zip(node.outputs, analysis.wiring.writes[node], strict=True)
        return tuple(names.fresh(f"{name}_unused") if value in cut else name for name, value in written)

    return tuple(replace(node, outputs=outputs(node)) if node in writers else node for node in nodes)


def _port(analysis: Analysis, value: Value, was_port: bool) -> ValueInfo:
    declared = value.scope.declared.get(value.name, ValueInfo(value.name))
    if was_port and value.scope is analysis.wiring.main:
        return declared
    return replace(declared, type=port_type(analysis, value))


def _input(analysis: Analysis, value: Value) -> ValueInfo:
    """Where sizes of the whole model are built in, those at the cut may be too."""
    port = _port(analysis, value, value.origin == "input")
    notes = [note for whole in analysis.document.graph.inputs for note in built_in_shapes(whole)]
    maker = next((maker for maker, shape in notes if set(shape) != {None}), None)
    if maker is None or port.type.shape is None or value in analysis.wiring.main.inputs:
        return port
    return with_built_in(port, maker, tuple(size if isinstance(size, int) else None for size in port.type.shape))
