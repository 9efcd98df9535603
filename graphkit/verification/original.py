"""Verifying a model against the one that it came from: the trials, in order of cost, until the models differ."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from graphkit.ir.ordering import grouped
from graphkit.messages import listed
from graphkit.runtime.base import Feeds
from graphkit.runtime.inputs import Seeder
from graphkit.runtime.tolerance import ZERO, combined
from graphkit.verification.branches import reach_subgraphs
from graphkit.verification.candidate_inputs import Candidates
from graphkit.verification.changes import Changes
from graphkit.verification.coverage import coverages
from graphkit.verification.divergence import differing
from graphkit.verification.evidence import Evidence
from graphkit.verification.freed_sizes import frees_open_size, try_freed_sizes
from graphkit.verification.input_search import InputSearch
from graphkit.verification.model_pair import ModelPair, has_empty_axis
from graphkit.verification.other_batch import at_other_batch
from graphkit.verification.result import NotCompared, Verification
from graphkit.verification.sensitivity import changed_weights
from graphkit.verification.table_rows import changed_entries

_MAX_GUESSES = 12
# These give positions, which stay put while the numbers move a long way. Each with the operands that it ranks.
_RANKING = {"ArgMax": (0,), "ArgMin": (0,), "Hardmax": (0,), "TopK": (0,), "NonMaxSuppression": (0, 1)}


def against_original(pair: ModelPair, inputs: Any, seed: int, sizes: Mapping[str, int]) -> Verification:
    if pair.outputs.pairs and not pair.inputs.unmatched({}) and (found := at_other_batch(pair, inputs, seed, sizes)):
        return found
    sets = pair.inputs.read_sets(inputs)
    if unmatched := [name for given in sets for name in pair.inputs.unmatched(given)]:
        raise NotCompared(f"only the second model has the input {listed(map(repr, dict.fromkeys(unmatched)))}")
    if not pair.outputs.pairs:
        raise NotCompared("the models have no output in common")
    pair.seeded = {value.name for value in pair.old.analysis.wiring.main.inputs}.difference(*sets)
    evidence = Evidence(pair)
    seeders = [Seeder(pair.old.analysis, given, sizes, pair.inputs.hints()) for given in sets]
    seeded = _run_seeded_sets(evidence, sets, seeders, seed)
    _run_whole_sets(evidence, {place: given for place, given in enumerate(sets) if not pair.inputs.leaves_out(given)})
    if not evidence.trials:
        raise NotCompared(evidence.gaps[0])
    given, seeder, bases = seeded[0] if seeded else (evidence.trials[0].feeds, seeders[0], [])
    candidates = Candidates(pair, seeder, given, seed)
    if bases and not evidence.is_settled:
        _run_edges(evidence, candidates.at_edges(bases[0]), seeder, bases[0])
    if not evidence.is_settled:
        _reach_changes(evidence, candidates, bases)
    if pair.is_across and not evidence.is_settled:
        evidence.caveats += reach_subgraphs(evidence, candidates, bases)
    if not evidence.is_settled:
        evidence.freed = try_freed_sizes(pair, evidence.trials[0], seed)
    return evidence.verification()


def _run_seeded_sets(
    evidence: Evidence, sets: list[dict[str, Any]], seeders: list[Seeder], seed: int
) -> list[tuple[Feeds, Seeder, list[Feeds]]]:
    """For each given set that leaves inputs out and ran: the set, its seeder, and its first trial's inputs."""
    seeded: list[tuple[Feeds, Seeder, list[Feeds]]] = []
    for place, (given, seeder) in enumerate(zip(sets, seeders, strict=True)):
        try:
            trials = evidence.pair.ordinary(seeder.rounds(seed)) if evidence.pair.inputs.leaves_out(given) else []
        except NotCompared as stop:
            gap = _advised(str(stop), seeder)
            evidence.gaps.append(f"on input set {place}, {gap}" if len(sets) > 1 else gap)
            continue
        evidence.trials += trials
        if trials:
            seeded.append((given, seeder, [trials[0].feeds]))
    return seeded


def _run_whole_sets(evidence: Evidence, sets: Mapping[int, Feeds]) -> None:
    olds = evidence.pair.old.run(list(sets.values()))
    evidence.trials += evidence.pair.given(list(sets.values()), olds)
    for place, old in zip(sets, olds, strict=True):
        if old.run is None:
            which = f" on input set {place}" if len(sets) > 1 or evidence.trials else ""
            gap = f"{evidence.pair.first_name} cannot be run{which}, so there is nothing to compare with"
            gap += f" ({old.why_not()})"
            evidence.gaps.append(_advised(gap, Seeder(evidence.pair.old.analysis, sets[place], {}, {})))


def _run_edges(evidence: Evidence, sets: list[Feeds], seeder: Seeder, base: Feeds) -> None:
    """A model that is made for one size also runs at 1, by broadcasting. A repair that frees the size ends that."""
    pair, usual = evidence.pair, seeder.sizes_of(base)
    for trial in pair.optional(sets):
        ones = [name for name, size in seeder.sizes_of(trial.feeds).items() if size == 1 != usual.get(name, 1)]
        freed = (name for name in ones if frees_open_size(pair, name, usual[name]))
        if trial.rows and pair.differs(trial) and (name := next(freed, None)):
            evidence.caveats.append(
                f"the models differ at {name} = 1, where the first only broadcasts to the {usual[name]} that it is "
                "made for; that size was not counted"
            )
        elif pair.is_one_model and has_empty_axis(trial.feeds) and (pair.differs(trial) or trial.new.run is None):
            # Many runtimes take no empty tensors, and few users feed one.
            how = "differs" if trial.rows else "fails"
            evidence.caveats.append(f"on an empty input, {trial.new.chosen.name} {how}; that was not counted")
        else:
            evidence.trials.append(trial)


def _advised(gap: str, seeder: Seeder) -> str:
    return f"{gap}.{seeder.size_advice()}".removesuffix(".")


def _reach_changes(evidence: Evidence, candidates: Candidates, bases: list[Feeds]) -> None:
    """`bases` holds the seeded set to vary, if there is one."""
    first, second = sides = coverages(evidence.pair, evidence.trials[0])
    search = InputSearch(evidence.pair, sides, candidates)
    further = search.record(evidence.trials)
    if bases:
        evidence.trials += search.search([*bases, *further, *bases])
    if evidence.is_settled:
        return
    search.record(evidence.trials, empty=True)
    # What both models have is named as the second has it.
    unreached = [*second.unreached_branches()] or [*first.unreached_branches()]
    unreached += [text for side in sides for text in side.unreached_targets()]
    unreached = unreached or [*_unused_weights(evidence, second.changes, candidates, bases)]
    unreached = unreached or [*_zero_outputs(evidence, first.changes, second.changes)]
    unreached = unreached or [*_hidden_scores(evidence, second.changes)]
    if unreached:
        evidence.gaps.append(f"no input reached {listed(dict.fromkeys(unreached), 'or', 4)}; give inputs= that do")
    if entries := listed(dict.fromkeys(text for side in sides for text in changed_entries(side.changes)), "or", 4):
        evidence.gaps.append(f"no input is known to have reached {entries}")


def _unused_weights(evidence: Evidence, changes: Changes, candidates: Candidates, bases: list[Feeds]) -> Iterator[str]:
    pair = evidence.pair
    for weight in changed_weights(changes):
        if evidence.is_settled or weight.bears_on(pair, evidence.trials):
            continue
        found = pair.optional(list(islice(weight.guesses(candidates, bases[0]), _MAX_GUESSES)) if bases else [])
        evidence.trials += found
        if not (evidence.is_settled or weight.bears_on(pair, found)):
            yield str(weight)


def _zero_outputs(evidence: Evidence, *sides: Changes) -> Iterator[str]:
    """An output that follows from the inputs, and was zero on all of them, shows nothing of a change on its way."""
    for row, rows in enumerate(zip(*(trial.rows for trial in evidence.trials if trial.rows), strict=True)):
        outputs = {side: [side.runner.compared[row]] for side in sides}
        is_hidden = combined(list(rows)).note == ZERO and all(side.flow.inputs_read(outputs[side]) for side in sides)
        if is_hidden and any(side.lead_to(outputs[side]) for side in sides):
            yield f"a result other than zero in {outputs[sides[0]][0].name!r}"


def _hidden_scores(evidence: Evidence, changes: Changes) -> Iterator[str]:
    """Scores that differ, and were ranked alike on every input so far, will not be on some other."""
    pair, flow = evidence.pair, changes.flow
    ranked = {value: node for node in changes.live_nodes for value in flow.operands(node, _RANKING.get(node.op, ()))}
    scores = [value for value in ranked if value not in pair.new.randomness.reached]
    if evidence.is_settled or not changes.lead_to(scores):
        return
    partners = {new: old for new in scores if (old := pair.matching.old_values.get(new))}
    for precision, alike in grouped(partners, lambda new: pair.precision(partners[new], new)).items():
        for value in differing(pair, evidence.trials[0], alike, replace(pair.tolerances[0], precision=precision)):
            yield f"another choice by {ranked[value].label}, though its operand {value.name!r} differs"
