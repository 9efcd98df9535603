"""Which of the first model's values a value of the second could be, by its numbers and by its place."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphkit.blame.evaluation import Slot, Step, steps_for
from graphkit.blame.forms import CONVERSIONS, Form, layouts
from graphkit.blame.landmarks import Landmarks, is_internal
from graphkit.blame.measures import distances, is_telling
from graphkit.blame.program import Program
from graphkit.blame.shared_weights import SharedWeights
from graphkit.blame.trails import EXACT, Trail
from graphkit.diff.matching import operator_family
from graphkit.ops.traits import REARRANGING, SELECTING

MOVING = CONVERSIONS | SELECTING | {"ReorderInput", "ReorderOutput"}

_PRODUCTS = ("conv", "convtranspose", "matmul")
_ARITHMETIC = {"Add": "sum", "Sub": "sum", "Mul": "product", "Div": "product"}
# A product's weights can take these in.
_FOLDED = ("Mul", "Div", "BatchNormalization")
_TIED = 1.2
UNRELATED = 0.3
_CANDIDATES, _SEARCHED, _LOST_AFTER = 16, 96, 12
# So many of a module's steps, products aside, may be missing from its export, as when tracing passed a branch by.
_UNTRACED = 12
_FUSED = ("normalization", "attention", "gelu", "embedding", "softmax", "swish", "mish", "lstm", "gru", "rnn")


class Found(NamedTuple):
    """`form` tells how the slot holds the partner's numbers."""

    partner: Slot
    form: Form | None
    distance: float = 0.0


class Recogniser:
    """`partners` are the pairs so far, and `hints` those that names and structure suggest: second model to first."""

    def __init__(self, old: Landmarks, new: Program, hints: Mapping[Slot, Slot]) -> None:
        self._old, self._hints, self._weights = old, hints, SharedWeights(old.program, new)
        self.partners: dict[Slot, Slot] = {}
        self.taken: set[Slot] = set()
        self._is_blocked = any(step.node and step.node.domain == "com.microsoft.nchwc" for step in new.steps)
        self._may_transpose = self._is_blocked or any(step.op == "Transpose" for step in new.steps)

    def pair(self, slot: Slot, partner: Slot) -> None:
        self.partners[slot] = partner
        self.taken.add(partner)

    def readings(self, slot: Slot, form: Form) -> list[Form]:
        """The form as it is, then in each layout that an optimiser may have chosen."""
        if not self._may_transpose or len(form.shape) != 4 or slot.step.op == "Transpose":
            return [form]
        channels = self._old.channels.get(form.shape[2:], ()) if self._is_blocked else ()
        return [form, *map(form.laid_out, layouts(form.shape, channels))]

    def nearest(self, slot: Slot, array: np.ndarray, form: Form, trail: Trail) -> Found | None:
        """Of values that are equally near: the hinted one, then a free one of the same operator and shape."""
        hint, best = self._hints.get(slot), None
        for reading in self.readings(slot, form):
            slots, table = self._old.around(reading.size, trail.order)
            if not slots:
                continue
            one = reading.sampled(array)
            apart = distances(one, form.as_held(table))
            for at in np.flatnonzero((apart > EXACT) & (apart <= trail.noise)).tolist():
                apart[at] = apart[at] if _may_end_alike(slot, slots[at]) else 1
            if reading.layout:
                apart[[_is_transposed_later(slot, other) for other in slots]] = 1
            least = float(apart.min())
            tied = {slots[at]: float(apart[at]) for at in np.flatnonzero(apart <= _TIED * least + EXACT / 10)}
            if hint is not None and hint in tied and hint not in self.taken:
                choice = hint
            elif is_telling(one):
                choice = min(tied, key=partial(self._preference, slot, form, trail, tied))
            else:
                continue
            if best is None or least < best.distance:
                best = Found(choice, reading, tied[choice])
            if best.distance <= trail.noise:
                break
        return best

    def _preference(self, slot: Slot, form: Form, trail: Trail, apart: Mapping[Slot, float], other: Slot) -> Any:
        is_akin = are_akin(slot.step, other.step)
        is_restated = slot.step.op in REARRANGING and other is trail.anchor
        is_taken = other in self.taken and not is_restated
        is_misshapen = self._old.forms[other].shape != form.shape
        return is_taken, not is_akin, round(apart[other] / EXACT), is_misshapen, other.order < trail.order, other.order

    def namesake(self, slot: Slot) -> Slot | None:
        """The hinted value, if it has two of these in common with the slot: name, operator, an operand."""
        if not (hint := self._hints.get(slot)):
            return None
        operands = [self.partners[source] for source in slot.step.sources if source in self.partners]
        is_fed_alike = any(source in operands for source in hint.step.sources)
        is_alike = slot.step.op == hint.step.op and slot.is_data == hint.is_data
        return hint if _share_a_name(slot, hint) + is_fed_alike + is_alike >= 2 else None

    def likeliest(self, slot: Slot, form: Form, trail: Trail) -> Slot | None:
        """The partner to go by if the numbers tell nothing. Past a layer that was taken out, the weights tell it."""
        twin = self._weights.twin(slot.step)
        if twin and (result := twin.results[0]) not in self.taken and slot is slot.step.results[0]:
            is_alike = result in self._old.forms and self._old.forms[result].shape == form.shape
            if is_alike and self._weights.has_lone(steps_for([result], self._is_reached) or ()):
                return result
        found = self._in_its_place(slot, form, trail)
        return None if found is None or self._is_shifted(slot, found) else found

    def _is_shifted(self, slot: Slot, other: Slot) -> bool:
        olds = steps_for([other], self._is_reached, _SEARCHED) or ()
        return self._weights.are_shifted(olds, self._since_paired(slot))

    def _in_its_place(self, slot: Slot, form: Form, trail: Trail) -> Slot | None:
        """A namesake, or the same operator in the same place."""
        hint, sizes = self._hints.get(slot), {reading.size for reading in self.readings(slot, form)}
        fits = hint is not None and hint in self._old.forms and self._old.forms[hint].size in sizes
        if hint and _share_a_name(slot, hint) and (fits or self.namesake(slot)):
            return hint
        own = [step for step in self._since_paired(slot) if step.op not in MOVING] or [slot.step]
        same = [
            other
            for other in self._following(trail)
            if self._old.forms[other].size in sizes and any(are_akin(step, other.step) for step in own)
            if self._old.forms[other].is_real == form.is_real
            if _may_end_alike(slot, other) and self._has_the_steps_of(other, own)
        ]
        return hint if hint in same else same[0] if len(same) == 1 else self.namesake(slot)

    def candidates(
        self, slot: Slot, array: np.ndarray, form: Form, trail: Trail, likeliest: Slot | None
    ) -> list[Found]:
        """Free values of the same size that the steps since the last pairs could stand for, nearest first."""
        old, reach = self._old, sum(map(_stands_for, self._since_paired(slot)))
        free = [likeliest] if likeliest in old.samples else []
        free += [one for one in self._following(trail) if old.forms[one].is_real]
        found = []
        for reading in self.readings(slot, form):
            own = [one for one in free if one and self._fits(slot, reading, one)]
            own = [one for one in own if one is likeliest or self._could_be(slot, one, reach)]
            distinct = list({old.samples[one].tobytes(): one for one in reversed(own)}.values())[::-1]
            if distinct:
                apart = distances(reading.sampled(array), form.as_held(np.stack([old.samples[o] for o in distinct])))
                found += [Found(one, reading, float(far)) for one, far in zip(distinct, apart, strict=True)]
        if trail.depth > _LOST_AFTER:
            found = [one for one in found if one.partner is likeliest or one.distance < UNRELATED]
        found.sort(key=lambda one: (min(one.distance, UNRELATED), one.partner is not likeliest, one.partner.order))
        return found[:_CANDIDATES]

    def _fits(self, slot: Slot, reading: Form, other: Slot) -> bool:
        return self._old.forms[other].size == reading.size and not (
            reading.layout and _is_transposed_later(slot, other)
        )

    def _could_be(self, slot: Slot, other: Slot, reach: int) -> bool:
        return _may_end_alike(slot, other) and self._is_within(other, reach) and not self._is_shifted(slot, other)

    def skips_a_layer(self, slot: Slot, other: Slot) -> bool:
        """Whether a module gets to the value by a product, and its export gets to the slot without one.

        The two are then alike by chance, as when the layer between them adds next to nothing.
        """
        olds = steps_for([other], self._is_reached, _SEARCHED) if self._old.is_recorded and slot.is_data else ()
        if not any(operator_family(step.op) in _PRODUCTS for step in olds or ()):
            return False
        earlier = steps_for([slot], lambda one: one in self.partners or not one.is_data, _SEARCHED)
        return earlier is not None and all(_stands_for(step) <= 2 and step.op != "Einsum" for step in earlier)

    def _following(self, trail: Trail) -> list[Slot]:
        following = self._old.following(trail.anchor, _SEARCHED) if trail.anchor else ()
        return [one for one in following if one in self._old.samples and one not in self.taken]

    def _since_paired(self, slot: Slot) -> list[Step]:
        earlier = steps_for(slot.step.sources, lambda one: one in self.partners or not one.is_data, _SEARCHED)
        return [*(earlier or ()), slot.step]

    def _has_the_steps_of(self, old: Slot, own: list[Step]) -> bool:
        """Whether the first model gets to the value by no other operators than these, and no more."""
        steps = steps_for([old], self._is_reached, _SEARCHED) or []
        families = Counter(operator_family(step.op) for step in steps if step.op not in MOVING)
        return bool(steps) and families <= Counter(operator_family(step.op) for step in own)

    def _is_reached(self, old: Slot) -> bool:
        return old in self.taken or not old.is_data

    def _is_within(self, old: Slot, reach: int) -> bool:
        """Whether the first model computes no more steps than that from recognised values up to this one."""
        if (found := steps_for([old], self._is_reached, _SEARCHED)) is None:
            return False
        steps = [step for step in found if step.op not in MOVING]
        may_be_untraced = self._old.is_recorded and not any(operator_family(one.op) in _PRODUCTS for one in steps[:-1])
        return len(steps) <= reach + _UNTRACED * may_be_untraced


def _share_a_name(one: Slot, other: Slot) -> bool:
    first, second = (slot.step.node and slot.step.node.name for slot in (one, other))
    is_same_value = one.value is not None and other.value is not None and one.value.name == other.value.name
    return is_same_value or bool(first and first == second)


def are_akin(one: Step, other: Step) -> bool:
    return operator_family(one.op) == operator_family(other.op)


def _may_end_alike(slot: Slot, other: Slot) -> bool:
    """Whether they can be the same stage of a layer. Coarse rounding hides a small bias, or a factor near 1."""
    step, is_product = slot.step, operator_family(other.step.op) in _PRODUCTS
    has_bias = is_product and other.step.op in ("Conv", "Gemm") and other.step.operand(2) is not None
    if step.op in ("MatMul", "QLinearMatMul") or (step.op == "Mul" and any(map(is_internal, step.sources))):
        if _awaits_bias(slot):
            return is_product and not has_bias
        return is_product or other.step.op in (*_FOLDED, "Attention") or other.step.op in MOVING
    if is_product and step.op in _ARITHMETIC:
        return has_bias and _ARITHMETIC[step.op] == "sum"
    kinds = [_ARITHMETIC.get(one.op) for one in (step, other.step)]
    return None in kinds or kinds[0] == kinds[1]


def _is_transposed_later(slot: Slot, other: Slot) -> bool:
    """Read in another layout, any result looks like the first model's Transpose of it."""
    return other.step.op == "Transpose" and slot.step.op not in MOVING


def _awaits_bias(slot: Slot) -> bool:
    readers = slot.readers
    return len(readers) == 1 and readers[0].op in ("Add", "Sub") and any(one.is_weight for one in readers[0].sources)


def _stands_for(step: Step) -> int:
    """At most so many of another model's steps. The same place in a later layer is farther away than that."""
    family = operator_family(step.op)
    if family in _PRODUCTS:
        return 8
    return _SEARCHED if (step.node and step.node.domain) or family.endswith(_FUSED) else 2 - (step.op in MOVING)
