"""Inputs that may reach a change. They are guesses: a run of the model's first part tells which of them do."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, product
from typing import Any

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.ir import Expr, Value, dtypes
from graphkit.ir.dims import dim_param
from graphkit.ops.traits import is_shape_result
from graphkit.runtime.base import Feeds
from graphkit.runtime.inputs import Seeder
from graphkit.verification.changes import Changes
from graphkit.verification.dataflow import Dataflow
from graphkit.verification.model_pair import ModelPair
from graphkit.verification.probing import Visits
from graphkit.verification.table_rows import TableRows
from graphkit.verification.workload import Load, Workload

# For one set of inputs: what it may cost, up to where it gets more rows of a table, and up to where it keeps its batch.
_AFFORDABLE, _CHEAP, _VERY_CHEAP = Load(3e11, 2**29), Load(5e10, 2**26), Load(1.25e10, 2**26)
_DRAWS = 16
_LONG = 256  # Beside a size past this, the batch is 1.
_MAX_SIZE = 2**20
_MAX_INPUT_BYTES = 2**27
_NEAREST_VALUES, _NEAREST_NUMBERS, _MAX_FLAGS = 200, 4, 5


class Candidates:
    """Varies only what was seeded: the user's inputs and sizes stay."""

    def __init__(self, pair: ModelPair, seeder: Seeder, given: Feeds, seed: int) -> None:
        self._pair, self._seeder, self._given, self._seed = pair, seeder, given, seed
        self.workload = Workload(pair.old.analysis)

    def at_edges(self, base: Feeds) -> list[Feeds]:
        """Sizes of 1, equal sizes and empty axes."""
        try:
            return self._seeder.edges(self._seed, like=base)
        except GraphkitError:  # Past the limit on inputs.
            return []

    def is_padded(self, feeds: Feeds) -> bool:
        """Whether a seeded mask hides some positions, so that a row may be read and still count for nothing."""
        return any(not feeds[name].all() for name in self._masks(feeds))

    def near(self, changes: Changes, base: Feeds, operands: list[Value], numbers: Sequence[float]) -> Iterator[Feeds]:
        """Sizes, flags and numbers on either side of the constants that `operands` are computed with; mildest first."""
        numbers = _notable_numbers(changes.flow, operands, numbers)
        inputs = self._inputs(changes, operands, base)
        yield from self._flagged(changes, operands, base, inputs)
        if not inputs or any(map(is_shape_result, changes.flow.upstream(operands).values)):
            sizes = (int(abs(number)) + step for number in numbers for step in (1, 0, -1))
            yield from self.at_sizes(base, [*sizes, *(2 * int(abs(number)) for number in numbers), 64, 256])
        numeric = [name for name in inputs if base[name].dtype != bool]
        for arrays in zip(*(_variations(base[name], numbers) for name in numeric), strict=True):
            changed = {name: _cast(array, base[name]) for name, array in zip(numeric, arrays, strict=True)}
            yield from ({**base, name: array} for name, array in islice(changed.items(), 4))
            if len(changed) > 1:
                yield {**base, **changed}
        yield from self.redrawn(base) if inputs else ()

    def redrawn(self, base: Feeds) -> Iterator[Feeds]:
        """Other numbers, for what only chance reaches, such as the expert that a router picks."""
        for draw in range(1, _DRAWS):
            with suppress(GraphkitError):
                yield from map(self._unpadded, self._seeder.trials(self._seed + draw, {}, like=base))

    def with_integers(self, base: Feeds, numbers: np.ndarray) -> Iterator[Feeds]:
        """Each seeded input of integers in turn, filled with these."""
        base = self._unpadded(base)
        for name, item in base.items():
            is_free = isinstance(item, np.ndarray) and name not in self._given and name not in self._masks(base)
            if is_free and dtypes.is_integer(item.dtype.name):
                yield {**base, name: _cast(np.resize(numbers, item.shape), item)}

    def at_sizes(self, base: Feeds, sizes: Iterable[int]) -> Iterator[Feeds]:
        names = self._seeder.free_sizes
        for size in dict.fromkeys(sizes):
            pins = [{name: size} for name in names[:6]]
            if len(names) > 1:
                pins += [dict.fromkeys(names, size), dict.fromkeys(names, 1) | {names[-1]: size}]
            yield from filter(None, (self._resized(base, pinned) for pinned in pins))

    def with_rows(self, changes: Changes, table: TableRows, base: Feeds, seen: Visits, growth: int) -> Iterator[Feeds]:
        """Sets whose indices are the table's missing rows. `growth` counts which of their sizes to raise; 0 is none."""
        rows, steps = np.array(table.rows()), chain(*table.lookups[:4])
        for node, place in ((step.node, step.index_place) for step in steps if step.index_place is not None):
            for name in self._inputs(changes, changes.flow.operands(node, [place]), base):
                if name in self._masks(base) or base[name].dtype == bool or not base[name].size:
                    continue
                roomy = self._unpadded(self._grown(base, name, len(rows), growth))
                # Indices are often the input plus an offset.
                first = [np.ravel(operands[place])[:1] for operands in seen.get(node, ())[:1]]
                offsets = [int(index) - int(base[name].flat[0]) for found in first for index in found]
                for offset, start in product(dict.fromkeys([*offsets, 0]), range(0, len(rows), roomy[name].size)):
                    indices = np.resize(rows[start : start + roomy[name].size] - offset, roomy[name].shape)
                    yield {**roomy, name: _cast(indices, roomy[name])}

    def long_enough(self, table: TableRows, base: Feeds, last_row: Callable[[Feeds], float]) -> Iterator[Feeds]:
        """Sets with a size that takes a lookup as far as the last missing row, and then to the others."""
        rows, start = sorted(table.rows(), reverse=True), last_row(base)
        # Lengths come last among the sizes, and raising a batch gets no further.
        for name in reversed(self._seeder.free_sizes):

            def reach(size: int, name: str = name) -> float:
                feeds = self._resized(base, {name: size})
                return math.inf if feeds is None else last_row(feeds)

            if (size := _least_size(reach, rows[0], start)) is not None:
                sizes = (size - (rows[0] - row) for row in rows)
                yield from filter(None, (self._resized(base, {name: size}) for size in sizes if size >= 0))

    def _inputs(self, changes: Changes, operands: list[Value], base: Feeds) -> list[str]:
        """The seeded arrays whose numbers reach the operands, by the first model's names."""
        names = (self._first_name(changes, value) for value in changes.flow.inputs_read(operands))
        arrays = (name for name in names if name not in self._given and isinstance(base.get(name), np.ndarray))
        return [name for name in arrays if base[name].dtype.kind not in "OUSc"]

    def _first_name(self, changes: Changes, value: Value) -> str:
        return value.name if changes.is_first else self._pair.inputs.sources.get(value.name, "")

    def _flagged(self, changes: Changes, operands: list[Value], base: Feeds, inputs: list[str]) -> Iterator[Feeds]:
        """Every setting of the boolean inputs; those that have a default too."""
        flags = {name: base[name] for name in inputs if base[name].dtype == bool}
        for value in changes.flow.inputs_read(operands):
            name, held = self._first_name(changes, value), value.tensor
            if held and held.dtype == "bool" and not held.problem() and name not in self._given:
                flags |= {name: held.numpy()} if name in self._pair.inputs.sources.values() else {}
        names = list(flags)[:_MAX_FLAGS]
        for setting in product((True, False), repeat=len(names)) if names else ():
            yield {**base, **{name: np.full(flags[name].shape, on) for name, on in zip(names, setting, strict=True)}}

    def _resized(self, base: Feeds, pinned: dict[str, int]) -> Feeds | None:
        """None if that is too much to run. Arrays that keep their shape keep their numbers."""
        if not all(0 <= size <= _MAX_SIZE for size in pinned.values()):
            return None
        sizes = self._seeder.sizes_of(base) | pinned
        single = dict.fromkeys(self._seeder.free_sizes[:1], 1)
        for leaner in (single,) if max(pinned.values()) > _LONG else ({}, single):
            if self._input_bytes(sizes | leaner | pinned) > _MAX_INPUT_BYTES:
                continue
            try:
                feeds = self._seeder.trials(self._seed, leaner | pinned, like=base)[0]
            except GraphkitError:
                return None
            if self.workload.of(feeds).fits(_AFFORDABLE if leaner else _VERY_CHEAP):
                kept = {name: item for name, item in base.items() if _shape(item) == _shape(feeds.get(name, item))}
                return self._unpadded({**feeds, **kept})
        return None

    def _input_bytes(self, sizes: dict[str, int]) -> int:
        before = self._pair.old.analysis
        shapes = (before.fact(value).shape or () for value in before.wiring.main.inputs if value.tensor is None)
        return sum(
            4 * math.prod(sizes.get(dim_param(size), 1) if isinstance(size, Expr) else size or 1 for size in shape)
            for shape in shapes
        )

    def _grown(self, base: Feeds, name: str, wanted: int, growth: int) -> Feeds:
        """With room for more indices in the input, as far as that is cheap."""
        shape = self.workload.shapes[name]
        free = [dim_param(s) for s in shape if isinstance(s, Expr) and dim_param(s) in self._seeder.free_sizes]
        if not 0 < growth <= len(free) or wanted <= base[name].size:
            return base
        size = self._seeder.sizes_of(base)[free[growth - 1]]
        factor = min(-(-wanted // base[name].size), 4096)
        while factor > 1:
            feeds = self._resized(base, {free[growth - 1]: size * factor})
            if feeds and self.workload.of(feeds).fits(_CHEAP):
                return feeds
            factor //= 2
        return base

    def _masks(self, feeds: Feeds) -> list[str]:
        seeded = (name for name, item in feeds.items() if name not in self._given and isinstance(item, np.ndarray))
        return [name for name in seeded if "mask" in name.lower() and feeds[name].dtype != object]

    def _unpadded(self, feeds: Feeds) -> Feeds:
        return {**feeds, **{name: np.ones_like(feeds[name]) for name in self._masks(feeds)}}


def _notable_numbers(flow: Dataflow, operands: list[Value], first: Sequence[float]) -> list[float]:
    """0, 1 and -1 are mostly axes; they are tried anyway, and last."""
    nearest = flow.upstream(operands, limit=_NEAREST_VALUES).values
    found = (number for value in nearest for number in (flow.numbers(value) or ())[:4])
    known = [number for number in dict.fromkeys([*first, *found]) if 1e-30 < abs(number) < 1e30]
    return [*sorted(known, key=lambda number: abs(number) == 1)[:_NEAREST_NUMBERS], 0]


def _least_size(reach: Callable[[int], float], row: int, start: float) -> int | None:
    """A size at which `reach`, which never falls, gets to `row` and is finite. `start` is what it is now."""
    low, high = -1, row + 1
    found = reach(high)
    while found < row:
        if found == start and high > 64:
            return None
        low, high, start = high, 2 * high, found
        found = reach(high)
    while found != row and high - low > 1:
        middle = (low + high) // 2
        if (there := reach(middle)) < row:
            low = middle
        else:
            high, found = middle, there
    return high if found < math.inf else None


def _variations(array: np.ndarray, numbers: Sequence[float]) -> Iterator[Any]:
    """Those that keep an array's numbers apart come first: on a constant array, many wrong models agree."""
    for number, sign in product(numbers, (1, -1)):
        step = 1 if dtypes.is_integer(array.dtype.name) else abs(number) / 16 + 1e-3
        yield number + sign * (np.abs(array.astype(float)) * (array.size > 1) + step)
    # Only the first element is the number.
    yield from (np.where(np.arange(array.size).reshape(array.shape), array, number) for number in numbers)
    yield from (array.astype(float) * factor for factor in (-1, 30, -30, 1e-3, 1e3, -1e3, 1e-8, 1e6))
    yield from (np.full(array.shape, number) for number in dict.fromkeys([*numbers, 1]))


def _cast(numbers: Any, like: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.asarray(numbers).astype(like.dtype)


def _shape(item: Any) -> object:
    return [member.shape for member in item] if isinstance(item, list) else getattr(item, "shape", None)
