"""Following each NaN and infinity of a run, from where it is born to where it ends.

Marks go with the arrays themselves, so they pass through functions, branches and sequences, and go when the array does.
"""

import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphkit.ir import Node, Value, Wiring
from graphkit.ops.control_flow import ports
from graphkit.ops.traits import CONVOLUTIONS
from graphkit.runs import reasons
from graphkit.runs.counterfactuals import Counterfactuals, wrong_elements
from graphkit.runs.spreading import ELEMENTWISE, MOVING, Computation, Kind, Port, Spread, is_blind, kinds_in, where
from graphkit.runs.statistics import Statistics, measure
from graphkit.runs.tally import Tally
from graphkit.runs.trails import Origin, Trail, Trails
from graphkit.runtime.containers import CONTAINER_OPS
from graphkit.runtime.stepping import Step, Stepper, Visit

_Held = dict[Kind, Trail]
# One infinite factor swamps a whole sum, and the numbers that were summed with it are lost.
_PRODUCTS = frozenset({"MatMul", "Gemm", "Einsum", *CONVOLUTIONS})


@dataclass(slots=True)
class _Marks:
    """`meant` is what the array would hold if nothing had overflowed, for as long as that may matter."""

    trails: _Held = field(default_factory=dict)
    meant: np.ndarray | None = None
    kept_alive: Any = None


class NonFiniteTracker:
    """Is shown every step of a run. It costs next to nothing until the first NaN or infinity."""

    def __init__(self, stepper: Stepper, tally: Tally) -> None:
        self._stepper, self._wiring, self._tally = stepper, stepper.wiring, tally
        self._counterfactuals, self._trails = Counterfactuals(self._wiring), Trails()
        self._marks: dict[int, _Marks] = {}
        self._ports = _CopyingPorts(self._wiring)
        # Each value's trails on its last visit; for one that is stacked, on all visits since it last was.
        self._latest: dict[Value, _Held] = {}

    def see(self, step: Step, measured: Sequence[Statistics]) -> None:
        """`measured` describes the step's results."""
        if not (self._latest or any(found.nan or found.inf for found in measured)):
            return
        visit = step.visit
        with np.errstate(all="ignore"):
            if visit is None or self._stepper.enters(visit.node):
                self._arrive(step, measured)
            elif (visit.node.domain or visit.node.op not in CONTAINER_OPS) and not is_blind(self._wiring, visit.node):
                self._follow(visit, step, measured)
            for value, item, found in zip(step.values, step.results, measured, strict=False):
                if value is not None:
                    self._note(value, item, found)

    def finish(self, outputs: Sequence[Any] | None) -> list[Origin]:
        """Without `outputs`, the run stopped early."""
        if outputs is None:
            for value, held in self._latest.items():
                readers = map(self._wiring.first_output, value.consumers)
                if value.returned or any(not self._tally.visits(one) or one.scope.parent for one in readers if one):
                    self._trails.harm(held.values(), "unseen", value)
        returned = list(zip(self._wiring.main.results, outputs or (), map(self._held, outputs or ()), strict=False))
        for kind in ("nan", "wrong", "+inf", "-inf"):  # A trail keeps its first fate, so the gravest go first.
            for value, item, held in returned:
                if kind == "wrong":
                    with np.errstate(all="ignore"):
                        self._settle(item)
                elif kind in held:
                    is_masked = kind == "-inf" and self._tally.totals()[value].min is not None
                    self._trails.harm([held[kind]], "masked output" if is_masked else "output", value)
        return self._trails.origins()

    def _held(self, item: Any) -> _Held:
        if not isinstance(item, list):
            return marks.trails if (marks := self._marks.get(id(item))) else {}
        return _united(map(self._held, item))

    def _mark(self, item: Any, trails: _Held, meant: np.ndarray | None = None) -> None:
        if isinstance(item, list):
            for member in (member for member in item if id(member) not in self._marks):
                self._mark(member, {kind: trails[kind] for kind in kinds_in(measure(member)) if kind in trails})
        elif trails:
            is_array = isinstance(item, np.ndarray)
            self._marks[id(item)] = _Marks(trails, meant, None if is_array else item)
            if is_array:
                weakref.finalize(item, self._marks.pop, id(item), None)

    def _note(self, value: Value, item: Any, found: Statistics) -> None:
        if value in self._ports.opaque:
            self._settle(item)
        held = self._held(item) if found.nan or found.inf or not isinstance(item, list) else {}
        if value in self._ports.stacked:
            held = _united([self._latest.get(value, {}), held])
        if held:
            self._latest[value] = held
        else:
            self._latest.pop(value, None)

    def _settle(self, item: Any) -> None:
        """Where wrong numbers can be followed no further."""
        for member in item if isinstance(item, list) else [item]:
            marks = self._marks.get(id(member))
            if marks is None or marks.meant is None or (trail := marks.trails.get("wrong")) is None:
                continue
            if wrong_elements(member, marks.meant, visibly=True).any():
                self._trails.harm([trail], "spoils", trail.value)
            self._trails.drop([trail], trail.value)

    def _arrive(self, step: Step, measured: Sequence[Statistics]) -> None:
        """For inputs, weights, and what goes into and comes out of subgraphs and functions."""
        for value, item, found in zip(step.values, step.results, measured, strict=False):
            if value is None:
                continue
            sources = self._ports.sources.get(value, ())
            if (kinds := kinds_in(found)) and (isinstance(item, list) or id(item) not in self._marks):
                held = _united(self._latest.get(source, {}) for source in sources)
                is_new = value.tensor is not None or (step.visit is None and value.scope is self._wiring.main)
                born = {kind: self._born(value, kind, reasons.STORED, ()) for kind in kinds if is_new}
                self._mark(item, born or {kind: held[kind] for kind in kinds if kind in held})
            for source in sources:
                if step.visit and source in self._ports.stacked and source.scope.owner is step.visit.node:
                    self._latest.pop(source, None)

    def _born(self, value: Value, kind: Kind, reason: str, callers: tuple[Node, ...]) -> Trail:
        return self._trails.born(value, kind, self._tally.visits(value) - 1, reason, callers)

    def _follow(self, visit: Visit, step: Step, measured: Sequence[Statistics]) -> None:
        given = {(at, kind): trail for at, one in enumerate(visit.operands) for kind, trail in self._held(one).items()}
        found = [(at, kind) for at, one in enumerate(measured) if step.values[at] for kind in kinds_in(one)]
        first = next(filter(None, step.values), None)
        if not (given or found) or first is None:
            return
        non_finite = [port for port in given if port[1] != "wrong"]
        opset = self._wiring.opset(visit.node)
        spread = Computation(visit.bound, opset, visit.operands, step.results, non_finite, found).spread()
        meant = self._judge(visit, step.results, spread, given, found, first)
        sources: dict[Port, list[Trail]] = {}
        for (at, kind), reason in spread.born.items():
            sources[at, kind] = [self._born(step.values[at] or first, kind, reason, visit.callers)]
        for source, target in spread.passed:
            sources.setdefault(target, []).append(given[source])
        for at, result in enumerate(step.results):
            value = step.values[at] or first
            trails = {kind: Trail.of(value, kind, some) for (to, kind), some in sources.items() if to == at}
            if visit.node.op in _PRODUCTS and at not in meant:
                trails = {kind: Trail(value, kind, [trail], is_arbitrary=True) for kind, trail in trails.items()}
            self._mark(result, trails, meant.get(at))
        onward = {source for source, _ in spread.passed}
        self._trails.drop((trail for port, trail in given.items() if port not in onward), first)

    def _judge(
        self, visit: Visit, results: list[Any], spread: Spread, given: dict[Port, Trail], found: list[Port], at: Value
    ) -> dict[int, np.ndarray]:
        """Adds the wrong results to `spread`, and gives what results were meant to be, where that is to be followed."""
        known = {}
        for place, operand in enumerate(visit.operands):
            if isinstance(operand, list):
                self._settle(operand)
            elif (marks := self._marks.get(id(operand))) and marks.meant is not None:
                known[place] = marks.meant
        overflows = any(kind != "nan" and reasons.may_be_finite(why) for (_, kind), why in spread.born.items())
        op = "" if visit.node.domain else visit.node.op
        comparison = _Comparison(results, found, op in ELEMENTWISE or op in MOVING)
        suspects: list[Port] = []
        if known or (overflows and not comparison.has_nan):
            if (others := self._counterfactuals.without_overflow(visit, results, known)) is None:
                for place in known:
                    self._settle(visit.operands[place])
                known = {}
            elif comparison.add(others, keeps_overflows=True):
                suspects += [port for port in given if port[0] in known]
        for port in (port for port in spread.vanished if port[0] not in known and not given[port].is_harmful):
            tried = self._counterfactuals.with_stand_ins(visit, results, port, given[port].is_arbitrary)
            if any(map(comparison.add, tried)):
                suspects.append(port)
        if comparison.is_final:
            self._trails.harm([Trail.of(at, "wrong", [given[port] for port in suspects])], "spoils", at)
        else:
            spread.passed += [(port, (place, "wrong")) for port in suspects for place in comparison.wrong]
        return comparison.meant


class _Comparison:
    """One node's results beside what they would otherwise have been.

    Through a node that keeps elements apart, wrong ones are followed on, as they may yet be left out or prove too small
    to matter. At any other the verdict `is_final`.
    """

    def __init__(self, results: list[Any], found: list[Port], keeps_apart: bool) -> None:
        self._results, self._found = results, found
        self.has_nan = any(kind == "nan" for _, kind in found)
        self._is_followed = keeps_apart and not self.has_nan
        self.is_final = False
        self.wrong: set[int] = set()
        self.meant: dict[int, np.ndarray] = {}

    def add(self, others: Sequence[Any] | None, *, keeps_overflows: bool = False) -> bool:
        """Whether some result is wrong."""
        if others is None:
            self.is_final = True
            return True
        is_wrong = False
        for place, (result, other) in enumerate(zip(self._results, others, strict=True)):
            if result is None:
                continue
            taken = wrong_elements(result, other, visibly=not self._is_followed)
            if taken.any():
                is_wrong, self.is_final = True, not self._is_followed
                self.wrong.add(place)
            for kind in (kind for at, kind in self._found if at == place and keeps_overflows and not self.has_nan):
                taken = taken | (where(result, kind) & np.isfinite(other))
            if taken.any():
                self.meant[place] = np.where(taken, other, self.meant.get(place, result).astype(other.dtype))
        return is_wrong


class _CopyingPorts:
    """Where subgraphs slice or stack arrays, which loses their marks, or where they steer by them.

    `sources` has what each such port is made from. The values that are `opaque` go into one.
    """

    def __init__(self, wiring: Wiring) -> None:
        self.sources: dict[Value, list[Value]] = {}
        self.stacked: set[Value] = set()
        self.opaque: set[Value] = set()
        for node, bodies in wiring.children.items():
            self.opaque.update(filter(None, wiring.reads[node][: node.op == "If"]))
            for body in bodies:
                for port in ports(node, body.graph, wiring.opset(node)):
                    operand, returned = _at(wiring.reads[node], port.operand), _at(body.results, port.body_output)
                    self.sources |= dict.fromkeys(_at(body.inputs, port.body_input), operand)
                    self.sources |= dict.fromkeys(_at(wiring.writes[node], port.output), returned)
                    if port.role not in ("carried", "branch"):
                        self.opaque.update(operand, returned)
                    if port.role == "stacked":
                        self.stacked.update(returned)


def _at(values: Sequence[Value | None], position: int | None) -> list[Value]:
    return [] if position is None else list(filter(None, values[position : position + 1]))


def _united(parts: Iterable[_Held]) -> _Held:
    trails: dict[Kind, list[Trail]] = {}
    for part in parts:
        for kind, trail in part.items():
            trails.setdefault(kind, []).append(trail)
    return {kind: Trail.of(some[0].value, kind, some) for kind, some in trails.items()}
