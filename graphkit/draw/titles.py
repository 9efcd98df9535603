"""What to call a group that has no name of its own: after the modules in it, else after what it does."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from graphkit.draw import families
from graphkit.draw.flow import Flow
from graphkit.draw.scopes import own_module, without_numbers
from graphkit.draw.text import clip
from graphkit.draw.units import Group, Port, Unit, leaves_of
from graphkit.ir import Node, Value
from graphkit.ir.ordering import grouped
from graphkit.messages import counted

TITLE_LENGTH = 44
_LAYER_NAME = re.compile(r"([A-Za-z]{2,20})[._]?\d{1,4}(?:[._]\d{1,4})*")
_NUMBERED = re.compile(r"(.*?)(\d{1,9})")
_SAMPLE = 200  # A title is made from this many things at each end, so it costs the same for any group.
_LIST_LENGTH = 32
_MOST_TELLING_FIRST = (
    families.LAYER,
    families.CONTROL,
    families.REDUCTION,
    families.ACTIVATION,
    families.NORMALIZATION,
    families.OTHER,
    families.ARITHMETIC,
    families.MOVEMENT,
    families.CONVERSION,
)


class Member(NamedTuple):
    """A module that lies directly in a group, and the group or node that stands for it."""

    name: str
    unit: Unit


def title_of(unit: Unit) -> str:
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
    if unit.kind == "shapes":
        return "shape arithmetic"
    if members := members_of(unit):
        return _by_members(unit, members)
    return _by_layer_names(_sample(unit)) or _by_turn(unit) or telling_operators(unit)


def members_of(group: Group) -> list[Member]:
    """Of a very large group, only those near its ends."""
    first = list(islice(_members(group, 1), 2 * _SAMPLE))
    if len(first) < 2 * _SAMPLE:
        return first
    return first[:_SAMPLE] + list(islice(_members(group, -1), _SAMPLE))[::-1]


def _members(group: Group, step: int) -> Iterator[Member]:
    for unit in group.units[::step]:
        if isinstance(unit, Node):
            if name := own_module(unit, group.module):
                yield Member(name, unit)
        elif isinstance(unit, Group) and unit.kind == "scope":
            yield Member(unit.title, unit)
        elif isinstance(unit, Group) and unit.maker:
            yield from _members(unit, step)


def counts_its_members(group: Group) -> bool:
    """Whether "×N" after the title would be true: a turn has no two modules of one list."""
    turn = Group("", "block", "", group.units[:1], module=group.module)
    names = {member.name for member in members_of(turn)}
    return len(set(map(without_numbers, names))) == len(names)


def _by_members(group: Group, members: list[Member]) -> str:
    lists = list(grouped(members, lambda member: _stem(member.name)).values())
    if len(members) == 1:
        others = len(group.leaves) - len(leaves_of(members[0].unit))
        return f"{clip(members[0].name, 28)} and {counted(others, 'node')}"
    if len(lists) == 1:
        return _span(members[0].name, members[-1].name)
    texts = [_numbered([member.name for member in one]) for one in lists]
    sizes = [sum(len(leaves_of(member.unit)) for member in one) for one in lists]
    shown: list[int] = []
    for number in sorted(range(len(lists)), key=lambda number: -sizes[number]):
        if shown and sum(len(texts[one]) + 2 for one in shown) + len(texts[number]) > _LIST_LENGTH:
            break
        shown.append(number)
    return ", ".join(texts[number] for number in sorted(shown)) + (", …" if len(shown) < len(lists) else "")


def _stem(name: str) -> str:
    return match[1] if (match := _NUMBERED.fullmatch(name[-200:])) else name


def _numbered(names: list[str]) -> str:
    """Like "ups.0–2", or "flows.7…3" where numbers are missing between."""
    numbers = list(dict.fromkeys(int(match[2]) for name in names if (match := _NUMBERED.fullmatch(name[-200:]))))
    if len(numbers) < 2:
        return names[0]
    dash = "–" if all(after == before + 1 for before, after in pairwise(numbers)) else "…"
    return f"{_stem(names[0])}{numbers[0]}{dash}{numbers[-1]}"


def _span(first: str, last: str) -> str:
    return first if first == last else f"{clip(first, 20)} … {clip(last, 20)}"


def _sample(group: Group) -> list[Node]:
    leaves = group.leaves if len(group.leaves) <= 2 * _SAMPLE else group.leaves[:_SAMPLE] + group.leaves[-_SAMPLE:]
    return [leaf for leaf in leaves if isinstance(leaf, Node) and leaf.op not in families.INCIDENTAL]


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


def telling_operators(group: Group, most: int = 3) -> str:
    """Those that say most of what it does, in their order: a Softmax says more than ten Reshapes."""
    ops = Counter(node.op for node in _sample(group))

    def rank(op: str) -> tuple[bool, int, int]:
        family = families.family_of(op)
        return families.makes_constant(op), _MOST_TELLING_FIRST.index(family), -ops[op]

    telling = sorted(ops, key=rank)[:most]
    return " · ".join(op for op in ops if op in telling) + (" …" if len(ops) > most else "") or "casts and constants"


def glue_title(group: Group, flow: Flow) -> str:
    """After the input or the module whose result it works on; empty if that has no name."""
    entering = [value for leaf, value in flow.entering(group) if not flow.asks_size(leaf)]
    for value in flow.largest_first(entering)[:_SAMPLE]:
        source = flow.origin[value]
        if isinstance(source, Value):
            return f"from {clip(source.name, 30)}"
        if isinstance(source, Node) and (name := own_module(source, group.module)):
            return f"after {clip(name.partition('/')[0], 30)}"
    return ""
