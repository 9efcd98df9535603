"""A part with a function call, a branch or one trip of a loop laid out in its main graph, to be reduced in turn."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from graphkit.edits.declarations import port_type
from graphkit.errors import GraphkitError
from graphkit.infer import analyze
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Fact, Namespace, Node, Scope, ValueInfo, Wiring
from graphkit.ir.editor import bind_attributes, map_subgraphs
from graphkit.ir.graph import FIRST_IR_WITH_PLAIN_WEIGHTS, Attribute, Graph
from graphkit.ir.renaming import renamed
from graphkit.ops.control_flow import CONTROL_FLOW
from graphkit.reducing.cutting import Specimen
from graphkit.reducing.stepping import trip_inputs, type_of
from graphkit.reducing.values import Values, seeded
from graphkit.runtime.process import ProcessLost, isolated
from graphkit.runtime.sharing import shared
from graphkit.runtime.stepping import call_bindings


def holders(analysis: Analysis) -> list[Node]:
    """The nodes of the main graph that stand for other nodes."""
    wiring = analysis.wiring
    return [node for node in wiring.main.order if node in wiring.children or wiring.callee(node)]


def is_loop(node: Node) -> bool:
    return not node.domain and node.op in CONTROL_FLOW and node.op != "If"


def inlined(values: Values, specimen: Specimen, node: Node) -> Iterator[tuple[Specimen, str]]:
    """For a call, and for each branch of an If, the one that runs first: the part, and words for the place."""
    wiring = values.analysis.wiring
    if function := wiring.callee(node):
        with suppress(GraphkitError):
            bindings = call_bindings(function, node, ())
            document = _spliced(values.analysis, node, wiring.bodies[function], node.inputs, node.outputs, bindings)
            document = replace(document, opsets={**function.opsets, **document.opsets})
            yield replace(specimen, document=document), f"the function {function.name!r}"
    elif (node.domain, node.op) == ("", "If"):
        condition = values.computed(filter(None, wiring.reads[node][:1])).values()
        taken = ["then_branch" if one.item() else "else_branch" for one in condition if getattr(one, "size", 0) == 1]
        for body in sorted(wiring.children[node], key=lambda body: body.attribute not in taken):
            place = f"the {body.attribute} of {node.label}"
            place += ", which these inputs do not take" * (bool(taken) and body.attribute not in taken)
            yield replace(specimen, document=_spliced(values.analysis, node, body, (), node.outputs)), place


class Trips:
    """The trips of a Loop, a Scan or a SequenceMap. `count` is 0 if it made none, and then one is made up."""

    def __init__(self, values: Values, specimen: Specimen, node: Node) -> None:
        self._values, self._specimen, self._node = values, specimen, node
        self._body = values.analysis.wiring.children[node][0]
        self.count, self._first = self._inputs(0)

    def _inputs(self, trip: int) -> tuple[int, list[Any] | None]:
        values = self._values
        document = values.analysis.document
        with suppress(ProcessLost), shared(document) as sent:
            arguments = sent, dict(values.feeds), values.seed, document.graph.nodes.index(self._node), trip
            return isolated(trip_inputs, *arguments, timeout=values.timeout) if self._body.inputs else (0, None)
        return 0, None

    def one(self, trip: int) -> tuple[Specimen, str]:
        """The body's inputs become the part's, and so do the loop's results where other nodes read them."""
        values, node, body = self._values, self._node, self._body
        analysis, wiring = values.analysis, values.analysis.wiring
        taken = _outer_names(analysis, node)
        names = [taken.fresh(value.name) for value in body.inputs]
        items = (self._inputs(trip)[1] if trip else self._first) or []
        read = [value for value in wiring.writes[node] if value and value.consumers]
        fed = dict(zip(body.inputs, items, strict=False)) | values.computed(read)
        ports = dict(zip(body.inputs, names, strict=True)) | {value: value.name for value in read}
        inputs = [ValueInfo(name, _type(port_type(analysis, value), fed, value)) for value, name in ports.items()]
        document = _spliced(analysis, node, body, names, None)
        outputs = tuple(port for port in document.graph.outputs if port.name not in node.outputs)
        graph = replace(document.graph, inputs=(*document.graph.inputs, *inputs), outputs=outputs)
        document = replace(document, graph=graph)
        feeds = self._specimen.feeds | {name: fed[value] for value, name in ports.items() if value in fed}
        is_real = not self._specimen.made_up
        made_up = [name for value, name in ports.items() if not (is_real and value in fed)]
        if len(fed) < len(ports):
            feeds = dict(next(seeded(analyze(document), feeds, values.seed, {}), feeds))
        place = f"the body of {node.label}" + (f", on trip {trip + 1:,} of {self.count:,}" if self.count else "")
        return Specimen(document, feeds, (*self._specimen.made_up, *made_up)), place


def _type(inferred: Fact, fed: Mapping[Any, Any], value: object) -> Fact:
    if value not in fed or inferred.container:
        return inferred
    seen = type_of(fed[value])
    if seen.shape is None:
        return seen
    fits = inferred.shape is not None and inferred.admits(fed[value].shape)
    return Fact(seen.dtype, inferred.shape if fits else (None,) * len(seen.shape))


def _outer_names(analysis: Analysis, node: Node) -> Namespace:
    """All the names of values but those inside the node, which can so stay as they are."""
    wiring = analysis.wiring
    outside = (scope for scope in wiring.scopes if not scope.function)
    scopes = [scope for scope in outside if not any(one.owner is node for one in scope.outwards())]
    return Namespace(value.name for scope in scopes for value in scope.values)


def _spliced(
    analysis: Analysis,
    node: Node,
    body: Scope,
    operands: Sequence[str],
    results: Sequence[str] | None,
    bindings: Mapping[str, Attribute] | None = None,
) -> Document:
    """The body in the node's place, reading `operands` and writing `results`; by default, further outputs."""
    document, taken = analysis.document, _outer_names(analysis, node)
    names = {value.name: value.name for value in body.captures}
    for name in operands:
        taken.fresh(name)
    names |= {value.name: name for value, name in zip(body.inputs, [*operands, *[""] * len(body.inputs)], strict=False)}
    wanted = [(value, name) for value, name in zip(body.results, results or (), strict=False) if name]
    for value, name in wanted:
        if value.producer and value.scope is body:
            names.setdefault(value.name, name)

    def rename(name: str) -> str:
        if name not in names:
            names[name] = taken.fresh(name)
        return names[name]

    nodes = [renamed(inner if bindings is None else _bound(inner, bindings), rename) for inner in body.graph.nodes]
    nodes += [Node.of("Identity", [rename(one.name)], [name]) for one, name in wanted if rename(one.name) != name]
    written = dict.fromkeys(value for value in body.results if results is None and value.producer)
    outputs = [ValueInfo(rename(value.name), port_type(analysis, value)) for value in written]
    weights = [replace(tensor, name=rename(tensor.name)) for tensor in body.graph.initializers]
    graph, place = document.graph, document.graph.nodes.index(node)
    graph = replace(
        graph,
        nodes=(*graph.nodes[:place], *nodes, *graph.nodes[place + 1 :]),
        outputs=(*graph.outputs, *outputs),
        initializers=(*graph.initializers, *weights),
        value_info=(*graph.value_info, *(replace(info, name=rename(info.name)) for info in body.graph.value_info)),
    )
    ir_version = max(document.ir_version, FIRST_IR_WITH_PLAIN_WEIGHTS) if weights else document.ir_version
    document = replace(document, graph=graph, ir_version=ir_version)
    called = Wiring(document).called_functions()
    return replace(document, functions=tuple(function for function in document.functions if function in called))


def _bound(node: Node, bindings: Mapping[str, Attribute]) -> Node:
    def inside(graph: Graph) -> Graph:
        return replace(graph, nodes=tuple(_bound(inner, bindings) for inner in graph.nodes))

    return bind_attributes(map_subgraphs(node, inside), bindings)
