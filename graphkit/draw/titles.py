"""What to call a group that has no name of its own: after the modules in it, else after what it does."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from graphkit.draw import families
from graphkit.draw.flow import Flow
from graphkit.draw.scopes import own_module
from graphkit.draw.text import clip
from graphkit.draw.units import Group, Port, Unit, leaves_of
from graphkit.ir import Node, Value
from graphkit.ir.ordering import grouped
from graphkit.messages import counted

_LAYER_NAME = re.compile(r"([A-Za-z]{2,20})[._]?\d{1,4}(?:[._]\d{1,4})*")
_NUMBERED = re.compile(r"(.*?)(\d{1,9})")
_SAMPLE = 200  # A title is made from this many things at each end, so it costs the same for any group.
_LIST_LENGTH = 34
_MAX_LISTED = 4
_MAX_SPELLED_OUT = 3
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
    units = list(islice(_contents(group, 1), 2 * _SAMPLE))
    if len(units) == 2 * _SAMPLE:
        units[_SAMPLE:] = list(islice(_contents(group, -1), _SAMPLE))[::-1]
    named = (Member(unit.title if isinstance(unit, Group) else own_module(unit, group.module), unit) for unit in units)
    return [member for member in named if member.name]


def _contents(group: Group, step: int) -> Iterator[Node | Group]:
    """Its nodes and scopes, however they are partitioned."""
    for unit in group.units[::step]:
        if isinstance(unit, Group) and unit.maker:
            yield from _contents(unit, step)
        elif isinstance(unit, Node) or (isinstance(unit, Group) and unit.kind == "scope"):
            yield unit


def counts_its_members(group: Group) -> bool:
    """Whether "×N" after the title would be true: a turn has no two modules of one list."""
    turn = Group("", "block", "", group.units[:1], module=group.module)
    names = {member.name for member in members_of(turn)}
    return len(set(map(_stem, names))) == len(names)


def _by_members(group: Group, members: list[Member]) -> str:
    lists = list(grouped(members, lambda member: _stem(member.name)).values())
    if len(members) == 1:
        others = len(group.leaves) - len(leaves_of(members[0].unit))
        return f"{clip(members[0].name, 28)} and {counted(others, 'node')}"
    texts = [_numbered([member.name for member in one], in_full=len(lists) == 1) for one in lists]
    sizes = [(_has_layer(one[0].unit), sum(len(leaves_of(member.unit)) for member in one)) for one in lists]
    shown: list[int] = []
    for number in sorted(range(len(lists)), key=sizes.__getitem__, reverse=True):
        if shown and sum(len(texts[one]) + 2 for one in shown) + len(texts[number]) > _LIST_LENGTH:
            break
        shown.append(number)
    return ", ".join(texts[number] for number in sorted(shown)) + (", …" if len(shown) < len(lists) else "")


def _stem(name: str) -> str:
    return match[1] if (match := _NUMBERED.fullmatch(name[-200:])) else name


def _has_layer(unit: Unit) -> bool:
    nodes = (leaf for leaf in leaves_of(unit)[:_SAMPLE] if isinstance(leaf, Node))
    return any(families.family_of(node.op) is families.LAYER for node in nodes)


def _numbered(names: list[str], in_full: bool) -> str:
    """Like "ups.0–2", or `in_full` "ups.0 … ups.2". A few with numbers missing between are listed: "flows.7, 5, 3"."""
    numbers = list(dict.fromkeys(int(match[2]) for name in names if (match := _NUMBERED.fullmatch(name[-200:]))))
    if len(numbers) < 2:
        return names[0]
    stem, numbers = _stem(names[0]), sorted(numbers, reverse=numbers == sorted(numbers, reverse=True))
    is_whole = abs(numbers[-1] - numbers[0]) == len(numbers) - 1
    if not is_whole and len(numbers) <= _MAX_LISTED:
        return stem + ", ".join(map(str, numbers))
    if in_full:
        return _span(f"{stem}{numbers[0]}", f"{stem}{numbers[-1]}")
    return f"{stem}{numbers[0]}{'–' if is_whole else '…'}{numbers[-1]}"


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

    ranked = sorted(ops, key=rank)
    telling = ([op for op in ranked if families.family_of(op) is not families.CONVERSION] or ranked)[:most]
    return (
        " · ".join(op for op in ops if op in telling) + (" …" if len(ops) > len(telling) else "")
        or "casts and constants"
    )


def glue_title(group: Group, flow: Flow) -> str:
    """After the inputs or the modules whose results it works on; empty if its few operators say more."""
    if len(group.leaves) <= _MAX_SPELLED_OUT:
        return ""
    entering = list(dict.fromkeys(value for _, value in flow.entering(group)))[:_SAMPLE]
    data = [value for value in entering if not flow.is_read_for_sizes(value, group)]
    sources = [flow.origin[value] for value in flow.largest_first(data or entering)]
    modules = (own_module(source, group.module) for source in sources if isinstance(source, Node))
    lists = grouped((module.partition("/")[0] for module in modules if module), _stem).values()
    names = [_numbered(members, in_full=False) for members in lists]
    if sources and isinstance(sources[0], Value):
        return f"from {clip(sources[0].name, 30)}"
    listed = ", ".join(names)
    return f"after {clip(listed if len(listed) <= 24 else names[0], 30)}" if names else ""
