"""Where a run's NaN and infinities are born, told in the user's own names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from graphkit.convert.counterparts import Counterparts
from graphkit.ir import Node, Value
from graphkit.runs import reasons
from graphkit.runs.recording import Born
from graphkit.runs.statistics import Statistics


@dataclass(frozen=True, slots=True)
class Birth:
    """`node` is None for an input or a weight. `visit` counts from 0, for a value that is computed many times.

    It is `harmless` if no output is any the worse for it in this run.
    """

    node: Node | None = field(repr=False)
    value: Value = field(repr=False)
    kind: Literal["nan", "inf"]
    harmless: bool
    message: str
    visit: int = field(default=0, repr=False)

    @property
    def name(self) -> str:
        """That of the node, or else of the input or the weight."""
        return self.node.handle if self.node else self.value.name


def births_of(found: Sequence[Born], statistics: Mapping[int, Statistics], model: Counterparts) -> tuple[Birth, ...]:
    """The harmful ones first, as they happened. A mask is deliberate, so it comes after the NaN that it led to."""
    masked = {born.value for born in found if born.reason == reasons.FULLY_MASKED}
    ranked = []
    for born in found:
        is_mask = _is_mask(born, statistics[born.value]) and (born.reason == reasons.STORED or born.ends_in in masked)
        birth = _birth(born, is_mask, model)
        ranked.append((2 + (born.ends_in is None) if birth.harmless else int(is_mask and born.end == "nan"), birth))
    return tuple(birth for _, birth in sorted(ranked, key=lambda pair: pair[0]))


def _is_mask(born: Born, found: Statistics) -> bool:
    is_deliberate = born.reason in (reasons.STORED, reasons.LOG_OF_ZERO)
    return is_deliberate and found.negative_inf + found.zeros == found.size


def _birth(born: Born, is_mask: bool, model: Counterparts) -> Birth:
    value = model.original_value(model.values[born.value])
    what = "NaN" if born.kinds == ("nan",) else born.kinds[0] if len(born.kinds) == 1 else "±inf"
    if value.producer is None or value.constant:
        role = "constant" if value.producer else "input" if value.origin == "input" else "weight"
        origin = f"{what} is already in the {role} {value.name!r}{', as a mask' * is_mask}"
    else:
        callers = "".join(f", called by {model.nodes[row].label}" for row in reversed(born.callers))
        where = f" in {value.scope.path}{callers}" if value.scope.path else ""
        when = f", on visit {born.visit:,}" if born.visit and (value.scope.parent or not callers) else ""
        origin = f"{what} is born at {value.producer.label}{where}{when}: {born.reason}"
    is_own_mask = is_mask and (value.origin != "input" or value.tensor is not None)
    is_harmless = born.end == "drops" or (born.end == "masked output" and is_own_mask)
    message = f"{origin}. {_ending(born, is_harmless, model)}."
    return Birth(value.producer, value, "nan" if what == "NaN" else "inf", is_harmless, message, born.visit)


def _ending(born: Born, is_harmless: bool, model: Counterparts) -> str:
    if born.ends_in is None:
        return "It is harmless: it reaches no output"
    value = model.values[born.ends_in]
    if born.end in ("output", "masked output"):
        return f"It {'masks a part of' if is_harmless else 'reaches'} the output {value.name!r}"
    value = model.original_value(value)
    place = value.producer.label if value.producer else repr(value.name)
    return {
        "drops": f"It is harmless: it ends at {place}",
        "spoils": f"It vanishes at {place}, which gives finite but wrong numbers",
        "nan": f"It leads to NaN at {place}",
        "unseen": "The run stopped before its effect could be seen",
    }[born.end]


def verdict(births: Sequence[Birth]) -> str:
    """The first harmful birth; and if that is an infinity, the first harmful NaN too."""
    if not births:
        return "No value holds NaN or infinity."
    first, nans = births[0], [birth for birth in births if birth.kind == "nan"]
    if first.harmless:
        start = "No NaN or infinity does harm." if nans else "No value holds NaN, and no infinity does harm."
        return f"{start} {first.message}" + (f" `births` has {len(births) - 1:,} more." if births[1:] else "")
    later = [birth for birth in nans[:1] if birth is not first and not birth.harmless]
    return " ".join(birth.message for birth in (first, *later))
