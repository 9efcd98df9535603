"""Follows sizes whose entries the model may combine, such as a sequence's length or an image's sides."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeAlias

from graphkit.infer.analysis import Analysis
from graphkit.infer.call import with_dim
from graphkit.ir import Dim, Fact, Node, Shape, Value
from graphkit.ir.dims import add, mul, product
from graphkit.ops.traits import RESHAPING
from graphkit.repairs.batch.factors import Regrouping
from graphkit.repairs.batch.layouts import Obstacle, at, is_known, names_in
from graphkit.repairs.batch.regrowing import Grown, has_pattern, regrown
from graphkit.repairs.batch.shaping import TO_THE_END, ShapeWriter, slice_bounds
from graphkit.repairs.batch.suspects import scaled_to_length, suspicion
from graphkit.repairs.batch.ties import same_axes, sources_of, ties_between
from graphkit.repairs.batch.walk import Walk
from graphkit.rewrite.rewriter import operand

Wanted: TypeAlias = dict[Value, dict[int, Dim]]

_MAX_WALKS = 8


class LengthWalk(Walk):
    """`sizes` are the lengths in the export. `wanted` has the axes that a later node needs to grow; a walk adds to it.

    `splits` are the Reshapes that let the outer part of a length grow, by a guess; in `inward` the inner part does.
    `idle` ones gave their input as it was.
    """

    def __init__(
        self,
        analysis: Analysis,
        exported: Analysis,
        inputs: Mapping[Value, Fact],
        sizes: Mapping[str, int],
        wanted: Wanted,
        inward: Node | None,
    ) -> None:
        super().__init__(analysis, exported, inputs)
        self.sizes, self.wanted, self._inward = sizes, wanted, inward
        self.splits: list[Node] = []
        self.idle: set[Node] = set()
        self.wants_more = False
        self._orders: dict[Value | None, dict[Dim, list[Dim]]] = {}  # The factors of merged axes, outermost first.
        self.walk(self.wiring.main)

    def varies(self, size: Dim) -> bool:
        return not names_in((size,)).isdisjoint(self.sizes)

    def is_touched(self, node: Node) -> bool:
        total = self.wiring.operand(node, 0) if node.op in ("Div", "Mul") else None
        if total and total.producer and total.producer.op == "ReduceSum" and super().is_touched(total.producer):
            return True  # It may finish a mean, though its operand's shape no longer shows the length.
        return super().is_touched(node) or self.wiring.first_output(node) in self.wanted

    def bind(self, value: Value | None, source: Value | None) -> None:
        super().bind(value, source)
        self._orders[value] = self._orders.get(source, {})

    def step(self, node: Node) -> None:
        self.rewrite(ShapeWriter(self.exported, node, self.names, self.fact), self._through)

    def _through(self, writer: ShapeWriter) -> None:
        node, result = writer.origin, self.wiring.first_output(writer.origin)
        wanted = self.wanted.get(result, {}) if result else {}
        known = [self._orders[value] for value in self.wiring.reads[node] if value in self._orders]
        orders = {size: factors for one in reversed(known) for size, factors in one.items()}
        if orders:
            self._orders.update(dict.fromkeys(filter(None, self.wiring.writes[node]), orders))
        for position, sizes in self._lagging(node, wanted).items():
            self._grow(writer, position, sizes)
        if not node.domain and node.op in _RULES:
            _RULES[node.op](self, writer, wanted)
        if guess := suspicion(writer, self.sizes):
            self.guesses[node] = guess
        results, failure = writer.results()
        if failure:
            raise Obstacle(f"fails at other sizes: {failure}")
        self.record(node, results)

    def _exported(self, node: Node) -> tuple[list[Fact], Fact]:
        return list(map(self.exported_fact, self.wiring.reads[node])), self.exported_fact(
            self.wiring.first_output(node)
        )

    def _sources(self, node: Node, axis: int) -> list[tuple[int, int]]:
        return list(sources_of(node, *self._exported(node), axis, self.wiring.scope_of[node].opsets))

    def _lagging(self, node: Node, wanted: Grown) -> dict[int, dict[int, Dim]]:
        """The operands' axes that keep the export's size where they must grow, by position."""
        facts = list(map(self.fact, self.wiring.reads[node]))
        demands = [(size, self._sources(node, axis)) for axis, size in wanted.items()]
        for tie in ties_between(node, *self._exported(node)):
            sizes = [facts[position].size(axis) for position, axis in tie.operands]
            # Weights that sum over a length are made for it, whatever their pattern.
            if tie.result is not None or all(value and not value.constant for value in self.wiring.reads[node]):
                demands += [(size, tie.operands) for size in filter(self.varies, sizes)][:1]
        lagging: dict[int, dict[int, Dim]] = {}
        for size, places in demands:
            for position, axis in places:
                if isinstance(held := facts[position].size(axis), int) and held > 1:
                    lagging.setdefault(position, {})[axis] = size
        return lagging

    def _grow(self, writer: ShapeWriter, position: int, sizes: Grown) -> None:
        name, value = writer.origin.inputs[position], self.wiring.reads[writer.origin][position]
        array, fact = writer.numbers(name) if writer.is_as_exported(name) else None, writer[name]
        is_regular = array is not None and has_pattern(array, sizes)
        if not is_regular and self._want(value, sizes):
            writer.suppose(name, Fact(fact.dtype, _resized(fact.shape or (), sizes)))
            return
        if array is None:
            raise Obstacle(f"reads {name!r}, which is {fact} at any size")
        if not is_regular:
            doubt = Obstacle(f"reads {name!r}, which is taken for a table of positions", proven=False)
            self.obstacles.setdefault(writer.origin, doubt)
        if sign := scaled_to_length(array, list(sizes)):
            self.guesses[writer.origin] = f"reads {name!r}, which {sign}"
        grown = regrown(writer, name, array, sizes)
        writer.suppose(grown, Fact(fact.dtype, _resized(fact.shape or (), sizes)))
        writer.set_operand(position, grown)
        writer.faults.append(f"reads {name!r}, a constant {fact}")

    def _want(self, value: Value | None, sizes: Grown) -> bool:
        """Asks the nodes before a value for other sizes, on the next walk. False if there is nothing new to ask."""
        pending, is_new = [(value, axis, size) for axis, size in sizes.items()], False
        for value, axis, size in pending:
            node = value.producer if value and not value.position else None
            if not (value and node and node.inputs) or self.is_nested(node) or axis in self.wanted.get(value, ()):
                continue
            if not self.varies(self.fact(value).size(axis)):
                self.wanted.setdefault(value, {})[axis] = size
                self.wants_more = is_new = True
                pending += [(source, own, size) for source, own in self._behind(node, axis)]
        return is_new

    def _behind(self, node: Node, axis: int) -> list[tuple[Value | None, int]]:
        """An axis that was merged and split again comes from before the merging."""
        found = [(self.wiring.reads[node][position], own) for position, own in self._sources(node, axis)]
        shape, earlier = self._exported(node)[1].shape or (), node
        while not found and earlier.op in RESHAPING and (data := self.wiring.operand(earlier, 0)):
            found = [(data, own) for own in same_axes(self.exported_fact(data).shape or (), shape, axis)]
            if data.producer is None or data.scope.cycles:
                break
            earlier = data.producer
        return found

    def reshape(self, writer: ShapeWriter, _: Grown) -> None:
        node, data = writer.origin, writer[writer.node.inputs[0]].shape or ()
        operands, exported = self._exported(node)
        if not (exported.shape and is_known(data) and is_known(exported.shape) and any(map(self.varies, data))):
            return
        (result,), failure = writer.results()
        written, target = () if failure else result.shape or (), writer[operand(node, 1)].items or ()
        is_stated = node.op != "Reshape" or names_in(data) & self.sizes.keys() <= names_in(target)
        if is_stated and self._equal((product(data),), (product(written),)):
            with suppress(Obstacle):
                self._note_orders(node, self._regrouped(node, data, written), written)
            return
        dealt = None if exported.shape == operands[0].shape else self._regrouped(node, data, written)
        shape = dealt.shape if dealt else data
        if not self._equal(shape, written):
            writer.faults.append(f"has the target [{', '.join(map(str, target))}]")
            writer.become_reshape(written := shape)
            self._note_choice(node, dealt)
        if dealt:
            self._note_orders(node, dealt, written)

    def _regrouped(self, node: Node, data: Shape, written: Shape) -> Regrouping:
        orders = self._orders.get(self.wiring.first_output(node), {})
        factors = [factor for size in data for factor in orders.get(size, [size])]
        return Regrouping(factors, self._exported(node)[1].shape or (), written, self.sizes, node is self._inward)

    def _note_orders(self, node: Node, dealt: Regrouping, shape: Shape) -> None:
        if self._equal(dealt.shape, shape):
            result = self.wiring.first_output(node)
            merged = {size: group for size, group in zip(shape, dealt.groups, strict=True) if len(group) > 1}
            self._orders[result] = self._orders.get(result, {}) | merged

    def _note_choice(self, node: Node, dealt: Regrouping | None) -> None:
        if dealt is None:
            self.idle.add(node)
        elif dealt.guess:
            self.guesses[node] = dealt.guess
            self.splits += [node] * dealt.splits

    def _equal(self, first: Shape, second: Shape) -> bool:
        """At a multiple of the export's sizes, where all that divided still does."""
        names = sorted(names_in((*first, *second)))
        probe = {name: self.sizes.get(name, 64) * (place + 2) for place, name in enumerate(names)}
        return is_known(first) and [at(size, probe) for size in first] == [at(size, probe) for size in second]

    def expand(self, writer: ShapeWriter, wanted: Grown) -> None:
        (written,), _ = writer.results()
        data, shape = writer[writer.node.inputs[0]].shape or (), written.shape or ()
        own = {axis - len(data) + len(shape): size for axis, size in enumerate(data) if self.varies(size)}
        if any(isinstance(shape[axis], int) for axis in {**wanted, **own} if 0 <= axis < len(shape)):
            writer.faults.append(f"expands to {written}")
            writer.set_operand(1, writer.vector(_resized(shape, {**wanted, **dict.fromkeys(own, 1)})))

    def sized(self, writer: ShapeWriter, wanted: Grown, position: int) -> None:
        """For an operand that lists the result's sizes, or a Tile's counts for axes of 1."""
        node, result = writer.origin, writer.results()[0][0]
        listed, axes = writer[operand(node, position)].items or (), node.attr("axes", range(result.rank or 0))
        places = {axis % (result.rank or 1): place for place, axis in enumerate(axes) if place < len(listed)}
        grown = {
            places[axis]: size
            for axis, size in wanted.items()
            if axis in places and isinstance(listed[places[axis]], int) and listed[places[axis]] == result.size(axis)
        }
        if grown:
            writer.faults.append(f"has the sizes [{', '.join(map(str, listed))}]")
            writer.set_operand(position, writer.vector(_resized(listed, grown)))

    def count(self, writer: ShapeWriter, wanted: Grown) -> None:
        start, end, step = ((writer[name].items or (None,))[0] for name in writer.node.inputs)
        if 0 in wanted and isinstance(start, int) and isinstance(end, int) and isinstance(step, int) and step > 0:
            limit = writer.scalar(add(start, mul(step, wanted[0])))
            writer.faults.append(f"counts to {end}")
            writer.set_operand(1, writer.cast(limit, writer[writer.node.inputs[0]].dtype or "int64"))

    def cut(self, writer: ShapeWriter, wanted: Grown) -> None:
        data = writer[writer.node.inputs[0]]
        bounds = slice_bounds(writer.node, [writer[name] for name in writer.node.inputs]) or {}
        freed = dict(bounds)
        for axis, (start, end, step) in bounds.items():
            if self.varies(data.size(axis)):
                if step > 0 and end == at(data.size(axis), self.sizes):
                    freed[axis] = start, TO_THE_END, step
            elif axis in wanted and step == 1 and isinstance(start, int) and isinstance(end, int) and start >= 0:
                freed[axis] = start, add(start, wanted[axis]), step
        if changed := [bounds[axis][1] for axis in bounds if freed[axis] != bounds[axis]]:
            writer.faults.append(f"ends at {changed[0]}")
            writer.give(writer.sliced(writer.node.inputs[0], freed))


_RULES: dict[str, Callable[[LengthWalk, ShapeWriter, Grown], None]] = {
    "ConstantOfShape": partial(LengthWalk.sized, position=0),
    "Expand": LengthWalk.expand,
    "Flatten": LengthWalk.reshape,
    "Range": LengthWalk.count,
    "Reshape": LengthWalk.reshape,
    "Resize": partial(LengthWalk.sized, position=3),
    "Slice": LengthWalk.cut,
    "Tile": partial(LengthWalk.sized, position=1),
}


def _resized(shape: Shape, sizes: Grown) -> Shape:
    for axis, size in sizes.items():
        shape = with_dim(shape, axis, size)
    return shape


def follow_lengths(
    analysis: Analysis, exported: Analysis, inputs: Mapping[Value, Fact], sizes: Mapping[str, int], inward: Node | None
) -> LengthWalk:
    """A mask shows which length it was made for only where it is used, so the walk may have to start again."""
    wanted: Wanted = {}
    for _ in range(_MAX_WALKS):
        walk = LengthWalk(analysis, exported, inputs, sizes, wanted, inward)
        if not walk.wants_more:
            break
    return walk
