"""Lowers a whole graph and assembles the ONNX document."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from graphkit.convert.fingerprint import fingerprint
from graphkit.convert.naming import with_original_names
from graphkit.errors import LoweringError
from graphkit.infer.analysis import Analysis
from graphkit.infer.engine import make_oracle
from graphkit.infer.requirements.stated import intended_sizes
from graphkit.infer.symbols import Symbols
from graphkit.ir import Dim, Document, Expr, Fact, Graph, Node, Remark, Value, ValueInfo, map_subgraphs
from graphkit.ir.built_in import needed_shapes, opened, with_built_in
from graphkit.ir.dims import substitute
from graphkit.ir.inheritance import with_inherited_origins
from graphkit.ir.placement import module_paths
from graphkit.ir.traversal import needed_for, read_names
from graphkit.lower import LOWERED_IR_VERSION, LOWERED_OPSET, Lowered, Wire, declare, is_untyped, lower_graph

_LISTED = 50
_LASTING_CODES = ("dropped-update", "training-mode")  # Findings that are as true of the ONNX model.


@dataclass(frozen=True, slots=True)
class Converted:
    """`counterparts` names the ONNX value of each original one that the outputs depend on and that is a tensor."""

    document: Document
    counterparts: dict[Value, str]


def convert(analysis: Analysis, *, keep_unused: bool = False) -> Converted:
    """Raises one LoweringError that lists every obstacle. An ONNX graph comes back as it is.

    With `keep_unused`, the main graph's values stay even if no output depends on them.
    """
    source = analysis.document
    if source.is_onnx:
        return Converted(source, {value: value.name for value in analysis.wiring.values()})
    given = Symbols().input_facts(source.graph.inputs)
    lowered, remarks = _lower_for_any_size(analysis, given)
    results = {wire.name for _, wire in lowered.outputs} | (_main_graph_results(lowered) if keep_unused else set())
    nodes = _live_nodes(lowered.nodes, results)
    needed = results.union(*map(read_names, nodes))
    inputs = [wire for wire in lowered.inputs if wire.name in needed or not is_untyped(wire.fact)]
    weights = tuple(tensor for tensor in lowered.initializers if tensor.name in needed)
    unreadable = [f"the weight {tensor.name!r} is unusable: {why}" for tensor in weights if (why := tensor.problem())]
    if unreadable or not (lowered.complete and lowered.outputs) or any(is_untyped(wire.fact) for wire in inputs):
        raise LoweringError(_obstacles(lowered, unreadable))
    body = Graph(nodes, _ports(analysis, given, lowered, inputs), (), weights, name=source.graph.name or "graph")
    graph, counterparts = with_original_names(lowered, body)
    graph = replace(graph, outputs=tuple(_as_declared(port, given) for port in graph.outputs))
    remarks += _lasting_remarks(lowered)
    opsets = {"": LOWERED_OPSET}
    document = Document(graph, opsets=opsets, ir_version=LOWERED_IR_VERSION, remarks=remarks, name=source.name)
    document, paths = replace(document, intended_sizes=intended_sizes(analysis)), module_paths(analysis.wiring)
    return Converted(with_inherited_origins(source, document, _made_for(lowered, body), paths.get), counterparts)


def _lasting_remarks(lowered: Lowered) -> tuple[Remark, ...]:
    return tuple(Remark(one.code, one.message, one.severity) for one in lowered.problems if one.code in _LASTING_CODES)


def _made_for(lowered: Lowered, body: Graph) -> dict[int, Node]:
    """The original node of each lowered one, by the uid that it keeps when its values are renamed."""
    made = ((node, name) for graph in body.walk() for node in graph.nodes for name in node.outputs[:1])
    return {node.uid: lowered.made_for[name] for node, name in made if name in lowered.made_for}


def _main_graph_results(lowered: Lowered) -> set[str]:
    return {wire.name for value, wire in lowered.wires.items() if value.producer and not value.scope.parent}


def _live_nodes(nodes: Iterable[Node], outputs: Iterable[str]) -> tuple[Node, ...]:
    """Those that the outputs depend on, in subgraphs too. Every name in a lowered graph is unique."""

    def pruned(graph: Graph) -> Graph:
        return replace(graph, nodes=_live_nodes(graph.nodes, (port.name for port in graph.outputs)))

    return tuple(needed_for(outputs, [map_subgraphs(node, pruned) for node in nodes]))


def _lower(analysis: Analysis, inputs: Sequence[Fact]) -> Lowered:
    symbols = Symbols()
    symbols.input_facts(analysis.document.graph.inputs)  # Reserves the inputs' names.
    return lower_graph(analysis.wiring, make_oracle(symbols), inputs)


def _lower_for_any_size(analysis: Analysis, given: list[Fact]) -> tuple[Lowered, tuple[Remark, ...]]:
    """Inference takes an open size to be at least 1. A conversion builds that in only if it must, and then says so."""

    def unranked(lowered: Lowered) -> int:
        return sum(wire.fact.shape is None for _, wire in lowered.outputs)

    loose = opened(given)
    general = _lower(analysis, loose)
    if loose == given or (general.complete and not unranked(general)):
        return general, ()
    filled = _lower(analysis, given)
    if general.complete and (not filled.complete or unranked(general) <= unranked(filled)):
        return general, ()
    message = "the graph could be converted only by assuming that no open axis of an input is empty"
    return filled, (Remark("assumes-filled-axes", message, "note"),)


def _ports(analysis: Analysis, given: list[Fact], lowered: Lowered, inputs: list[Wire]) -> tuple[ValueInfo, ...]:
    """Each input, with a note of the sizes that the conversion built in."""
    wanted = cache(lambda: fingerprint(lowered))

    def holds(facts: list[Fact]) -> bool:
        other = _lower(analysis, facts)
        return other.complete and fingerprint(other) == wanted()

    names = (port.name for port in analysis.document.graph.inputs)
    weights = {port.name: port.weight_name for port in analysis.document.graph.inputs}
    needed = dict(zip(names, needed_shapes(given, len(analysis.wiring.reads), holds), strict=True))
    ports = (_as_declared(replace(declare(wire), weight_name=weights.get(wire.name, "")), given) for wire in inputs)
    return tuple(with_built_in(port, "lower", shape) if (shape := needed.get(port.name)) else port for port in ports)


def _as_declared(port: ValueInfo, given: Sequence[Fact]) -> ValueInfo:
    """In the symbols of the original's inputs, except where their being at least 1 would change a size."""
    if not any(isinstance(size, Expr) for size in port.type.shape or ()):
        return port
    symbols = {str(size): size for one in given for size in one.shape or () if isinstance(size, Expr)}

    def restored(size: Dim) -> Dim:
        same = substitute(size, symbols) if isinstance(size, Expr) else size
        return same if str(same) == str(size) else size

    return replace(port, type=replace(port.type, shape=tuple(map(restored, port.type.shape or ()))))


def _obstacles(lowered: Lowered, unreadable: list[str]) -> str:
    missing: Counter[str] = Counter()
    others = list(unreadable)
    for problem in lowered.problems:
        if problem.code == "no-lowering" and problem.node is not None:
            missing[f"{problem.node.domain}::{problem.node.op}"] += 1
        elif problem.severity == "error" or problem.code == "input-type-needed":
            others.append(problem.message)
    lines = others[:_LISTED] + ([f"and {len(others) - _LISTED:,} more"] if len(others) > _LISTED else [])
    if missing:
        counted = ", ".join(op if count == 1 else f"{op} ({count} nodes)" for op, count in missing.items())
        lines.insert(0, f"no lowering for {counted}; graphkit.extend.lowering registers one")
    if not lines:
        lines = ["too little is known of its values' types" if lowered.outputs else "it returns no tensor"]
    return "cannot convert the graph to ONNX:\n" + "\n".join(f"- {line}" for line in lines)
