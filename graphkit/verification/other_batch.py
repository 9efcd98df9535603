"""Verifying at a batch size that only the second model takes, against the first model's result for each sample."""

from collections.abc import Mapping
from typing import Any

from graphkit.errors import GraphkitError
from graphkit.ir import Expr
from graphkit.ir.dims import dim_param
from graphkit.runtime.base import Feeds
from graphkit.runtime.inputs import Seeder
from graphkit.runtime.tolerance import Closeness
from graphkit.verification.freed_sizes import BatchTrial, FreedAxis, FreedSizes, batch_axes, freed_axes
from graphkit.verification.inputs import InputPairs
from graphkit.verification.model_pair import ModelPair
from graphkit.verification.model_runner import untested
from graphkit.verification.result import NotCompared, OutputResult, Verification, conclusion, on_runtimes, sentence

_SAMPLES = 3


def at_other_batch(pair: ModelPair, inputs: Any, seed: int, sizes: Mapping[str, int]) -> Verification | None:
    """None unless the second model's ports, `inputs` or `sizes` ask for a batch that the first does not take."""
    axes = list(freed_axes(pair, with_numbers=True))
    if pair.inputs.cuts or not (batch := _batch_among(axes)):
        return None
    ranks = {value.name: pair.old.analysis.fact(value).rank for value in pair.old.analysis.wiring.main.inputs}
    if all(ranks[axis.input] == 1 and not axis.name for axis in batch):  # A lone vector is hardly a batch.
        return None
    try:
        sets = InputPairs(pair.new.analysis, pair.new.analysis).read_sets(inputs)
    except GraphkitError:
        return None
    if not _is_asked(pair, batch, sets, sizes):
        return None
    found = FreedSizes()
    pins = {
        dim_param(axis.free): _SAMPLES if axis in batch else axis.size for axis in axes if isinstance(axis.free, Expr)
    }
    for given in sets:
        found.matched, found.feeds = {}, _completed(pair, given, pins, sizes, seed)
        BatchTrial(pair, batch, found).run_on(found.feeds)
        if found.refusal or found.rows or found.caveats:
            break
    return _verification(pair, found, len(sets), is_sure=bool(batch_axes(axes)))


def _batch_among(axes: list[FreedAxis]) -> list[FreedAxis]:
    """One axis of each input, and no other number may have changed. An inner axis is tried if there is no other."""
    numbered = [axis for axis in axes if isinstance(axis.free, int)]
    batch = batch_axes(axes) or [axis for axis in numbered if axis.axis]
    is_one = len({axis.input for axis in batch}) == len(batch) and len({axis.size for axis in batch}) == 1
    return batch if is_one and all(axis in batch for axis in numbered) else []


def _is_asked(pair: ModelPair, batch: list[FreedAxis], sets: list[dict[str, Any]], sizes: Mapping[str, int]) -> bool:
    fed = [
        {pair.inputs.sources.get(name): getattr(item, "shape", ()) for name, item in given.items()} for given in sets
    ]
    for axis in batch:
        counts = [shapes[axis.input][axis.axis] for shapes in fed if len(shapes.get(axis.input, ())) > axis.axis]
        is_named = axis.name in sizes and axis.name not in pair.old.analysis.origins
        if isinstance(axis.free, int) or is_named or any(count != axis.size for count in counts):
            return True
    # An output that was a single sample's, without an axis for it, cannot have the same shape at any batch size.
    facts = [(pair.old.analysis.fact(old), pair.new.analysis.fact(new)) for old, new in pair.outputs.pairs]
    return any(
        old.rank is not None and new.rank == old.rank + 1 and batch[0].free in (new.shape or ()) for old, new in facts
    )


def _completed(pair: ModelPair, given: Feeds, pins: Mapping[str, int], sizes: Mapping[str, int], seed: int) -> Feeds:
    """By the first model's names."""
    feeds = Seeder(pair.new.analysis, given, sizes, {}).trials(seed, pins)[0]
    return {pair.inputs.sources.get(name, name): item for name, item in feeds.items()}


def _verification(pair: ModelPair, found: FreedSizes, count: int, is_sure: bool) -> Verification | None:
    """Unless `is_sure`, the axis may be a length, so only agreement says anything."""
    before, after = pair.old.analysis, pair.new.analysis
    if not is_sure and (found.refusal or found.rows or found.caveats):
        return None
    if found.refusal:
        return Verification(
            before, after, "different", sentence(f"the second model does not run {found.refusal}"), inputs=found.feeds
        )
    if not found.matched and not found.rows:
        raise NotCompared(next(iter(found.caveats), "no output can be compared sample by sample"))
    unchecked = Closeness("not compared", note="it cannot be told apart by sample")
    rows = [found.rows.get(row) or found.matched.get(row, unchecked) for row in range(len(pair.outputs.pairs))]
    outputs = (*map(OutputResult.of, (value.name for value in pair.old.compared), rows), *pair.outputs.unpaired())
    caveats = (
        "the first model does not take that batch, so it was run on the samples apart, and no inputs were sought "
        "that reach every branch",
        *pair.inputs.caveats(),
        *pair.outputs.caveats(),
    )
    status, finding = conclusion(outputs, untested(pair.old, pair.new), "the first model", count)
    finding = on_runtimes(finding, pair.old.staged.runtime, pair.new.staged.runtime)
    judge = pair.old.staged.runtime.name
    return Verification(
        before, after, status, finding, judge, outputs, found.feeds, caveats=tuple(map(sentence, caveats))
    )
