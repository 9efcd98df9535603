"""The parts that do harm, ranked and described, in terms that can leave the worker process."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from graphkit.blame.evaluation import Slot, Step
from graphkit.blame.explanation import Explainer, leading_step
from graphkit.blame.forms import CONVERSIONS, Form
from graphkit.blame.harm import Cause, Harms, share_out
from graphkit.blame.measures import Error
from graphkit.blame.pairing import Pairing
from graphkit.blame.program import Program
from graphkit.blame.recording import Place
from graphkit.blame.sites import Site, sites
from graphkit.blame.trails import EXACT, QUANTIZED
from graphkit.ir import Node, Value
from graphkit.ops.traits import RANDOM

_EXPLAINED = 12
# Against a recording, the explanation also finds the module, and one fault may show in every layer.
_ATTRIBUTED = 512
_SMALL_ERROR = 0.01
# So many times the error of sound rounding is an overflow or another fault.
_FAULTY = 5


class Part(NamedTuple):
    """Of one model, as rows: nodes, led by the one to name; the function calls around them; and their result."""

    nodes: list[int]
    callers: list[int]
    value: int
    is_encoded: bool


class RankedPart(NamedTuple):
    parts: tuple[Part, Part]
    depth: int
    harm: float
    is_measured: bool
    is_rounding: bool
    estimate: float
    error: Error
    clue: str
    place: Place | None


@dataclass(frozen=True, slots=True)
class Ranking:
    """`total` is the outputs' error, and `differs` the verdict on it."""

    pairing: Pairing
    harms: Harms
    rows: Mapping[Node | Value, int]
    total: float
    differs: bool
    explainer: Callable[[Site], Explainer]

    def ranked_parts(self) -> list[RankedPart]:
        """Worst first."""
        causes = [cause for cause in self._causes() if self.differs or cause.estimate > cause.noise]
        self.harms.assess(causes, [cause for cause in causes if cause.estimate > EXACT])
        _look_inside_loops(causes, self.pairing.old.program)
        ranked = sorted(filter(self._counts, causes), key=_rank)
        self.pairing.old.values.rewind()
        count = _ATTRIBUTED if self.pairing.old.is_recorded else _EXPLAINED
        explained = sorted(ranked[:count], key=lambda cause: cause.first.order)
        described = {cause: self._described(cause, explain=True) for cause in explained}
        return [described.get(cause) or self._described(cause, explain=False) for cause in ranked]

    def _causes(self) -> list[Cause]:
        old = self.pairing.old
        old.values.rewind()
        by_node: dict[tuple[Node, ...], list[Site]] = defaultdict(list)
        for site in sites(self.pairing):
            site.measure()
            if site.error.relative and not _is_random(site) and (step := _leader(site)).node:
                by_node[step.node, *_callers(step, old.program)].append(site)
        # What quantising costs is always worth listing, so none of it is taken for noise.
        return [
            Cause(own, max(EXACT if site.noise == QUANTIZED else site.noise for site in own))
            for own in by_node.values()
        ]

    def _counts(self, cause: Cause) -> bool:
        """Sound rounding counts only if it makes much of a real difference, and no error that is undone later."""
        if self.total < _SMALL_ERROR and cause.harm > 10 * self.total + cause.noise and not cause.worst.failure:
            return False
        if not self.differs:
            return cause.harm > max(EXACT, cause.noise / (10 if cause.estimate > _FAULTY * cause.noise else 1))
        return cause.harm > (min(EXACT, self.total / 10) if cause.estimate > cause.noise else min(self.total, 1) / 10)

    def _described(self, cause: Cause, *, explain: bool) -> RankedPart:
        site, pairing = cause.worst, self.pairing
        clue = next(self.explainer(site).clues(), None) if explain else None
        olds = [(clue and clue.step) or _leader(site), *(step for one in cause.sites for step in one.old_steps)]
        leader = (clue and clue.new_step) or leading_step(site.steps) or site.result.step
        news = [leader, *(step for one in cause.sites for step in one.steps)]
        parts = (
            self._part(olds, site.target, pairing.old.program, pairing.old.forms),
            self._part(news, _unconverted(site), pairing.new, pairing.forms),
        )
        is_rounding = site.noise == QUANTIZED or (site.noise > EXACT and cause.estimate < _FAULTY * site.noise)
        error, words = sum((one.error for one in cause.sites), Error()), clue.text if clue else ""
        depth, place = cause.first.order, clue.place if clue else None
        return RankedPart(parts, depth, cause.harm, cause.is_measured, is_rounding, cause.estimate, error, words, place)

    def _part(self, steps: list[Step], result: Slot, program: Program, forms: Mapping[Slot, Form]) -> Part:
        assert result.value is not None
        nodes, callers = ([self.rows[node] for node in own] for own in (_nodes(steps), _callers(steps[0], program)))
        return Part(nodes, callers, self.rows[result.value], result in forms and forms[result].is_encoded)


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
    def draws(step: Step) -> bool:
        return step.op in RANDOM or (step.op == "Dropout" and step.operand(2) is not None)

    return any(map(draws, site.steps)) and any(map(draws, site.old_steps))


def _look_inside_loops(causes: list[Cause], program: Program) -> None:
    """A long loop runs whole, so its harm is shared out among the nodes that are wrong in its first trips."""
    for loop in [cause for cause in causes if cause.first.step in program.cut_short]:
        node = loop.first.step.node
        inside = [one for one in causes if node in one.first.step.owners and one.estimate > one.noise]
        if inside:
            share_out(loop.harm, inside)
            loop.harm = 0
