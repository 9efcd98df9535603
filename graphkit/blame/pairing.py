"""Which value of the second model stands for which of the first, told by their numbers.

The second model is computed step by step, and each value that is recognised is replaced by the first model's. So no
error is inherited, and a value equals its counterpart up to the rounding of the few steps since. One that does not is
either wrong or has no counterpart; what the next steps make of it, replaced or left alone, tells which. Names and
structure only break ties, and fill in where the numbers say nothing.
"""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, takewhile
from typing import Any, NamedTuple

import numpy as np

from graphkit.blame.evaluation import Evaluation, Slot, Step, ahead, steps_for
from graphkit.blame.forms import CONVERSIONS, Form, form_of
from graphkit.blame.landmarks import Landmarks, is_internal
from graphkit.blame.measures import distances, is_telling
from graphkit.blame.program import Program
from graphkit.blame.recognition import MOVING, UNRELATED, Found, Recogniser, are_akin
from graphkit.blame.trails import EXACT, Trail
from graphkit.ops.traits import REARRANGING, RECURRENT, SELECTING, SHAPE_READERS

# So many steps are looked at; of those that compute, the first few must confirm a guess.
_AHEAD, _CONFIRMING, _SIDE_STEPS = 20, 4, 96
_CLEARLY_NEARER = 0.7


class _Sight(NamedTuple):
    """A later slot as a trial computed it, and the first model's value that it then equals, if any."""

    slot: Slot
    array: np.ndarray
    found: Found | None


class Pairing:
    """`partners` maps slots of the second program to the first's. `ports` are inputs and outputs, known to pair.

    `hints` are the partners that names and structure suggest. `forms` tells how the second's slots hold their numbers,
    and `noises` how much rounding the steps up to each paired slot are entitled to. `unlike` are the paired slots
    whose numbers are unrelated to their partners'.
    """

    def __init__(self, old: Landmarks, new: Program, ports: Mapping[Slot, Slot], hints: Mapping[Slot, Slot]) -> None:
        self.old, self.new, self.ports = old, new, ports
        self.values, self._recogniser = Evaluation(), Recogniser(old, new, hints)
        self.partners = self._recogniser.partners
        self.forms: dict[Slot, Form] = {}
        self.noises: dict[Slot, float] = {}
        self.unlike: list[Slot] = []
        self._trails: dict[Slot, Trail] = {}
        # These lead to a value that is right, so there is no fault to look for in them.
        self._excused: set[Step] = set()

    def sweep(self) -> Iterator[Slot]:
        """Gives each slot once it is settled. Afterwards `values` holds only shapes and the like."""
        for slot in self.new.computed():
            if form := form_of(slot, self.values, self.forms):
                self.forms[slot] = form
            trail = self._trails[slot] = Trail.to(slot, form, self._trails, self.old.precision)
            if found := self._recognised(slot, form, trail):
                self.forms |= {slot: found.form} if found.form else {}
                self._recogniser.pair(slot, found.partner)
                self.noises[slot], self._trails[slot] = trail.noise, Trail.starting(found.partner, found.form)
                if slot.step.node:
                    self.values.force(slot, partial(self._held, found))
            yield slot
        self.values.release()

    def _held(self, found: Found) -> Any:
        real = self.old.real(found.partner)
        return found.form.holding(real) if found.form else real

    def _recognised(self, slot: Slot, form: Form | None, trail: Trail) -> Found | None:
        if slot in self.ports:
            return Found(self.ports[slot], form)
        if slot.value is None or is_internal(slot) or slot.step.op in SHAPE_READERS:
            return None
        if form is None or not form.size or not (slot.is_data or form.is_real):
            namesake = self._recogniser.namesake(slot)
            return Found(namesake, form) if namesake else None
        found = self._converted(slot, form) or self._computed(slot, form, trail)
        return found and self._past_lost_step(slot, trail, self._past_limiter(slot, found))

    def _converted(self, slot: Slot, form: Form) -> Found | None:
        """A conversion of a recognised slot is the same value, unless the first model has that conversion too."""
        source: Slot | None = slot
        while source and source not in self.partners and source.step.op in CONVERSIONS:
            source = source.step.operand(0)
        if source not in self.partners or source not in self.forms or self.forms[source].is_real != form.is_real:
            return None
        return Found(self._recogniser.namesake(slot) or self.partners[source], form.laid_out(self.forms[source].layout))

    def _computed(self, slot: Slot, form: Form, trail: Trail) -> Found | None:
        recogniser = self._recogniser
        near = recogniser.nearest(slot, self.values[slot], form, trail)
        if (
            near is None
            or near.distance > trail.noise
            or (near.distance and recogniser.skips_a_layer(slot, near.partner))
        ):
            return self._tried(slot, form, trail)
        if near.partner in recogniser.taken and slot.step.op in MOVING:
            # Its namesake differs from it where a node before has been taken out.
            is_unlike = (namesake := recogniser.namesake(slot)) is not None and namesake not in recogniser.taken
            return (self._tried(slot, form, trail) if is_unlike else None) or near
        if near.partner in recogniser.taken:
            # It may be computed twice; or a fault, or coarse rounding, makes it look like an earlier value.
            found = self._tried(slot, form, trail) if recogniser.likeliest(slot, form, trail) else None
            return found or (near if near.distance <= EXACT or are_akin(slot.step, near.partner.step) else None)
        return None if near.distance > EXACT and self._comes_nearer(slot, near) else near

    def _comes_nearer(self, slot: Slot, near: Found) -> bool:
        """Whether the next step still belongs to the partner, as a bias does that is small beside the rounding."""
        if len(slot.readers) != 1 or slot.readers[0].op not in ("Add", "Mul"):
            return False
        (step,), (result,) = slot.readers, slot.readers[0].results
        if not all(source is slot or source.is_weight for source in step.sources):
            return False
        return self._distance(self.values.fork()[result], near) < 0.9 * near.distance

    def _distance(self, array: Any, found: Found) -> float:
        if not (found.form and isinstance(array, np.ndarray) and array.shape == found.form.shape):
            return 1.0
        return float(distances(found.form.sampled(array), found.form.as_held(self.old.samples[found.partner])))

    def _past_limiter(self, slot: Slot, found: Found) -> Found:
        """A quantiser drops a Relu or a Clip, and lets the ends of the grid do its work."""
        readers, form = found.partner.readers, found.form
        if not (form and form.grid and len(readers) == 1 and readers[0].op in ("Relu", "Clip")):
            return found
        limited, later = readers[0].results[0], (step for step in ahead(slot) if step.op not in CONVERSIONS)
        if not {found.partner, limited} <= self.old.samples.keys() or any(
            s.op == readers[0].op for s in islice(later, 1)
        ):
            return found
        samples = form.as_held(np.stack([self.old.samples[found.partner], self.old.samples[limited]]))
        return found._replace(partner=limited) if np.array_equal(*samples) else found

    def _past_lost_step(self, slot: Slot, trail: Trail, found: Found) -> Found:
        """Where a step such as a bias is lost before a value with several readers, none of those is at fault."""
        if len(slot.readers) < 2 or len(found.partner.readers) != 1:
            return found
        (lost,), forms = found.partner.readers, self.old.forms
        result = lost.results[0]
        is_in_place = result in self.old.samples and found.form and forms[result].size == found.form.size
        if not is_in_place or lost.op in MOVING or any(are_akin(step, lost) for step in slot.readers):
            return found
        if result in self._recogniser.taken or any(one.is_data for one in lost.sources if one is not found.partner):
            return found
        guess, alone = Found(result, found.form), self._unaided(slot, trail)
        return found if alone else self._confirmed(slot, trail, [guess], alone) or found

    def _tried(self, slot: Slot, form: Form, trail: Trail) -> Found | None:
        """For a value that equals none of the first model's: the one with which the next steps come out right."""
        recogniser = self._recogniser
        is_open = form.is_real and slot.step not in self._excused
        likeliest = recogniser.likeliest(slot, form, trail) if is_open else recogniser.namesake(slot)
        is_suspect = is_open and slot.is_data
        guesses = recogniser.candidates(slot, self.values[slot], form, trail, likeliest) if is_suspect else []
        if not (likeliest or guesses):
            return None
        alone = self._unaided(slot, trail)
        is_sound = any(found.distance <= EXACT for found in alone.values())
        found = None if is_sound else self._confirmed(slot, trail, guesses, alone)
        if likeliest and not found and not (is_suspect and _may_be_reordered(slot, likeliest)):
            found = self._assumed(slot, form, likeliest, guesses)
        if found is None or self._spoils(slot, trail, found, alone):
            return None
        apart = (one.distance for one in guesses if one.partner is found.partner and one.form is found.form)
        if max(apart, default=0) > UNRELATED and np.isfinite(self.values[slot]).all():  # An overflow is no mismatch.
            self.unlike.append(slot)
        return found

    def _is_transposed_next(self, slot: Slot, found: Found) -> bool:
        """Whether it comes to be like the partner only once it is transposed, as a recurrent layer's result does."""
        own, wanted = found.form, self.old.forms.get(found.partner)
        if not (own and wanted and own.size == wanted.size and found.partner in self.old.samples):
            return False
        if any(step.op == "Transpose" for step in found.partner.readers):
            return False
        following = takewhile(lambda step: step.op in REARRANGING, islice(ahead(slot), _CONFIRMING))
        values, before = self.values.fork(), self._distance(self.values[slot], found)
        for result in (step.results[0] for step in following if step.op == "Transpose"):
            if (form := form_of(result, values, self.forms)) and form.size == own.size:
                after = self._distance(values[result], found._replace(form=form))
                if form.shape == wanted.shape != own.shape or after < _CLEARLY_NEARER * before:
                    return True
        return False

    def _unaided(self, slot: Slot, trail: Trail) -> dict[Slot, Found]:
        """The later values that are right although this one is left as it is."""
        right = {}
        for sight in self._sights(slot, trail, None):
            if sight.found:
                right[sight.slot] = sight.found
                if sight.found.distance <= EXACT:
                    self._excused.update(steps_for(sight.slot.step.sources, self._trails.__contains__) or ())
                    break
        return right

    def _assumed(self, slot: Slot, form: Form, partner: Slot, guesses: Sequence[Found]) -> Found | None:
        """Without a confirmation, the layout is that of the operands."""
        if self.old.is_recorded and _is_inner_layer(slot, partner):
            return None
        layouts = (self.forms[source].layout for source in slot.step.sources if source.is_data and source in self.forms)
        is_laid_out = any(layouts)
        fitting = (one for one in guesses if one.partner is partner and one.form)
        found = next(
            (one for one in fitting if one.form and bool(one.form.layout) == is_laid_out), Found(partner, form)
        )
        return None if slot.is_data and form.is_real and self._is_transposed_next(slot, found) else found

    def _confirmed(
        self, slot: Slot, trail: Trail, guesses: Sequence[Found], alone: Mapping[Slot, Found]
    ) -> Found | None:
        """The guess that soonest makes a later value right, and more so than that is without it."""
        best, soonest, least = None, _CONFIRMING - 1, np.inf
        for guess in guesses:
            for wait, (later, _, found) in enumerate(islice(self._sights(slot, trail, guess), soonest + 1)):
                if found and (later not in alone or found.distance < _CLEARLY_NEARER * alone[later].distance):
                    if wait < soonest or found.distance < _CLEARLY_NEARER * least:
                        best, soonest, least = guess, wait, found.distance
                    break
            if least <= EXACT and not soonest:
                break
        return best

    def _spoils(self, slot: Slot, trail: Trail, guess: Found, alone: Mapping[Slot, Found]) -> bool:
        """Whether a later value, right when this one is left alone, goes wrong with the guess.

        The second model then makes up for the difference, as when a scale has moved from one layer to the next.
        """
        if any(found.partner is guess.partner and found.distance <= EXACT for found in alone.values()):
            return True  # A later value is that partner.
        last = max((later.order for later in alone), default=-1)
        for later, array, _ in self._sights(slot, trail, guess) if alone else ():
            found = alone.get(later)
            is_later = found is not None and found.partner.order > guess.partner.order
            if found and is_later and self._distance(array, found) > 2 * found.distance + EXACT:
                return True
            if later.order >= last:
                return False
        return bool(alone)  # The later steps failed.

    def _sights(self, slot: Slot, trail: Trail, guess: Found | None) -> Iterator[_Sight]:
        """The next values that are more than a rearrangement, with the slot replaced by the guess or left alone."""
        values, forms, trails = self.values.fork(), ChainMap({}, self.forms), ChainMap({}, self._trails)
        if guess:
            values.force(slot, partial(self._held, guess))
            trail = trails[slot] = Trail.starting(guess.partner, guess.form)
        for step in islice(ahead(slot), _AHEAD):
            steps = steps_for(step.results, lambda one: one in trails or one.is_weight, _SIDE_STEPS)
            if steps is None or len(trails.maps[0]) > _SIDE_STEPS:
                return
            for result in (result for one in steps for result in one.results):
                if form := form_of(result, values, forms):
                    forms[result] = form
                trails[result] = Trail.to(result, form, trails, self.old.precision)
            for result in step.results:
                is_shown = step.op not in MOVING or result in self.ports
                if is_shown and (form := forms.get(result)) and form.size and not is_internal(result):
                    yield self._sight(result, values[result], form, trails[result], trail.order)

    def _sight(self, slot: Slot, array: np.ndarray, form: Form, trail: Trail, start: int) -> _Sight:
        found = self._recogniser.nearest(slot, array, form, trail)
        if not (found and found.form and found.distance <= trail.noise and found.partner.order > start):
            return _Sight(slot, array, None)
        return _Sight(slot, array, found if is_telling(found.form.sampled(array)) else None)


def _may_be_reordered(slot: Slot, partner: Slot) -> bool:
    """An optimiser moves a Transpose past a Split or a Squeeze, whose result then has another name and order."""
    is_selection = slot.step.op in SELECTING and not slot.step.sources[0].is_weight  # An embedding is none.
    return is_selection and not (slot.value and partner.value and slot.value.name == partner.value.name)


def _is_inner_layer(slot: Slot, partner: Slot) -> bool:
    """A module computes a stack of recurrent layers in one step, and ONNX has a node for each."""

    def feeds_recurrent(start: Slot) -> bool:
        readers = (step for step in ahead(start) if step.op not in MOVING)
        return any(step.op in RECURRENT for step in islice(readers, 1))

    return partner.step.op in RECURRENT and feeds_recurrent(slot) and not feeds_recurrent(partner)
