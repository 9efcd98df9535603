"""Made-up inputs that a model can run on: sizes for its symbols, and numbers that suit what reads them."""

import math
from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import Any

import numpy as np

from graphkit.errors import GraphkitError, LimitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Dim, Expr, Fact, Value, dtypes
from graphkit.ir.dims import dim_param, substitute
from graphkit.limits import MAX_RANK, MAX_VERIFY_INPUT_BYTES
from graphkit.runtime.roles import Draw, suitable_numbers
from graphkit.runtime.runs import Feeds

# Each rung gives a trial its batch size and then its other sizes. Sizes differ, so that a swapped axis shows; the later
# rungs are for networks that pool or split a size many times.
_RUNGS = (
    ((2, 5, 7, 4, 6), (3, 6, 4, 8, 5), (2, 8, 8, 8, 8)),
    ((2, 32), (2, 64), (1, 32)),
    ((1, 224), (1, 256), (1, 1)),
)
_WORDS = np.array(["a", "graph", "Kit", "two words", "1", "2.5"], dtype=object)


class Seeder:
    """`given` inputs are kept, and fix the symbols in their shapes; so do `sizes`, and `hints` for other inputs."""

    def __init__(
        self,
        analysis: Analysis,
        given: Feeds,
        sizes: Mapping[str, int],
        hints: Mapping[str, Fact],
    ) -> None:
        self._analysis, self._given = analysis, given
        self._facts = {
            value: _completed(analysis.fact(value), hints.get(value.name))
            for value in analysis.wiring.main.inputs
            if value.tensor is None and value.name not in given
        }
        self._fixed: dict[str, int] = {}
        for value in analysis.wiring.main.inputs:
            known = getattr(given.get(value.name, hints.get(value.name)), "shape", None) or ()
            for size, number in zip(analysis.fact(value).shape or (), known, strict=False):
                if isinstance(size, Expr) and isinstance(number, int) and number >= 0:
                    self._fixed.setdefault(str(size), number)
        shapes = (analysis.fact(value).shape or () for value in analysis.wiring.main.inputs)
        symbols = {dim_param(size): str(size) for shape in shapes for size in shape if isinstance(size, Expr)}
        for name, number in sizes.items():
            if name not in symbols:
                raise GraphkitError(f"no input has a size called {name!r}; there are: {', '.join(symbols) or 'none'}")
            if not isinstance(number, int | np.integer) or number < 0:
                raise GraphkitError(f"the size {name!r} must be a whole number, not {number!r}")
            self._fixed[symbols[name]] = int(number)

    def rounds(self, seed: int) -> Iterator[list[Feeds]]:
        """Lists of trials: try the next only if the model runs on none of the last.

        Of three trials, the first two take either side of each flag, the second has large numbers, and the third only
        small positive ones.
        """
        if not self._facts:
            yield [self._given]
            return
        random = np.random.default_rng(seed)
        tried: list[object] = []
        for rung in filter(None, (*_RUNGS, self._traced_rung())):
            choices = [self._choose_sizes(*numbers) for numbers in rung]
            shapes = [{value: self._shape(value, sizes) for value in self._facts} for sizes in choices]
            if shapes in tried or (tried and self._bytes(shapes) > MAX_VERIFY_INPUT_BYTES):
                return
            tried.append(shapes)
            while len(shapes) > 1 and self._bytes(shapes) > MAX_VERIFY_INPUT_BYTES:
                shapes = shapes[:-1]
            if (needed := self._bytes(shapes)) > MAX_VERIFY_INPUT_BYTES:
                raise LimitError(f"the inputs would take {needed:,} bytes; the limit is {MAX_VERIFY_INPUT_BYTES:,}")
            yield [
                {
                    **self._given,
                    **{
                        value.name: self._make(value, Draw(random, trial, shape, sizes))
                        for value, shape in shaped.items()
                    },
                }
                for trial, (sizes, shaped) in enumerate(zip(choices, shapes, strict=False))
            ]

    def _traced_rung(self) -> tuple[tuple[int, ...], ...]:
        """A traced model may run only at the sizes that it was traced with, which its Reshapes then spell out."""
        reshapes = (node for node in self._analysis.wiring.nodes() if node.op == "Reshape" and len(node.inputs) > 1)
        targets = (self._analysis.inputs(node)[1].items or () for node in reshapes)
        sizes = dict.fromkeys(size for target in targets for size in target[1:] if isinstance(size, int) and size > 1)
        return tuple((2, size) for size in list(sizes)[:3])

    def _choose_sizes(self, batch: int, *others: int) -> dict[str, int]:
        """Unnamed sizes on the same axis of different inputs are most likely one size."""
        sizes, numbers = dict(self._fixed), cycle(others)
        named = {size for port in self._analysis.document.graph.inputs for size in port.type.shape or ()}
        unnamed: dict[int, int] = {}
        for fact in self._facts.values():
            for axis, size in enumerate(fact.shape or ()):
                for name in sorted(size.names - sizes.keys()) if isinstance(size, Expr) else ():
                    sizes[name] = batch if axis == 0 else next(numbers)
                    if size not in named:
                        sizes[name] = unnamed.setdefault(axis, sizes[name])
        return sizes

    def _shape(self, value: Value, sizes: Mapping[str, int]) -> tuple[int, ...]:
        fact = self._facts[value]
        if fact.dtype is None or not set(fact.container) <= {"sequence", "optional"}:
            raise GraphkitError(f"no input can be made up for {value.name!r}, of the type {fact}")
        if fact.shape is None:
            return () if fact.dtype == "bool" else (2, 3)
        if len(fact.shape) > MAX_RANK:
            raise LimitError(f"input {value.name!r} has more than {MAX_RANK} axes")
        return tuple(_number(size, sizes) for size in fact.shape)

    def _bytes(self, trials: list[dict[Value, tuple[int, ...]]]) -> int:
        # An empty axis counts as 1: NumPy refuses an absurd shape even if it holds nothing.
        return sum(
            math.prod(size or 1 for size in shape) * max(dtypes.to_numpy(self._facts[value].dtype or "").itemsize, 4)
            for shapes in trials
            for value, shape in shapes.items()
        )

    def _make(self, value: Value, draw: Draw) -> Any:
        fact = self._facts[value]
        if "sequence" in fact.container:
            return [self._array(value, draw) for _ in range(3)]
        return self._array(value, draw)

    def _array(self, value: Value, draw: Draw) -> np.ndarray:
        dtype = self._facts[value].dtype or ""
        if dtype == "object":
            return _WORDS[draw.random.integers(len(_WORDS), size=(1, *draw.shape))].reshape(draw.shape)
        numbers = suitable_numbers(self._analysis, value, dtype, draw)
        return np.asarray(numbers).astype(dtypes.to_numpy(dtype), copy=False)


def _completed(fact: Fact, hint: Fact | None) -> Fact:
    if hint is None:
        return fact
    return Fact(fact.dtype or hint.dtype, hint.shape if fact.shape is None else fact.shape, container=fact.container)


def _number(size: Dim, sizes: Mapping[str, int]) -> int:
    number = size and substitute(size, sizes)
    return number if isinstance(number, int) and number >= 0 else 2
