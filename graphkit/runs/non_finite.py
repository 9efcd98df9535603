"""Following each NaN and infinity of a run, from where it is born to where it ends."""

import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from graphkit.ir import Node, Value, Wiring
from graphkit.ops.control_flow import ports
from graphkit.runs.spreading import Computation, Kind, Spread, kinds_in
from graphkit.runs.statistics import Statistics
from graphkit.runtime.stepping import Step

_State: TypeAlias = tuple[Value, Kind]


class Fate(NamedTuple):
    """How a trail ends: in an "output"; at the node that writes `value`, which it "spoils", or which "drops" it or
    turns it into "nan"; or "unseen", as the run stopped first. `value` is a row of `Wiring.values()`.
    """

    end: Literal["output", "spoils", "nan", "unseen", "drops"]
    value: int


class Trail(NamedTuple):
    """From a birth, in the value of this row on that `visit`, to its end."""

    value: int
    kinds: tuple[Kind, ...]
    visit: int
    reason: str
    fate: Fate


class NonFiniteTracker:
    """Is shown every step of a run. It costs next to nothing until the first NaN or infinity."""

    def __init__(self, wiring: Wiring, rows: Mapping[Value, int]) -> None:
        self._wiring, self._rows = wiring, rows
        self._kinds: dict[Value, tuple[Kind, ...]] = {}
        # By the array's id, for as long as the array lives.
        self._wrong: dict[int, np.ndarray] = {}
        self._born: dict[_State, tuple[int, str]] = {}
        self._onward: dict[_State, dict[_State, None]] = defaultdict(dict)
        self._ends: dict[_State, Fate] = {}
        self._last_reader: dict[_State, Value] = {}
        self._seen: dict[_State, None] = {}

    def see(self, step: Step, measured: Sequence[Statistics], totals: Mapping[Value, Statistics]) -> None:
        """`measured` describes the step's results, and `totals` all visits so far."""
        if not self._seen and not any(found.nan or found.inf for found in measured):
            return
        node, held = step.visit and step.visit.node, [kinds_in(found) for found in measured]
        born: dict[tuple[int, Kind], str] = {}
        if node is None:
            for place, value in enumerate(step.values):
                if value and (value.tensor or value.scope is self._wiring.main):
                    born |= {(place, kind): "" for kind in held[place]}
        elif not self._runs_bodies(node):
            born = self._follow(node, step, held).born
        for place, value in enumerate(step.values):
            if value is not None:
                self._kinds[value] = held[place]
                for kind in (*held[place], *(["wrong"] if id(step.results[place]) in self._wrong else [])):
                    self._seen[value, kind] = None  # type: ignore[index]
        for (place, kind), reason in born.items():
            if value := step.values[place]:
                self._born.setdefault((value, kind), (totals[value].visits - 1, reason))

    def _runs_bodies(self, node: Node) -> bool:
        is_control_flow = node in self._wiring.children and not node.domain
        return is_control_flow or self._wiring.callee(node) is not None

    def _follow(self, node: Node, step: Step, held: list[tuple[Kind, ...]]) -> Spread:
        reads = self._wiring.reads[node]
        given = [(place, kind) for place, value in enumerate(reads) if value for kind in self._kinds.get(value, ())]
        found = [(place, kind) for place, kinds in enumerate(held) for kind in kinds]
        wrong = {place: self._wrong[id(one)] for place, one in enumerate(step.visit.operands) if id(one) in self._wrong}
        result = next(filter(None, step.values), None)
        if not (given or found or wrong) or result is None:
            return Spread()
        spread = Computation(self._wiring, node, step.visit.operands, step.results, given, found, wrong).spread()

        def state(values: Sequence[Value | None], port: tuple[int, Kind]) -> _State:
            return values[port[0]] or result, port[1]

        for source, target in spread.passed:
            self._onward[state(reads, source)][state(step.values, target)] = None
        for port in spread.lost:
            self._ends.setdefault(state(reads, port), Fate("spoils", self._rows[result]))
        if node.op not in ("IsNaN", "IsInf", "Shape"):
            self._last_reader |= {state(reads, port): result for port in (*given, *((at, "wrong") for at in wrong))}  # type: ignore[arg-type]
        if spread.wrong is not None and (key := id(step.results[0])) not in self._wrong:
            self._wrong[key] = spread.wrong
            weakref.finalize(step.results[0], self._wrong.pop, key)
        return spread

    def trails(self, computed: Mapping[Value, Statistics], is_complete: bool) -> list[Trail]:
        """In the order of their births."""
        self._cross_ports()
        for state in self._seen:
            value = state[0]
            readers = (self._wiring.first_output(node) for node in value.consumers)
            if value in self._wiring.main.results:
                self._ends[state] = Fate("output", self._rows[value])
            elif not is_complete and (value.returned or any(one not in computed for one in readers)):
                self._ends.setdefault(state, Fate("unseen", self._rows[value]))
        harmful = self._harmful()
        births: dict[tuple[Value, bool], list[Kind]] = defaultdict(list)
        for value, kind in self._born:
            births[value, kind == "nan"].append(kind)
        trails = []
        for (value, _), kinds in births.items():
            worst = next(((value, kind) for kind in kinds if (value, kind) in harmful), (value, kinds[0]))
            fate = harmful.get(worst) or self._dropped(worst)
            trails.append(Trail(self._rows[value], tuple(kinds), *self._born[worst], fate))
        return trails

    def _harmful(self) -> dict[_State, Fate]:
        """Working back from the ends, each trail keeps the first harm along it: a spoilt number, or a NaN."""
        sources: dict[_State, list[_State]] = defaultdict(list)
        for source, targets in self._onward.items():
            for target in targets:
                sources[target].append(source)
        fates = dict(self._ends)
        pending = list(fates)
        for state in pending:
            for source in sources[state]:
                if source not in fates:
                    fates[source] = fates[state]
                    if state[1] != source[1] and state[1] in ("nan", "wrong") and fates[state].end != "unseen":
                        fates[source] = Fate("nan" if state[1] == "nan" else "spoils", self._rows[state[0]])
                    pending.append(source)
        return fates

    def _dropped(self, state: _State) -> Fate:
        passed = {state: None}
        while further := next((one for one in self._onward.get(state, ()) if one not in passed), None):
            passed[state := further] = None
        reader = next((self._last_reader[one] for one in reversed(passed) if one in self._last_reader), None)
        return Fate("drops", self._rows[reader or state[0]])

    def _cross_ports(self) -> None:
        kinds: dict[Value, list[Kind]] = defaultdict(list)
        for value, kind in self._seen:
            kinds[value].append(kind)
        for node, source, target, is_whole in self._port_pairs() if kinds else ():
            for kind in kinds.get(source, ()) if source and target else ():
                assert source and target
                if kind == "wrong" and not is_whole:  # The marks are lost in slicing and stacking.
                    self._ends.setdefault(
                        (source, kind), Fate("spoils", self._rows[self._wiring.first_output(node) or target])
                    )
                elif (target, kind) in self._seen:
                    self._onward[source, kind][target, kind] = None

    def _port_pairs(self) -> Iterator[tuple[Node, Value | None, Value | None, bool]]:
        """What flows into and out of subgraphs and functions, and whether as the same array."""
        wiring = self._wiring
        for function, calls in wiring.callers.items():
            body = wiring.bodies[function]
            for call in calls:
                for sources, targets in ((wiring.reads[call], body.inputs), (body.results, wiring.writes[call])):
                    yield from ((call, *pair, True) for pair in zip(sources, targets, strict=False))
        for node, bodies in wiring.children.items():
            for body in bodies:
                for port in ports(node, body.graph, wiring.opset(node)):
                    is_whole = port.role in ("carried", "branch")
                    for source in (_at(wiring.reads[node], port.operand), _at(body.results, port.body_output)):
                        for target in (_at(body.inputs, port.body_input), _at(wiring.writes[node], port.output)):
                            yield node, source, target, is_whole


def _at(values: Sequence[Value | None], position: int | None) -> Value | None:
    return values[position] if position is not None and position < len(values) else None
