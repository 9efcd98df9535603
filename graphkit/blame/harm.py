"""How far the outputs move when the first model takes over one part of the second, and nothing else changes.

That takes a run for each part. Where the parts are too many, the likeliest get one each and the rest share runs, and
a group is split for as long as it could hide a leading cause.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from graphkit.blame.evaluation import MISSING, Slot, Step
from graphkit.blame.landmarks import Landmarks
from graphkit.blame.measures import harm_between
from graphkit.blame.sites import Site

# Work is counted in elements, not in seconds, so that the ranking is the same on every machine.
_WORK, _WORK_OF_A_STEP = 2e9, 4e4
_FEWEST_RUNS, _FURTHER_RUNS = 8, 32
_WORTH_SPLITTING = 0.7


@dataclass(eq=False, slots=True)
class Cause:
    """The sites that belong to one node: one, or one for each trip of a loop. `noise` is sound rounding's error."""

    sites: list[Site]
    noise: float
    harm: float = 0.0
    is_measured: bool = False

    @property
    def worst(self) -> Site:
        return max(self.sites, key=lambda site: max(site.error.relative, site.typical))

    @property
    def estimate(self) -> float:
        return max(self.worst.error.relative, self.worst.typical)

    @property
    def first(self) -> Slot:
        return min((site.target for site in self.sites), key=lambda slot: slot.order)


class Harms:
    def __init__(self, old: Landmarks, outputs: Iterable[Slot]) -> None:
        self._old = old
        self._wanted = {slot: real for slot in outputs if (real := old.real(slot)) is not MISSING}
        work = sum(form.size for form in old.forms.values()) + _WORK_OF_A_STEP * len(old.program.steps)
        self._runs = max(int(_WORK / max(work, 1)), _FEWEST_RUNS)

    def total(self, outputs: Iterable[tuple[Slot, Any]]) -> float:
        """The largest relative error among outputs, given as the first model's slots with other numbers."""
        return max((harm_between(self._wanted[slot], got) for slot, got in outputs if slot in self._wanted), default=0)

    def assess(self, causes: Sequence[Cause], likely: Sequence[Cause]) -> None:
        """Sets each cause's harm. Only the `likely` ones may get a run of their own from the start."""
        alone = sorted(likely, key=lambda cause: -cause.estimate)[: self._runs] if self._wanted else []
        chosen = set(alone)
        groups = self._measured([*([cause] for cause in alone), [cause for cause in causes if cause not in chosen]])
        for _ in range(_FURTHER_RUNS // 2 if self._wanted else 0):
            worst = max((cause.harm for cause in causes if cause.is_measured), default=0)
            harm, group = max(groups, key=lambda item: item[0], default=(0, []))
            if not harm or harm < _WORTH_SPLITTING * worst or worst == math.inf:
                break
            groups.remove((harm, group))
            groups += self._measured([group[: len(group) // 2], group[len(group) // 2 :]])
        for harm, group in groups:
            share_out(harm if self._wanted else math.inf, group)

    def _measured(self, groups: list[list[Cause]]) -> list[tuple[float, list[Cause]]]:
        """Gives back those of several causes, each with its harm."""
        self._old.values.rewind()
        shared = []
        for group in sorted(filter(None, groups), key=lambda group: min(cause.first.order for cause in group)):
            harm = self._harm([site for cause in group for site in cause.sites])
            if len(group) == 1 and self._wanted:
                group[0].harm, group[0].is_measured = harm, True
            else:
                shared.append((harm, group))
        return shared

    def _harm(self, sites: list[Site]) -> float:
        by_step: dict[Step, list[Site]] = defaultdict(list)
        for site in sites:
            by_step[site.target.step].append(site)
        self._old.values[min(by_step, key=lambda step: step.order).results[0]]  # Later runs go on from here.
        values = self._old.values.fork({step: self._stand_in(step, own) for step, own in by_step.items()})
        return self.total((slot, self._old.real(slot, values)) for slot in self._wanted)

    def _stand_in(self, step: Step, sites: list[Site]) -> Step:
        # A value that the second model computes twice is replaced once.
        once = {(site.target, site.result if not site.old_steps else None): site for site in sites}
        reads = list(dict.fromkeys(slot for site in once.values() for slot in site.reads))
        compute = partial(self._computed, step, list(once.values()), reads)
        return replace(step, operands=[*step.operands, *reads], compute=compute)

    def _computed(self, step: Step, sites: list[Site], reads: list[Slot], operands: list[Any]) -> list[Any]:
        own = len(step.operands)
        results = dict(zip(step.results, step.compute(operands[:own]), strict=False))
        read = dict(zip(reads, operands[own:], strict=True))
        for site in sites:
            real, form = (
                site.outcome(results.get(site.target, MISSING), read.__getitem__),
                self._old.forms.get(site.target),
            )
            results[site.target] = form.holding(real) if form else real
        return [results.get(slot, MISSING) for slot in step.results]


def share_out(harm: float, causes: list[Cause]) -> None:
    """Independent errors add up in their squares."""
    whole = math.hypot(*(cause.estimate for cause in causes))
    for cause in causes:
        cause.is_measured = False
        cause.harm = cause.estimate * (harm / whole if 0 < whole < math.inf and harm < math.inf else bool(harm))
