"""One wrong part as the module computes it and as its export does: what they share, and where each step lies."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from graphkit.blame.evaluation import Evaluation, Slot, Step
from graphkit.blame.explanation import computing
from graphkit.blame.forms import Form
from graphkit.blame.measures import error_between
from graphkit.blame.recognition import MOVING
from graphkit.blame.recording import WEIGHT, Place, Recording, enclosing
from graphkit.blame.sites import Site
from graphkit.blame.weights import Weight, weights
from graphkit.diff.matching import operator_family
from graphkit.ir.module_names import module_name
from graphkit.ir.modules import module_path

EXPORT = "the export"


class Sides:
    """`olds` are the module's steps that work on the inputs' numbers, `news` the export's, with their `values`."""

    def __init__(self, site: Site, recording: Recording, values: Evaluation) -> None:
        self.site, self.recording, self.values, self.recorded = site, recording, values, site.pairing.old.values
        self.olds, self.news = ([one for one in computing(own) if is_data(one)] for own in (site.old_steps, site.steps))
        if (form := site.pairing.old.forms.get(site.target)) and form.is_real:
            # Masks are seldom paired, so their steps are part of every layer that reads them.
            self.olds = [step for step in self.olds if step is site.target.step or not self._is_mask(step.results[0])]
            self.news = _real(self.news, site.pairing.forms)
        self.old_weights = _learnt(weights(site.old_steps, self.recorded))
        self.new_weights = _learnt(weights(site.steps, values))

    def _is_mask(self, slot: Slot) -> bool:
        form, numbers = self.site.pairing.old.forms.get(slot), self.site.pairing.old.samples.get(slot, ())
        return form is not None and (not form.is_real or len(numbers) > 2 >= len(np.unique(numbers)) > 0)

    def calls(self, step: Step) -> tuple[Place, ...]:
        return self.recording.places.get(step.node.name, ()) if step.node else ()

    def around(self, steps: list[Step]) -> Place | None:
        """The innermost module that holds them all, with its line for the last."""
        calls = [self.calls(step) for step in reversed(steps) if step.op != WEIGHT]
        is_outermost = not all(calls)  # An input lies in no module.
        return enclosing(*filter(None, calls))[0 if is_outermost else -1] if any(calls) else None

    def owner(self, step: Step, weight: Slot | None) -> Place | None:
        """The child whose weight the step's module reads without calling it, as MultiheadAttention does out_proj's."""
        reader = self.calls(step)[-1]
        name = weight.value.name.rpartition(".")[0] if weight and weight.value else ""
        is_child = name and name in self.recording.kinds and name.startswith(f"{reader.module}.".lstrip("."))
        called = (place.module for places in self.recording.places.values() for place in places)
        return Place(name, self.recording.kinds[name], reader.frame) if is_child and name not in called else None

    def stated_place(self, step: Step, near: list[Step]) -> Place | None:
        """The module that the export's node names, if there is such a one, with a line from the steps `near` it."""
        path = module_path(step.node) if step.node else None
        if path is None or (name := self.recording.module_named(module_name(path))) is None:
            return None
        places = (place for one in reversed(near) for place in self.calls(one) if place.module == name)
        outer = self.around(near)
        return next(places, Place(name, self.recording.kinds[name], outer.frame if outer else None))

    def weight_error(self, old: Weight) -> float:
        """Against the nearest of the export's."""
        assert old.real is not None
        parts = (part for new in self.new_weights for part in new.parts(old.real.size))
        return min((error_between(old.real, part).relative for part in parts), default=np.inf)

    @property
    def weights_agree(self) -> bool:
        return all(self.weight_error(old) <= self.site.noise for old in self.old_weights)

    @property
    def lacking(self) -> list[Step]:
        """The module's steps that the export has no like of."""
        return _surplus(self.olds, self.news)

    @property
    def added(self) -> list[Step]:
        return _surplus(self.news, self.olds)


def is_data(step: Step) -> bool:
    return any(slot.is_data for slot in step.results)


def follows_product(step: Step) -> bool:
    """Whether it combines a MatMul's result with a weight, as a bias does."""
    operators = {operator_family(slot.step.op) for slot in step.sources if slot.is_data}
    return operators == {"matmul"} and any(slot.is_weight for slot in step.sources)


def _real(steps: list[Step], forms: Mapping[Slot, Form]) -> list[Step]:
    return [step for step in steps if step.results[0] not in forms or forms[step.results[0]].is_real]


def _learnt(found: Iterable[Weight]) -> list[Weight]:
    return [one for one in found if one.real is not None and one.real.size > 1]


def _surplus(steps: list[Step], others: list[Step]) -> list[Step]:
    """Those whose operator the others lack, or have fewer of. A bias is part of its product."""

    def counts(step: Step) -> bool:
        return step.op not in MOVING and not (step.op == "Add" and follows_product(step))

    left, found = Counter(operator_family(step.op) for step in filter(counts, others)), []
    for step in filter(counts, reversed(steps)):
        left[family := operator_family(step.op)] -= 1
        found += [step] if left[family] < 0 else []
    return found[::-1]
