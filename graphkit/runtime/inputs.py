"""Made-up inputs that a model can run on: sizes for its symbols, and numbers that suit what reads them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from graphkit.errors import GraphkitError, LimitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.fact_sizes import at_sizes, map_sizes
from graphkit.infer.requirements import requirements
from graphkit.infer.what_if import supposing
from graphkit.ir import UNKNOWN, Expr, Fact, Value, dtypes, symbol
from graphkit.ir.dims import dim_param, evaluated
from graphkit.limits import MAX_RANK, MAX_TRACKED_ELEMENTS, MAX_VERIFY_INPUT_BYTES
from graphkit.runtime.base import Feeds
from graphkit.runtime.input_values import Draw, branch_flags, suitable_numbers
from graphkit.runtime.size_constraints import Sizes
from graphkit.runtime.size_conventions import single_sizes
from graphkit.runtime.size_fitting import Fitter


class _Start(NamedTuple):
    """The sizes to start fitting from, handed out in turn: to the names on a first axis, and to the others."""

    leading: tuple[int, ...]
    others: tuple[int, ...]


# A round has a start for each trial. In the first all sizes differ, so that a swapped axis shows. The later ones are
# for what inference cannot see: sizes that must be equal, and networks that pool or split a size many times.
_ROUNDS = (
    (_Start((2, 3, 9), (5, 7, 4, 6, 8)), _Start((3, 2, 7), (6, 4, 8, 5, 9)), _Start((2, 5, 3), (8, 12, 16, 4))),
    (_Start((2,), (5,)), _Start((3,), (6,)), _Start((8,), (8,))),
    (_Start((2,), (32,)), _Start((2,), (64,)), _Start((1,), (32,))),
    (_Start((1,), (224,)), _Start((1,), (256,)), _Start((1,), (1,))),
)
_MAX_EDGE_SIZES = 5
_WORDS = np.array(["a", "graph", "Kit", "two words", "1", "2.5"], dtype=object)


class _Plan(NamedTuple):
    """One trial, before its numbers are drawn."""

    trial: int
    sizes: dict[str, int]
    shapes: dict[Value, tuple[int, ...]]
    is_sound: bool


class Seeder:
    """`given` inputs are kept, and fix the symbols in their shapes; so do `sizes`, and `hints` for other inputs.

    Of three trials, the first two take either side of each flag, the second has large numbers, and the third only small
    positive ones.
    """

    def __init__(self, analysis: Analysis, given: Feeds, sizes: Sizes, hints: Mapping[str, Fact]) -> None:
        self._analysis, self._given = analysis, given
        declared = {v: _completed(analysis.fact(v), hints.get(v.name, UNKNOWN)) for v in analysis.wiring.main.inputs}
        # Exporters write "past + 1" for what is past + sequence, so a formula is a size of its own, and only a guess.
        dims = [size for fact in declared.values() for size in fact.shape or () if isinstance(size, Expr)]
        self._formulas = {own: size for size in dims if (own := symbol(dim_param(size))) != size}
        self._ports = {v: map_sizes(fact, lambda size: symbol(dim_param(size))) for v, fact in declared.items()}
        self._facts = {v: fact for v, fact in self._ports.items() if v.tensor is None and v.name not in given}
        self._names = {dim_param(size): str(symbol(dim_param(size))) for size in dims}
        # A user may name a size by its symbol, by its text, or by a formula as the file spells it.
        self._spellings = {name: name for name in self._names.values()} | self._names
        self._spellings |= self._written_formulas(declared.values())
        self._fixed = self._sizes_in({**hints, **given}) | self._read(sizes)
        self._fitters: dict[tuple[int, ...], Fitter] = {}
        self._flags = [branch_flags(analysis, list(self._facts), trial) for trial in range(3)]

    @property
    def free_sizes(self) -> list[str]:
        """The names of the dims that seeding chooses."""
        seeded = {str(size) for fact in self._facts.values() for size in fact.shape or () if isinstance(size, Expr)}
        return [text for text, name in self._names.items() if name in seeded and name not in self._fixed]

    def sizes_of(self, feeds: Feeds) -> dict[str, int]:
        """What each named dim is in these inputs."""
        sizes = self._sizes_in(feeds)
        return {text: sizes[name] for text, name in self._names.items() if name in sizes}

    def size_advice(self) -> str:
        """To follow a failure: the condition that the given inputs and sizes break, and the nearest sizes that work."""
        refusal = requirements(self._analysis).refusal(self._fixed) if self._fixed and not self._formulas else ""
        return f" {refusal[0].upper()}{refusal[1:]}." if refusal else ""

    def narrowed(self) -> Analysis:
        """What inference says with the given inputs and sizes, whatever is seeded beside them."""
        facts = {value: at_sizes(fact, self._fixed) for value, fact in self._supposed().items()}
        return supposing(self._analysis, facts)

    def rounds(self, seed: int) -> Iterator[list[Feeds]]:
        """Lists of trials: try the next only if the model runs on none of the last."""
        if not self._facts:
            yield [self._given]
            return
        random = np.random.default_rng(seed)
        tried: list[object] = []
        for starts in filter(None, (*_ROUNDS, self._traced_round())):
            plans = [self._plan(trial, self._wanted(start), {}) for trial, start in enumerate(starts)]
            shapes = [plan.shapes for plan in plans]
            if shapes not in tried and not (tried and self._bytes(plans) > MAX_VERIFY_INPUT_BYTES):
                tried.append(shapes)
                yield self._drawn(plans, random)

    def trials(self, seed: int, pinned: Sizes, like: Feeds | None = None) -> list[Feeds]:
        """Three trials with some sizes pinned, and the others fitted around them, from those of `like` if given."""
        pins, known = self._read(pinned), self._sizes_in(like or {})
        plans = [self._plan(trial, self._wanted(start) | known, pins) for trial, start in enumerate(_ROUNDS[0])]
        return self._drawn(plans, np.random.default_rng([seed, 1]))

    def edges(self, seed: int, like: Feeds) -> list[Feeds]:
        """Trials at the edges of inputs that ran: each size at 1, all at 1, all equal, each at 0.

        A healthy model may refuse any of them.
        """
        known = self._wanted(_ROUNDS[0][0]) | self._sizes_in(like)
        free = [self._names[text] for text in self.free_sizes]
        # Names of one size are most likely tied, so the first stands for all.
        names = list({known[name]: name for name in reversed(free)}.values())[::-1][:_MAX_EDGE_SIZES]
        requests = [(known, {name: 1}) for name in names]
        requests += [(dict.fromkeys(known, size), {}) for size in (1, 3) if len(free) > 1]
        requests += [(known, {name: 0}) for name in names]
        seen: list[object] = [{value: getattr(like.get(value.name), "shape", None) for value in self._facts}]
        plans: list[_Plan] = []
        for trial in (0, 1) if self._flags[0] else (0,):
            for wanted, pins in requests:
                plan = self._plan(trial, wanted, pins, is_optional=True)
                if plan.is_sound and plan.shapes not in seen and self._bytes([*plans, plan]) <= MAX_VERIFY_INPUT_BYTES:
                    seen.append(plan.shapes)
                    plans.append(plan)
            del seen[1:]
        return self._drawn(plans, np.random.default_rng([seed, 2]))

    def _written_formulas(self, facts: Iterable[Fact]) -> dict[str, str]:
        """The symbol of each formula, by the text that the file has for it."""
        return {
            dim_param(written): self._names[dim_param(size)]
            for port, fact in zip(self._analysis.document.graph.inputs, facts, strict=False)
            for written, size in zip(port.type.shape or (), fact.shape or (), strict=False)
            if isinstance(written, Expr) and isinstance(size, Expr) and size in self._formulas.values()
        }

    def _read(self, sizes: Sizes) -> dict[str, int]:
        if not isinstance(sizes, Mapping):
            raise GraphkitError(f"sizes= takes a dict from a dim's name to a number, not {sizes!r}")
        for name, number in sizes.items():
            if name not in self._spellings:
                known = ", ".join(self._names) or "none"
                raise GraphkitError(f"no input has a size called {name!r}; there are: {known}")
            if not isinstance(number, int | np.integer) or number < 0:
                raise GraphkitError(f"the size {name!r} must be a whole number, not {number!r}")
        return {self._spellings[name]: int(number) for name, number in sizes.items()}

    def _sizes_in(self, shaped: Mapping[str, Any]) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for value, fact in self._ports.items():
            shape = getattr(shaped.get(value.name), "shape", None)
            for size, number in zip(fact.shape or (), shape or (), strict=False):
                if isinstance(size, Expr) and isinstance(number, int) and number >= 0:
                    sizes.setdefault(str(size), number)
        return sizes

    def _traced_round(self) -> tuple[_Start, ...]:
        """A traced model may run only at the sizes that it was traced with, which its Reshapes then spell out."""
        reshapes = (node for node in self._analysis.wiring.nodes() if node.op == "Reshape" and len(node.inputs) > 1)
        targets = (self._analysis.inputs(node)[1].items or () for node in reshapes)
        sizes = dict.fromkeys(size for target in targets for size in target[1:] if isinstance(size, int) and size > 1)
        return tuple(_Start((2,), (size,)) for size in list(sizes)[:3])

    def _wanted(self, start: _Start) -> dict[str, int]:
        sizes: dict[str, int] = {}
        leading, others = cycle(start.leading), cycle(start.others)
        for fact in self._ports.values():
            for axis, size in enumerate(fact.shape or ()):
                if isinstance(size, Expr) and str(size) not in sizes:
                    sizes[str(size)] = next(others if axis else leading)
        return sizes

    def _supposed(self) -> dict[Value, Fact]:
        fed = (value for value in self._ports if value.tensor is None or value.name in self._given)
        return {value: _as_given(self._ports[value], self._given.get(value.name)) for value in fed}

    def _fitter(self, trial: int) -> Fitter:
        """Each setting of the flags takes other branches, which ask for other sizes."""
        flags = self._flags[trial]
        if (key := tuple(flags.values())) not in self._fitters:
            facts = self._supposed()
            facts |= {value: replace(facts[value], items=(flag,)) for value, flag in flags.items()}
            is_new = any(fact != self._analysis.fact(value) for value, fact in facts.items())
            analysis = supposing(self._analysis, facts) if is_new else self._analysis
            # Of two sizes that are tied, the later follows the earlier; one with a formula stays free to follow that.
            symbols = sorted(self._names.values(), key=set(map(str, self._formulas)).__contains__, reverse=True)
            self._fitters[key] = Fitter(analysis, symbols, self._formulas)
        return self._fitters[key]

    def _plan(self, trial: int, wanted: Sizes, pinned: Sizes, *, is_optional: bool = False) -> _Plan:
        fitter, pins = self._fitter(trial), {**pinned, **self._fixed}
        names = single_sizes(fitter.analysis)
        free = [name for name in names if name not in pins and name in wanted]
        if free and 1 not in map(pins.get, names):
            pins[free[trial % len(free)]] = 1
        sizes, is_sound = fitter.fit(wanted, pins, is_optional=is_optional)
        return _Plan(trial, sizes, {value: self._shape(value, sizes) for value in self._facts}, is_sound)

    def _drawn(self, plans: Sequence[_Plan], random: np.random.Generator) -> list[Feeds]:
        while len(plans) > 1 and self._bytes(plans) > MAX_VERIFY_INPUT_BYTES:
            plans = plans[:-1]
        if (needed := self._bytes(plans)) > MAX_VERIFY_INPUT_BYTES:
            raise LimitError(f"the inputs would take {needed:,} bytes; the limit is {MAX_VERIFY_INPUT_BYTES:,}")
        return [{**self._given, **{v.name: self._make(v, plan, random) for v in plan.shapes}} for plan in plans]

    def _shape(self, value: Value, sizes: Sizes) -> tuple[int, ...]:
        fact = self._facts[value]
        if fact.dtype is None or not set(fact.container) <= {"sequence", "optional"}:
            raise GraphkitError(f"no input can be made up for {value.name!r}, of the type {fact}")
        if fact.shape is None:
            return () if fact.dtype == "bool" else (2, 3)
        if len(fact.shape) > MAX_RANK:
            raise LimitError(f"input {value.name!r} has more than {MAX_RANK} axes")
        return tuple(n if isinstance(n := evaluated(size, sizes), int) and n >= 0 else 2 for size in fact.shape)

    def _bytes(self, plans: Sequence[_Plan]) -> int:
        # An empty axis counts as 1: NumPy refuses an absurd shape even if it holds nothing.
        return sum(
            math.prod(size or 1 for size in shape) * max(dtypes.to_numpy(self._facts[value].dtype or "").itemsize, 4)
            for plan in plans
            for value, shape in plan.shapes.items()
        )

    def _make(self, value: Value, plan: _Plan, random: np.random.Generator) -> Any:
        draw = Draw(random, plan.trial, plan.shapes[value], plan.sizes)
        if "sequence" in self._facts[value].container:
            return [self._array(value, draw) for _ in range(3)]
        return self._array(value, draw)

    def _array(self, value: Value, draw: Draw) -> np.ndarray:
        dtype = self._facts[value].dtype or ""
        if dtype == "object":
            return _WORDS[draw.random.integers(len(_WORDS), size=(1, *draw.shape))].reshape(draw.shape)
        if value in (flags := self._flags[draw.trial]):
            return np.full(draw.shape, flags[value], dtypes.to_numpy(dtype))
        numbers = suitable_numbers(self._fitter(draw.trial).analysis, value, dtype, draw)
        return np.asarray(numbers).astype(dtypes.to_numpy(dtype), copy=False)


def _completed(fact: Fact, hint: Fact) -> Fact:
    return replace(fact, dtype=fact.dtype or hint.dtype, shape=hint.shape if fact.shape is None else fact.shape)


def _as_given(fact: Fact, array: Any) -> Fact:
    """Small integers are flags and sizes, which bear on the shapes."""
    if not isinstance(array, np.ndarray):
        return fact
    is_tracked = array.dtype.kind in "biu" and array.ndim <= 1 and array.size <= MAX_TRACKED_ELEMENTS
    return replace(fact, shape=array.shape, items=tuple(array.ravel().tolist()) if is_tracked else None)
