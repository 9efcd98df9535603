"""Nodes that are out of order, that feed each other in a ring, or that read what nothing defines."""

from collections.abc import Iterator
from functools import partial

from graphkit.infer.analysis import Analysis
from graphkit.ir import GraphEdit, Node, Patch, Scope, Value
from graphkit.messages import NameIndex, counted, did_you_mean, listed
from graphkit.repairs.structure.names import renamings
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, dialect_free_check, document_check

UNSORTED = code("unsorted-nodes", "A node stands before one whose result it reads.")
CYCLE = code("cycle", "Nodes feed each other in a ring.")
DANGLING = code("undefined-value", "A value is read or returned that nothing defines.")
SORT_NODES = define_pass("sort_nodes", "Puts each node after those that it reads from.")

_MAX_ADVICE = 100


@document_check
def unsorted_nodes(analysis: Analysis) -> Iterator[Finding]:
    for scope in analysis.wiring.scopes:
        early = [] if scope.order is scope.graph.nodes else list(_early_reads(analysis, scope))
        if not early:
            continue
        reader, value, writer = early[0]
        message = f"{reader.label} reads {value.name!r} before {writer.label} writes it"
        if len(early) > 1:
            message += f", and {counted(len(early) - 1, 'other read')} of the same graph come too early"
        is_main = scope is analysis.wiring.main
        if is_main:
            message += "; onnxruntime puts up with that, but onnx.checker and other runtimes do not"
        found = finding(
            UNSORTED, message, reader, writer, values=[value.name], severity="warning" if is_main else "error"
        )
        # While a name is written twice, the order decides which write a read means.
        patch = None if renamings(analysis) or analysis.wiring.overridden else partial(_sort, scope)
        yield (
            found.fixed_by(SORT_NODES, patch, f"sorted the nodes of {scope.path or 'the main graph'}")
            if patch
            else found
        )


def _early_reads(analysis: Analysis, scope: Scope) -> Iterator[tuple[Node, Value, Node]]:
    place = {node: position for position, node in enumerate(scope.graph.nodes)}
    ring = {node: number for number, cycle in enumerate(scope.cycles) for node in cycle}
    for node in scope.graph.nodes:
        for value in analysis.wiring.needs(node):
            writer = None if value.name in analysis.wiring.overridden else value.producer
            is_later = writer is not None and place.get(writer, -1) > place[node]
            if writer is not None and is_later and ring.get(node, -1) != ring.get(writer, -2):
                yield node, value, writer


def _sort(scope: Scope) -> Patch:
    return GraphEdit(order=tuple(scope.order)).on(scope.graph)


@dialect_free_check
def cycles(analysis: Analysis) -> Iterator[Finding]:
    for scope in analysis.wiring.scopes:
        for ring in scope.cycles:
            written = [name for node in ring for name in node.outputs]
            if len(ring) == 1:
                message = f"{ring[0].label} reads its own result; it must read an earlier value instead"
            else:
                later = set(written) - set(ring[0].outputs)
                closing = next((value.name for value in analysis.wiring.needs(ring[0]) if value.name in later), "")
                message = (
                    f"{listed(node.label for node in ring)} feed each other in a ring, which closes where "
                    f"{ring[0].label} reads {closing!r}; a value that is carried round needs a Loop"
                )
            yield finding(CYCLE, message, *ring, values=written).superseding()


@dialect_free_check
def undefined_values(analysis: Analysis) -> Iterator[Finding]:
    missing: dict[str, list[Value]] = {}
    for value in analysis.wiring.values():
        if value.origin == "undefined":
            missing.setdefault(value.name, []).append(value)
    if not missing:
        return
    defined = {value.name: value for value in analysis.wiring.values() if value.origin != "undefined"}
    unused = [name for name, value in defined.items() if not value.consumers and not value.returned]
    indexes = NameIndex(unused), NameIndex(defined)
    for number, (name, values) in enumerate(missing.items()):
        readers = list(dict.fromkeys(reader for value in values for reader in value.consumers))
        if readers:
            users = f"{listed((reader.label for reader in readers), limit=3)} read{'s' if len(readers) == 1 else ''}"
        else:
            readers = [value.scope.owner for value in values if value.scope.owner is not None]
            users = f"{values[0].scope.path or 'the model'} returns"
        if name in defined:
            advice = (
                f"; it exists only in {defined[name].scope.path or 'the main graph'}, which cannot be seen from there"
            )
        elif number < _MAX_ADVICE:
            advice = did_you_mean(name, indexes[0].around(name)) or did_you_mean(name, indexes[1].around(name))
            if not advice and 0 < len(unused) <= 3:
                advice = f"; nothing uses {listed(map(repr, unused))}, which may be what was meant"
        else:
            advice = ""
        message = f"{users} {name!r}, which no input, initializer or node defines{advice}"
        yield finding(DANGLING, message, *readers, values=[name])
