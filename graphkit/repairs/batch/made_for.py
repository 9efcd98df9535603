"""Which of the inputs' sizes the model was made for one number of, and which of those count samples."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from graphkit.formats.onnx.reader import read_type
from graphkit.infer.analysis import Analysis
from graphkit.infer.call import with_dim
from graphkit.infer.what_if import supposing
from graphkit.ir import Dim, Expr, Fact, Node, Shape, Value, ValueInfo, symbol
from graphkit.ir.built_in import built_in_shapes
from graphkit.ir.dims import dim_param, mul
from graphkit.ops.traits import RECURRENT
from graphkit.repairs.batch.layouts import at, names_in
from graphkit.repairs.batch.targets import assumed_by
from graphkit.repairs.queries import nodes_of

BATCH_NAME = re.compile(r"(?i:.*batch.*|bs|bsz|b)")
LENGTH_NAME = re.compile(r"(?i:.*(seq|len|time|step|frame|token|past|height|width).*|[tlshw])")
# Exporters fill these operators' operands for the batch, so nobody means them to fix an open size.
_FILLED_FOR_BATCH = ("Reshape", "Concat", *RECURRENT)


@dataclass(frozen=True, slots=True)
class OpenSize:
    """A size of the inputs, at `axes`, that was `exported` as one number and is now open, or the other `number`.

    Without `witnesses`, the user changed what the file declares. Else those nodes show the number.
    """

    symbol: Expr
    exported: int
    axes: tuple[tuple[Value, int], ...]
    number: int | None = None
    witnesses: tuple[Node, ...] = ()
    is_named: bool = True
    is_harmless: bool = False  # The model runs at other sizes too.
    is_stale: bool = False  # Only a declaration shows the number.

    @property
    def name(self) -> str:
        return str(self.symbol)

    @property
    def is_opened(self) -> bool:
        return not self.witnesses

    @property
    def is_unintended(self) -> bool:
        """Whether somebody surely wants the size open. Else the node that needs one number may be right to."""
        return self.is_opened or (not self.is_stale and any(node.op in _FILLED_FOR_BATCH for node in self.witnesses))

    @property
    def is_named_batch(self) -> bool:
        return self.is_named and bool(BATCH_NAME.fullmatch(dim_param(self.symbol)))

    @property
    def is_named_length(self) -> bool:
        return self.is_named and not self.is_named_batch and bool(LENGTH_NAME.fullmatch(dim_param(self.symbol)))

    @property
    def label(self) -> str:
        value, axis = self.axes[0]
        return self.name if self.number is None else f"axis {axis} of {value.name!r}"


class OpenSizes:
    """`inputs` has a symbol for each of `sizes`, also where the user gave a number."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.inputs = {value: analysis.fact(value) for value in analysis.wiring.main.inputs if value.tensor is None}
        self._numbers: dict[str, int] = {}
        stored = self._stored_sizes()
        self.sizes = [self._size(name, number) for name, number in stored.items()]
        if (
            declared := names_in(tuple(size for fact in self.inputs.values() for size in fact.shape or ()))
            - stored.keys()
        ):
            self.sizes += self._built_in(declared, stored)
        known = {size.name for size in self.sizes}
        self.inputs = self.facts({name: number for name, number in self._numbers.items() if name not in known})

    def facts(self, sizes: Mapping[str, int | Expr]) -> dict[Value, Fact]:
        return {
            value: replace(fact, shape=fact.shape and tuple(at(size, sizes) for size in fact.shape))
            for value, fact in self.inputs.items()
        }

    def supposing(self, sizes: Mapping[str, int | Expr]) -> Analysis:
        facts = self.facts(sizes)
        is_same = all(fact == self.analysis.fact(value) for value, fact in facts.items())
        return self.analysis if is_same else supposing(self.analysis, facts)

    def leads(self, size: OpenSize) -> bool:
        return any(axis == 0 and (self.inputs[value].rank or 0) > 1 for value, axis in size.axes)

    def is_promised(self, size: OpenSize) -> bool:
        return any(size.name in names_in(port.type.shape) for port in self.analysis.document.graph.outputs)

    def batches(self) -> list[OpenSize]:
        """Those named so, or else the first axes; with them, the other inputs' unnamed first axes of that size."""
        free = [size for size in self.sizes if not size.is_named_length]
        found = [size for size in free if size.is_named_batch] or list(filter(self.leads, free))
        found = found or self._inner_batches(free)
        alike = [size for size in free if size not in found and all(axis == 0 for _, axis in size.axes)]
        return found + [
            size
            for size in alike
            if found and size.exported == found[0].exported and (not size.is_named or self.leads(size))
        ]

    def _inner_batches(self, free: list[OpenSize]) -> list[OpenSize]:
        """Sizes of one number, if no input has two of them."""
        is_one = len({size.exported for size in free}) == 1 and len({size.axes[0][0] for size in free}) == len(free)
        return free if is_one and all(map(self._may_count_samples, free)) else []

    def companions(self, batch: OpenSize) -> list[OpenSize]:
        """Other inputs' own names for their first axis, which the file leaves open and which may be the same batch."""
        firsts = {str(size): size for fact in self.inputs.values() if isinstance(size := fact.size(0), Expr)}
        known = {size.name for size in self.sizes}
        names = [name for name, size in firsts.items() if name not in known and size.names == {name}]
        found = (self._size(name, batch.exported, batch.witnesses, is_stale=batch.is_stale) for name in names)
        return [size for size in found if not size.is_named_length and all(axis == 0 for _, axis in size.axes)]

    def _may_count_samples(self, size: OpenSize) -> bool:
        """A 1 after a first axis of 1 is more likely a length."""
        is_meant = size.is_opened or self.is_promised(size)
        return is_meant and all(axis and self.inputs[value].size(0) != 1 for value, axis in size.axes)

    def _stored_sizes(self) -> dict[str, int]:
        """Gives each axis that the user changed a symbol, and tells the number that the file has there."""
        stored: dict[str, int] = {}
        outputs = self.analysis.document.graph.outputs
        is_suspect = self.analysis.conflicts or any(all(map(_is_number, stored_shape(port) or [0])) for port in outputs)
        for port, value in zip(self.analysis.document.graph.inputs, self.analysis.wiring.main.inputs, strict=True):
            old, fact = stored_shape(port), self.inputs.get(value)
            if fact is None or fact.container or len(old) != fact.rank or is_noted(port):
                continue
            for axis, (was, now) in enumerate(zip(old, fact.shape or (), strict=True)):
                # A size that the file leaves open may have a number built in if it now fails, or an output is fixed.
                if isinstance(now, int) and now > 0 and was != now and (_is_number(was) or is_suspect):
                    now = self._stand_in(value, axis, was, now)
                if _is_number(was) and isinstance(now, Expr) and now.names == {str(now)}:
                    stored.setdefault(str(now), was)  # type: ignore[arg-type]
        return stored

    def _stand_in(self, value: Value, axis: int, was: Dim, number: int) -> Expr:
        """Axes that went from one size to one number are taken to move together."""
        size = was if isinstance(was, Expr) and was.names == {str(was)} else symbol(f"size_{was}_to_{number}")
        self._numbers[str(size)] = number
        self.inputs[value] = replace(self.inputs[value], shape=with_dim(self.inputs[value].shape or (), axis, size))
        return size

    def _size(self, name: str, number: int, witnesses: Iterable[Node] = (), **marks: bool) -> OpenSize:
        shapes = [(value, fact.shape or ()) for value, fact in self.inputs.items()]
        axes = tuple((value, axis) for value, shape in shapes for axis, size in enumerate(shape) if str(size) == name)
        value, axis = axes[0]
        size = self.inputs[value].size(axis)
        written = self.analysis.document.graph.inputs[value.position]
        assert isinstance(size, Expr)
        is_named = size in (written.type.size(axis), *stored_shape(written))
        return OpenSize(size, number, axes, self._numbers.get(name), tuple(witnesses), is_named, **marks)

    def _built_in(self, declared: set[str], stored: Mapping[str, int]) -> Iterator[OpenSize]:
        """The sizes that the file leaves open, and that some node works at only one number of."""
        general = self.supposing(stored)
        plain = declared & {str(size) for fact in self.inputs.values() for size in fact.shape or ()}
        sure: dict[str, dict[Node, int]] = {}
        hinted: dict[str, dict[Node, int]] = {}
        for node, sizes, absorbs in _assumptions(general, declared):
            for name in plain.intersection(sizes):
                (hinted if absorbs else sure).setdefault(name, {})[node] = sizes[name]
        left = {name: {node: number} for node, sizes in [*_leftovers(general)][::-1] for name, number in sizes.items()}
        for name, nodes in (hinted | left | sure).items():
            number = next(iter(nodes.values()))
            if name not in plain:
                continue
            if name in sure or name in left:
                causes = [node for node, hint in hinted.get(name, {}).items() if hint == number]
                yield self._size(name, number, (*causes, *nodes), is_stale=name not in sure)
            elif self._fails_elsewhere({**stored, name: number}, name):
                yield self._size(name, number, nodes)
            elif _is_surprising(general, name, nodes):
                yield self._size(name, number, nodes, is_harmless=True)

    def _fails_elsewhere(self, sizes: Mapping[str, int], name: str) -> bool:
        def failing(number: int) -> set[Node | None]:
            conflicts = self.supposing({**sizes, name: number}).conflicts
            return {conflict.node for conflict in conflicts if conflict.severity == "error"}

        doubled = failing(2 * sizes[name])
        return bool(doubled and doubled - failing(sizes[name]))


def stored_shape(port: ValueInfo) -> Shape:
    """What the file declares, whatever the user has set since."""
    return () if port.proto is None else read_type(port.proto.type).shape or ()


def is_noted(port: ValueInfo) -> bool:
    """Whether it has lost a size that one of graphkit's own conversions folded in, which has a finding of its own."""
    shapes = (shape for _, shape in built_in_shapes(port))
    return any(size not in (None, port.type.size(axis)) for shape in shapes for axis, size in enumerate(shape))


def _is_number(size: Dim) -> bool:
    return isinstance(size, int) and size > 0


def _assumptions(analysis: Analysis, declared: set[str]) -> Iterator[tuple[Node, Mapping[str, int], bool]]:
    """Each node that takes some sizes to be numbers, and whether it runs at others."""
    for node in nodes_of(analysis, lambda domain, op: (domain, op) == ("", "Reshape")):
        if len(node.inputs) == 2 and (found := assumed_by(analysis, node, declared)):
            yield node, *found
    for node in nodes_of(analysis, lambda domain, op: (domain, op) == ("", "Resize")):  # Few would resize a batch.
        if node.inputs and node.outputs:
            yield node, _solved(analysis.inputs(node)[0].size(0), analysis.outputs(node)[0].size(0)), True
    for demand in analysis.demands:
        if demand.kind == "need" and demand.node.op != "Reshape" and demand.node in analysis.wiring.reads:
            left, relation, right = demand.cases[0]
            if relation == "==" and (sizes := _solved(left, right) or _solved(right, left)):
                yield demand.node, sizes, False


def _leftovers(analysis: Analysis) -> Iterator[tuple[Node, Mapping[str, int]]]:
    """Whoever opens a file's inputs by hand leaves the export's numbers in its other declarations."""
    main = analysis.wiring.main
    for value in main.values if main.graph.value_info else main.results:
        if value.producer and value.name in main.declared:
            info = main.declared[value.name]
            claimed, shape = (
                stored_shape(info) if value.returned else info.type.shape or (),
                analysis.fact(value).shape or (),
            )
            if claimed != shape and len(claimed) == len(shape):
                yield from ((value.producer, sizes) for sizes in map(_solved, shape, claimed) if sizes)


def _solved(size: Dim, number: Dim) -> dict[str, int]:
    """For a multiple of one symbol."""
    if not isinstance(size, Expr) or not isinstance(number, int) or len(size.names) != 1:
        return {}
    (name,) = size.names
    unit = at(size, {name: 1})
    if not isinstance(unit, int) or not 0 < unit <= number or number % unit or size != mul(unit, symbol(name)):
        return {}
    return {name: number // unit}


def _is_surprising(analysis: Analysis, name: str, nodes: Iterable[Node]) -> bool:
    """Whether the size is resized, or an output declares it for a first axis that is fixed."""
    main = analysis.wiring.main
    return any(node.op == "Resize" for node in nodes) or any(
        str(port.type.size(0)) == name and isinstance(analysis.fact(value).size(0), int)
        for port, value in zip(main.graph.outputs, main.results, strict=True)
    )
