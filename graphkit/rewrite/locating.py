"""Ends each finding's message with the module and the line of code that it leads back to."""

from collections.abc import Iterable
from dataclasses import replace

from graphkit.errors import INTERNAL_ERROR
from graphkit.ir import Node, Wiring
from graphkit.ir.sources import whereabouts
from graphkit.rewrite.finding import Finding


def located(wiring: Wiring, findings: Iterable[Finding]) -> list[Finding]:
    listed = list(findings)
    nodes = {node.uid: node for node in wiring.nodes()} if any(found.uids for found in listed) else {}
    at_value = _nodes_at(wiring, {found.values[0] for found in listed if not found.uids and len(found.values) == 1})

    def with_place(found: Finding) -> Finding:
        if found.uids:
            node = nodes.get(found.uids[0])
        else:
            node = at_value.get(found.values[0]) if len(found.values) == 1 else None
        if node is None or found.code == INTERNAL_ERROR or not (where := whereabouts(wiring, node)):
            return found
        # One or two nodes are a fault and its cause; more are a list of places.
        return replace(found, message=f"{found.message} ({'first ' * (len(found.uids) > 2)}{where})")

    return list(map(with_place, listed))


def _nodes_at(wiring: Wiring, names: set[str]) -> dict[str, Node | None]:
    """The writer of each value, or the only reader of a weight. None for a name that several values have."""
    found: dict[str, Node | None] = {}
    for value in wiring.values() if names else ():
        if value.name in names:
            node = value.only_consumer if value.tensor else value.producer
            found[value.name] = None if value.name in found else node
    return found
