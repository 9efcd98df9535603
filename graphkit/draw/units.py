"""What a diagram is made of, and the ids by which a browser names each thing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import blake2s
from typing import Literal, TypeAlias

from graphkit.ir import Node, Value

# "block" is one turn of a "repeat", a "run" is several, and a "part" is a stretch between two narrow places.
# "glue" is the loose nodes between modules, and "shapes" the arithmetic on a tensor's sizes.
GroupKind: TypeAlias = Literal[
    "graph", "scope", "control", "function", "list", "repeat", "run", "block", "part", "glue", "shapes"
]


@dataclass(slots=True, eq=False)
class Port:
    """A graph's output, or, without a value, the place where the results of a Loop or an If leave it."""

    id: str
    value: Value | None = None
    node: Node | None = None


@dataclass(slots=True, eq=False)
class Group:
    """Things that fold into one box. `units` may be too many to show: `Outline.children` partitions them.

    `maker` is the id of the group whose partition made this one. It holds `count` turns of a block, from number `turn`.
    `module` is the path of the module that it is, or else of the one in which it lies.
    """

    id: str
    kind: GroupKind
    title: str
    units: list["Unit"] = field(default_factory=list, repr=False)
    path: str = ""
    count: int = 1
    turn: int = 1
    maker: str = ""
    module: str = ""
    _leaves: list["Leaf"] | None = field(default=None, init=False, repr=False)

    @property
    def leaves(self) -> list["Leaf"]:
        if self._leaves is None:
            found: list[Leaf] = []
            pending: list[Iterator[Unit]] = [iter(self.units)]
            while pending:
                for unit in pending[-1]:
                    if not isinstance(unit, Group):
                        found.append(unit)
                    elif unit._leaves is not None:
                        found += unit._leaves
                    else:
                        pending.append(iter(unit.units))
                        break
                else:
                    pending.pop()
            self._leaves = found
        return self._leaves


# A value is a leaf when no node writes it: an input, or a name that nothing defines.
Leaf: TypeAlias = Node | Value | Port
Unit: TypeAlias = Leaf | Group


def leaves_of(unit: Unit) -> list[Leaf]:
    return unit.leaves if isinstance(unit, Group) else [unit]


def is_minor(unit: Unit) -> bool:
    """Whether it is a group without a layer in it, which gets a small, quiet box."""
    return isinstance(unit, Group) and unit.kind in ("glue", "shapes", "list")


def hashed_id(prefix: str, *key: object) -> str:
    return prefix + blake2s(ascii(key).encode(), digest_size=6).hexdigest()


def node_id(node: Node | int) -> str:
    return f"n{node if isinstance(node, int) else node.uid}"


def value_id(value: Value) -> str:
    if value.producer is not None:
        return f"v{value.producer.uid}.{value.position}"
    return hashed_id("i", value.scope.path, value.name, value.version)


def unit_id(unit: Unit) -> str:
    if isinstance(unit, Node):
        return node_id(unit)
    return value_id(unit) if isinstance(unit, Value) else unit.id
