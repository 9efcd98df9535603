"""What lies behind a value of the second model, back to the values that were recognised."""

from collections.abc import Mapping
from dataclasses import dataclass

from graphkit.blame.evaluation import Slot, steps_for
from graphkit.blame.forms import Form, is_quantized, stored
from graphkit.ops.traits import SHAPE_READERS

# How far sound rounding moves a value, as `distances` measures it.
EXACT, QUANTIZED = 1e-5, 0.12
_NARROW = {"float16": 4e-3, "bfloat16": 3e-2}


@dataclass(frozen=True, slots=True)
class Trail:
    """`anchor` is the latest partner of those values, `depth` steps back. `noise` is of the coarsest rounding since."""

    anchor: Slot | None = None
    noise: float = EXACT
    depth: int = 0

    @property
    def order(self) -> int:
        return self.anchor.order if self.anchor else 0

    @classmethod
    def starting(cls, partner: Slot, form: Form | None) -> "Trail":
        """At a slot that now holds its partner's numbers, as exactly as its type lets it."""
        return cls(partner, QUANTIZED if form and form.is_encoded else _of_dtype(form))

    @classmethod
    def to(cls, slot: Slot, form: Form | None, trails: Mapping[Slot, "Trail"], precision: str) -> "Trail":
        """`precision` is that of the first model's values, if their rounding cannot be repeated."""
        step = slot.step
        noises = [_NARROW.get(precision, EXACT), QUANTIZED if is_quantized(step) else _of_dtype(form)]
        if step.op not in SHAPE_READERS:
            noises += [trails[one].noise if one in trails else _of_weight(one) for one in step.sources]
        behind = [trails[source] for source in step.sources if source.is_data and source in trails]
        latest = max(behind, key=lambda one: (one.order, one.depth), default=Trail())
        return cls(latest.anchor, max(noises), latest.depth + 1)


def _of_dtype(form: Form | None) -> float:
    return _NARROW.get(form.dtype.name, EXACT) if form and form.dtype.itemsize == 2 else EXACT


def _of_weight(weight: Slot) -> float:
    if weight.step.sources and any(map(is_quantized, steps_for([weight], lambda one: not one.is_constant) or ())):
        return QUANTIZED
    value = stored(weight).value
    return _NARROW.get(tensor.dtype or "", EXACT) if value and (tensor := value.constant) else EXACT
