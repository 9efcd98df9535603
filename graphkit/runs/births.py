"""Where a run's NaN and infinities are born, told in the user's own names."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from graphkit.ir import Node, Value
from graphkit.messages import counted
from graphkit.runs.counterparts import Counterparts
from graphkit.runs.non_finite import Fate, Trail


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


def birth_of(trail: Trail, model: Counterparts) -> Birth:
    value = model.original_value(model.values[trail.value])
    what = "NaN" if trail.kinds == ("nan",) else trail.kinds[0] if len(trail.kinds) == 1 else "±inf"
    if value.producer is None or value.constant:
        role = "constant" if value.producer else "input" if value.origin == "input" else "weight"
        origin = f"{what} is already in the {role} {value.name!r}"
    else:
        where = f" in {value.scope.path}" if value.scope.path else ""
        when = f", on visit {trail.visit:,}" if trail.visit else ""
        origin = f"{what} is born at {value.producer.label}{where}{when}: {trail.reason or 'a constant holds it'}"
    message = f"{origin}. {_ending(trail.fate, value, model)}."
    kind: Literal["nan", "inf"] = "nan" if what == "NaN" else "inf"
    return Birth(value.producer, value, kind, trail.fate.end == "drops", message, trail.visit)


def _ending(fate: Fate, born: Value, model: Counterparts) -> str:
    value = model.values[fate.value]
    if fate.end == "output":
        return f"It reaches the output {value.name!r}"
    value = model.original_value(value)
    place = value.producer.label if value.producer else repr(value.name)
    if fate.end == "drops":
        return f"It is harmless: {'no output depends on it' if value is born else f'it ends at {place}'}"
    return {
        "spoils": f"It vanishes at {place}, which gives finite but wrong numbers",
        "nan": f"It leads to NaN at {place}",
        "unseen": "The run stopped before its effect could be seen",
    }[fate.end]


def verdict(births: Sequence[Birth]) -> str:
    """The first harmful birth; and if that is an infinity, the first harmful NaN too."""
    if not births:
        return "No value holds NaN or infinity."
    harmful = [birth for birth in births if not birth.harmless]
    if not harmful:
        kinds = {birth.kind for birth in births}
        what = " or ".join(word for kind, word in (("nan", "NaN"), ("inf", "infinity")) if kind in kinds)
        return f"There is only harmless {what}, born in {counted(len(births), 'place')}; the first: {births[0].message}"
    first_nan = next((birth for birth in harmful if birth.kind == "nan"), harmful[0])
    return " ".join(dict.fromkeys([harmful[0].message, first_nan.message]))
