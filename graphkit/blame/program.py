"""A model as one flat list of steps, any of which can be computed again on other operands.

Functions are inlined, an If is followed into the branch that it takes, and a loop's first trips are unrolled.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from graphkit.blame.evaluation import MISSING, Evaluation, Slot, Step
from graphkit.blame.forms import CONVERSIONS
from graphkit.blame.recording import Recording
from graphkit.blame.runners import Runner
from graphkit.ir import Attribute, Node, Scope, Value, Wiring
from graphkit.ir.editor import bind_attributes
from graphkit.ops.traits import RANDOM, SELECTING, SHAPE_READERS
from graphkit.runtime.base import Feeds
from graphkit.runtime.stepping import Visit, call_bindings, needed_nodes, stored_array

UNROLLED_TRIPS = 32
_UNROLLED_STEPS = 20_000
_SCAN_LAYOUT = ("scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions")
_KEEPING_WEIGHTS = CONVERSIONS | SELECTING | {"ConstantOfShape"}

_Compute: TypeAlias = Callable[[list[Any]], Sequence[Any]]


@dataclass(frozen=True, slots=True)
class _Frame:
    """Where a scope is entered: inside which calls and bodies, and with which of a function's attributes."""

    owners: tuple[Node, ...] = ()
    callers: tuple[Node, ...] = ()
    bindings: Mapping[str, Attribute] = field(default_factory=dict)

    def inside(self, node: Node) -> "_Frame":
        return _Frame((*self.owners, node), self.callers, self.bindings)


@dataclass(slots=True)
class _Unrolled:
    """What stands for a node's results while its `guards` hold the numbers that they had: a slot, or some to stack."""

    guards: dict[Slot, Any] = field(default_factory=dict)
    results: Sequence[Slot | list[Slot]] | None = None


class Program:
    """`slots` holds each value's slots, one for each time that it is computed.

    `cut_short` has the steps of loops that were unrolled in part or not at all, and so run whole.
    """

    def __init__(self, wiring: Wiring, feeds: Feeds, runner: Runner | Recording, wanted: Iterable[Value]) -> None:
        self.wiring, self._runner = wiring, runner
        self.steps: list[Step] = []
        self.slots: dict[Value, list[Slot]] = defaultdict(list)
        self.cut_short: list[Step] = []
        self._current: dict[Value, Slot | None] = {}
        self._plans: dict[Scope, list[Node]] = {}
        self._so_far, self._limit = Evaluation(), _UNROLLED_STEPS + len(wiring.reads)
        for value in wiring.main.inputs:
            if value.name in feeds:
                slot = self._current[value] = self._source(partial(feeds.get, value.name), value)
                slot.is_data, slot.is_constant, slot.is_weight = True, False, False
        wanted = list(wanted)
        for node in needed_nodes(wiring, wiring.main, wanted):
            self._node(node, _Frame())
        for value in wanted:
            self._read(value)
        del self._so_far

    def slot(self, value: Value) -> Slot:
        """Of an input, or of a value that was wanted."""
        return self.slots[value][0]

    def computed(self) -> Iterator[Slot]:
        """In order, all slots but those of weights."""
        return (slot for step in self.steps for slot in step.results if not slot.is_weight)

    def _add(
        self,
        node: Node | None,
        operands: Sequence[Slot | None],
        values: Sequence[Value | None],
        compute: _Compute,
        frame: _Frame,
        op: str | None = None,
    ) -> list[Slot]:
        op = op or (node.op if node else "")
        step = Step(node, op, list(operands), compute, len(self.steps), frame.owners)
        read = step.sources[:1] if op == "CastLike" else step.sources  # Its second operand gives only a type.
        is_data = op in RANDOM or (op not in SHAPE_READERS and any(slot.is_data for slot in read))
        is_constant = not is_data and all(slot.is_constant for slot in read)
        is_weight = is_constant and (op in _KEEPING_WEIGHTS or not step.sources)
        is_weight = is_weight and all(slot.is_weight for slot in step.sources[:1])
        step.results = [Slot(step, value, is_data, is_constant, is_weight) for value in values]
        for slot in dict.fromkeys(step.sources):
            slot.readers.append(step)
        for slot in step.results:
            if slot.value:
                slot.visit = len(self.slots[slot.value])
                self.slots[slot.value].append(slot)
        self.steps.append(step)
        return step.results

    def _source(self, read: Callable[[], Any], value: Value | None = None) -> Slot:
        return self._add(None, [], [value], lambda _: [read()], _Frame())[0]

    def _read(self, value: Value | None) -> Slot | None:
        if value is not None and value not in self._current:
            self._current[value] = self._source(partial(stored_array, value), value)
        return self._current[value] if value else None

    def _node(self, node: Node, frame: _Frame) -> None:
        wiring, bound = self.wiring, bind_attributes(node, frame.bindings)
        operands, written = list(map(self._read, wiring.reads[node])), wiring.writes[node]
        if function := wiring.callee(node):
            offered = call_bindings(function, bound, frame.callers)
            inner = _Frame((*frame.owners, node), (*frame.callers, node), offered)
            returned = zip(self._enter(wiring.bodies[function], operands, inner), written, strict=False)
            results = [self._add(node, [slot], [value], list, frame, "Identity")[0] for slot, value in returned]
        elif node in wiring.children:
            results = self._control_flow(node, operands, frame)
        else:
            results = self._add(node, operands, written, partial(self._plain, node, bound, frame), frame)
        self._current.update((slot.value, slot) for slot in results if slot.value)

    def _plain(self, node: Node, bound: Node, frame: _Frame, operands: list[Any]) -> Sequence[Any]:
        return self._runner.compute(Visit(node, bound, operands, frame.callers))

    def _enter(self, body: Scope, arguments: Sequence[Slot | None], frame: _Frame) -> list[Slot]:
        self._current |= dict.fromkeys(body.inputs) | dict(zip(body.inputs, arguments, strict=False))
        if body not in self._plans:
            self._plans[body] = needed_nodes(self.wiring, body, body.results)
        for node in self._plans[body]:
            self._node(node, frame)
        return [self._read(value) or self._source(lambda: None) for value in body.results]

    def _control_flow(self, node: Node, operands: list[Slot | None], frame: _Frame) -> list[Slot]:
        """The steps inside, then one that gives their results; or runs the node whole, if it would go another way."""
        unrolled, bodies = _Unrolled(), {scope.attribute: scope for scope in self.wiring.children[node]}
        if node.op == "If" and operands and (taken := self._guard(unrolled, operands[0])) is not None:
            body = bodies.get("then_branch" if taken else "else_branch")
            unrolled.results = self._enter(body, [], frame.inside(node)) if body else None
        elif node.op == "Loop" and "body" in bodies:
            self._loop(unrolled, bodies["body"], [*operands, None, None][: max(len(operands), 2)], frame.inside(node))
        elif node.op == "Scan" and "body" in bodies and (self.wiring.opset(node) or 0) > 8:
            self._scan(unrolled, bodies["body"], node, operands, frame.inside(node))
        needs = {value: self._read(value) for value in self.wiring.needs(node)}
        parts = (part for item in unrolled.results or () for part in (item if isinstance(item, list) else [item]))
        slots = list(dict.fromkeys([*needs.values(), *unrolled.guards, *parts]))

        def compute(arrays: list[Any]) -> Sequence[Any]:
            held = dict(zip(slots, arrays, strict=True))
            if unrolled.results and all(_number(held[slot]) == was for slot, was in unrolled.guards.items()):
                return [_joined(item, held) for item in unrolled.results]
            given = {value: held[slot] for value, slot in needs.items()}
            return self._runner.whole(node, given, frame.callers, frame.bindings)

        results = self._add(node, slots, self.wiring.writes[node], compute, frame)
        self.cut_short += self.steps[-1:] if unrolled.results is None else []
        return results

    def _guard(self, unrolled: _Unrolled, slot: Slot | None, default: Any = None) -> Any:
        if slot is None:
            return default
        unrolled.guards[slot] = _number(self._so_far[slot])
        return unrolled.guards[slot]

    def _loop(self, unrolled: _Unrolled, body: Scope, operands: list[Slot | None], frame: _Frame) -> None:
        count, condition, *state = operands
        shapes = [(1,) if port.type.rank == 1 else () for port in body.graph.inputs[:2]]
        trips, rows, carried = self._guard(unrolled, count, np.inf), list[list[Slot]](), len(state)
        while (
            len(shapes) == 2 and trips is not None and (goes_on := self._guard(unrolled, condition, True)) is not None
        ):
            if not goes_on or len(rows) >= trips:
                unrolled.results = _gathered(rows, carried)
                return
            if len(rows) == UNROLLED_TRIPS or len(self.steps) > self._limit:
                return
            ports = partial(np.full, shapes[0], len(rows), np.int64), partial(np.ones, shapes[1], bool)
            condition, *results = self._enter(body, [*map(self._source, ports), *state], frame)
            rows.append(results)
            state = list(results[:carried])

    def _scan(self, unrolled: _Unrolled, body: Scope, node: Node, operands: list[Slot | None], frame: _Frame) -> None:
        carried = len(operands) - node.attr("num_scan_inputs", 0)
        state, sequences, rows = operands[:carried], list(filter(None, operands[carried:])), list[list[Slot]]()
        if not sequences or any(any(node.attr(name, ())) for name in _SCAN_LAYOUT):
            return
        (length,) = self._add(None, sequences[:1], [None], lambda one: [np.array(one[0].shape[:1])], frame, "Shape")
        trips = self._guard(unrolled, length) or 0
        while len(rows) < min(trips, UNROLLED_TRIPS) and len(self.steps) <= self._limit:
            take = partial(_slice, len(rows))
            slices = [self._add(None, [sequence], [None], take, frame, "Slice")[0] for sequence in sequences]
            rows.append(self._enter(body, [*state, *slices], frame))
            state = list(rows[-1][:carried])
        unrolled.results = _gathered(rows, carried) if len(rows) == trips else None


def _number(array: Any) -> Any:
    return array.item() if isinstance(array, np.ndarray) and array.size == 1 else None


def _slice(trip: int, operands: list[Any]) -> list[Any]:
    return [operands[0][trip, ...] if operands[0].ndim and trip < len(operands[0]) else MISSING]


def _gathered(rows: list[list[Slot]], carried: int) -> list[Slot | list[Slot]]:
    """The last trip's state, then each stacked result's slots; nothing if there was no trip."""
    return [column[-1] if at < carried else list(column) for at, column in enumerate(zip(*rows, strict=True))]


def _joined(item: Slot | list[Slot], held: Mapping[Slot | None, Any]) -> Any:
    if not isinstance(item, list):
        return held[item]
    return np.stack([held[slot] for slot in item]) if len({held[slot].shape for slot in item}) == 1 else MISSING
