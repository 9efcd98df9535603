"""Why a part of a model is wrong, in words, and which of the other model's nodes that points at."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphkit.blame.evaluation import Evaluation, Slot, Step
from graphkit.blame.forms import CONVERSIONS, PASSIVE, Form, Grid, form_of, is_quantized, stored
from graphkit.blame.measures import error_between, is_discrete, is_numeric
from graphkit.blame.recognition import MOVING
from graphkit.blame.recording import Place
from graphkit.blame.sites import Site
from graphkit.blame.weights import Weight, largest, simple_change, thinned, typical, weights
from graphkit.diff.matching import operator_family
from graphkit.messages import listed, percentage
from graphkit.ops.traits import RESHAPING

_PRODUCTS = ("matmul", "conv", "convtranspose", "attention", "lstm", "gru", "rnn", "einsum", "gather")
_FLOAT16_MAX, _FLOAT16_LEAST = 65504, 6.1e-5
# Exporters differ in whether they state these.
_IMPLIED = ("auto_pad", "kernel_shape", "stash_type", "allowzero", "noop_with_empty_axes")
_PLAIN_ATTRIBUTES = ("int", "ints", "float", "floats", "string")
_FUSED_ACTIVATIONS = ("Relu", "LeakyRelu", "Tanh", "Sigmoid", "HardSigmoid", "HardSwish", "Clip")
_SELF_QUANTIZING = ("DynamicQuantizeMatMul", "DynamicQuantizeLSTM")
_COARSE_STEP, _CLIPPED_SHARE, _OUTLIER = 0.5, 0.01, 20


class Clue(NamedTuple):
    """`step` and `new_step` are the ones to name in each model, and `place` the module, if it is not the step's.

    `weight` is the first model's, if the clue is about one.
    """

    text: str
    step: Step | None = None
    new_step: Step | None = None
    place: Place | None = None
    weight: Slot | None = None


def leading_step(steps: list[Step]) -> Step | None:
    """The one that a person would name the part after: a product with weights, else the last that computes."""

    def rank(step: Step) -> tuple[int, int]:
        if _is_product(step) and any(slot.is_weight for slot in step.sources):
            return 4, -step.order
        if "Normalization" in step.op or _is_product(step):
            return 3, step.order
        return (step.op not in CONVERSIONS | PASSIVE) + step.results[0].is_data, step.order

    return max((step for step in steps if step.node and not step.results[0].is_weight), key=rank, default=None)


def computing(steps: list[Step]) -> list[Step]:
    return [step for step in steps if step.node and step.op not in CONVERSIONS and not step.results[0].is_weight]


def _is_product(step: Step) -> bool:
    return operator_family(step.op) in _PRODUCTS and step.results[0].is_data


def _name(slot: Slot) -> str:
    return repr(slot.value.name) if slot.value else "a value"


class Explainer:
    """`model` is what to call the model that the site is a part of."""

    def __init__(self, site: Site, model: str) -> None:
        self._site, self._model, self._old = site, model, site.pairing.old
        self._values = Evaluation()
        for slot, array in site.given(self._old.values.__getitem__).items():
            self._values.force(slot, partial(lambda held: held, array))
        self._is_quantized = any(map(is_quantized, site.steps))

    def clues(self) -> Iterator[Clue]:
        """The most telling first."""
        site, old = self._site, self._old
        if site.failure:
            yield Clue(site.failure)
        want, got = old.real(site.target), site.outcome(old.values[site.target], old.values.__getitem__)
        are_alike = is_numeric(want) and is_numeric(got) and want.size == got.size and not is_discrete(want)
        yield from self._out_of_range(want) if are_alike else ()
        olds, news = list(weights(site.old_steps, old.values)), list(weights(site.steps, self._values))
        yield from self._changed_depth()
        yield from self._changed_weights(olds, news)
        yield from self._unfit_grids()
        yield from () if self._is_quantized else self._changed_numbers(olds, news)
        yield from self._changed_operators()
        if are_alike and (change := simple_change(want, got)):
            yield Clue(f"its result is {change} in {self._model}")

    def _out_of_range(self, want: np.ndarray) -> Iterator[Clue]:
        site, forms = self._site, self._site.pairing.forms
        is_half = any(forms[slot].dtype == np.float16 for step in site.steps for slot in step.results if slot in forms)
        for step in site.old_steps if is_half else ():
            for slot in (*step.sources, *step.results):
                if (site.error.broken or slot.is_data) and (top := largest(self._old.real(slot))) > _FLOAT16_MAX:
                    is_cause = site.error.broken or site.error.relative > site.noise
                    text = f"{_name(slot)} reaches {top:.3g}, and float16 ends at {_FLOAT16_MAX:,}"
                    yield from [Clue(text, step)] if is_cause else ()
        if site.error.broken:
            yield Clue(f"it gives NaN or infinity in {site.error.broken:,} of {want.size:,} elements")
        elif is_half and 0 < (size := typical(want)) < _FLOAT16_LEAST:
            yield Clue(f"its result is typically {size:.2g}, and float16 loses digits below {_FLOAT16_LEAST:g}")

    def _changed_depth(self) -> Iterator[Clue]:
        """One side has all of the other's operators, and a layer more."""
        first, second = (Counter(step.op for step in computing(s)) for s in (self._site.old_steps, self._site.steps))
        for more, fewer, verb in ((first, second, "lacks"), (second, first, "adds")):
            if fewer <= more and any(operator_family(op) in ("matmul", "conv") for op in more - fewer):
                yield Clue(f"{self._model} {verb} {listed(more - fewer, limit=5)} here")

    def _changed_weights(self, olds: list[Weight], news: list[Weight]) -> Iterator[Clue]:
        """Where a factor has been folded into a weight, that weight tells nothing."""
        olds, news = ([one for one in side if one.real is None or one.real.size > 1] for side in (olds, news))
        olds, news = _without_copies(olds, news), _without_copies(news, olds)
        if len(news) < len(olds) and any(one.step.op in ("BatchNormalization", "Mul", "Div") for one in olds):
            return
        if not news and [one.step.op for one in olds] == ["Add"]:
            yield Clue(f"{self._model} lacks its weight {_name(stored(olds[0].slot))}", olds[0].step)
        for old in olds:
            if old.real is not None and (change := self._weight_change(old.real, news)):
                yield Clue(f"its weight {_name(stored(old.slot))} is {change}", old.step, weight=stored(old.slot))

    def _weight_change(self, want: np.ndarray, news: list[Weight]) -> str:
        if any(one.is_coarse and one.levels is not None and one.levels.size == want.size for one in news):
            ratio = largest(want) / (typical(want) or np.inf)
            why = f"its largest number is {ratio:,.0f} times the typical" if ratio > _OUTLIER else "its scale is large"
            return f"quantised to a few levels, as {why}"
        parts = [part if one.is_scaled else _fitted(part, want) for one in news for part in one.parts(want.size)]
        errors = [error_between(want, part).relative for part in parts]
        if not errors or min(errors) <= self._site.noise:
            return ""
        if any(
            part.ndim > 1 and error_between(want, part.swapaxes(-1, -2)).relative < min(errors) / 4 for part in parts
        ):
            return f"transposed in {self._model}"
        change = simple_change(want, parts[int(np.argmin(errors))]) or f"{percentage(min(errors))} off"
        return f"{change} in {self._model}"

    def _unfit_grids(self) -> Iterator[Clue]:
        site, forms = self._site, dict[Slot, Form]()
        for step in site.steps:
            if step.op in _SELF_QUANTIZING and (partner := site.anchors.get(step.sources[0])) in self._old.forms:
                real = self._old.real(partner)
                yield from _unfit_grid(f"its input {_name(partner)}", real, _dynamic_grid(real))
            slot = step.results[0]
            form = form_of(slot, self._values, forms) if slot.is_data and step.op not in PASSIVE else None
            if not (form and form.grid and form.is_encoded and not form.grid.scale.ndim):
                continue
            partner = site.pairing.partners.get(step.sources[0]) if step.op in CONVERSIONS else site.target
            is_input = step.sources[0] in site.anchors and partner is not site.target
            if partner is not None:
                partner = partner if is_input else site.target
                name = f"its {'input' if is_input else 'result'} {_name(partner)}"
                yield from _unfit_grid(name, self._old.real(partner), form.grid)

    def _changed_numbers(self, olds: list[Weight], news: list[Weight]) -> Iterator[Clue]:
        first, second = _numbers(self._site.old_steps, olds), _numbers(self._site.steps, news)
        lost, added = _lacking(first, second), _lacking(second, first)
        if len(lost) + len(added) > 2:  # A fused operator has the likes of a square's 2 built in.
            lost, added = ([number for number in side if number % 1] for side in (lost, added))
        if len(lost) == len(added) == 1:
            step, name = first[lost[0]]
            name = second[added[0]][1] if name == "constant" else name
            yield Clue(f"its {name} is {added[0]:g} in {self._model}, not {lost[0]:g}", step)

    def _changed_operators(self) -> Iterator[Clue]:
        olds, news = computing(self._site.old_steps), computing(self._site.steps)
        if len(olds) == len(news) == 1 and olds[0].op == news[0].op:
            yield from self._changed_attributes(olds[0], news[0])
        yield from self._changed_activation(olds, news)
        yield from self._changed_kinds(
            *([step for step in steps if step.op not in RESHAPING] for steps in (olds, news))
        )

    def _changed_activation(self, olds: list[Step], news: list[Step]) -> Iterator[Clue]:
        fused = [_shown(step.node.attr("activation", "")) for step in news if step.node and step.op not in MOVING]
        if len(fused) == 1 and olds and olds[-1].op in _FUSED_ACTIVATIONS and fused[0] not in ("", olds[-1].op):
            yield Clue(f"{self._model} has {fused[0]} in the place of {olds[-1].op}", olds[-1])

    def _changed_kinds(self, olds: list[Step], news: list[Step]) -> Iterator[Clue]:
        first, second = ({operator_family(step.op) for step in steps} for steps in (olds, news))
        if first != second and not (any(map(_is_product, olds)) and any(map(_is_product, news))):
            lost = [step for step in olds if operator_family(step.op) not in second]
            now, was = (listed(dict.fromkeys(step.op for step in steps), limit=5) for steps in (news, olds))
            text = (
                f"has {now} in the place of {was}" if now and was else f"adds {now} after it" if now else f"lacks {was}"
            )
            yield Clue(f"{self._model} {text}", lost[0] if len(lost) == 1 and not any(map(_is_product, olds)) else None)

    def _changed_attributes(self, old: Step, new: Step) -> Iterator[Clue]:
        assert old.node is not None and new.node is not None
        items = sorted((*old.node.attributes, *new.node.attributes), key=lambda item: item.name)
        names = [item.name for item in items if item.kind in _PLAIN_ATTRIBUTES and item.name not in _IMPLIED]
        for name in sorted(names, key=names.count, reverse=True):
            was, now = (_shown(node.attr(name, "the default")) for node in (old.node, new.node))
            if was != now:
                yield Clue(f"its {name} is {now} in {self._model}, not {was}")


def _without_copies(own: list[Weight], others: list[Weight]) -> list[Weight]:
    arrays = [other.real for other in others if other.real is not None]
    return [one for one in own if one.real is None or not any(np.array_equal(one.real, array) for array in arrays)]


def _fitted(levels: np.ndarray, want: np.ndarray) -> np.ndarray:
    """With the scale that gives them the wanted spread."""
    return np.asarray(levels * np.float32(thinned(want).std() / (thinned(levels).std() or 1)))


def _dynamic_grid(real: np.ndarray) -> Grid:
    low, high = real.min(initial=0), real.max(initial=0)
    scale = np.asarray((high - low) / 255)
    return Grid(scale, np.rint(-low / scale), np.dtype("uint8"))


def _unfit_grid(name: str, real: Any, grid: Grid) -> Iterator[Clue]:
    if not (is_numeric(real) and (size := typical(real))):
        return
    step, (low, high), top = float(grid.scale), grid.decoded(np.array(grid.limits)), largest(real)
    clipped = np.count_nonzero((real < low - step) | (real > high + step)) / real.size
    if clipped > _CLIPPED_SHARE or top > 2 * max(-low, high):
        span = f"{float(real.min()):.3g} to {float(real.max()):.3g}"
        yield Clue(f"{name} spans {span}, but its quantised range is {low:.3g} to {high:.3g}")
    elif step > _COARSE_STEP * size and "float" not in grid.dtype.name:
        why = f"as outliers reach {top:.3g}" if 4 * top > high - low else f"though it reaches only {top:.3g}"
        yield Clue(f"{name} is typically {size:.2g} but is quantised in steps of {step:.2g}, {why}")


def _numbers(steps: list[Step], own: list[Weight]) -> dict[float, tuple[Step, str]]:
    """The float attributes and the constants of one element, each with its node and its name."""
    found = {float(w.real.item()): (w.step, "constant") for w in own if w.real is not None and w.real.size == 1}
    stated = ((step, item) for step in steps if step.node for item in step.node.attributes if item.kind == "float")
    stated = ((step, item) for step, item in stated if step.op != "Gemm" or item.value != 1)  # As good as left out.
    return found | {item.value: (step, item.name) for step, item in stated if item.value is not None}


def _lacking(numbers: dict[float, Any], others: dict[float, Any]) -> list[float]:
    return [number for number in numbers if not np.isclose(number, list(others), rtol=1e-3, atol=0).any()]


def _shown(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return f"{value:g}" if isinstance(value, float) else str(value)
