"""What to call a group that has no name of its own."""

import re
from collections import Counter

from graphkit.draw.families import INCIDENTAL
from graphkit.draw.text import clip
from graphkit.draw.units import Group, Port, Unit
from graphkit.ir import Node, Value

_LAYER_NAME = re.compile(r"([A-Za-z]{2,20})[._]?\d{1,4}(?:[._]\d{1,4})*")
_SAMPLE = 200  # A title is made from this many nodes at each end, so it costs the same for any group.


def title_of(unit: Unit) -> str:
    """After the scopes or layer names at its ends; failing those, after its number or its operators."""
    if isinstance(unit, Node):
        return unit.op
    if isinstance(unit, Value):
        return unit.name
    if isinstance(unit, Port):
        return unit.value.name if unit.value else "results"
    if unit.title:
        return unit.title
    if unit.kind == "list":
        return _span(title_of(unit.units[0]), title_of(unit.units[-1]))
    if (first := _scope_at_end(unit, 1)) and (last := _scope_at_end(unit, -1)):
        return _span(first, last)
    leaves = unit.leaves if len(unit.leaves) <= 2 * _SAMPLE else unit.leaves[:_SAMPLE] + unit.leaves[-_SAMPLE:]
    nodes = [leaf for leaf in leaves if isinstance(leaf, Node) and leaf.op not in INCIDENTAL]
    return _by_layer_names(nodes) or _by_turn(unit) or _by_operators(nodes)


def _span(first: str, last: str) -> str:
    return first if first == last else f"{clip(first, 20)} … {clip(last, 20)}"


def _scope_at_end(group: Group, step: int) -> str:
    inner = (unit for unit in group.units[::step][:_SAMPLE] if isinstance(unit, Group))
    return next(filter(None, (unit.title or _scope_at_end(unit, step) for unit in inner)), "")


def _by_layer_names(nodes: list[Node]) -> str:
    """Such as res2_1 of "res2_1_branch2a": a name that several nodes share and that is not their operator."""
    matches = [(_LAYER_NAME.match(node.handle.rpartition("/")[2]), node.op.lower()) for node in nodes]
    names = Counter(match[0] for match, op in matches if match and match[1].lower() != op)
    shared = [name for name, count in names.items() if count > 1]
    return _span(shared[0], shared[-1]) if 2 * sum(names[name] for name in shared) > len(nodes) else ""


def _by_turn(group: Group) -> str:
    if group.kind == "run":
        noun = group.units[0].op if isinstance(group.units[0], Node) else "blocks"
        return f"{noun} {group.turn:,}–{group.turn + group.count - 1:,}"
    return f"block {group.turn:,}" if group.kind == "block" else ""


def _by_operators(nodes: list[Node]) -> str:
    ops = Counter(node.op for node in nodes)
    common = {op for op, _ in ops.most_common(3)}
    return " · ".join(op for op in ops if op in common) + (" …" if len(ops) > 3 else "") or "casts and constants"
