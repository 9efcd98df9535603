"""The work in the worker process: both models' values, their pairs, and the causes of their differences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphkit.blame.evaluation import MISSING, Evaluation, Slot, Step
from graphkit.blame.explanation import Explainer, leading_step
from graphkit.blame.forms import CONVERSIONS, Form
from graphkit.blame.harm import Cause, Harms, share_out
from graphkit.blame.landmarks import Landmarks, is_internal
from graphkit.blame.measures import Error, error_between
from graphkit.blame.pairing import Pairing
from graphkit.blame.program import UNROLLED_TRIPS, Program
from graphkit.blame.runners import Runner
from graphkit.blame.sites import Site, sites
from graphkit.blame.trails import EXACT, QUANTIZED
from graphkit.ir import Node, Value
from graphkit.messages import counted, listed
from graphkit.ops.traits import MAY_BE_RANDOM
from graphkit.runtime.base import Feeds, Runtime
from graphkit.runtime.sharing import SharedDocument

_EXPLAINED = 12
_SMALL_ERROR = 0.01
# So many times the error of sound rounding is an overflow or another fault.
_FAULTY = 10


@dataclass(frozen=True, slots=True)
class Case:
    """All in pairs, the first model's first. Values are given by their rows among all of a model's values."""

    documents: tuple[SharedDocument, SharedDocument]
    runtimes: tuple[Runtime, Runtime]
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


class Part(NamedTuple):
    """Of one model, as rows: nodes, led by the one to name; the function calls around them; and their result."""

    nodes: list[int]
    callers: list[int]
    value: int
    is_encoded: bool


class Finding(NamedTuple):
    parts: tuple[Part, Part]
    depth: int
    harm: float
    is_measured: bool
    is_rounding: bool
    estimate: float
    error: Error
    clue: str


class Report(NamedTuple):
    """`total` is the error of the outputs, as harm is measured. `findings` is empty if causes were not sought."""

    errors: list[tuple[int, int, Error]]
    unmatched: list[str]
    total: float
    findings: list[Finding]


def investigate(case: Case, causes: bool) -> Report:
    with np.errstate(all="ignore"):
        work = _Investigation(case)
        findings = work.findings() if causes else []
        return Report(list(work.errors()), list(work.unmatched()), work.total, findings)


class _Investigation:
    def __init__(self, case: Case) -> None:
        self._differs, self._model = case.differs, case.model
        wirings = [document.wiring() for document in case.documents]
        olds, news = (list(wiring.values()) for wiring in wirings)
        self._rows: dict[Node | Value, int] = {}
        for items in (olds, news, *(wiring.nodes() for wiring in wirings)):
            self._rows |= {item: row for row, item in enumerate(items)}
        ports = [(olds[old], news[new]) for old, new in (*case.inputs, *case.outputs)]
        first, second = (
            Program(
                wirings[side], case.feeds[side], Runner(wirings[side], case.runtimes[side]), (p[side] for p in ports)
            )
            for side in (0, 1)
        )
        self._outputs = [(first.slot(old), second.slot(new)) for old, new in ports[len(case.inputs) :]]
        hints = {
            new_slot: old_slot
            for old, new in case.hints
            for old_slot, new_slot in zip(first.slots.get(olds[old], ()), second.slots.get(news[new], ()), strict=False)
            if not old_slot.is_weight
        }
        self._old = Landmarks(first)
        self._harms = Harms(self._old, (old for old, _ in self._outputs))
        self._old.values.rewind()
        self._pairing = Pairing(self._old, second, {second.slot(n): first.slot(o) for o, n in ports}, hints)
        self._errors: dict[Value, dict[Value, Error]] = defaultdict(dict)
        self._failures = [step.failure for step in first.steps if step.failure][:1]
        self.total = self._compare()

    def _compare(self) -> float:
        """Runs the second model as it is, beside the pairing, so that the first model's values serve both."""
        pairing, values, outputs = self._pairing, Evaluation(), dict[Slot, object]()
        wanted = {new for _, new in self._outputs}
        for slot in pairing.sweep():
            got, partner = values[slot], pairing.partners.get(slot)
            if partner and partner.value and slot.value and (slot.step.node or slot in wanted):
                got = pairing.forms[slot].real(got) if slot in pairing.forms else got
                outputs |= {slot: got} if slot in wanted else {}
                if got is not MISSING and (want := self._old.real(partner)) is not MISSING:
                    own = self._errors[partner.value]
                    own[slot.value] = own.get(slot.value, Error()) + error_between(want, got)
        self._failures += [step.failure for step in pairing.new.steps if step.failure][:1]
        return self._harms.total((old, outputs[new] if new in outputs else values[new]) for old, new in self._outputs)

    def errors(self) -> Iterator[tuple[int, int, Error]]:
        """For each of the first model's values, its namesake among the counterparts, else the last of them."""
        for old in sorted(self._errors, key=lambda value: self._old.program.slot(value).order):
            found = self._errors[old]
            new = max(reversed(found), key=lambda value: (value.returned, value.name == old.name))
            yield self._rows[old], self._rows[new], found[new]

    def unmatched(self) -> Iterator[str]:
        pairing = self._pairing
        for which, program, paired in (
            ("first", self._old.program, set(pairing.partners.values())),
            ("second", pairing.new, set(pairing.partners)),
        ):
            computed = [slot for slot in program.computed() if slot.is_data and slot.step.node and slot.value]
            matched = {slot.value for slot in paired}
            lone = dict.fromkeys(s.value for s in computed if s.value not in matched and not is_internal(s))
            if names := [repr(value.name) for value in lone if value and value.is_used]:
                some = counted(len(names), "value")
                yield f"no counterpart was found for {some} of the {which} model: {listed(names, limit=4)}"
        program = self._old.program
        if whole := dict.fromkeys(step.node.label for step in program.cut_short if step.node):
            yield f"inside {listed(whole, limit=3)}, at most the first {UNROLLED_TRIPS} trips were compared"
        entered = {value.scope for value in program.slots}
        ran = {step.node for step in program.steps}
        scopes = (scope for node, own in program.wiring.children.items() if node in ran for scope in own)
        if idle := [repr(scope.path) for scope in scopes if scope.graph.nodes and scope not in entered]:
            yield f"{listed(idle, limit=3)} did not run on these inputs"
        yield from (f"nothing was compared after {failure}" for failure in self._failures)

    def findings(self) -> list[Finding]:
        """Worst first."""
        causes = self._causes()
        notable = [cause for cause in causes if cause.estimate > cause.noise]
        if self._differs:
            self._harms.assess(causes, [cause for cause in causes if cause.estimate > EXACT])
        else:
            self._harms.assess(causes := notable, notable)
        _look_inside_loops(causes, self._old.program)
        ranked = sorted(filter(self._counts, causes), key=_rank)
        self._old.values.rewind()
        explained = sorted(ranked[:_EXPLAINED], key=lambda cause: cause.first.order)
        findings = {cause: self._finding(cause, explain=True) for cause in explained}
        return [findings.get(cause) or self._finding(cause, explain=False) for cause in ranked]

    def _causes(self) -> list[Cause]:
        self._old.values.rewind()
        by_node: dict[tuple[Node | None, ...], list[Site]] = defaultdict(list)
        for site in sites(self._pairing):
            site.measure()
            if site.error.relative and not _is_random(site):
                step = _leader(site)
                by_node[step.node, *_callers(step, self._old.program)].append(site)
        noises = self._pairing.noises
        return [
            Cause(own, max(EXACT if noises[site.result] == QUANTIZED else noises[site.result] for site in own))
            for key, own in by_node.items()
            if key[0]
        ]

    def _counts(self, cause: Cause) -> bool:
        """Sound rounding counts only if it makes much of a real difference, and no error that is undone later."""
        if self.total < _SMALL_ERROR and cause.harm > 10 * self.total + cause.noise:
            return False
        if not self._differs:
            return cause.harm > max(EXACT, cause.noise / (10 if cause.estimate > 5 * cause.noise else 1))
        return cause.harm > (min(EXACT, self.total / 10) if cause.estimate > cause.noise else min(self.total, 1) / 10)

    def _finding(self, cause: Cause, *, explain: bool) -> Finding:
        site, old, pairing = cause.worst, self._old, self._pairing
        clue = next(Explainer(site, self._model).clues(), None) if explain else None
        olds = [(clue and clue.step) or _leader(site), *(step for one in cause.sites for step in one.old_steps)]
        news = [leading_step(site.steps) or site.result.step, *(step for one in cause.sites for step in one.steps)]
        parts = (
            self._part(olds, site.target, old.program, old.forms),
            self._part(news, _unconverted(site), pairing.new, pairing.forms),
        )
        noise = pairing.noises[site.result]
        is_rounding = noise == QUANTIZED or (noise > EXACT and cause.estimate < _FAULTY * noise)
        error, words = sum((one.error for one in cause.sites), Error()), clue.text if clue else ""
        return Finding(
            parts, cause.first.order, cause.harm, cause.is_measured, is_rounding, cause.estimate, error, words
        )

    def _part(self, steps: list[Step], result: Slot, program: Program, forms: Mapping[Slot, Form]) -> Part:
        assert result.value is not None
        nodes, callers = ([self._rows[node] for node in own] for own in (_nodes(steps), _callers(steps[0], program)))
        return Part(nodes, callers, self._rows[result.value], result in forms and forms[result].is_encoded)


def _rank(cause: Cause) -> tuple[float, ...]:
    """Harms tie where the least error changes an output's shape, or several overflow."""
    return -cause.harm, -cause.estimate, cause.first.order


def _callers(step: Step, program: Program) -> list[Node]:
    return [node for node in step.owners if program.wiring.callee(node)]


def _unconverted(site: Site) -> Slot:
    """The site's result as its operator wrote it."""
    slot = site.result
    while slot.step.op in CONVERSIONS and (source := slot.step.operand(0)) and source.value and source.step.node:
        if source.step not in site.steps and site.anchors.get(source) is not site.target:
            break
        slot = source
    return slot


def _leader(site: Site) -> Step:
    """Where the first model has no steps of its own, the one that wrote the value; for an input, one that reads it."""
    nearby = (leading_step(site.old_steps), site.target.step, *site.target.readers)
    return next((step for step in nearby if step and step.node), site.target.step)


def _nodes(steps: Iterable[Step]) -> dict[Node, None]:
    first, *others = steps
    return {step.node: None for step in (first, *(one for one in others if not one.results[0].is_weight)) if step.node}


def _is_random(site: Site) -> bool:
    return all(any(step.op in MAY_BE_RANDOM for step in steps) for steps in (site.steps, site.old_steps))


def _look_inside_loops(causes: list[Cause], program: Program) -> None:
    """A long loop runs whole, so its harm is shared out among the nodes that are wrong in its first trips."""
    for loop in [cause for cause in causes if cause.first.step in program.cut_short]:
        node = loop.first.step.node
        inside = [one for one in causes if node in one.first.step.owners and one.estimate > one.noise]
        if inside:
            share_out(loop.harm, inside)
            loop.harm = 0
