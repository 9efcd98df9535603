"""Where two models that give different outputs part ways."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from graphkit.diff.matching import Matching
from graphkit.errors import GraphkitError
from graphkit.ir import Value, Wiring
from graphkit.ir.traversal import ancestors
from graphkit.runtime.backends.reference import RUNTIME as REFERENCE
from graphkit.runtime.base import Failure, Feeds, Probe, Runtime
from graphkit.runtime.process import isolated
from graphkit.runtime.staging import StagedModel
from graphkit.runtime.tolerance import Status, Tolerance, closeness
from graphkit.verification.model_pair import ModelPair, Trial

_SAMPLED = 2**14


def first_divergence(pair: ModelPair, trial: Trial, rows: list[int]) -> Value:
    """The earliest value of the later model from which an unbroken trail of differences leads to one of these outputs.

    A value that differs without consequence, such as a repaired shape operand, is on no such trail.
    """
    wiring, wrong = pair.matching.after, [pair.new.compared[row] for row in rows]
    tolerance = pair.tolerances[rows[0]]
    differs = differing(pair, trial, ancestors(wiring, wrong), tolerance) | dict.fromkeys(wrong, True)
    trail = ancestors(wiring, wrong, stop=lambda value: differs.get(value) is False)
    results = (value for node in wiring.main.order for value in wiring.writes[node] if value)
    found = next((value for value in results if value in trail and differs.get(value)), wrong[0])
    if not (inside := _inside(wiring, found, {})):
        return found
    # onnxruntime cannot show values inside a body, so both models are stepped through by the reference.
    differs = differing(pair, trial, inside, tolerance, REFERENCE)
    trail = _inside(wiring, found, differs)
    return next((value for value in differs if differs[value] and value in trail), found)


def differing(
    pair: ModelPair, trial: Trial, values: Iterable[Value], tolerance: Tolerance, runtime: Runtime | None = None
) -> dict[Value, bool]:
    """For each of the second model's values that the first computes too, whether it differs; in order of computing."""
    probes = _probes(pair.matching, values)
    models = pair.old.staged.on(runtime or trial.old.runtime), pair.new.staged.on(runtime or trial.new.runtime)
    sets = pair.old.own(trial.feeds), trial.new_feeds
    partners = {probe: partner for probe, (partner, _) in probes.items()}
    try:
        found = isolated(_differences, models, sets, partners, tolerance, timeout=pair.new.timeout)
    except GraphkitError:
        return {}
    return {probes[probe][1]: differs for probe, differs in found.items()}


def _inside(wiring: Wiring, result: Value, differs: dict[Value, bool]) -> dict[Value, None]:
    """What leads to the result in the subgraphs or the function that its node runs, back to values that agree."""

    def ends_the_trail(value: Value) -> bool:
        return value is not result and (value.scope is wiring.main or differs.get(value) is False)

    found = ancestors(wiring, [result], stop=ends_the_trail, deep=True)
    return {value: None for value in found if value.scope is not wiring.main}


def _probes(matching: Matching, values: Iterable[Value]) -> dict[Probe, tuple[Probe, Value]]:
    """The probe of each value that both models compute, to that of its partner, and the value."""
    olds, news = ({node: row for row, node in enumerate(side.nodes())} for side in (matching.before, matching.after))
    return {
        (news[new.producer], new.position): ((olds[old.producer], old.position), new)
        for new in values
        if (old := matching.old_values.get(new)) and old.producer and new.producer
        if "Constant" not in (old.producer.op, new.producer.op)
        if (old.scope is matching.before.main) == (new.scope is matching.after.main)
    }


def _differences(
    models: tuple[StagedModel, StagedModel], sets: tuple[Feeds, Feeds], pairs: dict[Probe, Probe], tolerance: Tolerance
) -> dict[Probe, bool]:
    """Runs in the separate process, so that every intermediate tensor stays there."""
    (old,) = models[0].run_here(sets[:1], list(pairs.values()))
    (new,) = models[1].run_here(sets[1:], list(pairs))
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
    wrong = sorted(first_wrong_visit, key=first_wrong_visit.__getitem__)
    return dict.fromkeys(wrong, True) | dict.fromkeys(agreeing, False)


def _status(want: Any, got: Any, tolerance: Tolerance) -> Status:
    """Most large values are either equal or wrong throughout, which a sample shows."""
    are_alike = isinstance(want, np.ndarray) and isinstance(got, np.ndarray) and want.shape == got.shape
    if are_alike and want.size > _SAMPLED:
        places = np.random.default_rng(0).integers(want.size, size=_SAMPLED)
        status = closeness(want.flat[places], got.flat[places], tolerance, same_dtype=False).status
        if status == "different" or (status == "same" and np.array_equal(want, got)):
            return status
    return closeness(want, got, tolerance, same_dtype=False).status
