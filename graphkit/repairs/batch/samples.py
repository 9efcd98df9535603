"""Follows a batch through the whole model, so that each sample's numbers stay apart from the others'."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from graphkit.infer.analysis import Analysis
from graphkit.ir import Fact, Node, Scope, Value
from graphkit.ops.traits import SHAPE_READERS
from graphkit.repairs.batch.layouts import BatchAxis, BatchDim, Obstacle, Sampling, Unsampled, is_known, quotient
from graphkit.repairs.batch.operators import BY_ELEMENT
from graphkit.repairs.batch.rules import follow, result_layout
from graphkit.repairs.batch.step import Operand, Step
from graphkit.repairs.batch.unsampled import without_samples
from graphkit.repairs.batch.walk import Walk


class BatchWalk(Walk):
    """With `as_written`, the batch stays wherever a Reshape's -1 puts it. `reordered` nodes had it transposed."""

    def __init__(
        self, analysis: Analysis, exported: Analysis, inputs: Mapping[Value, Fact], batch: BatchDim, as_written: bool
    ) -> None:
        super().__init__(analysis, exported, inputs)
        self.batch, self.as_written = batch, as_written
        self.reordered: list[Node] = []
        self._states: dict[Value | None, Sampling] = {
            value: self._by_shape(value, chosen=False) for value in self.facts
        }
        self._ports = dict(zip(self.wiring.main.results, analysis.document.graph.outputs, strict=True))
        self.walk(self.wiring.main)

    @property
    def has_choices(self) -> bool:
        targets = (self.wiring.operand(node, 1) for node in self.wiring.nodes() if node.op == "Reshape")
        return any(-1 in (self.fact(target).items or ()) for target in targets)

    def state(self, value: Value | None) -> Sampling:
        return self._states.get(value, Unsampled.SHARED)

    def is_touched(self, node: Node) -> bool:
        is_noise = node.op.startswith("Random")
        return is_noise or any(self.state(value) is not Unsampled.SHARED for value in self.wiring.needs(node))

    def step(self, node: Node) -> None:
        reads, writes = self.wiring.reads[node], self.wiring.writes[node]
        if Unsampled.LOST in map(self.state, reads):
            if not self.obstacles:
                raise Obstacle("reads a value in which no axis is known to hold the samples", proven=False)
            self.recover(node)
        elif node.op in BY_ELEMENT and len(reads) == len(writes) == 1 and self._is_plain(node):
            self._states[writes[0]] = self.state(reads[0])
            self.record(node, [Fact(self.exported_fact(writes[0]).dtype, self.fact(reads[0]).shape)])
        else:
            self._rewrite(self._step(node), self._through)

    def _is_plain(self, node: Node) -> bool:
        """Most nodes only hand the samples on, and need no inference."""
        (operand,), (result,) = self.wiring.reads[node], self.wiring.writes[node]
        return isinstance(self.state(operand), BatchAxis) and result not in self._ports and not node.domain

    def _step(self, node: Node) -> Step:
        reads, writes = self.wiring.reads[node], self.wiring.writes[node]
        operands = [
            Operand(name, self.exported_fact(value), self.state(value))
            for name, value in zip(node.inputs, reads, strict=True)
        ]
        if node.op == "CastLike":
            operands[1] = replace(operands[1], state=Unsampled.SHARED)
        results = list(map(self.exported_fact, writes))
        return Step(self.exported, node, self.names, self.fact, self.batch, operands, results, self.as_written)

    def _rewrite(self, step: Step, rule: Callable[[Step], list[tuple[Fact, Sampling]]]) -> None:
        def finished(step: Step) -> None:
            for position, (fact, state) in enumerate(rule(step)):
                if value := self.wiring.writes[step.origin][position]:
                    if value in self._ports and isinstance(state, BatchAxis):
                        fact, state = self._as_output(step, position, fact, state)
                    self.set_fact(value, fact)
                    self._states[value] = state

        self.rewrite(step, finished)
        self.reordered += [step.origin] * step.reorders
        if step.doubt:
            self.obstacles.setdefault(step.origin, Obstacle(step.doubt, proven=False))

    def _through(self, step: Step) -> list[tuple[Fact, Sampling]]:
        if not step.held or step.node.op in SHAPE_READERS:
            states = without_samples(step)
            return list(zip(step.results()[0], states, strict=True))
        follow(step)
        results, failure = step.results()
        if failure:
            raise Obstacle(f"fails in a batch: {failure}", proven=False)
        return [
            (fact, result_layout(step, fact, exported) if step.is_read(name) else Unsampled.LOST)
            for name, fact, exported in zip(step.origin.outputs, results, step.exported, strict=True)
        ]

    def _as_output(self, step: Step, position: int, fact: Fact, layout: BatchAxis) -> tuple[Fact, BatchAxis]:
        """A batch that shares its axis moves to one that the output has for it."""
        exported, batch = step.exported[position], self.batch
        shape = exported.shape or ()
        if layout.added or batch.size > 1 or not is_known(shape):
            return fact, layout
        port = self._ports[self.wiring.writes[step.origin][position]]  # type: ignore[index]
        own = [axis for axis, size in enumerate(shape) if size == 1]
        is_stacked = layout.axis == 0 and layout.run in (None, shape[0])
        if layout.axis in own or not own or (is_stacked and port.type.size(own[0]) != batch.symbol):
            return fact, layout
        wanted = BatchAxis(next((axis for axis in own if port.type.size(axis) == batch.symbol), own[0]))
        step.faults.append(f"joins the samples along axis {layout.axis} of the output {port.name!r}")
        step.finish_with(
            position, lambda name: step.arranged(Operand(name, exported, layout), wanted, shape).name, fact
        )
        return Fact(fact.dtype, batch.freed(shape, wanted.axis)), wanted

    def recover(self, node: Node) -> None:
        """Goes on by shapes, for a run to confirm. A result of unknown shape is taken to start with the batch."""
        super().recover(node)
        leading = BatchAxis(0) in map(self.state, self.wiring.needs(node))
        for value in filter(None, self.wiring.writes[node]):
            exported = self.exported_fact(value)
            is_unknown = self.wiring.callee(node) or self.fact(value).shape is None
            if is_unknown and leading and is_known(exported.shape) and exported.size(0) == self.batch.size:
                self.set_fact(value, Fact(exported.dtype, self.batch.freed(exported.shape or (), 0)))
            self._states[value] = self._by_shape(value, chosen=True)

    def _by_shape(self, value: Value, chosen: bool) -> Sampling:
        fact, exported = self.fact(value), self.exported_fact(value)
        axes = self.batch.axes(fact)
        if len(axes) != 1 or fact.container or fact.rank != exported.rank:
            return Unsampled.LOST
        run = quotient(fact.size(axes[0]), self.batch.symbol)
        is_whole = run is not None and run == quotient(exported.size(axes[0]), self.batch.size)
        return BatchAxis(axes[0], run, chosen=chosen) if is_whole else Unsampled.LOST

    def bind(self, value: Value | None, source: Value | None) -> None:
        super().bind(value, source)
        if value is not None:
            self._states[value] = self.state(source)

    def enter(self, node: Node) -> None:
        reads, writes = self.wiring.reads[node], self.wiring.writes[node]
        is_loop = node.op == "Loop" and not self.wiring.callee(node)
        controls = reads[: 2 if is_loop else node.op == "If"]
        if any(isinstance(self.state(value), BatchAxis) for value in controls):
            raise Obstacle("takes one decision for the whole batch")
        super().enter(node)
        for value in writes[len(reads) - 2 :] if is_loop else ():
            if isinstance(state := self.state(value), BatchAxis):
                self._states[value] = replace(state, axis=state.axis + 1)
        if any(self.state(value) is not Unsampled.SHARED for value in controls):
            self.obstacles.setdefault(node, Obstacle("decides by the size of the batch", proven=False))
        self._rewrite(self._step(node), partial(self._after_bodies, is_loop))

    def _after_bodies(self, is_loop: bool, step: Step) -> list[tuple[Fact, Sampling]]:
        """A Loop's starting values take the layout that its body gives them."""
        inputs = self.wiring.children[step.origin][0].inputs if is_loop else ()
        for position, (value, operand) in enumerate(zip(inputs, step.operands, strict=False)):
            if isinstance(state := self.state(value), BatchAxis) and operand.state is Unsampled.SHARED:
                step.move(position, state)
        return [(self.fact(value), self.state(value)) for value in self.wiring.writes[step.origin]]

    def walk_bodies(self, node: Node, bodies: Sequence[Scope]) -> None:
        if node.op == "Loop" and not self.wiring.callee(node):
            self._walk_loop(node, bodies[0])
            return
        super().walk_bodies(node, bodies)
        for ends in zip(*(body.results for body in bodies), strict=False):
            first, last = self.state(ends[0]), self.state(ends[-1])
            if _agree(first, last):
                self._states[ends[0]] = last
            elif not _agree(last, first):
                raise Obstacle("has branches that lay the batch out differently", proven=False)

    def _walk_loop(self, node: Node, body: Scope) -> None:
        """Samples may reach a carried value only after some trips, so the body is walked until none is left."""
        carried = list(zip(body.inputs[2:], body.results[1:], strict=False))
        while True:
            known = dict(self.obstacles)
            super().walk_bodies(node, [body])
            filled = [
                (start, end)
                for start, end in carried
                if self.state(start) is Unsampled.SHARED and isinstance(self.state(end), BatchAxis)
            ]
            if not filled:
                break
            self.obstacles = known
            for start, end in filled:
                self.bind(start, end)
        if any(isinstance(self.state(value), BatchAxis) for value in body.results[:1]):
            raise Obstacle("takes one decision for the whole batch")
        for start, end in carried:
            is_reshaped = isinstance(self.state(end), BatchAxis) and self.fact(end).shape != self.fact(start).shape
            if is_reshaped or not _agree(self.state(start), self.state(end)):
                raise Obstacle("carries a value whose layout changes from trip to trip", proven=False)


def _agree(first: Sampling, second: Sampling) -> bool:
    """Entries that are all alike fit any order."""
    if isinstance(first, BatchAxis) and isinstance(second, BatchAxis) and first.run is None:
        return replace(first, run=second.run) == second
    return first == second
