"""Why a part of the second model is wrong, in words, and which of the first model's nodes that points at."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from graphkit.blame.evaluation import Evaluation, Slot, Step
from graphkit.blame.forms import CONVERSIONS, PASSIVE, Form, Grid, form_of, is_quantized, stored
from graphkit.blame.measures import error_between, is_discrete, is_numeric
from graphkit.blame.sites import Site
from graphkit.diff.matching import operator_family
from graphkit.messages import listed

_PRODUCTS = ("matmul", "conv", "convtranspose", "attention", "lstm", "gru", "rnn", "einsum", "gather")
_FLOAT16_MAX, _FLOAT16_LEAST = 65504, 6.1e-5
# Exporters differ in whether they state these.
_IMPLIED = ("auto_pad", "kernel_shape", "stash_type", "allowzero", "noop_with_empty_axes")
_COARSE_STEP = 0.5
_FUSED_PARTS = 4


class Clue(NamedTuple):
    text: str
    step: Step | None = None


def leading_step(steps: list[Step]) -> Step | None:
    """The one that a person would name the part after: a product with weights, else the last that computes."""
    steps = [step for step in steps if step.node and not all(slot.is_weight for slot in step.results)]

    def rank(step: Step) -> tuple[int, int]:
        is_product = operator_family(step.op) in _PRODUCTS and any(slot.is_data for slot in step.results)
        if is_product and any(slot.is_weight for slot in step.sources[:2]):
            return 4, -step.order
        computes = step.op not in CONVERSIONS | PASSIVE
        return (3 if "Normalization" in step.op else computes + (computes and is_product)), step.order

    return max(steps, key=rank, default=None)


def clue(site: Site) -> Clue | None:
    """The most telling one."""
    return next(chain(_clues_in_numbers(site), _changed_operators(site)), None)


def _clues_in_numbers(site: Site) -> Iterator[Clue]:
    if site.failure:
        yield Clue(site.failure)
    old, values = site.pairing.old, Evaluation()
    for slot, array in site.given(old.values.__getitem__).items():
        values.force(slot, partial(lambda held: held, array))
    want, got = old.real(site.target), site.outcome(old.values[site.target], old.values.__getitem__)
    are_alike = is_numeric(want) and is_numeric(got) and want.size == got.size and not is_discrete(want)
    if are_alike:
        yield from _out_of_range(site, want.reshape(-1), got.reshape(-1))
    yield from _changed_weights(site, values)
    yield from _coarse_weights(site, values)
    yield from _unfit_grids(site, values)
    yield from _changed_numbers(site, values)
    if are_alike and not site.error.broken:
        yield from _rescaled("its result", want, got)


def _name(slot: Slot) -> str:
    return repr(slot.value.name) if slot.value else "a value"


def _typical(array: np.ndarray) -> float:
    sizes = np.abs(array.reshape(-1)[:: max(array.size // 4099, 1) | 1].astype(np.float32))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if sizes.size else 0.0


def _largest(array: Any) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0)) if is_numeric(array) else 0.0


def _out_of_range(site: Site, want: np.ndarray, got: np.ndarray) -> Iterator[Clue]:
    old, forms = site.pairing.old, site.pairing.forms
    is_half = any(forms[slot].dtype == np.float16 for step in site.steps for slot in step.results if slot in forms)
    if is_half:
        for step in site.old_steps:
            for slot in (*step.sources, *step.results):
                if (largest := _largest(old.real(slot))) > _FLOAT16_MAX and (site.error.broken or slot.is_data):
                    yield Clue(f"{_name(slot)} reaches {largest:.3g}, and float16 ends at {_FLOAT16_MAX:,}", step)
                    return
    if site.error.broken:
        yield Clue(f"it gives NaN or infinity in {site.error.broken:,} of {want.size:,} elements")
    elif is_half and 0 < (typical := _typical(want)) < _FLOAT16_LEAST:
        yield Clue(f"its result is typically {typical:.2g}, and float16 loses digits below {_FLOAT16_LEAST:g}")


def _weights(steps: list[Step]) -> list[tuple[Slot, Step]]:
    """Each weight with its reader, but for the scales and zero points of conversions."""
    readers = (step for step in steps if step.op not in CONVERSIONS and not any(one.is_weight for one in step.results))
    return [(slot, step) for step in readers for slot in step.sources if slot.is_weight]


def _as_read(slot: Slot, step: Step, array: np.ndarray) -> np.ndarray:
    return array.T if step.node and slot is step.operand(1) and step.node.attr("transB", 0) else array


def _float_weights(steps: list[Step], values: Evaluation) -> list[tuple[Slot, Step, np.ndarray]]:
    found = ((slot, step, values[slot]) for slot, step in _weights(steps))
    return [(s, t, _as_read(s, t, array)) for s, t, array in found if is_numeric(array) and not is_discrete(array)]


def _changed_weights(site: Site, values: Evaluation) -> Iterator[Clue]:
    """An optimiser may have joined several weights side by side; folded into another, a weight tells nothing."""
    olds = [one for one in _float_weights(site.old_steps, site.pairing.old.values) if one[2].size > 1]
    news = [one for one in _float_weights(site.steps, values) if one[2].size > 1]
    if any(step.op in ("BatchNormalization", "Mul", "Div") for _, step, _ in olds) and len(news) < len(olds):
        return
    for slot, step, want in olds:
        parts = [
            (part, other)
            for other, _, array in news
            if array.size % want.size == 0 and (count := array.size // want.size) <= _FUSED_PARTS
            if array.shape[-1] % count == 0
            for part in np.split(array, count, -1)
        ]
        errors = [error_between(want, part).relative for part, _ in parts]
        name = f"its weight {_name(stored(slot))}"
        if not errors or min(errors) <= (
            0.1 if any(map(is_quantized, site.steps)) else site.pairing.noises[site.result]
        ):
            continue
        got, other = parts[int(np.argmin(errors))]
        if any(part.ndim == 2 and error_between(want, part.T).relative < min(errors) / 4 for part, _ in parts):
            yield Clue(f"{name} is transposed in the second model", step)
        elif scaled := next(_rescaled(name, want, got), None):
            yield scaled._replace(step=step)
        elif not _is_coarse(values[stored(other)]):
            yield Clue(f"{name} is {percentage(min(errors))} off in the second model", step)


def _is_coarse(levels: Any) -> bool:
    """Whether half of the quantised numbers lie on the same few levels."""
    if not (is_numeric(levels) and is_discrete(levels) and levels.itemsize == 1 and levels.size > 8):
        return False
    low, high = np.percentile(levels.reshape(-1)[:: max(levels.size // 4099, 1) | 1].astype(np.int16), [25, 75])
    return bool(high - low <= (6 if "4" not in levels.dtype.name else 1))


def _coarse_weights(site: Site, values: Evaluation) -> Iterator[Clue]:
    levels = (values[stored(slot)] for slot, _ in _weights(site.steps))
    sizes = {array.size for array in levels if _is_coarse(array)}
    for slot, step, want in _float_weights(site.old_steps, site.pairing.old.values) if sizes else ():
        if want.size in sizes and (typical := _typical(want)):
            ratio, name = _largest(want) / typical, _name(stored(slot))
            why = f"its largest number is {ratio:,.0f} times the typical" if ratio > 20 else "its scale is too large"
            yield Clue(f"its weight {name} is quantised to a few levels, as {why}", step)


def _unfit_grids(site: Site, values: Evaluation) -> Iterator[Clue]:
    old, forms = site.pairing.old, dict[Slot, Form]()
    for step in site.steps:
        slot = step.results[0]
        form = form_of(slot, values, forms) if slot.is_data and step.op not in PASSIVE else None
        if form and form.grid and form.is_encoded and not form.grid.scale.ndim:
            source = step.sources[0]
            is_input = source in site.anchors and site.anchors[source] is not site.target
            partner = site.anchors[source] if is_input and step.op in CONVERSIONS else site.target
            if source in site.anchors or source in site.pairing.partners or step.op not in CONVERSIONS:
                role = "input" if partner is not site.target else "result"
                yield from _unfit_grid(f"its {role} {_name(partner)}", old.real(partner), form.grid)


def _unfit_grid(name: str, real: Any, grid: Grid) -> Iterator[Clue]:
    if not (is_numeric(real) and (typical := _typical(real))):
        return
    step, (low, high) = float(grid.scale), grid.decoded(np.array(grid.limits))
    largest, clipped = _largest(real), np.count_nonzero((real < low - step) | (real > high + step)) / real.size
    if clipped > 0.01:
        span = f"{float(real.min()):.3g} to {float(real.max()):.3g}"
        yield Clue(f"{name} spans {span} but is clipped to {low:.3g} to {high:.3g}, in {percentage(clipped)} of it")
    elif step > _COARSE_STEP * typical and "float" not in grid.dtype.name:
        why = f"outliers reach {largest:.3g}" if 4 * largest > high - low else f"though it only reaches {largest:.3g}"
        why = f"as {why}" if why.startswith("outliers") else why
        yield Clue(f"{name} is typically {typical:.2g} but is quantised in steps of {step:.2g}, {why}")


def _numbers(steps: list[Step], values: Evaluation) -> dict[float, tuple[Step, str]]:
    """The float attributes and constants of one element, to three digits, each with its node and its name."""
    found = [
        (float(array.item()), step, "constant") for _, step, array in _float_weights(steps, values) if array.size == 1
    ]
    for step in steps:
        found += [
            (item.value, step, item.name)
            for item in (step.node.attributes if step.node else ())
            if item.kind == "float"
        ]
    return {float(f"{number:.3g}"): (step, name) for number, step, name in found}


def _changed_numbers(site: Site, values: Evaluation) -> Iterator[Clue]:
    if any(map(is_quantized, site.steps)):
        return
    olds, news = _numbers(site.old_steps, site.pairing.old.values), _numbers(site.steps, values)
    lost, added = (
        [n for n in one if not any(np.isclose(n, list(other), 0.01, 0))] for one, other in ((olds, news), (news, olds))
    )
    if len(lost) + len(added) > 2:  # A fused operator has the likes of a square's 2 built in.
        lost, added = ([number for number in side if number % 1] for side in (lost, added))
    if len(lost) == len(added) == 1:
        step, name = olds[lost[0]]
        name = news[added[0]][1] if name == "constant" else name
        yield Clue(f"its {name} is {added[0]:g} in the second model, not {lost[0]:g}", step)


def _changed_operators(site: Site) -> Iterator[Clue]:
    olds, news = (
        [step for step in steps if step.node and step.op not in CONVERSIONS and step.results[0].is_data]
        for steps in (site.old_steps, site.steps)
    )
    if len(olds) == len(news) == 1 and olds[0].op == news[0].op and olds[0].node and news[0].node:
        first, second = olds[0].node, news[0].node
        for item in (*first.attributes, *second.attributes):
            was, now = first.attr(item.name, "not set"), second.attr(item.name, "not set")
            if item.kind in ("int", "ints", "float", "floats", "string") and was != now and item.name not in _IMPLIED:
                yield Clue(f"its {item.name} is {_shown(now)} in the second model, and {_shown(was)} in the first")
                return
    counts = [Counter(operator_family(step.op) for step in steps) for steps in (olds, news)]
    is_fused = any(
        is_quantized(step) or operator_family(step.op) in _PRODUCTS for step in site.steps if step.results[0].is_data
    )
    if counts[0] != counts[1] and news and not (is_fused and not counts[0].keys().isdisjoint(_PRODUCTS)):
        lost = [step for step in olds if operator_family(step.op) not in counts[1]]
        now, was = (listed(dict.fromkeys(step.op for step in steps), limit=5) for steps in (news, olds))
        text = f"the second model has {now} in the place of {was}" if olds else f"the second model adds {now} after it"
        yield Clue(text, leading_step(lost) if len(lost) == 1 else None)


def _shown(value: Any) -> str:
    return (
        f"{value:g}"
        if isinstance(value, float)
        else value.decode(errors="replace")
        if isinstance(value, bytes)
        else str(value)
    )


def _rescaled(name: str, want: np.ndarray, got: np.ndarray) -> Iterator[Clue]:
    """If one factor or one offset explains nearly all of the error."""
    first, second = (one.reshape(-1)[:: max(one.size // 4099, 1) | 1].astype(np.float64) for one in (want, got))
    noise = np.linalg.norm(second - first)
    if first.size < 8 or not (0 < noise < np.inf and first.any()):
        return
    factor, offset = first @ second / (first @ first), (second - first).mean()
    if np.linalg.norm(second - factor * first) < noise / 5:
        yield Clue(f"{name} is {factor:.4g} times as large in the second model")
    elif np.linalg.norm(second - offset - first) < noise / 5:
        yield Clue(f"{name} is shifted by {offset:.3g} in the second model")


def percentage(share: float) -> str:
    return f"{share:,.0%}" if share >= 0.1 else f"{100 * share:.2g}%"
