"""Applying a pass's patches without leaving behind what only the replaced nodes needed."""

from collections import Counter
from collections.abc import Iterable, Iterator

from graphkit.ir import Function, Node, Patch, Value, Wiring
from graphkit.ir.editor import Batch
from graphkit.ir.traversal import read_names


def batched(wiring: Wiring, patches: Iterable[Patch]) -> Batch:
    """The patches, and the removal of the nodes, initializers and declarations that they orphan."""
    batch = Batch(patches)
    nodes, initializers = orphans(wiring, batch)
    batch.replacements.update(dict.fromkeys(nodes, ()))
    for value in initializers:
        edit = batch.graph_edits[value.scope.graph]
        if value.tensor is not None:
            edit.initializers[value.tensor] = edit.value_info[value.name] = None
    written = {(function, name) for function, node in _new_nodes(wiring, batch) for name in node.outputs}
    for old in batch.replacements:
        scope = wiring.scope_of[old]
        for name in old.outputs:
            if name in scope.declared and (scope.function, name) not in written:
                batch.graph_edits[scope.graph].value_info.setdefault(name, None)
    return batch


def orphans(wiring: Wiring, batch: Batch) -> tuple[set[Node], list[Value]]:
    """The nodes and initializers that were there only for the replaced nodes, and that no new node or port reads."""
    still_read = {(function, name) for function, node in _new_nodes(wiring, batch) for name in read_names(node)}
    for scope in wiring.scopes:
        if edit := batch.graph_edits.get(scope.graph):
            still_read.update(
                (scope.function, port.name) for port in (*edit.outputs.values(), *edit.new_outputs) if port
            )
    lost: Counter[Value] = Counter()
    nodes: set[Node] = set()
    initializers: list[Value] = []

    def is_unused(value: Value | None) -> bool:
        return value is None or (
            lost[value] == len(value.consumers)
            and not value.returned
            and (value.scope.function, value.name) not in still_read
        )

    pending = list(batch.replacements)
    while pending:
        for value in filter(None, wiring.reads[pending.pop()]):
            lost[value] += 1
            if not is_unused(value) or _is_redefined(batch, value):
                continue
            producer = value.producer
            if value.origin == "initializer":
                initializers.append(value)
            elif producer and producer not in wiring.children and all(map(is_unused, wiring.writes[producer])):
                pending += [] if producer in batch.replacements or producer in nodes else [producer]
                nodes.add(producer)
    return nodes, initializers


def _is_redefined(batch: Batch, value: Value) -> bool:
    """Whether a patch gives the value another name or tensor; its consumers may then go by that."""
    if value.producer is None:
        edit = batch.graph_edits.get(value.scope.graph)
        return edit is not None and value.tensor in edit.initializers
    new = batch.replacements.get(value.producer)
    # Counted, since a malformed node may write one name twice.
    written = Counter(name for node in new or () for name in node.outputs)
    return new is not None and not Counter(filter(None, value.producer.outputs)) <= written


def _new_nodes(wiring: Wiring, batch: Batch) -> Iterator[tuple[Function | None, Node]]:
    """Each with the function that it goes into, since a function has names of its own."""
    for anchor, nodes in (*batch.replacements.items(), *batch.insertions.items()):
        yield from ((wiring.scope_of[anchor].function, node) for node in nodes)
    for scope in wiring.scopes:
        if edit := batch.graph_edits.get(scope.graph):
            yield from ((scope.function, node) for node in (*edit.first, *edit.last))
