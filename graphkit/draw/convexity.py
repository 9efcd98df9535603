"""Keeping a module's box off cycles: its calls are told apart, and nameless nodes in the midst of it join it."""

from collections import Counter
from collections.abc import Mapping, Sequence

from graphkit.draw.families import CONVERSION, LAYER, MOVEMENT, OTHER, family_of
from graphkit.ir import Node, Wiring
from graphkit.ir.modules import module_path
from graphkit.ir.ordering import grouped

CALL = "\0"  # In a path, it comes between a module's name and the number of a later call.
_MAX_PASSES = 12  # Each module costs a pass over all that lies between its first node and its last.


def without_cycles(paths: Mapping[Node, str], wiring: Wiring, max_depth: int) -> Mapping[Node, str]:
    """New paths for the sorted nodes of `paths`, such that no way leaves a module and comes back, if that can be."""
    nodes, result = list(paths), dict(paths)
    budget = _MAX_PASSES * len(nodes)
    for depth in _depths_entered_twice(list(paths.values()), max_depth):
        cut = {path: "/".join(path.split("/")[:depth]) for path in set(result.values()) if path.count("/") >= depth - 1}
        modules = [cut.get(path, "") for path in result.values()]
        for module, places in grouped(range(len(nodes)), modules.__getitem__).items():
            span = places[-1] + 1 - places[0]
            if module and len(places) < span <= budget:
                budget -= span
                members = {nodes[place] for place in places}
                result |= _mended(module, nodes[places[0] : places[-1] + 1], members, result, wiring)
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


def _mended(
    module: str, span: Sequence[Node], members: set[Node], paths: Mapping[Node, str], wiring: Wiring
) -> dict[Node, str]:
    exits = _exits(span, members, wiring)
    first, *later = grouped((node for node in span if node in members), exits.__getitem__).values()
    if not later:
        return {}
    if all(_work(call) == _work(first) for call in later):
        calls = enumerate(later, 2)
        return {node: f"{module}{CALL}{number}{paths[node][len(module) :]}" for number, call in calls for node in call}
    needed = set(members)
    for node in reversed(span):
        if node in needed:
            needed.update(value.producer for value in wiring.reads[node] if value and value.producer)
    between = [node for node in span if exits[node] and node in needed and node not in members]
    return dict.fromkeys(between, module) if all(module_path(node) is None for node in between) else {}


def _exits(span: Sequence[Node], members: set[Node], wiring: Wiring) -> dict[Node | None, int]:
    """How often the way to each node has left the members."""
    exits: dict[Node | None, int] = {}
    for node in span:
        most, leaves = 0, node not in members
        for value in wiring.reads[node]:
            if value and (source := value.producer) in exits:
                most = max(most, exits[source] + (leaves and source in members))
        exits[node] = most
    return exits


def _work(nodes: Sequence[Node]) -> frozenset[object]:
    """Exporters compute sizes and constants once for all calls, so only the other operators are compared."""
    layers = Counter(node.op for node in nodes if family_of(node.op) is LAYER)
    others = (node.op for node in nodes if family_of(node.op) not in (MOVEMENT, CONVERSION, OTHER))
    return frozenset(layers.items()) or frozenset(others) or frozenset(node.op for node in nodes)
