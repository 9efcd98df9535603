"""Names for the sizes that no expression gives."""

import re
from collections.abc import Sequence

from graphkit.infer.analysis import Origin
from graphkit.ir import Dim, Expr, Fact, Node, ValueInfo, symbol
from graphkit.ir.dims import checksum, dim_param, fresh_symbol, is_identifier, parse_size

_MAX_STEM = 24
_MAX_INPUT_STEM = 48  # Users look for an input by its name, so that is worth more room.
# Exporters write these for "any size", so two of them need not be equal.
_ANONYMOUS = re.compile(r"\W*|-?\d+|none|null|unk|unknown|dynamic", re.IGNORECASE)


class Symbols:
    """A name follows from the place that it is for, so that edits elsewhere leave it alone."""

    def __init__(self) -> None:
        self.origins: dict[str, Origin] = {}
        self.log: list[str] = []  # Every fresh name handed out, in order: a body's own names are a slice of it.
        self._places: dict[str, str] = {}

    def fresh(self, place: str, node: Node, value: str, axis: int) -> Expr:
        """`place` tells this value from any other of its name; it is empty for the main graph's first."""
        name = self._name(place, Origin(node, value, axis))
        self.log.append(name)
        return fresh_symbol(name)

    def _name(self, place: str, origin: Origin) -> str:
        key = f"{place}\0{origin.value}\0{origin.axis}"
        is_input = origin.node is None
        op = "input" if origin.node is None else origin.node.op.lower()
        op = op if is_identifier(f"{op}_") and len(op) <= _MAX_STEM else "size"
        words = "_".join(re.findall(r"\w+", origin.value)) if is_input else origin.value
        stem = words if words[:1].isalpha() else f"{op}_{words}"
        name = f"{stem}_dim{origin.axis}"
        if len(stem) > (_MAX_INPUT_STEM if is_input else _MAX_STEM) or not is_identifier(name):
            name = f"{op}_{checksum(key)[:6]}"
        while self._places.setdefault(name, key) != key:
            name = f"{name}_{checksum(key)[:4]}"
        self.origins[name] = origin
        return name

    def input_facts(self, ports: Sequence[ValueInfo]) -> list[Fact]:
        """The declared types, with a name for each size that has none, and "2*n" read as an expression."""
        named: dict[str, Expr] = {}
        for port in ports:
            for axis, size in enumerate(port.type.shape or ()):
                if isinstance(size, Expr) and not _ANONYMOUS.fullmatch(dim_param(size)):
                    named[dim_param(size)] = size
                    for name in size.names:
                        self._places[name] = ""
                        self.origins.setdefault(name, Origin(None, port.name, axis))

        def settle(port: ValueInfo, axis: int, size: Dim) -> Dim:
            if isinstance(size, int) and size >= 0:
                return size
            if isinstance(size, Expr) and (text := dim_param(size)) in named:
                parsed = None if is_identifier(text) else parse_size(text, named)
                return parsed if isinstance(parsed, Expr) else size
            # A sequence's members need not share an unnamed size.
            return None if port.type.container else symbol(self._name("", Origin(None, port.name, axis)))

        facts = []
        for port in ports:
            fact = port.type
            shape = fact.shape and tuple(settle(port, axis, size) for axis, size in enumerate(fact.shape))
            facts.append(Fact(fact.dtype, shape, fact.items, fact.container, fact.members))
        return facts

    def trusted(self, declared: Fact) -> Fact:
        """A declaration, for a value of which nothing else can be known. Only the inputs' symbols mean anything."""

        def size(dim: Dim) -> Dim:
            if isinstance(dim, Expr):
                origins = [self.origins.get(name) for name in dim.names]
                return dim if all(origin is not None and origin.node is None for origin in origins) else None
            return dim if dim is not None and dim >= 0 else None

        return Fact(declared.dtype, declared.shape and tuple(map(size, declared.shape)), container=declared.container)
