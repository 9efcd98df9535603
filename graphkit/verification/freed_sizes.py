"""Trying the second model at the sizes that it frees, which the first model cannot be run at."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.ir import Expr
from graphkit.ir.dims import dim_param
from graphkit.messages import listed
from graphkit.runtime.base import Feeds, Run
from graphkit.runtime.inputs import Seeder
from graphkit.runtime.tolerance import Closeness, closeness
from graphkit.verification.model_pair import ModelPair, Trial

_BATCH = re.compile(r"(?i:.*batch.*|bs|b)")
_LENGTH = re.compile(r"(?i:.*(seq|len|time|step|token|frame|past|height|width).*|[thw])")


class _FreedAxis(NamedTuple):
    """An axis of the first model's input, its size there, and the second model's size for it."""

    input: str
    axis: int
    size: int
    symbol: Expr | None
    name: str

    def __str__(self) -> str:
        return repr(self.name) if self.name else f"axis {self.axis} of {self.input!r}"


@dataclass(slots=True)
class FreedSizes:
    """`rows` are the outputs that came out wrong on `feeds`; a `refusal` is the second model's, on them."""

    rows: dict[int, Closeness] = field(default_factory=dict)
    refusal: str = ""
    feeds: Feeds = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


def try_freed_sizes(pair: ModelPair, base: Trial, seed: int) -> FreedSizes:
    found, axes = FreedSizes(), list(_freed_axes(pair, base.feeds))
    if axes and (base.new.refusal or pair.inputs.cuts):
        found.caveats.append(f"the second model frees {_names(axes)}, which was tried only at the first model's size")
        return found
    batch = _batch_axes(axes)
    if batch:
        _BatchTrial(pair, base, batch, found).run(seed)
    if others := [axis for axis in axes if axis not in batch]:
        _try_other_sizes(pair, base, others, found)
    return found


def _freed_axes(pair: ModelPair, feeds: Feeds) -> Iterator[_FreedAxis]:
    for old, new in pair.inputs.partners().items():
        if old.origin != "input" or not isinstance(feeds.get(old.name), np.ndarray):
            continue
        declared = new.scope.graph.inputs[new.position].type.shape or ()
        shapes = pair.old.analysis.fact(old).shape or (), pair.new.analysis.fact(new).shape or (), declared
        for axis, (fixed, free, written) in enumerate(zip(*shapes, strict=False)):
            if isinstance(fixed, int) and fixed > 0 and not isinstance(free, int):
                yield _FreedAxis(old.name, axis, fixed, free, dim_param(written) if isinstance(written, Expr) else "")


def _batch_axes(axes: list[_FreedAxis]) -> list[_FreedAxis]:
    """Those named so; else the leading ones, unless they are named as lengths. One to an input, and of one size."""
    found = [axis for axis in axes if _BATCH.fullmatch(axis.name) or (axis.name == "N" and axis.size == 1)]
    leading = [axis for axis in axes if axis.axis == 0 and not _LENGTH.fullmatch(axis.name)]
    names = {axis.name for axis in found or leading} - {""}
    found = [axis for axis in axes if axis in (found or leading) or axis.name in names]
    return list({axis.input: axis for axis in reversed(found) if axis.size == found[0].size}.values())[::-1]


def _names(axes: Sequence[_FreedAxis]) -> str:
    return listed(dict.fromkeys(map(str, axes)), limit=4)


def _try_other_sizes(pair: ModelPair, base: Trial, axes: list[_FreedAxis], found: FreedSizes) -> None:
    """Nothing can check the results at another length, but the model must have some."""
    sets = []
    for resized in (lambda size: 2 * size, lambda size: size // 2, lambda size: size + 1, lambda size: size - 1):
        feeds = dict(base.feeds)
        for axis in axes:
            feeds[axis.input] = np.take(feeds[axis.input], range(resized(axis.size) or 2), axis.axis, mode="wrap")
        sets.append(pair.inputs.translated(feeds))
    results = pair.new.run(sets, by_reference=False)
    frees = f"the second model frees {_names(axes)}"
    if any(result.run for result in results):
        found.caveats.append(f"{frees}: it runs at another size, but nothing can check those results")
    elif all(result.hit_limit for result in results):
        found.caveats.append(f"{frees}, which could not be tried ({results[0].why_not()})")
    else:
        found.gaps.append(f"{frees} and ran at no other size ({results[0].why_not()})")


class _BatchTrial:
    """Each sample must get the result that the first model gives it."""

    def __init__(self, pair: ModelPair, base: Trial, axes: list[_FreedAxis], found: FreedSizes) -> None:
        self._pair, self._base, self._axes, self._found = pair, base, axes, found
        self._size = axes[0].size

    def run(self, seed: int) -> None:
        sets = [self._base.feeds, *self._other_samples(seed)]
        # With the first sample kept and the rest exchanged, the first model shows whether it keeps samples apart.
        mixed = self._picked(self._joined(sets), [0, *range(self._size + 1, 2 * self._size)])
        *results, exchanged = self._pair.old.run([*sets, mixed])
        taken = [(feeds, result.run) for feeds, result in zip(sets, results, strict=True) if result.run]
        if len(taken) < 2:
            self._unchecked("the first model ran on no other samples")
            return
        whole, runs = self._joined([feeds for feeds, _ in taken]), [run for _, run in taken]
        count = self._size * len(runs)
        picks = [list(range(count))] + [[0]] * (self._size > 1)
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

    def _other_samples(self, seed: int) -> list[Feeds]:
        pair, base = self._pair, self._base.feeds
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
            axis = self._batch_axis(row, parts, got, len(samples))
            if axis is None:
                if any(self._closeness(row, part, got).status == "different" for part in parts):
                    yield old.name
                continue
            each = parts[0].shape[axis] // self._size
            want = np.take(np.concatenate(parts, axis), range(each * len(samples)), axis)
            if (result := self._closeness(row, want, got)).status == "same":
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
        symbols = {axis.symbol for axis in self._axes} - {None}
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
