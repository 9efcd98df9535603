"""What the values of a model hold on one set of inputs: real where they can be computed, and else made up."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from graphkit import infer
from graphkit.convert.counterparts import Counterparts
from graphkit.errors import GraphkitError, LoweringError
from graphkit.infer.analysis import Analysis
from graphkit.infer.constants import array_of
from graphkit.infer.fact_sizes import at_sizes
from graphkit.infer.given_sizes import sizes_in
from graphkit.ir import Document, Fact, Value
from graphkit.ir.traversal import ancestors, descendants
from graphkit.reducing.stepping import Computed, compute, type_of
from graphkit.repairs.dtypes.expected_dtypes import expected_dtypes
from graphkit.runs.lowering import counterparts_for
from graphkit.runtime.base import Feeds
from graphkit.runtime.inputs import Seeder
from graphkit.runtime.process import ProcessLost, isolated
from graphkit.runtime.sharing import shared

_MAX_CRASHES = 4


class Values:
    """Only the types of all values are kept. Arrays are computed again when a cut needs them.

    `made_up` names the `feeds` that stand in for values that could not be computed. `count` values have been, and
    it `is_stuck` if a node failed that other inputs might get past.
    """

    def __init__(
        self,
        analysis: Analysis,
        feeds: Feeds,
        seed: int,
        timeout: float,
        made_up: Collection[str] = (),
        *,
        is_seeded: bool = False,
    ) -> None:
        self.analysis, self.feeds, self.seed, self.timeout = analysis, feeds, seed, timeout
        self.is_seeded = is_seeded
        self._skipped: set[int] = set()
        self._invented: dict[Value, Any] = {}
        self._model: Counterparts | None = None
        with suppress(LoweringError):  # That may be the very failure, and the values are then made up.
            self._model = counterparts_for(analysis, feeds)
        wiring, rows = analysis.wiring, self._model.rows if self._model else {}
        first = self._compute(None)
        self._rows = {value: rows[value] for value in wiring.main.values if rows.get(value) in first.types}
        self._types = {value: first.types[row] for value, row in self._rows.items()}
        self._types |= {value: type_of(feeds[value.name]) for value in wiring.main.inputs if value.name in feeds}
        self._sources = {value: self._model.values[row] for value, row in rows.items() if self._model}
        self._sources = {value: own for value, own in self._sources.items() if value.producer and not own.producer}
        self._types |= {value: type_of(item) for value in self._sources for item in self._at_source(value)}
        self._held, self.is_stuck = first.items, first.is_stuck or bool(self._skipped)
        self.count = len(self._types)
        self._tainted = descendants(wiring, (value for value in wiring.main.inputs if value.name in made_up))

    def _compute(self, rows: list[int] | None) -> Computed:
        """A node that crashes the process, or outlasts the timeout, counts as failed."""
        begun = [-1]
        while self._model and len(self._skipped) <= _MAX_CRASHES:
            try:
                with shared(self._model.onnx.document) as document:
                    arguments = document, dict(self.feeds), self.seed, rows, self._skipped
                    return isolated(compute, *arguments, timeout=self.timeout, progress=lambda at, _: begun.append(at))
            except ProcessLost as error:
                if not (error.crashed or error.timed_out) or begun[-1] < 0:
                    raise GraphkitError(f"the model's values could not be computed: {error}") from error
                self._skipped.add(begun[-1])
        return Computed({}, {}, is_stuck=True)

    def _at_source(self, value: Value) -> list[Any]:
        """The array of an input, or of a value that the lowering finds to be an input or a weight."""
        own = self._sources.get(value, value)
        if own.origin == "input" and own.scope.parent is None and own.name in self.feeds:
            return [self.feeds[own.name]]
        return [own.tensor.numpy()] if own is not value and own.tensor and not own.tensor.problem() else []

    @cached_property
    def _sizes(self) -> dict[str, int]:
        shapes = {value: fact.shape for value, fact in self._types.items() if fact.shape is not None}
        return sizes_in(self.analysis, shapes)

    def _inferred(self, value: Value) -> Fact:
        return at_sizes(self.analysis.fact(value), self._sizes)

    def seen_type(self, value: Value) -> Fact | None:
        """None if the value was not computed."""
        return self._types.get(value)

    def likely_type(self, value: Value) -> Fact:
        """Where nothing is known, as after a custom operator, what readers expect, and what the value comes from."""
        if (fact := self._types.get(value) or self._inferred(value)).container or None not in (fact.dtype, fact.shape):
            return replace(fact, dtype=fact.dtype or self.analysis.fact(value).dtype)
        declared = value.scope.declared.get(value.name)
        earlier = (self._types.get(one) or self._inferred(one) for one in ancestors(self.analysis.wiring, [value]))
        known = [fact, *([declared.type] if declared else []), Fact(expected_dtypes(self.analysis).get(value))]
        known += [next((one for one in earlier if one.dtype and one.shape is not None), Fact()), Fact("float32", (1,))]
        dtype = next(one.dtype for one in known if one.dtype)
        return Fact(dtype, next(one.shape for one in known if one.shape is not None))

    def is_real(self, value: Value) -> bool:
        is_known = value in self._types or array_of(self._inferred(value)) is not None
        return is_known and value not in self._tainted

    def computed(self, values: Iterable[Value]) -> dict[Value, Any]:
        """Those that can be had, from a run or from inference."""
        values = list(values)
        rows = {value: self._rows[value] for value in values if value in self._rows}
        if missing := [row for row in rows.values() if row not in self._held]:
            self._held = {row: self._held[row] for row in rows.values() if row in self._held}
            self._held |= self._compute(missing).items
        found = {value: self._held[row] for value, row in rows.items() if row in self._held}
        for value in (value for value in values if value not in found):
            if items := self._at_source(value):
                found[value] = items[0]
            elif (array := array_of(self._inferred(value))) is not None:
                found[value] = array
        return found

    def invented(self, part: Document, given: Feeds, missing: Mapping[str, Value]) -> dict[str, Any]:
        """Seeded numbers for these inputs of a part; for each value the same from then on."""
        if new := {name: value for name, value in missing.items() if value not in self._invented}:
            given = {**given, **{name: self._invented[value] for name, value in missing.items() if name not in new}}
            hints = {name: self.likely_type(value) for name, value in new.items()}
            drawn = next(seeded(infer.analyze(part), given, self.seed, hints), {})
            self._invented |= {value: drawn[name] for name, value in new.items() if name in drawn}
        return {name: self._invented[value] for name, value in missing.items() if value in self._invented}


def seeded(analysis: Analysis, given: Feeds, seed: int, hints: Mapping[str, Fact]) -> Iterator[Feeds]:
    """Nothing for inputs of types that cannot be made up; a test that does not run the model needs none."""
    with suppress(GraphkitError):
        yield from next(Seeder(analysis, given, {}, hints).rounds(seed))
