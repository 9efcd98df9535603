"""Nodes, weights and functions that no output depends on."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from graphkit.infer.analysis import Analysis
from graphkit.ir import DocumentEdit, Function, Graph, GraphEdit, Node, Patch, Value
from graphkit.messages import counted, listed
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, document_check
from graphkit.runtime.schemas import signature

DEAD_CODE = code("dead-code", "No output depends on these nodes, weights or functions.")
REMOVE_DEAD_CODE = define_pass(
    "remove_dead_code",
    "Removes nodes, weights and functions that no output depends on. Unknown operators stay: they may have effects.",
)


@document_check
def dead_code(analysis: Analysis) -> Iterator[Finding]:
    wiring = analysis.wiring
    sources = [value for scope in wiring.scopes for value in scope.values if value.producer is None]
    # Where the wiring is broken, what looks unused may be the very thing that was meant.
    if not wiring.main.results or any(value.origin == "undefined" for value in sources):
        return
    if wiring.overridden or any(scope.cycles for scope in wiring.scopes):
        return
    # Without cycles, whatever is dead ends in a value that nothing uses, or in a node that writes none.
    has_loose_end = any(not (value.consumers or value.returned) for scope in wiring.scopes for value in scope.values)
    if not has_loose_end and not analysis.document.functions and all(map(any, wiring.writes.values())):
        return
    live, needed = _live(analysis)
    nodes = [node for scope in wiring.scopes for node in scope.graph.nodes if node not in live]
    nodes = [node for node in nodes if (owner := wiring.scope_of[node].owner) is None or owner in live]
    is_listed_by_rule = analysis.document.ir_version < 4
    repeated = {value.name for value in sources if value.version}
    weights = [
        value
        for value in sources
        if value.tensor is not None and value not in needed and (value.scope.owner is None or value.scope.owner in live)
        if value.name not in repeated
        if value.origin == "initializer" or (is_listed_by_rule and value.scope is wiring.main)
    ]
    reachable = wiring.called_functions()
    functions = [function for function in analysis.document.functions if function not in reachable]
    kinds = {
        "node": [node.handle for node in nodes],
        "weight": [value.name for value in weights],
        "function": [function.name for function in functions],
    }
    if parts := [
        f"{counted(len(names), noun)} ({listed(map(repr, names), limit=4)})" for noun, names in kinds.items() if names
    ]:
        found = finding(
            DEAD_CODE, f"no output depends on {listed(parts)}", *nodes, values=kinds["weight"], severity="note"
        )
        patch = partial(_remove, nodes, weights, functions)
        yield found.fixed_by(REMOVE_DEAD_CODE, patch, f"removed {listed(parts)}")


def _live(analysis: Analysis) -> tuple[set[Node], set[Value]]:
    wiring = analysis.wiring
    live: set[Node] = set()
    needed: set[Value] = set()
    pending = [
        node
        for scope in wiring.scopes
        for node in scope.graph.nodes
        if not wiring.callee(node) and signature(node.domain, node.op, scope.opsets.get(node.domain)) is None
    ]

    def need(values: tuple[Value | None, ...] | list[Value]) -> None:
        for value in values:
            if value is not None and value not in needed:
                needed.add(value)
                if value.producer is not None:
                    pending.append(value.producer)

    for scope in wiring.scopes:
        if scope.parent is None:
            need(scope.results)
    while pending:
        node = pending.pop()
        if node not in live:
            live.add(node)
            need(wiring.reads[node])
            for child in wiring.children.get(node, ()):
                need(child.results)
            if (owner := wiring.scope_of[node].owner) is not None:
                pending.append(owner)
    return live, needed


def _remove(nodes: list[Node], weights: list[Value], functions: list[Function]) -> Patch:
    patches = [Patch.replace_all(dict.fromkeys(nodes, ())), DocumentEdit(removed_functions=functions).patch()]
    edits: dict[Graph, GraphEdit] = defaultdict(GraphEdit)
    for value in weights:
        assert value.tensor is not None
        edit = edits[value.scope.graph]
        edit.initializers[value.tensor] = edit.value_info[value.name] = None
        if value.origin == "input":
            edit.inputs[value.position] = None
    return sum(patches, Patch(graph_edits=tuple(edits.items())))
