"""Blame on other runtimes than the default, which may do to a whole model what they do to no node alone.

Each node is first tried alone. If that does not account for the difference, as when a fusion is wrong, the model is
narrowed to the nodes on which the two runtimes still disagree, with no value between them exposed.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from graphkit.blame import Deviation, Inquiry, Setting, Suspect
from graphkit.blame.measures import INCOMPARABLE, Error, error_between, harm_between, is_numeric
from graphkit.errors import GraphkitError
from graphkit.ir import Node, Value
from graphkit.ir.traversal import descendants, producers
from graphkit.messages import listed, percentage
from graphkit.ops.traits import MAY_BE_RANDOM, is_random
from graphkit.runtime.alone import fact_of
from graphkit.runtime.base import Failure, Run, Runtime
from graphkit.runtime.process import OutOfTime, time_limit
from graphkit.runtime.staging import OWN_RUNTIMES
from graphkit.runtime.tolerance import Tolerance, closeness
from graphkit.verification.across.findings import RUNS_IN_A_SEARCH, described
from graphkit.verification.across.parts import Part, Parts
from graphkit.verification.across.refusals import RefusalSearch
from graphkit.verification.model_pair import ModelPair, Trial

# Nodes that are each wrong alone explain a difference of up to this many times what they add up to.
_EXPLAINS = 2
_MOST_SEARCHES, _MOST_ALIKE, _MOST_FUSED = 3, 48, 12
_PROMPT_SECONDS = 30


class RuntimeInquiry(Inquiry):
    def __init__(self, setting: Setting, pair: ModelPair, trial: Trial, *, differs: bool) -> None:
        super().__init__(lambda: setting, differs=differs, timeout=pair.new.timeout)
        self._after, self._feeds, self._matching = pair.new.analysis, trial.new_feeds, pair.matching
        self._first, self._second = trial.old.runtime, trial.new.chosen
        self._is_refused = trial.new.run is None
        self._is_misshapen = False
        self._tolerance = replace(pair.tolerances[0], typical=0.0)
        self._whole: dict[tuple[Value, Value], tuple[Error, float]] = {}
        if (old := trial.old.run) and (new := trial.new.run) and old.outputs:
            for ends in setting.outputs:
                want, got = pair.old.output(old, ends[0]), pair.new.output(new, ends[1])
                self._is_misshapen |= pair.is_one_model and bool(_other_type(want, got))
                with np.errstate(all="ignore"):
                    self._whole[ends] = error_between(want, got), harm_between(want, got)

    @property
    def is_prompt(self) -> bool:
        """Loading each node of a large model apart takes minutes. It is tried once, for a while."""
        return "_of_parts" in vars(self) or {self._first.name, self._second.name} <= {*OWN_RUNTIMES} or self._was_prompt

    @cached_property
    def _was_prompt(self) -> bool:
        try:
            with time_limit(_PROMPT_SECONDS), suppress(GraphkitError):
                _ = self.suspects
        except OutOfTime:
            return False
        return True

    @property
    def deviations(self) -> tuple[Deviation, ...]:
        """The outputs' errors are those of the whole model."""
        whole = {old: Deviation.of(old, new, error) for (old, new), (error, _) in self._whole.items()}
        return tuple(whole.get(one.before, one) for one in super().deviations)

    @property
    def unmatched(self) -> list[str]:
        if self._is_refused or self._is_explained(self._errors.total):
            return super().unmatched
        hidden = "the values were computed node by node, where the outputs differ far less than from the whole model"
        return [*super().unmatched, f"{hidden}, so they do not show the cause"]

    def _is_explained(self, total: float) -> bool:
        return not self._differs or (total > 0 and min(self._harm, 1) <= _EXPLAINS * total)

    @property
    def suspects(self) -> tuple[Suspect, ...]:
        return tuple(sorted((*self._of_parts, *self._alone), key=lambda one: -one.harm))

    @property
    def origin(self) -> Suspect | None:
        """The earliest that matters."""
        least = min(max((one.harm for one in self._of_parts), default=0), 1) / 10
        found = next((one for one in self._of_parts if one.harm >= least), None)
        return found or (super().origin if self._alone else None)

    @cached_property
    def _alone(self) -> list[Suspect]:
        """Where single nodes do not explain the difference, their mere rounding is no cause of it."""
        if self._needs_parts:
            return []
        least = 0 if self._is_explained(self._causes.total) else min(self._harm, 1) / 10
        return [one for one in super().suspects if one.harm >= least]

    @property
    def _needs_parts(self) -> bool:
        """The errors of single nodes are in their numbers, and show neither a refusal nor a type or rank."""
        return self._is_refused or self._is_misshapen

    @property
    def _harm(self) -> float:
        return max((harm for _, harm in self._whole.values()), default=0.0)

    @cached_property
    def _of_parts(self) -> list[Suspect]:
        if not self._needs_parts and (self._first.name == self._second.name or self._is_explained(self._causes.total)):
            return []
        with ExitStack() as stack:
            parts = Parts(self._after, self._feeds, self._timeout, stack)
            if self._is_refused:
                return list(self._refused(parts))
            wrong = {node for one in self._alone for node in one.nodes_after}
            return list(self._groups(_Disagreement(parts, self._first, self._second, self._tolerance), wrong))

    def _refused(self, parts: Parts) -> Iterator[Suspect]:
        for refusal in RefusalSearch(parts, self._second, RUNS_IN_A_SEARCH * self._timeout).refusals():
            value = self._after.wiring.first_output(refusal.path[-1]) or self._after.wiring.main.results[0]
            evidence = f"{described(self._second, refusal, 'these inputs').rstrip('.')}."
            yield self._in_parts(refusal.path, refusal.together, value, INCOMPARABLE, math.inf, evidence)

    def _groups(self, search: "_Disagreement", wrong: set[Node]) -> Iterator[Suspect]:
        parts = search.parts
        search.without.update(node for node in parts.wiring.main.order if parts.path(node)[-1] in wrong)
        for group in sorted(search.groups(), key=lambda group: parts.wiring.main.order.index(group[-1])):
            value, error, harm, clue = search.measure(group)
            computing = [node for node in group if not node.constant]
            leader = parts.leading_to([value.producer or group[-1]], computing)[-1]
            others = [parts.path(node)[-1] for node in computing if node is not leader]
            cause = self._evidence(others, harm, clue) + " More groups than these disagree." * (not search.is_complete)
            yield self._in_parts(parts.path(leader), others, parts.original(value), error, harm, cause)

    def _evidence(self, others: Sequence[Node], harm: float, clue: str) -> str:
        effect = "ruins an output" if harm == math.inf else f"puts an output {percentage(harm)} off"
        runtimes = f"{self._second.name} and {self._first.name}"
        if clue and not others:
            return f"By itself it {effect}: in {self._second.name} its result is {clue}."
        if not others:
            return f"By itself it {effect}: {runtimes} disagree on it as it stands in the model."
        cause = "an optimisation is the likely cause, and exposing a value may hide it"
        if len(others) > _MOST_FUSED:
            cause = "the cause may be an optimisation, or rounding that adds up"
        named = listed((node.label for node in others), limit=4)
        return f"Together with {named} it {effect}: on no one of them alone do {runtimes} differ so much, so {cause}."

    def _in_parts(
        self, path: Sequence[Node], others: Sequence[Node], value: Value, error: Error, harm: float, evidence: str
    ) -> Suspect:
        """From nodes of the second model; they stand for themselves where the first has none like them."""
        partners, wiring = self._matching.old_nodes, self._after.wiring
        news, callers = (path[-1], *others), [node for node in path[:-1] if wiring.callee(node)]
        olds, old_callers = (tuple(partners.get(node, node) for node in nodes) for nodes in (news, callers))
        own = Deviation.of(self._matching.old_values.get(value, value), value, error)
        scope = self._scope(old_callers, olds[0]) if path[-1] in partners else ""
        return Suspect(olds, old_callers, (*news, *callers), own, value.name, harm, True, evidence, scope)


class _Disagreement:
    """Among the main graph's nodes, but for those that it is to do `without`."""

    def __init__(self, parts: Parts, first: Runtime, second: Runtime, tolerance: Tolerance) -> None:
        self.parts, self._runtimes, self._tolerance = parts, (first, second), tolerance
        drawing = (node for node in parts.wiring.main.order if node.op in MAY_BE_RANDOM)
        self.without = {node for node in drawing if is_random(node, parts.analysis.inputs(node))}
        self.is_complete = False

    def groups(self) -> Iterator[list[Node]]:
        """Afterwards, if it `is_complete`, the runtimes agree on the rest."""
        for searches in range(_MOST_SEARCHES + 1):
            nodes = [node for node in self.parts.wiring.main.order if node not in self.without]
            self.is_complete = not (nodes and self._disagree(nodes))
            if self.is_complete or searches == _MOST_SEARCHES:
                return
            found = self.parts.narrowed(nodes, self._disagree)
            self.without.update(found)
            yield found
            for group in islice(self._like(found, nodes), _MOST_ALIKE):
                if self._disagree(group):
                    self.without.update(group)
                    yield group

    def _like(self, group: list[Node], nodes: list[Node]) -> Iterator[list[Node]]:
        """A fusion that is wrong in one layer is likely wrong in each, and trying those is quicker than a search."""
        ops, wiring = Counter(node.op for node in group if not node.constant), self.parts.wiring
        for last in (node for node in nodes if node.op == group[-1].op and ops.total() <= _MOST_FUSED):
            found, left = [last], ops - Counter([last.op])
            for node in found:
                for source in producers(wiring.needs(node)):
                    if left[source.op] > 0 and source not in found:
                        left[source.op] -= 1
                        found.append(source)
            if not left.total() and self.without.isdisjoint(found):
                yield sorted(found, key=nodes.index)

    def _outputs(self, part: Part, runtime: Runtime) -> dict[Value, Any]:
        """None at all from a runtime that refuses the part."""
        found = self.parts.run(part, runtime) if part.results else Run([])
        if isinstance(found, Failure) and found.stage == "limit":
            raise GraphkitError(f"a part of the model did not finish in {runtime.name}: {found.message}")
        return {} if isinstance(found, Failure) else dict(zip(part.results, found.outputs, strict=False))

    def _differences(self, nodes: Sequence[Node]) -> dict[Value, tuple[Any, Any]]:
        part = self.parts.part(nodes, self.without.difference(nodes))
        wanted, got = (self._outputs(part, runtime) for runtime in self._runtimes)
        return {
            value: (want, got[value])
            for value, want in wanted.items()
            if value in got and closeness(want, got[value], self._tolerance, same_dtype=True).status == "different"
        }

    def _disagree(self, nodes: Sequence[Node]) -> bool:
        return bool(self._differences(nodes))

    def measure(self, group: list[Node]) -> tuple[Value, Error, float, str]:
        """The group's worst result, its error, that of the outputs if the first runtime computes all else, a clue."""
        if not (wrong := self._differences(group)):
            raise GraphkitError(f"{self._runtimes[1].name} gives other numbers from run to run")
        for value, ends in wrong.items():
            if clue := _other_type(*ends):
                return value, INCOMPARABLE, math.inf, clue
        with np.errstate(all="ignore"):
            errors = {value: error_between(*ends) for value, ends in wrong.items()}
            worst = max(errors, key=lambda value: errors[value].relative)
            sound, spoiled = (self._onwards({v: ends[side] for v, ends in wrong.items()}, group) for side in (0, 1))
            harms = (harm_between(want, spoiled.get(value)) for value, want in sound.items())
            return worst, errors[worst], max(harms, default=errors[worst].relative), ""

    def _onwards(self, given: Mapping[Value, Any], group: list[Node]) -> dict[Value, Any]:
        wiring = self.parts.wiring
        later = {value.producer for value in descendants(wiring, given)}.difference(group)
        part = self.parts.part([node for node in wiring.main.order if node in later], set(group))
        fed = {**(part.feeds or {}), **{value.name: item for value, item in given.items() if value in part.reads}}
        found = {**given, **self._outputs(replace(part, feeds=fed), self._runtimes[0])}
        return {value: item for value, item in found.items() if value in wiring.main.results}


def _other_type(want: Any, got: Any) -> str:
    """Words for a result of another element type or rank."""
    if not (is_numeric(want) and is_numeric(got)) or (want.dtype.name, want.ndim) == (got.dtype.name, got.ndim):
        return ""
    return f"{fact_of(got)}, not {fact_of(want)}"
