"""Measuring which of a model's changes the runs so far have reached."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

from graphkit.diff.contents import constant_tensor
from graphkit.ir import Node, Value
from graphkit.runtime.base import Feeds
from graphkit.verification.changes import Changes
from graphkit.verification.dataflow import Gate, Paths
from graphkit.verification.probing import Prefix, Visits, Watcher
from graphkit.verification.table_lookups import table_targets
from graphkit.verification.thresholds import Target, gate_operands, is_taken, limit_targets

# What one run reached: a change behind a gate, a gate that it took, or a part of a target.
Gains: TypeAlias = set[tuple[Target | str, Any]]

_NEAR_A_CONDITION = 200


class Coverage:
    """For one of the two models. A change that every run computes with needs no measuring, and has no place here."""

    def __init__(
        self, changes: Changes, is_first: bool, constants: "Constants", stack: ExitStack, timeout: float
    ) -> None:
        self.changes, self.is_first = changes, is_first
        self._stack, self._timeout = stack, timeout
        self.targets = [*table_targets(changes, is_first, constants.numbers), *limit_targets(changes, is_first)]
        self._pending = dict.fromkeys(changes.behind_gates())
        self._guards = changes.paths.gates_after(self._pending, changes.live) if self._pending else {}
        # A changed condition is computed in every run, but may decide nothing until the other branch is near.
        self._hopes = [gate for gate in changes.live.gates if gate.node.op == "If" and self._follows_a_change(gate)]
        self._taken: set[Gate] = set()
        self._sites = lru_cache(8)(lambda open_gates: changes.reaching_outputs(open_gates).sites())

    @property
    def is_complete(self) -> bool:
        return not (self._pending or self.closed_gates() or any(target.missing for target in self.targets))

    def closed_gates(self) -> list[Gate]:
        """Those worth opening. Gates that have each been open may have to be so at once."""
        needed = self._needed_gates()
        needed = [gate for gate in needed if gate not in self._taken] or needed
        return needed + [gate for gate in self._hopes if gate not in self._taken and gate not in needed]

    def visits(self, trials: Sequence[Feeds]) -> list[Visits]:
        return self._watcher.visits(trials)

    def gains(self, visits: Visits, *, sizes_only: bool = False) -> Gains:
        """What a run reaches that no recorded one has. With `sizes_only`, a gate that numbers opened does not count."""
        watched = {*self._guards, *self._hopes}
        taken = {gate for gate in watched if any(is_taken(gate, operands) for operands in visits.get(gate.node, ()))}
        taken = {gate for gate in taken if not (sizes_only and self._depends_on_numbers(gate))}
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
        needed = self._needed_gates()
        closed = [gate for gate in needed if gate not in self._taken] or needed
        nodes = [site for site in self._pending if isinstance(site, Node)]
        for gate in closed:
            scope = next((s for s in self.changes.wiring.children.get(gate.node, ()) if s.attribute == gate.way), None)
            inside = next((node for node in nodes if self.changes.wiring.scope_of[node] is scope), None)
            yield f"{inside.label}, in {gate}" if inside else f"the change in {gate}"

    def unreached_targets(self) -> Iterator[str]:
        return (str(target) for target in self.targets if target.required and target.missing)

    def _needed_gates(self) -> list[Gate]:
        return list(self.changes.paths.gates_after(self._pending, self.changes.live)) if self._pending else []

    def _depends_on_numbers(self, gate: Gate) -> bool:
        reads = self.changes.wiring.reads[gate.node]
        operands = [value for place in gate_operands(gate.node) for value in reads[place:][:1] if value]
        return bool(self.changes.paths.inputs_read(operands))

    def _follows_a_change(self, gate: Gate) -> bool:
        changes = self.changes
        condition = [value for value in changes.wiring.reads[gate.node] if value]
        near = changes.paths.upstream(condition, limit=_NEAR_A_CONDITION).values
        nodes = [gate.node, *(value.producer for value in near if value.producer and value in changes.live.values)]
        return any(map(changes.is_changed, nodes))

    @cached_property
    def _watcher(self) -> Watcher:
        places = {gate.node: set(gate_operands(gate.node)) for gate in (*self._guards, *self._hopes)}
        for target in self.targets:
            for node, wanted in target.watched.items():
                places.setdefault(node, set()).update(wanted)
        return Watcher(self.changes.paths, places, self._stack, self._timeout)


class Constants:
    """The numbers of a weight, or of a value that is computed from weights. `feeds` give each model its sizes."""

    def __init__(self, feeds: dict[Paths, Feeds], timeout: float) -> None:
        self._feeds, self._timeout = feeds, timeout

    def numbers(self, paths: Paths, value: Value) -> Any:
        if tensor := constant_tensor(value):
            return None if tensor.problem() else tensor.numpy()
        if value.scope is not paths.analysis.wiring.main:
            return None
        with ExitStack() as stack:
            return Prefix(paths.analysis, [value], stack, self._timeout).run([self._feeds[paths]])[0].get(value)
