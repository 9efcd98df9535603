"""Trying inputs until every change between two models has been reached, or no more can be."""

import hashlib
import pickle
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest

from graphkit.runtime.base import Feeds
from graphkit.verification.candidate_inputs import Candidates
from graphkit.verification.coverage import Coverage, Gains
from graphkit.verification.model_pair import ModelPair, Trial
from graphkit.verification.probing import Visits
from graphkit.verification.table_rows import TableRows
from graphkit.verification.workload import Load

_MAX_WAVES, _MAX_FAILED_WAVES = 16, 3
_MAX_OPERATIONS = 6e11
# What one wave may watch, and then run.
_MAX_CANDIDATES, _MAX_CANDIDATE_BYTES = 256, 2**28
_WAVE_LOAD = Load(1.5e11, 2**28)
_GATES_AT_ONCE = 8
_SETS_PER_BRANCH = 3


class InputSearch:
    """Each wave guesses inputs, watches what they reach, and runs both models on those that reach something new."""

    def __init__(self, pair: ModelPair, sides: list[Coverage], candidates: Candidates) -> None:
        self._pair, self._sides, self._candidates = pair, sides, candidates
        self._tried: set[bytes] = set()
        self._operations = 0.0

    def record(self, trials: Sequence[Trial], *, empty: bool = False) -> list[Feeds]:
        """Counts what the trials reached, and gives the inputs of those that got further into the branches.

        Trials with an `empty` output show little. They are counted last, for branches that only such sizes take.
        """
        trials, further = [trial for trial in trials if not trial.is_blind and trial.has_empty_output == empty], []
        for side in self._incomplete() if trials else ():
            own = [trial.feeds if side.changes.is_first else trial.new_feeds for trial in trials]
            for trial, visits in zip(trials, side.visits(own), strict=True):
                gains = self._gains(side, visits, trial.feeds, sizes_only=empty)
                side.record(gains)
                further += [trial.feeds] * any(owner == "gate" for owner, _ in gains)
        return further

    def search(self, bases: list[Feeds]) -> list[Trial]:
        """Further trials, up to the first that shows a difference. `bases` are inputs to vary; the best come last."""
        trials: list[Trial] = []
        failed = 0
        for wave in range(_MAX_WAVES):
            # The first wave is small, as it mostly settles the matter.
            growth = (1 + failed) % 3 if wave else 0
            chosen = self._affordable(self._chosen(bases, growth, 32 if wave else 2))
            if not chosen:
                break
            found = self._pair.optional(chosen)
            trials += found
            if any(self._pair.differs(trial) or trial.new.hit_limit for trial in found):
                break
            bases = bases + self.record(found)
            failed += all(trial.is_blind or trial.has_empty_output for trial in found)
            if failed > _MAX_FAILED_WAVES or self._operations > _MAX_OPERATIONS:
                break
        return trials

    def _incomplete(self) -> list[Coverage]:
        return [side for side in self._sides if not side.is_complete]

    def _chosen(self, bases: list[Feeds], growth: int, sets_of_rows: int) -> list[Feeds]:
        """For the first model before the second, since most changes lie in both."""
        for side in self._incomplete():
            chosen: list[Feeds] = []
            for base in {id(feeds): feeds for feeds in [*bases[::-1][:3], bases[0]]}.values():
                for table in (target for target in side.targets if isinstance(target, TableRows) and target.missing):
                    chosen += self._for_table(side, table, base, growth, sets_of_rows)
                chosen += self._gaining(side, self._for_conditions(side, base))
                if chosen:
                    return chosen
        return []

    def _for_table(self, side: Coverage, table: TableRows, base: Feeds, growth: int, limit: int) -> list[Feeds]:
        def seen(feeds: Feeds) -> Visits:
            return self._visits(side, [feeds])[0]

        by_index = islice(self._candidates.with_rows(side.changes, table, base, seen(base), growth), limit)
        by_size = islice(self._candidates.long_enough(table, base, lambda feeds: table.last_row(seen(feeds))), limit)
        by_shape = self._candidates.at_sizes(base, [*map(int, table.numbers), table.length, (table.length + 1) // 2])
        attempts = (by_index, by_size, by_shape, self._candidates.redrawn(base))
        return next(filter(None, (self._gaining(side, guesses, table) for guesses in attempts)), [])

    def _for_conditions(self, side: Coverage, base: Feeds) -> Iterator[Feeds]:
        operands = side.changes.flow.operands
        gated = list(dict.fromkeys((gate.node, gate.conditions) for gate in side.closed_gates()))[:_GATES_AT_ONCE]
        guesses = [self._candidates.near(side.changes, base, operands(*gate), ()) for gate in gated]
        for target in [target for target in side.targets if target.missing and not isinstance(target, TableRows)][:8]:
            watched = [value for node, places in target.watched.items() for value in operands(node, places)]
            sizes = self._candidates.at_sizes(base, [int(number) + 1 for number in target.numbers] * target.is_by_size)
            guesses.append(chain(sizes, self._candidates.near(side.changes, base, watched, target.numbers)))
        return (feeds for turn in zip_longest(*guesses) for feeds in turn if feeds is not None)

    def _gaining(self, side: Coverage, guesses: Iterable[Feeds], table: TableRows | None = None) -> list[Feeds]:
        """The guesses that reach something new; of `table` alone, if it is given."""
        fresh, size = dict[bytes, Feeds](), 0
        for feeds in guesses:
            if (key := _digest(feeds)) not in self._tried and key not in fresh:
                fresh[key] = feeds
                size += sum(getattr(item, "nbytes", 0) for item in feeds.values())
                if len(fresh) >= _MAX_CANDIDATES or size > _MAX_CANDIDATE_BYTES:
                    break
        chosen, claims = [], Counter[object]()
        for feeds, visits in zip(fresh.values(), self._visits(side, list(fresh.values())), strict=True):
            gains = [gain for gain in self._gains(side, visits, feeds) if table in (None, gain[0])]
            if any(claims[gain] < (1 if isinstance(gain[0], TableRows) else _SETS_PER_BRANCH) for gain in gains):
                claims.update(gains)
                chosen.append(feeds)
        return chosen

    def _gains(self, side: Coverage, visits: Visits, feeds: Feeds, *, sizes_only: bool = False) -> Gains:
        gains, is_padded = side.gains(visits, sizes_only=sizes_only), self._candidates.is_padded(feeds)
        return {gain for gain in gains if not (is_padded and isinstance(gain[0], TableRows))}

    def _visits(self, side: Coverage, sets: list[Feeds]) -> list[Visits]:
        if side.changes.is_first:
            return side.visits(sets)
        pair = self._pair
        runs = [old.run for old in pair.old.run(sets)] if pair.inputs.cuts else [None] * len(sets)
        return side.visits([pair.new_feeds(feeds, run) for feeds, run in zip(sets, runs, strict=True)])

    def _affordable(self, chosen: list[Feeds]) -> list[Feeds]:
        taken: list[Feeds] = []
        total = Load(0, 0)
        for key, feeds in {_digest(feeds): feeds for feeds in chosen}.items():
            load = self._candidates.workload.of(feeds)
            total = Load(total.operations + load.operations, total.largest + load.largest)
            if taken and not total.fits(_WAVE_LOAD):
                break
            self._operations += load.operations
            self._tried.add(key)
            taken.append(feeds)
        return taken


def _digest(feeds: Feeds) -> bytes:
    return b"".join(hashlib.sha256(pickle.dumps(feeds[name])).digest() for name in sorted(feeds))
