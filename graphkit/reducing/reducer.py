"""The course of one reduction: cut, test, go inside what is left, and keep the smallest part that has failed."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from graphkit.infer import analyze
from graphkit.ir import Node
from graphkit.reducing.cutting import Cut, Cutter, Piece, Specimen, Style
from graphkit.reducing.entering import Trips, holders, inlined, is_loop
from graphkit.reducing.failures import Test, Verdict
from graphkit.reducing.search import smallest, without_spare
from graphkit.reducing.values import Values
from graphkit.runtime.process import Progress

# Other styles of cut are tried on what is left only if that is few nodes, as each costs a run for each node.
_FEW = 12
_TRIPS_TRIED = 8
_MAX_ENTRIES = 32
_CONFIRMATIONS = 2


class OutOfRuns(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Step:
    """A part that failed. `make` builds it again, so that only the last one's arrays are held."""

    make: Callable[[], Specimen]
    verdict: Verdict
    places: tuple[str, ...]


class Reducer:
    """`steps` are the ever smaller parts that failed; `best` is the last. `open` has the tests that gave no answer."""

    def __init__(self, test: Test, styles: Sequence[Style], max_runs: int, progress: Progress) -> None:
        self.styles = styles
        self._test, self._max_runs, self._progress = test, max_runs, progress
        self.runs = 0
        self.steps: list[Step] = []
        self.best: Specimen | None = None
        self.open: list[str] = []
        self._places: tuple[str, ...] = ()

    def _run(self, specimen: Specimen) -> Verdict:
        if self.runs >= self._max_runs:
            raise OutOfRuns
        left = len((self.best or specimen).document.graph.nodes)
        self._progress(self.runs, self.runs + math.ceil(math.log2(left + 1)) + _CONFIRMATIONS)
        self.runs += 1
        verdict = self._test(specimen)
        self.open += [verdict.words] * (verdict.fails is None)
        return verdict

    def attempt(self, make: Callable[[], Specimen], place: str = "") -> Verdict:
        """A part that fails becomes the best."""
        verdict = self._run(specimen := make())
        if verdict.fails:
            self._places = (*self._places, place) if place else self._places
            self.steps.append(Step(make, verdict, self._places))
            self.best = specimen
        return verdict

    def shrink(self, values: Values) -> None:
        """`values` are those of a model that has failed."""
        for _ in range(_MAX_ENTRIES):
            _Round(self, Cutter(values)).run()
            if not values.analysis.document.is_onnx or not self._enter(values):
                return
            values = self._values_of_best(values)

    def _values_of_best(self, like: Values) -> Values:
        assert self.best is not None
        return Values(analyze(self.best.document), self.best.feeds, like.seed, like.timeout, self.best.made_up)

    def _enter(self, like: Values) -> bool:
        """Whether the part still fails with the inside of one of its nodes in that node's place."""
        assert self.best is not None
        outer = self.best
        nodes = holders(analyze(outer.document))
        if not nodes or len(nodes) > _FEW:
            return False
        values = self._values_of_best(like)
        for node in nodes:
            if is_loop(node) and self._enter_loop(Trips(values, outer, node)):
                return True
            if any(self._fails_inside(*entry) for entry in inlined(values, outer, node)):
                return True
        return False

    def _fails_inside(self, specimen: Specimen, place: str) -> bool:
        return bool(self.attempt(lambda: specimen, place).fails)

    def _enter_loop(self, trips: Trips) -> bool:
        """Takes the first trip that fails, as the later ones may only be fed what it spoiled."""
        outside, last, passing = self._places, max(trips.count - 1, 0), -1

        def fails(trip: int) -> bool:
            places, self._places = self._places, outside
            if not (found := self._fails_inside(*trips.one(trip))):
                self._places = places
            return found

        for failing in sorted({round(last * step / (_TRIPS_TRIED - 1)) for step in range(_TRIPS_TRIED)}):
            if fails(failing):
                break
            passing = failing
        else:
            return False
        while failing - passing > 1:
            middle = (passing + failing) // 2
            passing, failing = (passing, middle) if fails(middle) else (middle, failing)
        return True

    def confirm(self) -> bool:
        """Whether the best part fails every time. If it never does again, a larger one that does takes its place."""
        is_steady = True
        while True:
            assert self.best is not None
            again = [self._run(self.best).fails for _ in range(_CONFIRMATIONS)]
            is_steady &= all(again)
            if any(again) or len(self.steps) == 1:
                return is_steady
            self.best = self.steps[-2].make()
            self.steps.pop()


class _Round:
    """Reduces one main graph. The search only ever asks about less than what failed last."""

    def __init__(self, reducer: Reducer, cutter: Cutter) -> None:
        self._reducer, self._cutter = reducer, cutter
        self._style: Style = reducer.styles[0]
        self._known: dict[Cut, bool] = {}

    def run(self) -> None:
        cutter = self._cutter
        kept = without_spare(
            smallest(cutter.pieces, self._fails, cutter.nearest_first, self._in_any_style), self._fails
        )
        while 1 < len(kept) <= _FEW and len(fewer := without_spare(kept, self._in_any_style)) < len(kept):
            kept = fewer
        self._fails(kept)  # If all of it is needed, it has not been cut yet.

    def _fails(self, pieces: Collection[Piece], style: Style | None = None) -> bool:
        if not any(isinstance(piece, Node) for piece in pieces):
            return False
        cut = self._cutter.cut(pieces, style or self._style)
        if cut not in self._known:
            self._known[cut] = bool(self._reducer.attempt(partial(self._cutter.specimen, cut)).fails)
        return self._known[cut]

    def _in_any_style(self, pieces: Collection[Piece]) -> bool:
        for style in dict.fromkeys([self._style, *self._reducer.styles]):
            if self._fails(pieces, style):
                self._style = style
                return True
        return False
