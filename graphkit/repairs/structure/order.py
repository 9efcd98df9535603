"""Nodes that are out of topological order, or that form a cycle."""

from collections.abc import Iterator
from functools import partial

from graphkit.infer.analysis import Analysis
from graphkit.ir import GraphEdit, Node, Scope, Severity, Value
from graphkit.messages import counted, listed
from graphkit.repairs.structure.names import renamings
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, dialect_free_check, document_check

UNSORTED = code("unsorted-nodes", "A node stands before one whose result it reads.")
CYCLE = code("cycle", "Nodes feed each other in a cycle.")
SORT_NODES = define_pass("sort_nodes", "Sorts each graph topologically: a node comes after those that it reads from.")


@document_check
def unsorted_nodes(analysis: Analysis) -> Iterator[Finding]:
    for scope in analysis.wiring.scopes:
        early = [] if scope.order is scope.graph.nodes else list(_early_reads(analysis, scope))
        if not early:
            continue
        consumer, value, producer = early[0]
        message = f"{consumer.label} reads {value.name!r} before {producer.label} writes it"
        if len(early) > 1:
            message += f", and {counted(len(early) - 1, 'other read')} of the same graph come too early"
        is_main = scope is analysis.wiring.main
        if is_main:
            message += "; onnxruntime puts up with that, but onnx.checker and other runtimes do not"
        severity: Severity = "warning" if is_main else "error"
        found = finding(UNSORTED, message, consumer, producer, values=[value.name], severity=severity)
        # While a name is written twice, the order decides which write a read means.
        if not renamings(analysis) and not analysis.wiring.overridden:
            patch = partial(GraphEdit(order=tuple(scope.order)).on, scope.graph)
            found = found.fixed_by(SORT_NODES, patch, f"sorted the nodes of {scope.path or 'the main graph'}")
        yield found


def _early_reads(analysis: Analysis, scope: Scope) -> Iterator[tuple[Node, Value, Node]]:
    place = {node: position for position, node in enumerate(scope.graph.nodes)}
    cycle_of = {node: number for number, cycle in enumerate(scope.cycles) for node in cycle}
    for node in scope.graph.nodes:
        for value in analysis.wiring.needs(node):
            producer = None if value.name in analysis.wiring.overridden else value.producer
            if producer in place and place[producer] > place[node] and cycle_of.get(node, -1) != cycle_of.get(producer):
                yield node, value, producer


@dialect_free_check
def cycles(analysis: Analysis) -> Iterator[Finding]:
    for scope in analysis.wiring.scopes:
        for cycle in scope.cycles:
            written = [name for node in cycle for name in node.outputs]
            if len(cycle) == 1:
                message = f"{cycle[0].label} reads its own result; it must read an earlier value instead"
            else:
                later = set(written) - set(cycle[0].outputs)
                closing = next((value.name for value in analysis.wiring.needs(cycle[0]) if value.name in later), "")
                message = (
                    f"{listed(node.label for node in cycle)} feed each other in a cycle, which closes where "
                    f"{cycle[0].label} reads {closing!r}; a value that is carried round needs a Loop"
                )
            yield finding(CYCLE, message, *cycle, values=written).superseding()
