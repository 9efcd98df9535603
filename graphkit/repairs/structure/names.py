"""Names that are used twice: a value written again, an outer value hidden by a subgraph, two nodes called alike."""

from collections import ChainMap
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import GraphEdit, Node, Patch, Scope, Severity, Tensor, Value, Wiring
from graphkit.ir.ordering import grouped
from graphkit.ir.renaming import rename_values
from graphkit.messages import listed
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, document_check

WRITTEN_TWICE = code("value-written-twice", "A name is defined twice in a graph, or again in a subgraph that sees it.")
DUPLICATE_NODE_NAME = code("duplicate-node-name", "Several nodes of one graph have the same name.")
RENAME_NODES = define_pass(
    "rename_duplicate_nodes", "Adds a number to each node's name that an earlier node of its graph has."
)


@per_analysis
def renamings(analysis: Analysis) -> dict[Value, Value]:
    """Each value that needs a new name, and the one that it clashes with. Ports and weights keep theirs."""
    wiring = analysis.wiring
    clashes: dict[Value, Value] = {}
    for scope in wiring.scopes:
        is_main = scope is wiring.main
        repeated = {value.name for value in scope.values if value.version} - set(wiring.overridden if is_main else ())
        versions = (value for value in scope.values if value.name in repeated and value.origin != "undefined")
        # A repeated input of the model, or a repeated weight, is dropped rather than renamed.
        renamable = ("node",) if is_main else ("node", "input")
        for values in grouped(versions if repeated else (), lambda value: value.name).values():
            kept = max(values, key=lambda value: (value.producer is None, value.returned))
            clashes.update((value, kept) for value in values if value is not kept and value.origin in renamable)
        if scope.parent is None and wiring.children:
            clashes.update(_shadowing(wiring, scope, ChainMap()))
    return clashes


def _shadowing(wiring: Wiring, scope: Scope, outer: ChainMap[str, Value]) -> Iterator[tuple[Value, Value]]:
    """A subgraph's inputs and weights may hide an outer name, but its nodes' outputs may not."""
    visible = {value.name: value for value in scope.values if value.origin in ("input", "initializer")}
    for node in scope.graph.nodes:
        for child in wiring.children.get(node, ()):
            yield from _shadowing(wiring, child, outer.new_child(visible))
        for value in filter(None, wiring.writes[node]):
            visible[value.name] = value
            if scope.parent and value.name in outer:
                yield value, outer[value.name]


def _definition(value: Value) -> str:
    if value.producer is None:
        return f"an {value.origin}"
    return value.producer.label if value.producer.name else f"a {value.producer.op}"


def _written_twice(values: list[Value], consequence: str, remedy: str, severity: Severity) -> Finding:
    name, nodes = values[0].name, [value.producer for value in values if value.producer]
    message = f"{name!r} is defined by {listed(map(_definition, values), 'and again by')}{consequence}"
    found = finding(WRITTEN_TWICE, message, *nodes, values=[name], severity=severity)
    return found.fixed_by("rename_rewritten_values", remedy=remedy)


@document_check
def values_written_twice(analysis: Analysis) -> Iterator[Finding]:
    clashes = renamings(analysis)
    for kept, others in grouped(clashes, clashes.__getitem__).items():
        values = sorted([kept, *others], key=lambda value: (value.scope is not kept.scope, value.version))
        where = "" if values[-1].scope is kept.scope else ", in a subgraph that sees the first"
        remedy = f"gave each definition of {kept.name!r} a name of its own"
        if any(value.returned and value.scope is analysis.wiring.main for value in others):
            remedy += ", and with it the model's output, since the input keeps the name"
        yield _written_twice(values, f"{where}; ONNX allows one definition of a name", remedy, "error")
    for name, values in analysis.wiring.overridden.items():
        effect = "; onnxruntime takes the last for every read, even an earlier one, and onnx.checker refuses the model"
        yield _written_twice(values, effect, f"kept only the last definition of {name!r}", "warning")


def _keep_last_constants(analysis: Analysis) -> Iterator[Patch]:
    """The last Constant takes the place of the first definition; for an input, it becomes the default."""
    overridden, defaults = analysis.wiring.overridden, []
    for name, (first, *_, last) in overridden.items():
        assert last.producer is not None
        constant = replace(last.producer, attributes=last.producer.attributes[:1])  # The runtime reads no other.
        nodes = [value.producer for value in overridden[name] if value.producer is not None]
        if first.origin == "input":
            held = constant.attributes[0].value
            tensor = held if isinstance(held, Tensor) else Tensor.of(held, analysis.fact(last).dtype)
            defaults.append(replace(tensor, name=name))
        else:
            yield Patch.replace(nodes.pop(0), constant)
        yield Patch.replace_all(dict.fromkeys(nodes, ()))
    graph = analysis.document.graph
    dropped = [tensor for tensor in graph.initializers if tensor.name in overridden]
    yield GraphEdit(initializers=dict.fromkeys(dropped), new_initializers=defaults).on(graph)


def rename_rewritten_values(analysis: Analysis) -> Iterable[Patch]:
    if analysis.wiring.overridden:
        return _keep_last_constants(analysis)
    return [rename_values(analysis.wiring, {value: analysis.names.fresh(value.name) for value in renamings(analysis)})]


define_pass(
    "rename_rewritten_values",
    "Renames values that are defined more than once: a read means the latest write before it. Of Constants and weights "
    "that share a name in the main graph it keeps the last, which onnxruntime uses for every read.",
    run=rename_rewritten_values,
)


@document_check
def duplicate_node_names(analysis: Analysis) -> Iterator[Finding]:
    for scope in analysis.wiring.scopes:
        first: dict[str, Node] = {}
        namesakes: dict[str, list[Node]] = {}
        for node in scope.graph.nodes:
            if node.name and first.setdefault(node.name, node) is not node:
                namesakes.setdefault(node.name, [first[node.name]]).append(node)
        for name, nodes in namesakes.items():
            written = [node.outputs[0] for node in nodes if node.outputs]
            message = f"{len(nodes):,} nodes are called {name!r}: those that write {listed(map(repr, written))}"
            # The runtime makes weights of Constants before it compares names.
            is_refused = sum(node.op != "Constant" for node in nodes) > 1
            severity: Severity = "error" if is_refused else "warning"
            found = finding(DUPLICATE_NODE_NAME, message, *nodes, values=written, severity=severity)
            remedy = f"numbered the nodes called {name!r}"
            yield found.fixed_by(RENAME_NODES, partial(_number_nodes, analysis, nodes[1:]), remedy)


def _number_nodes(analysis: Analysis, nodes: list[Node]) -> Patch:
    return Patch.replace_all({node: [replace(node, name=analysis.names.fresh(node.name))] for node in nodes})
