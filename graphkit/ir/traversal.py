"""What a value is computed from, and what is computed from it.

A node counts as one step from all that it needs to all that it writes. With `deep`, the walk also passes through the
ports of subgraphs and local functions, so it errs on the side of reaching too much. `stop` marks values that are
reached but not passed. Results come nearest first, and include the values given.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

from graphkit.ir.graph import Function, Node
from graphkit.ir.ordering import sort_with_cycles
from graphkit.ir.wiring import Scope, Value, Wiring

Stop: TypeAlias = Callable[[Value], object]
Values: TypeAlias = Iterable[Value | None]
# The values one step on. It is handed the nodes passed so far, so that a wide node is expanded once.
_Step: TypeAlias = Callable[[Value, set[Node | Scope]], Values]


def ancestors(wiring: Wiring, values: Values, *, stop: Stop | None = None, deep: bool = False) -> dict[Value, None]:
    if not deep:
        return _closure(values, partial(_operands, wiring), stop)
    # Out to the callers first, then into callees, so that one call of a function does not lead to the others.
    for into_callees in (False, True):
        values = _closure(values, partial(_sources, wiring, into_callees), stop)
    return dict.fromkeys(filter(None, values))


def descendants(wiring: Wiring, values: Values, *, stop: Stop | None = None, deep: bool = False) -> dict[Value, None]:
    if not deep:
        return _closure(values, partial(_results, wiring), stop)
    returners: dict[Value, list[Scope]] = {}
    for scope in wiring.scopes[1:]:
        for value in scope.results:
            returners.setdefault(value, []).append(scope)
    for into_callees in (False, True):
        values = _closure(values, partial(_sinks, wiring, returners, into_callees), stop)
    return dict.fromkeys(filter(None, values))


def behind_identities(wiring: Wiring, value: Value) -> Value:
    """The value that Identity nodes hand on as this one; itself if none writes it."""
    *_, source = ancestors(wiring, [value], stop=lambda one: one.producer is None or one.producer.op != "Identity")
    return source


def producers(values: Iterable[Value]) -> dict[Node, None]:
    return dict.fromkeys(value.producer for value in values if value.producer is not None)


def call_order(wiring: Wiring) -> tuple[list[Function], list[list[Function]]]:
    """The local functions, each after those that it calls, and the groups of them that call each other."""
    callees: dict[Function | None, list[Function]] = {}
    for function, calls in wiring.callers.items():
        for call in calls:
            callees.setdefault(wiring.scope_of[call].function, []).append(function)
    return sort_with_cycles(wiring.callers, lambda function: callees.get(function, ()))


def _closure(values: Values, step: _Step, stop: Stop | None) -> dict[Value, None]:
    reached = dict.fromkeys(filter(None, values))
    pending = list(reached)
    passed: set[Node | Scope] = set()
    for value in pending:
        for other in () if stop and stop(value) else step(value, passed):
            if other is not None and other not in reached:
                reached[other] = None
                pending.append(other)
    return reached


def _is_new(item: Node | Scope, passed: set[Node | Scope]) -> bool:
    count = len(passed)
    passed.add(item)
    return len(passed) > count


def _operands(wiring: Wiring, value: Value, passed: set[Node | Scope]) -> Values:
    return wiring.needs(value.producer) if value.producer and _is_new(value.producer, passed) else ()


def _results(wiring: Wiring, value: Value, passed: set[Node | Scope]) -> Iterator[Value | None]:
    for node in value.consumers:
        # Read in a subgraph, the value is needed by the node in its own graph that holds that.
        while (scope := wiring.scope_of[node]) is not value.scope and scope.owner is not None:
            node = scope.owner
        if _is_new(node, passed):
            yield from wiring.writes[node]


def _sources(wiring: Wiring, into_callees: bool, value: Value, passed: set[Node | Scope]) -> Iterator[Value | None]:
    node = value.producer or (value.scope.owner if value.origin == "input" else None)
    if node is not None and _is_new(node, passed):
        yield from wiring.reads[node]
        yield from (result for child in wiring.children.get(node, ()) for result in child.results)
        if into_callees and (callee := wiring.callee(node)):
            yield from wiring.bodies[callee].results
    elif node is None and value.origin == "input" and value.scope.function and not into_callees:
        for caller in wiring.callers[value.scope.function]:
            yield from wiring.reads[caller][value.position : value.position + 1]


def _sinks(
    wiring: Wiring, returners: dict[Value, list[Scope]], into_callees: bool, value: Value, passed: set[Node | Scope]
) -> Iterator[Value | None]:
    nodes = list(value.consumers)
    for scope in returners.get(value, ()):
        if scope.owner is not None:
            nodes.append(scope.owner)  # A loop feeds its body's results back in.
        elif scope.function is not None and not into_callees and _is_new(scope, passed):
            nodes += wiring.callers[scope.function]
    for node in nodes:
        if _is_new(node, passed):
            yield from wiring.writes[node]
            yield from (port for child in wiring.children.get(node, ()) for port in child.inputs)
            if into_callees and (callee := wiring.callee(node)):
                yield from wiring.bodies[callee].inputs


def read_names(node: Node) -> set[str]:
    """What the node or its subgraphs may read, for nodes that are not wired yet."""
    names = set(node.inputs)
    for _, nested in node.subgraphs():
        for graph in nested.walk():
            names.update((port.name for port in graph.outputs), *(inner.inputs for inner in graph.nodes))
    return names - {""}


def needed_for(outputs: Iterable[str], nodes: Sequence[Node]) -> list[Node]:
    """Those of the sorted, unwired `nodes` that the outputs depend on."""
    wanted, kept = set(outputs) - {""}, []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            kept.append(node)
            wanted |= read_names(node)
    return kept[::-1]
