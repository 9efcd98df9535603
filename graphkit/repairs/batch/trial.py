"""Tries a plan by running it beside the model as it was exported."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.ir import Document, GraphEdit, Value, ValueInfo, apply_patches
from graphkit.ir.traversal import descendants
from graphkit.limits import MAX_TRIAL_WEIGHT_BYTES
from graphkit.ops.traits import is_random
from graphkit.repairs.batch.arrays import paddings, picked, resized, start_of
from graphkit.repairs.batch.layouts import BatchAxis, Unsampled, at
from graphkit.repairs.batch.plans import Plan
from graphkit.repairs.batch.samples import BatchWalk
from graphkit.runtime.base import Failure, Feeds, Run
from graphkit.runtime.inputs import Seeder
from graphkit.runtime.staging import DEFAULT_TIMEOUT, staged
from graphkit.runtime.tolerance import Tolerance, closeness, coarsest

_SAMPLES = 3
# Quantised values jump by a step where a batch is summed in another order. A proven plan may be off by this share of
# what lies between two samples' results.
_NOISE_SHARE = 0.05


class Refuted(Exception):
    """The plan gives wrong results, or none."""


class Inconclusive(Exception):
    """The run says nothing either way."""


def try_plan(plan: Plan) -> str:
    """What the run showed. Raises Refuted or Inconclusive."""
    weights = sum(tensor.nbytes for tensor in plan.walk.wiring.document.tensors())
    if weights > MAX_TRIAL_WEIGHT_BYTES and not plan.obstacles:
        raise Inconclusive(f"its weights are over {MAX_TRIAL_WEIGHT_BYTES:,} bytes")
    trial = _Trial(plan)
    return trial.of_batch(plan.walk) if isinstance(plan.walk, BatchWalk) else trial.of_lengths()


class _Trial:
    def __init__(self, plan: Plan) -> None:
        self._plan, exported = plan, plan.walk.exported
        wiring = exported.wiring
        self._tolerance = Tolerance(precision=coarsest({fact.dtype or "" for fact in exported.facts.values()}))
        noise = [node for node in wiring.nodes() if is_random(node, exported.inputs(node))]
        self._random = descendants(wiring, [value for node in noise for value in wiring.writes[node]], deep=True)
        self._outputs = wiring.main.results
        self._sizes: dict[str, int] = {}

    def _seeded(self, count: int) -> tuple[list[Feeds], list[Run]]:
        """Inputs of one shape that the export runs on, with its results."""
        seeder = Seeder(self._plan.walk.exported, {}, {}, {})
        why = ""
        try:
            for like, *_ in islice(seeder.rounds(0), 4):
                sizes = self._sizes = seeder.sizes_of(like)
                drawn = chain.from_iterable(seeder.trials(seed, sizes)[::2] for seed in range(count))
                sets = list(islice(drawn, count))
                runs = _run(self._plan.walk.wiring.document, sets)
                if not (why := next((run.message for run in runs if isinstance(run, Failure)), "")):
                    return sets, [run for run in runs if isinstance(run, Run)]
        except GraphkitError as error:
            why = str(error)
        raise Inconclusive(f"the model does not run at the sizes that it was made for ({why})")

    def _freed(self, sets: Sequence[Feeds], where: Sequence[str]) -> Iterator[Run]:
        is_open = not any(size.number for size in self._plan.open.sizes)
        for run, sizes in zip(_run(self._plan.document, sets, trusts_bodies=is_open), where, strict=True):
            if isinstance(run, Failure):
                raise (Inconclusive if run.stage == "limit" else Refuted)(f"{sizes} it fails ({run.message})")
            yield run

    def of_batch(self, walk: BatchWalk) -> str:
        size, states = walk.batch.size, {value.name: walk.state(value) for value in walk.wiring.main.inputs}
        axes = {name: state.axis for name, state in states.items() if isinstance(state, BatchAxis)}
        sets, runs = self._samples(_SAMPLES if size == 1 else 2, axes)
        # Backwards, so that no sample has the place or the neighbours that it had.
        orders = [list(range(_SAMPLES if size == 1 else size + 1))[::-1], [0]]

        def batch(order: list[int]) -> Feeds:
            return {**sets[0], **{name: picked([one[name] for one in sets], axes[name], size, order) for name in axes}}

        told_apart = False
        results = self._freed(list(map(batch, orders)), [f"in a batch of {len(order)}" for order in orders])
        for order, result in zip(orders, results, strict=True):
            checks = [
                self._check(walk, value, [run.outputs[place] for run in runs], result.outputs[place], order)
                for place, value in enumerate(self._outputs)
            ]
            told_apart |= None not in checks and any(checks)
        if not told_apart:
            raise Inconclusive("its outputs could not be told apart by sample")
        return f"in a batch of {len(orders[0])}, each sample gets the result that it gets in the export"

    def _samples(self, count: int, batched: Container[str]) -> tuple[list[Feeds], list[Run]]:
        """Sets that differ only in the inputs that hold samples."""
        sets, runs = self._seeded(count)
        if any(np.shape(item) != np.shape(sets[0][name]) for one in sets for name, item in one.items()):
            raise Inconclusive("no two samples of one shape could be made up")
        shared = {name: item for name, item in sets[0].items() if name not in batched}
        if not shared:
            return sets, runs
        sets = [{**one, **shared} for one in sets]
        return sets, list(self._exported_runs(sets))

    def _exported_runs(self, sets: Sequence[Feeds]) -> Iterator[Run]:
        for run in _run(self._plan.walk.wiring.document, sets):
            if isinstance(run, Failure):
                raise Inconclusive(f"the model does not run at the sizes that it was made for ({run.message})")
            yield run

    def _check(self, walk: BatchWalk, value: Value, parts: list[Any], got: Any, order: list[int]) -> bool | None:
        """Whether the output differs between samples; None if it cannot be checked."""
        state, size = walk.state(value), walk.batch.size
        if state is Unsampled.SHARED or state is Unsampled.SIZED:
            return False
        is_regular = all(isinstance(part, np.ndarray) and part.shape == np.shape(parts[0]) for part in parts)
        if value in self._random or not is_regular or not isinstance(got, np.ndarray):
            return None
        layout = state if isinstance(state, BatchAxis) else _grown_axis(parts[0], got, size, len(order))
        if layout is None:
            return None
        if layout.added:
            parts = [np.expand_dims(part, layout.axis) for part in parts]
        run = at(layout.run, self._sizes)
        orders = order, [*order[1:], order[0]]
        want, other = (picked(parts, layout.axis, size, one, run if isinstance(run, int) else 0) for one in orders)
        if not self._is_close(want, got) and (self._plan.obstacles or not _is_noise(want, got, other, len(order))):
            raise Refuted(f"in a batch of {len(order)}, a sample does not get its own {value.name!r}")
        return not self._is_close(want, other)

    def of_lengths(self) -> str:
        plan = self._plan
        sets, runs = self._seeded(_SAMPLES if plan.obstacles else 1)
        shapes = {value.name: fact.shape for value, fact in plan.open.facts({**plan.pins, **plan.other_sizes}).items()}
        others = [{name: resized(item, shapes.get(name)) for name, item in feeds.items()} for feeds in sets]
        where = plan.described(plan.other_sizes)
        same, *results = self._freed([sets[0], *others], ["at the export's sizes", *[f"at {where}"] * len(sets)])
        for value, want, got in zip(self._outputs, runs[0].outputs, same.outputs, strict=True):
            if value not in self._random and not self._is_close(want, got):
                raise Refuted(f"at the export's sizes it gives another {value.name!r}")
        if not plan.obstacles:
            return f"it gives the export's results at the export's sizes, and runs at {where}"
        is_shorter = all(plan.other_sizes[size.name] < size.exported for size in plan.sizes)
        # One input is enough: a made-up mask may hide every position, and then the padding counts.
        for feeds, short, result in zip(sets, others, results, strict=True) if is_shorter else ():
            if any(self._starts_alike(one, result) for one in self._exported_runs(paddings(short, feeds))):
                return f"at {where} it gives what the export gives for the same input padded"
        raise Inconclusive(f"nothing shows whether its results at {where} are right")

    def _starts_alike(self, padded: Run, short: Run) -> bool:
        return all(
            (start := start_of(whole, part)) is not None and self._is_close(start, part)
            for whole, part in zip(padded.outputs, short.outputs, strict=True)
        )

    def _is_close(self, want: Any, got: Any) -> bool:
        return closeness(want, got, self._tolerance, same_dtype=False).status != "different"


def _run(document: Document, sets: Sequence[Feeds], *, trusts_bodies: bool = False) -> list[Run | Failure]:
    """At any sizes, whatever the model declares. The runtime needs the ranks of a body's ports."""

    def undeclared(is_main: bool, role: str, info: ValueInfo) -> ValueInfo:
        keeps_rank = role == "inputs" or (role == "outputs" and not is_main)
        shape = info.type.shape and (None,) * len(info.type.shape) if keeps_rank else None
        return replace(info, type=replace(info.type, shape=shape))

    graphs = [document.graph] if trusts_bodies else document.graphs()
    edits = [GraphEdit.redeclaring(graph, partial(undeclared, graph is document.graph)).on(graph) for graph in graphs]
    with staged(apply_patches(document, edits)) as model:
        return model.run(sets, timeout=DEFAULT_TIMEOUT)


def _grown_axis(part: np.ndarray, got: np.ndarray, size: int, count: int) -> BatchAxis | None:
    """For an output that the walk did not reach: the axis that has an entry for each sample."""
    axes = [axis for axis, pair in enumerate(zip(part.shape, got.shape, strict=False)) if pair == (size, count)]
    return BatchAxis(axes[0]) if axes and part.ndim == got.ndim else None


def _is_noise(want: np.ndarray, got: np.ndarray, other: np.ndarray, count: int) -> bool:
    if want.shape != got.shape or want.dtype.kind in "OSU":
        return False
    want, got, other = (np.nan_to_num(one.astype(np.float64), posinf=0, neginf=0) for one in (want, got, other))
    return count == 1 or bool(np.abs(want - got).sum() <= _NOISE_SHARE * np.abs(want - other).sum())
