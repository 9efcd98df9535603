"""One walk through the model as if each built-in size were repaired, since one hides the next."""

from collections.abc import Sequence
from dataclasses import replace

from graphkit.infer import infer_node
from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import UNKNOWN, Fact, Node, Scope, Value
from graphkit.ir.dims import mul
from graphkit.repairs.batch.operators import Obstacle
from graphkit.repairs.batch.samples import BatchAxis, BatchDim, Sampling, Unsampled
from graphkit.repairs.batch.targets import Baked, guess, is_reshape, names_in, placed
from graphkit.repairs.batch.widening import Widened, narrow_operands
from graphkit.repairs.operators.schema import ATTRIBUTE_TYPE, MISSING_ATTRIBUTE, OPERAND_COUNT, schema_faults

Repair = Baked | Widened
_Results = list[tuple[Fact, Sampling]]
_MAX_DEPTH = 32
_VISITS_PER_NODE = 50  # A function's body is walked for each call, which nesting could make exponential.


class BatchWalk:
    """Without a `batch`, this only guesses from shapes. If `eager`, it also repairs targets that absorb the batch.

    `downstream` holds the nodes that a repair reaches, and `unproven` the repairs that are only guessed.
    """

    def __init__(self, analysis: Analysis, batch: BatchDim | None = None, *, eager: bool = False) -> None:
        self.analysis, self.wiring, self.batch, self.eager = analysis, analysis.wiring, batch, eager
        self.repairs: dict[Node, Repair] = {}
        self.obstacles: dict[Node, Obstacle] = {}
        self.downstream: set[Node] = set()
        self.unproven: set[Node] = set()
        self._changed: dict[Value, Fact] = {}
        self._states: dict[Value | None, Sampling] = {}
        self._reached: set[Value] = set()
        self._chosen: dict[Node, Repair | None] = {}
        self._visits = 10_000 + _VISITS_PER_NODE * len(self.wiring.reads)
        if batch is None:
            for scope in self.wiring.scopes:
                for node in scope.order:
                    if self._changed or node.op == "Reshape":
                        self._visit(node, 0)
            return
        for value in self.wiring.main.inputs:
            self._states[value] = _input_state(batch, analysis.fact(value))
        self._walk(self.wiring.main, 0)
        for value in self.wiring.main.results:
            self._check_output(batch, value)

    def fact(self, value: Value | None) -> Fact:
        return (value and self._changed.get(value)) or self.analysis.fact(value)

    def _state(self, value: Value | None) -> Sampling:
        return self._states.get(value, Unsampled.SHARED)

    def _walk(self, scope: Scope, depth: int) -> None:
        for node in scope.order:
            self._visits -= 1
            self._visit(node, depth)

    def _visit(self, node: Node, depth: int) -> None:
        needs, writes = self.wiring.needs(node), self.wiring.writes[node]
        is_touched = any(value in self._changed or self._state(value) is not Unsampled.SHARED for value in needs)
        if not is_touched and not is_reshape(node) and self.wiring.scope_of[node].function is None:
            return
        is_nested = node in self.wiring.children or self.wiring.callee(node) is not None
        if is_nested and self.batch is None:
            return
        if not self._reached.isdisjoint(needs):
            self.downstream.add(node)
        states: Sequence[Sampling] = [Unsampled.LOST] * len(writes)
        try:
            if self.batch is not None and node.uid in _malformed(self.analysis):
                raise Obstacle("breaks its operator's definition", proven=False)
            states = self._enter(node, depth + 1) if is_nested else self._step(node)
        except Obstacle as obstacle:
            self.obstacles.setdefault(node, obstacle.with_traceback(None))
        for value, state in zip(writes, states, strict=True):
            if value is not None:
                self._states[value] = state
                if node in self.downstream:
                    self._reached.add(value)

    def _step(self, node: Node) -> Sequence[Sampling]:
        reads, writes = self.wiring.reads[node], self.wiring.writes[node]
        states = [self._state(value) for value in reads]
        facts = self._infer_repaired(node, [self.fact(value) for value in reads], states)
        if Unsampled.LOST in states:
            return [Unsampled.LOST] * len(writes)
        if self.batch is None or all(state is Unsampled.SHARED for state in states):
            return [Unsampled.SHARED] * len(writes)
        used = [value for value in writes if value is not None and value.is_used]
        opset = self.wiring.scope_of[node].opsets.get("", 0)
        found = self.batch.through(node, opset, facts, states, [self.fact(value) for value in used])
        by_value: dict[Value | None, Sampling] = dict(zip(used, found, strict=True))
        return [by_value.get(value, Unsampled.LOST) for value in writes]

    def _infer_repaired(self, node: Node, facts: list[Fact], states: list[Sampling]) -> list[Fact]:
        """Chooses the node's repair and records its results. Gives its operands as the repair leaves them."""
        repair, current, writes = self._repair(node, facts, states), node, self.wiring.writes[node]
        if self._chosen.setdefault(node, repair) != repair:
            raise Obstacle("would need another repair for each call of its function", proven=False)
        if repair is not None and (self.batch is None or self.batch.name in repair.assumed):
            self.repairs[node] = repair
        if repair is not None and (self.eager or not repair.absorbs):
            current, facts = repair.preview(node, facts)
        if facts != self.analysis.inputs(node) or any(value in self._changed for value in writes):
            names = tuple(name and f"operand {position}" for position, name in enumerate(node.inputs))
            operands, opsets = dict(zip(names, facts, strict=True)), self.wiring.scope_of[node].opsets
            self._record(writes, infer_node(replace(current, inputs=names), operands, opsets)[0])
        # A Reshape that now leaves its input as it is involves no choice.
        if node in self.repairs and not (is_reshape(node) and self.fact(writes[0]).shape == facts[0].shape):
            self.downstream.add(node)
        return facts

    def _record(self, values: Sequence[Value | None], facts: Sequence[Fact]) -> None:
        for value, fact in zip(values, facts, strict=False):
            if value is not None and fact != self.fact(value):
                self._changed[value] = fact

    def _repair(self, node: Node, facts: list[Fact], states: list[Sampling]) -> Repair | None:
        batch = self.batch
        if not is_reshape(node):
            return narrow_operands(node, facts, batch.name) if batch is not None and batch.size == 1 else None
        guessed = guess(self.analysis, node, *facts)
        if batch is None or batch.name not in names_in(facts[0].shape):
            return guessed
        if isinstance(states[0], BatchAxis):
            found = placed(node, facts[0], facts[1], states[0].stride(facts[0]), batch.name, batch.size)
            if found is not None and (self.eager or not found.absorbs):
                return found
        if guessed is None or guessed.absorbs:
            return None
        # A size above 1 that keeps its axis cannot be mistaken for another, wherever the samples are.
        is_plain = set(guessed.edits.values()) == {0} and (batch.size > 1 or isinstance(states[0], BatchAxis))
        if not is_plain or guessed.assumed.get(batch.name, batch.size) != batch.size:
            self.unproven.add(node)
        return guessed

    def _enter(self, node: Node, depth: int) -> Sequence[Sampling]:
        """Walks the bodies of an If, a Loop or a function's call."""
        reads, writes, callee = self.wiring.reads[node], self.wiring.writes[node], self.wiring.callee(node)
        if any(self._state(value) is Unsampled.LOST for value in self.wiring.needs(node)):
            return [Unsampled.LOST] * len(writes)
        if depth > _MAX_DEPTH or self._visits < 0 or not (callee or node.op in ("If", "Loop")):
            raise Obstacle("has a body through which samples cannot be followed", proven=False)
        controls = reads[: 0 if callee else 1 if node.op == "If" else 2]
        if any(isinstance(self._state(value), BatchAxis) for value in controls):
            raise Obstacle("takes one decision for the whole batch")
        if callee:
            ends = self._body(node, self.wiring.bodies[callee], reads, depth)
        elif node.op == "If":
            ends, *others = (self._body(node, branch, (), depth) for branch in self.wiring.children[node])
            if any(other != ends for other in others):
                raise Obstacle("has branches that lay the batch out differently", proven=False)
        else:
            ends = self._loop(node, depth)
        ends = (ends + [(UNKNOWN, Unsampled.LOST)] * len(writes))[: len(writes)]
        self._record(writes, [fact for fact, _ in ends])
        return [state for _, state in ends]

    def _body(self, node: Node, scope: Scope, operands: Sequence[Value | None], depth: int) -> _Results:
        for inner, outer in zip(scope.inputs, operands, strict=False):
            if outer is not None:
                self._states[inner] = self._state(outer)
                if self.wiring.callee(node) or isinstance(self._state(outer), BatchAxis):
                    self._changed[inner] = self.fact(outer)
                if outer in self._reached:
                    self._reached.add(inner)
        self._walk(scope, depth)
        if not self._reached.isdisjoint(scope.results):
            self.downstream.add(node)
        return [(replace(self.fact(value), items=None), self._state(value)) for value in scope.results]

    def _loop(self, node: Node, depth: int) -> _Results:
        carried, writes = self.wiring.reads[node][2:], self.wiring.writes[node]
        (_, going_on), *ends = self._body(node, self.wiring.children[node][0], (None, None, *carried), depth)
        if isinstance(going_on, BatchAxis) or self._state(self.wiring.reads[node][0]) is Unsampled.SIZED:
            raise Obstacle("makes a number of trips that depends on the batch", proven=False)
        settled: _Results = []
        for start, (fact, state) in zip(carried, ends, strict=False):
            first = self._state(start)
            is_filled = isinstance(state, BatchAxis) and first == BatchAxis(state.axis, None) and state.run == 1
            is_reshaped = isinstance(state, BatchAxis) and fact.shape != self.fact(start).shape
            if (state != first and not is_filled) or is_reshaped:
                raise Obstacle("carries a value whose layout changes from trip to trip", proven=False)
            settled.append((fact, state))
        for value, (fact, state) in zip(writes[len(carried) :], ends[len(carried) :], strict=False):
            shape = None if fact.shape is None else ((self.fact(value).shape or (None,))[0], *fact.shape)
            stacked = replace(state, axis=state.axis + 1) if isinstance(state, BatchAxis) else state
            settled.append((replace(fact, shape=shape), stacked))
        return settled

    def _check_output(self, batch: BatchDim, value: Value) -> None:
        state = self._state(value)
        if isinstance(state, BatchAxis) and value.producer is not None:
            size = batch.extent(self.fact(value), state.axis)
            is_stacked = state.axis == 0 and (state.run is None or size == mul(state.run, batch.symbol))
            if size != batch.symbol and not is_stacked:
                obstacle = Obstacle(f"joins the samples along axis {state.axis} of the output {value.name!r}")
                self.obstacles.setdefault(value.producer, obstacle)


@per_analysis
def _malformed(analysis: Analysis) -> set[int]:
    codes = OPERAND_COUNT, MISSING_ATTRIBUTE, ATTRIBUTE_TYPE
    return {uid for found in schema_faults(analysis) if found.code in codes for uid in found.uids[:1]}


def _input_state(batch: BatchDim, fact: Fact) -> Sampling:
    axes = batch.axes(fact)
    if not axes:
        return Unsampled.SHARED
    is_plain = len(axes) == 1 and not fact.container and batch.extent(fact, axes[0]) == batch.symbol
    return BatchAxis(axes[0]) if is_plain else Unsampled.LOST
