"""Telling apart the calls of a module that is used more than once. One box for them all would lie on a cycle."""

from collections import Counter
from collections.abc import Mapping, Sequence

from graphkit.draw.families import CONVERSION, LAYER, MOVEMENT, OTHER, family_of
from graphkit.ir import Node, Wiring
from graphkit.ir.ordering import grouped

CALL = "\0"  # In a path, it comes between a module's name and the number of a later call.
_MAX_PASSES = 12  # Each module costs a pass over all that lies between its first node and its last.


def with_calls_apart(paths: Mapping[Node, str], wiring: Wiring, max_depth: int) -> Mapping[Node, str]:
    """`paths`, which lists sorted nodes, with a path of its own for each call that needs an earlier call's result."""
    nodes, result = list(paths), dict(paths)
    budget = _MAX_PASSES * len(nodes)
    for depth in _depths_entered_twice(list(paths.values()), max_depth):
        cut = {path: "/".join(path.split("/")[:depth]) for path in set(result.values()) if path.count("/") >= depth - 1}
        modules = [cut.get(path, "") for path in result.values()]
        for module, places in grouped(range(len(nodes)), modules.__getitem__).items():
            span = places[-1] + 1 - places[0]
            if module and len(places) < span <= budget:
                budget -= span
                calls = _calls(nodes[places[0] : places[-1] + 1], {nodes[place] for place in places}, wiring)
                for number, call in enumerate(calls[1:], 2):
                    result.update({node: f"{module}{CALL}{number}{result[node][len(module) :]}" for node in call})
    return result


def _depths_entered_twice(paths: Sequence[str], max_depth: int) -> list[int]:
    depths, seen, before = set(), set(), ""
    for path in paths:
        module = path
        while module and module != before and not before.startswith(f"{module}/"):
            if module in seen:
                depths.add(module.count("/") + 1)
            seen.add(module)
            module = module.rpartition("/")[0] if module.count("/") < 2 * max_depth else ""
        before = path
    return sorted(depth for depth in depths if depth <= max_depth)


def _calls(span: Sequence[Node], members: set[Node], wiring: Wiring) -> list[list[Node]]:
    """The members by how often the way to them has left the module; nothing unless those pieces do the same."""
    exits: dict[Node | None, int] = {}
    for node in span:
        sources = [value.producer for value in wiring.reads[node] if value and value.producer in exits]
        leaves = node not in members
        exits[node] = max((exits[source] + (leaves and source in members) for source in sources), default=0)
    calls = list(grouped((node for node in span if node in members), exits.__getitem__).values())
    work = set(map(_work, calls))
    return calls if len(work) == 1 and all(work) else []


def _work(nodes: Sequence[Node]) -> frozenset[object]:
    """Exporters compute sizes and constants once for all calls, so only the other operators are compared."""
    layers = Counter(node.op for node in nodes if family_of(node.op) is LAYER)
    others = (node.op for node in nodes if family_of(node.op) not in (MOVEMENT, CONVERSION, OTHER))
    return frozenset(layers.items() or others)
