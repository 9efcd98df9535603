"""Which value of the second model stands for which of the first, told by their numbers.

The second model is computed step by step, and each value that is recognised is replaced by the first model's. So no
error is inherited, and a value equals its counterpart up to the rounding of the few steps since. One that does not is
either wrong or has no counterpart; what the next steps make of it, replaced or left alone, tells which. Names and
structure only break ties, and fill in where the numbers say nothing.
"""

import heapq
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from graphkit.blame.evaluation import Evaluation, Slot, Step, steps_for
from graphkit.blame.forms import CONVERSIONS, Form, form_of, is_quantized, layouts, stored
from graphkit.blame.landmarks import Landmarks, is_internal
from graphkit.blame.measures import distances, is_telling
from graphkit.blame.program import Program
from graphkit.diff.matching import operator_family
from graphkit.ops.traits import REARRANGING, SELECTING, SHAPE_READERS

# How far sound rounding moves a value, as `distances` measures it.
EXACT, QUANTIZED = 1e-5, 0.12
_NARROW = {"float16": 4e-3, "bfloat16": 3e-2}
_UNRELATED = 0.3
_AHEAD, _CONFIRMING, _SIDE_STEPS = 20, 4, 96
_CANDIDATES, _SEARCHED, _LOST_AFTER = 16, 96, 12
_FUSED = ("normalization", "attention", "gelu", "embedding", "softmax", "swish", "mish", "lstm", "gru", "rnn")
_MOVING = CONVERSIONS | SELECTING


class Found(NamedTuple):
    partner: Slot
    distance: float
    form: Form | None


@dataclass(frozen=True, slots=True)
class Trail:
    """What lies behind a slot, back to the recognised ones: the latest of their partners, and the coarsest rounding."""

    anchor: Slot | None = None
    noise: float = EXACT
    depth: int = 0

    @property
    def order(self) -> int:
        return self.anchor.order if self.anchor else 0


class _Sight(NamedTuple):
    """A later slot as a trial computed it, and the first model's value that it then equals, if any."""

    slot: Slot
    sample: np.ndarray
    found: Found | None
    noise: float


class Pairing:
    """`partners` maps slots of the second program to the first's. `ports` are inputs and outputs, known to pair.

    `hints` are the partners that names and structure suggest. `forms` tells how the second's slots hold their numbers,
    and `noises` how much rounding the steps up to each paired slot are entitled to.
    """

    def __init__(self, old: Landmarks, new: Program, ports: Mapping[Slot, Slot], hints: Mapping[Slot, Slot]) -> None:
        self.old, self.new, self.ports, self.hints = old, new, ports, hints
        self.values = Evaluation()
        self.partners: dict[Slot, Slot] = {}
        self.forms: dict[Slot, Form] = {}
        self.noises: dict[Slot, float] = {}
        self._trails: dict[Slot, Trail] = {}
        self._taken: set[Slot] = set()
        self._excused: set[Step] = set()
        ops = {(step.node.domain, step.op) for step in new.steps if step.node}
        self._is_blocked = any(domain == "com.microsoft.nchwc" for domain, _ in ops)
        self._may_transpose = self._is_blocked or any(op == "Transpose" for _, op in ops)

    def sweep(self) -> Iterator[Slot]:
        """Gives each slot once it is settled."""
        for slot in self.new.computed():
            if form := form_of(slot, self.values, self.forms):
                self.forms[slot] = form
            trail = self._trails[slot] = self._trail(slot, form, self._trails)
            if found := self._recognised(slot, form, trail):
                if found.form:
                    self.forms[slot] = found.form
                self.partners[slot], self.noises[slot] = found.partner, trail.noise
                self._taken.add(found.partner)
                self._trails[slot] = Trail(found.partner, _noise_of(found.form, encoded_only=True))
                if slot.step.node:
                    self.values.force(slot, partial(self.held, found.partner, found.form))
            yield slot

    def held(self, partner: Slot, form: Form | None) -> Any:
        real = self.old.real(partner)
        return form.holding(real) if form else real

    def _trail(self, slot: Slot, form: Form | None, trails: Mapping[Slot, Trail]) -> Trail:
        behind = [trails[source] for source in slot.step.sources if source.is_data and source in trails]
        noises = [_noise_of(form), QUANTIZED if is_quantized(slot.step) else EXACT, *(one.noise for one in behind)]
        noises += [_weight_noise(source) for source in slot.step.sources if source.is_weight]
        latest = max(behind, key=lambda one: one.order, default=Trail())
        return Trail(latest.anchor, max(noises), max((one.depth for one in behind), default=0) + 1)

    def _recognised(self, slot: Slot, form: Form | None, trail: Trail) -> Found | None:
        if slot in self.ports:
            return Found(self.ports[slot], 0, form)
        if slot.value is None or is_internal(slot) or slot.step.op in SHAPE_READERS:
            return None
        hint, source = self.hints.get(slot), self._converted(slot)
        if source and form and form.is_real == self.forms[source].is_real:
            form = form.laid_out(self.forms[source].layout)
            if slot.step.op in ("QuantizeLinear", "DequantizeLinear") or not hint:
                return self._past_limiter(slot, Found(self.partners[source], 0, form))
        if form is None or not form.size or not (slot.is_data or form.is_real):
            return Found(hint, 0, form) if hint and self._is_namesake(slot, hint) else None
        near = self._nearest(slot, self.values[slot], form, trail)
        found = near if near and near.distance <= trail.noise else None
        if found is None and (hint or slot.step not in self._excused):
            found = self._tried(slot, form, trail)
        elif (
            found and found.partner in self._taken and hint and hint not in self._taken and slot.step.op not in _MOVING
        ):
            found = self._tried(slot, form, trail) or found  # A fault may happen to give an earlier value again.
        return found and self._past_limiter(slot, found)

    def _converted(self, slot: Slot) -> Slot | None:
        """The recognised slot that this one is a conversion of."""
        while slot.step.op in CONVERSIONS and (source := slot.step.operand(0)):
            if source in self.partners:
                return source if source in self.forms else None
            slot = source
        return None

    def _is_namesake(self, slot: Slot, hint: Slot) -> bool:
        """For what has no numbers to tell by: the same name and operator, or an operand in common."""
        if not (slot.value and hint.value):
            return False
        is_named = slot.value.name == hint.value.name
        operands = [self.partners[source] for source in slot.step.sources if source in self.partners]
        is_fed_alike = any(source in operands for source in hint.step.sources)
        return is_named + is_fed_alike + (slot.step.op == hint.step.op and slot.is_data == hint.is_data) >= 2

    def _readings(self, form: Form, slot: Slot) -> Iterator[Form]:
        yield form
        if self._may_transpose and slot.step.op != "Transpose":
            yield from map(form.laid_out, layouts(form, blocked=self._is_blocked) if len(form.shape) == 4 else ())

    def _nearest(self, slot: Slot, array: np.ndarray, form: Form, trail: Trail) -> Found | None:
        """Of values that are equally near: the hinted one, then a free one of the same operator and shape."""
        slots, table = self.old.around(form.size, trail.order)
        hint, best = self.hints.get(slot), None
        table = form.as_held(table)
        for reading in self._readings(form, slot) if slots else ():
            one = reading.sampled(array)
            apart = distances(one, table)
            least = float(apart.min())
            tied = {slots[at]: float(apart[at]) for at in np.flatnonzero(apart <= 1.2 * least + EXACT / 10)}
            if hint in tied:
                choice = hint
            elif is_telling(one):
                choice = min(tied, key=partial(self._preference, slot, form, trail, tied))
            else:
                continue
            if best is None or least < best.distance:
                best = Found(choice, tied[choice], reading)
            if best.distance <= trail.noise:
                break
        return best

    def _preference(self, slot: Slot, form: Form, trail: Trail, apart: Mapping[Slot, float], other: Slot) -> Any:
        is_taken = other in self._taken
        if slot.step.op in REARRANGING and other is trail.anchor:
            is_taken = False
        return (
            is_taken,
            round(apart[other] / EXACT),
            not _are_akin(slot, other),
            self.old.forms[other].shape != form.shape,
            other.order < trail.order,
            other.order,
        )

    def _past_limiter(self, slot: Slot, found: Found) -> Found:
        """A quantiser drops a Relu or a Clip, and lets the ends of the grid do its work."""
        readers, form = found.partner.readers, found.form
        if not (form and form.grid and len(readers) == 1 and readers[0].op in ("Relu", "Clip")):
            return found
        limited, later = readers[0].results[0], (step for step in _ahead(slot) if step.op not in CONVERSIONS)
        if limited not in self.old.samples or any(step.op == readers[0].op for step in islice(later, 1)):
            return found
        samples = form.as_held(np.stack([self.old.samples[found.partner], self.old.samples[limited]]))
        return found._replace(partner=limited) if np.array_equal(*samples) else found

    def _tried(self, slot: Slot, form: Form, trail: Trail) -> Found | None:
        """For a value that equals none of the first model's: the one with which the next steps come out right."""
        hint = self.hints.get(slot)
        hint = hint if hint and (self._is_namesake(slot, hint) or self._is_alike(slot, form, hint)) else None
        if not (hint or (slot.is_data and form.is_real)):
            return None
        inherited = next((self.forms[one].layout for one in slot.step.sources if one in self.forms), None)
        readings = [one for one in self._readings(form, slot) if inherited and one.layout] + [form]
        alone = [sight for sight in self._sights(slot, trail, None) if sight.found]
        if exact := next((sight for sight in alone if sight.found and sight.found.distance <= EXACT), None):
            self._excused.update(steps_for(exact.slot.step.sources, self._trails.__contains__) or ())
        guesses = [] if exact else self._candidates(slot, form, trail, hint)
        tried = (Found(guess, 1, reading) for guess in guesses for reading in readings)
        found = self._best(slot, trail, tried, alone) or (Found(hint, 1, readings[0]) if hint else None)
        return None if found is None or self._spoils(slot, trail, found, alone) else found

    def _is_alike(self, slot: Slot, form: Form, other: Slot) -> bool:
        return _are_akin(slot, other) and other in self.old.forms and self.old.forms[other].size == form.size

    def _candidates(self, slot: Slot, form: Form, trail: Trail, hint: Slot | None) -> list[Slot]:
        """Free values of this size that follow the last recognised one, each set of numbers once."""
        old = self.old
        following = old.following(trail.anchor, _SEARCHED) if trail.anchor else ()
        free = [one for one in (hint, *following) if one in old.samples and one not in self._taken]
        free = [one for one in free if one and old.forms[one].size == form.size and old.forms[one].is_real]
        reach = sum(map(_stands_for, steps_for(slot.step.sources, self._is_settled) or ())) + _stands_for(slot.step)
        free = [one for one in free if one is hint or self._steps_to(one) <= reach]
        if not free:
            return []
        samples = form.as_held(np.stack([old.samples[one] for one in free]))
        apart = dict(zip(free, distances(form.sampled(self.values[slot]), samples), strict=True))
        distinct: dict[bytes, Slot] = {}
        for one in sorted(free, key=lambda one: (one is not hint, min(apart[one], _UNRELATED))):
            if one is hint or apart[one] < _UNRELATED or trail.depth <= _LOST_AFTER:
                distinct.setdefault(old.samples[one].tobytes(), one)
        return list(distinct.values())[:_CANDIDATES]

    def _is_settled(self, slot: Slot) -> bool:
        return slot in self.partners or not slot.is_data

    def _steps_to(self, old: Slot) -> float:
        """How many steps the first model computes from recognised values up to this one."""
        steps = steps_for([old], lambda one: one in self._taken or not one.is_data, _SEARCHED)
        return np.inf if steps is None else sum(step.op not in _MOVING for step in steps)

    def _best(self, slot: Slot, trail: Trail, tried: Iterator[Found], alone: Sequence[_Sight]) -> Found | None:
        """A guess counts if it makes a later value right, and more so than that is without it."""
        unaided = {sight.slot: sight.found.distance for sight in alone if sight.found}
        best, soonest, least = None, _CONFIRMING - 1, np.inf
        for guess in tried:
            for wait, sight in enumerate(islice(self._sights(slot, trail, guess), soonest + 1)):
                if sight.found and sight.found.distance < 0.7 * unaided.get(sight.slot, 1):
                    if wait < soonest or sight.found.distance < 0.7 * least:
                        best, soonest, least = guess, wait, sight.found.distance
                    break
            if least <= EXACT and not soonest:
                break
        return best

    def _spoils(self, slot: Slot, trail: Trail, guess: Found, alone: Sequence[_Sight]) -> bool:
        """Whether a later value, right when this one is left alone, goes wrong with the guess.

        The second model then makes up for the difference, as when a scale has moved from one layer to the next.
        """
        right = {sight.slot: sight.found for sight in alone if sight.found}
        for sight in self._sights(slot, trail, guess) if right else ():
            if found := right.pop(sight.slot, None):
                wanted = found.form.as_held(self.old.samples[found.partner]) if found.form else sight.sample
                if distances(sight.sample, wanted) > 2 * found.distance + EXACT:
                    return True
                if not right:
                    break
        return False

    def _sights(self, slot: Slot, trail: Trail, guess: Found | None) -> Iterator[_Sight]:
        """The next values that are more than a rearrangement, with the slot replaced by the guess or left alone."""
        values, forms, trails = self.values.fork(), ChainMap({}, self.forms), ChainMap({}, self._trails)
        start = guess.partner.order if guess else trail.order
        if guess:
            values.force(slot, partial(self.held, guess.partner, guess.form))
            trails[slot] = Trail(guess.partner, _noise_of(guess.form, encoded_only=True))
        for step in islice(_ahead(slot), _AHEAD):
            steps = steps_for(step.results, lambda one: one in trails or one.is_weight, _SIDE_STEPS)
            if steps is None or len(trails.maps[0]) > _SIDE_STEPS:
                return
            for result in (result for one in steps for result in one.results):
                if form := form_of(result, values, forms):
                    forms[result] = form
                trails[result] = self._trail(result, form, trails)
            for result in step.results:
                if step.op not in _MOVING and (form := forms.get(result)) and form.size and not is_internal(result):
                    yield self._sight(result, values[result], form, trails[result], start)

    def _sight(self, slot: Slot, array: np.ndarray, form: Form, trail: Trail, start: int) -> _Sight:
        found = self._nearest(slot, array, form, trail)
        sample = ((found and found.form) or form).sampled(array)
        if found and (found.distance > trail.noise or found.partner.order <= start or not is_telling(sample)):
            found = None
        return _Sight(slot, sample, found, trail.noise)


def _ahead(slot: Slot) -> Iterator[Step]:
    """In order, the steps that the slot's numbers reach."""
    heap, seen = list[tuple[int, Step]](), set[Step]()
    readers = slot.readers
    while True:
        for step in readers:
            if step not in seen and step.op not in SHAPE_READERS:
                seen.add(step)
                heapq.heappush(heap, (step.order, step))
        if not heap:
            return
        _, step = heapq.heappop(heap)
        yield step
        readers = [reader for result in step.results for reader in result.readers]


def _stands_for(step: Step) -> int:
    """At most so many of another model's steps. The same place in a later layer is farther away than that."""
    family = operator_family(step.op)
    if family in ("conv", "convtranspose", "matmul"):
        return 8
    return _SEARCHED if (step.node and step.node.domain) or family.endswith(_FUSED) else 2 - (step.op in _MOVING)


def _are_akin(one: Slot, other: Slot) -> bool:
    return operator_family(one.step.op) == operator_family(other.step.op)


def _noise_of(form: Form | None, *, encoded_only: bool = False) -> float:
    if form and form.grid and (form.is_encoded or not encoded_only):
        return QUANTIZED
    return _NARROW.get(form.dtype.name, EXACT) if form else EXACT


def _weight_noise(weight: Slot) -> float:
    if any(map(is_quantized, steps_for([weight], lambda _: False) or ())):
        return QUANTIZED
    value = stored(weight).value
    return _NARROW.get(value.constant.dtype, EXACT) if value and value.constant else EXACT
