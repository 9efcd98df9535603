"""Building blocks for patches: renaming a run of nodes, and replacing nodes without leaving their feeders behind."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from graphkit.infer.analysis import Analysis
from graphkit.ir import Graph, Node, Patch, Scope, Value, ValueInfo, map_subgraphs
from graphkit.rewrite.registry import per_analysis

Replacements = Mapping[Node, Sequence[Node]]


def renamed(node: Node, rename: Callable[[str], str]) -> Node:
    """The node with every value's name passed through `rename`, in its subgraphs too."""

    def names(old: Iterable[str]) -> tuple[str, ...]:
        return tuple(name and rename(name) for name in old)

    def infos(old: Iterable[ValueInfo]) -> tuple[ValueInfo, ...]:
        return tuple(replace(info, name=rename(info.name)) for info in old)

    def graph(old: Graph) -> Graph:
        return replace(
            old,
            nodes=tuple(renamed(inner, rename) for inner in old.nodes),
            inputs=infos(old.inputs),
            outputs=infos(old.outputs),
            value_info=infos(old.value_info),
            initializers=tuple(replace(tensor, name=rename(tensor.name)) for tensor in old.initializers),
        )

    return map_subgraphs(replace(node, inputs=names(node.inputs), outputs=names(node.outputs)), graph)


def read_names(node: Node) -> set[str]:
    """What the node or its subgraphs may read."""
    names = set(node.inputs)
    for _, nested in node.subgraphs():
        for graph in nested.walk():
            names.update((port.name for port in graph.outputs), *(inner.inputs for inner in graph.nodes))
    return names - {""}


def first_output(analysis: Analysis, node: Node) -> Value | None:
    return next(iter(analysis.wiring.writes[node]), None)


def only_reader(value: Value | None) -> Node | None:
    return value.consumers[0] if value is not None and len(value.consumers) == 1 and not value.returned else None


def needed_for(outputs: Iterable[str], nodes: Sequence[Node]) -> list[Node]:
    """Those of the sorted `nodes` that the outputs depend on."""
    wanted, kept = set(outputs) - {""}, []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            kept.append(node)
            wanted |= read_names(node)
    return kept[::-1]


def orphans(analysis: Analysis, replacements: Replacements) -> tuple[set[Node], list[Value]]:
    """The nodes and initializers that were there only for the replaced nodes, and that the new ones do not read."""
    wiring = analysis.wiring
    still_read = {(wiring.scope_of[old].function, name) for old, new in replacements.items() for name in _reads(new)}
    lost: Counter[Value] = Counter()
    nodes: set[Node] = set()
    initializers: list[Value] = []

    def is_unused(value: Value | None) -> bool:
        if value is None:
            return True
        unread = lost[value] == len(value.consumers) and (value.scope.function, value.name) not in still_read
        return unread and not value.returned

    pending = list(replacements)
    while pending:
        for value in filter(None, wiring.reads[pending.pop()]):
            lost[value] += 1
            producer = value.producer
            if not is_unused(value):
                continue
            if value.origin == "initializer":
                initializers.append(value)
            elif producer and producer not in nodes and producer not in wiring.children:  # noqa: SIM102
                if all(map(is_unused, wiring.writes[producer])):
                    nodes.add(producer)
                    pending += [] if producer in replacements else [producer]
    return nodes, initializers


def _reads(nodes: Sequence[Node]) -> set[str]:
    return {name for node in nodes for name in read_names(node)}


def replace_nodes(analysis: Analysis, replacements: Replacements) -> Patch:
    """One patch that also removes what the replacements orphan, and the declarations of values that are gone."""
    wiring = analysis.wiring
    dead, initializers = orphans(analysis, replacements)
    edits = {old: tuple(new) for old, new in replacements.items()} | dict.fromkeys(dead, ())
    gone: dict[Scope, set[str]] = defaultdict(set)
    for old, new in edits.items():
        gone[wiring.scope_of[old]] |= set(old.outputs).difference(*(node.outputs for node in new))
    for value in initializers:
        gone[value.scope].add(value.name)
    unused = {value.tensor for value in initializers}

    def forget(names: set[str], graph: Graph) -> Graph:
        value_info = tuple(info for info in graph.value_info if info.name not in names)
        kept = tuple(tensor for tensor in graph.initializers if tensor not in unused)
        return replace(graph, value_info=value_info, initializers=kept)

    graph_edits = tuple((scope.graph, partial(forget, names)) for scope, names in gone.items() if names)
    return Patch(replacements=tuple(edits.items()), graph_edits=graph_edits)


@per_analysis
def _definitions(analysis: Analysis) -> Counter[tuple[Scope, str]]:
    return Counter((value.scope, value.name) for value in analysis.wiring.values())


def is_visible(analysis: Analysis, value: Value, node: Node) -> bool:
    """Whether the value's name can mean nothing else at the node. Only a graph that reuses names makes it false."""
    counts, total = _definitions(analysis), 0
    scope: Scope | None = analysis.wiring.scope_of[node]
    while scope is not None:
        total += counts[scope, value.name]
        scope = scope.parent
    return total == 1
