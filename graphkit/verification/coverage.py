"""Measuring which of a model's changes the runs so far have reached."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, lru_cache, reduce
from typing import Any, TypeAlias

import numpy as np

from graphkit.ir import Node, Value, dtypes
from graphkit.ir.traversal import producers
from graphkit.runtime.base import Feeds
from graphkit.verification.changes import Changes, Target
from graphkit.verification.dataflow import Dataflow
from graphkit.verification.gates import Gate
from graphkit.verification.model_pair import ModelPair, Trial
from graphkit.verification.probing import Prefix, Visits, Watcher
from graphkit.verification.table_rows import table_targets
from graphkit.verification.thresholds import COMPARISONS, limit_targets

# What one run reached: a change behind a gate, a gate that it took, or a part of a target.
Gains: TypeAlias = set[tuple[Target | str, Any]]

_NEAR_A_CONDITION = 200


class Coverage:
    """For one of the two models. A change that every run computes with needs no measuring, and has no place here."""

    def __init__(self, changes: Changes, targets: list[Target]) -> None:
        self.changes, self.targets = changes, targets
        self._pending = dict.fromkeys(changes.behind_gates())
        self._guards = changes.flow.gates_after(self._pending, changes.live)
        # A changed condition is computed in every run, but may decide nothing until the other branch is near.
        self._optional = list(filter(self._has_changed_condition, changes.live.gates))
        self._watched_gates = dict.fromkeys([*self._guards, *self._optional])
        self._taken: set[Gate] = set()
        self._sites = lru_cache(8)(lambda open_gates: changes.reaching_outputs(open_gates).sites())

    @property
    def is_complete(self) -> bool:
        return not (self._pending or self.closed_gates() or any(target.missing for target in self.targets))

    def closed_gates(self) -> list[Gate]:
        """Those worth opening."""
        untried = (gate for gate in self._optional if gate not in self._taken)
        return list(dict.fromkeys([*self._needed_gates(), *untried]))

    def visits(self, trials: Sequence[Feeds]) -> list[Visits]:
        return self._watcher.visits(trials) if trials else []

    def gains(self, visits: Visits, *, sizes_only: bool = False) -> Gains:
        """What a run reaches that no recorded one has. With `sizes_only`, a gate that numbers opened does not count."""
        watched = self._watched_gates.keys()
        taken = {gate for gate in watched if self._is_taken(gate, visits)}
        if sizes_only:
            flow = self.changes.flow
            taken = {gate for gate in taken if not flow.inputs_read(flow.operands(gate.node, gate.conditions))}
        found: Gains = {("gate", gate) for gate in taken - self._taken}
        if self._guards:
            sites = self._sites(frozenset(taken | (self.changes.live.gates.keys() - watched)))
            found |= {("change", site) for site in self._pending if site in sites}
            visits = {node: seen for node, seen in visits.items() if node in sites}
        for target in (target for target in self.targets if target.missing):
            found |= {(target, part) for part in target.reached(visits) & target.missing}
        return found

    def record(self, gains: Gains) -> None:
        for owner, part in gains:
            if isinstance(owner, Target):
                owner.missing.discard(part)
            elif owner == "gate":
                self._taken.add(part)
            else:
                self._pending.pop(part, None)

    def unreached_branches(self) -> Iterator[str]:
        scopes = {site: self.changes.wiring.scope_of[site] for site in self._pending if isinstance(site, Node)}
        for gate in self._needed_gates():
            inside = next((node for node, scope in scopes.items() if (scope.owner, scope.attribute) == gate), None)
            yield f"{inside.label}, in {gate}" if inside else f"the change in {gate}"

    def unreached_targets(self) -> Iterator[str]:
        return (str(target) for target in self.targets if target.required and target.missing)

    def _needed_gates(self) -> list[Gate]:
        """Gates that have each been open may have to be so at once."""
        needed = list(self.changes.flow.gates_after(self._pending, self.changes.live))
        return [gate for gate in needed if gate not in self._taken] or needed

    def _is_taken(self, gate: Gate, visits: Visits) -> bool:
        """In a function that is defined piecewise, one element has to pass all of the nested gates."""
        gates = [gate]
        while (outer := self._outer_gate(gates[-1])) and outer.node in visits and outer not in gates:
            gates.append(outer)
        for visit in zip(*(visits.get(own.node, ()) for own in gates), strict=False):
            with suppress(ValueError):  # The runtime refuses masks that do not broadcast too.
                if np.any(reduce(np.logical_and, map(Gate.opening, gates, visit))):
                    return True
        return False

    def _outer_gate(self, gate: Gate) -> Gate | None:
        """For an operand's gate, the one that alone takes its result."""
        wiring = self.changes.wiring
        result = wiring.first_output(gate.node) if isinstance(gate.way, int) else None
        if result is None or (node := result.only_consumer) is None or wiring.scope_of[node] is not result.scope:
            return None
        outer = self.changes.flow.gate(node, wiring.reads[node].index(result))
        return outer if outer in self._watched_gates else None

    def _has_changed_condition(self, gate: Gate) -> bool:
        """Of an If, or of a Where that compares floats. Other masks are too many to be worth a search."""
        flow, node = self.changes.flow, gate.node
        conditions = flow.operands(node, gate.conditions)
        tests = [test for test in producers(conditions) if test.op in COMPARISONS]
        on_floats = any(dtypes.is_float(fact.dtype) for test in tests for fact in flow.analysis.inputs(test))
        if not (node.op == "If" or (node.op == "Where" and on_floats)):
            return False
        return self.changes.is_changed(node) or self.changes.lead_to(conditions, _NEAR_A_CONDITION)

    @cached_property
    def _watcher(self) -> Watcher:
        places: dict[Node, set[int]] = {}
        wanted = [(gate.node, gate.conditions) for gate in self._watched_gates]
        for node, own in [*wanted, *(item for target in self.targets for item in target.watched.items())]:
            places.setdefault(node, set()).update(own)
        return Watcher(self.changes.flow, places, self.changes.runner.stack, self.changes.runner.timeout)


def coverages(pair: ModelPair, trial: Trial) -> list[Coverage]:
    """Each model's changes that a run may miss."""

    def contents(flow: Dataflow, value: Value) -> Any:
        """The numbers of a weight, or of a value that is computed from weights, at the trial's sizes."""
        if tensor := value.constant:
            return None if tensor.problem() else tensor.numpy()
        if value.scope is not flow.wiring.main:
            return None
        feeds = trial.feeds if flow is pair.old.flow else trial.new_feeds
        with ExitStack() as stack:
            return Prefix(flow.analysis, [value], stack, pair.old.timeout).run([feeds])[0].get(value)

    sides = (Changes(pair, is_first=is_first) for is_first in (True, False))
    return [Coverage(side, [*table_targets(side, contents), *limit_targets(side)]) for side in sides]
