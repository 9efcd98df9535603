"""Nodes, weights and functions that no output depends on."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from graphkit.infer.analysis import Analysis
from graphkit.ir import DocumentEdit, Function, Graph, GraphEdit, Node, Patch, Value, Wiring
from graphkit.ir.graph import FIRST_IR_WITH_PLAIN_WEIGHTS
from graphkit.ir.traversal import ancestors, producers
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
    if _is_miswired(wiring) or not _has_loose_end(wiring):
        return
    nodes, weights = _unused(wiring)
    called = wiring.called_functions()
    functions = [function for function in analysis.document.functions if function not in called]
    kinds = {
        "node": [node.handle for node in nodes],
        "weight": [value.name for value in weights],
        "function": [function.name for function in functions],
    }
    if dead := listed(
        f"{counted(len(names), noun)} ({listed(map(repr, names), limit=4)})" for noun, names in kinds.items() if names
    ):
        found = finding(DEAD_CODE, f"no output depends on {dead}", *nodes, values=kinds["weight"], severity="note")
        yield found.fixed_by(REMOVE_DEAD_CODE, partial(_remove, nodes, weights, functions), f"removed {dead}")


def _is_miswired(wiring: Wiring) -> bool:
    """Where the wiring is broken, what looks unused may be the very thing that was meant."""
    has_cycle = any(scope.cycles for scope in wiring.scopes)
    return bool(has_cycle or wiring.undefined or wiring.overridden or not wiring.main.results)


def _has_loose_end(wiring: Wiring) -> bool:
    """Without cycles, whatever is dead ends in a function, a value that nothing uses, or a node that writes none."""
    is_all_used = all(value.is_used for value in wiring.values()) and all(map(any, wiring.writes.values()))
    return bool(wiring.bodies) or not is_all_used


def _unused(wiring: Wiring) -> tuple[list[Node], list[Value]]:
    """The dead nodes and weights, without those inside a dead node."""
    live, needed = _live(wiring)
    scopes = [scope for scope in wiring.scopes if scope.owner is None or scope.owner in live]
    repeated = {value.name for value in wiring.values() if value.version and value.producer is None}

    def is_removable(value: Value) -> bool:
        # Before IR version 4, a weight is an input only because it has to be.
        is_listed_by_rule = wiring.document.ir_version < FIRST_IR_WITH_PLAIN_WEIGHTS and value.scope is wiring.main
        return value not in needed and value.name not in repeated and (value.origin != "input" or is_listed_by_rule)

    nodes = [node for scope in scopes for node in scope.graph.nodes if node not in live]
    return nodes, [value for scope in scopes for value in scope.values if value.tensor and is_removable(value)]


def _live(wiring: Wiring) -> tuple[set[Node], dict[Value, None]]:
    """The nodes and values behind the results of the model and its functions, and behind unknown operators."""
    pinned: set[Node] = set()
    for node in wiring.nodes():
        if not wiring.callee(node) and not signature(node.domain, node.op, wiring.opset(node)):
            pinned.update([node], (scope.owner for scope in wiring.scope_of[node].outwards() if scope.owner))
    results = [value for scope in wiring.scopes if not scope.owner or scope.owner in pinned for value in scope.results]
    operands = [value for node in pinned for value in wiring.reads[node]]
    needed = ancestors(wiring, [*results, *operands], stop=lambda value: value.producer is None, deep=True)
    return pinned.union(producers(needed)), needed


def _remove(nodes: list[Node], weights: list[Value], functions: list[Function]) -> Patch:
    edits: dict[Graph, GraphEdit] = defaultdict(GraphEdit)
    for value in weights:
        assert value.tensor is not None
        edit = edits[value.scope.graph]
        edit.initializers[value.tensor] = edit.value_info[value.name] = None
        if value.origin == "input":
            edit.inputs[value.position] = None
    removed = Patch.replace_all(dict.fromkeys(nodes, ())) + DocumentEdit(removed_functions=functions).patch()
    return removed + Patch(graph_edits=tuple(edits.items()))
