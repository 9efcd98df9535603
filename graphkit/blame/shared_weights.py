"""Which layers the two models have in common, told by their weights. Place and name mislead where one was added."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np

from graphkit.blame.evaluation import Evaluation, Step
from graphkit.blame.forms import stored
from graphkit.blame.measures import is_discrete, is_numeric, is_telling, sample
from graphkit.blame.program import Program

_FEWEST_ELEMENTS = 8


class SharedWeights:
    """Two steps are twins if they alone read a weight with the same numbers. A step is lone if it shares no weight."""

    def __init__(self, old: Program, new: Program) -> None:
        self._programs = old, new

    @cached_property
    def _twins(self) -> dict[Step, Step | None]:
        """Both ways round, and None for a lone step. A step whose weights recur in its own model is neither."""
        olds, news = map(_readers, self._programs)
        twins: dict[Step, Step | None] = {}
        for own, others in ((olds, news), (news, olds)):
            sharing = {step for key in own.keys() & others.keys() for step in own[key]}
            twins |= {step: None for steps in own.values() for step in steps if step not in sharing}
            twins |= {own[key][0]: others[key][0] for key in own if len(own[key]) == len(others.get(key, ())) == 1}
        return twins

    def twin(self, step: Step) -> Step | None:
        return self._twins.get(step)

    def has_lone(self, steps: Iterable[Step]) -> bool:
        return any(self._twins.get(step, step) is None for step in steps)

    def are_shifted(self, olds: Collection[Step], news: Collection[Step]) -> bool:
        """Whether one side has a layer that the other model lacks, and the other side one that belongs elsewhere."""
        return any(
            self.has_lone(own) and any((twin := self.twin(step)) and twin not in own for step in others)
            for own, others in ((olds, news), (news, olds))
        )


def _readers(program: Program) -> dict[tuple[int, bytes], list[Step]]:
    """By a weight's size and a sample of it, which is the same in float16."""
    values, found = Evaluation(), defaultdict(list)
    for step in (step for step in program.steps if any(slot.is_data for slot in step.results)):
        for array in (values[stored(slot)] for slot in step.sources if slot.is_weight):
            is_learnt = is_numeric(array) and not is_discrete(array) and array.size >= _FEWEST_ELEMENTS
            if is_learnt and is_telling(numbers := sample(array).astype(np.float16)):
                found[array.size, numbers.tobytes()].append(step)
    return dict(found)
