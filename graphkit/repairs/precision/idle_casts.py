"""Removing the Casts that a conversion left with the same dtype on both sides."""

from graphkit import infer
from graphkit.infer.analysis import Analysis
from graphkit.ir import GraphEdit, Node, Patch, Value, apply_patches
from graphkit.ir.renaming import rename_values


def without_idle_casts(analysis: Analysis, dtype: str) -> Analysis:
    """One stays where a port has to be another value than its source."""
    wiring = analysis.wiring
    sources: dict[Value, Value] = {}
    ports: dict[Value, str] = {}
    idle: list[Node] = []
    for node in (node for scope in wiring.scopes for node in scope.order if (node.domain, node.op) == ("", "Cast")):
        operand, result = wiring.operand(node, 0), wiring.first_output(node)
        if not (operand and result and analysis.fact(operand).dtype == analysis.fact(result).dtype == dtype):
            continue
        source = sources.get(operand, operand)
        can_be_port = source.producer and source.scope is result.scope and not source.returned and source not in ports
        is_plain = all(wiring.is_visible(source, one) for one in result.consumers) and not node.attributes[0].ref
        if is_plain and (can_be_port or not result.returned):
            sources[result] = source
            ports |= {source: result.name} if result.returned else {}
            idle.append(node)
    if not idle:
        return analysis
    renaming = rename_values(wiring, ports | {one: ports.get(source, source.name) for one, source in sources.items()})
    undeclaring = tuple((value.scope.graph, GraphEdit(value_info={value.name: None})) for value in (*sources, *ports))
    nodes = dict(renaming.replacements) | dict.fromkeys(idle, ())
    patch = Patch(tuple(nodes.items()), graph_edits=renaming.graph_edits + undeclaring)
    return infer.analyze(apply_patches(analysis.document, [patch]), analysis)
