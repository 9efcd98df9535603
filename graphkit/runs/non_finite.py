"""Following each NaN and infinity of a run, from where it is born to where it ends.

Marks go with the arrays themselves, so they pass through functions, branches and sequences, and go when the array does.
"""

import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from graphkit.ir import Node, Value, Wiring
from graphkit.ops.control_flow import ports
from graphkit.ops.traits import CONVOLUTIONS
from graphkit.runs import reasons
from graphkit.runs.counterfactuals import Comparison, Counterfactuals, wrong_elements
from graphkit.runs.spreading import Computation, Kind, Port, Spread, is_blind, kinds_in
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

    trails: _Held
    meant: np.ndarray | None = None


class NonFiniteTracker:
    """Is shown every step of a run. It costs next to nothing until the first NaN or infinity."""

    def __init__(self, stepper: Stepper, tally: Tally) -> None:
        self._stepper, self._wiring, self._tally = stepper, stepper.wiring, tally
        self._counterfactuals, self._trails = Counterfactuals(self._wiring), Trails()
        self._marks: dict[int, _Marks] = {}
        self._maps: list[Any] = []  # Nothing tells when a dict goes, so a marked one stays and keeps its id.
        self._ports = _CopyingPorts(self._wiring)
        # Each value's trails on its last visit; for one that is stacked, on all visits since it last was.
        self._latest: dict[Value, _Held] = {}

    def see(self, step: Step, measured: Sequence[Statistics]) -> None:
        """`measured` describes the step's results."""
        if not (self._marks or self._latest or any(found.nan or found.inf for found in measured)):
            return
        visit = step.visit
        with np.errstate(all="ignore"):
            if visit is None or self._stepper.enters(visit.node):
                self._arrive(step, measured)
            elif (visit.node.domain or visit.node.op not in CONTAINER_OPS) and not is_blind(self._wiring, visit.node):
                self._follow(visit, step, measured)
            for value, item in zip(step.values, step.results, strict=False):
                if value is not None:
                    self._note(value, item)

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
            self._marks[id(item)] = _Marks(trails, meant)
            if isinstance(item, np.ndarray):
                weakref.finalize(item, self._marks.pop, id(item), None)
            else:
                self._maps.append(item)

    def _note(self, value: Value, item: Any) -> None:
        if value in self._ports.opaque:
            self._settle(item)
        held = {} if isinstance(item, list) else self._held(item)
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
            if (kinds := kinds_in(found)) and id(item) not in self._marks:
                if value.tensor is not None or (step.visit is None and value.scope is self._wiring.main):
                    self._mark(item, {kind: self._born(value, kind, reasons.STORED, ()) for kind in kinds})
                elif not isinstance(item, list):
                    held = _united(self._latest.get(source, {}) for source in sources)
                    self._mark(item, {kind: held[kind] for kind in kinds if kind in held})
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
        comparison = Comparison(visit.node, step.results, found)
        suspects = self._suspects(visit, spread, given, comparison)
        if comparison.is_final:
            self._trails.harm([Trail.of(first, "wrong", map(given.__getitem__, suspects))], "spoils", first)
        else:
            spread.passed += product(suspects, [(place, "wrong") for place in comparison.wrong])
        self._hand_on(visit, [value or first for value in step.values], spread, given, comparison)

    def _suspects(self, visit: Visit, spread: Spread, given: dict[Port, Trail], comparison: Comparison) -> list[Port]:
        """What in the operands makes finite results wrong."""
        known, suspects = self._meant(visit.operands), []
        overflows = any(kind != "nan" and reasons.may_be_finite(why) for (_, kind), why in spread.born.items())
        if known or (overflows and not comparison.has_nan):
            if (others := self._counterfactuals.without_overflow(visit, comparison.results, known)) is None:
                self._settle([visit.operands[place] for place in known])
                known = {}
            elif comparison.add(others, keeps_overflows=True):
                suspects = [port for port in given if port[0] in known]
        for port in spread.vanished:
            if port[0] not in known and not given[port].is_harmful:
                tried = self._counterfactuals.with_stand_ins(visit, comparison.results, port, given[port].is_arbitrary)
                suspects += [port] * any(map(comparison.add, tried))
        return suspects

    def _meant(self, operands: Sequence[Any]) -> dict[int, np.ndarray]:
        known = {}
        for place, operand in enumerate(operands):
            if isinstance(operand, list):
                self._settle(operand)
            elif (marks := self._marks.get(id(operand))) and marks.meant is not None:
                known[place] = marks.meant
        return known

    def _hand_on(
        self, visit: Visit, values: list[Value], spread: Spread, given: dict[Port, Trail], comparison: Comparison
    ) -> None:
        sources = {
            port: [self._born(values[port[0]], port[1], why, visit.callers)] for port, why in spread.born.items()
        }
        for source, target in spread.passed:
            sources.setdefault(target, []).append(given[source])
        for at, (value, result) in enumerate(zip(values, comparison.results, strict=True)):
            trails = {kind: Trail.of(value, kind, some) for (to, kind), some in sources.items() if to == at}
            if visit.node.op in _PRODUCTS and at not in comparison.meant:
                trails = {kind: Trail(value, kind, [trail], is_arbitrary=True) for kind, trail in trails.items()}
            self._mark(result, trails, comparison.meant.get(at))
        onward = {source for source, _ in spread.passed}
        self._trails.drop((trail for port, trail in given.items() if port not in onward), values[0])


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
