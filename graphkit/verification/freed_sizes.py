"""Trying the second model at the sizes that it frees, which the first model cannot be run at."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.infer.requirements import requirements
from graphkit.ir import Dim, Expr
from graphkit.ir.dims import dim_param
from graphkit.messages import listed
from graphkit.repairs.batch.arrays import paddings, start_of
from graphkit.repairs.batch.made_for import BATCH_NAME, LENGTH_NAME
from graphkit.runtime.base import Feeds, Run
from graphkit.runtime.inputs import Seeder
from graphkit.runtime.tolerance import Closeness, closeness
from graphkit.verification.model_pair import ModelPair, Trial


class FreedAxis(NamedTuple):
    """An axis of the first model's input, its size there, and the second model's size for it."""

    input: str
    axis: int
    size: int
    free: Dim
    name: str

    def __str__(self) -> str:
        return repr(self.name) if self.name else f"axis {self.axis} of {self.input!r}"


@dataclass(slots=True)
class FreedSizes:
    """`rows` are the outputs that came out wrong on `feeds`; a `refusal` is the second model's, on them."""

    rows: dict[int, Closeness] = field(default_factory=dict)
    matched: dict[int, Closeness] = field(default_factory=dict)
    refusal: str = ""
    feeds: Feeds = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


def try_freed_sizes(pair: ModelPair, base: Trial, seed: int) -> FreedSizes:
    found = FreedSizes()
    axes = [axis for axis in freed_axes(pair) if isinstance(base.feeds.get(axis.input), np.ndarray)]
    if axes and (base.new.refusal or pair.inputs.cuts):
        found.caveats.append(f"the second model frees {_names(axes)}, which was tried only at the first model's size")
        return found
    batch = batch_axes(axes)
    if batch:
        BatchTrial(pair, batch, found).run_beside(base.feeds, seed)
    if others := [axis for axis in axes if axis not in batch]:
        _try_other_sizes(pair, base, others, found)
    return found


def freed_axes(pair: ModelPair, *, with_numbers: bool = False) -> Iterator[FreedAxis]:
    """`with_numbers` adds the axes that the second model fixes at another size."""
    for old, new in pair.inputs.partners().items():
        if old.origin != "input" or old.tensor or pair.old.analysis.fact(old).container:
            continue
        declared = new.scope.graph.inputs[new.position].type.shape or ()
        shapes = pair.old.analysis.fact(old).shape or (), pair.new.analysis.fact(new).shape or (), declared
        for axis, (fixed, free, written) in enumerate(zip(*shapes, strict=False)):
            if (
                isinstance(fixed, int)
                and fixed > 0
                and (not isinstance(free, int) or (with_numbers and free not in (fixed, 0)))
            ):
                yield FreedAxis(old.name, axis, fixed, free, dim_param(written) if isinstance(written, Expr) else "")


def frees_open_size(pair: ModelPair, name: str, size: int) -> bool:
    """Whether the first model, which declares this dim open, works only at `size`, and the second at others too."""
    others = {2, 3, size - 1, size + 1, 2 * size} - {1, size}
    old, new = (
        [requirements(side.analysis).broken_by({name: other}) for other in others] for side in (pair.old, pair.new)
    )
    return all(old) and not all(new)


def batch_axes(axes: list[FreedAxis]) -> list[FreedAxis]:
    """Those named so; else the leading ones, unless they are named as lengths. One to an input, and of one size."""
    found = [axis for axis in axes if BATCH_NAME.fullmatch(axis.name) or (axis.name == "N" and axis.size == 1)]
    leading = [axis for axis in axes if axis.axis == 0 and not LENGTH_NAME.fullmatch(axis.name)]
    names = {axis.name for axis in found or leading} - {""}
    found = [axis for axis in axes if axis in (found or leading) or axis.name in names]
    return list({axis.input: axis for axis in reversed(found) if axis.size == found[0].size}.values())[::-1]


def _names(axes: Sequence[FreedAxis]) -> str:
    return listed(dict.fromkeys(map(str, axes)), limit=4)


def _try_other_sizes(pair: ModelPair, base: Trial, axes: list[FreedAxis], found: FreedSizes) -> None:
    """The model must have results at another length. They can be checked only if the first model ignores padding."""
    sets = []
    for resized in (lambda size: 2 * size, lambda size: size // 2, lambda size: size + 1, lambda size: size - 1):
        feeds = dict(base.feeds)
        for axis in axes:
            feeds[axis.input] = np.take(feeds[axis.input], range(resized(axis.size) or 2), axis.axis, mode="wrap")
        sets.append(feeds)
    results = pair.new.run(list(map(pair.inputs.translated, sets)), by_reference=False)
    frees = f"the second model frees {_names(axes)}"
    half = results[1].run if min(axis.size for axis in axes) > 1 else None
    if half and _is_like_padded(pair, half, paddings(sets[1], base.feeds)):
        found.caveats.append(
            f"{frees}: a shorter input gets what it gets padded in the first; nothing checked a longer one"
        )
    elif any(result.run for result in results):
        found.caveats.append(f"{frees}: it runs at another size, but nothing can check those results")
    elif all(result.hit_limit for result in results):
        found.caveats.append(f"{frees}, which could not be tried ({results[0].why_not()})")
    else:
        found.gaps.append(f"{frees} and ran at no other size ({results[0].why_not()})")


def _is_like_padded(pair: ModelPair, short: Run, sets: Sequence[Feeds]) -> bool:
    def is_same(whole: Run, row: int) -> bool:
        old, new = pair.outputs.pairs[row]
        got = pair.new.output(short, new)
        want = start_of(pair.old.output(whole, old), got)
        return want is not None and closeness(want, got, pair.tolerances[row], same_dtype=False).status == "same"

    runs = [result.run for result in pair.old.run(sets, by_reference=False) if result.run]
    return any(all(is_same(run, row) for row in range(len(pair.outputs.pairs))) for run in runs)


class BatchTrial:
    """Each sample must get the result that the first model gives it."""

    def __init__(self, pair: ModelPair, axes: list[FreedAxis], found: FreedSizes) -> None:
        self._pair, self._axes, self._found = pair, axes, found
        self._size = axes[0].size

    def run_beside(self, base: Feeds, seed: int) -> None:
        """With made-up samples added to these, and with the first alone."""
        self._run([base, *self._other_samples(base, seed)], None)

    def run_on(self, whole: Feeds) -> None:
        """The first model gets as many of these samples at a time as it takes, the last batch filled up."""
        count = whole[self._axes[0].input].shape[self._axes[0].axis]
        self._run(
            [self._picked(whole, range(start, start + self._size)) for start in range(0, count, self._size)], count
        )

    def _run(self, sets: list[Feeds], count: int | None) -> None:
        if not sets:
            self._unchecked("the batch is empty")
            return
        # With the first sample kept and the rest exchanged, the first model shows whether it keeps samples apart.
        mixed = self._picked(self._joined(sets), [0, *range(self._size + 1, 2 * self._size)])
        *results, exchanged = self._pair.old.run([*sets, mixed])
        taken = [(feeds, result.run) for feeds, result in zip(sets, results, strict=True) if result.run]
        if len(taken) < (len(sets) if count else 2):
            self._unchecked(f"the first model ran on {'only some of the' if count else 'no other'} samples")
            return
        whole, runs = self._joined([feeds for feeds, _ in taken]), [run for _, run in taken]
        picks = [list(range(count or self._size * len(runs)))] + [[0]] * (self._size > 1 and not count)
        batches = [self._picked(whole, samples) for samples in picks]
        news = self._pair.new.run([self._pair.inputs.translated(feeds) for feeds in batches], by_reference=False)
        unchecked: dict[str, None] = {}
        for samples, feeds, new in zip(picks, batches, news, strict=True):
            if new.hit_limit:
                self._unchecked(new.why_not())
            elif new.run is None:
                self._found.refusal = f"at {len(samples)} for {_names(self._axes)}, which it frees ({new.why_not()})"
            else:
                unchecked |= dict.fromkeys(self._compare(runs, exchanged.run, new.run, samples))
            if self._found.refusal or self._found.rows:
                self._found.feeds = feeds
                return
        if unchecked:
            self._unchecked(f"{listed(map(repr, unchecked), limit=3)} cannot be told apart by sample")

    def _unchecked(self, cause: str) -> None:
        self._found.caveats.append(f"the second model frees {_names(self._axes)}, which is not checked: {cause}")

    def _other_samples(self, base: Feeds, seed: int) -> list[Feeds]:
        pair = self._pair
        batched = {axis.input for axis in self._axes}
        kept = {name: item for name, item in base.items() if name not in batched}
        try:
            drawn = Seeder(pair.old.analysis, kept, {}, pair.inputs.hints()).trials(seed + 1, {}, like=base)
        except GraphkitError:
            return []
        fitting = [feeds for feeds in drawn if all(feeds[name].shape == base[name].shape for name in batched)]
        return fitting[::2]

    def _joined(self, sets: Sequence[Feeds]) -> Feeds:
        joined = {a.input: np.concatenate([feeds[a.input] for feeds in sets], a.axis) for a in self._axes}
        return {**sets[0], **joined}

    def _picked(self, feeds: Feeds, samples: Sequence[int]) -> Feeds:
        return {**feeds, **{a.input: np.take(feeds[a.input], samples, a.axis, mode="wrap") for a in self._axes}}

    def _compare(self, runs: list[Run], exchanged: Run | None, new: Run, samples: list[int]) -> Iterator[str]:
        """Notes the wrong outputs, and yields those that could not be checked."""
        pair = self._pair
        for row, (old, port) in enumerate(pair.outputs.pairs):
            if pair.is_random(row):
                continue
            parts, got = [pair.old.output(run, old) for run in runs], pair.new.output(new, port)
            if self._size == 1 and isinstance(got, np.ndarray) and got.ndim == np.ndim(parts[0]) + 1:
                lost = got.shape.index(len(samples)) if len(samples) in got.shape else 0
                parts = [np.expand_dims(part, lost) for part in parts]
            axis = self._batch_axis(row, parts, got, len(samples))
            if axis is None:
                results = [self._closeness(row, part, got) for part in parts]
                if any(result.status == "different" for result in results):
                    yield old.name
                else:
                    self._found.matched[row] = results[0]
                continue
            each = parts[0].shape[axis] // self._size
            want = np.take(np.concatenate(parts, axis), range(each * len(samples)), axis)
            if (result := self._closeness(row, want, got)).status == "same":
                self._found.matched[row] = result
                continue
            # An axis that holds more than the batch may have it in any order.
            is_sure = result.status == "different" and each == 1
            if is_sure and self._keeps_apart(row, parts[0], exchanged and pair.old.output(exchanged, old), axis):
                note = (
                    f"in a batch of {len(samples)}, samples do not get the results that they get alone: {result.note}"
                )
                self._found.rows[row] = Closeness("different", result.max_abs_error, result.max_rel_error, note)
            else:
                yield old.name

    def _batch_axis(self, row: int, parts: list[Any], got: Any, count: int) -> int | None:
        """The output's axis along which the samples lie, or ought to."""
        if not all(isinstance(part, np.ndarray) and part.shape == parts[0].shape for part in parts):
            return None
        shape, port = parts[0].shape, self._pair.outputs.pairs[row][1]
        sizes = enumerate(zip(shape, getattr(got, "shape", ()), strict=False))
        scaled = [
            axis for axis, (old, new) in sizes if old and old % self._size == 0 and old * count == new * self._size
        ]
        declared = port.scope.declared[port.name].type.shape or ()
        symbols = {axis.free for axis in self._axes if not isinstance(axis.free, int)} - {None}
        claimed = [axis for axis, size in enumerate(declared[: len(shape)]) if size in symbols]
        whole = [axis for axis in (*claimed, *scaled) if shape[axis] == self._size]
        # Samples that were laid end to end, where the first model has an axis for them.
        lost = [0] if scaled and shape[0] == self._size else []
        return next(iter(whole + lost + scaled), None)

    def _keeps_apart(self, row: int, own: Any, exchanged: Any, axis: int) -> bool:
        if self._size == 1:
            return True
        is_alike = isinstance(exchanged, np.ndarray) and exchanged.shape == own.shape
        return is_alike and self._closeness(row, own.take([0], axis), exchanged.take([0], axis)).status == "same"

    def _closeness(self, row: int, want: Any, got: Any) -> Closeness:
        return closeness(want, got, self._pair.tolerances[row], same_dtype=False)
