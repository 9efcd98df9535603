"""Where two models that give different outputs part ways."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphkit.diff.matching import Matching
from graphkit.errors import GraphkitError
from graphkit.ir import Value, Wiring
from graphkit.runtime.backends.reference import RUNTIME as REFERENCE
from graphkit.runtime.base import Failure, Feeds, Probe
from graphkit.runtime.process import isolated
from graphkit.runtime.staging import StagedModel
from graphkit.verification.tolerance import Status, Tolerance, closeness

_SAMPLED = 2**14


@dataclass(frozen=True, slots=True)
class Execution:
    """One model in its runtime, and what it is run on."""

    model: StagedModel
    feeds: Feeds


def first_divergence(
    matching: Matching, before: Execution, after: Execution, wrong: list[Value], tolerance: Tolerance, timeout: float
) -> Value:
    """The earliest value of the later model from which an unbroken trail of differences leads to a `wrong` output.

    A value that differs without consequence, such as a repaired shape operand, is on no such trail.
    """
    wiring = matching.after
    search = _Search(matching, tolerance, timeout)
    ancestors = _upstream(wiring, wrong, set(), enter_bodies=False)
    verdicts = search.differences(before, after, ancestors)
    trail = _upstream(wiring, wrong, {value for value, differs in verdicts.items() if not differs}, enter_bodies=False)
    places = {node: place for place, node in enumerate(wiring.main.order)}
    candidates = [value for value in trail if value.producer and (verdicts.get(value) or value in wrong)]
    found = min(candidates, key=lambda value: places[value.producer] if value.producer else 0, default=wrong[0])
    if not _bodies(wiring, found):
        return found
    # onnxruntime cannot show values inside a body, so both models are stepped through by the reference.
    inside = [value for value in _upstream(wiring, [found], set(), enter_bodies=True) if value.scope is not wiring.main]
    before, after = (replace(side, model=side.model.on(REFERENCE)) for side in (before, after))
    verdicts = search.differences(before, after, inside)
    trail = _upstream(wiring, [found], {value for value, differs in verdicts.items() if not differs}, enter_bodies=True)
    on_trail = set(trail)
    return next((value for value, differs in verdicts.items() if differs and value in on_trail), found)


def _bodies(wiring: Wiring, value: Value) -> list[Value]:
    """The results of the subgraphs, or of the function, that the value's node runs."""
    node = value.producer
    if node is None:
        return []
    scopes = wiring.children.get(node, [])
    if node.domain:
        tops = (scope for scope in wiring.scopes if scope.function and scope.parent is None)
        scopes = scopes + [scope for scope in tops if scope.graph.name == node.op]
    return [result for scope in scopes for result in scope.results]


def _upstream(wiring: Wiring, starts: list[Value], barriers: set[Value], *, enter_bodies: bool) -> list[Value]:
    reached, seen, visited = list(starts), set(starts) | barriers, set()
    for value in reached:
        if value.producer is not None and value.producer not in visited:
            visited.add(value.producer)
            inner = _bodies(wiring, value) if enter_bodies else []
            outer = [] if enter_bodies and value.scope is wiring.main else wiring.needs(value.producer)
            for operand in inner + outer:
                if operand not in seen and not (enter_bodies and operand.scope is wiring.main):
                    seen.add(operand)
                    reached.append(operand)
    return reached


class _Search:
    def __init__(self, matching: Matching, tolerance: Tolerance, timeout: float) -> None:
        self._matching, self._tolerance, self._timeout = matching, tolerance, timeout
        self._partners = {new: old for old, new in matching.values.items()}
        self._rows = [
            {node: row for row, node in enumerate(side.nodes())} for side in (matching.before, matching.after)
        ]

    def differences(self, before: Execution, after: Execution, values: Iterable[Value]) -> dict[Value, bool]:
        """For each value that both models compute, whether it differs; in the order in which they are computed."""
        probed, pairs = {}, {}
        for new in values:
            old = self._partners.get(new)
            if not (old and old.producer and new.producer) or "Constant" in (old.producer.op, new.producer.op):
                continue
            if (old.scope is self._matching.before.main) == (new.scope is self._matching.after.main):
                probe = self._rows[1][new.producer], new.position
                probed[probe], pairs[probe] = new, (self._rows[0][old.producer], old.position)
        try:
            verdicts = isolated(_differences, before, after, pairs, self._tolerance, timeout=self._timeout)
        except GraphkitError:
            return {}
        return {probed[probe]: differs for probe, differs in verdicts.items()}


def _differences(
    before: Execution, after: Execution, pairs: dict[Probe, Probe], tolerance: Tolerance
) -> dict[Probe, bool]:
    """Runs in the separate process, so that every intermediate tensor stays there."""
    (old,) = before.model.run_here([before.feeds], list(pairs.values()))
    (new,) = after.model.run_here([after.feeds], list(pairs))
    if isinstance(old, Failure) or isinstance(new, Failure):
        return {}
    first_wrong_visit: dict[Probe, int] = {}
    agreeing = []
    for probe, visits in new.probes.items():
        statuses = [
            _status(want, got, tolerance) for want, got in zip(old.probes.get(pairs[probe], ()), visits, strict=False)
        ]
        if "different" in statuses:
            first_wrong_visit[probe] = statuses.index("different")
        elif "same" in statuses:
            agreeing.append(probe)
    # In a loop, what goes wrong late in one trip spoils the early values of the next.
    return dict.fromkeys(sorted(first_wrong_visit, key=first_wrong_visit.__getitem__), True) | dict.fromkeys(
        agreeing, False
    )


def _status(want: Any, got: Any, tolerance: Tolerance) -> Status:
    """Most large values are either equal or wrong throughout, which a sample shows."""
    if (
        isinstance(want, np.ndarray)
        and isinstance(got, np.ndarray)
        and want.shape == got.shape
        and want.size > _SAMPLED
    ):
        places = np.random.default_rng(0).integers(want.size, size=_SAMPLED)
        status = closeness(want.flat[places], got.flat[places], tolerance, same_dtype=False).status
        if status == "different" or (status == "same" and np.array_equal(want, got)):
            return status
    return closeness(want, got, tolerance, same_dtype=False).status
