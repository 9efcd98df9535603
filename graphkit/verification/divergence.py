"""Looking at the inner values of two models that were run side by side."""

from collections.abc import Iterable

from graphkit.blame import Inquiry, Setting, Side
from graphkit.errors import GraphkitError
from graphkit.ir import Value
from graphkit.runtime.base import Failure, Feeds, Probe
from graphkit.runtime.process import isolated
from graphkit.runtime.rounding import narrow_dtypes
from graphkit.runtime.staging import OWN_RUNTIMES, StagedModel
from graphkit.runtime.tolerance import Tolerance, closeness
from graphkit.verification.across.inquiry import RuntimeInquiry
from graphkit.verification.model_pair import ModelPair, Trial
from graphkit.verification.result import SECOND_MODEL


def inquiry(pair: ModelPair, trial: Trial, *, differs: bool) -> Inquiry:
    """Of the outputs that random numbers do not reach, if there are any."""
    matching, outputs = pair.matching, pair.outputs.pairs
    # A model that its runtime refuses is stepped through in that runtime, to find the node at which it fails.
    runtime = trial.new.chosen if trial.breaks_the_second else trial.new.runtime
    setting = Setting(
        Side(matching.before, trial.old.runtime, pair.old.own(trial.feeds), bool(narrow_dtypes(pair.old.analysis))),
        Side(matching.after, runtime, trial.new_feeds, bool(narrow_dtypes(pair.new.analysis))),
        [(old, new) for old, new in pair.inputs.partners().items() if new.name in trial.new_feeds],
        [values for row, values in enumerate(outputs) if not pair.is_random(row)] or outputs,
        matching.values,
        runtime.name if pair.is_one_model else SECOND_MODEL,
    )
    if pair.is_across or runtime.name not in OWN_RUNTIMES:
        return RuntimeInquiry(setting, pair, trial, differs=differs)
    return Inquiry(lambda: setting, differs=differs, timeout=pair.new.timeout)


def differing(pair: ModelPair, trial: Trial, values: Iterable[Value], tolerance: Tolerance) -> list[Value]:
    """Those of the second model's values that the first computes too, and otherwise. Only in the main graphs."""
    matching = pair.matching
    olds, news = ({node: row for row, node in enumerate(side.nodes())} for side in (matching.before, matching.after))
    probes = {
        new: ((olds[old.producer], old.position), (news[new.producer], new.position))
        for new in values
        if (old := matching.old_values.get(new)) and old.producer and new.producer
        if "Constant" not in (old.producer.op, new.producer.op)
        if old.scope is matching.before.main and new.scope is matching.after.main
    }
    models = pair.old.staged.on(trial.old.runtime), pair.new.staged.on(trial.new.runtime)
    sets = pair.old.own(trial.feeds), trial.new_feeds
    try:
        found = isolated(_differences, models, sets, list(probes.values()), tolerance, timeout=pair.new.timeout)
    except GraphkitError:
        return []
    return [value for value, own in probes.items() if own in found]


def _differences(
    models: tuple[StagedModel, StagedModel],
    sets: tuple[Feeds, Feeds],
    pairs: list[tuple[Probe, Probe]],
    tolerance: Tolerance,
) -> set[tuple[Probe, Probe]]:
    """Runs in the separate process, so that every intermediate tensor stays there."""
    (old,), (new,) = (models[side].run_here([sets[side]], [pair[side] for pair in pairs]) for side in (0, 1))
    if isinstance(old, Failure) or isinstance(new, Failure):
        return set()
    return {
        (first, second)
        for first, second in pairs
        for want, got in zip(old.probes.get(first, ()), new.probes.get(second, ()), strict=False)
        if closeness(want, got, tolerance, same_dtype=False).status == "different"
    }
