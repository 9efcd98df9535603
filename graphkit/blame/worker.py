"""The work in the worker process: both models' values, their pairs, and the causes of their differences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from graphkit.blame.attribution import EXPORT, ModuleExplainer
from graphkit.blame.evaluation import MISSING, Evaluation, Slot
from graphkit.blame.explanation import Explainer
from graphkit.blame.export_harm import ExportHarms
from graphkit.blame.harm import Harms
from graphkit.blame.landmarks import Landmarks, is_internal
from graphkit.blame.measures import Error, error_between
from graphkit.blame.pairing import Pairing
from graphkit.blame.program import UNROLLED_TRIPS, Program
from graphkit.blame.ranking import RankedPart, Ranking
from graphkit.blame.recording import Recording
from graphkit.blame.runners import Runner
from graphkit.ir import Node, Value, Wiring
from graphkit.messages import counted, listed
from graphkit.runtime.base import Feeds, Runtime
from graphkit.runtime.sharing import SharedDocument

# A fault makes one value unlike its counterpart. Many suggest that the models are not versions of one another.
_FEW_FAULTS = 2


@dataclass(frozen=True, slots=True)
class Case:
    """All in pairs, the first model's first. Values are given by their rows among all of a model's values."""

    documents: tuple[SharedDocument, SharedDocument]
    runtimes: tuple[Runtime | Recording, Runtime | Recording]
    feeds: tuple[Feeds, Feeds]
    inputs: list[tuple[int, int]]
    outputs: list[tuple[int, int]]
    hints: list[tuple[int, int]]
    differs: bool
    model: str = "the second model"

    def reversed(self) -> "Case":
        """For a first model that rounds, against a second that does not."""
        inputs, outputs, hints = ([(b, a) for a, b in pairs] for pairs in (self.inputs, self.outputs, self.hints))
        (old, new), (old_runtime, new_runtime), (old_feeds, new_feeds) = self.documents, self.runtimes, self.feeds
        sides = (new, old), (new_runtime, old_runtime), (new_feeds, old_feeds)
        return Case(*sides, inputs, outputs, hints, self.differs, "the first model")


class Report(NamedTuple):
    """`total` is the error of the outputs, as harm is measured. `ranked_parts` is empty if causes were not sought."""

    errors: list[tuple[int, int, Error]]
    unmatched: list[str]
    total: float
    ranked_parts: list[RankedPart]


def investigate(case: Case, causes: bool) -> Report:
    with np.errstate(all="ignore"):
        work = _Investigation(case)
        ranked_parts = work.ranked_parts(case) if causes else []
        return Report(list(work.errors()), list(work.unmatched()), work.total, ranked_parts)


class _Investigation:
    def __init__(self, case: Case) -> None:
        wirings = [document.wiring() for document in case.documents]
        olds, news = (list(wiring.values()) for wiring in wirings)
        numbered: list[Iterable[Node | Value]] = [olds, news, *(wiring.nodes() for wiring in wirings)]
        self._rows = {item: row for items in numbered for row, item in enumerate(items)}
        ports = [(olds[old], news[new]) for old, new in (*case.inputs, *case.outputs)]
        self._runners = list(map(_runner, wirings, case.runtimes))
        first, second = (
            Program(wirings[side], case.feeds[side], runner, (pair[side] for pair in ports))
            for side, runner in enumerate(self._runners)
        )
        self._recording = case.runtimes[0] if isinstance(case.runtimes[0], Recording) else None
        self._outputs = [(first.slot(old), second.slot(new)) for old, new in ports[len(case.inputs) :]]
        hints = {
            new_slot: old_slot
            for old, new in case.hints
            for old_slot, new_slot in zip(first.slots.get(olds[old], ()), second.slots.get(news[new], ()), strict=False)
            if not old_slot.is_weight
        }
        self._old = Landmarks(first, self._recording)
        self._pairing = Pairing(self._old, second, {second.slot(n): first.slot(o) for o, n in ports}, hints)
        olds_wanted = (old for old, _ in self._outputs)
        self._harms = ExportHarms(self._pairing, self._outputs) if self._recording else Harms(self._old, olds_wanted)
        self._old.values.rewind()
        self._errors: dict[Value, dict[Value, Error]] = defaultdict(dict)
        self._failures = [step.failure for step in first.steps if step.failure][:1]
        self.total = self._compare()

    def _compare(self) -> float:
        """Runs the second model as it is, beside the pairing, so that the first model's values serve both."""
        pairing, values, outputs = self._pairing, Evaluation(), dict[Slot, object]()
        wanted, failures = {new for _, new in self._outputs}, []
        for slot in pairing.sweep():
            got, partner = values[slot], pairing.partners.get(slot)
            failures += [slot.step.failure] if got is MISSING and slot.step.failure else []
            if partner and partner.value and slot.value and (slot.step.node or slot in wanted):
                got = pairing.forms[slot].real(got) if slot in pairing.forms else got
                outputs |= {slot: got} if slot in wanted else {}
                if got is not MISSING and (want := self._old.real(partner)) is not MISSING:
                    own = self._errors[partner.value]
                    own[slot.value] = own.get(slot.value, Error()) + error_between(want, got)
        self._failures += failures[:1]
        return self._harms.total((old, outputs[new] if new in outputs else values[new]) for old, new in self._outputs)

    def errors(self) -> Iterator[tuple[int, int, Error]]:
        """For each of the first model's values, its namesake among the counterparts, else the last of them."""
        for old in sorted(self._errors, key=lambda value: self._old.program.slot(value).order):
            found = self._errors[old]
            new = max(reversed(found), key=lambda value: (value.returned, value.name == old.name))
            yield self._rows[old], self._rows[new], found[new]

    def unmatched(self) -> Iterator[str]:
        pairing, model = self._pairing, EXPORT if self._recording else "the second model"
        if not self._recording:  # Most of a module's steps are several nodes, or part of one.
            yield from _unpaired("first", self._old.program, pairing.partners.values())
            yield from _unpaired("second", pairing.new, pairing.partners)
        if len(unlike := dict.fromkeys(repr(slot.value.name) for slot in pairing.unlike if slot.value)) > _FEW_FAULTS:
            yield (
                f"{len(unlike)} values of {model} were paired by name or place alone, and are unlike their "
                f"counterparts, so the pairs may be wrong: {listed(unlike, limit=4)}"
            )
        yield from _not_entered(self._old.program)
        yield from (text for runner in self._runners if isinstance(runner, Runner) for text in runner.stand_ins())
        yield from (f"nothing was compared after {failure}" for failure in dict.fromkeys(self._failures))

    def ranked_parts(self, case: Case) -> list[RankedPart]:
        explainer = (
            partial(ModuleExplainer, recording=self._recording)
            if self._recording
            else partial(Explainer, model=case.model)
        )
        return Ranking(self._pairing, self._harms, self._rows, self.total, case.differs, explainer).ranked_parts()


def _runner(wiring: Wiring, runtime: Runtime | Recording) -> Runner | Recording:
    return runtime if isinstance(runtime, Recording) else Runner(wiring, runtime)


def _unpaired(which: str, program: Program, paired: Iterable[Slot]) -> Iterator[str]:
    matched = {slot.value for slot in paired}
    computed = (slot for slot in program.computed() if slot.is_data and slot.step.node and not is_internal(slot))
    lone = dict.fromkeys(slot.value for slot in computed if slot.value not in matched)
    if names := [repr(value.name) for value in lone if value and value.is_used]:
        some = counted(len(names), "value")
        yield f"no counterpart was found for {some} of the {which} model: {listed(names, limit=4)}"


def _not_entered(program: Program) -> Iterator[str]:
    entered, ran = {value.scope for value in program.slots}, {step.node for step in program.steps}
    whole = {step.node: None for step in program.cut_short if step.node}
    children = {node: scopes for node, scopes in program.wiring.children.items() if node in ran}
    if begun := [node.label for node in whole if not entered.isdisjoint(children[node])]:
        yield f"inside {listed(begun, limit=3)}, at most the first {UNROLLED_TRIPS} trips were compared"
    if closed := [node.label for node in whole if entered.isdisjoint(children[node])]:
        yield f"no value inside {listed(closed, limit=3)} was compared"
    scopes = (scope for node, own in children.items() if node not in whole for scope in own)
    if idle := [repr(scope.path) for scope in scopes if scope.graph.nodes and scope not in entered]:
        yield f"{listed(idle, limit=3)} did not run on these inputs"
