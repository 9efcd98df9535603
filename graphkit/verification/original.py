"""Verifying a model against the one that it came from."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from graphkit.errors import GraphkitError
from graphkit.messages import listed
from graphkit.rewrite.finding import Finding
from graphkit.runtime.base import Feeds
from graphkit.runtime.inputs import Seeder
from graphkit.verification.candidate_inputs import Candidates
from graphkit.verification.divergence import Execution, first_divergence
from graphkit.verification.execution import explaining_error
from graphkit.verification.freed_sizes import FreedSizes, try_freed_sizes
from graphkit.verification.input_search import Steering, coverages
from graphkit.verification.model_pair import ModelPair, Trial
from graphkit.verification.randomness import as_random
from graphkit.verification.result import (
    NotCompared,
    OutputResult,
    Verification,
    conclusion,
    does_not_run,
    located,
    sentence,
    tolerance_caveats,
)
from graphkit.verification.sensitivity import ChangedWeight, changed_weights
from graphkit.verification.tolerance import Closeness, combined

_MAX_GUESSES = 12


def against_original(pair: ModelPair, inputs: Any, seed: int, sizes: Mapping[str, int]) -> Verification:
    sets = pair.inputs.read_sets(inputs)
    if unmatched := [name for given in sets for name in pair.inputs.unmatched(given)]:
        raise NotCompared(f"only the second model has the input {listed(map(repr, dict.fromkeys(unmatched)))}")
    if not pair.outputs.pairs:
        raise NotCompared("the models have no output in common")
    evidence = _Evidence(pair, seed)
    evidence.gather(sets, [Seeder(pair.before, given, sizes, pair.inputs.hints()) for given in sets])
    return evidence.verdict()


class _Evidence:
    """Gathered in order of cost, and no further once the models differ."""

    def __init__(self, pair: ModelPair, seed: int) -> None:
        self._pair, self._seed = pair, seed
        self._trials: list[Trial] = []
        self._gaps: list[str] = []
        self._freed = FreedSizes()

    @property
    def _is_settled(self) -> bool:
        return any(self._pair.differs(trial) or trial.new.run is None for trial in self._trials)

    def gather(self, sets: list[dict[str, Any]], seeders: list[Seeder]) -> None:
        pair = self._pair
        seeded = [
            (given, seeder, self._ordinary(seeder, f"input set {place}" if len(sets) > 1 else ""))
            for place, (given, seeder) in enumerate(zip(sets, seeders, strict=True))
            if pair.inputs.leaves_out(given)
        ]
        self._run_whole_sets({place: given for place, given in enumerate(sets) if not pair.inputs.leaves_out(given)})
        seeded = [entry for entry in seeded if entry[2]]
        if not self._trials:
            raise NotCompared(self._gaps[0])
        for _, seeder, trials in seeded[:1] if not self._is_settled else ():
            self._trials += pair.optional(self._edges(seeder, trials[0].feeds))
        if not self._is_settled:
            given, seeder, trials = seeded[0] if seeded else (self._trials[0].feeds, seeders[0], [])
            self._reach_changes(Candidates(pair, seeder, given, self._seed), [trial.feeds for trial in trials])
        if not self._is_settled:
            self._freed = try_freed_sizes(pair, self._trials[0], self._seed)

    def _ordinary(self, seeder: Seeder, which: str) -> list[Trial]:
        try:
            trials = self._pair.ordinary(seeder.rounds(self._seed))
        except NotCompared as stop:
            self._gaps.append(f"on {which}, {stop}" if which else str(stop))
            return []
        self._trials += trials
        return trials

    def _run_whole_sets(self, sets: Mapping[int, Feeds]) -> None:
        olds = self._pair.run_first(list(sets.values()))
        self._trials += self._pair.given(list(sets.values()), olds)
        for place, old in zip(sets, olds, strict=True):
            if old.run is None:
                which = f" on input set {place}" * (len(sets) > 1 or bool(self._trials))
                self._gaps.append(f"the first model cannot be run{which}, so there is no judge ({old.why_not()})")

    def _edges(self, seeder: Seeder, like: Feeds) -> list[Feeds]:
        try:
            return seeder.edges(self._seed, like=like)
        except GraphkitError:  # Past the limit on inputs.
            return []

    def _reach_changes(self, candidates: Candidates, bases: list[Feeds]) -> None:
        sides = coverages(self._pair, self._trials[0])
        steering = Steering(self._pair, sides)
        further = steering.record(self._trials, candidates)
        if bases:
            self._trials += steering.steer(candidates, [*bases[:1], *further, *bases[:1]])
        if self._is_settled:
            return
        steering.record(self._trials, candidates, empty=True)
        # What both models have is named as the second has it.
        unreached = [*sides[1].unreached_branches()] or [*sides[0].unreached_branches()]
        unreached += [text for side in sides for text in side.unreached_targets()]
        unreached = unreached or self._unused_weights(changed_weights(sides[1].changes), candidates, bases)
        if unreached:
            self._gaps.append(f"no input reached {listed(dict.fromkeys(unreached), 'or', 4)}; give inputs= that do")

    def _unused_weights(self, weights: list[ChangedWeight], candidates: Candidates, bases: list[Feeds]) -> list[str]:
        unused = []
        for weight in weights:
            if self._is_settled or weight.bears_on(self._pair, [t for t in self._trials if not t.is_blind]):
                continue
            guesses = islice(weight.guesses(candidates, bases[0]), _MAX_GUESSES) if bases else ()
            found = self._pair.optional(list(guesses))
            self._trials += found
            if not (self._is_settled or weight.bears_on(self._pair, [t for t in found if not t.is_blind])):
                unused.append(str(weight))
        return unused

    def verdict(self) -> Verification:
        pair = self._pair
        refused = [trial for trial in self._trials if trial.new.refusal and not trial.new.hit_limit]
        broken = next((trial for trial in refused if trial.breaks_the_second), None)
        error = explaining_error(pair.after, repairable=broken is not None) if refused else None
        if broken and not (error and all(trial.new.run for trial in refused)):
            where = "" if len(refused) == len(self._trials) else f" on {_shapes(broken.feeds)}"
            assert broken.new.refusal is not None
            return self._broken(f"{where} ({broken.new.refusal.message})", broken.feeds, everywhere=not where)
        if self._freed.refusal:
            return self._broken(f" {self._freed.refusal}", self._freed.feeds, everywhere=False)
        trials = [trial for trial in self._trials if trial.rows]
        if failed := next((trial.new for trial in self._trials if not trial.rows), None):
            gap = f"the second model {'did not finish' if failed.hit_limit else 'cannot be run'} ({failed.why_not()})"
            if not trials:
                raise NotCompared(gap, refused=bool(refused))
            self._gaps.append(gap)
        elif refused and not error:
            assert refused[0].new.refusal is not None
            self._gaps.append(
                f"only by the reference, as {pair.new_model.runtime.name} refuses the second "
                f"({refused[0].new.refusal.message})"
            )
        rows = self._rows(trials)
        outputs = tuple(self._outputs(rows))
        status, finding = conclusion(outputs, self._gaps + self._freed.gaps, "the first model", len(trials))
        verification = Verification(
            pair.before,
            pair.after,
            status,
            finding,
            next((trial for trial in trials if trial.old.by_reference), trials[0]).old.runtime.name,
            outputs,
            self._freed.feeds or trials[0].feeds,
            warning=_warning(pair, len(refused) == len(self._trials), error) if refused else "",
            caveats=tuple(map(sentence, self._caveats(trials))),
        )
        return self._with_divergence(verification, trials, rows)

    def _broken(self, detail: str, feeds: Feeds, *, everywhere: bool) -> Verification:
        """A model that ran and is now refused has changed, whatever its numbers would be."""
        pair = self._pair
        first, second = pair.old_model.runtime.name, pair.new_model.runtime.name
        but = "not" if second == first else f"{second} does not run"
        finding = f"{first} runs the first model but {but} the second{detail}."
        warning = _warning(pair, everywhere)
        return Verification(pair.before, pair.after, "different", finding, first, inputs=feeds, warning=warning)

    def _rows(self, trials: list[Trial]) -> list[Closeness]:
        pair, first = self._pair, trials[0]
        own = pair.inputs.own(first.feeds)
        varying = pair.old_randomness.varying(pair.old_model, own, first.old, pair.old_places, pair.timeout)
        varying |= pair.new_randomness.varying(
            pair.new_model, first.new_feeds, first.new, pair.new_places, pair.timeout
        )
        rows = []
        for place, (old, new) in enumerate(pair.outputs.pairs):
            row = self._freed.rows.get(place) or combined([trial.rows[place] for trial in trials])
            if pair.is_random(place):
                where = "" if old in pair.old_randomness.reached else " in the second model only"
                row = as_random(row, old in varying or new in varying, where)
            rows.append(row)
        return rows

    def _outputs(self, rows: list[Closeness]) -> Iterator[OutputResult]:
        outputs = self._pair.outputs
        yield from (OutputResult.of(old.name, row) for (old, _), row in zip(outputs.pairs, rows, strict=True))
        if not (outputs.is_part and outputs.is_edit):
            absent = Closeness(
                "not compared" if outputs.is_part else "different", note="the second model has no such output"
            )
            yield from (OutputResult.of(value.name, absent) for value in outputs.missing)
        if outputs.is_part:
            foreign = Closeness("not compared", note="the first model has no such value")
            yield from (OutputResult.of(value.name, foreign) for value in outputs.unmatched)

    def _caveats(self, trials: list[Trial]) -> Iterator[str]:
        pair = self._pair
        yield from pair.inputs.caveats()
        yield from pair.outputs.caveats()
        yield from self._freed.caveats
        for which, results in (("first", [t.old for t in trials]), ("second", [t.new for t in trials])):
            if run := next((result.run for result in results if result.refusal), None):
                how = "one sample at a time" if run.sample_by_sample else "by its intended meaning"
                yield f"{results[0].chosen.name} refuses the {which} model, so the reference evaluated it {how}"
        yield from tolerance_caveats(zip((old for old, _ in pair.outputs.pairs), pair.tolerances, strict=True))

    def _with_divergence(self, verification: Verification, trials: list[Trial], rows: list[Closeness]) -> Verification:
        pair = self._pair
        for trial in trials:
            if wrong := [row for row, own in enumerate(trial.rows) if own.status == rows[row].status == "different"]:
                value = first_divergence(
                    pair.matching,
                    Execution(pair.old_model.on(trial.old.runtime), pair.inputs.own(trial.feeds)),
                    Execution(pair.new_model.on(trial.new.runtime), trial.new_feeds),
                    [pair.outputs.pairs[row][1] for row in wrong],
                    pair.tolerances[wrong[0]],
                    pair.timeout,
                )
                olds = (old for old, new in pair.matching.values.items() if new is value)
                return replace(verification, inputs=trial.feeds, **located(value, *olds))
        return verification


def _warning(pair: ModelPair, everywhere: bool, error: Finding | None = None) -> str:
    cause = f": {error.message}" if error else ""
    return does_not_run(pair.new_model.runtime, f"{'' if everywhere else ' on some inputs'}{cause}")


def _shapes(feeds: Feeds) -> str:
    shapes = (f"{name!r} of shape {list(item.shape)}" for name, item in feeds.items() if hasattr(item, "shape"))
    return listed(shapes, limit=3) or "some inputs"
